//! Says what a change would do here, and sums up the state that it saw.

use std::collections::BTreeSet;

use aws_lc_rs::hmac;
use drover_proto::{
    change::{Account, Action, Entry, State, Step},
    code,
    time::rough,
    v1::Problem,
};

use super::{
    expand::{Steps, is_due},
    goal::{Goal, Reach},
    undo,
};
use crate::{files, masks, system::systemd, task::CANCELLED};

/// For all of a change's diffs together.
const MAX_DIFFS_BYTES: usize = 512 << 10;
/// No earlier step can cure these.
const LASTING: [&str; 6] = [code::UNSUPPORTED, code::INVALID, CANCELLED, "own_data", "secret_file", "no_secret"];

#[derive(Default)]
pub(super) struct Preview {
    pub account: Account,
    pub fingerprint: Vec<u8>,
    pub reboots: bool,
    observed: Vec<String>,
    /// What the steps so far may alter.
    altered: Vec<Reach>,
}

pub(super) fn preview(steps: &Steps<'_>) -> Result<Preview, Problem> {
    let (mut preview, mut changed) = (Preview::default(), BTreeSet::new());
    for (index, step) in steps.steps.iter().enumerate() {
        let entries_before = preview.account.steps.len();
        match step {
            Some(step) if is_due(step, &changed) => {
                preview.look(steps, index, step).map_err(|problem| steps.blame(index, problem))?
            }
            Some(_) => {}
            None => preview.add(Entry { state: State::Skipped, ..steps.bare_entry(index) }, String::new()),
        }
        if preview.account.steps.len() == entries_before {
            preview.add(Entry { state: State::Unchanged, ..steps.bare_entry(index) }, String::new());
        }
        if preview.account.steps[entries_before..].iter().any(|entry| entry.state == State::Planned) {
            changed.extend(step.as_ref().and_then(|step| step.name.as_deref()));
        }
    }
    preview.conclude(steps)?;
    Ok(preview)
}

impl Preview {
    pub(super) fn has_work(&self) -> bool {
        self.account.steps.iter().any(|entry| entry.state == State::Planned)
    }

    fn is_doubtful(&self, rests_on: Option<&Reach>) -> bool {
        rests_on.is_some_and(|later| self.altered.iter().any(|earlier| earlier.bears_on(later)))
    }

    fn look(&mut self, steps: &Steps<'_>, index: usize, step: &Step) -> Result<(), Problem> {
        steps.task.check_cancel()?;
        let may_be_cured = |problem: &Problem| !LASTING.contains(&problem.code.as_str());
        let goals = match steps.goals(step) {
            Ok(goals) => goals,
            Err(problem) => {
                let outline = steps
                    .outline(index, step)
                    .filter(|(_, reach)| may_be_cured(&problem) && self.is_doubtful(Some(reach)));
                let (entry, reach) = outline.ok_or(problem)?;
                self.add(Entry { conditional: true, ..entry }, String::new());
                self.altered.push(reach);
                return Ok(());
            }
        };
        // The goals of one step suit each other, except that an undo retraces many steps.
        let (retraces, mut alters) = (matches!(step.action, Action::Revert { .. }), Vec::new());
        for goal in &goals {
            let conditional = self.is_doubtful(goal.rests_on().as_ref());
            let (entry, observed) = match goal.plan(steps.task) {
                Ok(plan) if !conditional => (plan.entry, plan.observed),
                Ok(plan) if plan.act.is_some() => (plan.entry, String::new()),
                Err(problem) if !conditional || !may_be_cured(&problem) => return Err(problem),
                _ => (goal.outline(steps.task), String::new()),
            };
            self.reboots |= matches!(goal, Goal::Reboot);
            if entry.state == State::Planned {
                if retraces { &mut self.altered } else { &mut alters }.push(goal.reach());
            }
            self.add(Entry { step: index + 1, conditional, ..entry }, observed);
        }
        self.altered.extend(alters);
        if let Action::Revert { job } = &step.action {
            self.account.remains.extend(undo::goals_reverting(steps.task, job)?.1);
        }
        Ok(())
    }

    fn add(&mut self, entry: Entry, observed: String) {
        self.observed.push(format!("{} {:?} {} {observed}", entry.step, entry.state, entry.protected));
        self.account.protected |= entry.protected;
        self.account.steps.push(within_budget(&self.account, entry));
    }

    fn conclude(&mut self, steps: &Steps<'_>) -> Result<(), Problem> {
        if !self.has_work() {
            return match self.account.remains.as_slice() {
                [] => Ok(()),
                remains => {
                    Err(Problem::new("irreversible", format!("nothing of it can be undone: {}", remains.join("; "))))
                }
            };
        }
        if let Some(check) = &steps.check {
            self.add(
                Entry { step: steps.steps.len() + 1, summary: format!("check: {check}"), ..Entry::default() },
                String::new(),
            );
        }
        if self.account.protected {
            self.account.notes.push(format!(
                "It is undone unless the node opens a new link to the relay within {}. That proves Drover's link alone, not ssh or any other way in.",
                rough(steps.change.revert_after())
            ));
            let weak = "The agent is not root under systemd, so that undo would not survive a reboot.";
            self.account.notes.extend((!systemd::can_guard()).then(|| weak.to_owned()));
        }
        // Keyed, or the relay could test guesses at what a secret file holds.
        let key =
            masks::node_key(steps.task.dir()).map_err(|error| files::trouble("write to", steps.task.dir(), error))?;
        let observed = serde_json::json!(self.observed).to_string();
        self.fingerprint = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), observed.as_bytes()).as_ref().to_vec();
        Ok(())
    }
}

pub(super) fn within_budget(account: &Account, mut entry: Entry) -> Entry {
    if !entry.diff.is_empty() && account.steps.iter().map(|entry| entry.diff.len()).sum::<usize>() > MAX_DIFFS_BYTES {
        entry.diff.clear();
        entry.notes.push(format!("its diff is left out, since those before it come to {} KiB", MAX_DIFFS_BYTES >> 10));
    }
    entry
}
