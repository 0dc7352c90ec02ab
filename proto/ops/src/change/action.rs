//! TEMPORARY: the shape that the server matches on until it takes `steps::Action`.

use serde::Deserialize;

use super::{Ownership, PackageVerb, Run, ServiceVerb};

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
