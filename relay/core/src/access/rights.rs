//! What one person, or one of their tokens, may do at this moment.

use drover_ops::{access::Permission, selector::Selector};
use drover_proto::{
    ErrorCode,
    ids::Id,
    v1::{Grant, NodeSet, PermissionClass, Problem, Rule, Token},
};

use super::{ADMIN, Access, EVERYONE, GROUP, NodeScope, OWNER, Person};
use crate::{fleet::NodeRecord, principal::Principal};

pub struct Rights<'a> {
    access: &'a Access,
    person: &'a Person,
    granted: Permits<'a>,
    /// What others have shared of their own nodes.
    shared: Permits<'a>,
    /// A token may do only what both this and its creator's rights allow.
    token: Option<Permits<'a>>,
    /// A model may reach only the nodes that match all of these selectors.
    model: Option<Vec<Selector>>,
}

#[derive(Default)]
struct Permits<'a>(Vec<Permit<'a>>);

/// One rule of a role, on the nodes for which the role is held.
struct Permit<'a> {
    role: &'a str,
    rule: &'a Rule,
    of_rule: NodeScope<'a>,
    of_holder: NodeScope<'a>,
}

impl Access {
    /// Fails for a person or a token that is no more, and for a person who has no role.
    pub fn rights(&self, principal: &Principal, now_ms: u64) -> Result<Rights<'_>, Problem> {
        let gone = |why: &str| Problem::new(ErrorCode::NotSignedIn, why);
        let person = self
            .people
            .get(&principal.person)
            .filter(|person| person.active);
        let person = person
            .ok_or_else(|| gone("this account has been disabled or removed; ask an admin"))?;
        let token = match self.token_of(principal) {
            None if principal.token.is_none() => None,
            Some(token) if !token.revoked && now_ms < token.expires_unix_ms => {
                Some(self.permits([(token.role.as_str(), token.reach.as_ref())]))
            }
            Some(token) if !token.revoked => {
                return Err(gone(
                    "the token has expired; `drover token create` makes another",
                ));
            }
            _ => {
                return Err(gone(
                    "the token has been revoked; `drover token create` makes another",
                ));
            }
        };
        let held = |shared: bool| {
            let grants = self
                .grants_of(person)
                .filter(move |grant| grant.shared_by.is_empty() != shared);
            grants.map(|grant| (grant.role.as_str(), grant.reach.as_ref()))
        };
        // The owner needs no grant, so that no mistake can lock everybody out.
        let granted =
            self.permits(held(false).chain((person.name == OWNER).then_some((ADMIN, None))));
        if granted.0.is_empty() {
            let why = format!(
                "{0} has no role here yet; ask an admin to run `drover grant {0} ROLE`",
                person.name
            );
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        let model = principal
            .model
            .as_ref()
            .map(|model| model.selectors.iter().map(|text| text.parse()).collect())
            .transpose()?;
        Ok(Rights {
            access: self,
            person,
            granted,
            shared: self.permits(held(true)),
            token,
            model,
        })
    }

    /// The token by which the principal acts, if it acts by one that is still known.
    pub fn token_of(&self, principal: &Principal) -> Option<&Token> {
        self.tokens.get(principal.token.as_ref()?)
    }

    pub fn grants_of<'a>(&'a self, person: &'a Person) -> impl Iterator<Item = &'a Grant> {
        self.grants
            .values()
            .filter(|grant| match grant.holder.strip_prefix(GROUP) {
                Some(group) => person.groups.iter().any(|held| held == group),
                None => grant.holder == person.id || grant.holder == EVERYONE,
            })
    }

    fn permits<'a>(
        &'a self,
        roles: impl IntoIterator<Item = (&'a str, Option<&'a NodeSet>)>,
    ) -> Permits<'a> {
        let of_role = |(role, reach): (&'a str, Option<&'a NodeSet>)| {
            self.roles
                .get(role)
                .into_iter()
                .flat_map(|role| &role.rules)
                .map(move |rule| Permit {
                    role,
                    rule,
                    of_rule: NodeScope::of(rule.reach.as_ref()),
                    of_holder: NodeScope::of(reach),
                })
        };
        Permits(roles.into_iter().flat_map(of_role).collect())
    }
}

impl Rights<'_> {
    /// Whether they manage the relay. The role does not give that when it is held for only some
    /// nodes.
    pub fn is_admin(&self) -> bool {
        self.granted.is_admin()
            && self.token.as_ref().is_none_or(Permits::is_admin)
            && self.model.is_none()
    }

    /// The log tells of every node, so a right to some nodes is no right to read it.
    pub fn reads_audit(&self) -> bool {
        self.granted.read_audit()
            && self.token.as_ref().is_none_or(Permits::read_audit)
            && self.model.is_none()
    }

    /// Admins see others' private nodes too, since they must be able to rename and revoke them.
    pub fn sees(&self, node: &NodeRecord) -> bool {
        self.is_admin() || self.uses(node)
    }

    pub fn uses(&self, node: &NodeRecord) -> bool {
        PermissionClass::ALL
            .into_iter()
            .any(|class| class != PermissionClass::Audit && self.has(node, class, None))
    }

    pub fn allows(&self, node: &NodeRecord, need: &Permission) -> bool {
        self.has(node, need.class(), Some(&need.user))
    }

    /// Without needs, as in a job from before there were roles, it is for admins.
    pub fn allows_all(&self, node: &NodeRecord, needs: &[Permission]) -> bool {
        if needs.is_empty() {
            self.is_admin()
        } else {
            needs.iter().all(|need| self.allows(node, need))
        }
    }

    /// Whether a role gives them the class on some node, present or to come.
    pub fn is_granted(&self, class: PermissionClass) -> bool {
        if class == PermissionClass::Audit {
            return self.reads_audit();
        }
        let gives = |permits: &Permits<'_>| {
            permits
                .0
                .iter()
                .any(|permit| permit.rule.classes.contains(&class.into()))
        };
        gives(&self.granted) && self.token.as_ref().is_none_or(gives)
    }

    /// The system users as which they may do this on the node, where that is limited.
    pub fn users_for(&self, node: &NodeRecord, class: PermissionClass) -> Vec<&str> {
        let permits = self
            .granted
            .0
            .iter()
            .chain(&self.shared.0)
            .chain(self.token.iter().flat_map(|token| &token.0));
        let named = permits
            .flat_map(|permit| &permit.rule.users)
            .map(String::as_str);
        let mut users: Vec<&str> = named
            .filter(|user| self.has(node, class, Some(user)))
            .collect();
        users.sort_unstable();
        users.dedup();
        users
    }

    /// Without a `user`, it asks whether they may do this as any user at all.
    fn has(&self, node: &NodeRecord, class: PermissionClass, user: Option<&str>) -> bool {
        let by_person = match private_to(node) {
            None => {
                self.granted.give(node, class, user)
                    && (!node.admins_only || self.granted.is_admin())
            }
            Some(owner) if class == PermissionClass::Secrets => self.may_bring_secrets(node, owner),
            Some(owner) => owner == self.person.id || self.shared.give(node, class, user),
        };
        let by_token = |token: &Permits<'_>| {
            token.give(node, class, user)
                && (!node.admins_only || token.0.iter().any(|permit| permit.role == ADMIN))
        };
        by_person
            && self.token.as_ref().is_none_or(by_token)
            && self
                .model
                .iter()
                .flatten()
                .all(|selector| selector.matches(node))
    }

    /// Whoever owns a node can read what it is sent, so owning or sharing one earns no secret.
    fn may_bring_secrets(&self, node: &NodeRecord, owner: &str) -> bool {
        let has_secrets =
            |rights: &Rights<'_>| rights.granted.give(node, PermissionClass::Secrets, None);
        let is_shared = || self.shared.0.iter().any(|permit| permit.covers(node));
        has_secrets(self)
            && (owner == self.person.id
                || is_shared()
                    && self
                        .access
                        .rights(&Principal::person(owner), 0)
                        .is_ok_and(|owner| has_secrets(&owner)))
    }
}

/// An owner who is no person here is an account that an admin has admitted by name, so the node is
/// the fleet's.
fn private_to(node: &NodeRecord) -> Option<&str> {
    node.owner
        .as_ref()
        .map(|owner| owner.id.as_str())
        .filter(|id| Id::Person.fits(id))
}

impl Permits<'_> {
    fn is_admin(&self) -> bool {
        self.0
            .iter()
            .any(|permit| permit.role == ADMIN && permit.of_holder.is_everything())
    }

    fn read_audit(&self) -> bool {
        self.0.iter().any(|permit| {
            permit.rule.classes.contains(&PermissionClass::Audit.into())
                && permit.of_rule.is_everything()
                && permit.of_holder.is_everything()
        })
    }

    fn give(&self, node: &NodeRecord, class: PermissionClass, user: Option<&str>) -> bool {
        self.0.iter().any(|permit| {
            let users = &permit.rule.users;
            permit.rule.classes.contains(&class.into())
                && (users.is_empty()
                    || !class.has_user()
                    || user.is_none_or(|user| users.iter().any(|it| it == user)))
                && permit.covers(node)
        })
    }
}

impl Permit<'_> {
    fn covers(&self, node: &NodeRecord) -> bool {
        self.of_rule.covers(node) && self.of_holder.covers(node)
    }
}
