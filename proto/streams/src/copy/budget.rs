//! Bounds the list of a copy's entries, which both ends keep in memory.

use drover_proto::{ErrorCode, v1::Problem};

pub(super) const MAX_ENTRIES: usize = 200_000;
const MAX_NAME_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Budget {
    entries: usize,
    bytes: usize,
}

impl Budget {
    /// Counts one entry, whose names have this many bytes.
    pub(super) fn spend(&mut self, bytes: usize) -> Result<(), Problem> {
        self.entries += 1;
        self.bytes += bytes;
        if self.entries > MAX_ENTRIES || self.bytes > MAX_NAME_BYTES {
            let mib = MAX_NAME_BYTES >> 20;
            let why = format!(
                "a copy has at most {MAX_ENTRIES} entries and {mib} MiB of names; copy it in \
                 parts, or as an archive"
            );
            return Err(Problem::new(ErrorCode::TooLarge, why));
        }
        Ok(())
    }
}

/// Refuses more sources than a copy has room for, before they are listed.
pub fn check_count(sources: usize) -> Result<(), Problem> {
    let mut budget = Budget {
        entries: sources,
        bytes: 0,
    };
    budget.spend(0)
}
