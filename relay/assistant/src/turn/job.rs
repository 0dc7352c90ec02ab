//! Runs a call as a job: submits it, shows it for approval, and follows it to its end.

use drover_mcp::{
    Fleet, FollowedJob, JobRequest,
    answer::{Answer as ToolOutput, PAGE_BYTES, is_pending, text_of},
    catalogue::LOOK_AT,
};
use drover_proto::{
    ErrorCode,
    ids::Id,
    v1::{ChatEntry, Decision, PermissionClass, Problem, chat_action::State, decision::Verdict},
};
use drover_render::{Board, board::open_review};

use super::{
    Turn,
    call::{Action, without_reason},
};
use crate::{approved_plan::Coverage, cards, rules};

/// Every job of a turn is submitted here, so that its id leads from the log to its conversation.
pub(super) async fn submit(
    api: &Fleet,
    id: &str,
    job_request: &JobRequest,
) -> Result<FollowedJob, Problem> {
    tracing::debug!(
        job = %id,
        operation = job_request.call.operation.name,
        "the assistant submits a job",
    );
    api.submit(id, job_request).await
}

impl Turn {
    pub(super) async fn run_job(
        &self,
        action: &Action,
        job_request: &JobRequest,
    ) -> Result<(State, ToolOutput), Problem> {
        let number = action.number;
        self.live.edit_action(number, |card| {
            card.headline = cards::headline(job_request, &job_request.selector);
            card.preview = cards::parameters(job_request);
        });
        if job_request.call.mutates() && self.live.read(|entries| is_blind_repeat(entries, action))
        {
            return Err(Problem::new(
                ErrorCode::LookFirst,
                "the outcome of this very call is uncertain; look at the nodes before you try it \
                 again",
            ));
        }

        let id = Id::Job.generate();
        let toolbox = self.toolbox();
        // The id is stored first, so that after a crash the job can be asked about.
        self.live.edit_action(number, |card| card.job = id.clone());
        self.live.save().await?;
        let mut job = submit(&toolbox.fleet, &id, job_request)
            .await
            .inspect_err(|problem| {
                // Only if the reply was lost can the job exist all the same.
                if problem.code() != ErrorCode::Unreachable {
                    self.live.edit_action(number, |card| card.job.clear());
                }
            })?;

        self.follow_until(&id, &mut job, is_pending).await?;
        if is_pending(&job.board) {
            self.seek_approval(action, job_request, &job.board).await?;
            self.follow_until(&id, &mut job, |board| !is_pending(board))
                .await?;
        }
        self.show_phases(number, &id, &mut job).await?;

        let board = &job.board;
        toolbox.note_devices(job_request, board);
        self.live.edit_action(number, |card| {
            card.headline = cards::headline(job_request, &cards::node_names(board));
            card.phase = board.tally();
            card.exit_code = board
                .single()
                .and_then(|result| result.report.as_ref()?.exit_code);
        });
        Ok((cards::final_state(board), ToolOutput::of_job(board, None)))
    }

    /// Keeps the card's phase up to date until the job has ended.
    async fn show_phases(
        &self,
        number: u32,
        id: &str,
        job: &mut FollowedJob,
    ) -> Result<(), Problem> {
        while !job.board.closed {
            let phase = job.board.activity();
            self.live.edit_action(number, |card| {
                card.set_state(State::Running);
                card.phase = phase.clone();
            });
            self.live.save().await?;
            self.follow_until(id, job, |board| board.activity() != phase)
                .await?;
        }
        Ok(())
    }

    /// Follows the job until `condition` holds or it ends. Stopping the turn cancels the job, whose
    /// outcome is still waited for.
    pub(super) async fn follow_until(
        &self,
        id: &str,
        job: &mut FollowedJob,
        condition: impl Fn(&Board) -> bool + Send + Sync,
    ) -> Result<(), Problem> {
        if let Some(followed) = self.stop.run_until_cancelled(job.until(&condition)).await {
            return followed;
        }
        self.operator_api().cancel(id).await?;
        job.until(|_| false).await
    }

    /// Shows a job that waits on its card. It is left to the person, unless a plan covers it or the
    /// settings no longer allow it.
    async fn seek_approval(
        &self,
        action: &Action,
        job_request: &JobRequest,
        board: &Board,
    ) -> Result<(), Problem> {
        let is_protected = board
            .rollout
            .as_ref()
            .is_some_and(|rollout| rollout.protected);
        let coverage = self.plan_coverage(action, board);
        let diff = if job_request.call.is_change() {
            text_of(board, &board.results())
        } else {
            String::new()
        };
        let preview = cards::parameters(job_request) + &cards::shorten(diff, 4 * PAGE_BYTES);
        let preview = self.masks()?.apply(&preview);
        self.live.edit_action(action.number, |card| {
            card.headline = cards::headline(job_request, &cards::node_names(board));
            card.preview = preview;
            card.protected = is_protected;
            card.warnings = warnings(job_request, board, is_protected, coverage);
            card.set_state(match coverage {
                Coverage::Step { .. } => State::Running,
                Coverage::NoPlan | Coverage::NotCovered(_) => State::Asking,
            });
        });

        // Access may have been lowered while the job was being previewed.
        let verdict = if rules::check(self.live.settings(), &action.tool).is_err() {
            Some(Verdict::Deny)
        } else if let Coverage::Step { entry, index } = coverage {
            // A step is used up even if it then fails.
            self.live
                .edit_action(entry, |plan| plan.steps[index].job = board.id().to_owned());
            Some(Verdict::Request)
        } else {
            None
        };
        self.live.save().await?;
        match verdict {
            Some(verdict) => {
                self.decide_for_person(board.id(), verdict, is_protected)
                    .await
            }
            None => Ok(()),
        }
    }

    /// If the relay refuses the decision, the job is cancelled, since nobody is being asked about
    /// it.
    async fn decide_for_person(
        &self,
        job: &str,
        verdict: Verdict,
        allow_protected: bool,
    ) -> Result<(), Problem> {
        let decision = Decision {
            job: job.to_owned(),
            verdict: verdict.into(),
            allow_protected,
            ..Decision::default()
        };
        if let Err(refusal) = self.operator_api().rpc().decide(decision).await {
            self.operator_api().cancel(job).await?;
            return Err(refusal.into());
        }
        Ok(())
    }
}

fn warnings(
    job_request: &JobRequest,
    board: &Board,
    is_protected: bool,
    coverage: Coverage,
) -> Vec<String> {
    let review = board.job.as_ref().and_then(open_review);
    let has_command = drover_ops::access::needs(&job_request.call)
        .iter()
        .any(|need| need.class() == PermissionClass::Command);
    let mut warnings = Vec::new();
    if has_command {
        warnings.push(cards::COMMAND_WARNING.to_owned());
    }
    if is_protected {
        warnings.push(cards::PROTECTED_WARNING.to_owned());
    }
    if review.is_some_and(|review| review.signed_in_tabs) {
        warnings.push("It reaches the device's own tabs and data.".to_owned());
    }
    if let Coverage::NotCovered(reason) = coverage {
        warnings.push(reason.to_owned());
    }
    if let Some(review) = review
        && !review.policies.is_empty()
    {
        let policy = review.policies.join(", ");
        warnings.push(format!(
            "By the policy {policy}, a second person must approve it too."
        ));
    }
    warnings
}

/// Says whether this very call has ended as uncertain, and the model has not looked since.
fn is_blind_repeat(entries: &[ChatEntry], action: &Action) -> bool {
    for earlier in entries.iter().rev().filter_map(ChatEntry::action) {
        let is_same_tool = earlier.tool == action.tool;
        if earlier.state() == State::Done && (earlier.tool == LOOK_AT || is_same_tool) {
            return false;
        }
        if earlier.state() == State::Uncertain
            && is_same_tool
            && earlier
                .arguments
                .parse()
                .is_ok_and(|arguments| without_reason(&arguments) == action.arguments)
        {
            return true;
        }
    }
    false
}
