//! Reads a step's fields, and refuses those that cannot be right on any node.

use data_encoding::{BASE64, DecodeError};
use drover_proto::{ids::Id, limits::MAX_FILE_BYTES};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Action, ChangeError, Ownership, PackageVerb, Run, STEP_KINDS, Step, StepKind,
    placeholders::{self, Filler, Placeholder},
    steps::{self, CommonFields, Validation},
};
use crate::{
    operations::{
        Params, ParamsExt,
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
    pub fn parse(fields: &Params, value: Filler<'_>) -> Result<Self, ChangeError> {
        let kind = check_shapes(fields)?;
        let literal = fields.flag("literal");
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
                check_text(field, text).map_err(|why| ChangeError::new(field, why))?;
            }
        }
        let step = Self::read(&filled).map_err(|error| ChangeError::new(kind.name, error))?;
        step.check_whole()?;
        Ok(step)
    }

    fn read(fields: &Params) -> Result<Self, serde_json::Error> {
        let common = CommonFields::deserialize(fields)?;
        Ok(Self {
            name: common.name.map(|name| name.to_lowercase()),
            if_changed: common
                .if_changed
                .iter()
                .map(|name| name.to_lowercase())
                .collect(),
            literal: common.literal,
            validate: Validation::deserialize(fields)?.validate,
            action: Action::read(fields)?,
        })
    }

    /// Checks what no field shows by itself.
    fn check_whole(&self) -> Result<(), ChangeError> {
        let (field, why) = match &self.action {
            Action::Write(steps::Write {
                content, base64, ..
            }) if content.is_some() == base64.is_some() => {
                ("content", "give the file's content, in one way only")
            }
            Action::Write(steps::Write {
                base64: Some(bytes),
                ..
            }) if !self.literal && hides_placeholders(bytes) => (
                "base64",
                "the file has placeholders but is not UTF-8, so they cannot be filled; save it as \
                 UTF-8, or say `literal`",
            ),
            Action::Write(steps::Write { path, .. }) | Action::Link(steps::Link { path, .. })
                if path.ends_with('/') =>
            {
                (
                    "path",
                    "it ends in /, as a folder's does; add the file's own name",
                )
            }
            Action::Permissions(steps::Permissions { ownership, .. })
                if *ownership == Ownership::default() =>
            {
                ("mode", "give a mode, an owner or a group")
            }
            Action::Package(steps::Package {
                all: true,
                action,
                packages,
            }) if *action != PackageVerb::Upgrade || !packages.is_empty() => {
                ("all", "it is for upgrades, in place of names")
            }
            Action::Package(steps::Package {
                all: false,
                packages,
                ..
            }) if !(1..=MAX_PACKAGES).contains(&packages.len()) => {
                ("packages", "name 1 to 50 packages, or upgrade with `all`")
            }
            Action::Database(steps::Database { user, .. }) if !is_sql_name(user) => {
                ("user", "use 1 to 32 letters, digits or _")
            }
            Action::Database(steps::Database { password, .. })
                if self.literal || !is_one_secret(password) =>
            {
                (
                    "password",
                    "write a placeholder such as {{secret:db}}, so that no job holds the password",
                )
            }
            Action::Run(Run {
                undo: Some(_),
                reapply: true,
                ..
            }) => ("reapply", "give either it or `undo`"),
            // The kinds are spelt out, so that whoever adds one thinks of what it must refuse.
            Action::Write(_)
            | Action::Edit(_)
            | Action::Append(_)
            | Action::Permissions(_)
            | Action::Folder(_)
            | Action::Link(_)
            | Action::Remove(_)
            | Action::Restore(_)
            | Action::Service(_)
            | Action::Package(_)
            | Action::Database(_)
            | Action::Run(_)
            | Action::Reboot(_)
            | Action::Upgrade(_)
            | Action::Revert(_)
            | Action::PutBack(_)
            | Action::Accept(_) => return Ok(()),
        };
        Err(ChangeError::new(field, why))
    }
}

fn check_shapes(fields: &Params) -> Result<&'static StepKind, ChangeError> {
    let name = fields.text("step");
    let kind = StepKind::named(name).ok_or_else(|| unknown_kind(name))?;
    if let Some(unknown) = fields
        .keys()
        .find(|key| *key != "step" && kind.field(key).is_none())
    {
        let why = format!(
            "in this version of Drover `{name}` has no field {unknown:.40?}; leave it out or \
             upgrade"
        );
        return Err(ChangeError::unsupported(unknown, why));
    }
    for field in kind.all_fields() {
        field
            .check(fields.get(field.name))
            .map_err(|problem| ChangeError::with_problem(field.name, problem))?;
    }
    Ok(kind)
}

fn unknown_kind(name: &str) -> ChangeError {
    let known: Vec<&str> = STEP_KINDS.iter().map(|kind| kind.name).collect();
    let known = known.join(", ");
    let why = match name {
        "" => format!("the key `step` must give its kind: {known}"),
        _ => format!("this version of Drover has no step {name:.40?}; it has {known}"),
    };
    ChangeError::unsupported("step", why)
}

fn fill_field(field: &str, text: &mut String, value: Filler<'_>) -> Result<(), ChangeError> {
    if SECRET_FIELDS.contains(&field) {
        refuse_misspelt(field, text)?;
        for name in placeholders::secret_names(text) {
            placeholders::check_secret_name(name).map_err(|why| ChangeError::new(field, why))?;
        }
        return Ok(());
    }
    refuse_secrets(field, text)?;
    *text = placeholders::fill(text, value)
        .map_err(|problem| ChangeError::with_problem(field, problem))?;
    Ok(())
}

fn refuse_misspelt(field: &str, text: &str) -> Result<(), ChangeError> {
    let is_of_step = !["check", "verify_url", "verify_text"].contains(&field);
    let advice = if is_of_step {
        " If not, say `literal`."
    } else {
        ""
    };
    placeholders::check_spelling(text).map_err(|why| ChangeError::new(field, why + advice))
}

pub(super) fn refuse_secrets(field: &str, text: &str) -> Result<(), ChangeError> {
    refuse_misspelt(field, text)?;
    if placeholders::names_a_secret(text) {
        let why = "a secret is filled only into a file or a database's password; write it to a \
                   file, and read that";
        return Err(ChangeError::new(field, why));
    }
    Ok(())
}

/// A field means the same in every kind of step that has it, so its check goes by its name.
fn check_text(field: &str, text: &str) -> Result<(), String> {
    match field {
        "content" => within(text.len(), MAX_FILE_BYTES),
        "base64" => within(decoded_length(text)?, MAX_FILE_BYTES),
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
        "when" => check_when(text),
        _ => within(text.len(), MAX_COMMAND_BYTES),
    }
}

fn require(holds: bool, why: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(why.to_owned()) }
}

fn within(length: usize, limit: usize) -> Result<(), String> {
    if length > limit {
        return Err(format!("it is larger than {} KiB", limit >> 10));
    }
    Ok(())
}

fn decoded_length(base64: &str) -> Result<usize, String> {
    let mut length = 0;
    for piece in decoded_pieces(base64) {
        length += piece
            .map_err(|error| format!("it is not base64 ({})", error.kind))?
            .len();
    }
    Ok(length)
}

fn check_when(text: &str) -> Result<(), String> {
    let selector = text
        .parse::<Selector>()
        .map_err(|problem| problem.message)?;
    require(
        selector.job().is_none(),
        "it cannot pick from an earlier job; put that in the change's own selector",
    )
}

pub fn parse_mode(text: &str) -> Result<u32, String> {
    match u32::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8) {
        Ok(mode @ ..=0o7777) => Ok(mode),
        _ => Err(format!(
            "{text:.20?} is not a mode; write it in octal, such as 0640"
        )),
    }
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
    // `check_text` has refused what is not base64.
    let Ok(bytes) = BASE64.decode(base64.as_bytes()) else {
        return false;
    };
    std::str::from_utf8(&bytes).is_err()
        && placeholders::find(&String::from_utf8_lossy(&bytes))
            .next()
            .is_some()
}

fn is_sql_name(name: &str) -> bool {
    (1..=32).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_one_secret(text: &str) -> bool {
    // No field holds a NUL, so one can stand for a secret.
    let marked = placeholders::fill(text, &|placeholder| match placeholder {
        Placeholder::Secret(_) => Ok("\0".to_owned()),
        Placeholder::Node | Placeholder::Label(_) => Ok("x".to_owned()),
    });
    marked.is_ok_and(|marked| marked == "\0")
}
