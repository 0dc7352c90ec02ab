//! A service's run state and boot state.

use std::time::Duration;

use drover_proto::{
    change::{Entry, ServiceVerb},
    v1::Problem,
};
use serde::{Deserialize, Serialize};

use super::{
    doing::Doing,
    goal::{Goal, Plan},
    record::{Inverse, Way},
};
use crate::{
    system::{
        floor, journal,
        program::QUICK,
        systemd::{self, Unit},
        validators,
    },
    task::{Task, poll},
};

/// A service that is going to fail at once has done so by then.
const WATCH: Duration = Duration::from_millis(1500);
const LOG_LINES: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ServiceGoal {
    pub unit: String,
    pub verb: ServiceVerb,
    /// It takes another back, so a service that is gone is no error, and one that has stopped is started.
    pub lenient: bool,
}

pub(crate) fn existing_unit(name: &str) -> Result<Unit, Problem> {
    let missing = || {
        Problem::new("no_such_service", format!("there is no service {name}; `drover look SEL services` lists them"))
    };
    Some(Unit::read(name)?).filter(Unit::exists).ok_or_else(missing)
}

fn is_enabled(unit: &Unit) -> bool {
    unit.boot_state() == "enabled"
}

impl ServiceGoal {
    pub(super) fn new(unit: &str, verb: ServiceVerb) -> Self {
        Self { unit: unit.to_owned(), verb, lenient: false }
    }

    /// The same under every alias.
    pub(super) fn name(&self) -> String {
        Unit::read(&self.unit).map_or_else(|_| self.unit.clone(), |unit| unit.id().to_owned())
    }

    pub(super) fn outline(&self, task: &Task) -> Entry {
        let names = Unit::read(&self.unit).map_or_else(|_| vec![self.unit.clone()], |unit| unit.names());
        self.entry(task, self.verb, &names)
    }

    fn entry(&self, task: &Task, verb: ServiceVerb, names: &[String]) -> Entry {
        Entry {
            summary: format!("{} {}", verb.name(), self.unit),
            protected: floor::is_protected_service(names, verb, task.spec.settings.service.as_deref()),
            ..Entry::default()
        }
    }

    pub(super) fn plan<'a>(&'a self, task: &Task) -> Result<Plan<'a>, Problem> {
        let unit = if self.lenient { Unit::read(&self.unit)? } else { existing_unit(&self.unit)? };
        let verb = if self.lenient && self.verb == ServiceVerb::Reload && !unit.is_running() {
            ServiceVerb::Start
        } else {
            self.verb
        };
        let entry = self.entry(task, verb, &unit.names());
        if !unit.exists() || is_reached(verb, &unit) && !matches!(verb, ServiceVerb::Restart | ServiceVerb::Reload) {
            return Ok(Plan::reached(entry.summary));
        }
        self.check_possible(verb, &unit)?;
        let now = match verb {
            ServiceVerb::Enable | ServiceVerb::Disable => unit.boot_state().to_owned(),
            _ => unit.run_state(),
        };
        let observed = format!("{} {} {}", unit.id(), unit.is_running(), unit.boot_state());
        let entry = Entry { notes: vec![format!("found {now}")], irreversible: lasting(verb, &unit), ..entry };
        Ok(Plan::to(entry, observed, move |doing| act(doing, verb, &unit)))
    }

    fn check_possible(&self, verb: ServiceVerb, unit: &Unit) -> Result<(), Problem> {
        let why = match (verb, unit.boot_state()) {
            (ServiceVerb::Stop, _) => return Ok(()),
            (_, "masked" | "masked-runtime") => "is masked; unmask it with a command first",
            (ServiceVerb::Reload, _) if !unit.is_running() => "is not running, so it cannot reload; start it instead",
            (ServiceVerb::Reload, _) if !unit.can_reload() && !unit.is_stale() => {
                "has no way to reload; restart it instead"
            }
            (ServiceVerb::Enable, "static" | "transient" | "generated" | "indirect") => {
                "cannot be enabled, since it names nothing that wants it"
            }
            _ => return Ok(()),
        };
        Err(Problem::new("service_refused", format!("{} {why}", self.unit)))
    }
}

fn lasting(verb: ServiceVerb, unit: &Unit) -> Option<String> {
    (matches!(verb, ServiceVerb::Start | ServiceVerb::Restart) && unit.only_runs_once())
        .then(|| format!("whatever {} does", unit.id()))
}

fn is_reached(verb: ServiceVerb, unit: &Unit) -> bool {
    match verb {
        ServiceVerb::Start | ServiceVerb::Restart | ServiceVerb::Reload => unit.is_running(),
        ServiceVerb::Stop => unit.is_stopped(),
        ServiceVerb::Enable => is_enabled(unit),
        ServiceVerb::Disable => !is_enabled(unit),
    }
}

fn act(doing: &mut Doing<'_>, verb: ServiceVerb, before: &Unit) -> Result<(), Problem> {
    let name = before.id();
    let inverse = |verb| Goal::Service(ServiceGoal { unit: name.to_owned(), verb, lenient: true });
    let way = match verb {
        ServiceVerb::Restart | ServiceVerb::Reload if before.is_running() => Way::Afterwards(inverse(verb)),
        ServiceVerb::Start | ServiceVerb::Restart | ServiceVerb::Reload => Way::Back(inverse(ServiceVerb::Stop)),
        ServiceVerb::Stop => Way::Back(inverse(ServiceVerb::Start)),
        ServiceVerb::Enable => Way::Back(inverse(ServiceVerb::Disable)),
        ServiceVerb::Disable => Way::Back(inverse(ServiceVerb::Enable)),
    };
    let way = lasting(verb, before).map_or(way, Way::None);
    let is_reversible = matches!(way, Way::Back(_));
    doing.prepare(way);
    let doing_it = ["starting", "stopping", "restarting", "reloading", "enabling", "disabling"][verb as usize];
    doing.enter(&format!("{doing_it} {name}"))?;
    if before.is_stale() {
        systemd::reread_units()?;
    }
    if !before.is_running() && matches!(verb, ServiceVerb::Start | ServiceVerb::Restart) {
        systemd::forgive(name);
    }
    if let Err(problem) = systemd::order(verb, name).and_then(|()| watch(verb, name)) {
        let log: Vec<String> = journal::last_of(name, LOG_LINES)
            .iter()
            .map(|entry| format!("{}: {}", entry.source, entry.message))
            .collect();
        doing.show_output(&log.join("\n"));
        let state = Unit::read(name).map_or_else(|_| "in an unknown state".to_owned(), |unit| unit.run_state());
        let detail = if problem.message.is_empty() { String::new() } else { format!(": {problem}") };
        return Err(Problem::new(
            "service_failed",
            format!("the {} of {name} failed, and it is {state}{detail}", verb.name()),
        ));
    }
    if is_reversible {
        doing.took_effect();
    }
    Ok(())
}

/// Waits for the state, and for a start sees that it lasts.
fn watch(verb: ServiceVerb, name: &str) -> Result<(), Problem> {
    let starts = matches!(verb, ServiceVerb::Start | ServiceVerb::Restart | ServiceVerb::Reload);
    let is_good = |unit: &Unit| is_reached(verb, unit) || starts && unit.has_done_its_work();
    let settled = poll(QUICK, || Unit::read(name).ok().filter(|unit| is_good(unit) || starts && unit.is_stopped()));
    let lasts = |first: &Unit| {
        std::thread::sleep(WATCH);
        Unit::read(name).is_ok_and(|unit| is_good(&unit) && unit.restarts() == first.restarts())
    };
    match settled {
        Some(unit) if is_good(&unit) && (!starts || unit.has_done_its_work() || lasts(&unit)) => Ok(()),
        _ => Err(Problem::default()),
    }
}

/// A check may well be `nginx -s reload`. An undo would then put the file back and leave the server running on the other.
pub(super) fn prepare_reloads(doing: &mut Doing<'_>) {
    for Inverse { entry, way, .. } in doing.record.inverses.clone() {
        let Way::Back(Goal::Path(goal)) = way else { continue };
        let unit = validators::reader_of(&goal.path).and_then(|name| Unit::read(name).ok()).filter(Unit::is_running);
        let is_reloaded = |name: &str| {
            doing
                .record
                .inverses
                .iter()
                .any(|other| matches!(&other.way, Way::Afterwards(Goal::Service(goal)) if goal.unit == name))
        };
        if let Some(unit) = unit.filter(|unit| !is_reloaded(unit.id())) {
            let reload = ServiceGoal { unit: unit.id().to_owned(), verb: ServiceVerb::Reload, lenient: true };
            doing.record.inverses.push(Inverse { entry, way: Way::Afterwards(Goal::Service(reload)), spent: false });
        }
    }
}
