//! Errors as they cross the wire: a stable code for programs and a message for people.

use std::fmt;

use tonic::{Code, Status};

use crate::{header, v1::Problem};

/// The codes that more than one crate acts on.
pub mod code {
    /// The request is malformed.
    pub const INVALID: &str = "invalid";
    /// A change has been previewed, and nobody has approved it.
    pub const APPROVAL_REQUIRED: &str = "approval_required";
    /// No node, or no job, answers to what was asked.
    pub const NO_MATCH: &str = "no_match";
    /// The caller has no valid sign-in.
    pub const NOT_SIGNED_IN: &str = "not_signed_in";
    /// The caller is known but may not do this.
    pub const NOT_ALLOWED: &str = "not_allowed";
    /// The relay cannot be reached, or cannot serve just now. Trying again is safe.
    pub const UNREACHABLE: &str = "unreachable";
    /// The node does not know the operation or one of its parameters.
    pub const UNSUPPORTED: &str = "unsupported";
}

impl Problem {
    pub fn new(code: &str, message: impl fmt::Display) -> Self {
        Self {
            code: code.to_owned(),
            message: message.to_string(),
        }
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(code::INVALID, message)
    }

    /// As a gRPC status that keeps the code.
    pub fn into_status(self, grpc: Code) -> Status {
        let mut status = Status::new(grpc, self.message);
        if let Ok(value) = self.code.parse() {
            status.metadata_mut().insert(header::CODE, value);
        }
        status
    }
}

impl From<Problem> for Status {
    fn from(problem: Problem) -> Self {
        let grpc = match problem.code.as_str() {
            code::INVALID => Code::InvalidArgument,
            code::NO_MATCH => Code::NotFound,
            code::NOT_SIGNED_IN => Code::Unauthenticated,
            code::NOT_ALLOWED => Code::PermissionDenied,
            code::UNREACHABLE => Code::Unavailable,
            _ => Code::FailedPrecondition,
        };
        problem.into_status(grpc)
    }
}

impl From<Status> for Problem {
    /// A status without Drover's code was made by gRPC itself, nearly always for a broken
    /// connection.
    fn from(status: Status) -> Self {
        let given = status
            .metadata()
            .get(header::CODE)
            .and_then(|code| code.to_str().ok());
        let code = given.unwrap_or(match status.code() {
            Code::OutOfRange => code::INVALID,
            Code::Unimplemented => code::UNSUPPORTED,
            _ => code::UNREACHABLE,
        });
        Self::new(code, status.message())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}
