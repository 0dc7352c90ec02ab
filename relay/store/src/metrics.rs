//! What is counted as the state changes. It lasts for the life of the process, through every term
//! as a leader.

use drover_core::Writes;
use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};

pub struct StateMetrics {
    pub jobs: Counter,
    pub outcomes: Family<[(&'static str, &'static str); 1], Counter>,
    pub commit_seconds: Histogram,
    pub failed_commits: Counter,
    /// How many writes, frames and callers wait for the next commit.
    pub commit_queue_depth: Gauge,
    pub lock_wait_seconds: Histogram,
}

impl Default for StateMetrics {
    fn default() -> Self {
        Self {
            jobs: Counter::default(),
            outcomes: Family::default(),
            commit_seconds: Histogram::new(exponential_buckets(0.00025, 4.0, 9)),
            failed_commits: Counter::default(),
            commit_queue_depth: Gauge::default(),
            lock_wait_seconds: Histogram::new(exponential_buckets(0.00001, 4.0, 10)),
        }
    }
}

impl StateMetrics {
    pub(crate) fn count_stored(&self, writes: &Writes) {
        self.jobs.inc_by(writes.jobs.len() as u64);
        for row in writes.attempts.values() {
            let outcome = row.report.outcome();
            if row.id.step == 0 && outcome.is_settled() {
                self.outcomes
                    .get_or_create(&[("outcome", outcome.name())])
                    .inc();
            }
        }
    }
}
