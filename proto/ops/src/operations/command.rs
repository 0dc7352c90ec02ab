//! The operation that runs a free command on a server.

use drover_proto::{
    limits::MAX_DURATION,
    time::millis,
    v1::{Kind, PermissionClass, Problem},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Call, Effect, Hidden, ModelScope, Operation, OperationType, Params, ParamsExt, Revision,
    Summary, entry,
};
use crate::{access::Permission, change::placeholders};

pub static RUN: Operation = entry!(Command);

/// Defaults are left off the wire, so that an older node
/// refuses only the jobs that use something new.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Command {
    /// One word is a shell script; several are a program and its arguments
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub argv: Vec<String>,
    /// A script to run, by its #! line or else the shell, with the words as its arguments
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// End the command and its children after this long; 1h unless given
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = millis(MAX_DURATION)))]
    pub timeout_ms: Option<u64>,
    /// Run in this folder instead of the user's home
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Set a variable, as NAME=VALUE. History keeps it, so give a password as PW={{secret:NAME}}
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    /// Run as this user, by name or number; the agent must be root
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Spare what the command leaves running when it ends
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_children: bool,
    /// Serve one node as ssh would: bytes and stdin pass through, and its exit code is ours
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub raw: bool,
}

impl OperationType for Command {
    const NAME: &str = "run";
    const HELP: &str = "Run a command on servers";
    const KIND: Kind = Kind::Server;
    const EFFECT: Effect = Effect::Mutates;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[Hidden::EnvSecrets];
    const SUMMARY: Summary = Summary::FirstParam;
    // An older agent would give the command the placeholder itself.
    const REVISION: Revision =
        Revision::OneIf(|params| params.texts("env").any(placeholders::names_a_secret));

    fn permissions(params: &Params) -> Vec<Permission> {
        vec![Permission::controlling(
            PermissionClass::Command,
            params.text("user"),
        )]
    }

    fn could_show_private(_: &Params) -> bool {
        // What a command may read follows from the user that its permission names.
        false
    }
}

impl Command {
    /// Checks what the schema cannot.
    pub fn check(&self) -> Result<(), Problem> {
        if self.script.is_none() && self.argv.first().is_none_or(|word| word.trim().is_empty()) {
            return Err(Problem::invalid(
                "the command is empty; put one after `--`, or give --script FILE",
            ));
        }
        for pair in &self.env {
            if pair.split_once('=').is_none_or(|(name, _)| name.is_empty()) {
                return Err(Problem::invalid(format!(
                    "write the variable {pair:?} as NAME=VALUE"
                )));
            }
        }
        if self.cwd.as_deref() == Some("") || self.user.as_deref() == Some("") {
            return Err(Problem::invalid(
                "the folder or user is empty (is a variable unset?); name one or leave it out",
            ));
        }
        let mut texts = self
            .argv
            .iter()
            .chain(&self.env)
            .chain(&self.cwd)
            .chain(&self.user);
        if texts.any(|text| text.contains('\0')) {
            return Err(Problem::invalid(
                "a command cannot contain a NUL character; remove it",
            ));
        }
        Ok(())
    }

    pub fn to_call(&self) -> Result<Call, Problem> {
        self.check()?;
        Call::of(&RUN, self)
    }
}
