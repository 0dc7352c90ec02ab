//! Who may do what: people, roles, grants, tokens and policies, as data without I/O.

mod authorization;
mod names;
mod node_sets;
mod records;
mod rights;

use std::collections::BTreeMap;

pub use authorization::{JobAuthorization, OpenJob};
use data_encoding::HEXLOWER;
use drover_ops::access::Permission;
use drover_proto::{
    ids,
    v1::{Grant, PermissionClass, Policy, Role, Rule, Token},
};
pub(crate) use names::{label_terms, selector_today};
pub(crate) use node_sets::{NodeScope, TrustedLabels, resolve_node_set};
pub use records::AccessRecord;
pub use rights::Rights;

use crate::fleet::NodeRecord;

/// The name of the first person, who is an admin without any grant.
pub const OWNER: &str = "owner";
pub const ADMIN: &str = "admin";
pub const GROUP: &str = "group:";
pub const EVERYONE: &str = "everyone";

/// Somebody who can sign in, or could.
#[derive(Debug, Clone)]
pub struct Person {
    pub id: String,
    pub name: String,
    /// The groups that their provider last named.
    pub groups: Vec<String>,
    pub active: bool,
}

/// People and tokens are keyed by id, and roles and policies by name.
#[derive(Clone, Default)]
pub struct Access {
    pub people: BTreeMap<String, Person>,
    pub roles: BTreeMap<String, Role>,
    /// A grant's key is [`key_of`], or whatever key an earlier release stored it under.
    pub grants: BTreeMap<String, Grant>,
    pub tokens: BTreeMap<String, Token>,
    pub policies: BTreeMap<String, Policy>,
}

impl Access {
    pub fn with_built_in_roles(mut self) -> Self {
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
    pub fn policies_on<'a>(
        &self,
        nodes: impl Iterator<Item = &'a NodeRecord> + Clone,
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
            let scope = NodeScope::of(policy.reach.as_ref());
            nodes.clone().any(|node| scope.covers(node))
        });
        reaching.map(|policy| &policy.name)
    }
}

/// Two grants have one key if they give the same holder the same role on the same nodes, whatever
/// those were called. A node is shared with each holder in one role only.
pub fn key_of(grant: &Grant) -> String {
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
