//! How a change left one thing, which drift compares it with later. Each is a file in `baselines/`,
//! and a record holds those that an undo must bring back.

use std::{fmt, path::PathBuf};

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};

use crate::files::Stamp;

/// Something that drift can watch.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    Path(PathBuf),
    Service(String),
    Package(String),
}

/// The state of a [`Subject`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Condition {
    Path(Stamp),
    Service {
        running: bool,
        boot: String,
        /// The members of a running service that should run with it, and do not.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        down: Vec<String>,
    },
    Package {
        installed: bool,
    },
    /// It could not be read, for this reason.
    Unknown(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub version: u32,
    pub subject: Subject,
    /// The job that left it so.
    pub job: String,
    pub condition: Condition,
    /// This is in base64. None is kept of a file that is secret or large.
    pub content: Option<String>,
    /// A path's owner and group by name, as `USER:GROUP`.
    #[serde(default)]
    pub owner: String,
    /// The file held a secret, then or at any change since it was last written whole.
    #[serde(default)]
    pub is_secret: bool,
    /// All of the file's content came from a change that wrote it whole.
    #[serde(default)]
    pub is_written: bool,
    /// Every user could read the file.
    #[serde(default)]
    pub is_public: bool,
    /// Not every user could learn the path's name.
    #[serde(default)]
    pub is_hidden: bool,
}

/// Whether a service runs, and whether it starts at boot, drift apart. A change to the one does not
/// accept the other.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Aspect {
    Running,
    Boot,
}

/// The drift that a change finds in what it touches. Its undo brings that back, and does not accept
/// it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FoundDrift {
    /// These no longer held when the change began.
    pub baselines: Vec<Baseline>,
    /// The change has not dealt with this drift of services.
    pub unsettled: Vec<(Subject, Aspect)>,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Service(name) | Self::Package(name) => name.fmt(f),
        }
    }
}

impl Subject {
    pub(crate) fn into_path(self) -> Option<PathBuf> {
        match self {
            Self::Path(path) => Some(path),
            Self::Service(_) | Self::Package(_) => None,
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Path(_) => "file",
            Self::Service(_) => "service",
            Self::Package(_) => "package",
        }
    }
}

impl Baseline {
    pub(crate) const VERSION: u32 = 1;

    /// A copy that is damaged counts as one that was not kept, so that it is never put back.
    pub(crate) fn content(&self) -> Option<Vec<u8>> {
        BASE64.decode(self.content.as_ref()?.as_bytes()).ok()
    }
}
