//! Services under OpenRC, which can be looked at but not changed.

use std::path::Path;

use drover_proto::{ErrorCode, v1::Problem};
use serde_json::{Value, json};

use super::program::Program;

pub(crate) fn is_present() -> bool {
    !super::systemd::is_present() && Path::new("/run/openrc").is_dir()
}

/// Each line is a name, and a state in brackets.
pub(crate) fn list_services() -> Result<Vec<Value>, Problem> {
    // It exits with a failure if a service has crashed.
    let listed = Program::new("rc-status", ["--nocolor", "--servicelist"]).run()?;
    let service = |line: &str| {
        let (name, state) = line.split_once('[')?;
        let state = state.split([' ', ']']).find(|word| !word.is_empty())?;
        Some(
            json!({"name": name.trim(), "active": if state == "started" { "active" } else { "inactive" }, "state": state}),
        )
    };
    let rows: Vec<Value> = listed.stdout.lines().filter_map(service).collect();
    if rows.is_empty() && !listed.status.success() {
        return Err(Problem::new(
            ErrorCode::ProgramFailed,
            format!("rc-status: {}", listed.error_summary()),
        ));
    }
    Ok(rows)
}
