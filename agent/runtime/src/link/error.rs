//! Why a link could not be opened, or has ended.

use drover_proto::{ErrorCode, header, v1::Problem};

pub(super) enum LinkError {
    /// Trying again may help.
    Lost(Problem),
    /// The relay has said no, and would again.
    Refused(Problem),
}

impl LinkError {
    pub(super) fn lost(why: &str) -> Self {
        Self::Lost(Problem::new(ErrorCode::Unreachable, why))
    }

    pub(super) fn problem(&self) -> &Problem {
        let (Self::Lost(problem) | Self::Refused(problem)) = self;
        problem
    }
}

impl From<tonic::Status> for LinkError {
    fn from(status: tonic::Status) -> Self {
        let refused = status.code() == tonic::Code::PermissionDenied
            && status.metadata().contains_key(header::CODE);
        if refused {
            Self::Refused(status.into())
        } else {
            Self::Lost(status.into())
        }
    }
}

impl From<LinkError> for std::io::Error {
    fn from(error: LinkError) -> Self {
        Self::other(error.problem().clone())
    }
}
