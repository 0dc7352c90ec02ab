//! What is known of a job so far.

use std::{borrow::Cow, collections::BTreeMap};

use drover_ops::{
    change::{ChangeReport, State},
    operations::{
        look::LOOK,
        streams::{DOWNLOAD, UPLOAD},
    },
};
use drover_proto::{
    names::sort_key,
    text::inert_line,
    v1::{Job, NodeResult, Outcome, Report, Review, Rollout, rollout::Stage},
};

use crate::shared_rows::SharedRows;

/// A job and its nodes' latest results, as a client gathers them while it watches.
#[derive(Default, Clone)]
pub struct Board {
    /// It is set once the relay has confirmed the job.
    pub job: Option<Job>,
    /// Only a change has one.
    pub rollout: Option<Rollout>,
    /// The change's preview has been shown.
    pub previewed: bool,
    /// The key is the node's id.
    results: BTreeMap<String, NodeResult>,
    counts: BTreeMap<Outcome, usize>,
    /// The highest sequence number seen, from which a new watch carries on.
    pub cursor: u64,
    /// The relay has said all that it will.
    pub closed: bool,
    /// If this is set, it has the values of a look, and their results do not.
    shared_rows: Option<SharedRows>,
}

impl Board {
    /// A board that keeps each distinct row of a look once. Its results get their values from
    /// [`Self::with_value`].
    pub fn sharing_rows() -> Self {
        Self {
            shared_rows: Some(SharedRows::default()),
            ..Self::default()
        }
    }

    /// A result as its node gave it.
    pub fn with_value<'a>(&self, result: &'a NodeResult) -> Cow<'a, NodeResult> {
        let value = self
            .shared_rows
            .as_ref()
            .and_then(|rows| rows.get(&result.node_id));
        let (Some(value), Some(report)) = (value, &result.report) else {
            return Cow::Borrowed(result);
        };
        Cow::Owned(NodeResult {
            report: Some(Report {
                value,
                ..report.clone()
            }),
            ..result.clone()
        })
    }

    pub fn record(&mut self, mut result: NodeResult) {
        if self.operation() == LOOK.name
            && let (Some(rows), Some(report)) = (&mut self.shared_rows, &mut result.report)
            && report.outcome() == Outcome::Succeeded
        {
            rows.insert(&result.node_id, &std::mem::take(&mut report.value));
        }
        self.cursor = self.cursor.max(result.sequence);
        *self.counts.entry(outcome(&result)).or_default() += 1;
        if let Some(earlier) = self.results.insert(result.node_id.clone(), result) {
            self.counts
                .entry(outcome(&earlier))
                .and_modify(|count| *count -= 1);
        }
    }

    pub fn id(&self) -> &str {
        self.job.as_ref().map_or("", |job| &job.id)
    }

    pub fn operation(&self) -> &str {
        self.job
            .as_ref()
            .and_then(|job| job.summary.split(' ').next())
            .unwrap_or_default()
    }

    pub fn is_copy(&self) -> bool {
        [UPLOAD.name, DOWNLOAD.name].contains(&self.operation())
    }

    pub fn stage(&self) -> Option<Stage> {
        self.rollout.as_ref().map(Rollout::stage)
    }

    /// Whether the node has been changed by a rollout that goes on, and that will undo it if a
    /// later node fails.
    pub fn may_be_rolled_back(&self, result: &NodeResult) -> bool {
        self.holds_successes()
            && !self.closed
            && self.stage() != Some(Stage::Done)
            && outcome(result) == Outcome::Succeeded
    }

    /// Whether no node's success is final until the rollout has ended.
    pub fn holds_successes(&self) -> bool {
        let rollout = self.job.as_ref().and_then(|job| job.rollout.as_ref());
        rollout.is_some_and(|rollout| {
            rollout.rolls_back && !rollout.consent.is_some_and(|consent| consent.dry_run)
        })
    }

    /// Whether a policy wanted a second person for it when it was first seen.
    pub fn is_reviewed(&self) -> bool {
        self.job.as_ref().and_then(open_review).is_some()
    }

    pub fn result_of(&self, node_id: &str) -> Option<&NodeResult> {
        self.results.get(node_id)
    }

    /// The tally, and for a change its stage and what one of its nodes is doing.
    pub fn activity(&self) -> String {
        let Some(stage) = self.stage() else {
            return self.tally();
        };
        let mut text = format!("{}: {}", stage.name(), self.tally());
        for result in self.results.values() {
            if let Some(report) = &result.report
                && !report.outcome().is_settled()
                && !report.phase.is_empty()
            {
                text += &inert_line(&format!("; {}: {}", result.node, report.phase));
                break;
            }
        }
        text
    }

    pub fn nodes(&self) -> usize {
        self.job.as_ref().map_or(0, |job| job.nodes as usize)
    }

    /// They are sorted by the node's name.
    pub fn results(&self) -> Vec<&NodeResult> {
        let mut results: Vec<&NodeResult> = self.results.values().collect();
        results.sort_by_cached_key(|result| sort_key(&result.node));
        results
    }

    pub fn unsorted(&self) -> impl Iterator<Item = &NodeResult> {
        self.results.values()
    }

    /// The result of a job that has one node.
    pub fn single(&self) -> Option<&NodeResult> {
        self.results.values().next().filter(|_| self.nodes() == 1)
    }

    pub fn count(&self, test: impl Fn(Outcome) -> bool) -> usize {
        self.counts
            .iter()
            .filter(|(outcome, _)| test(**outcome))
            .map(|(_, count)| count)
            .sum()
    }

    pub fn tally(&self) -> String {
        let tally = crate::tally(|outcome| self.counts.get(&outcome).copied().unwrap_or(0));
        tally + &self.job.as_ref().map(undo_note).unwrap_or_default()
    }
}

pub fn outcome(result: &NodeResult) -> Outcome {
    result
        .report
        .as_ref()
        .map_or(Outcome::Uncertain, Report::outcome)
}

/// What a node says of a change.
pub fn change_report(result: &NodeResult) -> ChangeReport {
    ChangeReport::read(result.report.as_ref().map_or("", |report| &report.value))
}

/// Whether the change's step at `index` has an entry in this state.
pub fn step_is(result: &NodeResult, index: usize, state: State) -> bool {
    change_report(result)
        .steps
        .iter()
        .any(|entry| entry.step == index + 1 && entry.state == state)
}

/// The review, while the job waits for it.
pub fn open_review(job: &Job) -> Option<&Review> {
    job.review
        .as_ref()
        .filter(|review| review.is_open() && job.finished_unix_ms.is_none())
}

/// What follows the tally of a change that has been taken back, such as `; undone by j_4x9k2m7qv1tb
/// on 2 of 5`.
pub fn undo_note(job: &Job) -> String {
    let mut note = String::new();
    for (undo, nodes) in &job.undone_by {
        note += &format!("; undone by {undo}");
        if *nodes != job.nodes {
            note += &format!(" on {nodes} of {}", job.nodes);
        }
    }
    note
}

/// Whether the node waits with a preview. One that is offline waits without.
pub fn will_change(result: &NodeResult) -> bool {
    outcome(result) == Outcome::Waiting
        && result
            .report
            .as_ref()
            .is_some_and(|report| !report.value.is_empty())
}
