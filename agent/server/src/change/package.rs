//! Packages that are to be there, gone or up to date.

use std::{collections::BTreeMap, time::Duration};

use drover_proto::{
    change::{Entry, PackageVerb},
    time::rough,
    v1::Problem,
};
use serde::{Deserialize, Serialize};

use super::{
    doing::Doing,
    goal::{Goal, Plan},
    record::Way,
};
use crate::{
    system::apt::{self, Order, Package, Simulation},
    task::{CANCELLED, Task, poll},
};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PackageGoal {
    pub verb: PackageVerb,
    /// None, for an upgrade, means all.
    pub names: Vec<String>,
    /// For taking an install back, which may remove nothing else: those of `names` that had
    /// no configuration here before, and so lose theirs.
    pub fresh: Option<Vec<String>>,
}

type Known = BTreeMap<String, Package>;

fn is_installed(known: &Known, name: &str) -> bool {
    known.get(name).is_some_and(|package| package.installed)
}

impl PackageGoal {
    pub(super) fn new(verb: PackageVerb, names: Vec<String>) -> Self {
        Self { verb, names: names.iter().map(|name| apt::plain_name(name)).collect(), fresh: None }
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
            irreversible: (self.verb != PackageVerb::Install).then(|| format!("whatever it {}s", self.verb.name())),
            ..Entry::default()
        }
    }

    fn order(&self) -> Order {
        [Order::Install, Order::Remove, Order::Upgrade][self.verb as usize]
    }

    pub(super) fn plan<'a>(&'a self, task: &Task) -> Result<Plan<'a>, Problem> {
        let (known, mut entry) = (apt::packages()?, self.outline());
        let is_open = |name: &&String| match self.verb {
            PackageVerb::Install => !is_installed(&known, name),
            PackageVerb::Remove => known.get(*name).is_some_and(|package| package.present || self.fresh.is_some()),
            PackageVerb::Upgrade => true,
        };
        let names: Vec<String> = self.names.iter().filter(is_open).cloned().collect();
        if names.is_empty() && !self.names.is_empty() {
            return Ok(Plan::reached(entry.summary));
        }
        if let Some(absent) = names.iter().find(|name| self.verb == PackageVerb::Upgrade && !is_installed(&known, name))
        {
            return Err(Problem::new(
                "package_refused",
                format!("{absent} is not installed, so it cannot be upgraded; install it"),
            ));
        }
        if self.verb != PackageVerb::Remove && apt::lists_are_stale() {
            task.announce("refreshing the package lists");
            match apt::refresh_lists(&|| task.check_cancel()) {
                Err(problem) if problem.code == CANCELLED => return Err(problem),
                Err(_) => entry.notes.push("the package lists could not be refreshed, and may be old".to_owned()),
                Ok(()) => {}
            }
        }
        let simulation = apt::simulate(self.order(), &names)?;
        if simulation == Simulation::default() && self.fresh.is_none() {
            return Ok(Plan {
                entry: Entry { notes: entry.notes, ..Plan::reached(entry.summary).entry },
                ..Plan::reached(String::new())
            });
        }
        if let Some(other) = simulation.removed.iter().find(|name| self.fresh.is_some() && !self.names.contains(name)) {
            return Err(Problem::new(
                "package_refused",
                format!("removing them would also remove {other}, which came later"),
            ));
        }
        entry.notes.extend(self.fresh.as_ref().map(|_| "the configuration that came with them goes too".to_owned()));
        let observed = format!("{simulation:?}");
        entry = Entry {
            protected: entry.protected || !simulation.removed.is_empty(),
            diff: diff(&simulation),
            irreversible: lasting(&simulation),
            ..entry
        };
        let phase =
            entry.summary.replacen(self.verb.name(), ["installing", "removing", "upgrading"][self.verb as usize], 1);
        Ok(Plan::to(entry, observed, move |doing| match await_lock(doing)? {
            true => {
                self.carry_out(doing, &phase, &names, &apt::packages()?, &self.simulate_again(&names, &simulation)?)
            }
            false => self.carry_out(doing, &phase, &names, &known, &simulation),
        }))
    }

    /// After another program has had the packages.
    fn simulate_again(&self, names: &[String], previewed: &Simulation) -> Result<Simulation, Problem> {
        let now = apt::simulate(self.order(), names)?;
        if now.removed.iter().any(|name| !previewed.removed.contains(name)) {
            let why = "after the other program, apt would remove more than was previewed; preview it again";
            return Err(Problem::new("stale_preview", why));
        }
        Ok(now)
    }

    fn carry_out(
        &self,
        doing: &mut Doing<'_>,
        phase: &str,
        names: &[String],
        before: &Known,
        simulation: &Simulation,
    ) -> Result<(), Problem> {
        let added: Vec<String> = simulation.added.iter().map(|(name, _)| name.clone()).collect();
        lasting(simulation).into_iter().for_each(|what| doing.prepare(Way::None(what)));
        if !added.is_empty() {
            let fresh = Some(added.iter().filter(|name| !before.contains_key(*name)).cloned().collect());
            doing.prepare(Way::Back(Goal::Packages(Self { verb: PackageVerb::Remove, names: added.clone(), fresh })));
        }
        doing.enter(phase)?;
        let (purged, others): (Vec<String>, Vec<String>) =
            names.iter().cloned().partition(|name| self.fresh.iter().flatten().any(|fresh| fresh == name));
        let mut orders = vec![(self.order(), others), (Order::Purge, purged)];
        orders.retain(|(order, names)| !names.is_empty() || *order == Order::Upgrade);
        let ran = orders.into_iter().try_for_each(|(order, names)| {
            let ran =
                apt::carry_out(order, &names, self.verb == PackageVerb::Remove || !simulation.removed.is_empty())?;
            if !ran.status.success() {
                doing.show_output(&ran.stdout);
                return Err(Problem::new("package_failed", format!("apt-get failed: {}", ran.complaint())));
            }
            Ok(())
        });
        let after = apt::packages()?;
        if after == *before {
            doing.unprepare();
        }
        ran?;
        let upgraded = simulation.upgraded.iter().map(|(name, ..)| name);
        let missing = added.iter().chain(upgraded).find(|name| !is_installed(&after, name));
        if let Some(name) = missing.or(simulation.removed.iter().find(|name| is_installed(&after, name))) {
            return Err(Problem::new(
                "package_failed",
                format!("apt-get ended well, but {name} is not as it should be; see `dpkg --audit`"),
            ));
        }
        doing.took_effect();
        Ok(())
    }
}

/// True if it had to wait.
fn await_lock(doing: &mut Doing<'_>) -> Result<bool, Problem> {
    let Some(holder) = apt::lock_holder() else { return Ok(false) };
    doing.enter(&format!("waiting for the package lock, held by {holder}"))?;
    let (task, patience) = (doing.task, Duration::from_millis(doing.task.spec.settings.package_lock_wait_ms));
    let cancelled = || task.check_cancel().err().filter(|_| !doing.undoing).map(Err);
    let freed = poll(patience, || apt::lock_holder().is_none().then_some(Ok(())).or_else(cancelled));
    let late = || {
        Problem::new(
            "package_locked",
            format!("{holder} has held the package lock for {}; try again when it has ended", rough(patience)),
        )
    };
    freed.ok_or_else(late)??;
    doing.note(format!("waited for the package lock, held by {holder}"));
    Ok(true)
}

fn diff(Simulation { added, upgraded, removed }: &Simulation) -> String {
    let lines = removed.iter().map(|name| format!("-{name}\n"));
    let lines = lines.chain(upgraded.iter().map(|(name, old, new)| format!("~{name} {old} → {new}\n")));
    lines.chain(added.iter().map(|(name, version)| format!("+{name} {version}\n"))).collect()
}

/// An old version may no longer be had.
fn lasting(simulation: &Simulation) -> Option<String> {
    let upgraded: Vec<&str> = simulation.upgraded.iter().map(|(name, ..)| name.as_str()).collect();
    let parts = [("the removal of", simulation.removed.join(" ")), ("the upgrade of", upgraded.join(" "))];
    let parts: Vec<String> =
        parts.iter().filter(|(_, names)| !names.is_empty()).map(|(what, names)| format!("{what} {names}")).collect();
    (!parts.is_empty()).then(|| parts.join(", and "))
}
