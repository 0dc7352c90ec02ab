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
use drover_core::{
    Core, Writes,
    commands::{BeginCommit, CheckStore, Discard, EndCommit},
    vault::VaultKey,
};
use drover_database::Database;
use drover_proto::ids::JobId;
use tokio::{sync::watch, time::sleep};

use super::{Batch, SharedState, trace, unwritable};
use crate::write;

const SERVER_POLL: Duration = Duration::from_secs(1);
const STORE_RETRY: Duration = Duration::from_secs(1);
/// Each frame wakes a task. Were a whole fleet's woken at once, a keystroke would queue behind them
/// all.
const FRAMES_IN_A_TURN: u32 = 64;

impl SharedState {
    /// The committer. In a cluster it returns at a failed commit, which may yet take effect until a
    /// new term has begun.
    pub async fn commit_for_ever(self) {
        let connection = self.0.store.database().reserved();
        let mut mark = Bytes::new();
        loop {
            self.0.has_work.notified().await;
            let error = match self.commit_open_batch(&connection, &mut mark).await {
                Ok(batch) => {
                    self.release(batch, &mark).await;
                    continue;
                }
                Err(error) => error,
            };
            tracing::error!(
                "cannot store a change, so it is undone and every node will link again: {error}"
            );
            self.0.metrics.failed_commits.inc();
            if self.0.lease.is_some() {
                self.set_in_step(&mut self.lock(), false);
                return;
            }
            self.start_over().await;
        }
    }

    /// Takes the open batch and stores it. `mark` becomes the one for the frames that may then
    /// leave.
    async fn commit_open_batch(
        &self,
        connection: &Database,
        mark: &mut Bytes,
    ) -> Result<Batch, String> {
        let (batch, stamp, new_mark) = {
            let mut locked = self.lock();
            let batch = std::mem::take(&mut locked.batch);
            self.0.metrics.commit_queue_depth.set(0);
            if !self.is_in_step() {
                return Err("a request failed midway".to_owned());
            }
            if batch.writes.is_empty() {
                return Ok(batch);
            }
            let (stamp, new_mark) = self.run(&mut locked, BeginCommit {});
            (batch, stamp, new_mark)
        };
        let begun = Instant::now();
        let committed = write::commit(connection, &batch.writes, &stamp).await;
        self.0
            .metrics
            .commit_seconds
            .observe(begun.elapsed().as_secs_f64());
        if let Err(error) = committed {
            self.0.write_failure.send_replace(Some(error.to_string()));
            return Err(error.to_string());
        }
        self.0
            .write_failure
            .send_if_modified(|failure| failure.take().is_some());
        self.note_committed(&new_mark);
        self.note_written(write::history_bytes(&batch.writes));
        *mark = new_mark;
        Ok(batch)
    }

    /// It must come before anything that the commit lets go has left.
    fn note_committed(&self, mark: &[u8]) {
        self.tell(EndCommit {});
        if let Some(witness) = &self.0.witness
            && let Err(error) = witness.write(mark)
        {
            tracing::warn!("cannot note how far the database is written: {error}");
        }
    }

    /// PostgreSQL can be put back under a relay that has nothing to write, which would then honour
    /// old sign-ins.
    pub async fn watch_server_for_ever(self) {
        let mut last = self.0.first_server.clone();
        loop {
            sleep(SERVER_POLL).await;
            if let Ok(server) = self.0.store.server().await
                && server != last
                && self.apply(CheckStore {}).is_ok()
            {
                last = server;
            }
        }
    }

    /// Why the last commit failed, if it did.
    pub fn write_failure(&self) -> Option<String> {
        self.0.write_failure.borrow().clone()
    }

    pub fn watch_write_failure(&self) -> watch::Receiver<Option<String>> {
        self.0.write_failure.subscribe()
    }

    /// Counts history towards the next pruning.
    pub fn note_written(&self, bytes: u64) {
        self.0.written.send_modify(|total| *total += bytes);
    }

    /// Follows how many bytes of history have been written in all.
    pub fn watch_written(&self) -> watch::Receiver<u64> {
        self.0.written.subscribe()
    }

    /// The jobs whose results somebody is reading.
    pub fn watched_jobs(&self) -> BTreeSet<JobId> {
        self.watchers()
            .iter()
            .filter(|(_, sender)| !sender.is_closed())
            .map(|(job, _)| job.clone())
            .collect()
    }

    /// Sends the frames of a batch that is stored, and wakes whoever waits for it.
    async fn release(&self, batch: Batch, mark: &Bytes) {
        let Batch {
            writes,
            frames,
            callers,
        } = batch;
        trace::log_stored_results(&writes);
        for (count, (link, frame)) in (1..).zip(frames) {
            trace::log_frame(&link, &frame);
            self.0.links.send(&link, frame, mark.clone());
            if count % FRAMES_IN_A_TURN == 0 {
                tokio::task::yield_now().await;
            }
        }
        trace::log_finished_jobs(&writes);
        self.0.metrics.count_stored(&writes);
        for caller in callers {
            // A caller that has gone needs no answer.
            let _ = caller.send(());
        }
        self.wake_job_watchers(&writes);
        self.0.changed.send_replace(());
        self.0.stored.send_if_modified(|()| !writes.is_empty());
    }

    fn wake_job_watchers(&self, writes: &Writes) {
        let with_results = writes
            .attempts
            .keys()
            .filter(|(id, _)| id.step == 0)
            .map(|(id, _)| &id.job);
        let jobs: BTreeSet<&JobId> = with_results.chain(writes.rollouts.keys()).collect();
        let watchers = self.watchers();
        for sender in jobs.into_iter().filter_map(|job| watchers.get(job)) {
            sender.send_replace(());
        }
    }

    /// Ends every link and stream, and refuses all further work. Returns the vault's key.
    pub fn close(&self) -> Option<VaultKey> {
        let mut locked = self.lock();
        self.set_in_step(&mut locked, false);
        let key = self.run(&mut locked, Discard {});
        locked.batch = Batch::default();
        self.0.metrics.commit_queue_depth.set(0);
        std::mem::take(&mut locked.calls).cut_all(&unwritable());
        self.0.links.close_all();
        key
    }

    /// Memory is ahead of the store, and nothing of the difference has left the relay.
    /// Discarding it is therefore just like a crash, which every other part survives.
    async fn start_over(&self) {
        let key = self.close();
        let stored = loop {
            sleep(STORE_RETRY).await;
            match self.0.store.restore().await {
                Ok(stored) => break stored,
                Err(error) => tracing::error!("cannot read the database: {error}"),
            }
        };
        let mut locked = self.lock();
        let continuity = locked.core.continuity().clone();
        let (core, effects) = Core::restore(locked.now_ms, stored, continuity, key);
        locked.core = core;
        self.take_effects(&mut locked, effects);
        self.set_in_step(&mut locked, true);
        drop(locked);
        self.note_activity();
        for sender in self.watchers().values() {
            sender.send_replace(());
        }
    }
}
