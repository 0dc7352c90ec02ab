//! The part of a node that holds the link and the journal, whatever the node executes.

pub mod config;
pub mod doctor;
pub mod journal;
pub mod lan;
pub mod ledger;
pub mod mdns;
pub mod process;
pub mod simulation;

mod enrolment;
mod executor;
mod facts;
mod home;
mod link;
mod listens;
mod node;
mod options;
mod owner;
mod secret_flags;
mod settled;
mod worker;

pub use executor::{Attempt, Context, Executor};
pub use home::{AGENT_HOME, DEVICE_HOME, HomeOption, RELAY_HOME, SETTINGS};
pub use node::{Ready, is_enrolled, run};
pub use options::{Access, Options};
pub use owner::{Desk, NodeStatus, OwnerCommand, ask_executor};
pub use secret_flags::hide_secret_flags;
pub use settled::{admitted_name, download, release_key};
