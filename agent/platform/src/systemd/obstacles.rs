//! What would make systemd refuse an action on a unit, found without trying it.

use drover_ops::change::ServiceVerb;
use drover_proto::{ErrorCode, v1::Problem};

use super::{systemctl::UNITS, unit};
use crate::{linux::files::is_mounted_read_only, program::is_installed, services::Service, users};

/// May return a note for the preview.
pub(crate) fn check(verb: ServiceVerb, unit: &Service) -> Result<Option<String>, Problem> {
    let note = check_permission(verb, unit)?;
    if let Some(why) = why_unusable(verb, unit)? {
        return Err(Problem::new(
            ErrorCode::ServiceUnusable,
            format!("{} {why}", unit.name),
        ));
    }
    Ok(note)
}

fn check_permission(verb: ServiceVerb, unit: &Service) -> Result<Option<String>, Problem> {
    if users::is_root() {
        return Ok(None);
    }
    let user = users::own_user_name();
    if !is_installed("pkcheck") {
        let why = format!(
            "the agent runs as {user}, not as root, so systemd will not let it {} {}",
            verb.name(),
            unit.name
        );
        return Err(Problem::new(ErrorCode::PermissionDenied, why));
    }
    // What polkit would answer for one unit cannot be asked without root.
    Ok(Some(format!(
        "the agent runs as {user}, so this works only if a polkit rule allows it"
    )))
}

/// Finds what no action on another service can cure.
fn why_unusable(verb: ServiceVerb, unit: &Service) -> Result<Option<String>, Problem> {
    let sets_boot_state = matches!(verb, ServiceVerb::Enable | ServiceVerb::Disable);
    let why = match verb {
        _ if unit.refuses(verb) => format!(
            "refuses a manual {}; act on the unit that needs it",
            verb.name()
        ),
        ServiceVerb::Stop => return Ok(None),
        _ if unit.is_masked => "is masked; unmask it with a command first".to_owned(),
        ServiceVerb::Enable
            if matches!(
                unit.boot_state.as_str(),
                "static" | "transient" | "generated" | "indirect"
            ) =>
        {
            "cannot be enabled, since it names nothing that wants it".to_owned()
        }
        // The links are made by systemd itself, whose mounts need not be the agent's.
        _ if sets_boot_state && is_mounted_read_only(format!("/proc/1/root{UNITS}").as_ref()) => {
            format!(
                "cannot be {}d, since {UNITS} is mounted read-only",
                verb.name()
            )
        }
        // What systemd says of a unit whose file has changed is out of date.
        _ if sets_boot_state || unit.is_stale => return Ok(None),
        ServiceVerb::Reload if unit.is_running() && !unit.can_reload => {
            "has no way to reload; restart it instead".to_owned()
        }
        ServiceVerb::Reload => return Ok(None),
        _ => return why_it_cannot_start(unit),
    };
    Ok(Some(why))
}

fn why_it_cannot_start(unit: &Service) -> Result<Option<String>, Problem> {
    if let Some(error) = &unit.load_error {
        return Ok(Some(format!(
            "cannot be loaded ({error}); `systemd-analyze verify {}` says why",
            unit.name
        )));
    }
    for name in &unit.relations.requires {
        let required = unit::read(name)?;
        if !required.is_running() && !required.is_stale && (!required.exists || required.is_masked)
        {
            let state = if required.exists {
                "is masked"
            } else {
                "does not exist"
            };
            return Ok(Some(format!("requires {name}, which {state}")));
        }
    }
    Ok(None)
}
