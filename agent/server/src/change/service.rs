//! A service's run state and boot state.

mod members;
mod obstacles;
mod reload;
pub(super) mod strays;
pub(super) mod watch;

use std::{collections::BTreeMap, path::Path};

use drover_ops::change::{Entry, ServiceVerb};
use drover_proto::{ErrorCode, v1::Problem};
pub(super) use members::Members;
use reload::Reload;
use serde::{Deserialize, Serialize};
use watch::Failure;

use super::{
    goal::{Goal, Plan},
    record::{Inverse, UndoAction},
    run::ChangeRun,
};
use crate::{
    system::{
        floor, inventory, journal, nftables,
        systemd::{self, Unit},
        validators,
    },
    task::Task,
};

const LOG_LINES: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ServiceGoal {
    pub unit: String,
    pub verb: ServiceVerb,
    /// It takes another back, so a service that is gone is no error, and one that has stopped is
    /// started.
    #[serde(rename = "lenient")]
    pub is_undo: bool,
    /// For one that takes another back: whether each of the unit's [`Members`] ran before that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub members: BTreeMap<String, bool>,
    /// For one that takes another back: whether the unit ran a daemon before that.
    #[serde(default)]
    pub had_daemon: bool,
    /// For one that takes another back: those of the unit and its members that somebody has stopped
    /// since.
    #[serde(skip)]
    pub stopped_since: Vec<String>,
}

pub(crate) fn existing_unit(name: &str) -> Result<Unit, Problem> {
    let missing = || {
        Problem::new(
            ErrorCode::NoSuchService,
            format!("there is no service {name}; `drover look SEL services` lists them"),
        )
    };
    Some(Unit::read(name)?)
        .filter(Unit::exists)
        .ok_or_else(missing)
}

fn is_enabled(unit: &Unit) -> bool {
    unit.boot_state() == "enabled"
}

impl ServiceGoal {
    pub(super) fn new(unit: &str, verb: ServiceVerb) -> Self {
        Self {
            unit: unit.to_owned(),
            verb,
            is_undo: false,
            members: BTreeMap::new(),
            had_daemon: false,
            stopped_since: Vec::new(),
        }
    }

    /// The same under every alias.
    pub(super) fn name(&self) -> String {
        Unit::read(&self.unit).map_or_else(|_| self.unit.clone(), |unit| unit.id().to_owned())
    }

    pub(super) fn outline(&self, task: &Task) -> Entry {
        if self.stopped_since.contains(&self.unit) {
            return Entry {
                summary: format!("leave {} stopped", self.unit),
                ..Entry::default()
            };
        }
        let names =
            Unit::read(&self.unit).map_or_else(|_| vec![self.unit.clone()], |unit| unit.names());
        self.entry(task, self.verb, &names)
    }

    fn entry(&self, task: &Task, verb: ServiceVerb, names: &[String]) -> Entry {
        Entry {
            summary: format!("{} {}", verb.name(), self.unit),
            protected: floor::is_protected_service(
                names,
                verb,
                task.spec.settings.service.as_deref(),
            ),
            ..Entry::default()
        }
    }

    pub(super) fn plan<'a>(&'a self, task: &Task) -> Result<Plan<'a>, Problem> {
        let unit = if self.is_undo {
            Unit::read(&self.unit)?
        } else {
            existing_unit(&self.unit)?
        };
        let unit = if self.had_daemon {
            unit.expecting_daemon()
        } else {
            unit
        };
        let verb = if self.is_undo && self.verb == ServiceVerb::Reload && !unit.is_running() {
            ServiceVerb::Start
        } else {
            self.verb
        };
        // An earlier act of the undo may have started one on the files that are now back.
        let spared: Vec<&String> = self
            .stopped_since
            .iter()
            .filter(|name| Unit::read(name).is_ok_and(|unit| unit.is_stopped()))
            .collect();
        if spared.contains(&&self.unit) {
            return Ok(Plan::to(self.outline(task), String::new(), |change| {
                keep_stopped(change, &self.unit);
                Ok(())
            }));
        }
        let entry = self.entry(task, verb, &unit.names());
        let mut ran = self.members.clone();
        ran.extend(spared.iter().map(|name| (name.to_string(), false)));
        let members = Members::of(&unit, verb, self.is_undo.then_some(&ran))?;
        if !self.is_undo {
            strays::check_none(verb, &unit, &members)?;
        }
        let repeats = matches!(verb, ServiceVerb::Restart | ServiceVerb::Reload);
        let lacks_links =
            verb == ServiceVerb::Enable && !self.is_undo && unit.is_only_partly_enabled()?;
        let settles_crash = !self.is_undo && crashed(verb, &unit, &members).next().is_some();
        let has_work =
            repeats || lacks_links || settles_crash || !members.out_of_state().is_empty();
        if !unit.exists() || !has_work && is_reached(verb, &unit) {
            obstacles::check_reached(verb, &unit, self.is_undo)?;
            return Ok(Plan::reached(entry.summary));
        }
        let mut notes = vec![match verb {
            _ if lacks_links => {
                "found enabled, but not for all that it names in WantedBy".to_owned()
            }
            ServiceVerb::Enable | ServiceVerb::Disable => format!("found {}", unit.boot_state()),
            _ => format!("found {}", unit.run_state()),
        }];
        notes.extend(
            members
                .units()
                .map(|member| format!("with {}, found {}", member.id(), member.run_state())),
        );
        notes.extend(obstacles::check(verb, &unit, &members, self.is_undo)?);
        let observed = format!(
            "{} {} {} {:?}",
            unit.id(),
            unit.is_running(),
            unit.boot_state(),
            members.states()
        );
        let entry = Entry {
            notes,
            irreversible: irreversible_part(verb, &unit),
            ..entry
        };
        Ok(Plan::to(entry, observed, move |change| {
            if verb == ServiceVerb::Reload && !self.is_undo {
                validate_before_reload(change, &unit, &members)?;
            }
            if self.is_undo && unit.id() == nftables::UNIT {
                change
                    .flushed_tables
                    .extend(nftables::ruleset().unwrap_or_default());
            }
            spared.iter().for_each(|name| keep_stopped(change, name));
            act(change, verb, &unit, &members, !spared.is_empty())
        }))
    }
}

fn keep_stopped(change: &mut ChangeRun<'_>, unit: &str) {
    change.report_kept(&format!(
        "{unit} stopped, as it was found; it loads the old files when it is started"
    ));
}

/// A stop clears their failure. An undo or a put-back would otherwise start them, since nothing
/// says that they are to rest.
fn crashed<'a>(
    verb: ServiceVerb,
    unit: &'a Unit,
    members: &'a Members,
) -> impl Iterator<Item = &'a Unit> {
    members
        .units()
        .chain([unit])
        .filter(move |unit| verb == ServiceVerb::Stop && unit.has_crashed())
}

fn irreversible_part(verb: ServiceVerb, unit: &Unit) -> Option<String> {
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

fn validate_before_reload(
    change: &mut ChangeRun<'_>,
    unit: &Unit,
    members: &Members,
) -> Result<(), Problem> {
    for reloaded in members
        .units()
        .chain([unit])
        .filter(|unit| unit.is_running())
    {
        if let Some(validator) = validators::before_reload(reloaded.id())
            && let Some(output) = validator.failure(change.task, Path::new(""))?
        {
            change.show_error_output(&output);
            let why = format!(
                "{} would reject its files and keep the old settings, so it was not reloaded",
                reloaded.id()
            );
            return Err(Problem::new(ErrorCode::ValidationFailed, why));
        }
    }
    Ok(())
}

fn inverse_of(verb: ServiceVerb, before: &Unit, members: &Members) -> Result<UndoAction, Problem> {
    let mut ran = members.states();
    if matches!(verb, ServiceVerb::Start | ServiceVerb::Restart) && !before.is_running() {
        // What a socket or a timer starts from now on is the change's doing, and stops with it.
        for name in before.related(&["Triggers"]) {
            if Unit::read(&name)?.is_stopped() {
                ran.insert(name, false);
            }
        }
    }
    let inverse = |verb| {
        let goal = ServiceGoal::undoing(before.id(), verb);
        Goal::Service(ServiceGoal {
            members: ran.clone(),
            had_daemon: before.has_daemon(),
            ..goal
        })
    };
    let action = match verb {
        ServiceVerb::Restart | ServiceVerb::Reload if before.is_running() => {
            UndoAction::Repeat(inverse(verb))
        }
        ServiceVerb::Enable => UndoAction::Restore(inverse(ServiceVerb::Disable)),
        ServiceVerb::Disable => UndoAction::Restore(inverse(ServiceVerb::Enable)),
        // It may be in the asked state already, with only its members astray.
        _ if before.is_stopped()
            || before.has_lost_daemon()
            || verb != ServiceVerb::Stop && !before.is_running() =>
        {
            UndoAction::Restore(inverse(ServiceVerb::Stop))
        }
        _ => UndoAction::Restore(inverse(ServiceVerb::Start)),
    };
    Ok(irreversible_part(verb, before).map_or(action, UndoAction::Impossible))
}

/// With `spares_members`, a restart starts none that is stopped.
fn act(
    change: &mut ChangeRun<'_>,
    verb: ServiceVerb,
    before: &Unit,
    members: &Members,
    spares_members: bool,
) -> Result<(), Problem> {
    let name = before.id();
    let failed_before = systemd::failed_units()?;
    let action = inverse_of(verb, before, members)?;
    let is_reversible = matches!(action, UndoAction::Restore(_));
    // To enable it again would add links that it never had. Those that it had come back from their
    // backup.
    if !(verb == ServiceVerb::Disable && before.is_only_partly_enabled()?) {
        change.add_inverse(action);
    }
    let doing_it = [
        "starting",
        "stopping",
        "restarting",
        "reloading",
        "enabling",
        "disabling",
    ][verb as usize];
    change.enter_phase(&format!("{doing_it} {name}"))?;
    if before.is_stale() {
        systemd::reread_units()?;
    }
    let starts = matches!(verb, ServiceVerb::Start | ServiceVerb::Restart);
    let _kept_loaded = (starts && before.only_runs_once())
        .then(|| systemd::KeptLoaded::new(name))
        .transpose()?;
    if starts {
        for unit in members
            .units()
            .chain([before])
            .filter(|unit| verb == ServiceVerb::Restart || !unit.is_running())
        {
            systemd::forgive(unit.id());
        }
    }
    let reloaded = members
        .units()
        .chain([before])
        .filter(|_| verb == ServiceVerb::Reload);
    let reloads: Vec<Reload> = reloaded.filter_map(Reload::begin).collect();
    // systemd would do nothing for a start, since it holds the unit to be active.
    let order = if verb == ServiceVerb::Start && before.has_lost_daemon() {
        ServiceVerb::Restart
    } else {
        verb
    };
    let ordered = if spares_members && order == ServiceVerb::Restart {
        systemd::restart_only(
            members
                .units()
                .filter(|unit| unit.is_running())
                .chain([before])
                .map(Unit::id),
        )
    } else {
        order_past_own_service(order, before)
    };
    let acted = ordered
        .map_err(|problem| Failure::of(name, &problem.message))
        .and_then(|()| members.restore())
        .and_then(|()| watch::until_reached(verb, before, members))
        .and_then(|()| reloads.iter().try_for_each(|reload| reload.verify(change)));

    let culprit = acted.as_ref().err().map(|failure| &failure.unit);
    for unit in systemd::failed_units()?
        .difference(&failed_before)
        .filter(|unit| Some(*unit) != culprit)
    {
        change.record.account.notes.push(format!(
            "{unit} has failed since the {} of {name} began.",
            verb.name()
        ));
    }
    acted.map_err(|failure| explain(change, verb, name, failure))?;
    if !change.undoing {
        crashed(verb, before, members).for_each(|unit| systemd::forgive(unit.id()));
    }
    if verb == ServiceVerb::Stop {
        let triggered = before.related(&["Triggers"]);
        for task in members
            .units()
            .filter(|unit| unit.only_runs_once() && triggered.contains(unit.id()))
        {
            change.report_kept(&format!(
                "whatever {} has done, if {name} has started it",
                task.id()
            ));
        }
    }
    if verb == ServiceVerb::Stop && before.starts_a_service_for_each_connection() {
        name_open_connections(change, name)?;
    }
    if is_reversible {
        change.took_effect();
    }
    Ok(())
}

/// Each runs on without its socket, and may be somebody's ssh session.
fn name_open_connections(change: &mut ChangeRun<'_>, socket: &str) -> Result<(), Problem> {
    let instance = format!("{}@", socket.trim_end_matches(".socket"));
    let open: Vec<String> = inventory::active_units()?
        .into_iter()
        .filter(|unit| unit.starts_with(&instance))
        .collect();
    if !open.is_empty() {
        change.report_kept(&format!(
            "the connections that {socket} had accepted: {}",
            open.join(", ")
        ));
    }
    Ok(())
}

/// A socket cannot start while its service runs, so that stops meanwhile. Only an undo gets here
/// with one in the way.
fn order_past_own_service(verb: ServiceVerb, unit: &Unit) -> Result<(), Problem> {
    let Some(service) = obstacles::service_in_the_way(verb, unit)? else {
        return systemd::order(verb, unit.id());
    };
    systemd::order(ServiceVerb::Stop, &service)?;
    let ordered = systemd::order(verb, unit.id());
    systemd::order(ServiceVerb::Start, &service).and(ordered)
}

/// Shows the last words of the unit that failed, which may be a member of the one that was named.
fn explain(
    change: &mut ChangeRun<'_>,
    verb: ServiceVerb,
    name: &str,
    Failure { unit, detail }: Failure,
) -> Problem {
    let log: Vec<String> = journal::last_of(&unit, LOG_LINES)
        .iter()
        .map(|entry| format!("{}: {}", entry.source, entry.message))
        .collect();
    change.show_error_output(&log.join("\n"));
    let now = Unit::read(&unit).ok();
    let state = now
        .as_ref()
        .map_or_else(|| "in an unknown state".to_owned(), Unit::run_state);
    let is_daemonless = detail.is_empty() && now.as_ref().is_some_and(Unit::has_lost_daemon);
    let detail = if is_daemonless {
        "if it is meant to have none, use a `run` step".to_owned()
    } else {
        detail
    };
    let subject = if unit == name {
        "it".to_owned()
    } else {
        format!("{unit}, which belongs to it,")
    };
    let detail = if detail.is_empty() {
        detail
    } else {
        format!(": {detail}")
    };
    Problem::new(
        ErrorCode::ServiceFailed,
        format!(
            "the {} of {name} failed, and {subject} is {state}{detail}",
            verb.name()
        ),
    )
}

/// A check may well be `nginx -s reload`. An undo would then put the file back and leave the server
/// running on the other.
pub(super) fn prepare_reloads(change: &mut ChangeRun<'_>) {
    for Inverse { entry, action, .. } in change.record.inverses.clone() {
        let UndoAction::Restore(Goal::Path(goal)) = action else {
            continue;
        };
        let unit = validators::reader_of(&goal.path)
            .and_then(|name| Unit::read(&name).ok())
            .filter(Unit::is_running);
        let is_reloaded = |name: &str| {
            change
                .record
                .inverses
                .iter()
                .any(|other| matches!(&other.action, UndoAction::Repeat(Goal::Service(goal)) if goal.unit == name))
        };
        if let Some(unit) = unit.filter(|unit| !is_reloaded(unit.id())) {
            let reload = ServiceGoal::undoing(unit.id(), ServiceVerb::Reload);
            change.record.inverses.push(Inverse {
                entry,
                action: UndoAction::Repeat(Goal::Service(reload)),
                spent: false,
            });
        }
    }
}
