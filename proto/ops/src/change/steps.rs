//! The kinds of step, each a type.
//!
//! To add one, declare its type and name it in the list below. The server then fails to compile
//! until its `match` on [`Action`] has an arm for it.

use drover_proto::v1::PermissionClass;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{StepKind, StepType};
use crate::{
    access::Permission,
    operations::{ParamList, Params, ParamsExt, Revision, choice},
    revision::has_delicate_path,
};

/// One step, as a node reads it.
#[derive(Debug, Clone)]
pub struct Step {
    pub name: Option<String>,
    pub if_changed: Vec<String>,
    pub literal: bool,
    /// The [`Validation`] of a kind that takes one.
    pub validate: Option<String>,
    pub action: Action,
}

/// Makes the enum and the table from one list, so that neither can lack a kind.
macro_rules! step_kinds {
    ($($kind:ident,)*) => {
        /// What a step does.
        #[derive(Debug, Clone)]
        pub enum Action {
            $($kind($kind),)*
        }

        impl Action {
            pub fn read(step: &Params) -> Result<Self, serde_json::Error> {
                match step.text("step") {
                    $($kind::NAME => $kind::deserialize(step).map(Self::$kind),)*
                    other => Err(serde::de::Error::unknown_variant(other, &[$($kind::NAME,)*])),
                }
            }
        }

        pub static STEP_KINDS: &[StepKind] = &[$({
            static FIELDS: ParamList = ParamList::of::<$kind>();
            StepKind::of::<$kind>(&FIELDS)
        },)*];
    };
}

step_kinds! {
    Write, Edit, Append, Permissions, Folder, Link, Remove, Restore,
    Service, Package, Database, Run, Reboot, Upgrade,
    Revert, PutBack, Accept,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct CommonFields {
    /// What later steps call this one
    pub name: Option<String>,
    /// Only on the nodes that this selector matches
    #[expect(dead_code, reason = "the relay reads it, before any node does")]
    pub when: Option<String>,
    /// Only if an earlier step with one of these names changed something
    #[serde(default)]
    pub if_changed: Vec<String>,
    /// Leave placeholders as they are
    #[serde(default)]
    pub literal: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Ownership {
    /// Permissions in octal, such as 0640
    pub mode: Option<String>,
    /// A user's name or number
    pub owner: Option<String>,
    /// A group's name or number
    pub group: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct Validation {
    /// A command that checks the result, with the path in $DROVER_FILE, in place of the usual one;
    /// or `none`
    pub validate: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Write {
    /// The absolute path
    pub path: String,
    /// The text
    pub content: Option<String>,
    /// The exact bytes, in place of text
    pub base64: Option<String>,
    /// Refuse unless the file still has this SHA-256, or the new content
    pub if_sha256: Option<String>,
    #[serde(flatten)]
    pub ownership: Ownership,
    #[serde(flatten)]
    pub validation: Validation,
}

impl StepType for Write {
    const NAME: &str = "write";
    const HELP: &str = "Give a file this content";
    const COULD_SHOW_PRIVATE: bool = true;
    const REVISION: Revision = Revision::OneIf(has_delicate_path);

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Edit {
    /// The absolute path
    pub path: String,
    /// The text to find
    pub old: String,
    /// What to put in its place
    pub new: String,
    #[serde(flatten)]
    pub validation: Validation,
}

impl StepType for Edit {
    const NAME: &str = "edit";
    const HELP: &str = "Replace text that occurs once in a file";
    const COULD_SHOW_PRIVATE: bool = true;
    const REVISION: Revision = Revision::OneIf(has_delicate_path);

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Append {
    /// The absolute path
    pub path: String,
    /// The line, or several
    pub line: String,
    #[serde(flatten)]
    pub validation: Validation,
}

impl StepType for Append {
    const NAME: &str = "append";
    const HELP: &str = "Add a line to the end of a file, unless it is there";
    const COULD_SHOW_PRIVATE: bool = true;
    const REVISION: Revision = Revision::OneIf(has_delicate_path);

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Permissions {
    /// The absolute path
    pub path: String,
    #[serde(flatten)]
    pub ownership: Ownership,
}

impl StepType for Permissions {
    const NAME: &str = "permissions";
    const HELP: &str = "Set the mode or owner of a file or folder";
    const COULD_SHOW_PRIVATE: bool = true;
    const REVISION: Revision = Revision::OneIf(has_delicate_path);

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Folder {
    /// The absolute path
    pub path: String,
    #[serde(flatten)]
    pub ownership: Ownership,
}

impl StepType for Folder {
    const NAME: &str = "folder";
    const HELP: &str = "Make a folder, and those above it";
    const COULD_SHOW_PRIVATE: bool = true;
    const REVISION: Revision = Revision::OneIf(has_delicate_path);

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Link {
    /// The absolute path
    pub path: String,
    /// What it points to
    pub target: String,
    #[serde(flatten)]
    pub validation: Validation,
}

impl StepType for Link {
    const NAME: &str = "link";
    const HELP: &str = "Make a symbolic link";
    const COULD_SHOW_PRIVATE: bool = true;
    const REVISION: Revision = Revision::OneIf(has_delicate_path);

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Remove {
    /// The absolute path
    pub path: String,
    /// Also remove what a folder holds
    #[serde(default)]
    pub recursive: bool,
    #[serde(flatten)]
    pub validation: Validation,
}

impl StepType for Remove {
    const NAME: &str = "remove";
    const HELP: &str = "Remove a file, a link or an empty folder";
    const COULD_SHOW_PRIVATE: bool = true;
    const REVISION: Revision = Revision::OneIf(has_delicate_path);

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Restore {
    /// The absolute path
    pub path: String,
    /// That change's job; the latest unless given
    pub job: Option<String>,
    #[serde(flatten)]
    pub validation: Validation,
}

impl StepType for Restore {
    const NAME: &str = "restore";
    const HELP: &str = "Put a file back as it was before a change";
    const COULD_SHOW_PRIVATE: bool = true;
    const REVISION: Revision = Revision::OneIf(has_delicate_path);

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Service {
    /// One name
    pub service: String,
    /// What to do
    pub action: ServiceVerb,
}

impl StepType for Service {
    const NAME: &str = "service";
    const HELP: &str = "Start, stop, restart, reload, enable or disable a service";
    const COULD_SHOW_PRIVATE: bool = false;
    // An agent of revision 0 takes a service for good while a unit that belongs to it has failed.
    const REVISION: Revision = Revision::One;

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Package {
    /// 1 to 50 names
    #[serde(default)]
    pub packages: Vec<String>,
    /// Install unless given
    #[serde(default)]
    pub action: PackageVerb,
    /// Upgrade every package, in place of names
    #[serde(default)]
    pub all: bool,
}

impl StepType for Package {
    const NAME: &str = "package";
    const HELP: &str = "Install, remove or upgrade packages with apt";
    const COULD_SHOW_PRIVATE: bool = false;
    // An agent of revision 0 undoes an install by purging.
    const REVISION: Revision = Revision::One;

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Database {
    /// 1 to 32 letters, digits or _
    pub database: String,
    /// Likewise
    pub user: String,
    /// A secret's placeholder
    pub password: String,
}

impl StepType for Database {
    const NAME: &str = "database";
    const HELP: &str = "Make a MariaDB database, and a user on localhost with all rights to it";
    const COULD_SHOW_PRIVATE: bool = false;
    // An agent of revision 0 undoes it by dropping the database whole.
    const REVISION: Revision = Revision::One;

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

/// A node also stores it, as the way to undo a step.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["command"]))]
pub struct Run {
    /// The script
    pub command: String,
    /// Skip it if this path exists
    pub creates: Option<String>,
    /// A script that takes it back
    pub undo: Option<String>,
    /// Undo it by running it again once the other steps are undone
    pub reapply: bool,
    /// It could cut the node off, so arm the lockout guard
    pub protected: bool,
    /// Run in this folder instead of /
    pub cwd: Option<String>,
    /// Environment variables, as NAME=VALUE
    pub env: Vec<String>,
    /// Run as this user
    pub user: Option<String>,
    /// End it after this long; 1h unless given
    #[schemars(extend("format" = "duration"))]
    pub timeout: Option<String>,
    /// Spare what the command leaves running when it ends
    pub keep_children: bool,
}

impl StepType for Run {
    const NAME: &str = "run";
    const HELP: &str = "Run a shell command, whose effect Drover cannot preview";
    const COULD_SHOW_PRIVATE: bool = false;
    const REVISION: Revision = Revision::Any;

    fn permissions(step: &Params) -> Vec<Permission> {
        vec![Permission::controlling(
            PermissionClass::Command,
            step.text("user"),
        )]
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Reboot {}

impl StepType for Reboot {
    const NAME: &str = "reboot";
    const HELP: &str = "Reboot, and succeed once the node is back; only as the last step";
    const COULD_SHOW_PRIVATE: bool = false;
    const REVISION: Revision = Revision::Any;

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Upgrade {
    /// What to replace
    pub program: Program,
    /// The relay's release.json
    pub release: String,
}

impl StepType for Upgrade {
    const NAME: &str = "upgrade";
    const HELP: &str = "Replace the agent by a signed one from the relay, if that links; \
        `drover upgrade` fills this in";
    const COULD_SHOW_PRIVATE: bool = false;
    const REVISION: Revision = Revision::Any;

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Revert {
    /// Its id
    pub job: String,
}

impl StepType for Revert {
    const NAME: &str = "revert";
    const HELP: &str = "Take back what an earlier job changed";
    const COULD_SHOW_PRIVATE: bool = true;
    // It can come to a step of any kind.
    const REVISION: Revision = Revision::One;

    fn permissions(_: &Params) -> Vec<Permission> {
        // The relay adds what the earlier job needed, which only history knows.
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct PutBack {
    /// Only these paths, services or packages
    #[serde(default)]
    pub only: Vec<String>,
}

impl StepType for PutBack {
    const NAME: &str = "put_back";
    const HELP: &str = "Return what has drifted to how changes left it";
    const COULD_SHOW_PRIVATE: bool = true;
    // It can come to a step of any kind.
    const REVISION: Revision = Revision::One;

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Accept {
    /// Only these paths, services or packages
    #[serde(default)]
    pub only: Vec<String>,
}

impl StepType for Accept {
    const NAME: &str = "accept";
    const HELP: &str = "Take what has drifted as the new normal";
    const COULD_SHOW_PRIVATE: bool = true;
    const REVISION: Revision = Revision::Any;

    fn permissions(_: &Params) -> Vec<Permission> {
        Vec::new()
    }
}

choice! {
    pub enum ServiceVerb {
        Start = "start",
        Stop = "stop",
        Restart = "restart",
        Reload = "reload",
        Enable = "enable",
        Disable = "disable",
    }
}

choice! {
    #[derive(Default)]
    pub enum PackageVerb {
        #[default]
        Install = "install",
        Remove = "remove",
        Upgrade = "upgrade",
    }
}

choice! {
    pub enum Program {
        Agent = "drover-agent",
    }
}
