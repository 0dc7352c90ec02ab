//! Runs `systemctl`.

use std::{collections::BTreeSet, path::Path};

use drover_proto::{ErrorCode, v1::Problem};

use crate::program::Program;

/// Where an admin's own units are.
pub(crate) const UNITS: &str = "/etc/systemd/system";

pub(crate) struct Systemd;

pub(crate) fn is_booted() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

pub(crate) fn require_booted() -> Result<(), Problem> {
    if !is_booted() {
        return Err(Problem::new(
            ErrorCode::Unsupported,
            "systemd does not run this node; use a command instead",
        ));
    }
    Ok(())
}

pub(crate) fn systemctl<'a>(arguments: &[&str]) -> Program<'a> {
    Program::new(
        "systemctl",
        ["--no-pager", "--no-ask-password"].iter().chain(arguments),
    )
}

/// Lists the names of the units that pass these filters.
pub(crate) fn list_units(filters: &[&str]) -> Result<BTreeSet<String>, Problem> {
    let arguments = [
        &["list-units"],
        filters,
        &["--plain", "--no-legend", "--full"],
    ]
    .concat();
    let listed = systemctl(&arguments).output()?;
    Ok(listed
        .lines()
        .filter_map(|line| line.split_whitespace().next())
        .map(str::to_owned)
        .collect())
}
