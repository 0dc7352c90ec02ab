//! Turns a change's steps into this node's goals.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use drover_ops::{
    change::{Action, Change, Entry, Step, headline, placeholders, placeholders::Placeholder},
    operations::Params,
};
use drover_proto::{
    ErrorCode,
    v1::{NodeContext, Problem},
};

use super::{
    database::DatabaseGoal,
    drift, file,
    goal::{Goal, Scope},
    package::PackageGoal,
    service::ServiceGoal,
    undo,
};
use crate::{files::PinnedPath, task::Task};

pub(crate) struct Steps<'a> {
    pub task: &'a Task,
    /// Without its files' contents, which are in `steps`.
    pub change: Change,
    pub node_context: &'a NodeContext,
    /// `None` for one that is not for this node.
    pub steps: Vec<Option<Step>>,
    pub check: Option<String>,
}

impl<'a> Steps<'a> {
    pub(crate) fn new(
        task: &'a Task,
        mut change: Change,
        node_context: &'a NodeContext,
    ) -> Result<Self, Problem> {
        if let Some(why) = node_context.withheld.values().next() {
            return Err(Problem::new(ErrorCode::NoSecret, why));
        }
        let value = |placeholder: Placeholder<'_>| value_of(node_context, placeholder);
        let parse = |(index, fields): (u32, &mut Params)| {
            let step =
                (!node_context.skipped.contains(&index)).then(|| Step::parse(fields, &value));
            fields.remove("content");
            fields.remove("base64");
            step.transpose().map_err(|error| {
                Problem::new(
                    error.problem.code(),
                    format!("step {}: {}", index + 1, error.problem),
                )
            })
        };
        let steps = (0..)
            .zip(&mut change.steps)
            .map(parse)
            .collect::<Result<_, _>>()?;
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

    /// For a step that is not looked at.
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

    pub(crate) fn fill(&self, step: &Step, text: &str) -> Result<String, Problem> {
        if step.literal {
            Ok(text.to_owned())
        } else {
            placeholders::fill(text, &|placeholder| {
                value_of(self.node_context, placeholder)
            })
        }
    }

    /// It depends on the node's present state, so it is asked for when the step's turn has come.
    pub(crate) fn goals(&self, step: &Step) -> Result<Vec<Goal>, Problem> {
        Ok(match &step.action {
            Action::Service { service, action } => {
                vec![Goal::Service(ServiceGoal::new(service, *action))]
            }
            Action::Package {
                packages, action, ..
            } => {
                vec![Goal::Packages(PackageGoal::new(
                    self.task.packages,
                    *action,
                    packages,
                ))]
            }
            Action::Database {
                database,
                user,
                password,
            } => {
                let (password, placeholder) = (self.fill(step, password)?, password.clone());
                vec![Goal::Database(DatabaseGoal {
                    database: database.clone(),
                    user: user.clone(),
                    password,
                    placeholder,
                })]
            }
            Action::Run(run) => vec![Goal::Run(run.clone())],
            Action::Upgrade { release } => {
                vec![Goal::Agent(super::upgrade::AgentGoal::new(
                    self.task,
                    &self.change,
                    release,
                )?)]
            }
            Action::Reboot => vec![Goal::Reboot],
            Action::Revert { job } => {
                undo::check_unlinked(self.task, job)?;
                let (mut goals, _) = undo::goals_reverting(self.task, job)?;
                goals.extend(undo::acceptances(self.task, job, &goals));
                goals
            }
            Action::PutBack { only } => drift::goals_putting_back(self.task, only)?,
            Action::Accept { only } => drift::drifted_subjects(self.task, only)?
                .into_iter()
                .map(Goal::Accept)
                .collect(),
            _ => file::goals(self, step)?
                .into_iter()
                .map(Goal::Path)
                .collect(),
        })
    }

    /// For a step on a path whose goals cannot be known yet.
    pub(crate) fn outline(&self, index: usize, step: &Step) -> Option<(Entry, Scope)> {
        self.outline_at(index, step, file::real_path(step)?)
    }

    /// As [`Self::outline`], where the step's real path will be `path`.
    pub(crate) fn outline_at(
        &self,
        index: usize,
        step: &Step,
        path: PathBuf,
    ) -> Option<(Entry, Scope)> {
        let entry = file::outline(self, step, &path)?;
        Some((
            Entry {
                step: index + 1,
                ..entry
            },
            Scope::Path(path),
        ))
    }

    /// As [`Self::goals`], where the step's real path will be `path`.
    pub(crate) fn goals_at(&self, step: &Step, path: &Path) -> Result<Vec<Goal>, Problem> {
        Ok(file::goals_at(self, step, PinnedPath::exactly(path)?)?
            .into_iter()
            .map(Goal::Path)
            .collect())
    }
}

/// Whether a step's `if_changed` lets it run, given the names of the steps that change something.
pub(crate) fn is_due(step: &Step, changed: &BTreeSet<&str>) -> bool {
    step.if_changed.is_empty()
        || step
            .if_changed
            .iter()
            .any(|name| changed.contains(name.as_str()))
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
