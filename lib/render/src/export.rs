//! What past jobs did, as one plan.

use std::collections::BTreeSet;

use drover_ops::{
    change::{
        Change, State, StepType, headline,
        steps::{Accept, Link, PutBack, Reboot, Remove, Restore, Revert, Upgrade, Write},
    },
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
const UNREPEATABLE: [&str; 5] = [
    Upgrade::NAME,
    Revert::NAME,
    Restore::NAME,
    PutBack::NAME,
    Accept::NAME,
];

/// The results of the nodes where it succeeded, and has not been undone since.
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

/// The ids of the jobs that have taken it back.
fn undos(past: &Past) -> Vec<&str> {
    past.board
        .job
        .iter()
        .flat_map(|job| job.undone_by.keys())
        .map(String::as_str)
        .collect()
}

/// Makes one plan of the jobs, which come oldest first. `warnings` says what is left out, and why.
pub fn compose(all: &[Past], warnings: &mut Vec<String>) -> Result<Params, Problem> {
    let kept: Vec<&Past> = all
        .iter()
        .filter(|past| is_still_in_force(past, warnings) && !only_reverts(past))
        .collect();
    let mut builder = PlanBuilder {
        all,
        kept: &kept,
        shared_selector: shared_selector(&kept),
        plan: Change::default(),
        checks: Vec::new(),
        warnings,
    };
    for position in 0..kept.len() {
        builder.add_job(position);
    }
    builder.finish()
}

/// Whether some of its work remains and can be shown. It warns of whatever does not.
fn is_still_in_force(past: &Past, warnings: &mut Vec<String>) -> bool {
    let id = past.board.id();
    if past.board.job.as_ref().is_some_and(|job| job.holds_secret) {
        warnings.push(format!(
            "{id} is left out, since a secret's value was typed into it; use its placeholder"
        ));
        return false;
    }
    let undos = undos(past).join(" and ");
    // Where it found nothing to change, there was nothing to undo either.
    let remains = in_force(past)
        .iter()
        .any(|result| undos.is_empty() || outcome(result) == Outcome::Succeeded);
    if !remains {
        warnings.push(if undos.is_empty() {
            format!("{id} is left out, since it has succeeded nowhere")
        } else {
            format!("{id} is left out, since it was undone by {undos}")
        });
        return false;
    }
    if !undos.is_empty() {
        warnings.push(format!(
            "{id} is left out on the nodes where it was undone by {undos}"
        ));
    }
    let unreached = names(
        past.board
            .unsorted()
            .filter(|result| !outcome(result).is_success()),
    );
    if !unreached.is_empty() {
        warnings.push(format!(
            "{id} did not succeed on {unreached}, so check the plan's nodes"
        ));
    }
    true
}

fn only_reverts(past: &Past) -> bool {
    match &past.work {
        Work::Change(change) => change.steps.iter().all(|step| step["step"] == Revert::NAME),
        Work::Command(_) => false,
    }
}

/// The selector that all the jobs have, if it can stand for the plan's nodes.
fn shared_selector<'a>(kept: &[&'a Past]) -> Option<&'a str> {
    let selector_of = |past: &'a Past| past.board.job.as_ref().map_or("", |job| &job.selector);
    let first = selector_of(kept.first()?);
    let is_shared = kept
        .iter()
        .all(|past| selector_of(past) == first && undos(past).is_empty());
    (is_shared && !first.contains("job=")).then_some(first)
}

struct PlanBuilder<'a> {
    all: &'a [Past],
    /// The jobs that go into the plan.
    kept: &'a [&'a Past],
    /// Without one, each step names its own nodes.
    shared_selector: Option<&'a str>,
    plan: Change,
    checks: Vec<String>,
    warnings: &'a mut Vec<String>,
}

impl PlanBuilder<'_> {
    fn add_job(&mut self, position: usize) {
        let past = self.kept[position];
        let mut change = match &past.work {
            Work::Change(change) => change.clone(),
            Work::Command(command) => change_of(step_of(command)),
        };
        let later = &self.kept[position + 1..];
        let successor = later.iter().copied().find(|later| replaces(later, &change));
        for (index, mut step) in std::mem::take(&mut change.steps).into_iter().enumerate() {
            // It tells what one node held before that job, which says nothing of the nodes that the
            // plan is for.
            step.remove("if_sha256");
            if !self.can_repeat(past, &step, later.is_empty())
                || !self.choose_nodes(past, index, &mut step)
            {
                continue;
            }
            if self.kept.len() > 1 {
                keep_names_apart(&mut step, position + 1);
            }
            if drop_missing_causes(&mut step, &self.plan.steps) {
                self.plan.steps.push(step);
            }
        }
        if let Some(check) = change.check.take() {
            self.add_check(past, check, successor);
        }
        self.add_settings(change);
    }

    fn can_repeat(&mut self, past: &Past, step: &Params, is_last_job: bool) -> bool {
        let id = past.board.id();
        if UNREPEATABLE.iter().any(|kind| step["step"] == *kind)
            || step["step"] == Reboot::NAME && !is_last_job
        {
            let what = headline(step);
            self.warnings.push(format!(
                "`{what}` of {id} is left out, since a plan cannot repeat it there"
            ));
            return false;
        }
        // A command can have a secret in its environment, and a plan's step cannot.
        if matches!(past.work, Work::Command(_))
            && let Err(error) = change_of(step.clone()).validate()
        {
            let problem = error.problem;
            self.warnings.push(format!(
                "{id} is left out, since a plan cannot say it: {problem}"
            ));
            return false;
        }
        true
    }

    /// Gives the step a `when` if it needs one. It says whether the step stays in the plan.
    fn choose_nodes(&mut self, past: &Past, index: usize, step: &mut Params) -> bool {
        let undone_on = nodes_where_undone(step, self.all);
        let found_undone_work = |result: &&NodeResult| {
            undone_on.contains(result.node_id.as_str()) && step_is(result, index, State::Unchanged)
        };
        let reached = in_force(past)
            .into_iter()
            .filter(|result| !step_is(result, index, State::Skipped));
        let (undone, holding): (Vec<_>, Vec<_>) = reached.partition(found_undone_work);
        if !undone.is_empty() {
            let what = headline(step);
            let id = past.board.id();
            let nodes = names(undone.iter().copied());
            self.warnings.push(format!(
                "`{what}` of {id} is left out on {nodes}, where it found work that is now undone"
            ));
            if holding.is_empty() {
                return false;
            }
        }
        if (self.shared_selector.is_none() || !undone.is_empty()) && !holding.is_empty() {
            step.insert("when".to_owned(), names(holding).into());
        }
        true
    }

    fn add_check(&mut self, past: &Past, check: String, successor: Option<&Past>) {
        if let Some(successor) = successor {
            self.warnings.push(format!(
                "the check of {} is left out, since {} replaces what it checked",
                past.board.id(),
                successor.board.id()
            ));
        } else if !self.checks.contains(&check) {
            self.checks.push(check);
        }
    }

    /// Where two jobs disagree, the later one wins.
    fn add_settings(&mut self, mut change: Change) {
        let plan = &mut self.plan;
        change.generate.retain(|name| !plan.generate.contains(name));
        plan.generate.extend(change.generate);
        plan.rollback |= change.rollback;
        if change.revert_after.is_some() {
            plan.revert_after = change.revert_after;
        }
        if change.verify_url.is_some() {
            plan.verify_url = change.verify_url;
            plan.verify_text = change.verify_text;
            plan.verify_from = change.verify_from;
        }
    }

    fn finish(mut self) -> Result<Params, Problem> {
        if self.plan.steps.is_empty() {
            return Err(Problem::new(
                ErrorCode::NoMatch,
                "none of those jobs did anything that a plan could repeat",
            ));
        }
        let has_checks = !self.checks.is_empty() || self.plan.verify_url.is_some();
        if has_checks && self.shared_selector.is_none() {
            self.warnings.push(
                "the jobs had different nodes, and the plan's checks now run on all of them"
                    .to_owned(),
            );
        }
        self.plan.check = if self.checks.len() > 1 {
            let scripts = self
                .checks
                .iter()
                .map(|check| format!("(\n{check}\n) || exit\n"));
            Some(scripts.collect())
        } else {
            self.checks.pop()
        };
        let nodes = match self.shared_selector {
            Some(selector) => selector.to_owned(),
            None => names(self.kept.iter().flat_map(|past| in_force(past))),
        };
        let mut document = Params::new();
        document.insert("version".to_owned(), plan::VERSION.into());
        document.insert("nodes".to_owned(), nodes.into());
        document.extend(self.plan.to_call()?.params);
        Ok(document)
    }
}

fn change_of(step: Params) -> Change {
    Change {
        steps: vec![step],
        ..Change::default()
    }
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
            let undone = past.board.unsorted().filter(|result| {
                !result.undone_by.is_empty() && step_is(result, index, State::Done)
            });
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
        [Write::NAME, Link::NAME, Remove::NAME]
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

/// Adds the job's number to the step's names, since two jobs may have used the same ones.
fn keep_names_apart(step: &mut Params, job: usize) {
    for key in ["name", "if_changed"] {
        let names = match step.get_mut(key) {
            Some(Value::Array(names)) => names.as_mut_slice(),
            Some(name) => std::slice::from_mut(name),
            None => continue,
        };
        for name in names {
            if let Value::String(name) = name {
                *name += &format!("-{job}");
            }
        }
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
        Some(cwd) => {
            // Only a NUL cannot be quoted, and a command that has one has succeeded nowhere.
            let folder = shlex::try_quote(cwd).unwrap_or_default();
            format!("cd; cd {folder} || exit; ")
        }
    };
    let script = folder + &script_of(command);
    fields(json!({
        "step": "run",
        "command": script,
        "env": command.env,
        "user": command.user,
        "timeout": command.timeout_ms.map(|ms| format!("{ms}ms")),
        "literal": script.contains("{{"),
    }))
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::{Job, Report};

    use super::*;
    use crate::Board;

    fn succeeded(id: &str, nodes: &[&str], change: Value) -> Past {
        let mut board = Board::default();
        board.job = Some(Job {
            id: id.to_owned(),
            selector: nodes.join(","),
            ..Job::default()
        });
        for node in nodes {
            board.record(NodeResult {
                node: (*node).to_owned(),
                node_id: (*node).to_owned(),
                report: Some(Report::of(Outcome::Succeeded)),
                ..NodeResult::default()
            });
        }
        Past {
            board,
            work: Work::Change(serde_json::from_value(change).unwrap()),
        }
    }

    #[test]
    fn jobs_on_different_nodes_keep_their_own_nodes_and_names() {
        let write = json!({"step": "write", "path": "/a", "content": "", "name": "a"});
        let run = json!({"step": "run", "command": "id", "if_changed": ["a"]});
        let folder = json!({"step": "folder", "path": "/b"});
        let all = [
            succeeded(
                "j_1",
                &["web"],
                json!({"steps": [write, run, {"step": "reboot"}]}),
            ),
            succeeded("j_2", &[], json!({"steps": [folder]})),
            succeeded("j_3", &["db"], json!({"steps": [folder], "check": "true"})),
        ];
        let mut warnings = Vec::new();
        let plan = compose(&all, &mut warnings).unwrap();
        assert_eq!(plan["nodes"], "db,web");
        assert_eq!(plan["check"], "true");
        assert_eq!(
            plan["steps"],
            json!([
                {"step": "write", "path": "/a", "content": "", "name": "a-1", "when": "web"},
                {"step": "run", "command": "id", "if_changed": ["a-1"], "when": "web"},
                {"step": "folder", "path": "/b", "when": "db"},
            ])
        );
        assert_eq!(
            warnings,
            [
                "j_2 is left out, since it has succeeded nowhere",
                "`reboot` of j_1 is left out, since a plan cannot repeat it there",
                "the jobs had different nodes, and the plan's checks now run on all of them",
            ]
        );
    }
}
