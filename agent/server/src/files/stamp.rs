//! What is at a path, short of its content.

use std::path::PathBuf;

use data_encoding::HEXLOWER;
use drover_platform::users;
use drover_proto::ids;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Shape {
    #[default]
    Absent,
    File {
        sha256: String,
    },
    Folder,
    Link {
        target: PathBuf,
    },
    /// A device, a socket or a pipe.
    Special,
}

/// Two are equal if their shape, mode and owner are.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub shape: Shape,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// Extended attributes, ACLs among them. `None` leaves a new file what its folder gives it.
    pub attributes: Option<Vec<(String, Vec<u8>)>>,
}

impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        (&self.shape, self.mode, self.uid, self.gid)
            == (&other.shape, other.mode, other.uid, other.gid)
    }
}

pub(crate) fn digest(content: &[u8]) -> String {
    HEXLOWER.encode(&ids::sha256(content))
}

impl Shape {
    pub(crate) fn is_file(&self) -> bool {
        matches!(self, Self::File { .. })
    }

    pub(crate) fn noun(&self) -> &'static str {
        match self {
            Self::Absent => "nothing",
            Self::File { .. } => "file",
            Self::Folder => "folder",
            Self::Link { .. } => "link",
            Self::Special => "special file",
        }
    }
}

impl Stamp {
    /// Names the owner and the group, as in `root:www-data`.
    pub(crate) fn owner(&self) -> String {
        let group = users::group_name(self.gid);
        format!("{}:{group}", users::user_name(self.uid))
    }

    /// Says how `after` differs in all but content, a phrase for each difference.
    pub(crate) fn differences(&self, after: &Self) -> Vec<String> {
        let ownership = || format!("mode {:04o}, owner {}", after.mode, after.owner());
        match (&self.shape, &after.shape) {
            (Shape::Absent, Shape::Absent) => Vec::new(),
            (before, Shape::Absent) => vec![format!("the {} goes", before.noun())],
            (Shape::Link { target: old }, Shape::Link { target }) if old != target => {
                vec![format!("link to {} → {}", old.display(), target.display())]
            }
            (Shape::Absent, Shape::Link { target }) => {
                vec![format!("new link to {}", target.display())]
            }
            (Shape::Absent, new) => vec![format!("new {}, {}", new.noun(), ownership())],
            (old, new) if old.noun() != new.noun() => {
                vec![format!("{} → {}", old.noun(), new.noun())]
            }
            _ => {
                let mode = (self.mode != after.mode)
                    .then(|| format!("mode {:04o} → {:04o}", self.mode, after.mode));
                let owner = ((self.uid, self.gid) != (after.uid, after.gid))
                    .then(|| format!("owner {} → {}", self.owner(), after.owner()));
                mode.into_iter().chain(owner).collect()
            }
        }
    }
}
