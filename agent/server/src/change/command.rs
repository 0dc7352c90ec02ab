//! The steps whose effect cannot be seen beforehand: commands, the change's check, and a reboot.

use std::{path::Path, time::Duration};

use drover_ops::{
    change::{Entry, Run},
    operations::command::Command,
};
use drover_platform::{current, machine};
use drover_proto::{
    ErrorCode,
    time::{millis, parse_duration},
    v1::Problem,
};

use super::{
    goal::{Goal, Plan},
    record::{REBOOTING, UndoAction},
    run::ChangeRun,
    service,
};
use crate::command::script;

const CHECK_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) fn outline(run: &Run) -> Entry {
    let (first_line, has_more) = (
        run.command.trim().lines().next().unwrap_or_default(),
        run.command.trim().contains('\n'),
    );
    let details = [
        ("in", &run.cwd),
        ("as", &run.user),
        ("unless there is", &run.creates),
        ("undone by:", &run.undo),
    ];
    let mut notes: Vec<String> = details
        .into_iter()
        .filter_map(|(word, detail)| Some(format!("{word} {}", detail.as_ref()?)))
        .collect();
    notes.extend(run.env.iter().map(|pair| format!("with {pair}")));
    notes.extend(
        run.reapply
            .then(|| "undone by running it again, once the other steps are undone".to_owned()),
    );
    notes.extend(
        run.keep_children
            .then(|| "what it leaves running is kept".to_owned()),
    );
    Entry {
        summary: format!("run {first_line}{}", if has_more { " …" } else { "" }),
        diff: if has_more {
            run.command
                .lines()
                .map(|line| format!(" {line}\n"))
                .collect()
        } else {
            String::new()
        },
        notes,
        protected: run.protected,
        irreversible: (run.undo.is_none() && !run.reapply)
            .then(|| "whatever the command does, which is not checked".to_owned()),
        ..Entry::default()
    }
}

pub(crate) fn plan(run: &Run) -> Plan<'_> {
    let entry = outline(run);
    if run
        .creates
        .as_ref()
        .is_some_and(|path| Path::new(path).symlink_metadata().is_ok())
    {
        return Plan::reached(entry.summary);
    }
    let summary = entry.summary.clone();
    Plan::to(entry, String::new(), move |change| {
        let again = |command: &String, undo| {
            Goal::Run(Run {
                command: command.clone(),
                undo,
                creates: None,
                ..run.clone()
            })
        };
        change.add_inverse(match &run.undo {
            Some(undo) => UndoAction::Restore(again(undo, Some(run.command.clone()))),
            None if run.reapply => UndoAction::Repeat(again(&run.command, None)),
            None => UndoAction::Impossible(format!("whatever `{summary}` did")),
        });
        change.enter_phase(&summary.replacen("run", "running", 1))?;
        let command = Command {
            argv: vec![run.command.clone()],
            timeout_ms: run
                .timeout
                .as_deref()
                .and_then(|text| parse_duration(text).ok())
                .map(millis),
            cwd: run.cwd.clone(),
            env: run.env.clone(),
            user: run.user.clone(),
            keep_children: run.keep_children,
            ..Command::default()
        };
        execute(change, command, ErrorCode::CommandFailed, "the command")?;
        change.took_effect();
        Ok(())
    })
}

fn execute(
    change: &mut ChangeRun<'_>,
    command: Command,
    code: ErrorCode,
    what: &str,
) -> Result<(), Problem> {
    let (task, undoing) = (change.task, change.undoing);
    let cancel = || if undoing { Ok(()) } else { task.check_cancel() };
    let ran = script::run(task, command, &cancel)?;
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

pub(crate) fn plan_reboot<'a>() -> Result<Plan<'a>, Problem> {
    current::init().require()?;
    let entry = Entry {
        summary: "reboot".to_owned(),
        irreversible: Some("the reboot itself".to_owned()),
        ..Entry::default()
    };
    // A node that has rebooted since the preview need not do so again.
    Ok(Plan::to(entry, machine::boot_id(), |change| {
        change.enter_phase(REBOOTING)?;
        // The shutdown may end the program that asks for it before it has heard the answer.
        current::init().reboot().or_else(|problem| {
            if change.task.agent.signals().terminated || current::init().is_shutting_down() {
                Ok(())
            } else {
                Err(problem)
            }
        })
    }))
}
