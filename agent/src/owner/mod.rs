//! Pause, Resume, Stop and status, for whoever can read the node's home.

mod command;
mod socket;

use serde::{Deserialize, Serialize};

pub use command::OwnerCommand;
pub(crate) use socket::Socket;

use crate::{Access, journal::Mode};

/// What `drover status` shows of one node.
#[derive(Debug, Serialize, Deserialize)]
struct NodeStatus {
    name: Option<String>,
    id: Option<String>,
    kind: String,
    mode: Mode,
    access: Access,
    agent_running: bool,
    relay: String,
    /// Set while it is linked.
    transport: Option<String>,
    /// Why it is not.
    trouble: Option<String>,
    running: usize,
    unacknowledged: usize,
}

/// One line of JSON each way. The request is the mode to enter, if any.
type Request = Option<Mode>;
type Reply = Result<NodeStatus, String>;
