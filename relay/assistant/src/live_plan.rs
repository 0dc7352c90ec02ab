//! Finds the plan whose approval still holds in a conversation.

use std::time::Duration;

use drover_proto::{
    ErrorCode,
    time::millis,
    v1::{ChatAction, ChatEntry, LivePlan, chat_action::State, chat_entry::Kind},
};

use crate::tools::PLAN;

/// From its proposal. Long enough for slow steps, and for a relay's restart.
const LIFETIME: Duration = Duration::from_secs(4 * 3600);

/// The plan that was approved last. It replaces every earlier one.
pub(crate) struct ApprovedPlan<'a> {
    pub entry: u32,
    pub action: &'a ChatAction,
    pub lapses_unix_ms: u64,
    pub is_withdrawn: bool,
}

pub(crate) fn last_approved(entries: &[ChatEntry]) -> Option<ApprovedPlan<'_>> {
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
            Some(Kind::Action(action)) if action.tool == PLAN && action.state() == State::Done => {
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

/// `None` if no step is left that could run without a question.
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
