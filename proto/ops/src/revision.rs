//! Revisions of an agent's behaviour.
//!
//! An agent refuses an operation or a parameter that it does not know. That does not help when a
//! newer agent does the same job more safely. So each agent states its revision, and the relay
//! refuses a job on every node whose revision is lower than [`needed`] says.

use std::path::{Path, PathBuf};

use crate::{
    access,
    operations::{Call, Params, ParamsExt, Revision, browser::sandbox},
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
    call.operation.revision.needed(&call.params)
}

/// The same for a call in a model's own tabs. An agent of revision 0 takes only those that stay
/// inside them.
pub fn needed_in_sandbox(call: &Call) -> u32 {
    if !sandbox::stays_in_own_tabs(call) {
        return 1;
    }
    call.operation.revision.needed(&call.params)
}

impl Revision {
    pub(crate) fn needed(self, params: &Params) -> u32 {
        match self {
            Self::Any => 0,
            Self::One => 1,
            Self::OneIf(applies) => applies(params).into(),
        }
    }
}

/// Whether a step's `path` is among the [`DELICATE_PATHS`].
pub(crate) fn has_delicate_path(step: &Params) -> bool {
    // This drops doubled slashes and dots.
    let path: PathBuf = Path::new(step.text("path")).components().collect();
    let path = path.to_string_lossy();
    DELICATE_PATHS.iter().any(|start| path.starts_with(start))
}

/// Whether a click's `selector` could be text. A device of revision 0 clicks the first text that
/// holds the words, so "Book 1" can click "Book 10".
pub(crate) fn clicks_by_text(click: &Params) -> bool {
    let selector = click.text("selector");
    let names_id_or_class = selector
        .as_bytes()
        .windows(2)
        .any(|pair| b"#.".contains(&pair[0]) && pair[1].is_ascii_alphabetic());
    !(selector.is_empty() || names_id_or_class || selector.contains(['[', '>']))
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
