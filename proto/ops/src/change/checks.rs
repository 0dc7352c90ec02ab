//! Reads a step's fields, and refuses those that cannot be right on any node.

use data_encoding::{BASE64, DecodeError};
use drover_proto::{ids::Id, limits::MAX_FILE_BYTES};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Action, Flaw, Ownership, PackageVerb, Run, STEP_KINDS, Step, StepKind,
    placeholders::{self, Filler, Placeholder},
    steps::{CommonFields, Validation},
};
use crate::{
    operations::{
        Params,
        look::{check_path, check_service},
    },
    selector::Selector,
};

const MAX_ARGUMENT_BYTES: usize = 1 << 20;
const MAX_COMMAND_BYTES: usize = 64 << 10;
const MAX_PACKAGES: usize = 50;
/// It is a multiple of 4, so that each piece can be decoded by itself.
const BASE64_PIECE_BYTES: usize = 64 << 10;
/// Only these may hold a secret, so that none reaches a command line. They are filled where they
/// are used.
const SECRET_FIELDS: [&str; 5] = ["content", "old", "new", "line", "password"];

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
        let step = Self::read(filled).map_err(|error| Flaw::new(kind.name, error))?;
        step.check_whole()?;
        Ok(step)
    }

    fn read(fields: Params) -> Result<Self, serde_json::Error> {
        let common = CommonFields::deserialize(&fields)?;
        Ok(Self {
            name: common.name.map(|name| name.to_lowercase()),
            if_changed: common
                .if_changed
                .iter()
                .map(|name| name.to_lowercase())
                .collect(),
            literal: common.literal,
            validate: Validation::deserialize(&fields)?.validate,
            action: Action::deserialize(fields)?,
        })
    }

    /// What no field shows by itself.
    fn check_whole(&self) -> Result<(), Flaw> {
        let (field, why) = match &self.action {
            Action::Write {
                content, base64, ..
            } if content.is_some() == base64.is_some() => {
                ("content", "give the file's content, in one way only")
            }
            Action::Write {
                base64: Some(bytes),
                ..
            } if !self.literal && hides_placeholders(bytes) => (
                "base64",
                "the file has placeholders but is not UTF-8, so they cannot be filled; save it as \
                 UTF-8, or say `literal`",
            ),
            Action::Write { path, .. } | Action::Link { path, .. } if path.ends_with('/') => (
                "path",
                "it ends in /, as a folder's does; add the file's own name",
            ),
            Action::Permissions { ownership, .. } if *ownership == Ownership::default() => {
                ("mode", "give a mode, an owner or a group")
            }
            Action::Package {
                all: true,
                action,
                packages,
            } if *action != PackageVerb::Upgrade || !packages.is_empty() => {
                ("all", "it is for upgrades, in place of names")
            }
            Action::Package {
                all: false,
                packages,
                ..
            } if !(1..=MAX_PACKAGES).contains(&packages.len()) => {
                ("packages", "name 1 to 50 packages, or upgrade with `all`")
            }
            Action::Database { user, .. } if !is_sql_name(user) => {
                ("user", "use 1 to 32 letters, digits or _")
            }
            Action::Database { password, .. } if self.literal || !is_one_secret(password) => (
                "password",
                "write a placeholder such as {{secret:db}}, so that no job holds the password",
            ),
            Action::Run(Run {
                undo: Some(_),
                reapply: true,
                ..
            }) => ("reapply", "give either it or `undo`"),
            _ => return Ok(()),
        };
        Err(Flaw::new(field, why))
    }
}

fn check_shapes(fields: &Params) -> Result<&'static StepKind, Flaw> {
    let name = fields
        .get("step")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let kind = StepKind::named(name).ok_or_else(|| {
        let known: Vec<&str> = STEP_KINDS.iter().map(|kind| kind.name).collect();
        let why = match name {
            "" => format!("the key `step` must give its kind: {}", known.join(", ")),
            _ => format!(
                "this version of Drover has no step {name:.40?}; it has {}",
                known.join(", ")
            ),
        };
        Flaw::unsupported("step", why)
    })?;
    if let Some(unknown) = fields
        .keys()
        .find(|key| *key != "step" && kind.field(key).is_none())
    {
        let why = format!(
            "in this version of Drover `{name}` has no field {unknown:.40?}; leave it out or \
             upgrade"
        );
        return Err(Flaw::unsupported(unknown, why));
    }
    for field in kind.all_fields() {
        field
            .check(fields.get(field.name))
            .map_err(|problem| Flaw {
                problem,
                ..Flaw::new(field.name, "")
            })?;
    }
    Ok(kind)
}

fn fill_field(field: &str, text: &mut String, value: Filler<'_>) -> Result<(), Flaw> {
    if SECRET_FIELDS.contains(&field) {
        refuse_misspelt(field, text)?;
        return placeholders::find(text).try_for_each(|placeholder| match placeholder {
            Placeholder::Secret(name) => {
                placeholders::check_secret_name(name).map_err(|why| Flaw::new(field, why))
            }
            _ => Ok(()),
        });
    }
    refuse_secrets(field, text)?;
    *text = placeholders::fill(text, value).map_err(|problem| Flaw {
        problem,
        ..Flaw::new(field, "")
    })?;
    Ok(())
}

fn refuse_misspelt(field: &str, text: &str) -> Result<(), Flaw> {
    let is_of_step = !["check", "verify_url", "verify_text"].contains(&field);
    let advice = if is_of_step {
        " If not, say `literal`."
    } else {
        ""
    };
    placeholders::check_spelling(text).map_err(|why| Flaw::new(field, why + advice))
}

pub(super) fn refuse_secrets(field: &str, text: &str) -> Result<(), Flaw> {
    refuse_misspelt(field, text)?;
    if placeholders::find(text).any(|placeholder| matches!(placeholder, Placeholder::Secret(_))) {
        let why = "a secret is filled only into a file or a database's password; write it to a \
                   file, and read that";
        return Err(Flaw::new(field, why));
    }
    Ok(())
}

fn check_text(field: &str, text: &str) -> Result<(), String> {
    let require = |holds: bool, why: &str| if holds { Ok(()) } else { Err(why.to_owned()) };
    let within = |length: usize, limit: usize| {
        require(
            length <= limit,
            &format!("it is larger than {} KiB", limit >> 10),
        )
    };
    match field {
        "content" => within(text.len(), MAX_FILE_BYTES),
        "base64" => {
            let lengths = decoded_pieces(text).map(|piece| piece.map(|bytes| bytes.len()));
            let length: Result<usize, DecodeError> = lengths.sum();
            within(
                length.map_err(|error| format!("it is not base64 ({})", error.kind))?,
                MAX_FILE_BYTES,
            )
        }
        "new" => within(text.len(), MAX_ARGUMENT_BYTES),
        _ if text.is_empty() => Err("it is empty (is a variable unset?)".to_owned()),
        "old" | "line" => within(text.len(), MAX_ARGUMENT_BYTES),
        _ if text.contains('\0') => Err("it cannot hold a NUL character".to_owned()),
        "path" | "creates" | "cwd" => check_path(text),
        "if_sha256" => require(
            text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "give 64 hex digits, as sha256sum prints them",
        ),
        "mode" => parse_mode(text).map(drop),
        "service" => check_service(text),
        "packages" => require(
            is_package_name(text),
            &format!("{text:.80?} is not a package's name"),
        ),
        "database" => require(is_sql_name(text), "use 1 to 32 letters, digits or _"),
        "job" => require(Id::Job.fits(text), "give a job's id, from `drover jobs`"),
        "env" => require(
            text.find('=').is_some_and(|at| at > 0),
            "write each variable as NAME=VALUE",
        ),
        "when" => match text
            .parse::<Selector>()
            .map_err(|problem| problem.message)?
            .job()
        {
            Some(_) => Err(
                "it cannot pick from an earlier job; put that in the change's own selector"
                    .to_owned(),
            ),
            None => Ok(()),
        },
        _ => within(text.len(), MAX_COMMAND_BYTES),
    }
}

pub fn parse_mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8)
        .ok()
        .filter(|mode| *mode <= 0o7777);
    mode.ok_or_else(|| format!("{text:.20?} is not a mode; write it in octal, such as 0640"))
}

/// To apt a final `-` means "remove".
fn is_package_name(name: &str) -> bool {
    let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "+-.:".contains(c);
    name.len() <= 200
        && name.starts_with(char::is_alphanumeric)
        && !name.ends_with('-')
        && name.chars().all(fits)
}

/// Lets a large file be checked without another copy of it in memory.
fn decoded_pieces(base64: &str) -> impl Iterator<Item = Result<Vec<u8>, DecodeError>> {
    base64
        .as_bytes()
        .chunks(BASE64_PIECE_BYTES)
        .map(|piece| BASE64.decode(piece))
}

/// Whether it is text in some other encoding, with placeholders in it.
fn hides_placeholders(base64: &str) -> bool {
    if decoded_pieces(base64)
        .flatten()
        .any(|piece| piece.contains(&0))
    {
        return false;
    }
    let bytes = BASE64.decode(base64.as_bytes()).unwrap_or_default();
    std::str::from_utf8(&bytes).is_err()
        && placeholders::find(&String::from_utf8_lossy(&bytes))
            .next()
            .is_some()
}

fn is_sql_name(name: &str) -> bool {
    (1..=32).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_one_secret(text: &str) -> bool {
    let marked = placeholders::fill(text, &|found| {
        Ok(if matches!(found, Placeholder::Secret(_)) {
            "\0"
        } else {
            "x"
        }
        .to_owned())
    });
    marked.is_ok_and(|marked| marked == "\0")
}
