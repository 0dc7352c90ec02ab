//! People: managing them, and the ways in which they sign in.

mod built_in;
mod contexts;
mod oidc;
mod own_devices;
mod uoa;

use std::fs;

use serde_json::Value;

use crate::harness::{Fleet, until};

/// Waits for an entry in the audit log that, as `ACTOR ACTION SUBJECT DETAIL`, fits an SQL pattern.
#[track_caller]
fn audited(fleet: &Fleet, pattern: &str) {
    let select = "SELECT actor FROM audit WHERE actor || ' ' || action || ' ' || subject || ' ' \
                  || detail LIKE $1";
    until(&format!("the audit log has {pattern:?}"), || {
        !fleet.query(select, &[pattern]).is_empty()
    });
}

/// As `drover people` lists them; null if it does not.
fn person(fleet: &Fleet, name: &str) -> Value {
    let listed = fleet.drover(&["--json", "people"]).exits(0).json();
    listed["people"]
        .as_array()
        .unwrap()
        .iter()
        .find(|person| person["name"] == name)
        .cloned()
        .unwrap_or_default()
}

/// Makes the home's next command refresh.
fn expire(fleet: &Fleet, home: &str) {
    let file = format!("{home}/sign-ins.json");
    let mut stored: Value = fleet.read(&file).parse().unwrap();
    stored["relays"][fleet.url()]["tokens"]["expires_at_ms"] = 0.into();
    fs::write(fleet.path(&file), stored.to_string()).unwrap();
}
