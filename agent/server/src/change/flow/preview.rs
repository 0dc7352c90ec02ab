//! Says what a change would do here, and sums up the state that it saw.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::hmac;
use drover_ops::change::{ChangeReport, Entry, State, steps::Action};
use drover_proto::{
    ErrorCode,
    time::rough,
    v1::{Outcome, PreviewSummary, Problem, Report},
};

use super::{
    chance::{Chance, qualify},
    loaders,
    planned_links::PlannedLinks,
    privacy, watching,
};
use crate::{
    change::{
        context::{Goal, GoalKind, Goals, Request, Scope, Step, entry_of, guard_service},
        drift::baselines,
        record::Subject,
        steps::{goals_of, path_executor, revert, revert::Reversal},
    },
    files,
    files::PinnedPath,
    masks,
};

/// This is for all of a change's diffs together.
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
    pub account: ChangeReport,
    pub fingerprint: Vec<u8>,
    pub reboots: bool,
    /// What is already as a step asks.
    pub reached: BTreeSet<Subject>,
    /// The fingerprint is made from this.
    observed: Vec<String>,
    /// What the steps so far may alter.
    altered: Vec<Scope>,
    /// What they are known to act on.
    pub touched: BTreeSet<Subject>,
    links: PlannedLinks,
    /// How likely each named step so far is to change something.
    changes: BTreeMap<String, Chance>,
}

/// Answers a request for a preview.
pub(crate) fn report(request: &Request<'_>) -> Result<Report, Problem> {
    let mut preview = Preview::of(request)?;
    if !preview.has_work() {
        return Ok(preview.report_unchanged(request));
    }
    let warnings = loaders::warnings(request, &preview.account);
    preview.account.notes.extend(warnings);
    let summary = PreviewSummary {
        fingerprint: preview.fingerprint.into(),
        protected: preview.account.protected,
        reboots: preview.reboots,
    };
    Ok(Report {
        value: preview.account.to_json(),
        preview_summary: Some(summary),
        ..Report::of(Outcome::Succeeded)
    })
}

impl Preview {
    pub(crate) fn of(request: &Request<'_>) -> Result<Self, Problem> {
        let mut preview = Self::default();
        for (index, step) in request.steps.iter().enumerate() {
            match step {
                Some(step) => preview
                    .add_step(request, index, step)
                    .map_err(|problem| request.name_step_in(index, problem))?,
                None => preview.add_bare(request, index, State::Skipped),
            }
        }
        preview.conclude(request)?;
        Ok(preview)
    }

    /// Reports a preview that has found nothing to do.
    pub(crate) fn report_unchanged(mut self, request: &Request<'_>) -> Report {
        if request.node_context.is_in_earnest
            && let Err(problem) = watching::start(request, &self.reached)
        {
            self.account
                .notes
                .push(format!("Drift will not know of it: {problem}"));
        }
        Report {
            value: self.account.to_json(),
            ..Report::of(Outcome::Unchanged)
        }
    }

    fn add_step(
        &mut self,
        request: &Request<'_>,
        index: usize,
        step: &Step,
    ) -> Result<(), Problem> {
        let first = self.account.steps.len();
        if let Some(chance) = Chance::of_taking(step, &self.changes) {
            self.look(request, index, step)?;
            for entry in &mut self.account.steps[first..] {
                qualify(entry, step, chance);
            }
        }
        if self.account.steps.len() == first {
            self.add_bare(request, index, State::Unchanged);
        }
        let Some(chance) = self.account.steps[first..]
            .iter()
            .filter_map(Chance::of_changing)
            .max()
        else {
            return Ok(());
        };
        if chance >= Chance::Possible {
            self.links.add(step);
        }
        if let Some(name) = &step.name {
            let known = self.changes.entry(name.clone()).or_insert(chance);
            *known = chance.max(*known);
        }
        Ok(())
    }

    fn add_bare(&mut self, request: &Request<'_>, index: usize, state: State) {
        self.add(
            index,
            Entry {
                state,
                ..request.bare_entry(index)
            },
            "",
        );
    }

    pub(crate) fn has_work(&self) -> bool {
        self.account
            .steps
            .iter()
            .any(|entry| entry.state == State::Planned)
    }

    /// Gives the scopes of the earlier steps that decide what a later step will find. A path is
    /// given as it was typed too, because an earlier step may point a link in it elsewhere.
    fn causes(&self, step: &Step, depends_on: Option<Scope>) -> Vec<&Scope> {
        let typed = path_executor(step).map(|executor| Scope::Path(executor.path().to_owned()));
        let bears = |earlier: &&Scope| {
            depends_on
                .iter()
                .chain(&typed)
                .any(|later| earlier.bears_on(later))
        };
        self.altered.iter().filter(bears).collect()
    }

    fn look(&mut self, request: &Request<'_>, index: usize, step: &Step) -> Result<(), Problem> {
        request.task.check_cancel()?;
        let on_path = path_executor(step);
        if let Some(executor) = on_path
            && !self.may_add_accounts()
        {
            executor.check_owner()?;
        }
        let redirected = on_path.and_then(|executor| self.links.redirect(executor));
        if redirected.is_some() {
            privacy::check_redirect(request)?;
        }
        let is_hidden = privacy::hides(request.task, step);
        if is_hidden && let Some((entry, scope)) = privacy::outline(request, step)? {
            self.add(index, entry, "");
            self.altered.push(scope);
            return Ok(());
        }
        let goals = match (on_path, &redirected) {
            (Some(executor), Some(path)) => {
                PinnedPath::exactly(path).and_then(|place| executor.goals_at(request, step, place))
            }
            _ => goals_of(request, step),
        };
        match (goals, on_path) {
            (Ok(goals), _) => self.add_goals(request, index, step, &goals, is_hidden),
            (Err(problem), None) => Err(problem),
            // Its goals cannot be known yet, but an earlier step may put that right.
            (Err(problem), Some(executor)) => {
                let path = redirected.unwrap_or_else(|| executor.real_path());
                let scope = Scope::Path(path.clone());
                if !may_be_cured(&problem, &self.causes(step, Some(scope.clone()))) {
                    return Err(problem);
                }
                let mut entry = executor.outline_at(request, step, &path)?;
                entry.conditional = true;
                self.add(index, entry, "");
                self.altered.push(scope);
                Ok(())
            }
        }
    }

    /// A step on a file can give a later one its folder, but only a command or a package adds a
    /// user.
    fn may_add_accounts(&self) -> bool {
        let accounts = ["/etc/passwd", "/etc/group"].map(|path| Scope::Path(path.into()));
        self.altered
            .iter()
            .any(|earlier| accounts.iter().any(|file| earlier.bears_on(file)))
    }

    fn add_goals(
        &mut self,
        request: &Request<'_>,
        index: usize,
        step: &Step,
        goals: &Goals,
        is_hidden: bool,
    ) -> Result<(), Problem> {
        let task = request.task;
        let is_undo = matches!(step.action, Action::Revert(_));
        let puts_back = matches!(step.action, Action::PutBack(_));
        let mut altered_by_step = Vec::new();
        for goal in goals {
            let (mut entry, observed) = self.preview_goal(request, step, &**goal)?;
            if is_hidden {
                entry = privacy::withhold(task, step, &**goal, entry);
            }
            self.reboots |= matches!(goal.kind(), GoalKind::Reboot);
            if Chance::of_changing(&entry).is_some() {
                // The goals of one step suit each other, except that an undo retraces many steps,
                // and that what is put back may need a package or a file that comes back first.
                if is_undo || puts_back && !matches!(goal.kind(), GoalKind::Service(_)) {
                    self.altered.push(goal.scope());
                } else {
                    altered_by_step.push(goal.scope());
                }
            }
            if entry.state == State::Planned {
                self.touched.extend(goal.subjects(task));
            } else if !is_undo {
                self.reached.extend(goal.subjects(task));
            }
            self.add(index, entry, &observed);
        }
        self.altered.extend(altered_by_step);
        if let Action::Revert(step) = &step.action {
            self.account
                .remains
                .extend(Reversal::of(task, &step.job)?.remains);
            self.account
                .notes
                .extend(revert::repeated_command(task, &step.job));
        }
        Ok(())
    }

    /// Gives a goal's entry, and what its approval is bound to.
    fn preview_goal(
        &self,
        request: &Request<'_>,
        step: &Step,
        goal: &dyn Goal,
    ) -> Result<(Entry, String), Problem> {
        let causes = self.causes(step, goal.depends_on());
        let is_disturbed = || {
            causes.iter().any(|cause| matches!(cause, Scope::Path(_)))
                || goal
                    .subjects(request.task)
                    .iter()
                    .any(|subject| self.touched.contains(subject))
        };
        let mut observed = String::new();
        let mut entry = match goal.plan(request.task) {
            Ok(plan) if causes.is_empty() => return Ok((plan.entry, plan.observed)),
            // The steps before may yet empty it.
            Ok(plan) if plan.act.is_some() && matches!(goal.kind(), GoalKind::MadeFolder) => {
                goal.outline(request.task)
            }
            // Its diff is of the file as it is now, and an edit since then would be overwritten
            // unseen.
            Ok(plan) if plan.act.is_some() && matches!(goal.kind(), GoalKind::Path(_)) => {
                observed = plan.observed;
                plan.entry
            }
            Ok(plan) if plan.act.is_some() => plan.entry,
            Ok(_) if !is_disturbed() => Entry {
                state: State::Unchanged,
                ..goal.outline(request.task)
            },
            Err(problem)
                if !may_be_cured(&problem, &causes)
                    || self.must_refuse_undo(request, step, goal, &problem) =>
            {
                return Err(problem);
            }
            _ => goal.outline(request.task),
        };
        entry.conditional = true;
        Ok((entry, observed))
    }

    /// An undo that must fail at a file is refused before its commands run, since they may destroy
    /// data. If the change's own command altered the file, though, that command's undo is trusted
    /// to alter it back.
    fn must_refuse_undo(
        &self,
        request: &Request<'_>,
        step: &Step,
        goal: &dyn Goal,
        problem: &Problem,
    ) -> bool {
        let Action::Revert(revert) = &step.action else {
            return false;
        };
        let may_come_right = |subject: &Subject| {
            self.touched.contains(subject)
                || baselines::is_as_left_by(request.task, &revert.job, subject)
        };
        match problem.code() {
            ErrorCode::NoBackup => true,
            ErrorCode::ChangedSince => !goal.subjects(request.task).iter().any(may_come_right),
            _ => false,
        }
    }

    /// Adds an entry of the step at `index`.
    fn add(&mut self, index: usize, mut entry: Entry, observed: &str) {
        entry.step = index + 1;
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

    fn conclude(&mut self, request: &Request<'_>) -> Result<(), Problem> {
        if !self.has_work() {
            return match self.account.remains.as_slice() {
                [] => Ok(()),
                remains => Err(Problem::new(
                    ErrorCode::Irreversible,
                    format!("nothing of it can be undone: {}", remains.join("; ")),
                )),
            };
        }
        if let Some(check) = &request.check {
            self.add(request.steps.len(), entry_of(format!("check: {check}")), "");
        }
        if self.account.protected {
            self.account.notes.push(format!(
                "It is undone unless the node opens a new link to the relay within {}. That \
                 proves Drover's link alone, not ssh or any other way in.",
                rough(request.change.revert_after())
            ));
            if !guard_service::is_available() {
                let note =
                    "The agent is not root under systemd, so that undo would not survive a reboot.";
                self.account.notes.push(note.to_owned());
            }
        }
        // It is keyed, or the relay could test guesses at what a secret file holds.
        let key = masks::node_key(request.task.dir())
            .map_err(|error| files::io_problem("write to", request.task.dir(), error))?;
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

/// `causes` are the scopes of the earlier steps that bear on the one with this problem.
fn may_be_cured(problem: &Problem, causes: &[&Scope]) -> bool {
    let code = problem.code();
    let can_cure =
        |cause: &&Scope| !matches!(cause, Scope::System) || !BEYOND_SERVICES.contains(&code);
    !INCURABLE.contains(&code) && causes.iter().any(can_cure)
}

pub(crate) fn within_budget(account: &ChangeReport, mut entry: Entry) -> Entry {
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
