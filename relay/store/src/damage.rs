//! Remembers that SQLite has come upon damage, which it finds only in the pages that it reads.

use std::{
    fmt::Display,
    sync::atomic::{AtomicBool, Ordering},
};

pub const ADVICE: &str =
    "the relay's database is damaged; put a backup in its place with `drover restore FILE`";

/// A process serves one home, and any of its tasks may be the one that reads the damaged page.
static IS_FOUND: AtomicBool = AtomicBool::new(false);

/// Returns whether the error is about damage.
pub fn note(error: &impl Display) -> bool {
    let text = format!("{error:#}");
    let is_damage =
        text.contains("disk image is malformed") || text.contains("file is not a database");
    IS_FOUND.fetch_or(is_damage, Ordering::Relaxed);
    is_damage
}

pub fn is_found() -> bool {
    IS_FOUND.load(Ordering::Relaxed)
}

/// Call it at each start, since one after a restore has another database.
pub(crate) fn forget() {
    IS_FOUND.store(false, Ordering::Relaxed);
}
