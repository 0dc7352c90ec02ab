//! One step, as a node reads it.

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    COMMON_FIELDS, Flaw, STEP_KINDS, StepKind,
    placeholders::{self, Filler, Placeholder},
};
use crate::{
    ids::Id,
    limits::MAX_FILE_BYTES,
    operations::{
        Params,
        look::{check_path, check_service},
    },
    selector::Selector,
};

const MAX_ARGUMENT_BYTES: usize = 1 << 20;
const MAX_COMMAND_BYTES: usize = 64 << 10;
const MAX_PACKAGES: usize = 50;
/// Only these may hold a secret, so that none reaches a command line. They are filled where they are used.
const SECRET_FIELDS: [&str; 5] = ["content", "old", "new", "line", "password"];

#[derive(Debug, Clone, Deserialize)]
pub struct Step {
    pub name: Option<String>,
    #[serde(default)]
    pub if_changed: Vec<String>,
    #[serde(default)]
    pub literal: bool,
    pub validate: Option<String>,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Action {
    Write {
        path: String,
        content: Option<String>,
        base64: Option<String>,
        #[serde(flatten)]
        ownership: Ownership,
    },
    Edit {
        path: String,
        old: String,
        new: String,
    },
    Append {
        path: String,
        line: String,
    },
    Permissions {
        path: String,
        #[serde(flatten)]
        ownership: Ownership,
    },
    Folder {
        path: String,
        #[serde(flatten)]
        ownership: Ownership,
    },
    Link {
        path: String,
        target: String,
    },
    Remove {
        path: String,
        #[serde(default)]
        recursive: bool,
    },
    Restore {
        path: String,
        job: Option<String>,
    },
    Service {
        service: String,
        action: ServiceVerb,
    },
    Package {
        #[serde(default)]
        packages: Vec<String>,
        #[serde(default)]
        action: PackageVerb,
        #[serde(default)]
        all: bool,
    },
    Database {
        database: String,
        user: String,
        password: String,
    },
    Run(Run),
    Reboot,
    Revert {
        job: String,
    },
    PutBack {
        #[serde(default)]
        only: Vec<String>,
    },
    Accept {
        #[serde(default)]
        only: Vec<String>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct Ownership {
    pub mode: Option<String>,
    pub owner: Option<String>,
    pub group: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub command: String,
    pub creates: Option<String>,
    pub undo: Option<String>,
    pub reapply: bool,
    pub protected: bool,
    pub cwd: Option<String>,
    pub env: Vec<String>,
    pub user: Option<String>,
    pub timeout: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServiceVerb {
    Start,
    Stop,
    Restart,
    Reload,
    Enable,
    Disable,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PackageVerb {
    #[default]
    Install,
    Remove,
    Upgrade,
}

impl ServiceVerb {
    pub fn name(self) -> &'static str {
        ["start", "stop", "restart", "reload", "enable", "disable"][self as usize]
    }
}

impl PackageVerb {
    pub fn name(self) -> &'static str {
        ["install", "remove", "upgrade"][self as usize]
    }
}

impl Step {
    /// Fills placeholders from `value`, except in the fields that may hold secrets.
    pub fn parse(fields: &Params, value: Filler<'_>) -> Result<Self, Flaw> {
        let kind = check_shapes(fields)?;
        let literal = fields.get("literal").is_some_and(|literal| literal == true);
        let mut filled = fields.clone();
        for (field, given) in &mut filled {
            let texts = match given {
                Value::Array(items) => items.as_mut_slice(),
                single => std::slice::from_mut(single),
            };
            for given in texts {
                let Value::String(text) = given else { continue };
                if !literal {
                    fill_field(field, text, value)?;
                }
                check_text(field, text).map_err(|why| Flaw::new(field, why))?;
            }
        }
        let step = Self::deserialize(filled).map_err(|error| Flaw::new(kind.name, error))?;
        step.check_whole().map(|()| step)
    }

    /// What no field shows by itself.
    fn check_whole(&self) -> Result<(), Flaw> {
        let (field, why) = match &self.action {
            Action::Write { content, base64, .. } if content.is_some() == base64.is_some() => {
                ("content", "give the file's content, in one way only")
            }
            Action::Permissions { ownership, .. } if *ownership == Ownership::default() => {
                ("mode", "give a mode, an owner or a group")
            }
            Action::Package { all: true, action, packages }
                if *action != PackageVerb::Upgrade || !packages.is_empty() =>
            {
                ("all", "it is for upgrades, in place of names")
            }
            Action::Package { all: false, packages, .. } if !(1..=MAX_PACKAGES).contains(&packages.len()) => {
                ("packages", "name 1 to 50 packages, or upgrade with `all`")
            }
            Action::Database { user, .. } if !is_sql_name(user) => ("user", "use 1 to 32 letters, digits or _"),
            Action::Database { password, .. } if self.literal || !is_one_secret(password) => {
                ("password", "write a placeholder such as {{secret:db}}, so that no job holds the password")
            }
            Action::Run(Run { undo: Some(_), reapply: true, .. }) => ("reapply", "give either it or `undo`"),
            _ => return Ok(()),
        };
        Err(Flaw::new(field, why))
    }
}

fn check_shapes(fields: &Params) -> Result<&'static StepKind, Flaw> {
    let name = fields.get("step").and_then(Value::as_str).unwrap_or_default();
    let kind = StepKind::named(name).ok_or_else(|| {
        let known: Vec<&str> = STEP_KINDS.iter().map(|kind| kind.name).collect();
        Flaw::unsupported(
            "step",
            format!("this version of Drover has no step {name:.40?}; it has {}", known.join(", ")),
        )
    })?;
    if let Some(unknown) = fields.keys().find(|key| *key != "step" && kind.field(key).is_none()) {
        let why = format!("in this version of Drover `{name}` has no field {unknown:.40?}; leave it out or upgrade");
        return Err(Flaw::unsupported(unknown, why));
    }
    for field in kind.fields.iter().chain(COMMON_FIELDS) {
        field.check(fields.get(field.name)).map_err(|problem| Flaw { problem, ..Flaw::new(field.name, "") })?;
    }
    Ok(kind)
}

fn fill_field(field: &str, text: &mut String, value: Filler<'_>) -> Result<(), Flaw> {
    if SECRET_FIELDS.contains(&field) {
        return placeholders::find(text).try_for_each(|placeholder| match placeholder {
            Placeholder::Secret(name) => placeholders::check_secret_name(name).map_err(|why| Flaw::new(field, why)),
            _ => Ok(()),
        });
    }
    refuse_secrets(field, text)?;
    *text = placeholders::fill(text, value).map_err(|problem| Flaw { problem, ..Flaw::new(field, "") })?;
    Ok(())
}

pub(super) fn refuse_secrets(field: &str, text: &str) -> Result<(), Flaw> {
    if placeholders::find(text).any(|placeholder| matches!(placeholder, Placeholder::Secret(_))) {
        let why = "a secret is filled only into a file or a database's password; write it to a file, and read that";
        return Err(Flaw::new(field, why));
    }
    Ok(())
}

fn check_text(field: &str, text: &str) -> Result<(), String> {
    let require = |holds: bool, why: &str| if holds { Ok(()) } else { Err(why.to_owned()) };
    let within =
        |length: usize, limit: usize| require(length <= limit, &format!("it is larger than {} KiB", limit >> 10));
    match field {
        "content" => within(text.len(), MAX_FILE_BYTES),
        "base64" => within(BASE64.decode(text.as_bytes()).map_err(|error| error.to_string())?.len(), MAX_FILE_BYTES),
        "new" => within(text.len(), MAX_ARGUMENT_BYTES),
        _ if text.is_empty() => Err("it is empty (is a variable unset?)".to_owned()),
        "old" | "line" => within(text.len(), MAX_ARGUMENT_BYTES),
        _ if text.contains('\0') => Err("it cannot hold a NUL character".to_owned()),
        "path" | "creates" | "cwd" => check_path(text),
        "mode" => parse_mode(text).map(drop),
        "service" => check_service(text),
        "packages" => require(is_package_name(text), &format!("{text:.80?} is not a package's name")),
        "database" => require(is_sql_name(text), "use 1 to 32 letters, digits or _"),
        "job" => require(Id::Job.fits(text), "give a job's id, from `drover jobs`"),
        "env" => require(text.find('=').is_some_and(|at| at > 0), "write each variable as NAME=VALUE"),
        "when" => match text.parse::<Selector>().map_err(|problem| problem.message)?.job() {
            Some(_) => Err("it cannot pick from an earlier job; put that in the change's own selector".to_owned()),
            None => Ok(()),
        },
        _ => within(text.len(), MAX_COMMAND_BYTES),
    }
}

pub fn parse_mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8).ok().filter(|mode| *mode <= 0o7777);
    mode.ok_or_else(|| format!("{text:.20?} is not a mode; write it in octal, such as 0640"))
}

/// To apt a final `-` means "remove".
fn is_package_name(name: &str) -> bool {
    let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "+-.:".contains(c);
    name.len() <= 200 && name.starts_with(char::is_alphanumeric) && !name.ends_with('-') && name.chars().all(fits)
}

fn is_sql_name(name: &str) -> bool {
    (1..=32).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_one_secret(text: &str) -> bool {
    let marked = placeholders::fill(text, &|found| {
        Ok(if matches!(found, Placeholder::Secret(_)) { "\0" } else { "x" }.to_owned())
    });
    marked.is_ok_and(|marked| marked == "\0")
}
