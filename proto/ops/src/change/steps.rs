//! One step, as a node reads it.

use serde::{Deserialize, Serialize};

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
        if_sha256: Option<String>,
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
    Upgrade {
        release: String,
    },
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
    pub keep_children: bool,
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
