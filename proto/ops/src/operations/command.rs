//! The operation that runs a free command on a server.

use drover_proto::{
    limits::MAX_DURATION,
    time::millis,
    v1::{Kind, Problem},
};
use serde::{Deserialize, Serialize};

use super::{Call, Operation, Param, Shape};

pub static RUN: Operation = Operation {
    name: "run",
    kind: Kind::Server,
    mutates: |_| true,
    help: "Run a command on servers",
    params: &[
        Param::optional(
            "argv",
            Shape::TextList,
            "One word is a shell script; several are a program and its arguments",
        ),
        Param::optional(
            "script",
            Shape::Text,
            "A script to run, by its #! line or else the shell, with the words as its arguments",
        ),
        Param::optional(
            "timeout_ms",
            Shape::Integer {
                min: 1,
                max: millis(MAX_DURATION) as i64,
            },
            "End the command and its children after this long; 1h unless given",
        ),
        Param::optional(
            "cwd",
            Shape::Text,
            "Run in this folder instead of the user's home",
        ),
        Param::optional(
            "env",
            Shape::TextList,
            "Set a variable, as NAME=VALUE. History keeps it, so give a password as \
             PW={{secret:NAME}}",
        ),
        Param::optional(
            "user",
            Shape::Text,
            "Run as this user, by name or number; the agent must be root",
        ),
        Param::optional(
            "keep_children",
            Shape::Flag,
            "Spare what the command leaves running when it ends",
        ),
        Param::optional(
            "raw",
            Shape::Flag,
            "Serve one node as ssh would: bytes and stdin pass through, and its exit code is ours",
        ),
    ],
};

/// The parameters of [`RUN`]. Defaults are left off the wire, so that an older node
/// refuses only the jobs that use something new.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Command {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub argv: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_children: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub raw: bool,
}

impl Command {
    /// Checks what the declaration's shapes cannot.
    pub fn check(&self) -> Result<(), Problem> {
        if self.script.is_none() && self.argv.first().is_none_or(|word| word.trim().is_empty()) {
            return Err(Problem::invalid(
                "the command is empty; put one after `--`, or give --script FILE",
            ));
        }
        if let Some(pair) = self
            .env
            .iter()
            .find(|pair| pair.split_once('=').is_none_or(|(name, _)| name.is_empty()))
        {
            return Err(Problem::invalid(format!(
                "write the variable {pair:?} as NAME=VALUE"
            )));
        }
        if [&self.cwd, &self.user]
            .into_iter()
            .flatten()
            .any(String::is_empty)
        {
            return Err(Problem::invalid(
                "the folder or user is empty (is a variable unset?); name one or leave it out",
            ));
        }
        if self
            .argv
            .iter()
            .chain(&self.env)
            .chain(&self.cwd)
            .chain(&self.user)
            .any(|text| text.contains('\0'))
        {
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
