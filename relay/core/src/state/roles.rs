//! What admins do to roles.

use drover_proto::{
    ErrorCode,
    v1::{PermissionClass, Problem, Role, RoleList, Rule},
};

use super::{
    Core,
    access::{check_classes, normalised_name},
};
use crate::operator::Operator;

const MAX_RULES: usize = 64;

const MAX_USERS: usize = 64;

impl Core {
    fn shown_role(&self, role: &Role) -> Role {
        let rules = role
            .rules
            .iter()
            .map(|rule| Rule {
                reach: self.with_current_names(&rule.reach),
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
        let name = normalised_name(&role.name)?;
        let mut warnings = Vec::new();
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
            rules.push(self.resolve_rule(by, rule, &mut warnings)?);
        }
        self.check_room_for::<Role>()?;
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
        self.put_access_record(&name, Some(role));
        Ok(RoleList {
            roles: vec![shown],
            warnings,
            replaced,
        })
    }

    fn resolve_rule(
        &self,
        by: &Operator,
        rule: Rule,
        warnings: &mut Vec<String>,
    ) -> Result<Rule, Problem> {
        check_rule(&rule)?;
        let selector = rule.reach.as_ref().map_or("", |reach| &reach.selector);
        let reach = self.resolve_node_set(by, selector, warnings)?;
        if rule.classes.contains(&PermissionClass::Audit.into()) && !reach.selector.is_empty() {
            return Err(Problem::invalid(
                "the audit log tells of every node; put `audit` in a rule without --nodes, \
                     with --add",
            ));
        }
        Ok(Rule {
            reach: Some(reach),
            ..rule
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
        let deleted = self.put_access_record::<Role>(&name, None);
        Ok(RoleList {
            roles: deleted.iter().map(|role| self.shown_role(role)).collect(),
            ..RoleList::default()
        })
    }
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
