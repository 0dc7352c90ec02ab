//! People, and what the roles, grants, tokens and policies have in common.

use std::sync::Arc;

use drover_ops::selector::fold_names;
use drover_proto::{
    ids::NodeId,
    names, v1,
    v1::{Grant, NodeSet, PermissionClass, Problem},
};

use super::Core;
use crate::{
    access,
    access::{AccessRecord, OWNER, Person, Rights},
    operator::Operator,
    principal::Principal,
};

/// Roles, grants and policies each have this limit, since every call reads through the grants.
const MAX_ACCESS_RECORDS: usize = 10_000;

impl Core {
    pub fn rights(&self, principal: &Principal) -> Result<Rights<'_>, Problem> {
        self.access.rights(principal, self.now_ms)
    }

    /// Identifies an operator whose credential has been checked. `sign_in` is that credential's id.
    pub fn operator(&self, name: String, sign_in: String, principal: Principal) -> Operator {
        let is_admin = self
            .rights(&principal)
            .is_ok_and(|rights| rights.is_admin());
        Operator::new(name, sign_in, principal, is_admin)
    }

    pub(super) fn load_people(&mut self, people: Vec<Person>) {
        for person in people {
            self.person_changed(person);
        }
    }

    pub(super) fn update_person(&mut self, person: Person) {
        // The links of a person's Kelpie apps have the person's id in place of a sign-in's.
        if !person.active {
            self.sign_in_ended(&person.id);
        }
        self.person_changed(person);
    }

    fn person_changed(&mut self, person: Person) {
        if !person.active {
            self.revoke_tokens_of(&person.id);
        }
        Arc::make_mut(&mut self.access)
            .people
            .insert(person.id.clone(), person);
        self.enforcement.is_due = true;
    }

    /// Their tokens, grants, shares and signed-in nodes go with them.
    pub(super) fn remove_person(&mut self, id: &str) {
        self.sign_in_ended(id);
        self.revoke_tokens_of(id);
        self.drop_grants("relay", |grant| grant.holder == id || grant.shared_by == id);
        Arc::make_mut(&mut self.access).people.remove(id);
        // Their jobs are withdrawn before their nodes go. A node that leaves ends its attempt,
        // which would let a paced job move on to its next node.
        self.enforcement.is_due = true;
        self.settle();

        let owned: Vec<NodeId> = self
            .registry
            .members()
            .map(|member| &member.record)
            .filter(|record| record.owner.as_ref().is_some_and(|owner| owner.id == id))
            .map(|record| record.id.clone())
            .collect();
        for node in owned {
            self.revoke("relay", &node);
        }
    }

    /// Stores or deletes one, and has everything that is under way checked again.
    pub(super) fn put_access_record<T: AccessRecord>(
        &mut self,
        key: &str,
        value: Option<T>,
    ) -> Option<T> {
        self.effects.writes.access.insert(
            (T::KIND, key.to_owned()),
            value.as_ref().map(T::encode_to_vec),
        );
        self.enforcement.is_due = true;
        let kept = T::table_mut(Arc::make_mut(&mut self.access));
        match value {
            Some(value) => kept.insert(key.to_owned(), value),
            None => kept.remove(key),
        }
    }

    pub(super) fn check_room_for<T: AccessRecord>(&self) -> Result<(), Problem> {
        if T::table(&self.access).len() >= MAX_ACCESS_RECORDS {
            return Err(Problem::invalid(format!(
                "a relay keeps at most {MAX_ACCESS_RECORDS} of these; remove some"
            )));
        }
        Ok(())
    }

    /// Names count among the nodes that the operator sees.
    pub(super) fn resolve_node_set(
        &self,
        by: &Operator,
        selector: &str,
        warnings: &mut Vec<String>,
    ) -> Result<NodeSet, Problem> {
        let rights = self.rights(by.principal())?;
        let seen = self
            .registry
            .members()
            .filter(|member| rights.sees(&member.record));
        access::resolve_node_set(
            selector,
            &seen.map(|member| self.view(member)).collect::<Vec<_>>(),
            warnings,
        )
    }

    /// Writes a set of nodes as answers give it, under the names that they have today.
    pub(super) fn with_current_names(&self, reach: &Option<NodeSet>) -> Option<NodeSet> {
        let reach = reach.as_ref()?;
        Some(NodeSet {
            selector: access::selector_today(reach, &self.registry),
            ..reach.clone()
        })
    }

    /// The nodes that it picks by name, for an entry in the audit log.
    pub(super) fn named_nodes(&self, reach: &Option<NodeSet>) -> String {
        let ids = reach
            .iter()
            .flat_map(|reach| reach.only.iter().chain(&reach.except));
        fold_names(
            ids.filter_map(|id| self.record(id))
                .map(|node| node.name.as_str()),
        )
    }

    pub fn describe_operator(&self, operator: &Operator) -> v1::Person {
        let principal = operator.principal();
        let name = operator.name().to_owned();
        let person = self.access.people.get(&principal.person);
        let roles = match self.access.token_of(principal) {
            Some(token) => vec![held(&token.role, &self.with_current_names(&token.reach))],
            None => person
                .map(|person| self.roles_of(person))
                .unwrap_or_default(),
        };
        let rights = self.rights(principal).ok();
        let is_granted = |class: &v1::PermissionClass| {
            rights
                .as_ref()
                .is_some_and(|rights| rights.is_granted(*class))
        };
        v1::Person {
            admin: operator.is_admin(),
            classes: v1::PermissionClass::ALL
                .into_iter()
                .filter(is_granted)
                .map(i32::from)
                .collect(),
            id: principal.person.clone(),
            name,
            roles,
            groups: person.map(|it| it.groups.clone()).unwrap_or_default(),
            ..v1::Person::default()
        }
    }

    /// Describes each of a person's roles, such as `operator on env=prod by group:ops`.
    pub(super) fn roles_of(&self, person: &Person) -> Vec<String> {
        let describe = |grant: &Grant| match grant.holder == person.id {
            true => held(&grant.role, &self.with_current_names(&grant.reach)),
            false => format!(
                "{} by {}",
                held(&grant.role, &self.with_current_names(&grant.reach)),
                grant.holder
            ),
        };
        let granted = self
            .access
            .grants_of(person)
            .filter(|grant| grant.shared_by.is_empty())
            .map(describe);
        (person.name == OWNER)
            .then(|| access::ADMIN.to_owned())
            .into_iter()
            .chain(granted)
            .collect()
    }
}

fn held(role: &str, reach: &Option<NodeSet>) -> String {
    match NodeSet::describe(reach) {
        "all" => role.to_owned(),
        nodes => format!("{role} on {nodes}"),
    }
}

pub(super) fn normalised_name(name: &str) -> Result<String, Problem> {
    let name = name.trim().to_ascii_lowercase();
    names::check_name(&name).map(|()| name)
}

pub(super) fn check_classes(classes: &[i32]) -> Result<(), Problem> {
    if classes.is_empty()
        || classes
            .iter()
            .any(|class| !PermissionClass::ALL.map(i32::from).contains(class))
    {
        return Err(Problem::invalid(format!(
            "name one or more of the classes {}",
            PermissionClass::list(PermissionClass::ALL)
        )));
    }
    Ok(())
}
