//! Names of Drover's own gRPC metadata.

/// On a failure: its stable code.
pub const CODE: &str = "drover-code";
/// On a node's extra streams: the key from its `Welcome`.
pub const LINK: &str = "drover-link";
/// On a node's `Pipe`: the number from `OpenPipe`.
pub const PIPE: &str = "drover-pipe";
/// On an operator's `Pipe`: the job's id.
pub const JOB: &str = "drover-job";
/// On an operator's `Pipe`: the node's id.
pub const NODE: &str = "drover-node";
