//! Revisions of an agent's behaviour.
//!
//! An agent refuses an operation or a parameter that it does not know. That does not help when a
//! newer agent does the same job more safely. So each agent states its revision, and the relay
//! refuses a job on every node whose revision is lower than [`needed`] says.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{
    access, credential_files,
    operations::{
        Call,
        browser::{sandbox, secrets},
        command::RUN,
        look::LOOK,
    },
};

/// The revision of this build. Raise it with each release that adds a safeguard which [`needed`]
/// asks for.
pub const CURRENT: u32 = 1;

/// The starts of paths whose files an agent of revision 0 does not validate, or does not load again
/// in an undo.
const DELICATE_PATHS: [&str; 16] = [
    "/etc/NetworkManager/",
    "/etc/cron",
    "/etc/firewalld/",
    "/etc/haproxy/",
    "/etc/iptables/",
    "/etc/logrotate.",
    "/etc/netplan/",
    "/etc/network/",
    "/etc/nftables",
    "/etc/php/",
    "/etc/postgresql/",
    "/etc/ssh/",
    "/etc/sudoers",
    "/etc/systemd/",
    "/etc/ufw/",
    "/var/spool/cron/",
];

/// The lowest revision that may be sent the call. `public_only` says that the job may show only
/// what every user of a node may read.
///
/// A plain command and an upgrade must need 0, or there would be no way to repair an old agent.
pub fn needed(call: &Call, public_only: bool) -> u32 {
    if public_only && access::could_show_private(call) {
        return 1;
    }
    // An older agent would give the command the placeholder itself.
    if call.operation.name == RUN.name && !secrets::wanted(call).is_empty() {
        return 1;
    }
    if looks_at_drovers_own_file(call) {
        return 1;
    }
    if clicks_by_text(call) {
        return 1;
    }
    if call.is_change() && !steps_of(call).all(is_safe_on_first_agent) {
        return 1;
    }
    0
}

/// The same for a call in a model's own tabs. An agent of revision 0 takes only those that stay
/// inside them.
pub fn needed_in_sandbox(call: &Call) -> u32 {
    (!sandbox::holds(call) || clicks_by_text(call)).into()
}

fn steps_of(call: &Call) -> impl Iterator<Item = &Value> {
    call.params
        .get("steps")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
}

/// An agent of revision 0 undoes an install by purging, and a database by dropping it whole. It
/// takes a service for good while a unit that belongs to it has failed. A `revert` or a `put_back`
/// can come to any of those.
fn is_safe_on_first_agent(step: &Value) -> bool {
    let path = Path::new(step["path"].as_str().unwrap_or_default());
    match step["step"].as_str().unwrap_or_default() {
        "run" | "reboot" | "upgrade" | "accept" => true,
        "write" | "edit" | "append" | "permissions" | "folder" | "link" | "remove" | "restore" => {
            // This drops doubled slashes and dots.
            let path: PathBuf = path.components().collect();
            !DELICATE_PATHS
                .iter()
                .any(|start| path.to_string_lossy().starts_with(start))
        }
        _ => false,
    }
}

/// A device of revision 0 clicks the first text that holds the words, so "Book 1" can click "Book
/// 10".
fn clicks_by_text(call: &Call) -> bool {
    let could_be_text = |selector: Option<&Value>| {
        let selector = selector.and_then(Value::as_str).unwrap_or_default();
        let names_id_or_class = selector
            .as_bytes()
            .windows(2)
            .any(|it| b"#.".contains(&it[0]) && it[1].is_ascii_alphabetic());
        !(selector.is_empty() || names_id_or_class || selector.contains(['[', '>']))
    };
    let mut actions = call
        .params
        .get("actions")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    (call.operation.name == "click" && could_be_text(call.params.get("selector")))
        || actions
            .any(|action| action["action"] == "click" && could_be_text(action.get("selector")))
}

/// An agent of revision 0 guards only its own home.
fn looks_at_drovers_own_file(call: &Call) -> bool {
    let path = call
        .params
        .get("argument")
        .and_then(Value::as_str)
        .unwrap_or_default();
    call.operation.name == LOOK.name && credential_files::has_credentials_name(Path::new(path))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_old_agent_is_sent_only_what_it_can_do_safely() {
        let write = json!({"steps": [{"step": "write", "path": "/a", "content": ""}]});
        for (name, params, public_only, expected) in [
            ("run", json!({"argv": ["id"]}), true, 0),
            ("change", json!({"steps": [{"step": "upgrade"}]}), true, 0),
            ("look", json!({"at": "system"}), true, 0),
            ("look", json!({"at": "file", "argument": "/a"}), false, 0),
            ("look", json!({"at": "file", "argument": "/a"}), true, 1),
            (
                "look",
                json!({"at": "file", "argument": "/a/relay/initial-password"}),
                false,
                1,
            ),
            (
                "run",
                json!({"argv": ["id"], "env": ["A={{secret:a}}"]}),
                true,
                1,
            ),
            ("drift", json!({}), true, 1),
            ("change", write, true, 1),
            ("click", json!({"selector": "li.book > a"}), false, 0),
            ("click", json!({"selector": "Book #1."}), false, 1),
            (
                "play-script",
                json!({"actions": [{"action": "click", "selector": "#go"}]}),
                false,
                0,
            ),
            (
                "play-script",
                json!({"actions": [{"action": "click", "selector": "Book 1"}]}),
                false,
                1,
            ),
        ] {
            let call = Call::new(name, params.as_object().unwrap().clone()).unwrap();
            assert_eq!(needed(&call, public_only), expected, "{name} {params}");
        }
    }

    #[test]
    fn one_step_that_an_old_agent_could_do_harm_with_keeps_the_whole_change_from_it() {
        let write = |path: &str| json!({"step": "write", "path": path, "content": ""});
        for (step, expected) in [
            (write("/etc/motd"), 0),
            (json!({"step": "run", "command": "id"}), 0),
            (json!({"step": "restore", "path": "/etc/motd"}), 0),
            (write("/etc//nftables.conf"), 1),
            (write("/etc/cron.d/job"), 1),
            (json!({"step": "package", "packages": ["postgresql"]}), 1),
            (
                json!({"step": "package", "action": "upgrade", "all": true}),
                1,
            ),
            (
                json!({"step": "service", "service": "postgresql", "action": "restart"}),
                1,
            ),
            (
                json!({"step": "database", "database": "a", "user": "a", "password": "{{secret:a}}"}),
                1,
            ),
            (json!({"step": "revert", "job": "j_4x9k2m7qv1tb"}), 1),
            (json!({"step": "put_back"}), 1),
        ] {
            let params = json!({"steps": [write("/a"), step]});
            let call = Call::new("change", params.as_object().unwrap().clone()).unwrap();
            assert_eq!(needed(&call, false), expected, "{step}");
        }
    }
}
