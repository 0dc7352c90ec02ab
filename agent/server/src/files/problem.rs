//! Words a failure on a path, with the next step to take.

use std::path::Path;

use drover_proto::{ErrorCode, v1::Problem};

/// `verb` is what could not be done, such as `read`.
pub(crate) fn io_problem(verb: &str, path: &Path, error: std::io::Error) -> Problem {
    use std::io::ErrorKind;
    let (code, advice) = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            (ErrorCode::DiskFull, "; free some space, then try again")
        }
        ErrorKind::PermissionDenied => (
            ErrorCode::PermissionDenied,
            "; check which user the agent runs as",
        ),
        ErrorKind::NotFound => (ErrorCode::NotFound, "; check the path"),
        _ => (ErrorCode::FileFailed, ""),
    };
    Problem::new(
        code,
        format!("cannot {verb} {}: {error}{advice}", path.display()),
    )
}
