//! TEMPORARY: turns a step's action into the typed one. Once `drover_ops::change::Step` has that
//! itself, use it in place of this file.

use drover_ops::change::{
    self as ops,
    steps::{self as kinds, Action},
};

pub(crate) struct Step {
    pub name: Option<String>,
    pub if_changed: Vec<String>,
    pub literal: bool,
    pub validate: Option<String>,
    pub action: Action,
}

impl From<ops::Step> for Step {
    fn from(step: ops::Step) -> Self {
        let validation = kinds::Validation {
            validate: step.validate.clone(),
        };
        let action = match step.action {
            ops::Action::Write {
                path,
                content,
                base64,
                if_sha256,
                ownership,
            } => Action::Write(kinds::Write {
                path,
                content,
                base64,
                if_sha256,
                ownership,
                validation,
            }),
            ops::Action::Edit { path, old, new } => Action::Edit(kinds::Edit {
                path,
                old,
                new,
                validation,
            }),
            ops::Action::Append { path, line } => Action::Append(kinds::Append {
                path,
                line,
                validation,
            }),
            ops::Action::Permissions { path, ownership } => {
                Action::Permissions(kinds::Permissions { path, ownership })
            }
            ops::Action::Folder { path, ownership } => {
                Action::Folder(kinds::Folder { path, ownership })
            }
            ops::Action::Link { path, target } => Action::Link(kinds::Link {
                path,
                target,
                validation,
            }),
            ops::Action::Remove { path, recursive } => Action::Remove(kinds::Remove {
                path,
                recursive,
                validation,
            }),
            ops::Action::Restore { path, job } => Action::Restore(kinds::Restore {
                path,
                job,
                validation,
            }),
            ops::Action::Service { service, action } => {
                Action::Service(kinds::Service { service, action })
            }
            ops::Action::Package {
                packages,
                action,
                all,
            } => Action::Package(kinds::Package {
                packages,
                action,
                all,
            }),
            ops::Action::Database {
                database,
                user,
                password,
            } => Action::Database(kinds::Database {
                database,
                user,
                password,
            }),
            ops::Action::Upgrade { release } => Action::Upgrade(kinds::Upgrade {
                release,
                program: kinds::Program::Agent,
            }),
            ops::Action::Revert { job } => Action::Revert(kinds::Revert { job }),
            ops::Action::PutBack { only } => Action::PutBack(kinds::PutBack { only }),
            ops::Action::Accept { only } => Action::Accept(kinds::Accept { only }),
            ops::Action::Run(run) => Action::Run(run),
            ops::Action::Reboot => Action::Reboot(kinds::Reboot {}),
        };
        Self {
            name: step.name,
            if_changed: step.if_changed,
            literal: step.literal,
            validate: step.validate,
            action,
        }
    }
}
