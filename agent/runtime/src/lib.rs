//! The part of a node that holds the link and the journal, whatever the node executes.

pub mod doctor;
pub mod journal;
pub mod lan;
pub mod ledger;
pub mod mdns;
pub mod simulation;

mod enrolment;
mod executor;
mod facts;
mod link;
mod listens;
mod node;
mod options;
mod owner;
mod settled;
mod standalone;
mod worker;

pub use executor::{Attempt, Context, Executor};
pub use node::{Ready, is_enrolled, run};
pub use options::{Access, Options};
pub use owner::{Desk, NodeStatus, OwnerCommand, ask_executor};
pub use settled::{admitted_name, download, release_key};
pub use standalone::{announce, run_node};
