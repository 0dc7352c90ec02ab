//! The catalogue of operations.
//!
//! Each operation is a type that implements [`OperationType`]. The relay's checks, the node's
//! policy, the CLI's flags and help, the MCP tools and the reference pages all derive from it. A
//! [`Call`] is an operation with its parameters as they were given. A node reads that as a
//! [`ServerOperation`] or a [`DeviceOperation`], and matches on it.

pub mod browser;
mod call;
pub mod command;
mod declaration;
pub mod look;
mod params;
#[cfg(test)]
mod reference;
pub mod streams;
#[cfg(test)]
mod tests;

pub use call::{Call, MAX_SUMMARY_CHARS};
pub use declaration::{
    Effect, Hidden, ModelScope, Operation, OperationType, Revision, Stream, Summary,
};
pub(crate) use declaration::{entry, operation_enum};
use drover_proto::{ErrorCode, v1::Problem};
pub use params::{Param, ParamList, Params, Shape};
pub(crate) use params::{ParamsExt, choice};
use serde_json::{Value, json};

use self::browser::{BrowserMethod, KelpieAppMethod, Verify};
use crate::change;

operation_enum! {
    /// A call that a server serves.
    pub enum ServerOperation {
        Run(command::Command),
        Look(look::Look),
        Drift(look::Drift),
        Change(change::Change),
        Shell(streams::Shell),
        Upload(streams::Upload),
        Download(streams::Download),
        Forward(streams::Forward),
        Listen(streams::Listen),
    }
}

static SERVER_OPERATIONS: [&Operation; ServerOperation::NAMES.len()] = [
    &command::RUN,
    &look::LOOK,
    &look::DRIFT,
    &change::CHANGE,
    &streams::SHELL,
    &streams::UPLOAD,
    &streams::DOWNLOAD,
    &streams::FORWARD,
    &streams::LISTEN,
];

/// A call that a device's executor is given. A device also serves `listen`, but in the runtime.
#[derive(Debug, Clone)]
#[expect(
    clippy::large_enum_variant,
    reason = "it is matched on at once, and never stored"
)]
pub enum DeviceOperation {
    View(streams::View),
    Verify(Verify),
    Method(BrowserMethod),
    KelpieAppMethod(KelpieAppMethod),
}

impl DeviceOperation {
    /// Reads the parameters as they are now, so fill secrets in first.
    pub fn from_call(call: &Call) -> Result<Self, Problem> {
        match call.operation.name {
            streams::View::NAME => call.parse().map(Self::View),
            Verify::NAME => call.parse().map(Self::Verify),
            name if KelpieAppMethod::NAMES.contains(&name) => {
                KelpieAppMethod::from_call(call).map(Self::KelpieAppMethod)
            }
            _ => BrowserMethod::from_call(call).map(Self::Method),
        }
    }

    fn has_name(name: &str) -> bool {
        [streams::View::NAME, Verify::NAME].contains(&name)
            || BrowserMethod::NAMES.contains(&name)
            || KelpieAppMethod::NAMES.contains(&name)
    }
}

pub fn all() -> impl Iterator<Item = &'static Operation> {
    SERVER_OPERATIONS
        .into_iter()
        .chain([&streams::VIEW, &browser::VERIFY])
        .chain(browser::methods())
}

/// Finds an operation by its name, or says why it is `unsupported`.
pub type Lookup = fn(&str) -> Result<&'static Operation, Problem>;

pub fn lookup(name: &str) -> Result<&'static Operation, Problem> {
    all()
        .find(|operation| operation.name == name)
        .ok_or_else(|| unknown(name))
}

/// It knows a device's operations by name alone. A program that calls neither [`lookup`],
/// [`Call::new`] nor [`Call::decode`] is therefore linked without their schemas and help.
pub fn lookup_on_server(name: &str) -> Result<&'static Operation, Problem> {
    if let Some(operation) = SERVER_OPERATIONS
        .iter()
        .find(|operation| operation.name == name)
    {
        return Ok(operation);
    }
    if DeviceOperation::has_name(name) {
        let message = format!("`{name}` is for a device, and this node is a server");
        return Err(Problem::new(ErrorCode::Unsupported, message));
    }
    Err(unknown(name))
}

fn unknown(name: &str) -> Problem {
    let message = format!("this version of Drover has no operation {name:?}; upgrade it");
    Problem::new(ErrorCode::Unsupported, message)
}

pub(crate) fn not_served(name: &str) -> Problem {
    Problem::new(
        ErrorCode::Unsupported,
        format!("this node does not serve `{name}`"),
    )
}

/// Every operation and kind of step, for forms and tools to be made from.
pub fn catalogue() -> Value {
    let operations = all().map(|operation| {
        json!({
            "name": operation.name,
            "kind": operation.kind.name(),
            "help": operation.help,
            "method": browser::find(operation.name).is_some(),
            "params": operation.schema(),
        })
    });
    let steps = change::STEP_KINDS
        .iter()
        .map(|kind| json!({"name": kind.name, "help": kind.help, "params": kind.fields.schema()}));
    json!({"operations": operations.collect::<Value>(), "steps": steps.collect::<Value>()})
}
