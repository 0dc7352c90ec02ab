//! Plans: several exact calls under one approval. Each is still a job of its own, which waits at
//! the gate until it is found to be what was approved.

use drover_mcp::{
    Order, Request,
    answer::{Answer as Told, PAGE_BYTES, text_of},
};
use drover_ops::selector::fold_names;
use drover_proto::{
    ids,
    ids::Id,
    time::unix_ms,
    v1::{PlanStep, Problem, decision::Verdict},
};
use drover_render::Board;
use serde_json::Value;

use crate::{
    action::{essence, headline, particulars},
    answer::Answer,
    live_plan, rules,
};

const MAX_STEPS: usize = 40;
const MAX_PREVIEW_BYTES: usize = 16 * PAGE_BYTES;

/// The plan's entry, and the step's place in it.
pub(crate) type Place = (u32, usize);

fn digest<'a>(parts: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let mut parts: Vec<&str> = parts.collect();
    parts.sort_unstable();
    ids::sha256(parts.join("\0").as_bytes()).to_vec()
}

fn preview_digest(board: &Board) -> Vec<u8> {
    let of_node = board.unsorted().map(|it| {
        format!(
            "{} {}",
            it.node_id,
            it.report.as_ref().map_or("", |report| &report.value)
        )
    });
    digest(of_node.collect::<Vec<_>>().iter().map(String::as_str))
}

impl Answer {
    pub(crate) async fn propose(&self, number: u32, arguments: &Value) -> Result<String, Problem> {
        let goal = arguments["goal"]
            .as_str()
            .filter(|goal| !goal.trim().is_empty());
        let calls = arguments["steps"]
            .as_array()
            .filter(|steps| (1..=MAX_STEPS).contains(&steps.len()));
        let shape = || {
            Problem::invalid(format!(
                "a plan has a `goal`, and 1 to {MAX_STEPS} `steps` with `tool` and `arguments`"
            ))
        };
        let ((goal, calls), mut steps) = (goal.zip(calls).ok_or_else(shape)?, Vec::new());
        self.live.edit_action(number, |action| {
            action.headline = format!("plan: {goal:.200}")
        });
        for (index, call) in calls.iter().enumerate() {
            let step = self
                .foresee(call, index > 0, MAX_PREVIEW_BYTES / calls.len())
                .await;
            steps.push(step.map_err(|problem| {
                Problem::new(problem.code(), format!("step {}: {problem}", index + 1))
            })?);
        }
        let protected = steps.iter().any(|step| step.protected);
        let has_command = steps.iter().any(|step| step.preview.starts_with("$ "));
        self.live.edit_action(number, |action| {
            (action.protected, action.steps) = (protected, steps);
            action
                .warnings
                .extend(has_command.then(|| "Nothing checks what a command does.".to_owned()));
            action
                .warnings
                .extend(protected.then(|| "It could cut a node off.".to_owned()));
        });
        self.ask(number).await?;
        Ok(
            "The plan is approved, and nothing of it has run yet. Make its calls now, with the \
             same arguments."
                .to_owned(),
        )
    }

    async fn foresee(
        &self,
        call: &Value,
        conditional: bool,
        room: usize,
    ) -> Result<PlanStep, Problem> {
        let (tool, arguments) = (
            call["tool"].as_str().unwrap_or_default(),
            essence(&call["arguments"]),
        );
        let Request::Job(order) = self.read(tool, &arguments)? else {
            return Err(Problem::invalid(
                "only a change, a command or a browser's method can be a step",
            ));
        };
        let fleet = self.toolbox().fleet;
        let mut nodes = fleet
            .matches(&order.selector, order.call.operation.kind)
            .await?;
        let mut step = PlanStep {
            tool: tool.to_owned(),
            arguments: arguments.to_string(),
            preview: particulars(&order),
            ..PlanStep::default()
        };
        if order.call.is_change() {
            let (id, mut trial): (_, Order) = (Id::Job.generate(), order.clone());
            trial.dry_run = true;
            let mut job = fleet.submit(&id, &trial).await?;
            self.follow(&id, &mut job, |_| false).await?;
            step.preview += &Told::plain(
                self.masks()?
                    .apply(&text_of(&job.board, &job.board.results())),
            )
            .paged(room)
            .text;
            step.protected = job
                .board
                .rollout
                .as_ref()
                .is_some_and(|rollout| rollout.protected);
            (step.conditional, step.preview_digest) =
                (conditional, preview_digest(&job.board).into());
            nodes.retain(|node| job.board.result_of(&node.id).is_some());
        }
        if order.any && nodes.len() > 1 {
            return Err(Problem::invalid("in a plan, name the `device`"));
        }
        step.headline = headline(
            &order,
            &fold_names(nodes.iter().map(|node| node.name.as_str())),
        );
        Ok(PlanStep {
            nodes_digest: digest(nodes.iter().map(|node| node.id.as_str())).into(),
            ..step
        })
    }

    /// The unused step that covers a job which is pending. Otherwise, if there is a plan, why that
    /// does not.
    pub(crate) fn planned(
        &self,
        (tool, arguments): (&str, &Value),
        board: &Board,
    ) -> Result<Place, Option<&'static str>> {
        let follows_plan = rules::follows_plan(self.live.settings());
        self.live.read(|entries| {
            let approved = live_plan::last_approved(entries)
                .filter(|_| follows_plan)
                .ok_or(None)?;
            let plan = approved.action;
            let is_it = |step: &PlanStep| {
                step.job.is_empty()
                    && step.tool == tool
                    && step
                        .arguments
                        .parse::<Value>()
                        .is_ok_and(|it| it == *arguments)
            };
            let index = plan
                .steps
                .iter()
                .position(is_it)
                .ok_or(Some("It is outside the plan."))?;
            let (step, follows_others) = (
                &plan.steps[index],
                plan.steps.iter().any(|step| !step.job.is_empty()),
            );
            let why = match board.rollout.as_ref() {
                _ if approved.is_withdrawn => "The plan was withdrawn.",
                _ if unix_ms() > approved.lapses_unix_ms => "The plan's approval has lapsed.",
                _ if step.nodes_digest
                    != digest(board.unsorted().map(|it| it.node_id.as_str())) =>
                {
                    "Its nodes are not those in the plan."
                }
                Some(rollout) if rollout.protected && !step.protected => {
                    "It is protected, which the plan did not show."
                }
                Some(_)
                    if !(step.conditional && follows_others)
                        && step.preview_digest != preview_digest(board) =>
                {
                    "Its preview is not the one in the plan."
                }
                _ => return Ok((approved.entry, index)),
            };
            Err(Some(why))
        })
    }

    /// A step is used up even if it then fails.
    pub(crate) fn spend(&self, (number, index): Place, job: &str) -> Verdict {
        self.live
            .edit_action(number, |plan| plan.steps[index].job = job.to_owned());
        Verdict::Request
    }
}
