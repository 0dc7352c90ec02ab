//! The executors of the browser methods, which reply in the shape of Kelpie's phones.
//!
//! Each method is a type in `drover_ops::operations::browser`. Its executor is that type's
//! implementation of a trait from `executor`, in the file of its group. `table` lists them all, and
//! `dispatch` takes a call there.

mod ai;
mod console;
mod cookie_jar;
mod cookies;
mod device;
mod diagnostics;
mod dispatch;
mod dom;
mod executor;
mod finding;
mod frames;
mod interaction;
mod log_listing;
mod navigation;
mod network;
mod overlays;
mod page_calls;
mod screenshots;
mod scripts;
mod scrolling;
mod sessions;
mod storage;
mod subject;
mod table;
mod tabs;
mod time;
mod user_data;
mod viewport;

pub use dispatch::{refusal, serve};
