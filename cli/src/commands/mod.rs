//! Each command's flags, and what it does. `args` lists the commands, and `dispatch` calls them.

pub mod access;
pub mod account;
pub mod assistant;
pub mod bench;
pub mod bridge;
pub mod browser;
pub mod change;
pub mod completions;
pub mod config;
pub mod contexts;
pub mod describe;
pub mod explain;
pub mod export;
pub mod fleet;
pub mod help;
pub mod host;
pub mod jobs;
pub mod lan;
pub mod lease;
mod leftover_tokens;
#[cfg(feature = "device")]
pub mod local;
pub mod look;
#[cfg(feature = "agent")]
pub mod manual;
pub mod mcp;
#[cfg(feature = "device")]
pub mod models;
pub mod open;
mod past;
pub mod people;
pub mod relay;
pub mod releases;
pub mod report;
pub mod rotate;
pub mod run;
pub mod secrets;
pub mod streams;
#[cfg(feature = "agent")]
pub mod up;
