//! What a call of a tool asks for.

use std::{collections::BTreeMap, time::Duration};

use drover_kelpie::mcp;
use drover_ops::{
    change::{CHANGE, Change},
    operations::{
        Call, Params, browser,
        browser::{Method as _, Screenshot, secrets},
        command::Command,
        look::{DRIFT, LOOK, Look},
    },
};
use drover_proto::{
    ErrorCode,
    v1::{Consent, NodeContext, Pace, Problem, SubmitRequest},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::catalogue::{BROWSER, CHANGE_ON, DESCRIBE, JOB, LOOK_AT, NODES, RUN_ON};

const MAX_COMMAND_BYTES: usize = 8 << 10;
/// MCP clients give up on a call after a minute.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(45);

/// What stands in for the arguments that a model leaves out.
#[derive(Clone, Default)]
pub struct Defaults {
    /// Without this selector, a call must name its servers.
    pub nodes: Option<String>,
    pub device: Option<String>,
    /// Its person is on the relay's machine, so links are to the console there.
    pub is_beside_relay: bool,
}

/// A call of one of Drover's own tools, with its arguments checked.
pub enum Request {
    Job(JobRequest),
    Nodes {
        selector: String,
        with_facts: bool,
        offset: usize,
    },
    Result {
        job: String,
        wait: Duration,
        offset: usize,
        node: Option<String>,
        cancel: bool,
    },
    Describe(Vec<String>),
}

/// A job that a model asks for.
#[derive(Clone)]
pub struct JobRequest {
    pub selector: String,
    pub call: Call,
    pub any: bool,
    pub signed_in: bool,
    pub dry_run: bool,
    secrets: BTreeMap<String, String>,
}

/// A call's arguments. Models send `null` for what they mean to leave out.
pub(crate) struct Arguments(pub Params);

impl Arguments {
    pub(crate) fn of(value: Value) -> Result<Self, Problem> {
        let Value::Object(mut fields) = value else {
            return Err(Problem::invalid(
                "the arguments are no JSON object, so nothing was done; write the call again",
            ));
        };
        fields.retain(|_, value| !value.is_null());
        Ok(Self(fields))
    }

    pub(crate) fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Problem> {
        let parsed = self
            .0
            .shift_remove(name)
            .map(serde_json::from_value)
            .transpose();
        parsed.map_err(|error| Problem::invalid(format!("`{name}`: {:.200}", error.to_string())))
    }

    pub(crate) fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, Problem> {
        self.take(name)?
            .ok_or_else(|| Problem::invalid(format!("`{name}` is required")))
    }

    /// Refuses any argument that has not been taken.
    pub(crate) fn finish(self) -> Result<(), Problem> {
        match self.0.keys().next() {
            Some(name) => Err(Problem::invalid(format!(
                "this tool has no `{name:.80}`; its schema lists what it takes"
            ))),
            None => Ok(()),
        }
    }

    fn servers(&mut self, defaults: &Defaults) -> Result<String, Problem> {
        let missing =
            || Problem::invalid("`nodes` is required; give a selector, such as a name or `all`");
        self.take("nodes")?
            .or_else(|| defaults.nodes.clone())
            .ok_or_else(missing)
    }
}

impl Request {
    pub fn read(tool: &str, arguments: Value, defaults: &Defaults) -> Result<Self, Problem> {
        let mut arguments = Arguments::of(arguments)?;
        let request = match tool {
            LOOK_AT | RUN_ON | CHANGE_ON => {
                return on_servers(tool, arguments, defaults).map(Self::Job);
            }
            BROWSER => {
                let name: String = arguments.require("method")?;
                let method = mcp::method_of(&format!("kelpie_{name}"))
                    .ok_or_else(|| no_such_method(&name))?;
                let params = Arguments::of(arguments.take("params")?.unwrap_or_else(|| json!({})))?;
                Self::Job(JobRequest::in_browser(
                    method.name,
                    params,
                    &mut arguments,
                    defaults,
                )?)
            }
            NODES => Self::Nodes {
                selector: arguments.take("nodes")?.unwrap_or_else(|| "all".to_owned()),
                with_facts: arguments.take("facts")?.unwrap_or(false),
                offset: arguments.take("offset")?.unwrap_or(0),
            },
            JOB => Self::Result {
                job: arguments.require("job")?,
                wait: Duration::from_secs(arguments.take("wait_s")?.unwrap_or(0)).min(MAX_WAIT),
                offset: arguments.take("offset")?.unwrap_or(0),
                node: arguments.take("node")?,
                cancel: arguments.take("cancel")?.unwrap_or(false),
            },
            DESCRIBE => Self::Describe(arguments.take("names")?.unwrap_or_default()),
            _ => return Err(no_such_tool(tool)),
        };
        arguments.finish()?;
        Ok(request)
    }
}

fn on_servers(
    tool: &str,
    mut arguments: Arguments,
    defaults: &Defaults,
) -> Result<JobRequest, Problem> {
    let selector = arguments.servers(defaults)?;
    let mut dry_run = false;
    let call = match tool {
        LOOK_AT if arguments.0.get("at").is_some_and(|at| at == DRIFT.name) => {
            Call::new(DRIFT.name, Params::new())?
        }
        LOOK_AT => {
            arguments.0.shift_remove("follow");
            let call = strict_call(&LOOK, arguments)?;
            call.parse::<Look>()?.check()?;
            call
        }
        RUN_ON => shell_command(arguments)?.to_call()?,
        _ => {
            dry_run = arguments.take("dry_run")?.unwrap_or(false);
            Change::parse(&strict_call(&CHANGE, arguments)?)?.to_call()?
        }
    };
    Ok(JobRequest {
        dry_run,
        ..JobRequest::new(&selector, call)
    })
}

fn shell_command(mut arguments: Arguments) -> Result<Command, Problem> {
    let script: String = arguments.require("command")?;
    if script.len() > MAX_COMMAND_BYTES {
        return Err(Problem::invalid(
            "a command has at most 8 KiB; write a file with a change, and run that",
        ));
    }
    let command = Command {
        argv: vec![script],
        cwd: arguments.take("cwd")?,
        user: arguments.take("user")?,
        timeout_ms: arguments.take("timeout_ms")?,
        env: arguments.take("env")?.unwrap_or_default(),
        ..Command::default()
    };
    arguments.finish()?;
    Ok(command)
}

/// The catalogue takes an unknown parameter for one of a newer version. From a model it is a
/// mistake.
fn strict_call(
    operation: &drover_ops::operations::Operation,
    arguments: Arguments,
) -> Result<Call, Problem> {
    let names: Vec<&str> = operation.params.iter().map(|param| param.name).collect();
    match arguments
        .0
        .keys()
        .find(|key| !names.contains(&key.as_str()))
    {
        Some(extra) => Err(Problem::invalid(format!(
            "`{}` has no `{extra:.80}`; its parameters are: {}",
            operation.name,
            names.join(", ")
        ))),
        None => Call::new(operation.name, arguments.0),
    }
}

pub(crate) fn no_such_tool(name: &str) -> Problem {
    Problem::new(
        ErrorCode::NoSuchTool,
        format!("there is no tool {name:.80?}; use one of those that are listed"),
    )
}

fn no_such_method(name: &str) -> Problem {
    Problem::invalid(format!(
        "there is no browser method {name:.80?}; {DESCRIBE} lists them"
    ))
}

impl JobRequest {
    pub fn new(selector: &str, mut call: Call) -> Self {
        let secrets = secrets::conceal(&mut call);
        Self {
            selector: selector.to_owned(),
            call,
            any: false,
            signed_in: false,
            dry_run: false,
            secrets,
        }
    }

    /// Takes `device` and `signed_in` out of `outer`.
    pub(crate) fn in_browser(
        method: &str,
        mut params: Arguments,
        outer: &mut Arguments,
        defaults: &Defaults,
    ) -> Result<Self, Problem> {
        let operation = browser::find(method).ok_or_else(|| no_such_method(method))?;
        if operation.name == Screenshot::NAME {
            params.0.entry("resolution").or_insert("viewport".into());
        }
        let named: Option<String> = outer.take("device")?;
        let any = named.is_none();
        let signed_in = outer.take("signed_in")?.unwrap_or(false);
        let selector = named
            .or_else(|| defaults.device.clone())
            .unwrap_or_else(|| "kind=device".to_owned());
        Ok(Self {
            any,
            signed_in,
            ..Self::new(&selector, strict_call(operation, params)?)
        })
    }

    /// Returns the call with its cookie values put back, for the LAN, where nothing is stored.
    pub fn plain_call(&self) -> Result<Call, Problem> {
        let mut call = self.call.clone();
        let node_context = NodeContext {
            secrets: self.secrets.clone(),
            ..NodeContext::default()
        };
        secrets::KnownSecrets::default().fill(&mut call, Some(&node_context))?;
        Ok(call)
    }

    /// The relay decides what a model's job waits for, so no consent is claimed here.
    pub(crate) fn submission(&self, id: &str) -> Result<SubmitRequest, Problem> {
        let is_change = self.call.is_change();
        Ok(SubmitRequest {
            job: id.to_owned(),
            selector: self.selector.clone(),
            body: self.call.encode()?.into(),
            any: self.any,
            pace: is_change.then_some(Pace::CAREFUL),
            consent: is_change.then(|| Consent {
                dry_run: self.dry_run,
                ..Consent::default()
            }),
            secrets: self.secrets.clone(),
            signed_in_tabs: self.signed_in,
            ..SubmitRequest::default()
        })
    }
}
