//! The steps whose effect cannot be seen beforehand: commands, and the change's check.

use std::{path::Path, time::Duration};

use drover_ops::{
    change::{Entry, Run},
    operations::command::Command,
};
use drover_proto::{
    ErrorCode,
    time::{millis, parse_duration},
    v1::Problem,
};

use super::service;
use crate::{
    change::{
        context::{
            ChangeRun, Goal, GoalKind, Goals, Plan, Request, Scope, Step, StepExecutor, entry_of,
        },
        record::{StoredGoal, UndoAction},
    },
    command::script,
    files::public,
    task::Task,
};

const CHECK_TIMEOUT: Duration = Duration::from_secs(300);

impl StepExecutor for Run {
    fn goals(&self, _request: &Request<'_>, _step: &Step) -> Result<Goals, Problem> {
        Ok(vec![Box::new(self.clone())])
    }

    fn may_show_private(&self) -> bool {
        self.creates
            .as_ref()
            .is_some_and(|path| !public::can_reach(Path::new(path)))
    }
}

impl Goal for Run {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let entry = self.outline(task);
        if self
            .creates
            .as_ref()
            .is_some_and(|path| Path::new(path).symlink_metadata().is_ok())
        {
            return Ok(Plan::reached(entry.summary));
        }
        let command = command_of(self)?;
        let summary = entry.summary.clone();
        Ok(Plan::to(entry, String::new(), move |change| {
            change.add_inverse(inverse_of(self, &summary));
            change.enter_phase(&summary.replacen("run", "running", 1))?;
            execute(change, command, ErrorCode::CommandFailed, "the command")?;
            change.took_effect();
            Ok(())
        }))
    }

    fn outline(&self, _task: &Task) -> Entry {
        let script = self.command.trim();
        let mut entry = entry_of(format!("run {}", script.lines().next().unwrap_or_default()));
        if script.contains('\n') {
            entry.summary += " …";
            entry.diff = self
                .command
                .lines()
                .map(|line| format!(" {line}\n"))
                .collect();
        }
        for (words, detail) in [
            ("in", &self.cwd),
            ("as", &self.user),
            ("unless there is", &self.creates),
            ("undone by:", &self.undo),
        ] {
            if let Some(detail) = detail {
                entry.notes.push(format!("{words} {detail}"));
            }
        }
        for pair in &self.env {
            entry.notes.push(format!("with {pair}"));
        }
        if self.reapply {
            entry
                .notes
                .push("undone by running it again, once the other steps are undone".to_owned());
        }
        if self.keep_children {
            entry
                .notes
                .push("what it leaves running is kept".to_owned());
        }
        if self.undo.is_none() && !self.reapply {
            entry.irreversible = Some("whatever the command does, which is not checked".to_owned());
        }
        entry.protected = self.protected;
        entry
    }

    fn scope(&self) -> Scope {
        Scope::Everything
    }

    fn depends_on(&self) -> Option<Scope> {
        self.creates.as_ref().map(|path| Scope::Path(path.into()))
    }

    fn kind(&self) -> GoalKind<'_> {
        GoalKind::Command
    }
}

fn command_of(run: &Run) -> Result<Command, Problem> {
    let timeout = run
        .timeout
        .as_deref()
        .map(parse_duration)
        .transpose()
        .map_err(Problem::invalid)?;
    Ok(Command {
        argv: vec![run.command.clone()],
        timeout_ms: timeout.map(millis),
        cwd: run.cwd.clone(),
        env: run.env.clone(),
        user: run.user.clone(),
        keep_children: run.keep_children,
        ..Command::default()
    })
}

fn inverse_of(run: &Run, summary: &str) -> UndoAction {
    let running = |command: &String, undo| {
        StoredGoal::Run(Run {
            command: command.clone(),
            undo,
            creates: None,
            ..run.clone()
        })
    };
    match &run.undo {
        Some(undo) => UndoAction::Restore(running(undo, Some(run.command.clone()))),
        None if run.reapply => UndoAction::Repeat(running(&run.command, None)),
        None => UndoAction::Impossible(format!("whatever `{summary}` did")),
    }
}

fn execute(
    change: &mut ChangeRun<'_>,
    command: Command,
    code: ErrorCode,
    what: &str,
) -> Result<(), Problem> {
    let ran = script::run(change.task, command, &|| change.check_cancel())?;
    change.show_output(&ran.output);
    if let Some(note) = ran.note {
        change.note(note);
    }
    match (ran.cut_short, ran.failure) {
        (Some(problem), _) => Err(problem),
        (None, Some(how)) => Err(Problem::new(code, format!("{what} failed ({how})"))),
        (None, None) => Ok(()),
    }
}

/// Runs the change's check, if it has one.
pub(crate) fn check(change: &mut ChangeRun<'_>) -> Result<(), Problem> {
    let Some((step, command)) = change.record.check.clone() else {
        return Ok(());
    };
    service::prepare_reloads(change);
    change.record.account.steps.push(Entry {
        step,
        summary: format!("check: {command}"),
        ..Entry::default()
    });
    change.enter_phase("checking")?;
    let command = Command {
        argv: vec![command],
        timeout_ms: Some(millis(CHECK_TIMEOUT)),
        ..Command::default()
    };
    let checked = execute(change, command, ErrorCode::CheckFailed, "the check");
    change.finish_entry(&checked);
    checked
}
