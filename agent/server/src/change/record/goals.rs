//! The goals that take others back, as a record stores them.
//!
//! They are plain data here. What it takes to reach each is in its module among the steps.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use drover_ops::change::{PackageVerb, Run, ServiceVerb};
use drover_platform::{nftables::Ruleset, packages::PackageManager};
use drover_proto::release::Program;
use serde::{Deserialize, Serialize};

use super::{baseline::Subject, path_goal::PathGoal};

/// An agent must read what any earlier one has written, so no name here may change in JSON.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StoredGoal {
    Path(PathGoal),
    Service(ServiceGoal),
    Packages(PackageGoal),
    DatabaseReversal(DatabaseReversal),
    Run(Run),
    Agent(AgentGoal),
    Missing(Missing),
    Leftovers(Leftovers),
    Firewall(Firewall),
    /// It is stored as a path, and becomes this when an undo is put in order.
    #[serde(skip)]
    MadeFolder(MadeFolder),
    Accept(Subject),
    /// It takes back what this job has accepted.
    Unaccept(Subject, String),
}

/// A service that is to run or not, or to start at boot or not.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ServiceGoal {
    /// This may be an alias.
    #[serde(rename = "unit")]
    pub name: String,
    pub verb: ServiceVerb,
    /// It takes another goal back, so a service that is gone is no error, and one that has stopped
    /// is started. The other fields are only for such a goal.
    #[serde(rename = "lenient")]
    pub is_undo: bool,
    /// Whether each of the service's members ran before the change.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub members: BTreeMap<String, bool>,
    /// Whether the service ran a daemon before the change.
    #[serde(default)]
    pub had_daemon: bool,
    /// Somebody has stopped these since the change. Each is the service or one of its members.
    #[serde(skip)]
    pub stopped_since: Vec<String>,
}

impl ServiceGoal {
    pub(crate) fn new(name: &str, verb: ServiceVerb) -> Self {
        Self {
            name: name.to_owned(),
            verb,
            is_undo: false,
            members: BTreeMap::new(),
            had_daemon: false,
            stopped_since: Vec::new(),
        }
    }

    pub(crate) fn undoing(name: &str, verb: ServiceVerb) -> Self {
        Self {
            is_undo: true,
            ..Self::new(name, verb)
        }
    }

    /// Whether it decides if the service starts at boot, and not if it runs now.
    pub(crate) fn sets_boot_state(&self) -> bool {
        matches!(self.verb, ServiceVerb::Enable | ServiceVerb::Disable)
    }
}

/// Packages that are to be there, gone or up to date.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PackageGoal {
    pub verb: PackageVerb,
    /// An upgrade with no names is of everything.
    pub names: Vec<String>,
    /// This is set in the goal that takes an install back. Older records list packages to purge
    /// here, which is never done.
    #[serde(rename = "fresh")]
    pub undo_mark: Option<Vec<String>>,
    /// In that goal, these of `names` came only because others need them.
    #[serde(default)]
    pub dependencies: Vec<String>,
    /// In that goal, this is the install's job if that has ended, so that somebody may have asked
    /// for a dependency since.
    #[serde(skip)]
    pub ended_job: Option<String>,
}

impl PackageGoal {
    pub(crate) fn new(packages: &dyn PackageManager, verb: PackageVerb, names: &[String]) -> Self {
        Self {
            verb,
            names: names.iter().map(|name| packages.plain_name(name)).collect(),
            undo_mark: None,
            dependencies: Vec::new(),
            ended_job: None,
        }
    }

    pub(crate) fn undoing_install(names: Vec<String>) -> Self {
        Self {
            verb: PackageVerb::Remove,
            names,
            undo_mark: Some(Vec::new()),
            dependencies: Vec::new(),
            ended_job: None,
        }
    }

    pub(crate) fn undoes_install(&self) -> bool {
        self.undo_mark.is_some()
    }
}

/// Drops what a `database` step made, unless it has been put to use since.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DatabaseReversal {
    pub database: String,
    pub user: String,
    pub made: Vec<DatabasePart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DatabasePart {
    Database,
    User,
    Grant,
}

/// The program that the agent is to be.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AgentGoal {
    pub program: Program,
    /// This is within the node's folder. Without one, the program comes from the relay.
    pub backup: Option<PathBuf>,
    /// How long the new program has to link.
    #[serde(rename = "patience")]
    pub timeout: Duration,
}

/// Puts back each of the paths that is gone, and leaves the others as they are.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Missing {
    /// A folder comes before what it holds.
    pub paths: Vec<PathGoal>,
}

/// What a step has left behind, which an undo names and does not delete.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Leftovers {
    /// The summary of the step that left them.
    pub cause: String,
    /// Each comes with its earlier signature, or none if it is new.
    pub paths: BTreeMap<PathBuf, Option<String>>,
    pub accounts: Vec<String>,
    #[serde(rename = "units")]
    pub services: Vec<String>,
}

/// Puts back the firewall's rules. It has those from before and after one step.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Firewall {
    pub job: String,
    pub boot: String,
    pub before: Ruleset,
    /// This is `None` until the step has ended.
    pub after: Option<Ruleset>,
    /// The step's own undo deletes every table, as stopping or reloading the nftables service does.
    pub undo_flushes: bool,
}

/// Removes a folder that a change made, if it is still empty.
#[derive(Clone)]
pub(crate) struct MadeFolder(pub PathGoal);
