//! Names and descriptions of permissions, rules and reviews.

use std::str::FromStr;

use crate::v1::{Job, NodeSet, PermissionClass, Review, Rule, rollout::Stage};

impl PermissionClass {
    pub const ALL: [Self; 13] = [
        Self::Look,
        Self::LookPrivate,
        Self::PageRead,
        Self::PageAct,
        Self::PageCookies,
        Self::Change,
        Self::Protected,
        Self::Command,
        Self::Shell,
        Self::Copy,
        Self::Forward,
        Self::Secrets,
        Self::Audit,
    ];

    /// Gives a name such as `page-read`.
    pub fn name(self) -> String {
        self.as_str_name()
            .trim_start_matches("PERMISSION_CLASS_")
            .to_ascii_lowercase()
            .replace('_', "-")
    }

    pub fn list(classes: impl IntoIterator<Item = Self>) -> String {
        classes
            .into_iter()
            .map(Self::name)
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Whether its work is done as a system user that the operator chooses.
    pub fn has_user(self) -> bool {
        matches!(self, Self::Command | Self::Shell | Self::Copy)
    }
}

impl FromStr for PermissionClass {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let typed = text.trim().to_ascii_lowercase().replace('_', "-");
        let known = Self::ALL.into_iter().find(|class| class.name() == typed);
        known.ok_or_else(|| format!("the classes are {}", Self::list(Self::ALL)))
    }
}

impl NodeSet {
    pub fn describe(reach: &Option<Self>) -> &str {
        reach
            .as_ref()
            .map(|reach| reach.selector.as_str())
            .filter(|text| !text.is_empty())
            .unwrap_or("all")
    }
}

impl Rule {
    /// Gives a text such as `command, shell on env=prod as deploy`.
    pub fn describe(&self) -> String {
        let users = if self.users.is_empty() {
            String::new()
        } else {
            format!(" as {}", self.users.join(" or "))
        };
        format!(
            "{} on {}{users}",
            PermissionClass::list(self.classes()),
            NodeSet::describe(&self.reach)
        )
    }
}

impl Job {
    pub fn awaits_approval(&self) -> bool {
        let is_pending = self
            .rollout
            .as_ref()
            .is_some_and(|it| matches!(it.stage(), Stage::Previewing | Stage::Pending));
        self.finished_unix_ms.is_none()
            && (is_pending || self.review.as_ref().is_some_and(Review::is_open))
    }
}

impl Review {
    pub fn is_open(&self) -> bool {
        self.approver.is_empty()
    }

    /// A model has proposed the job, and whoever it works for has not yet agreed.
    pub fn awaits_its_person(&self) -> bool {
        self.is_open() && self.proposed && !self.requested
    }
}
