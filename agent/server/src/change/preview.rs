//! Says what a change would do here, and sums up the state that it saw.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::hmac;
use drover_ops::change::{Account, Action, Entry, State, Step};
use drover_platform::current;
use drover_proto::{ErrorCode, time::rough, v1::Problem};

use super::{
    drift,
    drift::Subject,
    expand::Steps,
    file,
    goal::{Goal, Scope},
    planned_links::PlannedLinks,
    privacy, undo,
};
use crate::{files, masks};

/// For all of a change's diffs together.
const MAX_DIFFS_BYTES: usize = 512 << 10;
/// No earlier step can cure these.
const INCURABLE: [ErrorCode; 6] = [
    ErrorCode::Unsupported,
    ErrorCode::Invalid,
    ErrorCode::Cancelled,
    ErrorCode::OwnData,
    ErrorCode::SecretFile,
    ErrorCode::NoSecret,
];
/// Nor can an earlier step on a service cure these.
const BEYOND_SERVICES: [ErrorCode; 3] = [
    ErrorCode::NoSuchService,
    ErrorCode::ServiceUnusable,
    ErrorCode::PermissionDenied,
];

#[derive(Default)]
pub(crate) struct Preview {
    pub account: Account,
    pub fingerprint: Vec<u8>,
    pub reboots: bool,
    /// What is already as a step asks.
    pub reached: BTreeSet<Subject>,
    observed: Vec<String>,
    /// What the steps so far may alter.
    altered: Vec<Scope>,
    /// What they are known to act on.
    pub touched: BTreeSet<Subject>,
    links: PlannedLinks,
}

/// How likely a step is to be taken, or to change something.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chance {
    /// Only if an earlier step, such as a command, disturbs what is now as it should be.
    Unexpected,
    Possible,
    Certain,
}

impl Chance {
    /// `changes` has the named steps that may change something. `None` if the step will not be
    /// taken.
    fn of_taking(step: &Step, changes: &BTreeMap<&str, Self>) -> Option<Self> {
        if step.if_changed.is_empty() {
            return Some(Self::Certain);
        }
        step.if_changed
            .iter()
            .filter_map(|name| changes.get(name.as_str()).copied())
            .max()
    }

    fn of_changing(entry: &Entry) -> Option<Self> {
        match (entry.state, entry.conditional) {
            (State::Planned, false) => Some(Self::Certain),
            (State::Planned, true) => Some(Self::Possible),
            (State::Unchanged, true) => Some(Self::Unexpected),
            _ => None,
        }
    }
}

pub(crate) fn preview(steps: &Steps<'_>) -> Result<Preview, Problem> {
    let (mut preview, mut changes) = (Preview::default(), BTreeMap::new());
    for (index, step) in steps.steps.iter().enumerate() {
        let Some(step) = step else {
            preview.add(
                Entry {
                    state: State::Skipped,
                    ..steps.bare_entry(index)
                },
                String::new(),
            );
            continue;
        };
        let entries_before = preview.account.steps.len();
        if let Some(chance) = Chance::of_taking(step, &changes) {
            preview
                .look(steps, index, step)
                .map_err(|problem| steps.name_step_in(index, problem))?;
            for entry in &mut preview.account.steps[entries_before..] {
                qualify(entry, step, chance);
            }
        }
        if preview.account.steps.len() == entries_before {
            preview.add(
                Entry {
                    state: State::Unchanged,
                    ..steps.bare_entry(index)
                },
                String::new(),
            );
        }
        let chance = preview.account.steps[entries_before..]
            .iter()
            .filter_map(Chance::of_changing)
            .max();
        if chance >= Some(Chance::Possible) {
            preview.links.add(step);
        }
        if let Some((name, chance)) = step.name.as_deref().zip(chance) {
            changes
                .entry(name)
                .and_modify(|known| *known = chance.max(*known))
                .or_insert(chance);
        }
    }
    preview.conclude(steps)?;
    Ok(preview)
}

/// Says so if a step waits on a change that may not come. It stays protected, since it may yet be
/// taken.
fn qualify(entry: &mut Entry, step: &Step, chance: Chance) {
    if chance == Chance::Certain || entry.state != State::Planned {
        return;
    }
    entry.conditional = true;
    entry.notes.insert(
        0,
        format!(
            "only if `{}` changes something",
            step.if_changed.join("` or `")
        ),
    );
    if chance == Chance::Unexpected {
        entry.state = State::Unchanged;
    }
}

impl Preview {
    pub(crate) fn has_work(&self) -> bool {
        self.account
            .steps
            .iter()
            .any(|entry| entry.state == State::Planned)
    }

    /// The earlier steps' reaches that decide what a later step will find. A path is given as it
    /// was typed too, because an earlier step may point a link in it elsewhere.
    fn causes(&self, step: &Step, depends_on: Option<Scope>) -> Vec<&Scope> {
        let typed = file::asked_path(step).map(|path| Scope::Path(path.to_owned()));
        let bears = |earlier: &&Scope| {
            depends_on
                .iter()
                .chain(&typed)
                .any(|later| earlier.bears_on(later))
        };
        self.altered.iter().filter(bears).collect()
    }

    fn look(&mut self, steps: &Steps<'_>, index: usize, step: &Step) -> Result<(), Problem> {
        steps.task.check_cancel()?;
        // A step on a file can give a later one its folder, but only a command or a package adds a
        // user.
        let accounts = ["/etc/passwd", "/etc/group"].map(|path| Scope::Path(path.into()));
        if !self
            .altered
            .iter()
            .any(|earlier| accounts.iter().any(|file| earlier.bears_on(file)))
        {
            file::check_owner(step)?;
        }
        let redirected = self.links.redirect(step);
        if redirected.is_some() {
            privacy::check_redirect(steps)?;
        }
        let is_hidden = privacy::hides(steps, step);
        if is_hidden && let Some((entry, scope)) = privacy::outline(steps, index, step)? {
            self.add(entry, String::new());
            self.altered.push(scope);
            return Ok(());
        }
        let goals = match &redirected {
            Some(path) => steps.goals_at(step, path),
            None => steps.goals(step),
        };
        let goals = match goals {
            Ok(goals) => goals,
            Err(problem) => {
                let outline = redirected
                    .or_else(|| file::real_path(step))
                    .and_then(|path| steps.outline_at(index, step, path))
                    .filter(|(_, scope)| {
                        may_be_cured(&problem, &self.causes(step, Some(scope.clone())))
                    });
                let (entry, scope) = outline.ok_or(problem)?;
                self.add(
                    Entry {
                        conditional: true,
                        ..entry
                    },
                    String::new(),
                );
                self.altered.push(scope);
                return Ok(());
            }
        };
        // The goals of one step suit each other, except that an undo retraces many steps, and that
        // what is put back may need a package or a file that comes back first.
        let (retraces, mut alters) = (matches!(step.action, Action::Revert { .. }), Vec::new());
        let puts_back = matches!(step.action, Action::PutBack { .. });
        for goal in &goals {
            let (entry, observed) = self.preview_goal(steps, step, goal)?;
            let entry = if is_hidden {
                privacy::withhold(steps.task, step, goal, entry)
            } else {
                entry
            };
            self.reboots |= matches!(goal, Goal::Reboot);
            if Chance::of_changing(&entry).is_some() {
                let bears_on_next = retraces || puts_back && !matches!(goal, Goal::Service(_));
                if bears_on_next {
                    &mut self.altered
                } else {
                    &mut alters
                }
                .push(goal.scope());
            }
            if entry.state == State::Planned {
                self.touched.extend(goal.subjects(steps.task));
            } else if !retraces {
                self.reached.extend(goal.subjects(steps.task));
            }
            self.add(
                Entry {
                    step: index + 1,
                    ..entry
                },
                observed,
            );
        }
        self.altered.extend(alters);
        if let Action::Revert { job } = &step.action {
            self.account
                .remains
                .extend(undo::goals_reverting(steps.task, job)?.1);
            self.account
                .notes
                .extend(undo::repeated_command(steps.task, job));
        }
        Ok(())
    }

    /// A goal's entry, and what its approval is bound to.
    fn preview_goal(
        &self,
        steps: &Steps<'_>,
        step: &Step,
        goal: &Goal,
    ) -> Result<(Entry, String), Problem> {
        let causes = self.causes(step, goal.depends_on());
        let is_disturbed = || {
            causes.iter().any(|cause| matches!(cause, Scope::Path(_)))
                || goal
                    .subjects(steps.task)
                    .iter()
                    .any(|subject| self.touched.contains(subject))
        };
        let entry = match goal.plan(steps.task) {
            Ok(plan) if causes.is_empty() => return Ok((plan.entry, plan.observed)),
            // The steps before may yet empty it.
            Ok(plan) if plan.act.is_some() && matches!(goal, Goal::MadeFolder(_)) => {
                goal.outline(steps.task)
            }
            // Its diff is of the file as it is now, and an edit since then would be overwritten
            // unseen.
            Ok(plan) if plan.act.is_some() && matches!(goal, Goal::Path(_)) => {
                return Ok((
                    Entry {
                        conditional: true,
                        ..plan.entry
                    },
                    plan.observed,
                ));
            }
            Ok(plan) if plan.act.is_some() => plan.entry,
            Ok(_) if !is_disturbed() => Entry {
                state: State::Unchanged,
                ..goal.outline(steps.task)
            },
            Err(problem)
                if !may_be_cured(&problem, &causes)
                    || self.must_refuse_undo(steps, step, goal, &problem) =>
            {
                return Err(problem);
            }
            _ => goal.outline(steps.task),
        };
        Ok((
            Entry {
                conditional: true,
                ..entry
            },
            String::new(),
        ))
    }

    /// An undo that must fail at a file is refused before its commands run, since they may destroy
    /// data. If the change's own command altered the file, though, that command's undo is trusted
    /// to alter it back.
    fn must_refuse_undo(
        &self,
        steps: &Steps<'_>,
        step: &Step,
        goal: &Goal,
        problem: &Problem,
    ) -> bool {
        let Action::Revert { job } = &step.action else {
            return false;
        };
        let may_come_right = |subject: &Subject| {
            self.touched.contains(subject) || drift::is_as_left_by(steps.task, job, subject)
        };
        match problem.code() {
            ErrorCode::NoBackup => true,
            ErrorCode::ChangedSince => !goal.subjects(steps.task).iter().any(may_come_right),
            _ => false,
        }
    }

    fn add(&mut self, entry: Entry, observed: String) {
        // The summary names a file by its real path, so even a conditional step does not follow a
        // link that has moved.
        let Entry {
            step,
            state,
            protected,
            summary,
            ..
        } = &entry;
        self.observed
            .push(format!("{step} {state:?} {protected} {summary} {observed}"));
        self.account.protected |= entry.protected;
        self.account.steps.push(within_budget(&self.account, entry));
    }

    fn conclude(&mut self, steps: &Steps<'_>) -> Result<(), Problem> {
        if !self.has_work() {
            return match self.account.remains.as_slice() {
                [] => Ok(()),
                remains => Err(Problem::new(
                    ErrorCode::Irreversible,
                    format!("nothing of it can be undone: {}", remains.join("; ")),
                )),
            };
        }
        if let Some(check) = &steps.check {
            self.add(
                Entry {
                    step: steps.steps.len() + 1,
                    summary: format!("check: {check}"),
                    ..Entry::default()
                },
                String::new(),
            );
        }
        if self.account.protected {
            self.account.notes.push(format!(
                "It is undone unless the node opens a new link to the relay within {}. That \
                 proves Drover's link alone, not ssh or any other way in.",
                rough(steps.change.revert_after())
            ));
            let weak =
                "The agent is not root under systemd, so that undo would not survive a reboot.";
            self.account
                .notes
                .extend((!current::init().can_install_services()).then(|| weak.to_owned()));
        }
        // Keyed, or the relay could test guesses at what a secret file holds.
        let key = masks::node_key(steps.task.dir())
            .map_err(|error| files::io_problem("write to", steps.task.dir(), error))?;
        let observed = serde_json::json!(self.observed).to_string();
        self.fingerprint = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, &key),
            observed.as_bytes(),
        )
        .as_ref()
        .to_vec();
        Ok(())
    }
}

/// `causes` are the reaches of the earlier steps that bear on the one with this problem.
fn may_be_cured(problem: &Problem, causes: &[&Scope]) -> bool {
    let code = problem.code();
    let can_cure =
        |cause: &&Scope| !matches!(cause, Scope::System) || !BEYOND_SERVICES.contains(&code);
    !INCURABLE.contains(&code) && causes.iter().any(can_cure)
}

pub(crate) fn within_budget(account: &Account, mut entry: Entry) -> Entry {
    if !entry.diff.is_empty()
        && account
            .steps
            .iter()
            .map(|entry| entry.diff.len())
            .sum::<usize>()
            > MAX_DIFFS_BYTES
    {
        entry.diff.clear();
        entry.notes.push(format!(
            "its diff is left out, since those before it come to {} KiB",
            MAX_DIFFS_BYTES >> 10
        ));
    }
    entry
}
