//! The operation that changes a server in typed steps, each of which is previewed, checked and
//! undone.

mod checks;
mod kinds;
pub mod placeholders;
mod report;
pub mod steps;

use std::{collections::BTreeSet, time::Duration};

pub use checks::parse_mode;
use drover_proto::{
    ErrorCode,
    limits::DEFAULT_REVERT_AFTER,
    time::parse_duration,
    v1::{Kind, PermissionClass, Problem},
};
pub use kinds::{COMMON_FIELDS, StepKind, StepType, headline};
use placeholders::Placeholder;
pub use report::{ChangeReport, Entry, State, Verification};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use steps::{Action, Ownership, PackageVerb, Run, STEP_KINDS, ServiceVerb, Step};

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
pub struct ChangeError {
    /// It counts from 0.
    pub step: Option<usize>,
    pub field: String,
    pub problem: Problem,
}

impl ChangeError {
    fn new(field: &str, why: impl std::fmt::Display) -> Self {
        Self::with_problem(field, Problem::invalid(format!("`{field}`: {why}")))
    }

    fn with_problem(field: &str, problem: Problem) -> Self {
        Self {
            step: None,
            field: field.to_owned(),
            problem,
        }
    }

    fn unsupported(field: &str, why: impl std::fmt::Display) -> Self {
        Self::with_problem(field, Problem::new(ErrorCode::Unsupported, why))
    }
}

impl From<ChangeError> for Problem {
    fn from(ChangeError { step, problem, .. }: ChangeError) -> Self {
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
        let mut step = Params::new();
        step.insert("step".to_owned(), steps::Revert::NAME.into());
        step.insert("job".to_owned(), job.into());
        Self {
            steps: vec![step],
            ..Self::default()
        }
    }

    /// No call has a duration that does not parse, since its schema refuses that.
    pub fn revert_after(&self) -> Duration {
        self.revert_after
            .as_deref()
            .and_then(|text| parse_duration(text).ok())
            .unwrap_or(DEFAULT_REVERT_AFTER)
    }

    /// Checks all that can be checked without a node.
    pub fn validate(&self) -> Result<(), ChangeError> {
        self.validate_settings()?;
        let mut names = BTreeSet::new();
        for (index, fields) in self.steps.iter().enumerate() {
            let is_last = index + 1 == self.steps.len();
            let step = validate_step(fields, &names, is_last).map_err(|error| ChangeError {
                step: Some(index),
                ..error
            })?;
            names.extend(step.name);
        }
        Ok(())
    }

    fn validate_settings(&self) -> Result<(), ChangeError> {
        if !(1..=MAX_STEPS).contains(&self.steps.len()) {
            return Err(ChangeError::new(
                "steps",
                format!("a change has 1 to {MAX_STEPS} steps"),
            ));
        }
        for (field, text) in [("check", &self.check), ("verify_text", &self.verify_text)] {
            let Some(text) = text else { continue };
            if text.trim().is_empty() {
                return Err(ChangeError::new(
                    field,
                    "it is empty (is a variable unset?), and so would always pass",
                ));
            }
            checks::refuse_secrets(field, text)?;
        }
        if let Some(url) = &self.verify_url {
            let lowered = url.to_ascii_lowercase();
            if !lowered.starts_with("http://") && !lowered.starts_with("https://") {
                return Err(ChangeError::new(
                    "verify_url",
                    "start the address with http:// or https://",
                ));
            }
            checks::refuse_secrets("verify_url", url)?;
        } else if self.verify_text.is_some() || self.verify_from.is_some() {
            return Err(ChangeError::new("verify_url", "name the page to verify"));
        }
        if let Some(Err(error)) = self.verify_from.as_deref().map(str::parse::<Selector>) {
            return Err(ChangeError::new("verify_from", error));
        }
        if !(MIN_REVERT_AFTER..=MAX_REVERT_AFTER).contains(&self.revert_after()) {
            return Err(ChangeError::new(
                "revert_after",
                "give a duration from 5s to 1h",
            ));
        }
        for name in &self.generate {
            placeholders::check_secret_name(name)
                .map_err(|why| ChangeError::new("generate", why))?;
        }
        Ok(())
    }
}

fn validate_step(
    fields: &Params,
    earlier_names: &BTreeSet<String>,
    is_last: bool,
) -> Result<Step, ChangeError> {
    // Only a node knows its name and labels, so a value that fits every field stands in for them.
    let step = Step::parse(fields, &|_| Ok("0".to_owned()))?;
    if let Some(unknown) = step
        .if_changed
        .iter()
        .find(|name| !earlier_names.contains(*name))
    {
        return Err(ChangeError::new(
            "if_changed",
            format!("no earlier step has the name {unknown:?}"),
        ));
    }
    if matches!(step.action, Action::Reboot(_)) && !is_last {
        return Err(ChangeError::new(
            "step",
            "a reboot must be the last step; put what follows in another plan",
        ));
    }
    Ok(step)
}

/// The placeholders of one step.
pub fn placeholders_of(step: &Params) -> BTreeSet<Placeholder<'_>> {
    if step.flag("literal") {
        return BTreeSet::new();
    }
    step.values()
        .flat_map(texts_in)
        .flat_map(placeholders::find)
        .collect()
}

/// A field's text, or the texts of its list.
fn texts_in(field: &Value) -> impl Iterator<Item = &str> {
    let items = match field {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    items.iter().filter_map(Value::as_str)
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

    fn place_of_error(change: Value) -> (Option<usize>, String) {
        let error = serde_json::from_value::<Change>(change)
            .unwrap()
            .validate()
            .unwrap_err();
        (error.step, error.field)
    }

    #[test]
    fn an_error_names_its_step_and_field() {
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
                place_of_error(json!({"steps": [good, step]})),
                (Some(1), field.to_owned()),
                "{step}"
            );
        }
        assert_eq!(
            place_of_error(json!({"steps": [{"step": "reboot"}, good]})),
            (Some(0), "step".to_owned())
        );
        assert_eq!(
            place_of_error(json!({"steps": [good], "check": " "})),
            (None, "check".to_owned())
        );
    }
}
