//! A node's journal, as a damaged disk might leave it.

use std::{fs, sync::LazyLock};

use drover_proto::v1::Kind;
use drover_runtime::{
    journal::{Journal, Opened},
    ledger::{Ledger, NodePolicy},
};
use tempfile::TempDir;

const HEADER_BYTES: usize = 40;
const SALT_AT: usize = 28;

static HOME: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("a temporary folder"));

/// Whatever opens can be replayed, and its snapshot reads back as it was written.
pub fn check(input: &[u8]) -> bool {
    let mended = with_true_checksums(input.to_vec());
    [input, mended.as_deref().unwrap_or_default()].map(opens)[0]
}

fn opens(bytes: &[u8]) -> bool {
    for (name, bytes) in [("journal.0", &[][..]), ("journal.1", bytes)] {
        fs::write(HOME.path().join(name), bytes).expect("room for a journal");
    }
    let Ok((mut journal, records)) = Journal::open(HOME.path()) else {
        return false;
    };
    let policy = NodePolicy {
        lookup: drover_ops::operations::lookup_on_server,
        kind: Kind::Server,
        read_only: false,
        capacity: 1,
    };
    let snapshot = Ledger::open(
        Opened {
            process: 1,
            place: 1,
        },
        policy,
        records,
    )
    .snapshot();
    journal
        .write_snapshot(&snapshot)
        .expect("room for a snapshot");
    assert!(Journal::open(HOME.path()).expect("its own snapshot").1 == snapshot);
    true
}

/// A fuzzer would otherwise never get past the first of them.
fn with_true_checksums(mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    let (header, mut rest) = bytes.split_at_mut_checked(HEADER_BYTES)?;
    let salt = u32::from_be_bytes(*header[SALT_AT..].first_chunk()?);
    let (fields, checksum) = header.split_last_chunk_mut()?;
    *checksum = crc32fast::hash(fields).to_be_bytes();
    while let Some(frame) = rest.split_off_mut(..8)
        && let Some(payload) =
            rest.split_off_mut(..u32::from_be_bytes(*frame.first_chunk()?) as usize)
    {
        let mut hasher = crc32fast::Hasher::new_with_initial(salt);
        hasher.update(payload);
        frame[4..].copy_from_slice(&hasher.finalize().to_be_bytes());
    }
    Some(bytes)
}
