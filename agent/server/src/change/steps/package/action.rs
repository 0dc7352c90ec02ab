//! Has the package manager act, and writes down how to take that back.

use std::{collections::BTreeSet, time::Duration};

use drover_ops::change::{PackageVerb, ServiceVerb};
use drover_platform::{
    current,
    packages::{KnownPackages, PackageManager, Simulation, Terms},
    poll,
    program::Finished,
};
use drover_proto::{ErrorCode, time::rough, v1::Problem};

use super::{describe, services::ServiceSurvey};
use crate::change::{
    context::ChangeRun,
    record::{Missing, PackageGoal, StoredGoal, Subject, UndoAction},
    steps::leftovers::Survey,
};

/// An action, and the state in which the packages were found.
pub(crate) struct PackageAction<'a> {
    pub goal: &'a PackageGoal,
    pub summary: String,
    /// These are the goal's packages that are not yet as it wants them.
    pub names: Vec<String>,
    pub before: KnownPackages,
    pub simulation: Simulation,
}

impl PackageAction<'_> {
    pub(crate) fn carry_out(mut self, change: &mut ChangeRun<'_>) -> Result<(), Problem> {
        let packages = change.task.packages;
        let verb = self.goal.verb;
        if await_lock(change)? {
            self.look_again(packages)?;
        }
        let survey = if self.simulation.added.is_empty() || change.undoing {
            None
        } else {
            Some(self.prepare_removal(change)?)
        };
        if let Some(what) = describe::irreversible_part(&self.simulation) {
            change.add_inverse(UndoAction::Impossible(what));
        }
        let services = ServiceSurvey::take(change.task)?;
        change.enter_phase(&self.summary.replacen(verb.name(), participle(verb), 1))?;
        let may_remove = verb == PackageVerb::Remove || !self.simulation.removed.is_empty();
        let acted = packages
            .carry_out(verb, &self.names, may_remove)
            .and_then(|ran| require_success(change, &ran));

        // Even a run that has failed may have changed packages.
        let after = packages.known()?;
        self.record_effects(change, &after, survey)?;
        acted?;
        self.check_result(packages, &after)?;
        change.took_effect();
        services.verify(change, verb == PackageVerb::Remove)?;
        if self.goal.undoes_install() {
            let purge = packages.terms().purge_command;
            change.report_kept(&format!(
                "the configuration and data of the removed packages; `{purge}` deletes them"
            ));
        } else {
            report_outdated_services(change);
        }
        Ok(())
    }

    /// Call it after another program has had the packages.
    fn look_again(&mut self, packages: &dyn PackageManager) -> Result<(), Problem> {
        self.before = packages.known()?;
        let now = packages.simulate(self.goal.verb, &self.names)?;
        if now
            .removed
            .iter()
            .any(|name| !self.simulation.removed.contains(name))
        {
            let why = format!(
                "after the other program, {} would remove more than was previewed; preview it \
                 again",
                packages.terms().name
            );
            return Err(Problem::new(ErrorCode::StalePreview, why));
        }
        self.simulation = now;
        Ok(())
    }

    /// Writes down how to remove the packages that are about to be added, without losing what was
    /// in their way.
    fn prepare_removal(&self, change: &mut ChangeRun<'_>) -> Result<Survey, Problem> {
        let task = change.task;
        let packages = task.packages;
        change.enter_phase("downloading packages")?;
        let downloaded = packages.download(self.goal.verb, &self.names, &|| task.check_cancel())?;
        require_success(change, &downloaded)?;
        let mut paths = BTreeSet::from_iter(packages.paths_in_downloads(&self.simulation.added)?);
        // The files of packages that are upgraded or removed are not for the undo to bring back.
        let replaced: Vec<String> = self
            .simulation
            .upgraded_names()
            .chain(&self.simulation.removed)
            .cloned()
            .collect();
        for path in packages.paths_in_installed(&replaced)? {
            paths.remove(&path);
        }
        let survey = Survey::take(task)?;
        // A package's removal stops its service by name, even where the node already ran a service
        // of that name.
        let files = current::service_files();
        for name in &survey.active_services {
            if paths
                .iter()
                .any(|path| files.is_packaged_definition(path, name))
            {
                change.add_inverse(UndoAction::restoring_service(name, ServiceVerb::Start));
            }
        }
        if let Some(missing) = Missing::back_up(change, &paths)? {
            change.add_inverse(UndoAction::Restore(StoredGoal::Missing(missing)));
        }
        let removal =
            PackageGoal::undoing_install(self.simulation.added_names().cloned().collect());
        change.add_inverse(UndoAction::Restore(StoredGoal::Packages(removal)));
        Ok(survey)
    }

    fn record_effects(
        &self,
        change: &mut ChangeRun<'_>,
        after: &KnownPackages,
        survey: Option<Survey>,
    ) -> Result<(), Problem> {
        if *after == self.before {
            change.discard_inverses();
        } else if let Some(survey) = survey {
            note_dependencies(change)?;
            let leftovers = survey.leftovers(change.task, &self.summary)?;
            if !leftovers.is_empty() {
                change.add_last_inverse(UndoAction::Restore(StoredGoal::Leftovers(leftovers)));
            }
        }
        for name in self.before.differences(after) {
            change
                .record
                .subjects
                .push((Subject::Package(name.clone()), false));
        }
        Ok(())
    }

    fn check_result(
        &self,
        packages: &dyn PackageManager,
        after: &KnownPackages,
    ) -> Result<(), Problem> {
        let simulation = &self.simulation;
        let mut to_be_there = simulation
            .added_names()
            .chain(simulation.upgraded_names())
            .chain(&simulation.finished);
        let missing = to_be_there.find(|name| !after.is_installed(name));
        let remaining = simulation
            .removed
            .iter()
            .find(|name| after.is_installed(name));
        let Some(name) = missing.or(remaining) else {
            return Ok(());
        };
        let Terms {
            program,
            audit_command,
            ..
        } = packages.terms();
        let why = format!(
            "{program} ended well, but {name} is not as it should be; see `{audit_command}`"
        );
        Err(Problem::new(ErrorCode::PackageFailed, why))
    }
}

fn participle(verb: PackageVerb) -> &'static str {
    match verb {
        PackageVerb::Install => "installing",
        PackageVerb::Remove => "removing",
        PackageVerb::Upgrade => "upgrading",
    }
}

/// Returns whether it had to wait.
fn await_lock(change: &mut ChangeRun<'_>) -> Result<bool, Problem> {
    let task = change.task;
    let Some(holder) = task.packages.lock_holder() else {
        return Ok(false);
    };
    change.enter_phase(&format!("waiting for the package lock, held by {holder}"))?;
    let timeout = Duration::from_millis(task.spec.settings.package_lock_wait_ms);
    let waited = poll(timeout, || {
        if task.packages.lock_holder().is_none() {
            return Some(Ok(()));
        }
        change.check_cancel().err().map(Err)
    });
    let Some(freed) = waited else {
        let why = format!(
            "{holder} has held the package lock for {}; try again when it has ended",
            rough(timeout)
        );
        return Err(Problem::new(ErrorCode::PackageLocked, why));
    };
    freed?;
    change.note(format!("waited for the package lock, held by {holder}"));
    Ok(true)
}

fn require_success(change: &mut ChangeRun<'_>, ran: &Finished) -> Result<(), Problem> {
    if ran.status.success() {
        return Ok(());
    }
    // The cause can come many lines before the last.
    change.show_output(&format!("{}{}", ran.stdout, ran.stderr));
    let program = change.task.packages.terms().program;
    Err(Problem::new(
        ErrorCode::PackageFailed,
        format!("{program} failed: {}", ran.error_summary()),
    ))
}

/// Only the manager knows which packages it has added for others, since a name that was asked for
/// may stand for another.
fn note_dependencies(change: &mut ChangeRun<'_>) -> Result<(), Problem> {
    let dependencies = change.task.packages.dependencies()?;
    for inverse in change.record.inverses.iter_mut().rev() {
        if let UndoAction::Restore(StoredGoal::Packages(removal)) = &mut inverse.action {
            removal.dependencies = removal.names.clone();
            removal
                .dependencies
                .retain(|name| dependencies.contains(name));
            break;
        }
    }
    Ok(())
}

fn report_outdated_services(change: &mut ChangeRun<'_>) {
    match change.task.packages.services_to_restart() {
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
