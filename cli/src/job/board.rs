//! What is known of a job so far.

use std::collections::BTreeMap;

use drover_proto::{
    names::sort_key,
    v1::{Job, NodeResult, Outcome, Report},
};

#[derive(Default)]
pub struct Board {
    /// Set once the relay has confirmed the job.
    pub job: Option<Job>,
    /// By node id.
    results: BTreeMap<String, NodeResult>,
    counts: BTreeMap<Outcome, usize>,
    /// The highest sequence number seen, from which a new watch carries on.
    pub cursor: u64,
    /// The relay has said all that it will.
    pub closed: bool,
}

impl Board {
    pub fn record(&mut self, result: NodeResult) {
        self.cursor = self.cursor.max(result.sequence);
        *self.counts.entry(outcome(&result)).or_default() += 1;
        if let Some(earlier) = self.results.insert(result.node_id.clone(), result) {
            self.counts.entry(outcome(&earlier)).and_modify(|count| *count -= 1);
        }
    }

    pub fn id(&self) -> &str {
        self.job.as_ref().map_or("", |job| &job.id)
    }

    pub fn nodes(&self) -> usize {
        self.job.as_ref().map_or(0, |job| job.nodes as usize)
    }

    /// In order of name.
    pub fn results(&self) -> Vec<&NodeResult> {
        let mut results: Vec<&NodeResult> = self.results.values().collect();
        results.sort_by_cached_key(|result| sort_key(&result.node));
        results
    }

    /// The result of a job that has one node.
    pub fn single(&self) -> Option<&NodeResult> {
        self.results.values().next().filter(|_| self.nodes() == 1)
    }

    pub fn count(&self, test: impl Fn(Outcome) -> bool) -> usize {
        self.counts.iter().filter(|(outcome, _)| test(**outcome)).map(|(_, count)| count).sum()
    }

    pub fn tally(&self) -> String {
        crate::show::tally(|outcome| self.counts.get(&outcome).copied().unwrap_or(0))
    }
}

pub fn outcome(result: &NodeResult) -> Outcome {
    result.report.as_ref().map_or(Outcome::Uncertain, Report::outcome)
}
