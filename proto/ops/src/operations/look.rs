//! The operations that read a server and change nothing.

use std::path::Path;

use drover_proto::v1::{Kind, PermissionClass, Problem};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Effect, Hidden, ModelScope, Operation, OperationType, Params, ParamsExt, Revision, Summary,
    choice, entry,
};
use crate::{access::Permission, credential_files};

pub const DEFAULT_LOG_ENTRIES: u32 = 100;
const MAX_LOG_ENTRIES: i64 = 500;
const MAX_SKIPPED: i64 = 1_000_000;
const MAX_ARGUMENT_BYTES: usize = 200;
const MAX_FILTER_BYTES: usize = 100;
const MAX_PATH_BYTES: usize = 4095;

pub const SUBJECTS: &[&str] = Subject::NAMES;

pub static LOOK: Operation = entry!(Look);
pub static DRIFT: Operation = entry!(Drift);

choice! {
    pub enum Subject {
        System = "system",
        Services = "services",
        Software = "software",
        Ports = "ports",
        Disks = "disks",
        Processes = "processes",
        Logs = "logs",
        File = "file",
        Folder = "folder",
        Backups = "backups",
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["at"]))]
pub struct Look {
    /// What to look at
    #[schemars(with = "Subject")]
    pub at: String,
    /// A path for file, folder and backups, a service for services, either for logs, part of a name
    /// for software and processes
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
    /// Only services that have failed or keep restarting
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// Only log entries that are at most this old
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "duration"))]
    pub since: Option<String>,
    /// Only log entries that match this regular expression
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grep: Option<String>,
    /// How many of the newest log entries; 100 unless given
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_LOG_ENTRIES))]
    pub lines: Option<u32>,
    /// Go on to show log entries as they are written
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follow: bool,
    /// Only a folder's entries that have this in their name
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Leave out this many of a folder's first entries
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = MAX_SKIPPED))]
    pub skip: Option<u32>,
    /// Ask to read what only some users may
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
}

impl OperationType for Look {
    const NAME: &str = "look";
    const HELP: &str = "Read facts from servers, as structured values";
    const KIND: Kind = Kind::Server;
    const EFFECT: Effect = Effect::Reads;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const SUMMARY: Summary = Summary::FirstParam;
    // An agent of revision 0 guards the credentials in its own home only. It would refuse the other
    // two without saying that an upgrade helps.
    const REVISION: Revision = Revision::OneIf(|params| {
        let argument = params.text("argument");
        credential_files::has_credentials_name(Path::new(argument))
            || params.flag("failed")
            || params.text("at") == Subject::Logs.name() && argument.starts_with('/')
    });

    fn permissions(params: &Params) -> Vec<Permission> {
        let mut permissions = vec![Permission::of(PermissionClass::Look)];
        // Only some of a machine's users may read its journal, so no part of `logs` is public.
        if params.flag("private") || params.text("at") == Subject::Logs.name() {
            permissions.push(Permission::of(PermissionClass::LookPrivate));
        }
        permissions
    }

    fn could_show_private(params: &Params) -> bool {
        match Subject::named(params.text("at")) {
            Some(Subject::File | Subject::Folder | Subject::Backups | Subject::Logs) | None => true,
            // One service comes with its newest log entries.
            Some(Subject::Services) => params.contains_key("argument"),
            Some(
                Subject::System
                | Subject::Software
                | Subject::Ports
                | Subject::Disks
                | Subject::Processes,
            ) => false,
        }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Drift {}

impl OperationType for Drift {
    const NAME: &str = "drift";
    const HELP: &str = "Compare files, services and packages with how changes left them";
    const KIND: Kind = Kind::Server;
    const EFFECT: Effect = Effect::Reads;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const SUMMARY: Summary = Summary::FirstParam;
    const REVISION: Revision = Revision::Any;

    fn permissions(_: &Params) -> Vec<Permission> {
        vec![Permission::of(PermissionClass::Look)]
    }

    fn could_show_private(_: &Params) -> bool {
        true
    }
}

impl Look {
    /// It is `None` only for a look that has not been checked as a call.
    pub fn subject(&self) -> Option<Subject> {
        Subject::named(&self.at)
    }

    /// The plain file that `logs` is to read in place of the system's log.
    pub fn log_file(&self) -> Option<&Path> {
        let argument = self.argument.as_deref()?;
        (self.subject() == Some(Subject::Logs) && argument.starts_with('/'))
            .then(|| Path::new(argument))
    }

    /// Checks what the schema cannot.
    pub fn check(&self) -> Result<(), Problem> {
        let has_log_options =
            self.since.is_some() || self.grep.is_some() || self.lines.is_some() || self.follow;
        if has_log_options && self.subject() != Some(Subject::Logs) {
            return Err(Problem::invalid(
                "--since, --grep, --lines and --follow are for `logs`; leave them out",
            ));
        }
        if self.since.is_some() && self.log_file().is_some() {
            return Err(Problem::invalid(
                "a file's lines have no time for --since to go by; use --lines or --grep",
            ));
        }
        if self.failed && (self.subject() != Some(Subject::Services) || self.argument.is_some()) {
            return Err(Problem::invalid(
                "--failed is for `services`, without a service's name; leave one of them out",
            ));
        }
        let has_folder_options = self.name.is_some() || self.skip.is_some();
        if has_folder_options && self.subject() != Some(Subject::Folder) {
            return Err(Problem::invalid(
                "--name and --skip are for `folder`; leave them out",
            ));
        }
        self.check_argument().map_err(Problem::invalid)?;
        for filter in self.grep.iter().chain(&self.name) {
            check_filter(filter).map_err(Problem::invalid)?;
        }
        Ok(())
    }

    fn check_argument(&self) -> Result<(), String> {
        use Subject::{Backups, File, Folder, Logs, Processes, Services, Software};
        let at = &self.at;
        match (self.subject(), self.argument.as_deref()) {
            (Some(File | Folder), None) => Err(format!("name the {at} by its absolute path")),
            (Some(File | Folder | Backups), Some(path)) => check_path(path),
            (Some(Logs), Some(path)) if path.contains('/') => check_path(path),
            (Some(Services | Logs), Some(name)) => check_service(name),
            (Some(Software | Processes), Some(filter)) => check_filter(filter),
            (_, Some(_)) => Err(format!("`{at}` takes no argument; leave it out")),
            (_, None) => Ok(()),
        }
    }
}

pub fn check_path(path: &str) -> Result<(), String> {
    if !path.starts_with('/') {
        return Err(format!(
            "{path:.80?} is not an absolute path; start it with /"
        ));
    }
    if path.len() > MAX_PATH_BYTES || path.contains(['\0', '\n', '\r']) {
        return Err(format!(
            "a path is one line of at most {MAX_PATH_BYTES} bytes"
        ));
    }
    Ok(())
}

/// Accepts one unit's name, which no program can take for an option or a pattern.
pub fn check_service(name: &str) -> Result<(), String> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "_.@:-\\".contains(c);
    if name.is_empty()
        || name.len() > MAX_ARGUMENT_BYTES
        || name.starts_with('-')
        || !name.chars().all(fits)
    {
        return Err(format!(
            "{name:.80?} is not a service's name; give one name, without wildcards"
        ));
    }
    Ok(())
}

fn check_filter(filter: &str) -> Result<(), String> {
    if filter.is_empty() || filter.len() > MAX_FILTER_BYTES || filter.contains(char::is_control) {
        return Err(format!(
            "a filter is one line of 1 to {MAX_FILTER_BYTES} bytes"
        ));
    }
    Ok(())
}
