//! Finds the plan whose approval still holds in a conversation, and says which jobs it covers.

use std::time::Duration;

use drover_proto::{
    ErrorCode,
    time::millis,
    v1::{ChatAction, ChatEntry, LivePlan, PlanStep, chat_action::State, chat_entry::Kind},
};
use serde_json::Value;

use crate::tool_names::PROPOSE_PLAN;

/// An approval lasts this long from the plan's proposal, which is enough for slow steps and for a
/// relay's restart.
const LIFETIME: Duration = Duration::from_secs(4 * 3600);

/// The plan that was approved last. It replaces every earlier one.
struct ApprovedPlan<'a> {
    entry: u32,
    action: &'a ChatAction,
    lapses_unix_ms: u64,
    is_withdrawn: bool,
}

/// A job that waits for approval, in the terms in which a plan's step describes one.
pub(crate) struct PendingJob<'a> {
    pub tool: &'a str,
    pub arguments: &'a Value,
    pub nodes_digest: Vec<u8>,
    /// Only a change has a preview.
    pub preview_digest: Option<Vec<u8>>,
    pub is_protected: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Coverage {
    NoPlan,
    /// The plan in this entry has an unused step that is this very job.
    Step {
        entry: u32,
        index: usize,
    },
    /// There is a plan, but it does not cover the job. The person is shown this reason.
    NotCovered(&'static str),
}

fn last_approved(entries: &[ChatEntry]) -> Option<ApprovedPlan<'_>> {
    // A Stop can arrive while an approval is still on its way, so every later Stop counts as a
    // withdrawal.
    let mut was_stopped = false;
    for entry in entries.iter().rev() {
        match &entry.kind {
            Some(Kind::Notice(notice)) => {
                was_stopped |= notice
                    .error
                    .as_ref()
                    .is_some_and(|error| error.code() == ErrorCode::Stopped);
            }
            Some(Kind::Action(action))
                if action.tool == PROPOSE_PLAN && action.state() == State::Done =>
            {
                return Some(ApprovedPlan {
                    entry: entry.number,
                    action,
                    lapses_unix_ms: entry.at_unix_ms + millis(LIFETIME),
                    is_withdrawn: action.withdrawn || was_stopped,
                });
            }
            _ => {}
        }
    }
    None
}

/// Returns `None` if no step is left that could run without a question.
pub(crate) fn find(entries: &[ChatEntry], now_ms: u64) -> Option<LivePlan> {
    let plan = last_approved(entries)?;
    let unused = plan.action.steps.iter().filter(|step| step.job.is_empty());
    let steps_left: Vec<String> = unused.map(|step| step.headline.clone()).collect();
    if plan.is_withdrawn || now_ms > plan.lapses_unix_ms || steps_left.is_empty() {
        return None;
    }
    Some(LivePlan {
        entry: plan.entry,
        headline: plan.action.headline.clone(),
        steps_left,
        lapses_unix_ms: plan.lapses_unix_ms,
    })
}

/// Says whether the job may run without a question, because it is what was approved.
pub(crate) fn coverage(entries: &[ChatEntry], job: &PendingJob<'_>, now_ms: u64) -> Coverage {
    let Some(plan) = last_approved(entries) else {
        return Coverage::NoPlan;
    };
    let steps = &plan.action.steps;
    let Some(index) = steps.iter().position(|step| is_unused_step_for(step, job)) else {
        return Coverage::NotCovered("It is outside the plan.");
    };
    let step = &steps[index];
    if plan.is_withdrawn {
        return Coverage::NotCovered("The plan was withdrawn.");
    }
    if now_ms > plan.lapses_unix_ms {
        return Coverage::NotCovered("The plan's approval has lapsed.");
    }
    if step.nodes_digest != job.nodes_digest {
        return Coverage::NotCovered("Its nodes are not those in the plan.");
    }
    if job.is_protected && !step.protected {
        return Coverage::NotCovered("It is protected, which the plan did not show.");
    }
    // A later step was previewed before the earlier ones ran, and they may have changed its
    // preview.
    let may_differ = step.conditional && steps.iter().any(|step| !step.job.is_empty());
    if let Some(preview_digest) = &job.preview_digest
        && !may_differ
        && step.preview_digest != *preview_digest
    {
        return Coverage::NotCovered("Its preview is not the one in the plan.");
    }
    Coverage::Step {
        entry: plan.entry,
        index,
    }
}

fn is_unused_step_for(step: &PlanStep, job: &PendingJob<'_>) -> bool {
    step.job.is_empty()
        && step.tool == job.tool
        && step
            .arguments
            .parse::<Value>()
            .is_ok_and(|arguments| arguments == *job.arguments)
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::{ChatNotice, Problem};

    use super::*;

    const PROPOSED_MS: u64 = 1000;
    const LAPSES_MS: u64 = PROPOSED_MS + millis(LIFETIME);

    fn step(tool: &str, job: &str) -> PlanStep {
        PlanStep {
            tool: tool.into(),
            job: job.into(),
            arguments: Value::Null.to_string(),
            nodes_digest: b"nodes".to_vec().into(),
            preview_digest: b"preview".to_vec().into(),
            ..PlanStep::default()
        }
    }

    fn approved(steps: Vec<PlanStep>) -> Vec<ChatEntry> {
        let action = ChatAction {
            tool: PROPOSE_PLAN.into(),
            state: State::Done.into(),
            steps,
            ..ChatAction::default()
        };
        vec![ChatEntry {
            number: 1,
            at_unix_ms: PROPOSED_MS,
            kind: Some(Kind::Action(action)),
        }]
    }

    fn job(tool: &str) -> PendingJob<'_> {
        PendingJob {
            tool,
            arguments: &Value::Null,
            nodes_digest: b"nodes".to_vec(),
            preview_digest: Some(b"preview".to_vec()),
            is_protected: false,
        }
    }

    fn covers(entries: &[ChatEntry], job: &PendingJob<'_>) -> bool {
        matches!(coverage(entries, job, PROPOSED_MS), Coverage::Step { .. })
    }

    #[test]
    fn an_approval_lapses_at_the_same_moment_for_the_person_and_for_a_job() {
        let entries = approved(vec![step("a", "")]);
        assert!(find(&entries, LAPSES_MS).is_some());
        assert_eq!(
            coverage(&entries, &job("a"), LAPSES_MS),
            Coverage::Step { entry: 1, index: 0 }
        );
        assert!(find(&entries, LAPSES_MS + 1).is_none());
        assert_eq!(
            coverage(&entries, &job("a"), LAPSES_MS + 1),
            Coverage::NotCovered("The plan's approval has lapsed.")
        );
    }

    #[test]
    fn a_later_stop_withdraws_the_plan() {
        let mut entries = approved(vec![step("a", "")]);
        let notice = ChatNotice {
            error: Some(Problem::new(ErrorCode::Stopped, "")),
            ..ChatNotice::default()
        };
        entries.push(ChatEntry {
            number: 2,
            at_unix_ms: PROPOSED_MS,
            kind: Some(Kind::Notice(notice)),
        });
        assert!(find(&entries, PROPOSED_MS).is_none());
        assert!(!covers(&entries, &job("a")));
    }

    #[test]
    fn a_job_that_differs_from_its_step_in_any_way_is_not_covered() {
        let entries = approved(vec![step("used", "j_1"), step("a", "")]);
        assert!(covers(&entries, &job("a")));
        for other in [
            job("used"),
            job("b"),
            PendingJob {
                arguments: &Value::Bool(true),
                ..job("a")
            },
            PendingJob {
                nodes_digest: Vec::new(),
                ..job("a")
            },
            PendingJob {
                preview_digest: Some(Vec::new()),
                ..job("a")
            },
            PendingJob {
                is_protected: true,
                ..job("a")
            },
        ] {
            assert!(!covers(&entries, &other));
        }
    }

    #[test]
    fn a_later_steps_preview_may_differ_only_once_another_step_has_run() {
        let later = PlanStep {
            conditional: true,
            ..step("b", "")
        };
        let changed = PendingJob {
            preview_digest: Some(Vec::new()),
            ..job("b")
        };
        assert!(!covers(
            &approved(vec![step("a", ""), later.clone()]),
            &changed
        ));
        assert!(covers(&approved(vec![step("a", "j_1"), later]), &changed));
    }
}
