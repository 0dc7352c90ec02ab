//! Errors as they cross the wire: a stable code for programs and a message for people.

use std::fmt;

use tonic::{Code, Status};

use crate::{ErrorCode, header, v1::Problem};

impl Problem {
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self {
            code: code.to_string(),
            message: message.to_string(),
        }
    }

    pub fn code(&self) -> ErrorCode {
        ErrorCode::from_wire(&self.code)
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::Invalid, message)
    }

    /// Makes a gRPC status that keeps the code.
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
        let grpc = match problem.code() {
            ErrorCode::Invalid => Code::InvalidArgument,
            ErrorCode::NoMatch => Code::NotFound,
            ErrorCode::NotSignedIn => Code::Unauthenticated,
            ErrorCode::NotAllowed => Code::PermissionDenied,
            ErrorCode::Unreachable => Code::Unavailable,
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
        let code = given
            .map(ErrorCode::from_wire)
            .unwrap_or(match status.code() {
                Code::OutOfRange => ErrorCode::Invalid,
                Code::Unimplemented => ErrorCode::Unsupported,
                _ => ErrorCode::Unreachable,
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
