//! Packages that are to be there, gone or up to date.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use drover_ops::change::{Entry, PackageVerb, ServiceVerb};
use drover_proto::{ErrorCode, time::rough, v1::Problem};
use serde::{Deserialize, Serialize};

use super::{
    drift::Subject,
    goal::{Goal, Plan},
    later_work,
    leftovers::Survey,
    missing::Missing,
    package_lists,
    package_services::Services,
    record::UndoAction,
    run::ChangeRun,
    service::ServiceGoal,
};
use crate::{
    system::{
        apt,
        apt::{Order, Package, Simulation},
        program::Finished,
    },
    task::{Task, poll},
};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PackageGoal {
    pub verb: PackageVerb,
    /// None, for an upgrade, means all.
    pub names: Vec<String>,
    /// Set in the goal that takes an install back. Older records list packages to purge here, which
    /// is never done.
    fresh: Option<Vec<String>>,
    /// In that goal: those of `names` that came only because others need them.
    #[serde(default)]
    dependencies: Vec<String>,
    /// In that goal: the install's job, if that has ended, so that somebody may have asked for a
    /// dependency since.
    #[serde(skip)]
    pub ended_job: Option<String>,
}

type Known = BTreeMap<String, Package>;

fn is_installed(known: &Known, name: &str) -> bool {
    known.get(name).is_some_and(|package| package.installed)
}

impl PackageGoal {
    pub(super) fn new(verb: PackageVerb, names: Vec<String>) -> Self {
        let names = names.iter().map(|name| apt::plain_name(name)).collect();
        Self {
            verb,
            names,
            fresh: None,
            dependencies: Vec::new(),
            ended_job: None,
        }
    }

    pub(super) fn outline(&self) -> Entry {
        let names = match self.names.len() {
            0 => "all packages".to_owned(),
            1..=8 => self.names.join(" "),
            count => format!("{} and {} more", self.names[..6].join(" "), count - 6),
        };
        Entry {
            summary: format!("{} {names}", self.verb.name()),
            protected: self.verb == PackageVerb::Remove,
            irreversible: (self.verb != PackageVerb::Install)
                .then(|| format!("whatever it {}s", self.verb.name())),
            ..Entry::default()
        }
    }

    fn order(&self) -> Order {
        [Order::Install, Order::Remove, Order::Upgrade][self.verb as usize]
    }

    fn undoes_install(&self) -> bool {
        self.fresh.is_some()
    }

    pub(super) fn plan<'a>(&'a self, task: &Task) -> Result<Plan<'a>, Problem> {
        let (known, mut entry) = (apt::packages()?, self.outline());
        let is_open = |name: &&String| match self.verb {
            PackageVerb::Install => !is_installed(&known, name),
            PackageVerb::Remove => known.get(*name).is_some_and(|package| package.present),
            PackageVerb::Upgrade => true,
        };
        let mut names: Vec<String> = self.names.iter().filter(is_open).cloned().collect();
        let wanted = self.spare_wanted(task, &mut names)?;
        let kept = (!wanted.is_empty()).then(|| {
            format!(
                "packages that have been asked for since, and what they need: {}",
                wanted.join(" ")
            )
        });
        entry
            .notes
            .extend(kept.iter().map(|kept| format!("it keeps {kept}")));
        if self.verb == PackageVerb::Remove && !self.undoes_install() {
            for name in self.names.iter().filter(|name| !known.contains_key(*name)) {
                if !apt::is_known(name)? {
                    entry.notes.push(format!(
                        "no package is itself called {name}; check the name"
                    ));
                }
            }
        }
        if names.is_empty() && !self.names.is_empty() {
            return Ok(reached(entry));
        }
        self.check_possible(&known, &names)?;
        let simulation = self.refresh_and_simulate(task, &names, &mut entry)?;
        entry.notes.extend(left_out(&simulation)?);
        if simulation.changes_nothing() {
            return Ok(reached(entry));
        }
        if self.undoes_install() {
            if let Some(other) = simulation.removed.iter().find(|name| !names.contains(name)) {
                let later = if wanted.contains(other) {
                    "has been asked for since"
                } else {
                    "came later"
                };
                let why = format!(
                    "removing them would also remove {other}, which {later}; remove that first"
                );
                return Err(Problem::new(ErrorCode::PackageRefused, why));
            }
            entry
                .notes
                .push("their configuration and data stay".to_owned());
        }
        let observed = format!("{simulation:?}");
        entry = Entry {
            protected: entry.protected || !simulation.removed.is_empty(),
            diff: diff(&simulation),
            irreversible: irreversible_part(&simulation),
            ..entry
        };
        let phase = entry.summary.replacen(
            self.verb.name(),
            ["installing", "removing", "upgrading"][self.verb as usize],
            1,
        );
        Ok(Plan::to(entry, observed, move |change| {
            kept.iter().for_each(|kept| change.report_kept(kept));
            if await_lock(change)? {
                self.carry_out(
                    change,
                    &phase,
                    &names,
                    &apt::packages()?,
                    &self.simulate_again(&names, &simulation)?,
                )
            } else {
                self.carry_out(change, &phase, &names, &known, &simulation)
            }
        }))
    }

    /// For the undo of an install: takes out of `names`, and returns, the dependencies that are to
    /// stay.
    fn spare_wanted(&self, task: &Task, names: &mut Vec<String>) -> Result<Vec<String>, Problem> {
        let Some(job) = &self.ended_job else {
            return Ok(Vec::new());
        };
        let present: Vec<String> = self
            .dependencies
            .iter()
            .filter(|name| names.contains(name))
            .cloned()
            .collect();
        let wanted = later_work::wanted_packages(task, job, &present)?;
        Ok(names.extract_if(.., |name| wanted.contains(name)).collect())
    }

    /// Finds the refusals that apt's simulation passes over.
    fn check_possible(&self, known: &Known, names: &[String]) -> Result<(), Problem> {
        if !nix::unistd::geteuid().is_root() {
            let why =
                "the agent does not run as root, so it cannot change packages; run it as root";
            return Err(Problem::new(ErrorCode::Unsupported, why));
        }
        if apt::was_interrupted() {
            let why = "dpkg was interrupted on this node, so apt refuses all work; run `dpkg \
                       --configure -a` there";
            return Err(Problem::new(ErrorCode::PackageRefused, why));
        }
        if self.verb == PackageVerb::Upgrade
            && let Some(absent) = names.iter().find(|name| !is_installed(known, name))
        {
            let why = match known.get(absent).is_some_and(|package| package.present) {
                true => format!(
                    "{absent} is only half set up; mend what `dpkg --configure {absent}` reports \
                     there"
                ),
                false => format!("{absent} is not installed, so it cannot be upgraded; install it"),
            };
            return Err(Problem::new(ErrorCode::PackageRefused, why));
        }
        Ok(())
    }

    fn refresh_and_simulate(
        &self,
        task: &Task,
        names: &[String],
        entry: &mut Entry,
    ) -> Result<Simulation, Problem> {
        if self.verb == PackageVerb::Remove || package_lists::are_current(task) {
            return apt::simulate(self.order(), names);
        }
        // Recent lists will do for an install, unless they lack what it needs.
        if self.verb == PackageVerb::Install
            && package_lists::are_recent(task)
            && let Ok(simulation) = apt::simulate(self.order(), names)
        {
            return Ok(simulation);
        }
        let failure = match package_lists::refresh(task) {
            Ok(()) => return apt::simulate(self.order(), names),
            Err(problem) if problem.code() == ErrorCode::Cancelled => return Err(problem),
            Err(problem) => problem,
        };
        let unrefreshed = format!("the package lists could not be refreshed ({failure})");
        if self.verb == PackageVerb::Upgrade {
            let why = format!(
                "{unrefreshed}, so nobody knows which upgrades are due; check the node's apt \
                 sources"
            );
            return Err(Problem::new(ErrorCode::RefreshFailed, why));
        }
        entry.notes.push(format!("{unrefreshed}, and may be old"));
        apt::simulate(self.order(), names)
            .map_err(|problem| Problem::new(problem.code(), format!("{problem}; {unrefreshed}")))
    }

    /// After another program has had the packages.
    fn simulate_again(
        &self,
        names: &[String],
        previewed: &Simulation,
    ) -> Result<Simulation, Problem> {
        let now = apt::simulate(self.order(), names)?;
        if now
            .removed
            .iter()
            .any(|name| !previewed.removed.contains(name))
        {
            let why = "after the other program, apt would remove more than was previewed; preview \
                       it again";
            return Err(Problem::new(ErrorCode::StalePreview, why));
        }
        Ok(now)
    }

    fn carry_out(
        &self,
        change: &mut ChangeRun<'_>,
        phase: &str,
        names: &[String],
        before: &Known,
        simulation: &Simulation,
    ) -> Result<(), Problem> {
        let mut survey = None;
        if !simulation.added.is_empty() && !change.undoing {
            survey = Some(self.prepare_removal(change, names, simulation)?);
        }
        if let Some(what) = irreversible_part(simulation) {
            change.add_inverse(UndoAction::Impossible(what));
        }
        let services = Services::survey(change.task)?;
        change.enter_phase(phase)?;
        let may_remove = self.verb == PackageVerb::Remove || !simulation.removed.is_empty();
        let ran = apt::carry_out(self.order(), names, may_remove)
            .and_then(|ran| require_success(change, &ran));
        let after = apt::packages()?;
        if after == *before {
            change.discard_inverses();
        } else if let Some(survey) = survey {
            note_dependencies(change)?;
            let leftovers = survey.leftovers(change.task, &self.outline().summary)?;
            if !leftovers.is_empty() {
                change.add_last_inverse(UndoAction::Restore(Goal::Leftovers(leftovers)));
            }
        }
        let changed = before
            .keys()
            .chain(after.keys())
            .filter(|name| before.get(*name) != after.get(*name));
        change
            .record
            .subjects
            .extend(changed.map(|name| (Subject::Package(name.clone()), false)));
        ran?;
        check_result(simulation, &after)?;
        change.took_effect();
        services.verify(change, self.verb == PackageVerb::Remove)?;
        if self.undoes_install() {
            change.report_kept(
                "the configuration and data of the removed packages; `apt-get purge` deletes them",
            );
        } else {
            report_outdated_services(change);
        }
        Ok(())
    }

    /// Writes down how to remove the packages that are about to be added, without losing what was
    /// in their way.
    fn prepare_removal(
        &self,
        change: &mut ChangeRun<'_>,
        names: &[String],
        simulation: &Simulation,
    ) -> Result<Survey, Problem> {
        let task = change.task;
        change.enter_phase("downloading packages")?;
        require_success(
            change,
            &apt::download(self.order(), names, &|| task.check_cancel())?,
        )?;

        // The files of packages that are upgraded or removed are not for the undo to bring back.
        let upgraded = simulation.upgraded.iter().map(|(name, ..)| name);
        let replaced: Vec<String> = upgraded.chain(&simulation.removed).cloned().collect();
        let mut paths: BTreeSet<PathBuf> = apt::paths_in_downloads(&simulation.added)?
            .into_iter()
            .collect();
        for path in apt::paths_in_installed(&replaced)? {
            paths.remove(&path);
        }

        let survey = Survey::take(task)?;
        // A package's removal stops its unit by name, even where the node already ran a unit of
        // that name.
        for unit in &survey.active_units {
            let file = format!("systemd/system/{unit}");
            if paths.iter().any(|path| path.ends_with(&file)) {
                change.add_inverse(UndoAction::Restore(Goal::Service(ServiceGoal::undoing(
                    unit,
                    ServiceVerb::Start,
                ))));
            }
        }
        if let Some(missing) = Missing::back_up(change, &paths)? {
            change.add_inverse(UndoAction::Restore(Goal::Missing(missing)));
        }
        let added = simulation
            .added
            .iter()
            .map(|(name, _)| name.clone())
            .collect();
        let removal = Self {
            names: added,
            fresh: Some(Vec::new()),
            ..Self::new(PackageVerb::Remove, Vec::new())
        };
        change.add_inverse(UndoAction::Restore(Goal::Packages(removal)));
        Ok(survey)
    }
}

/// Only apt knows which packages it has added for others, since a name that was asked for may stand
/// for another.
fn note_dependencies(change: &mut ChangeRun<'_>) -> Result<(), Problem> {
    let automatic = apt::marked("showauto")?;
    let removal =
        change
            .record
            .inverses
            .iter_mut()
            .rev()
            .find_map(|inverse| match &mut inverse.action {
                UndoAction::Restore(Goal::Packages(removal)) => Some(removal),
                _ => None,
            });
    if let Some(removal) = removal {
        removal.dependencies = removal
            .names
            .iter()
            .filter(|name| automatic.contains(name))
            .cloned()
            .collect();
    }
    Ok(())
}

fn reached<'a>(entry: Entry) -> Plan<'a> {
    let mut plan = Plan::reached(entry.summary);
    plan.entry.notes = entry.notes;
    plan
}

fn require_success(change: &mut ChangeRun<'_>, apt: &Finished) -> Result<(), Problem> {
    if apt.status.success() {
        return Ok(());
    }
    // dpkg's cause can come many lines before the last.
    change.show_output(&format!("{}{}", apt.stdout, apt.stderr));
    Err(Problem::new(
        ErrorCode::PackageFailed,
        format!("apt-get failed: {}", apt.error_summary()),
    ))
}

fn check_result(simulation: &Simulation, after: &Known) -> Result<(), Problem> {
    let added = simulation.added.iter().map(|(name, _)| name);
    let upgraded = simulation.upgraded.iter().map(|(name, ..)| name);
    let missing = added
        .chain(upgraded)
        .chain(&simulation.finished)
        .find(|name| !is_installed(after, name));
    match missing.or(simulation
        .removed
        .iter()
        .find(|name| is_installed(after, name)))
    {
        Some(name) => {
            let why = format!(
                "apt-get ended well, but {name} is not as it should be; see `dpkg --audit`"
            );
            Err(Problem::new(ErrorCode::PackageFailed, why))
        }
        None => Ok(()),
    }
}

fn report_outdated_services(change: &mut ChangeRun<'_>) {
    match apt::services_to_restart() {
        Ok(services) if services.is_empty() => {}
        Ok(services) => change.report(&format!(
            "These services still run replaced code, until you restart them: {}",
            services.join(", ")
        )),
        Err(problem) => change.report(&format!(
            "Which services need a restart is not known: {problem}"
        )),
    }
}

/// A note for each reason why apt leaves a newer version out.
fn left_out(simulation: &Simulation) -> Result<Vec<String>, Problem> {
    if simulation.kept_back.is_empty() {
        return Ok(Vec::new());
    }
    let holds = apt::marked("showhold")?;
    let (held, others): (Vec<String>, Vec<String>) = simulation
        .kept_back
        .iter()
        .cloned()
        .partition(|name| holds.contains(name));
    let mut notes = Vec::new();
    if !held.is_empty() {
        notes.push(format!(
            "held, and so not upgraded: {}; `apt-mark unhold` releases a package",
            held.join(" ")
        ));
    }
    if !others.is_empty() {
        notes.push(format!(
            "kept back by apt: {}; upgrade one by name to see what it needs",
            others.join(" ")
        ));
    }
    Ok(notes)
}

/// True if it had to wait.
fn await_lock(change: &mut ChangeRun<'_>) -> Result<bool, Problem> {
    let Some(holder) = apt::lock_holder() else {
        return Ok(false);
    };
    change.enter_phase(&format!("waiting for the package lock, held by {holder}"))?;
    let (task, timeout) = (
        change.task,
        Duration::from_millis(change.task.spec.settings.package_lock_wait_ms),
    );
    let cancelled = || {
        task.check_cancel()
            .err()
            .filter(|_| !change.undoing)
            .map(Err)
    };
    let freed = poll(timeout, || {
        apt::lock_holder()
            .is_none()
            .then_some(Ok(()))
            .or_else(cancelled)
    });
    let late = || {
        Problem::new(
            ErrorCode::PackageLocked,
            format!(
                "{holder} has held the package lock for {}; try again when it has ended",
                rough(timeout)
            ),
        )
    };
    freed.ok_or_else(late)??;
    change.note(format!("waited for the package lock, held by {holder}"));
    Ok(true)
}

fn diff(
    Simulation {
        added,
        upgraded,
        removed,
        finished,
        ..
    }: &Simulation,
) -> String {
    let lines = removed.iter().map(|name| format!("-{name}\n"));
    let lines = lines.chain(
        upgraded
            .iter()
            .map(|(name, old, new)| format!("~{name} {old} → {new}\n")),
    );
    let lines = lines.chain(
        finished
            .iter()
            .map(|name| format!("~{name} half set up → installed\n")),
    );
    lines
        .chain(
            added
                .iter()
                .map(|(name, version)| format!("+{name} {version}\n")),
        )
        .collect()
}

/// An old version may no longer be had.
fn irreversible_part(simulation: &Simulation) -> Option<String> {
    let upgraded: Vec<&str> = simulation
        .upgraded
        .iter()
        .map(|(name, ..)| name.as_str())
        .collect();
    let parts = [
        ("the removal of", simulation.removed.join(" ")),
        ("the upgrade of", upgraded.join(" ")),
        ("the setting up of", simulation.finished.join(" ")),
    ];
    let parts: Vec<String> = parts
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(what, names)| format!("{what} {names}"))
        .collect();
    (!parts.is_empty()).then(|| parts.join(", and "))
}
