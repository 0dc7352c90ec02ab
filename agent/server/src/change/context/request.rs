//! A change as this node is asked to make it, and what turns each of its steps into goals.

use drover_ops::change::{Change, Entry, Step, headline, placeholders, placeholders::Placeholder};
use drover_proto::{
    ErrorCode,
    v1::{NodeContext, Problem},
};

use super::goal::Goals;
use crate::task::Task;

/// Carries out one kind of step. Those that act on a path implement `PathExecutor` instead.
pub(crate) trait StepExecutor {
    /// The goals may depend on the node's present state, so they are asked for when the step's turn
    /// has come.
    fn goals(&self, request: &Request<'_>, step: &Step) -> Result<Goals, Problem>;

    /// Whether planning its goals may show something that only some of the node's users may read.
    fn may_show_private(&self) -> bool;
}

pub(crate) struct Request<'a> {
    pub task: &'a Task,
    /// This lacks its files' contents, which are in `steps`.
    pub change: Change,
    pub node_context: &'a NodeContext,
    /// A step that is not for this node is `None`.
    pub steps: Vec<Option<Step>>,
    pub check: Option<String>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(
        task: &'a Task,
        mut change: Change,
        node_context: &'a NodeContext,
    ) -> Result<Self, Problem> {
        if let Some(why) = node_context.withheld.values().next() {
            return Err(Problem::new(ErrorCode::NoSecret, why));
        }
        let value = |placeholder: Placeholder<'_>| value_of(node_context, placeholder);
        let mut steps = Vec::new();
        for (index, fields) in (0..).zip(&mut change.steps) {
            if node_context.skipped.contains(&index) {
                steps.push(None);
            } else {
                let step = drover_ops::change::Step::parse(fields, &value).map_err(|error| {
                    Problem::new(
                        error.problem.code(),
                        format!("step {}: {}", index + 1, error.problem),
                    )
                })?;
                steps.push(Some(step));
            }
            fields.remove("content");
            fields.remove("base64");
        }
        let check = change
            .check
            .as_ref()
            .map(|check| placeholders::fill(check, &value))
            .transpose()?;
        Ok(Self {
            task,
            change,
            node_context,
            steps,
            check,
        })
    }

    /// Makes the entry of a step that is not looked at.
    pub(crate) fn bare_entry(&self, index: usize) -> Entry {
        Entry {
            step: index + 1,
            summary: headline(&self.change.steps[index]),
            ..Entry::default()
        }
    }

    /// Names the step in a problem, if there are several.
    pub(crate) fn name_step_in(&self, index: usize, problem: Problem) -> Problem {
        if self.steps.len() == 1 {
            problem
        } else {
            Problem::new(problem.code(), format!("step {}: {problem}", index + 1))
        }
    }

    /// Fills in the placeholders of a text that the step has left as it was typed.
    pub(crate) fn fill(&self, step: &Step, text: &str) -> Result<String, Problem> {
        if step.literal {
            Ok(text.to_owned())
        } else {
            placeholders::fill(text, &|placeholder| {
                value_of(self.node_context, placeholder)
            })
        }
    }
}

fn value_of(node_context: &NodeContext, placeholder: Placeholder<'_>) -> Result<String, Problem> {
    match placeholder {
        Placeholder::Node => Ok(node_context.node.clone()),
        Placeholder::Label(key) => node_context
            .labels
            .get(key)
            .cloned()
            .ok_or_else(|| placeholders::no_such_label(key)),
        Placeholder::Secret(name) => node_context.secrets.get(name).cloned().ok_or_else(|| {
            Problem::new(
                ErrorCode::NoSecret,
                format!("the relay sent no secret `{name}`"),
            )
        }),
    }
}
