//! How far a journal has been written, and whether it still reaches that far.

use std::path::Path;

use bytes::{Buf, BufMut};
use drover_host::witness::Witness;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Position {
    pub generation: u64,
    pub salt: u32,
    /// The offset after the last record.
    pub end: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Condition {
    /// It holds all that was ever written to it.
    Whole,
    /// Nothing is known to be missing, but the machine has booted since, perhaps from a snapshot.
    /// A write that a power cut tore gives this too, since nothing had relied on that write.
    Unproven,
    /// Records that had been written whole cannot be read.
    Damaged,
    /// It is sound in itself, but older than one that was here before.
    PutBack,
}

/// Two notes of the journal's position, without which a journal that has lost its end would look
/// like a shorter one.
pub(super) struct Witnesses {
    /// This one lies beside the journal. It is written after each sync, so it never counts a record
    /// that a power cut may tear.
    pub synced: Option<Witness>,
    /// This one is in the machine's memory. It is written after each write.
    pub written: Option<Witness>,
}

impl Position {
    fn read(witness: Option<&Witness>) -> Option<Self> {
        let bytes = witness?.read()?;
        let mut fields = bytes.as_slice();
        Some(Self {
            generation: fields.try_get_u64().ok()?,
            salt: fields.try_get_u32().ok()?,
            end: fields.try_get_u64().ok()?,
        })
    }

    fn write(self, witness: Option<&Witness>) {
        let mut bytes = Vec::new();
        bytes.put_u64(self.generation);
        bytes.put_u32(self.salt);
        bytes.put_u64(self.end);
        if let Some(witness) = witness
            && let Err(error) = witness.write(&bytes)
        {
            tracing::warn!("cannot note how far the journal is written: {error}");
        }
    }

    fn is_beyond(self, found: Self) -> bool {
        if self.generation == found.generation {
            self.salt != found.salt || self.end > found.end
        } else {
            self.generation > found.generation
        }
    }
}

impl Witnesses {
    /// A node works without either, on a full disk or with no shared memory. It can then prove
    /// less.
    pub(super) fn open(dir: &Path) -> Self {
        Self {
            synced: Witness::at(&dir.join("journal.end")).ok(),
            written: Witness::in_memory(dir, "journal").ok(),
        }
    }

    pub(super) fn note_written(&self, position: Position) {
        position.write(self.written.as_ref());
    }

    pub(super) fn note_synced(&self, position: Position) {
        position.write(self.synced.as_ref());
    }

    pub(super) fn judge(&self, found: Position) -> Condition {
        if Position::read(self.synced.as_ref()).is_some_and(|synced| synced.is_beyond(found)) {
            return Condition::Damaged;
        }
        match Position::read(self.written.as_ref()) {
            // A new home may be where an old one was.
            _ if found.generation == 0 => Condition::Unproven,
            Some(written) if written.is_beyond(found) => Condition::PutBack,
            // A later generation is from an older agent, which takes no notes.
            Some(written) if written.generation == found.generation => Condition::Whole,
            _ => Condition::Unproven,
        }
    }
}
