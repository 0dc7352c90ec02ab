//! Who may do what: people, roles, grants, tokens and policies, as data without I/O.

mod authorization;
mod names;
mod reach;
mod rights;

use std::collections::BTreeMap;

pub(crate) use authorization::{JobAuthorization, OpenJob};
use data_encoding::HEXLOWER;
pub(crate) use drover_identity::OWNER;
use drover_identity::Person;
use drover_ops::access::Permission;
use drover_proto::{
    ids,
    v1::{Grant, ModelLimits, PermissionClass, Policy, Role, Rule, Token},
};
pub(crate) use names::{label_terms, selector_today};
pub(crate) use reach::{Scope, Trusted, fix};
pub(crate) use rights::Rights;

use crate::registry::Record;

pub(crate) const ADMIN: &str = "admin";
pub(crate) const GROUP: &str = "group:";
pub(crate) const EVERYONE: &str = "everyone";

#[derive(Default)]
pub(crate) struct Access {
    /// By id.
    pub people: BTreeMap<String, Person>,
    /// By name.
    pub roles: BTreeMap<String, Role>,
    /// By [`key_of`], or by the key under which an earlier version stored it.
    pub grants: BTreeMap<String, Grant>,
    /// By id.
    pub tokens: BTreeMap<String, Token>,
    /// By name.
    pub policies: BTreeMap<String, Policy>,
}

/// A person, or one of their tokens. The tags are a stored format.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Who {
    #[prost(string, tag = "1")]
    pub person: String,
    /// Empty for the person's own sign-in.
    #[prost(string, tag = "2")]
    pub token: String,
    /// Only if it is a model that acts for them.
    #[prost(message, optional, tag = "3")]
    pub model: Option<ModelLimits>,
}

impl Who {
    pub(crate) fn person(id: &str) -> Self {
        Self {
            person: id.to_owned(),
            ..Self::default()
        }
    }

    /// A person may take up what their tokens began, but a token only what it began itself, and a
    /// model only what a model did.
    pub(crate) fn acts_for(&self, other: &Self) -> bool {
        self.person == other.person
            && (self.token.is_empty() || self.token == other.token)
            && (self.model.is_none() || other.model.is_some())
    }
}

impl Access {
    pub(crate) fn with_built_in_roles(mut self) -> Self {
        let of_operator = PermissionClass::ALL
            .into_iter()
            .filter(|class| ![PermissionClass::Secrets, PermissionClass::Audit].contains(class))
            .collect();
        let roles = [
            (
                "viewer",
                vec![PermissionClass::Look, PermissionClass::PageRead],
            ),
            ("operator", of_operator),
            (ADMIN, PermissionClass::ALL.to_vec()),
        ];
        for (name, classes) in roles {
            let rule = Rule {
                classes: classes.into_iter().map(Into::into).collect(),
                ..Rule::default()
            };
            self.roles.insert(
                name.to_owned(),
                Role {
                    name: name.to_owned(),
                    rules: vec![rule],
                    built_in: true,
                },
            );
        }
        self
    }

    /// The names of the policies that want a second person for such work on any of these nodes.
    pub(crate) fn policies_on<'a>(
        &self,
        nodes: impl Iterator<Item = &'a Record> + Clone,
        needs: &[Permission],
    ) -> impl Iterator<Item = &String> {
        let covers = |policy: &Policy, need: &Permission| {
            policy.classes().any(|class| {
                class == need.class() || class == PermissionClass::Change && need.controls
            })
        };
        let fitting = self
            .policies
            .values()
            .filter(move |policy| needs.iter().any(|need| covers(policy, need)));
        let reaching = fitting.filter(move |policy| {
            let scope = Scope::of(policy.reach.as_ref());
            nodes.clone().any(|node| scope.covers(node))
        });
        reaching.map(|policy| &policy.name)
    }
}

/// Two grants have one key if they give the same holder the same role on the same nodes, whatever
/// those were called. A node is shared with each holder in one role only.
pub(crate) fn key_of(grant: &Grant) -> String {
    let reach = grant.reach.clone().unwrap_or_default();
    if !grant.shared_by.is_empty() {
        return format!("share {} {}", reach.only.concat(), grant.holder);
    }
    if reach.selector.is_empty() {
        return format!("{}  {}", grant.role, grant.holder);
    }
    let nodes = [label_terms(&reach.selector), reach.only, reach.except]
        .map(|terms| terms.join(","))
        .join(";");
    format!(
        "{} {} {}",
        grant.role,
        HEXLOWER.encode(&ids::sha256(nodes.as_bytes())),
        grant.holder
    )
}

#[cfg(test)]
mod tests;
