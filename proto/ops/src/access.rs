//! The classes of work that roles allow, and which of them a job contains.

use drover_proto::v1::PermissionClass;

use crate::{
    change::{StepType, steps::Revert},
    operations::{Call, ParamsExt, browser::secrets},
};

/// One right that a job needs on each of its nodes. The tags are a stored format.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, prost::Message)]
pub struct Permission {
    #[prost(enumeration = "PermissionClass", tag = "1")]
    pub class: i32,
    /// For a class that [`PermissionClass::has_user`], this is the system user. Empty means the
    /// agent's own.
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

    /// Names it for people, as in `shell as deploy`.
    pub fn describe(&self) -> String {
        match self.user.as_str() {
            "" => self.class().name(),
            user => format!("{} as {user:.80}", self.class().name()),
        }
    }
}

/// All that a call needs, but for what a `revert` step takes back, which only history knows.
pub fn needs(call: &Call) -> Vec<Permission> {
    let mut needs = (call.operation.permissions)(&call.params);
    if secrets::needs_vault(call) {
        needs.push(Permission::of(PermissionClass::Secrets));
    }
    needs.sort();
    needs.dedup();
    needs
}

/// Whether its result could show something that only some of a node's users may read.
pub fn could_show_private(call: &Call) -> bool {
    (call.operation.could_show_private)(&call.params)
}

/// Whether its submitter stays joined to it, and so must keep the right to it for as long as it
/// runs.
pub fn is_interactive(call: &Call) -> bool {
    call.flag("raw") || call.is_stream()
}

/// The jobs that a change takes back.
pub fn reverted_jobs(call: &Call) -> impl Iterator<Item = &str> {
    call.params
        .objects("steps")
        .filter(|step| step.text("step") == Revert::NAME)
        .map(|step| step.text("job"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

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
}
