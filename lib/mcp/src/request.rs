//! What a call of a tool asks for.

use std::{collections::BTreeMap, time::Duration};

use drover_ops::{
    change::{CHANGE, Change},
    operations::{
        Call, Params, browser,
        browser::{mcp, secrets},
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

#[derive(Clone, Default)]
pub struct Defaults {
    /// Without one, a call must name its servers.
    pub nodes: Option<String>,
    pub device: Option<String>,
    /// Its person is on the relay's machine, so links are to the console there.
    pub is_beside_relay: bool,
}

pub enum Request {
    Job(Order),
    Nodes {
        selector: String,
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

#[derive(Clone)]
pub struct Order {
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

    pub(crate) fn need<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, Problem> {
        self.take(name)?
            .ok_or_else(|| Problem::invalid(format!("`{name}` is required")))
    }

    pub(crate) fn finish(self) -> Result<(), Problem> {
        let extra = |name: &String| {
            Problem::invalid(format!(
                "this tool has no `{name:.80}`; its schema lists what it takes"
            ))
        };
        self.0.keys().next().map(extra).map_or(Ok(()), Err)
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
        let mut given = Arguments::of(arguments)?;
        let request = match tool {
            LOOK_AT | RUN_ON | CHANGE_ON => {
                return on_servers(tool, given, defaults).map(Self::Job);
            }
            BROWSER => {
                let name: String = given.need("method")?;
                let method = mcp::method_of(&format!("kelpie_{name}"))
                    .ok_or_else(|| no_such_method(&name))?;
                let params = Arguments::of(given.take("params")?.unwrap_or_else(|| json!({})))?;
                Self::Job(Order::in_browser(
                    method.name,
                    params,
                    &mut given,
                    defaults,
                )?)
            }
            NODES => Self::Nodes {
                selector: given.take("nodes")?.unwrap_or_else(|| "all".to_owned()),
                offset: given.take("offset")?.unwrap_or(0),
            },
            JOB => Self::Result {
                job: given.need("job")?,
                wait: Duration::from_secs(given.take("wait_s")?.unwrap_or(0)).min(MAX_WAIT),
                offset: given.take("offset")?.unwrap_or(0),
                node: given.take("node")?,
                cancel: given.take("cancel")?.unwrap_or(false),
            },
            DESCRIBE => Self::Describe(given.take("names")?.unwrap_or_default()),
            _ => return Err(no_such_tool(tool)),
        };
        given.finish().map(|()| request)
    }
}

fn on_servers(tool: &str, mut given: Arguments, defaults: &Defaults) -> Result<Order, Problem> {
    let selector = given.servers(defaults)?;
    let mut dry_run = false;
    let call = match tool {
        LOOK_AT if given.0.get("at").is_some_and(|at| at == DRIFT.name) => {
            Call::new(DRIFT.name, Params::new())?
        }
        LOOK_AT => {
            given.0.shift_remove("follow");
            let call = declared(&LOOK, given)?;
            call.parse::<Look>()?.check().map(|()| call)?
        }
        RUN_ON => {
            let command: String = given.need("command")?;
            if command.len() > MAX_COMMAND_BYTES {
                return Err(Problem::invalid(
                    "a command has at most 8 KiB; write a file with a change, and run that",
                ));
            }
            let cwd = given.take("cwd")?;
            let user = given.take("user")?;
            let timeout_ms = given.take("timeout_ms")?;
            let env = given.take("env")?.unwrap_or_default();
            given.finish()?;
            Command {
                argv: vec![command],
                cwd,
                env,
                user,
                timeout_ms,
                ..Command::default()
            }
            .to_call()?
        }
        _ => {
            dry_run = given.take("dry_run")?.unwrap_or(false);
            Change::parse(&declared(&CHANGE, given)?)?.to_call()?
        }
    };
    Ok(Order {
        dry_run,
        ..Order::new(&selector, call)
    })
}

/// The catalogue takes an unknown parameter for one of a newer version. From a model it is a
/// mistake.
fn declared(
    operation: &drover_ops::operations::Operation,
    given: Arguments,
) -> Result<Call, Problem> {
    let names: Vec<&str> = operation.params.iter().map(|param| param.name).collect();
    match given.0.keys().find(|key| !names.contains(&key.as_str())) {
        Some(extra) => Err(Problem::invalid(format!(
            "`{}` has no `{extra:.80}`; its parameters are: {}",
            operation.name,
            names.join(", ")
        ))),
        None => Call::new(operation.name, given.0),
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

impl Order {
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
        if operation.name == "screenshot" {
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
            ..Self::new(&selector, declared(operation, params)?)
        })
    }

    /// The call with its cookie values put back, for a way on which nothing is stored.
    pub fn plain_call(&self) -> Result<Call, Problem> {
        let mut call = self.call.clone();
        let node_context = NodeContext {
            secrets: self.secrets.clone(),
            ..NodeContext::default()
        };
        secrets::Known::default()
            .fill(&mut call, Some(&node_context))
            .map(|()| call)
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
