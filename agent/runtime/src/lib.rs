//! The part of a node that holds the link and the journal, whatever the node executes.
//!
//! It may use the `proto` crates, `drover-host` and `drover-client`. It never uses the relay or an
//! executor: a server and a device each implement [`Executor`] and call [`run`].
//!
//! Start reading at `node`, which puts these together:
//!
//! - `link` dials the relay, is admitted, and passes frames to the worker's `inbox`.
//! - `worker` outlives every link. It feeds the [`ledger`], writes the [`journal`], and only then
//!   starts an attempt on the executor.
//! - [`lan`] accepts the computers in `pairings`, each of which then acts as one more relay.
//!   `account_gate` checks those that a device lets in by their sign-in.
//! - `owner` serves Pause, Stop and pairing on a socket in the node's folder.
//!
//! Each link has a `link` span, and each attempt an `attempt` span with the fields `job` and
//! `step`. With `DROVER_LOG=debug`, a job's id therefore finds all that the node did for it.

pub mod doctor;
pub mod journal;
pub mod lan;
pub mod ledger;
pub mod mdns;
pub mod simulation;

mod account_gate;
mod enrolment;
mod executor;
mod handle;
mod home;
mod inbox;
mod lan_audit;
mod link;
mod machine;
mod node;
mod options;
mod owner;
mod pairings;
mod standalone;
mod status;
mod worker;

pub use executor::{Attempt, Context, Executor, LanPort};
pub use handle::NodeHandle;
pub use home::{admitted_name, download, release_key};
pub use node::{Ready, is_enrolled, is_enrolled_as, run};
pub use options::{Access, Options};
pub use owner::{OwnerCommand, PairingCommand, answer_owner, ask_executor, run_pairing_command};
pub use pairings::Lasts;
pub use standalone::{announce, run_node};
pub use status::NodeStatus;
