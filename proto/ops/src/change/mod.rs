//! The operation that changes a server in typed steps, each of which is previewed, checked and
//! undone.

mod account;
mod action;
mod checks;
mod kinds;
pub mod placeholders;
pub mod steps;

use std::{collections::BTreeSet, time::Duration};

pub use account::{Account, Entry, Sighting, State};
// TEMPORARY
pub use action::Action;
pub use checks::parse_mode;
use drover_proto::{
    ErrorCode,
    limits::DEFAULT_REVERT_AFTER,
    time::parse_duration,
    v1::{Kind, PermissionClass, Problem},
};
pub use kinds::{COMMON_FIELDS, StepKind, StepType, headline};
use placeholders::Placeholder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use steps::{Ownership, PackageVerb, Run, STEP_KINDS, ServiceVerb, Step};

use crate::{
    access::Permission,
    operations::{
        Call, Effect, Hidden, ModelScope, Operation, OperationType, Params, ParamsExt, Revision,
        Summary, entry,
    },
    selector::Selector,
};

pub const MAX_STEPS: usize = 200;
/// Any less, and a link that is merely slow would undo good changes.
const MIN_REVERT_AFTER: Duration = Duration::from_secs(5);
const MAX_REVERT_AFTER: Duration = Duration::from_secs(3600);

pub static CHANGE: Operation = entry!(Change);

/// Steps stay JSON until a node has filled in their placeholders.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["steps"]))]
pub struct Change {
    /// What to do, in order
    #[schemars(extend("format" = "steps"))]
    pub steps: Vec<Params>,
    /// What to call the change in listings
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Run this command on each changed node, and undo the node if it fails
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// Load this page on devices for each changed node, and undo the node if that fails; {node} and
    /// {LABEL} are filled in
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify_url: Option<String>,
    /// Text that the page must show
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify_text: Option<String>,
    /// The devices that load the page; one that is ready unless given
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify_from: Option<String>,
    /// When the rollout halts, also undo the nodes changed before, last first
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rollback: bool,
    /// Undo a protected change or an upgrade unless the node opens a new link within this long; 60s
    /// unless given
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "duration"))]
    pub revert_after: Option<String>,
    /// Secrets to make up for each node that has none of that name
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub generate: Vec<String>,
}

impl OperationType for Change {
    const NAME: &str = "change";
    const HELP: &str = "Preview typed steps on servers and, once that is approved, roll them out";
    const KIND: Kind = Kind::Server;
    const EFFECT: Effect = Effect::Mutates;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    // Its steps hold placeholders only, which each node fills in.
    const HIDES: &[Hidden] = &[];
    const SUMMARY: Summary = Summary::Text(summary);
    const REVISION: Revision = Revision::OneIf(|params| {
        params
            .objects("steps")
            .any(|step| kinds::revision(step) > 0)
    });
    const CARRIES_FILES: bool = true;

    fn permissions(params: &Params) -> Vec<Permission> {
        let mut permissions = vec![Permission::controlling(PermissionClass::Change, "")];
        if params.contains_key("check") {
            permissions.push(Permission::controlling(PermissionClass::Command, ""));
        }
        if params.contains_key("generate") {
            permissions.push(Permission::of(PermissionClass::Secrets));
        }
        permissions.extend(params.objects("steps").flat_map(kinds::permissions));
        permissions
    }

    fn could_show_private(params: &Params) -> bool {
        params.objects("steps").any(kinds::could_show_private)
    }
}

/// What is wrong with a change, and where, so that a plan's reader can name the line.
#[derive(Debug, Clone, PartialEq)]
pub struct Flaw {
    /// Counted from 0.
    pub step: Option<usize>,
    pub field: String,
    pub problem: Problem,
}

impl Flaw {
    fn new(field: &str, why: impl std::fmt::Display) -> Self {
        Self {
            step: None,
            field: field.to_owned(),
            problem: Problem::invalid(format!("`{field}`: {why}")),
        }
    }

    fn unsupported(field: &str, why: impl std::fmt::Display) -> Self {
        Self {
            problem: Problem::new(ErrorCode::Unsupported, why),
            ..Self::new(field, "")
        }
    }
}

impl From<Flaw> for Problem {
    fn from(Flaw { step, problem, .. }: Flaw) -> Self {
        match step {
            Some(index) => Self::new(problem.code(), format!("step {}: {problem}", index + 1)),
            None => problem,
        }
    }
}

impl Change {
    pub fn parse(call: &Call) -> Result<Self, Problem> {
        let change: Self = call.parse()?;
        change.validate()?;
        Ok(change)
    }

    pub fn to_call(&self) -> Result<Call, Problem> {
        self.validate()?;
        Call::of(&CHANGE, self)
    }

    /// The change that takes back what `job` did.
    pub fn reverting(job: &str) -> Self {
        let step = [("step", "revert"), ("job", job)]
            .map(|(key, value)| (key.to_owned(), Value::from(value)));
        Self {
            steps: vec![step.into_iter().collect()],
            ..Self::default()
        }
    }

    pub fn revert_after(&self) -> Duration {
        self.revert_after
            .as_deref()
            .and_then(|text| parse_duration(text).ok())
            .unwrap_or(DEFAULT_REVERT_AFTER)
    }

    /// Checks all that can be checked without a node.
    pub fn validate(&self) -> Result<(), Flaw> {
        self.validate_settings()?;
        let mut names = BTreeSet::new();
        for (index, fields) in self.steps.iter().enumerate() {
            let mut check = || {
                let step = Step::parse(fields, &|_| Ok("0".to_owned()))?;
                if let Some(unknown) = step.if_changed.iter().find(|name| !names.contains(*name)) {
                    return Err(Flaw::new(
                        "if_changed",
                        format!("no earlier step has the name {unknown:?}"),
                    ));
                }
                if matches!(step.action, Action::Reboot) && index + 1 < self.steps.len() {
                    return Err(Flaw::new(
                        "step",
                        "a reboot must be the last step; put what follows in another plan",
                    ));
                }
                names.extend(step.name);
                Ok(())
            };
            check().map_err(|flaw| Flaw {
                step: Some(index),
                ..flaw
            })?;
        }
        Ok(())
    }

    fn validate_settings(&self) -> Result<(), Flaw> {
        if !(1..=MAX_STEPS).contains(&self.steps.len()) {
            return Err(Flaw::new(
                "steps",
                format!("a change has 1 to {MAX_STEPS} steps"),
            ));
        }
        for (field, text) in [("check", &self.check), ("verify_text", &self.verify_text)] {
            if text.as_ref().is_some_and(|text| text.trim().is_empty()) {
                return Err(Flaw::new(
                    field,
                    "it is empty (is a variable unset?), and so would always pass",
                ));
            }
            checks::refuse_secrets(field, text.as_deref().unwrap_or_default())?;
        }
        match &self.verify_url {
            None if self.verify_text.is_some() || self.verify_from.is_some() => {
                return Err(Flaw::new("verify_url", "name the page to verify"));
            }
            Some(url)
                if !["http://", "https://"]
                    .iter()
                    .any(|scheme| url.to_ascii_lowercase().starts_with(scheme)) =>
            {
                return Err(Flaw::new(
                    "verify_url",
                    "start the address with http:// or https://",
                ));
            }
            url => checks::refuse_secrets("verify_url", url.as_deref().unwrap_or_default())?,
        }
        if let Some(Err(error)) = self.verify_from.as_deref().map(str::parse::<Selector>) {
            return Err(Flaw::new("verify_from", error));
        }
        if !(MIN_REVERT_AFTER..=MAX_REVERT_AFTER).contains(&self.revert_after()) {
            return Err(Flaw::new("revert_after", "give a duration from 5s to 1h"));
        }
        self.generate
            .iter()
            .try_for_each(|name| placeholders::check_secret_name(name))
            .map_err(|why| Flaw::new("generate", why))
    }
}

/// The placeholders of one step.
pub fn placeholders_of(step: &Params) -> BTreeSet<Placeholder<'_>> {
    let values = step
        .values()
        .filter(|_| step.get("literal").is_none_or(|literal| literal != true));
    let texts = values.flat_map(|value| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    });
    texts
        .filter_map(Value::as_str)
        .flat_map(placeholders::find)
        .collect()
}

fn summary(params: &Params) -> String {
    match params.get("title").and_then(Value::as_str) {
        Some(title) => format!("apply {title}"),
        None => params
            .objects("steps")
            .map(headline)
            .collect::<Vec<_>>()
            .join("; "),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn flaw(change: Value) -> (Option<usize>, String) {
        let flaw = serde_json::from_value::<Change>(change)
            .unwrap()
            .validate()
            .unwrap_err();
        (flaw.step, flaw.field)
    }

    #[test]
    fn a_flaw_names_its_step_and_field() {
        let good = json!({"step": "write", "path": "/a", "content": "{{secret:db}}"});
        for (step, field) in [
            (json!({"step": "write", "path": "a", "content": ""}), "path"),
            (json!({"step": "write", "path": "/a"}), "content"),
            (
                json!({"step": "write", "path": "/a/", "content": ""}),
                "path",
            ),
            (
                json!({"step": "write", "path": "/a", "base64": data_encoding::BASE64.encode(b"caf\xe9 {{node}}")}),
                "base64",
            ),
            (
                json!({"step": "write", "path": "/a", "content": "", "mode": "999"}),
                "mode",
            ),
            (
                json!({"step": "write", "path": "/a", "content": "", "if_sha256": "abc"}),
                "if_sha256",
            ),
            (
                json!({"step": "write", "path": "/a", "content": "", "colour": "red"}),
                "colour",
            ),
            (
                json!({"step": "write", "path": "/{{secret:db}}", "content": ""}),
                "path",
            ),
            (
                json!({"step": "edit", "path": "/a", "old": "", "new": "b"}),
                "old",
            ),
            (
                json!({"step": "service", "service": "ng*", "action": "stop"}),
                "service",
            ),
            (
                json!({"step": "service", "service": "a", "action": "stop", "if_changed": ["b"]}),
                "if_changed",
            ),
            (json!({"step": "package", "packages": ["-o"]}), "packages"),
            (
                json!({"step": "package", "packages": ["nginx-"]}),
                "packages",
            ),
            (
                json!({"step": "database", "database": "a", "user": "a", "password": "hunter2"}),
                "password",
            ),
            (
                json!({"step": "run", "command": "echo {{secret:db}}"}),
                "command",
            ),
            (json!({"step": "run", "command": "id", "when": ","}), "when"),
            (json!({"step": "levitate"}), "step"),
        ] {
            assert_eq!(
                flaw(json!({"steps": [good, step]})),
                (Some(1), field.to_owned()),
                "{step}"
            );
        }
        assert_eq!(
            flaw(json!({"steps": [{"step": "reboot"}, good]})),
            (Some(0), "step".to_owned())
        );
        assert_eq!(
            flaw(json!({"steps": [good], "check": " "})),
            (None, "check".to_owned())
        );
    }
}
