//! What admins do to grants.

use drover_proto::{
    ErrorCode,
    v1::{Grant, GrantList, GrantRequest, NodeSet, PermissionClass, Problem},
};

use super::Core;
use crate::{access, access::GROUP, operator::Operator};

const MAX_GROUP_BYTES: usize = 512;

impl Core {
    /// A person's id, or a group with its prefix.
    pub(super) fn find_holder(
        &self,
        text: &str,
        warnings: &mut Vec<String>,
    ) -> Result<String, Problem> {
        let text = text.trim();
        let people = || self.access.people.values();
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
        let holder = self.find_holder(&request.holder, &mut warnings)?;
        let role = self.role(&request.role)?.name.clone();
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
        let grant = self.put_grant(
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

    pub(super) fn put_grant(&mut self, by: &Operator, grant: Grant) -> Result<Grant, Problem> {
        self.check_room_for::<Grant>()?;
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
            self.put_access_record::<Grant>(&stored_key, None);
        }
        self.put_access_record(&key, Some(grant.clone()));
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
        let holder = self.find_holder(&request.holder, &mut Vec::new())?;
        let role = request.role.trim().to_ascii_lowercase();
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
        is_typed_pattern
            || NodeSet::describe(&self.with_current_names(reach)).eq_ignore_ascii_case(selector)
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
            if let Some(grant) = self.put_access_record::<Grant>(&key, None) {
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
            reach: self.with_current_names(&grant.reach),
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
}
