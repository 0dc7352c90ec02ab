//! What would make systemd refuse an action on a service, found without trying it.

use std::collections::BTreeSet;

use drover_ops::change::ServiceVerb;
use drover_proto::{ErrorCode, v1::Problem};
use nix::{
    sys::statvfs::{FsFlags, statvfs},
    unistd::geteuid,
};

use super::Members;
use crate::system::{
    proc::user_name,
    program::is_installed,
    systemd::{UNITS, Unit},
};

/// Returns what the preview should add. An undo tries whatever has a chance.
pub(super) fn check(
    verb: ServiceVerb,
    unit: &Unit,
    members: &Members,
    is_undo: bool,
) -> Result<Vec<String>, Problem> {
    let mut notes = Vec::new();
    if !geteuid().is_root() {
        let user = user_name(geteuid().as_raw());
        // What polkit would answer for one unit cannot be asked without root.
        if !is_installed("pkcheck") {
            let why = format!(
                "the agent runs as {user}, not as root, so systemd will not let it {} {}",
                verb.name(),
                unit.id()
            );
            return Err(Problem::new(ErrorCode::PermissionDenied, why));
        }
        notes.push(format!(
            "the agent runs as {user}, so this works only if a polkit rule allows it"
        ));
    }
    if let Some(why) = why_unusable(verb, unit)? {
        return Err(Problem::new(
            ErrorCode::ServiceUnusable,
            format!("{} {why}", unit.id()),
        ));
    }
    let has_only_stopped_members = unit.is_one_shot()
        && members.iter().any(|member| member.is_reloaded)
        && !members.units().any(Unit::is_running);
    if verb == ServiceVerb::Reload && (!unit.is_running() || has_only_stopped_members && !is_undo) {
        let why = format!(
            "{} is not running, so it cannot reload; start it instead",
            unit.id()
        );
        return Err(Problem::new(ErrorCode::ServiceRefused, why));
    }
    if !is_undo && let Some(service) = service_in_the_way(verb, unit)? {
        let why = format!(
            "systemd cannot start {} while {service} runs; stop that in an earlier step",
            unit.id()
        );
        return Err(Problem::new(ErrorCode::ServiceRefused, why));
    }
    if verb == ServiceVerb::Stop {
        for trigger in unit.related(&["TriggeredBy"]) {
            if Unit::read(&trigger)?.is_running() {
                notes.push(format!(
                    "{trigger} will start it again when it is next needed"
                ));
            }
        }
    }
    Ok(notes)
}

/// A restart would stop the socket and only then find this out, unless it takes the service along.
pub(super) fn service_in_the_way(
    verb: ServiceVerb,
    unit: &Unit,
) -> Result<Option<String>, Problem> {
    let restarted = match verb {
        _ if !unit.is_shared_socket() => return Ok(None),
        ServiceVerb::Start if !unit.is_running() => BTreeSet::new(),
        ServiceVerb::Restart => unit.related(&["RequiredBy", "BoundBy", "ConsistsOf"]),
        _ => return Ok(None),
    };
    for name in unit.related(&["Triggers"]).difference(&restarted) {
        if Unit::read(name)?.is_running() {
            return Ok(Some(name.clone()));
        }
    }
    Ok(None)
}

/// What no action on another service can cure.
fn why_unusable(verb: ServiceVerb, unit: &Unit) -> Result<Option<String>, Problem> {
    let sets_boot_state = matches!(verb, ServiceVerb::Enable | ServiceVerb::Disable);
    let why = match verb {
        _ if unit.refuses(verb) => format!(
            "refuses a manual {}; act on the unit that needs it",
            verb.name()
        ),
        ServiceVerb::Stop => return Ok(None),
        _ if unit.is_masked() => "is masked; unmask it with a command first".to_owned(),
        ServiceVerb::Enable
            if matches!(
                unit.boot_state(),
                "static" | "transient" | "generated" | "indirect"
            ) =>
        {
            "cannot be enabled, since it names nothing that wants it".to_owned()
        }
        // The links are made by systemd itself, whose mounts need not be the agent's.
        _ if sets_boot_state && is_read_only(&format!("/proc/1/root{UNITS}")) => {
            format!(
                "cannot be {}d, since {UNITS} is mounted read-only",
                verb.name()
            )
        }
        // What systemd says of a unit whose file has changed is out of date.
        _ if sets_boot_state || unit.is_stale() => return Ok(None),
        ServiceVerb::Reload if unit.is_running() && !unit.can_reload() => {
            "has no way to reload; restart it instead".to_owned()
        }
        ServiceVerb::Reload => return Ok(None),
        _ => return why_it_cannot_start(unit),
    };
    Ok(Some(why))
}

fn why_it_cannot_start(unit: &Unit) -> Result<Option<String>, Problem> {
    if let Some(error) = unit.load_error() {
        return Ok(Some(format!(
            "cannot be loaded ({error}); `systemd-analyze verify {}` says why",
            unit.id()
        )));
    }
    for name in unit.related(&["Requires"]) {
        let required = Unit::read(&name)?;
        if !required.is_running()
            && !required.is_stale()
            && (!required.exists() || required.is_masked())
        {
            let state = if required.exists() {
                "is masked"
            } else {
                "does not exist"
            };
            return Ok(Some(format!("requires {name}, which {state}")));
        }
    }
    Ok(None)
}

fn is_read_only(folder: &str) -> bool {
    statvfs(folder).is_ok_and(|found| found.flags().contains(FsFlags::ST_RDONLY))
}

/// A static unit is not enabled, and yet it starts with whichever unit wants it.
pub(super) fn check_reached(verb: ServiceVerb, unit: &Unit, is_undo: bool) -> Result<(), Problem> {
    if verb == ServiceVerb::Disable
        && !is_undo
        && unit.boot_state() == "static"
        && let Some(other) = unit.related(&["WantedBy", "RequiredBy"]).first()
    {
        let why = format!(
            "{} cannot be disabled, since it starts with {other}; mask it with a command",
            unit.id()
        );
        return Err(Problem::new(ErrorCode::ServiceUnusable, why));
    }
    Ok(())
}
