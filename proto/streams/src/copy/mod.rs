//! Copies files and folders over a resumable stream. Both ends block, so each has a thread of its
//! own.
//!
//! The receiver believes nothing that it is told. It gathers the files in a hidden folder, where
//! a later copy finds them if this one is interrupted, and moves them into place only once all
//! have arrived and match their checksums.

mod budget;
mod folder;
mod hard_links;
mod listing;
mod names;
mod receive;
mod send;
mod staging;
mod target;
#[cfg(test)]
mod tests;
mod wildcards;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
};

use aws_lc_rs::digest::{Context, SHA256};
pub use budget::check_count;
use data_encoding::HEXLOWER;
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Receipt, Report, flow::Part},
};
pub use listing::Listing;
pub use receive::receive;
pub use send::send;
use serde_json::json;
pub use target::{Destination, Naming};
use tokio::runtime::Handle;
pub use wildcards::{expand, has_wildcard};

use crate::resumable::ResumableStream;

/// Pieces are large, since each costs every process on its way a turn.
const PIECE_BYTES: usize = 256 << 10;

/// What this machine lets a copy read and write. Paths come as they were typed, and with their
/// links resolved.
pub trait Rules {
    /// `file` is given for a regular file, and may be read.
    fn may_read(&self, _paths: [&Path; 2], _file: Option<&File>) -> Result<(), Problem> {
        Ok(())
    }

    fn may_write(&self, _paths: [&Path; 2]) -> Result<(), Problem> {
        Ok(())
    }

    /// Whether a copy may take the place of what is there.
    fn may_replace(&self) -> bool {
        true
    }

    /// Such a file is never compared with what is to replace it, and a new one is its owner's
    /// alone.
    fn is_secret(&self, _paths: [&Path; 2], _start: &[u8]) -> bool {
        false
    }

    /// Whether a link may lead out of the folder that is copied.
    fn trusts_links(&self) -> bool {
        false
    }
}

/// The rules of an operator's own machine.
pub struct Local;

impl Rules for Local {}

/// How many bytes there are to copy, and how many are done. Several copies may share one.
#[derive(Default)]
pub struct Progress {
    pub total: AtomicU64,
    pub done: AtomicU64,
}

/// A resumable stream as a thread uses it.
pub struct BlockingStream<'a> {
    pub stream: &'a ResumableStream,
    pub runtime: &'a Handle,
    pub progress: &'a Progress,
}

impl BlockingStream<'_> {
    fn stream(&self) -> &ResumableStream {
        self.stream
    }

    fn send(&self, part: Part) -> Result<(), Problem> {
        self.runtime.block_on(self.stream().send(part))
    }

    fn take(&self) -> Result<Part, Problem> {
        match self.runtime.block_on(self.stream().take())? {
            Part::Failure(problem) => Err(problem),
            part => Ok(part),
        }
    }

    fn advance(&self, bytes: u64) {
        self.progress.done.fetch_add(bytes, Ordering::Relaxed);
    }

    /// The checksum so far of a file's first `length` bytes, or `None` if it has not that many.
    fn hash(&self, file: &File, length: u64) -> Result<Option<Context>, Problem> {
        let mut sum = Context::new(&SHA256);
        let mut rest = file.take(length);
        let mut buffer = vec![0; length.min(PIECE_BYTES as u64) as usize];
        while let Ok(read @ 1..) = rest.read(&mut buffer) {
            self.stream().check()?;
            sum.update(&buffer[..read]);
        }
        Ok((rest.limit() == 0).then_some(sum))
    }
}

/// A copy that left something out has failed, though the rest of it is in place.
pub fn report(receipt: &Receipt) -> Report {
    let mut value = json!({"path": receipt.path, "files": receipt.files, "bytes": receipt.bytes, "sent_bytes": receipt.sent_bytes});
    if !receipt.sha256.is_empty() {
        value["sha256"] = HEXLOWER.encode(&receipt.sha256).into();
    }
    let report = match receipt.left_out {
        0 => Report::of(if receipt.changed {
            Outcome::Succeeded
        } else {
            Outcome::Unchanged
        }),
        count => {
            value["left_out"] = json!({"count": count, "reasons": receipt.reasons});
            Report::because(
                Outcome::Failed,
                ErrorCode::Incomplete,
                format!("{count} left out, and the rest copied"),
            )
        }
    };
    Report {
        value: value.to_string(),
        ..report
    }
}

/// Says what could not be done to a file, and what to try. `action` is a verb, such as `read`.
fn file_error(action: &str, path: &Path, error: impl Into<io::Error>) -> Problem {
    let error = error.into();
    let (code, advice) = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            (ErrorCode::DiskFull, "; free some space, then try again")
        }
        io::ErrorKind::PermissionDenied => {
            (ErrorCode::PermissionDenied, "; check its owner and mode")
        }
        io::ErrorKind::NotFound => (ErrorCode::NotFound, "; check the path"),
        _ => (ErrorCode::FileFailed, ""),
    };
    Problem::new(
        code,
        format!("cannot {action} {}: {error}{advice}", path.display()),
    )
}
