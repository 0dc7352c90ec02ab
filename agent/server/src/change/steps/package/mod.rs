//! Packages that are to be there, gone or up to date.

mod action;
mod describe;
mod lists;
pub(crate) mod services;

use action::PackageAction;
use drover_ops::change::{Entry, PackageVerb, steps::Package};
use drover_platform::{
    packages::{KnownPackages, PackageManager, Simulation},
    users,
};
use drover_proto::{ErrorCode, v1::Problem};

use crate::{
    change::{
        context::{Goal, Goals, Plan, Request, Scope, Step, StepExecutor},
        drift::baselines,
        record::{PackageGoal, Subject},
    },
    task::Task,
};

impl StepExecutor for Package {
    fn goals(&self, request: &Request<'_>, _step: &Step) -> Result<Goals, Problem> {
        let goal = PackageGoal::new(request.task.packages, self.action, &self.packages);
        Ok(vec![Box::new(goal)])
    }

    fn may_show_private(&self) -> bool {
        false
    }
}

impl Goal for PackageGoal {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let packages = task.packages;
        let known = packages.known()?;
        let mut entry = self.outline(task);
        let mut names = self.names_to_change(&known);
        let wanted = self.spare_wanted(task, &mut names)?;
        let kept = (!wanted.is_empty()).then(|| {
            format!(
                "packages that have been asked for since, and what they need: {}",
                wanted.join(" ")
            )
        });
        if let Some(kept) = &kept {
            entry.notes.push(format!("it keeps {kept}"));
        }
        entry
            .notes
            .extend(self.note_unknown_names(packages, &known)?);
        if names.is_empty() && !self.names.is_empty() {
            return Ok(Plan::reached_with_notes(entry.summary, entry.notes));
        }

        self.check_possible(packages, &known, &names)?;
        let simulation = self.refresh_and_simulate(task, &names, &mut entry)?;
        entry
            .notes
            .extend(describe::left_out(packages, &simulation)?);
        if simulation.changes_nothing() {
            return Ok(Plan::reached_with_notes(entry.summary, entry.notes));
        }
        if self.undoes_install() {
            check_removes_only(&names, &simulation, &wanted)?;
            entry
                .notes
                .push("their configuration and data stay".to_owned());
        }
        entry.protected |= !simulation.removed.is_empty();
        entry.diff = describe::diff(&simulation);
        entry.irreversible = describe::irreversible_part(&simulation);
        let observed = format!("{simulation:?}");
        let action = PackageAction {
            goal: self,
            summary: entry.summary.clone(),
            names,
            before: known,
            simulation,
        };
        Ok(Plan::to(entry, observed, move |change| {
            if let Some(kept) = &kept {
                change.report_kept(kept);
            }
            action.carry_out(change)
        }))
    }

    fn outline(&self, _task: &Task) -> Entry {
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

    fn scope(&self) -> Scope {
        Scope::Everything
    }

    fn subjects(&self, _task: &Task) -> Vec<Subject> {
        self.names.iter().cloned().map(Subject::Package).collect()
    }
}

impl PackageGoal {
    fn names_to_change(&self, known: &KnownPackages) -> Vec<String> {
        let needs_change = |name: &&String| match self.verb {
            PackageVerb::Install => !known.is_installed(name),
            PackageVerb::Remove => known.is_present(name),
            PackageVerb::Upgrade => true,
        };
        self.names.iter().filter(needs_change).cloned().collect()
    }

    /// A misspelt name would otherwise pass for a package that is gone already.
    fn note_unknown_names(
        &self,
        packages: &dyn PackageManager,
        known: &KnownPackages,
    ) -> Result<Vec<String>, Problem> {
        let mut notes = Vec::new();
        if self.verb == PackageVerb::Remove && !self.undoes_install() {
            for name in &self.names {
                if !known.contains(name) && !packages.is_offered(name)? {
                    notes.push(format!(
                        "no package is itself called {name}; check the name"
                    ));
                }
            }
        }
        Ok(notes)
    }

    /// In the undo of an install, some dependencies are to stay: those that somebody has asked for
    /// since, and those that they need. This takes them out of `names`, and returns them.
    fn spare_wanted(&self, task: &Task, names: &mut Vec<String>) -> Result<Vec<String>, Problem> {
        let Some(job) = &self.ended_job else {
            return Ok(Vec::new());
        };
        let mut present = self.dependencies.clone();
        present.retain(|name| names.contains(name));
        if present.is_empty() {
            return Ok(Vec::new());
        }
        let by_hand = task.packages.asked_for()?;
        let mut asked_for = present.clone();
        asked_for.retain(|name| {
            by_hand.contains(name) || baselines::is_wanted_apart_from(task, name, job)
        });
        if asked_for.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = task.packages.with_all_they_need(&asked_for)?;
        Ok(names
            .extract_if(.., |name| wanted.contains(name) && present.contains(name))
            .collect())
    }

    /// Finds the refusals that a simulation passes over.
    fn check_possible(
        &self,
        packages: &dyn PackageManager,
        known: &KnownPackages,
        names: &[String],
    ) -> Result<(), Problem> {
        if !users::is_root() {
            let why =
                "the agent does not run as root, so it cannot change packages; run it as root";
            return Err(Problem::new(ErrorCode::Unsupported, why));
        }
        packages.check_ready()?;
        if self.verb == PackageVerb::Upgrade
            && let Some(absent) = names.iter().find(|name| !known.is_installed(name))
        {
            let why = if known.is_present(absent) {
                let configure = packages.terms().configure_command;
                format!(
                    "{absent} is only half set up; mend what `{configure} {absent}` reports there"
                )
            } else {
                format!("{absent} is not installed, so it cannot be upgraded; install it")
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
        let simulate = || task.packages.simulate(self.verb, names);
        if self.verb == PackageVerb::Remove || lists::are_current(task) {
            return simulate();
        }
        // Recent lists will do for an install, unless they lack what it needs.
        if self.verb == PackageVerb::Install
            && lists::are_recent(task)
            && let Ok(simulation) = simulate()
        {
            return Ok(simulation);
        }
        let failure = match lists::refresh(task) {
            Ok(()) => return simulate(),
            Err(problem) if problem.code() == ErrorCode::Cancelled => return Err(problem),
            Err(problem) => problem,
        };
        let unrefreshed = format!("the package lists could not be refreshed ({failure})");
        if self.verb == PackageVerb::Upgrade {
            let why = format!(
                "{unrefreshed}, so nobody knows which upgrades are due; check the node's {} \
                 sources",
                task.packages.terms().name
            );
            return Err(Problem::new(ErrorCode::RefreshFailed, why));
        }
        entry.notes.push(format!("{unrefreshed}, and may be old"));
        simulate()
            .map_err(|problem| Problem::new(problem.code(), format!("{problem}; {unrefreshed}")))
    }
}

/// The undo of an install must not take another package with it.
fn check_removes_only(
    names: &[String],
    simulation: &Simulation,
    wanted: &[String],
) -> Result<(), Problem> {
    let Some(other) = simulation.removed.iter().find(|name| !names.contains(name)) else {
        return Ok(());
    };
    let later = if wanted.contains(other) {
        "has been asked for since"
    } else {
        "came later"
    };
    let why = format!("removing them would also remove {other}, which {later}; remove that first");
    Err(Problem::new(ErrorCode::PackageRefused, why))
}
