//! The part of a node that holds the link and the journal, whatever the node executes.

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
mod worker;

pub use executor::{Attempt, Context, Executor};
pub use home::HomeOption;
pub use node::{Ready, is_enrolled, run};
pub use options::{Access, Options};
pub use owner::{Desk, NodeStatus, OwnerCommand, ask_executor};
