//! What a node's owner lets it start.

use drover_ops::operations::{Call, Lookup, streams::LISTEN};
use drover_proto::{
    ErrorCode,
    v1::{Kind, Outcome, Report},
};

use crate::journal::Mode;

/// What this node will take on. No relay can change it.
#[derive(Debug, Clone, Copy)]
pub struct NodePolicy {
    pub kind: Kind,
    /// Finds the operations that it knows.
    pub lookup: Lookup,
    pub read_only: bool,
    pub capacity: u32,
}

impl Mode {
    pub(crate) fn admit(self) -> Result<(), Box<Report>> {
        match self {
            Self::Active => Ok(()),
            _ => Err(refusal(
                ErrorCode::Paused,
                "the node's owner has paused it; `drover resume` on the node lifts that",
            )),
        }
    }
}

impl NodePolicy {
    pub(crate) fn admit(self, call: &Call) -> Result<(), Box<Report>> {
        let name = call.operation.name;
        let kind = self.kind;
        if call.operation.kind != kind && name != LISTEN.name {
            let why = format!(
                "`{name}` is for a {}, and this node is a {}",
                call.operation.kind.name(),
                kind.name()
            );
            return Err(refusal(ErrorCode::Unsupported, &why));
        }
        if self.read_only && call.mutates() {
            return Err(refusal(
                ErrorCode::ReadOnly,
                "the node is read-only; its owner can restart it with `--access full`",
            ));
        }
        Ok(())
    }
}

pub(super) fn refusal(code: ErrorCode, why: &str) -> Box<Report> {
    Box::new(Report::because(Outcome::Refused, code, why))
}
