//! The one task that makes changes durable.
//!
//! It stores a whole batch in one transaction and only then sends its frames and answers its
//! callers. So nothing is sent or acknowledged before it is stored, and a fan-out costs a few
//! transactions however many nodes it has.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use bytes::Bytes;
use drover_database::Database;
use tokio::sync::watch;

use super::{Batch, Hub, State, store_trouble};
use crate::{
    store::{Store, Stored, Writes},
    vault::Key,
};

const STORE_RETRY: Duration = Duration::from_secs(1);
/// Each frame wakes a task. Were a whole fleet's woken at once, a keystroke would queue behind them
/// all.
const FRAMES_IN_A_TURN: u32 = 64;

impl Hub {
    /// The committer. In a cluster it returns at a failed commit, which may yet take effect until a
    /// new term has begun.
    pub(crate) async fn commit_for_ever(self, store: Store) {
        let connection = store.database().reserved();
        let mut mark = Bytes::new();
        loop {
            self.0.has_work.notified().await;
            let (mut batch, in_step) = {
                let mut state = self.lock();
                (std::mem::take(&mut state.batch), state.in_step)
            };
            let stored = match in_step {
                true if batch.writes.is_empty() => Ok(()),
                true => self
                    .commit(&mut batch.writes, &connection)
                    .await
                    .map(|earned| mark = earned),
                false => Err("a request failed midway".to_owned()),
            };
            match stored {
                Ok(()) => self.release(batch, &mark).await,
                Err(error) => {
                    tracing::error!(
                        "cannot store a change, so it is undone and every node will link again: \
                         {error}"
                    );
                    self.0.tallies.failed_commits.inc();
                    drop(batch);
                    if self.0.lease.is_some() {
                        return self.lock().in_step = false;
                    }
                    self.start_over(&store).await;
                }
            }
        }
    }

    /// Returns the mark for the frames that may now leave.
    async fn commit(&self, writes: &mut Writes, connection: &Database) -> Result<Bytes, String> {
        let mark = self.0.continuity.prepare(writes);
        let begun = Instant::now();
        let committed = writes
            .commit(connection)
            .await
            .map_err(|error| error.to_string());
        self.0
            .tallies
            .commit_seconds
            .observe(begun.elapsed().as_secs_f64());
        if let Err(error) = committed {
            self.0.write_failure.send_replace(Some(error.clone()));
            return Err(error);
        }
        self.0
            .write_failure
            .send_if_modified(|failure| failure.take().is_some());
        self.0.continuity.committed(&mark);
        self.note_written(writes.history_bytes());
        Ok(mark)
    }

    /// Why the last commit failed, if it did.
    pub(crate) fn write_failure(&self) -> Option<String> {
        self.0.write_failure.borrow().clone()
    }

    pub(crate) fn watch_write_failure(&self) -> watch::Receiver<Option<String>> {
        self.0.write_failure.subscribe()
    }

    /// Counts history towards the next pruning.
    pub(crate) fn note_written(&self, bytes: u64) {
        self.0.written.send_modify(|total| *total += bytes);
    }

    /// Follows how many bytes of history have been written in all.
    pub(crate) fn watch_written(&self) -> watch::Receiver<u64> {
        self.0.written.subscribe()
    }

    /// The jobs whose results somebody is reading.
    pub(crate) fn watched_jobs(&self) -> BTreeSet<String> {
        self.watchers()
            .iter()
            .filter(|(_, sender)| !sender.is_closed())
            .map(|(job, _)| job.clone())
            .collect()
    }

    async fn release(&self, batch: Batch, mark: &Bytes) {
        for (count, (outbox, frame)) in (1..).zip(batch.frames) {
            outbox.send_marked(frame, mark.clone());
            if count % FRAMES_IN_A_TURN == 0 {
                tokio::task::yield_now().await;
            }
        }
        self.0.tallies.jobs.inc_by(batch.writes.jobs.len() as u64);
        let outcomes = batch
            .writes
            .attempts
            .values()
            .filter(|saved| saved.id.step == 0)
            .map(|saved| saved.report.outcome());
        outcomes
            .filter(|outcome| outcome.is_settled())
            .for_each(|outcome| self.0.tallies.count(outcome));
        for caller in batch.callers {
            let _ = caller.send(());
        }
        let jobs: BTreeSet<&String> = batch
            .writes
            .attempts
            .keys()
            .filter(|(id, _)| id.step == 0)
            .map(|(id, _)| &id.job)
            .chain(batch.writes.rollouts.keys())
            .collect();
        let watchers = self.watchers();
        jobs.into_iter()
            .filter_map(|job| watchers.get(job))
            .for_each(|sender| sender.send_replace(()));
        self.0.changed.send_replace(());
        self.0
            .stored
            .send_if_modified(|()| !batch.writes.is_empty());
    }

    /// Ends every link and stream, and refuses all further work. Returns the vault's key.
    pub(crate) fn close(&self) -> Option<Key> {
        let mut old = std::mem::replace(
            &mut *self.lock(),
            State {
                in_step: false,
                ..State::new(&self.0.clock, &self.0.continuity, Stored::default())
            },
        );
        old.guard.cut_all(&store_trouble());
        old.vault.key.take()
    }

    /// Memory is ahead of the store, and nothing of the difference has left the relay.
    /// Discarding it is therefore just like a crash, which every other part survives.
    async fn start_over(&self, store: &Store) {
        let key = self.close();
        loop {
            tokio::time::sleep(STORE_RETRY).await;
            match store.restore().await {
                Ok(stored) => {
                    let mut state = State::new(&self.0.clock, &self.0.continuity, stored);
                    state.inherit_open_work();
                    state.vault.key = key.filter(|key| state.vault.is_key(key));
                    *self.lock() = state;
                    self.watchers()
                        .values()
                        .for_each(|sender| sender.send_replace(()));
                    return;
                }
                Err(error) => tracing::error!("cannot read the database: {error}"),
            }
        }
    }
}
