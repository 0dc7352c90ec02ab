//! The classes of work that roles allow, and which of them a job contains.

use drover_proto::v1::{Kind, PermissionClass};
use serde_json::Value;

use crate::{
    change,
    change::placeholders::Placeholder,
    operations::{
        Call, Params, browser,
        browser::secrets,
        command::RUN,
        look::{DRIFT, LOOK},
        streams::{DOWNLOAD, FORWARD, LISTEN, SHELL, UPLOAD},
    },
};

/// The browser methods that reach what signs a person in to a site, or that run scripts, which can.
const REACH_COOKIES: &[&str] = &[
    "evaluate",
    "get-cookies",
    "set-cookie",
    "set-cookies",
    "delete-cookies",
    "clear-cookies",
    "copy-cookies",
    "save-session",
    "load-session",
    "get-storage",
    "set-storage",
    "clear-storage",
    "get-clipboard",
    "delete-partition",
    "network-detail",
    "network-select",
    "network-current",
    "get-websocket-messages",
    "set-request-interception",
    "get-script-status",
    "get-script-artifact",
    // These choose where pages are sent.
    "ai-load",
    "ai-endpoint-save",
    "ai-endpoint-remove",
];

/// One right that a job needs on each of its nodes. The tags are a stored format.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, prost::Message)]
pub struct Permission {
    #[prost(enumeration = "PermissionClass", tag = "1")]
    pub class: i32,
    /// For a class that [`PermissionClass::has_user`]: the system user, or empty for the agent's
    /// own.
    #[prost(string, tag = "2")]
    pub user: String,
    /// It could do whatever a change could, so a policy on changes covers it.
    #[prost(bool, tag = "3")]
    pub controls: bool,
}

impl Permission {
    pub fn of(class: PermissionClass) -> Self {
        Self {
            class: class.into(),
            ..Self::default()
        }
    }

    pub fn controlling(class: PermissionClass, user: &str) -> Self {
        Self {
            user: user.to_owned(),
            controls: true,
            ..Self::of(class)
        }
    }

    /// Such as `shell as deploy`.
    pub fn describe(&self) -> String {
        match self.user.as_str() {
            "" => self.class().name(),
            user => format!("{} as {user:.80}", self.class().name()),
        }
    }
}

/// All that a call needs, but for what a `revert` step takes back, which only history knows.
pub fn needs(call: &Call) -> Vec<Permission> {
    let user = text(&call.params, "user");
    let mut needs = match call.operation.name {
        name if [FORWARD.name, LISTEN.name].contains(&name) => {
            vec![Permission::of(PermissionClass::Forward)]
        }
        _ if call.operation.kind == Kind::Device => of_browser_call(call),
        _ if call.is_change() => of_change(&call.params),
        name if [LOOK.name, DRIFT.name].contains(&name) => {
            vec![Permission::of(PermissionClass::Look)]
        }
        name if name == SHELL.name => vec![Permission::controlling(PermissionClass::Shell, user)],
        name if name == UPLOAD.name => vec![Permission::controlling(PermissionClass::Copy, user)],
        name if name == DOWNLOAD.name => vec![Permission {
            user: user.to_owned(),
            ..Permission::of(PermissionClass::Copy)
        }],
        _ => vec![Permission::controlling(PermissionClass::Command, user)],
    };
    if call.operation.name == RUN.name && !secrets::wanted(call).is_empty() {
        needs.push(Permission::of(PermissionClass::Secrets));
    }
    // Only some of a machine's users may read its journal, so no part of `logs` is public.
    if call.operation.name == LOOK.name
        && (call.flag("private") || text(&call.params, "at") == "logs")
    {
        needs.push(Permission::of(PermissionClass::LookPrivate));
    }
    needs.extend(
        call.flag("allow_protected")
            .then(|| Permission::of(PermissionClass::Protected)),
    );
    needs.sort();
    needs.dedup();
    needs
}

/// Whether its result could show something that only some of a node's users may read.
pub fn could_show_private(call: &Call) -> bool {
    if call.is_change() {
        let shows_no_file = ["service", "package", "database", "run", "reboot", "upgrade"];
        return steps(&call.params, "steps")
            .any(|step| !shows_no_file.contains(&text(step, "step")));
    }
    if call.operation.name != LOOK.name {
        return call.operation.name == DRIFT.name;
    }
    match text(&call.params, "at") {
        "file" | "folder" | "backups" | "logs" => true,
        // One service comes with its newest log entries.
        "services" => call.params.contains_key("argument"),
        _ => false,
    }
}

/// Whether its submitter stays joined to it, and so must keep the right to it for as long as it
/// runs.
pub fn is_interactive(call: &Call) -> bool {
    call.flag("raw") || call.is_stream()
}

/// The jobs that a change takes back.
pub fn reverted_jobs(call: &Call) -> impl Iterator<Item = &str> {
    steps(&call.params, "steps")
        .filter(|step| text(step, "step") == "revert")
        .map(|step| text(step, "job"))
}

fn of_change(params: &Params) -> Vec<Permission> {
    let mut needs = vec![Permission::controlling(PermissionClass::Change, "")];
    needs.extend(
        params
            .contains_key("check")
            .then(|| Permission::controlling(PermissionClass::Command, "")),
    );
    needs.extend(
        params
            .contains_key("generate")
            .then(|| Permission::of(PermissionClass::Secrets)),
    );
    for step in steps(params, "steps") {
        if text(step, "step") == "run" {
            needs.push(Permission::controlling(
                PermissionClass::Command,
                text(step, "user"),
            ));
        }
        if !["", "none"].contains(&text(step, "validate")) {
            needs.push(Permission::controlling(PermissionClass::Command, ""));
        }
        if change::placeholders_of(step)
            .iter()
            .any(|placeholder| matches!(placeholder, Placeholder::Secret(_)))
        {
            needs.push(Permission::of(PermissionClass::Secrets));
        }
    }
    needs
}

fn of_browser_call(call: &Call) -> Vec<Permission> {
    let mut needs = vec![Permission::of(if call.mutates() {
        PermissionClass::PageAct
    } else {
        PermissionClass::PageRead
    })];
    if reaches_cookies(call.operation.name, &call.params) {
        needs.push(Permission::of(PermissionClass::PageCookies));
    }
    if secrets::wanted(call)
        .keys()
        .any(|name| !name.starts_with(secrets::FOR_ONE_JOB))
    {
        needs.push(Permission::of(PermissionClass::Secrets));
    }
    needs
}

fn reaches_cookies(method: &str, params: &Params) -> bool {
    let is_script = method == "play-script" && !params.contains_key("version");
    let in_step = |step: &Params| match text(step, "action") {
        "wait" | "commentary" => false,
        action => browser::find(action).is_none() || reaches_cookies(action, step),
    };
    REACH_COOKIES.contains(&method)
        || params
            .keys()
            .any(|name| name.to_ascii_lowercase().ends_with("expression"))
        || is_script && steps(params, "actions").any(in_step)
}

fn text<'a>(params: &'a Params, name: &str) -> &'a str {
    params.get(name).and_then(Value::as_str).unwrap_or_default()
}

fn steps<'a>(params: &'a Params, name: &str) -> impl Iterator<Item = &'a Params> + use<'a> {
    params
        .get(name)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_object)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn needed(name: &str, params: Value) -> String {
        let call = Call::new(name, params.as_object().unwrap().clone()).unwrap();
        needs(&call)
            .iter()
            .map(Permission::describe)
            .collect::<Vec<_>>()
            .join(", ")
    }

    #[test]
    fn a_change_needs_every_class_that_it_contains() {
        let write = json!({"step": "write", "path": "/a", "content": ""});
        for (change, expected) in [
            (json!({"steps": [write]}), "change"),
            (
                json!({"steps": [write], "check": "true"}),
                "change, command",
            ),
            (
                json!({"steps": [write], "generate": ["a"]}),
                "change, secrets",
            ),
            (
                json!({"steps": [write, {"step": "run", "command": "id", "user": "app"}]}),
                "change, command as app",
            ),
            (
                json!({"steps": [{"step": "remove", "path": "/a", "validate": "id"}]}),
                "change, command",
            ),
            (
                json!({"steps": [{"step": "remove", "path": "/a", "validate": "none"}]}),
                "change",
            ),
            (
                json!({"steps": [{"step": "write", "path": "/a", "content": "{{secret:a}}"}]}),
                "change, secrets",
            ),
        ] {
            assert_eq!(needed("change", change.clone()), expected, "{change}");
        }
    }

    #[test]
    fn a_script_cannot_be_hidden_in_another_method() {
        let script = |step: Value| json!({"actions": [{"action": "wait", "ms": 1}, step]});
        for (name, params, expected) in [
            ("screenshot", json!({}), "page-read"),
            ("forward", json!({}), "page-act"),
            ("get-cookies", json!({}), "page-read, page-cookies"),
            (
                "fill",
                json!({"selector": "a", "value": "{{secret:a}}"}),
                "page-act, secrets",
            ),
            (
                "coordinate-diagnostics",
                json!({"setupExpression": "1"}),
                "page-act, page-cookies",
            ),
            ("play-script", script(json!({"action": "back"})), "page-act"),
            (
                "play-script",
                script(json!({"action": "evaluate", "script": "1"})),
                "page-act, page-cookies",
            ),
            (
                "play-script",
                script(json!({"action": "unheard-of"})),
                "page-act, page-cookies",
            ),
        ] {
            assert_eq!(needed(name, params), expected, "{name}");
        }
    }

    #[test]
    fn every_method_that_is_said_to_reach_cookies_exists() {
        assert_eq!(
            REACH_COOKIES
                .iter()
                .find(|name| browser::find(name).is_none()),
            None
        );
    }
}
