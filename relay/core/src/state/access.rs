//! What admins do to roles and grants.

use std::sync::Arc;

use drover_ops::selector::fold_names;
use drover_proto::{
    ErrorCode,
    ids::NodeId,
    names, v1,
    v1::{Grant, GrantList, GrantRequest, NodeSet, PermissionClass, Problem, Role, RoleList, Rule},
};

use super::Core;
use crate::{
    access,
    access::{AccessRecord, GROUP, OWNER, Person, Rights},
    operator::Operator,
    principal::Principal,
};

const MAX_RULES: usize = 64;
const MAX_USERS: usize = 64;
/// Of each of roles, grants and policies. Every call reads through the grants.
const MAX_KEPT: usize = 10_000;
const MAX_GROUP_BYTES: usize = 512;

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
    pub(super) fn person_removed(&mut self, id: &str) {
        self.sign_in_ended(id);
        self.revoke_tokens_of(id);
        self.drop_grants("relay", |grant| grant.holder == id || grant.shared_by == id);
        Arc::make_mut(&mut self.access).people.remove(id);
        // Their jobs are withdrawn before their nodes go. A node that leaves ends its attempt, which would
        // let a paced job move on to its next node.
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
    pub(super) fn keep<T: AccessRecord>(&mut self, key: &str, value: Option<T>) -> Option<T> {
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

    pub(super) fn room_for<T: AccessRecord>(&self) -> Result<(), Problem> {
        if T::table(&self.access).len() >= MAX_KEPT {
            return Err(Problem::invalid(format!(
                "a relay keeps at most {MAX_KEPT} of these; remove some"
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

    /// As answers give it: under the names that its nodes have today.
    pub(super) fn today(&self, reach: &Option<NodeSet>) -> Option<NodeSet> {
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

    fn shown_role(&self, role: &Role) -> Role {
        let rules = role
            .rules
            .iter()
            .map(|rule| Rule {
                reach: self.today(&rule.reach),
                ..rule.clone()
            })
            .collect();
        Role {
            rules,
            ..role.clone()
        }
    }

    pub(super) fn role(&self, name: &str) -> Result<&Role, Problem> {
        self.access
            .roles
            .get(&name.trim().to_ascii_lowercase())
            .ok_or_else(|| {
                let known: Vec<&str> = self.access.roles.keys().map(String::as_str).collect();
                Problem::invalid(format!(
                    "there is no role `{name:.80}`; the roles are {:.400}",
                    known.join(", ")
                ))
            })
    }

    /// A rule can name nodes, so others than admins see only the roles that concern them.
    pub fn list_roles(&self, by: &Operator) -> RoleList {
        let mine = self.list_grants(by).grants;
        let shown = |role: &&Role| {
            by.is_admin() || role.built_in || mine.iter().any(|grant| grant.role == role.name)
        };
        RoleList {
            roles: self
                .access
                .roles
                .values()
                .filter(shown)
                .map(|role| self.shown_role(role))
                .collect(),
            ..RoleList::default()
        }
    }

    pub(super) fn set_role(
        &mut self,
        by: &Operator,
        role: Role,
        add: bool,
    ) -> Result<RoleList, Problem> {
        let (name, mut warnings) = (own_name(&role.name)?, Vec::new());
        let old = self.access.roles.get(&name);
        if old.is_some_and(|old| old.built_in) {
            return Err(Problem::invalid(format!(
                "`{name}` is built in; give your own role another name"
            )));
        }
        let replaced = old.filter(|_| !add).map(|old| self.shown_role(old));
        let mut rules = old
            .filter(|_| add)
            .map(|old| old.rules.clone())
            .unwrap_or_default();
        if role.rules.is_empty() || rules.len() + role.rules.len() > MAX_RULES {
            return Err(Problem::invalid(format!(
                "a role has 1 to {MAX_RULES} rules"
            )));
        }
        for rule in role.rules {
            check_rule(&rule)?;
            let reach = self.resolve_node_set(
                by,
                rule.reach.as_ref().map_or("", |reach| &reach.selector),
                &mut warnings,
            )?;
            if rule.classes.contains(&PermissionClass::Audit.into()) && !reach.selector.is_empty() {
                return Err(Problem::invalid(
                    "the audit log tells of every node; put `audit` in a rule without --nodes, \
                     with --add",
                ));
            }
            rules.push(Rule {
                reach: Some(reach),
                ..rule
            });
        }
        self.room_for::<Role>()?;
        let role = Role {
            name: name.clone(),
            rules,
            built_in: false,
        };
        let shown = self.shown_role(&role);
        self.audit(
            by.name(),
            "set_role",
            &name,
            shown
                .rules
                .iter()
                .map(Rule::describe)
                .collect::<Vec<_>>()
                .join("; "),
        );
        self.keep(&name, Some(role));
        Ok(RoleList {
            roles: vec![shown],
            warnings,
            replaced,
        })
    }

    pub(super) fn delete_role(&mut self, by: &Operator, name: &str) -> Result<RoleList, Problem> {
        let Role { name, built_in, .. } = self.role(name)?.clone();
        let live_tokens = self
            .access
            .tokens
            .values()
            .filter(|it| !it.revoked && it.expires_unix_ms > self.now_ms);
        let mut held = self
            .access
            .grants
            .values()
            .map(|grant| &grant.role)
            .chain(live_tokens.map(|token| &token.role));
        if built_in || held.any(|role| *role == name) {
            let why = format!(
                "`{name}` is built in or still held; `drover grants` and `drover token list` show \
                 by whom"
            );
            return Err(Problem::new(ErrorCode::InUse, why));
        }
        self.audit(by.name(), "delete_role", &name, String::new());
        let deleted = self.keep::<Role>(&name, None);
        Ok(RoleList {
            roles: deleted.iter().map(|role| self.shown_role(role)).collect(),
            ..RoleList::default()
        })
    }

    /// A person's id, or a group with its prefix.
    pub(super) fn find_holder(
        &self,
        text: &str,
        warnings: &mut Vec<String>,
    ) -> Result<String, Problem> {
        let (text, people) = (text.trim(), || self.access.people.values());
        let Some((_, group)) = text
            .split_at_checked(GROUP.len())
            .filter(|(it, _)| it.eq_ignore_ascii_case(GROUP))
        else {
            let person =
                people().find(|person| person.name.eq_ignore_ascii_case(text) || person.id == text);
            return person.map(|person| person.id.clone()).ok_or_else(|| {
                let why = format!(
                    "nobody is named `{text:.80}`; they must be added or sign in first, or write \
                     group:NAME"
                );
                Problem::new(ErrorCode::NoMatch, why)
            });
        };
        if group.is_empty() || group.len() > MAX_GROUP_BYTES || group.contains(char::is_control) {
            return Err(Problem::invalid(format!(
                "a group's name is one line of 1 to {MAX_GROUP_BYTES} bytes"
            )));
        }
        let groups = || people().flat_map(|person| &person.groups);
        if !groups().any(|known| known == group) {
            warnings.push(
                match groups().find(|known| known.eq_ignore_ascii_case(group)) {
                    Some(known) => format!(
                        "letter case counts in groups, and the provider writes this one `{known}`"
                    ),
                    None => format!("nobody has signed in with the group `{group}` yet"),
                },
            );
        }
        Ok(format!("{GROUP}{group}"))
    }

    pub(super) fn add_grant(
        &mut self,
        by: &Operator,
        request: &GrantRequest,
    ) -> Result<GrantList, Problem> {
        let mut warnings = Vec::new();
        let (holder, role) = (
            self.find_holder(&request.holder, &mut warnings)?,
            self.role(&request.role)?.name.clone(),
        );
        let reach = self.resolve_node_set(by, &request.selector, &mut warnings)?;
        let has_audit = self
            .role(&role)?
            .rules
            .iter()
            .any(|rule| rule.classes.contains(&PermissionClass::Audit.into()));
        if has_audit && role != access::ADMIN && !reach.selector.is_empty() {
            warnings.push(
                "a grant on some nodes does not allow reading the audit log, which tells of all"
                    .to_owned(),
            );
        }
        let grant = self.keep_grant(
            by,
            Grant {
                holder,
                role,
                reach: Some(reach),
                ..Grant::default()
            },
        )?;
        Ok(GrantList {
            grants: vec![grant],
            warnings,
        })
    }

    pub(super) fn keep_grant(&mut self, by: &Operator, grant: Grant) -> Result<Grant, Problem> {
        self.room_for::<Grant>()?;
        let grant = Grant {
            made_by: by.name().to_owned(),
            made_unix_ms: self.now_ms,
            ..grant
        };
        let key = access::key_of(&grant);
        let of_holder = self
            .access
            .grants
            .iter()
            .filter(|(_, old)| old.holder == grant.holder);
        let same: Vec<String> = of_holder
            .filter(|(_, old)| access::key_of(old) == key)
            .map(|(key, _)| key.clone())
            .collect();
        for stored_key in same {
            self.keep::<Grant>(&stored_key, None);
        }
        self.keep(&key, Some(grant.clone()));
        Ok(self.audit_grant(
            by.name(),
            if grant.shared_by.is_empty() {
                "grant"
            } else {
                "share"
            },
            &grant,
        ))
    }

    pub(super) fn remove_grant(
        &mut self,
        by: &Operator,
        request: &GrantRequest,
    ) -> Result<GrantList, Problem> {
        let (holder, role) = (
            self.find_holder(&request.holder, &mut Vec::new())?,
            request.role.trim().to_ascii_lowercase(),
        );
        let is_meant = |grant: &&Grant| {
            grant.shared_by.is_empty()
                && grant.holder == holder
                && (role.is_empty() || grant.role == role)
                && (request.selector.is_empty()
                    || self.is_written_as(&grant.reach, request.selector.trim()))
        };
        let meant: Vec<Grant> = self
            .access
            .grants
            .values()
            .filter(is_meant)
            .cloned()
            .collect();
        let grants = self.drop_grants(by.name(), |grant| meant.contains(grant));
        let kept = self
            .access
            .people
            .get(&holder)
            .map(|person| self.roles_of(person))
            .unwrap_or_default()
            .join(", ");
        let kept = (!kept.is_empty()).then(|| format!("{} is still {kept}", request.holder.trim()));
        if grants.is_empty() {
            let why = kept.map_or(String::new(), |kept| format!(", though {kept}"));
            return Err(Problem::new(
                ErrorCode::NoMatch,
                format!("there is no such grant{why}; `drover grants` lists them"),
            ));
        }
        Ok(GrantList {
            grants,
            warnings: kept.into_iter().collect(),
        })
    }

    /// A plain name counts only as listings give it today, since the one that was typed may be
    /// another node's now.
    fn is_written_as(&self, reach: &Option<NodeSet>, selector: &str) -> bool {
        let is_typed_pattern = selector.contains(['*', '?'])
            && NodeSet::describe(reach).eq_ignore_ascii_case(selector);
        is_typed_pattern || NodeSet::describe(&self.today(reach)).eq_ignore_ascii_case(selector)
    }

    pub(super) fn drop_grants(
        &mut self,
        actor: &str,
        unwanted: impl Fn(&Grant) -> bool,
    ) -> Vec<Grant> {
        let keys: Vec<String> = self
            .access
            .grants
            .iter()
            .filter(|(_, grant)| unwanted(grant))
            .map(|(key, _)| key.clone())
            .collect();
        let mut dropped = Vec::new();
        for key in keys {
            if let Some(grant) = self.keep::<Grant>(&key, None) {
                let action = if grant.shared_by.is_empty() {
                    "ungrant"
                } else {
                    "unshare"
                };
                dropped.push(self.audit_grant(actor, action, &grant));
            }
        }
        dropped
    }

    fn audit_grant(&mut self, actor: &str, action: &'static str, grant: &Grant) -> Grant {
        let grant = self.named(grant);
        let detail = format!("{} on {}", grant.role, NodeSet::describe(&grant.reach));
        self.audit_on(
            actor,
            action,
            &grant.holder_name,
            self.named_nodes(&grant.reach),
            detail,
        );
        grant
    }

    fn named(&self, grant: &Grant) -> Grant {
        let holder_name = self
            .access
            .people
            .get(&grant.holder)
            .map_or(&grant.holder, |person| &person.name)
            .clone();
        Grant {
            holder_name,
            reach: self.today(&grant.reach),
            ..grant.clone()
        }
    }

    pub fn list_grants(&self, by: &Operator) -> GrantList {
        let me = &by.principal().person;
        let mine: Vec<&Grant> = self
            .access
            .people
            .get(me)
            .into_iter()
            .flat_map(|it| self.access.grants_of(it))
            .collect();
        let shown = self
            .access
            .grants
            .values()
            .filter(|it| by.is_admin() || it.shared_by == *me || mine.contains(it));
        let mut grants: Vec<Grant> = shown.map(|grant| self.named(grant)).collect();
        grants.sort_by(|a, b| a.holder_name.cmp(&b.holder_name));
        GrantList {
            grants,
            warnings: Vec::new(),
        }
    }

    pub fn describe_operator(&self, operator: &Operator) -> v1::Person {
        let (principal, name) = (operator.principal(), operator.name().to_owned());
        let person = self.access.people.get(&principal.person);
        let roles = match self.access.token_of(principal) {
            Some(token) => vec![held(&token.role, &self.today(&token.reach))],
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

    /// Such as `operator on env=prod by group:ops`.
    fn roles_of(&self, person: &Person) -> Vec<String> {
        let describe = |grant: &Grant| match grant.holder == person.id {
            true => held(&grant.role, &self.today(&grant.reach)),
            false => format!(
                "{} by {}",
                held(&grant.role, &self.today(&grant.reach)),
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

pub(super) fn own_name(name: &str) -> Result<String, Problem> {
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

fn check_rule(rule: &Rule) -> Result<(), Problem> {
    check_classes(&rule.classes)?;
    let is_user = |user: &String| {
        (1..=256).contains(&user.len()) && !user.contains(|c: char| c <= ' ' || c == '{')
    };
    if rule.users.len() > MAX_USERS || !rule.users.iter().all(is_user) {
        return Err(Problem::invalid(format!(
            "give at most {MAX_USERS} system users, each one word"
        )));
    }
    if !rule.users.is_empty()
        && (rule.classes().any(|it| it == PermissionClass::Change)
            || !rule.classes().any(PermissionClass::has_user))
    {
        return Err(Problem::invalid(
            "users limit only command, shell and copy, and a change acts as the agent's own user; \
             put the other classes in a rule of their own, with --add",
        ));
    }
    Ok(())
}
