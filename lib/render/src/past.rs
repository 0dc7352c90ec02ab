//! The changes and commands that an export or a report is about.

use drover_ops::{
    change::{CHANGE, Change},
    operations::command::{Command, RUN},
};
use drover_proto::v1::{Job, Problem};

use crate::Board;

pub const MAX_JOBS: usize = 2000;

/// What a job was asked to do.
pub enum Work {
    Change(Change),
    Command(Command),
}

pub struct Past {
    pub board: Board,
    pub work: Work,
}

impl Past {
    pub fn of(board: Board) -> Result<Self, Problem> {
        let body = board.job.as_ref().and_then(|job| job.body.as_ref());
        let work = match body {
            Some(body) if body.operation == CHANGE.name => {
                serde_json::from_str(&body.params).map(Work::Change)
            }
            Some(body) if body.operation == RUN.name => {
                serde_json::from_str(&body.params).map(Work::Command)
            }
            _ => {
                let id = board.id();
                return Err(Problem::invalid(format!(
                    "{id} is neither a change nor a command; leave it out"
                )));
            }
        };
        Ok(Self {
            board,
            work: work.map_err(Problem::invalid)?,
        })
    }

    /// Later jobs may have gone ahead while it awaited approval.
    pub fn began_unix_ms(&self) -> u64 {
        let Some(job) = &self.board.job else { return 0 };
        job.approvals
            .iter()
            .find(|approval| approval.round == 0)
            .map_or(job.created_unix_ms, |approval| approval.unix_ms)
    }
}

/// Whether a listed job is a command, or a change that was more than a preview.
pub fn is_work(job: &Job) -> bool {
    match &job.rollout {
        Some(rollout) => !rollout.consent.is_some_and(|consent| consent.dry_run),
        None => job.summary.split(' ').next() == Some(RUN.name),
    }
}

/// Writes a command as one shell script, with its folder, user and environment left out.
pub fn script_of(command: &Command) -> String {
    // Only a NUL cannot be quoted, and no node runs a command that has one.
    let join = |words: Vec<&str>| shlex::try_join(words).unwrap_or_default();
    let words = command.argv.iter().map(String::as_str);
    match (&command.script, command.argv.as_slice()) {
        (None, [script]) => script.clone(),
        (None, _) => join(words.collect()),
        (Some(script), []) if !script.starts_with("#!") => script.clone(),
        (Some(script), _) => {
            let interpreter = script
                .strip_prefix("#!")
                .and_then(|rest| rest.lines().next())
                .unwrap_or("bash")
                .trim();
            format!(
                "{interpreter} <(printf %s {}) {}",
                join(vec![script]),
                join(words.collect())
            )
        }
    }
}
