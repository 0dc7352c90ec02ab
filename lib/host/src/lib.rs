//! What every Drover program needs of the machine that it runs on: its home folder, settings,
//! private files, logging, signals and exit codes.
//!
//! It may use only `drover-proto`. Start at [`HomeOption`], and then [`config`].

pub mod config;
pub mod exit;
pub mod logging;
pub mod mutex;
pub mod output;
pub mod private_file;
pub mod readiness;
pub mod resources;
pub mod signals;
pub mod witness;

mod home;
mod secret_flags;

pub use home::{AGENT_HOME, DEVICE_HOME, HomeOption, RELAY_HOME, SETTINGS};
pub use secret_flags::hide_secret_flags;
