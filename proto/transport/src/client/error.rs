//! Why a relay could not be dialled.

use drover_proto::{ErrorCode, v1::Problem};

use crate::{BoxError, address::RelayUrl, no_room::NoRoom, trust::Fingerprint};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("the relay's certificate comes from a CA that this machine does not know ({0})")]
    UnknownCa(Fingerprint),
    #[error(
        "the relay's certificate does not come from the pinned CA (it shows {0}); either this is \
         another relay or someone is in between, so check the address and the fingerprint with \
         the relay's admin"
    )]
    WrongCa(Fingerprint),
    #[error("the relay's certificate was refused: {0}")]
    Certificate(String),
    #[error(
        "cannot reach the relay at {url} ({causes}); check that it is running and that this \
         machine can reach that address"
    )]
    Unreachable { url: RelayUrl, causes: String },
    #[error("the relay at {url} has no room for another connection: {reason}")]
    Full { url: RelayUrl, reason: NoRoom },
}

impl From<ConnectError> for Problem {
    fn from(error: ConnectError) -> Self {
        let code = match error {
            ConnectError::Unreachable { .. } | ConnectError::Full { .. } => ErrorCode::Unreachable,
            ConnectError::UnknownCa(_)
            | ConnectError::WrongCa(_)
            | ConnectError::Certificate(_) => ErrorCode::UntrustedRelay,
        };
        Self::new(code, error)
    }
}

/// An error and all of its sources, on one line.
pub(super) fn with_causes(error: &BoxError) -> String {
    let chain = std::iter::successors(Some(&**error as &dyn std::error::Error), |error| {
        error.source()
    });
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
