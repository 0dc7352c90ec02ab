//! A path that is to hold a file, a folder, a link or nothing.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::Stamp;

/// Only the first six fields are stored. The others belong to the step that asks for it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct PathGoal {
    /// It has no links, except perhaps the last part.
    pub path: PathBuf,
    pub want: Stamp,
    /// Anything else at the path is somebody's later work, and is left alone.
    pub expect: Option<Stamp>,
    /// Where the content is, within the node's folder, if not in `content`.
    pub backup: Option<PathBuf>,
    /// The backup is of a file that was just as a change had written it.
    #[serde(default)]
    pub was_written: bool,
    /// A goal that puts back what was there earlier has its owner here, as `USER:GROUP`.
    #[serde(default)]
    pub owner: String,
    #[serde(skip)]
    pub content: Vec<u8>,
    /// The owner's account is gone, and the number in `want` is another's.
    #[serde(skip)]
    pub awaits_owner: bool,
    /// This is the path as it was typed.
    #[serde(skip)]
    pub asked: Option<PathBuf>,
    #[serde(skip)]
    pub verb: Option<PathVerb>,
    #[serde(skip)]
    pub validation: Validation,
    #[serde(skip)]
    pub notes: Vec<String>,
    #[serde(skip)]
    pub notes_if_reached: Vec<String>,
    /// This file is made once the goal is reached, to show that an edit has been done.
    #[serde(skip)]
    pub edit_mark: Option<PathBuf>,
    /// It is one of many, whose diffs would bury the rest.
    #[serde(skip)]
    pub omits_diff: bool,
}

impl PathGoal {
    /// Gives the real path, and then the one that was typed.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Path> {
        [Some(&self.path), self.asked.as_ref()]
            .into_iter()
            .flatten()
            .map(PathBuf::as_path)
    }

    /// Whether the new content is made from the old.
    pub(crate) fn is_edit(&self) -> bool {
        matches!(self.verb, Some(PathVerb::Edit | PathVerb::Append))
    }
}

/// What a step does to its path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PathVerb {
    Write,
    Edit,
    Append,
    SetPermissions,
    MakeFolder,
    Restore,
    Link,
    Remove,
}

impl PathVerb {
    /// A summary starts with these words.
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Edit => "edit",
            Self::Append => "append to",
            Self::SetPermissions => "set permissions of",
            Self::MakeFolder => "make folder",
            Self::Restore => "restore",
            Self::Link => "link",
            Self::Remove => "remove",
        }
    }

    /// Whether it acts on what a link at the path leads to, and not on the link.
    pub(crate) fn follows_link(self) -> bool {
        match self {
            Self::Write
            | Self::Edit
            | Self::Append
            | Self::SetPermissions
            | Self::MakeFolder
            | Self::Restore => true,
            Self::Link | Self::Remove => false,
        }
    }
}

/// How a changed file is checked.
#[derive(Clone, Default)]
pub(crate) enum Validation {
    /// An undo passes through states that need not be valid.
    #[default]
    None,
    Usual,
    Command(String),
}
