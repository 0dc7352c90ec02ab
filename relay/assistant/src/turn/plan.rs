//! Plans: several exact calls under one approval. Each is still a job of its own, which waits in
//! the relay until it is found to be what was approved.

use drover_mcp::{
    Fleet, JobRequest, Request,
    answer::{PAGE_BYTES, text_of},
};
use drover_ops::selector::fold_names;
use drover_proto::{
    ids::{self, Id},
    time::unix_ms,
    v1::{PlanStep, Problem},
};
use drover_render::Board;
use serde_json::Value;

use super::{
    Turn,
    call::{Action, without_reason},
    job::submit,
};
use crate::{
    approved_plan::{self, Coverage, PendingJob},
    cards, rules,
};

const MAX_STEPS: usize = 40;
const MAX_PREVIEW_BYTES: usize = 16 * PAGE_BYTES;

impl Turn {
    /// Previews each step, and waits for the person to approve them all. It runs none.
    pub(super) async fn propose_plan(&self, action: &Action) -> Result<String, Problem> {
        let goal = action.text("goal");
        let calls = action.arguments["steps"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        if goal.trim().is_empty() || !(1..=MAX_STEPS).contains(&calls.len()) {
            return Err(Problem::invalid(format!(
                "a plan has a `goal`, and 1 to {MAX_STEPS} `steps` with `tool` and `arguments`"
            )));
        }
        self.live.edit_action(action.number, |card| {
            card.headline = format!("plan: {goal:.200}")
        });

        let mut steps = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            let step = self
                .preview_step(call, index > 0, MAX_PREVIEW_BYTES / calls.len())
                .await;
            steps.push(step.map_err(|problem| {
                Problem::new(problem.code(), format!("step {}: {problem}", index + 1))
            })?);
        }
        self.live.edit_action(action.number, |card| {
            card.protected = steps.iter().any(|step| step.protected);
            if steps.iter().any(|step| step.preview.starts_with("$ ")) {
                card.warnings.push(cards::COMMAND_WARNING.to_owned());
            }
            if card.protected {
                card.warnings.push(cards::PROTECTED_WARNING.to_owned());
            }
            card.steps = steps;
        });
        self.wait_for_approval(action.number).await?;
        Ok(
            "The plan is approved, and nothing of it has run yet. Make its calls now, with the \
             same arguments."
                .to_owned(),
        )
    }

    /// `is_conditional` says that earlier steps will run first, and so may change what this one
    /// does.
    async fn preview_step(
        &self,
        call: &Value,
        is_conditional: bool,
        max_preview_bytes: usize,
    ) -> Result<PlanStep, Problem> {
        let tool = call["tool"].as_str().unwrap_or_default();
        let arguments = without_reason(&call["arguments"]);
        let Request::Job(job_request) = self.parse_request(tool, &arguments)? else {
            return Err(Problem::invalid(
                "only a change, a command or a browser's method can be a step",
            ));
        };
        let api = self.toolbox().fleet;
        let mut nodes = api
            .matches(&job_request.selector, job_request.call.operation.kind)
            .await?;
        let mut step = PlanStep {
            tool: tool.to_owned(),
            arguments: arguments.to_string(),
            preview: cards::parameters(&job_request),
            ..PlanStep::default()
        };
        if job_request.call.is_change() {
            let board = self.dry_run(&api, &job_request).await?;
            let diff = self.masks()?.apply(&text_of(&board, &board.results()));
            step.preview += &cards::shorten(diff, max_preview_bytes);
            step.protected = board
                .rollout
                .as_ref()
                .is_some_and(|rollout| rollout.protected);
            step.conditional = is_conditional;
            step.preview_digest = preview_digest(&board).into();
            nodes.retain(|node| board.result_of(&node.id).is_some());
        }
        if job_request.any && nodes.len() > 1 {
            return Err(Problem::invalid("in a plan, name the `device`"));
        }
        let names = fold_names(nodes.iter().map(|node| node.name.as_str()));
        step.headline = cards::headline(&job_request, &names);
        step.nodes_digest = digest(nodes.iter().map(|node| node.id.as_str())).into();
        Ok(step)
    }

    async fn dry_run(&self, api: &Fleet, job_request: &JobRequest) -> Result<Board, Problem> {
        let id = Id::Job.generate();
        let mut job_request = job_request.clone();
        job_request.dry_run = true;
        let mut job = submit(api, &id, &job_request).await?;
        self.follow_until(&id, &mut job, |_| false).await?;
        Ok(job.board)
    }

    /// Says whether an approved plan covers the action, whose job waits with this board.
    pub(super) fn plan_coverage(&self, action: &Action, board: &Board) -> Coverage {
        if !rules::follows_plan(self.live.settings()) {
            return Coverage::NoPlan;
        }
        let job = PendingJob {
            tool: &action.tool,
            arguments: &action.arguments,
            nodes_digest: digest(board.unsorted().map(|result| result.node_id.as_str())),
            preview_digest: board.rollout.is_some().then(|| preview_digest(board)),
            is_protected: board
                .rollout
                .as_ref()
                .is_some_and(|rollout| rollout.protected),
        };
        self.live
            .read(|entries| approved_plan::coverage(entries, &job, unix_ms()))
    }
}

/// The digest does not depend on the order of the parts. Plans store it.
fn digest<'a>(parts: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let mut parts: Vec<&str> = parts.collect();
    parts.sort_unstable();
    ids::sha256(parts.join("\0").as_bytes()).to_vec()
}

fn preview_digest(board: &Board) -> Vec<u8> {
    let mut previews = Vec::new();
    for result in board.unsorted() {
        let preview = result.report.as_ref().map_or("", |report| &report.value);
        previews.push(format!("{} {preview}", result.node_id));
    }
    digest(previews.iter().map(String::as_str))
}
