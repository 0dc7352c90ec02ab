//! Writes the ledger's records to the journal, without blocking the node's other tasks.

use std::io;

use drover_proto::v1::Report;

use crate::{
    journal::{Journal, Record},
    ledger::Ledger,
};

pub(super) enum JournalWriter {
    Ready(Box<Journal>),
    /// A blocking thread has the journal. It stays so only if that thread has panicked.
    Lent,
    /// A simulated node has no journal, and its records go nowhere.
    Simulated,
}

impl JournalWriter {
    pub(super) fn new(journal: Option<Journal>) -> Self {
        match journal {
            Some(journal) => Self::Ready(Box::new(journal)),
            None => Self::Simulated,
        }
    }

    /// Appends `records`, or else writes a snapshot of `ledger`, which already reflects them.
    pub(super) async fn write(
        &mut self,
        ledger: &Ledger,
        records: &[Record],
        durable: bool,
    ) -> io::Result<()> {
        let is_for_both_files = records
            .iter()
            .any(|record| matches!(record, Record::Opened(_) | Record::Mode(_)));
        let appended = match self {
            Self::Simulated => return Ok(()),
            Self::Ready(journal) => !is_for_both_files && journal.append(records),
            Self::Lent => false,
        };
        if appended && (!durable || self.on_thread(Journal::sync).await.is_ok()) {
            return Ok(());
        }
        let snapshot = ledger.snapshot();
        let write = if is_for_both_files {
            Journal::write_snapshot_twice
        } else {
            Journal::write_snapshot
        };
        self.on_thread(move |journal| {
            // On a full disk the outcomes still fit in the reserve, if their output does not.
            write(journal, &snapshot).or_else(|_| write(journal, &without_bulk(snapshot)))
        })
        .await
    }

    /// A slow disk must not stop the link's heartbeat, so syncing has a thread of its own.
    async fn on_thread(
        &mut self,
        work: impl FnOnce(&mut Journal) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let Self::Ready(mut journal) = std::mem::replace(self, Self::Lent) else {
            return Err(io::Error::other("the journal was lost to a crash"));
        };
        let (outcome, journal) =
            tokio::task::spawn_blocking(move || (work(&mut journal), journal)).await?;
        *self = Self::Ready(journal);
        outcome
    }
}

fn without_bulk(mut records: Vec<Record>) -> Vec<Record> {
    for record in &mut records {
        if let Record::Finished(finished) = record {
            finished.report = finished.report.as_ref().map(Report::without_bulk);
        }
    }
    records
}
