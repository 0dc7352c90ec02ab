//! What past jobs did, as one plan.

use std::collections::BTreeSet;

use drover_ops::{
    change::{Change, State, headline},
    operations::{Params, command::Command},
    selector::fold_names,
};
use drover_proto::{
    ErrorCode,
    v1::{NodeResult, Outcome, Problem},
};
use serde_json::{Value, json};

use crate::{
    board::{outcome, step_is},
    past::{Past, Work, script_of},
    plan::{self, fields},
};

/// These mean something only with one node's backups or baselines.
const UNREPEATABLE: [&str; 5] = ["upgrade", "revert", "restore", "put_back", "accept"];

/// The nodes where it succeeded, and has not been undone since.
fn in_force(past: &Past) -> Vec<&NodeResult> {
    let holds = |result: &&NodeResult| outcome(result).is_success() && result.undone_by.is_empty();
    past.board.results().into_iter().filter(holds).collect()
}

fn names<'a>(results: impl IntoIterator<Item = &'a NodeResult>) -> String {
    fold_names(
        results
            .into_iter()
            .map(|result| result.node.as_str())
            .collect::<BTreeSet<_>>(),
    )
}

fn undos(past: &Past) -> Vec<&str> {
    past.board
        .job
        .iter()
        .flat_map(|job| job.undone_by.keys())
        .map(String::as_str)
        .collect()
}

/// `all` is oldest first.
pub fn compose(all: &[Past], warnings: &mut Vec<String>) -> Result<Params, Problem> {
    let mut kept = Vec::new();
    for past in all {
        let (id, undos) = (past.board.id(), undos(past).join(" and "));
        if past.board.job.as_ref().is_some_and(|job| job.holds_secret) {
            warnings.push(format!(
                "{id} is left out, since a secret's value was typed into it; use its placeholder"
            ));
            continue;
        }
        // Where it found nothing to change, there was nothing to undo either.
        let remains = in_force(past)
            .iter()
            .any(|result| undos.is_empty() || outcome(result) == Outcome::Succeeded);
        match (remains, undos.is_empty()) {
            (false, true) => {
                warnings.push(format!("{id} is left out, since it has succeeded nowhere"))
            }
            (false, false) => {
                warnings.push(format!("{id} is left out, since it was undone by {undos}"))
            }
            (true, false) => warnings.push(format!(
                "{id} is left out on the nodes where it was undone by {undos}"
            )),
            (true, true) => {}
        }
        let unreached = names(
            past.board
                .results()
                .into_iter()
                .filter(|result| !outcome(result).is_success()),
        );
        if remains && !unreached.is_empty() {
            warnings.push(format!(
                "{id} did not succeed on {unreached}, so check the plan's nodes"
            ));
        }
        if remains {
            kept.push(past);
        }
    }
    let selector = |past: &Past| {
        past.board
            .job
            .as_ref()
            .map(|job| job.selector.clone())
            .unwrap_or_default()
    };
    kept.retain(
        |past| !matches!(&past.work, Work::Change(change) if change.steps.iter().all(|step| step["step"] == "revert")),
    );
    let shared = kept.first().map(|past| selector(past)).filter(|first| {
        !first.contains("job=")
            && kept
                .iter()
                .all(|past| selector(past) == *first && undos(past).is_empty())
    });

    let (mut whole, mut checks) = (Change::default(), Vec::new());
    for (number, past) in kept.iter().enumerate() {
        let change = match &past.work {
            Work::Change(change) => change.clone(),
            Work::Command(command) => Change {
                steps: vec![step_of(command)],
                ..Change::default()
            },
        };
        let successor = kept[number + 1..]
            .iter()
            .find(|later| replaces(later, &change));
        for (index, mut step) in change.steps.into_iter().enumerate() {
            // It tells what one node held before that job, which says nothing of the nodes that the
            // plan is for.
            step.remove("if_sha256");
            let is_last = number + 1 == kept.len();
            if UNREPEATABLE.iter().any(|kind| step["step"] == *kind)
                || step["step"] == "reboot" && !is_last
            {
                warnings.push(format!(
                    "`{}` of {} is left out, since a plan cannot repeat it there",
                    headline(&step),
                    past.board.id()
                ));
                continue;
            }
            // A command can have a secret in its environment, and a plan's step cannot.
            if matches!(past.work, Work::Command(_))
                && let Err(flaw) = (Change {
                    steps: vec![step.clone()],
                    ..Change::default()
                })
                .validate()
            {
                warnings.push(format!(
                    "{} is left out, since a plan cannot say it: {}",
                    past.board.id(),
                    flaw.problem
                ));
                continue;
            }
            let undone_on = nodes_where_undone(&step, all);
            let found_undone_work = |result: &&NodeResult| {
                undone_on.contains(result.node_id.as_str())
                    && step_is(result, index, State::Unchanged)
            };
            let reached = in_force(past)
                .into_iter()
                .filter(|result| !step_is(result, index, State::Skipped));
            let (undone, holding): (Vec<_>, Vec<_>) = reached.partition(found_undone_work);
            if !undone.is_empty() {
                let (what, id, nodes) = (
                    headline(&step),
                    past.board.id(),
                    names(undone.iter().copied()),
                );
                warnings.push(format!(
                    "`{what}` of {id} is left out on {nodes}, where it found work that is now \
                     undone"
                ));
                if holding.is_empty() {
                    continue;
                }
            }
            if (shared.is_none() || !undone.is_empty()) && !holding.is_empty() {
                step.insert("when".to_owned(), names(holding).into());
            }
            if kept.len() > 1 {
                keep_names_apart(&mut step, number + 1);
            }
            if drop_missing_causes(&mut step, &whole.steps) {
                whole.steps.push(step);
            }
        }
        match (change.check, successor) {
            (Some(_), Some(later)) => warnings.push(format!(
                "the check of {} is left out, since {} replaces what it checked",
                past.board.id(),
                later.board.id()
            )),
            (check, _) => checks.extend(check.filter(|check| !checks.contains(check))),
        }
        whole.generate.extend(
            change
                .generate
                .into_iter()
                .filter(|name| !whole.generate.contains(name))
                .collect::<Vec<_>>(),
        );
        (whole.rollback, whole.revert_after) = (
            whole.rollback || change.rollback,
            change.revert_after.or(whole.revert_after),
        );
        if change.verify_url.is_some() {
            (whole.verify_url, whole.verify_text, whole.verify_from) =
                (change.verify_url, change.verify_text, change.verify_from);
        }
    }
    if whole.steps.is_empty() {
        return Err(Problem::new(
            ErrorCode::NoMatch,
            "none of those jobs did anything that a plan could repeat",
        ));
    }
    if shared.is_none() && (!checks.is_empty() || whole.verify_url.is_some()) {
        warnings.push(
            "the jobs had different nodes, and the plan's checks now run on all of them".to_owned(),
        );
    }
    whole.check = match checks.len() {
        ..=1 => checks.pop(),
        _ => Some(
            checks
                .iter()
                .map(|check| format!("(\n{check}\n) || exit\n"))
                .collect(),
        ),
    };
    let nodes = shared.unwrap_or_else(|| names(kept.iter().flat_map(|past| in_force(past))));
    let head = [("version", plan::VERSION.to_owned()), ("nodes", nodes)]
        .map(|(key, value)| (key.to_owned(), Value::from(value)));
    Ok(head.into_iter().chain(whole.to_call()?.params).collect())
}

/// The ids of the nodes on which some job has taken just this step, and has been undone.
fn nodes_where_undone<'a>(step: &Params, all: &'a [Past]) -> BTreeSet<&'a str> {
    let is_same = |other: &Params| {
        let mut keys = step
            .keys()
            .chain(other.keys())
            .filter(|key| !["name", "when"].contains(&key.as_str()));
        keys.all(|key| step.get(key) == other.get(key))
    };
    let mut nodes = BTreeSet::new();
    for past in all.iter().filter(|past| !undos(past).is_empty()) {
        let Work::Change(change) = &past.work else {
            continue;
        };
        for (index, _) in change
            .steps
            .iter()
            .enumerate()
            .filter(|(_, other)| is_same(other))
        {
            let undone = past
                .board
                .unsorted()
                .filter(|it| !it.undone_by.is_empty() && step_is(it, index, State::Done));
            nodes.extend(undone.map(|result| result.node_id.as_str()));
        }
    }
    nodes
}

/// Takes the steps that were left out from an `if_changed`. Says whether the step can still be
/// taken.
fn drop_missing_causes(step: &mut Params, earlier: &[Params]) -> bool {
    let is_there = |name: &Value| earlier.iter().any(|step| step.get("name") == Some(name));
    match step.get_mut("if_changed") {
        Some(Value::Array(names)) if !names.is_empty() => {
            names.retain(is_there);
            !names.is_empty()
        }
        Some(name @ Value::String(_)) => is_there(name),
        _ => true,
    }
}

/// Whether a later job takes away what `change` left at a path. A plan's check runs last, and would
/// not find that.
fn replaces(later: &Past, change: &Change) -> bool {
    let Work::Change(later) = &later.work else {
        return false;
    };
    let is_whole = |step: &&Params| {
        ["write", "link", "remove"]
            .iter()
            .any(|kind| step["step"] == *kind)
    };
    let differs = |step: &Params, earlier: &Params| {
        earlier.get("path") == step.get("path")
            && ["step", "content", "base64", "target"]
                .iter()
                .any(|field| earlier.get(*field) != step.get(*field))
    };
    later
        .steps
        .iter()
        .filter(is_whole)
        .any(|step| change.steps.iter().any(|earlier| differs(step, earlier)))
}

fn keep_names_apart(step: &mut Params, job: usize) {
    for (_, value) in step
        .iter_mut()
        .filter(|(key, _)| ["name", "if_changed"].contains(&key.as_str()))
    {
        let renamed =
            |name: &Value| Value::from(format!("{}-{job}", name.as_str().unwrap_or_default()));
        *value = value.as_array().map_or_else(
            || renamed(value),
            |names| names.iter().map(renamed).collect(),
        );
    }
}

fn step_of(command: &Command) -> Params {
    // A free command starts in the user's home, and its text was never meant to have placeholders.
    let folder = match command
        .cwd
        .as_deref()
        .map(|cwd| cwd.strip_prefix("~/").unwrap_or(cwd))
    {
        None | Some("~") => "cd; ".to_owned(),
        Some(cwd) => format!(
            "cd; cd {} || exit; ",
            shlex::try_quote(cwd).unwrap_or_default()
        ),
    };
    let script = folder + &script_of(command);
    let timeout = command.timeout_ms.map(|ms| format!("{ms}ms"));
    let (Command { env, user, .. }, literal) = (command, script.contains("{{"));
    fields(
        json!({"step": "run", "command": script, "env": env, "user": user, "timeout": timeout, "literal": literal}),
    )
}
