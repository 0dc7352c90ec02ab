//! The operations that read a server and change nothing.

use drover_proto::v1::{Kind, Problem};
use serde::{Deserialize, Serialize};

use super::{Operation, Param, Shape};

pub const DEFAULT_LOG_ENTRIES: u32 = 100;
const MAX_LOG_ENTRIES: i64 = 500;
const MAX_SKIPPED: i64 = 1_000_000;
const MAX_ARGUMENT_BYTES: usize = 200;
const MAX_FILTER_BYTES: usize = 100;
const MAX_PATH_BYTES: usize = 4095;

pub const SUBJECTS: &[&str] = &[
    "system",
    "services",
    "software",
    "ports",
    "disks",
    "processes",
    "logs",
    "file",
    "folder",
    "backups",
];

pub static LOOK: Operation = Operation {
    name: "look",
    kind: Kind::Server,
    mutates: |_| false,
    help: "Read facts from servers, as structured values",
    params: &[
        Param::required("at", Shape::Choice(SUBJECTS), "What to look at"),
        Param::optional(
            "argument",
            Shape::Text,
            "A path for file, folder and backups, a service for services and logs, part of a name \
             for software and processes",
        ),
        Param::optional(
            "since",
            Shape::Duration,
            "Only log entries that are at most this old",
        ),
        Param::optional(
            "grep",
            Shape::Text,
            "Only log entries that match this regular expression",
        ),
        Param::optional(
            "lines",
            Shape::Integer {
                min: 1,
                max: MAX_LOG_ENTRIES,
            },
            "How many of the newest log entries; 100 unless given",
        ),
        Param::optional(
            "follow",
            Shape::Flag,
            "Go on to show log entries as they are written",
        ),
        Param::optional(
            "name",
            Shape::Text,
            "Only a folder's entries that have this in their name",
        ),
        Param::optional(
            "skip",
            Shape::Integer {
                min: 0,
                max: MAX_SKIPPED,
            },
            "Leave out this many of a folder's first entries",
        ),
        Param::optional(
            "private",
            Shape::Flag,
            "Ask to read what only some users may",
        ),
    ],
};

pub static DRIFT: Operation = Operation {
    name: "drift",
    kind: Kind::Server,
    mutates: |_| false,
    help: "Compare files, services and packages with how changes left them",
    params: &[],
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Look {
    pub at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grep: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follow: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
}

impl Look {
    /// Checks what the declaration's shapes cannot.
    pub fn check(&self) -> Result<(), Problem> {
        let at = self.at.as_str();
        if at != "logs"
            && (self.since.is_some() || self.grep.is_some() || self.lines.is_some() || self.follow)
        {
            return Err(Problem::invalid(
                "--since, --grep, --lines and --follow are for `logs`; leave them out",
            ));
        }
        if at != "folder" && (self.name.is_some() || self.skip.is_some()) {
            return Err(Problem::invalid(
                "--name and --skip are for `folder`; leave them out",
            ));
        }
        let checked = match (at, self.argument.as_deref()) {
            ("file" | "folder", None) => Err(format!("name the {at} by its whole path")),
            ("file" | "folder" | "backups", Some(path)) => check_path(path),
            ("services" | "logs", Some(name)) => check_service(name),
            ("software" | "processes", Some(filter)) => check_filter(filter),
            (_, Some(_)) => Err(format!("`{at}` takes no argument; leave it out")),
            (_, None) => Ok(()),
        };
        let mut filters = self.grep.iter().chain(&self.name);
        checked
            .and_then(|()| filters.try_for_each(|filter| check_filter(filter)))
            .map_err(Problem::invalid)
    }
}

pub fn check_path(path: &str) -> Result<(), String> {
    if !path.starts_with('/') {
        return Err(format!("{path:.80?} is not a whole path; start it with /"));
    }
    if path.len() > MAX_PATH_BYTES || path.contains(['\0', '\n', '\r']) {
        return Err(format!(
            "a path is one line of at most {MAX_PATH_BYTES} bytes"
        ));
    }
    Ok(())
}

/// One unit's name, which no program can take for an option or a pattern.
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
