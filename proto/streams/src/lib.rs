//! What both ends of a shell, a copy and a forward share.
//!
//! A [`ResumableStream`] delivers parts in order and once each, across any number of broken
//! connections. [`copy`] and [`tunnel`] are protocols on top of it, and are the same in the CLI and
//! on a node. [`pipe`] has the input and output of a command.
//!
//! It may use `drover-proto` and `drover-ops`, and knows nothing of gRPC or of the relay: frames
//! come and go through a [`Carrier`]. Start reading at `resumable`.

pub mod copy;
pub mod pipe;
pub mod tunnel;

mod errors;
mod incoming;
mod resumable;
mod tty;
mod window;

pub use errors::cut_short;
pub use incoming::{IncomingStream, serve_first_session};
pub use resumable::{Carrier, ResumableStream};
pub use tty::Tty;
