//! Pause, Resume, Stop, status and pairing, for whoever can read the node's home.
//!
//! `command` and `pairing` run in the owner's own process, and send requests to the agent's
//! `socket`.

mod answers;
mod command;
mod pairing;
mod socket;

pub use answers::answer_owner;
pub use command::OwnerCommand;
pub use pairing::{PairingCommand, run_pairing_command};
pub(crate) use socket::OwnerSocket;
pub use socket::ask_executor;
