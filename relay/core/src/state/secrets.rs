//! Which node may have which secret, and what operators do with them.

use drover_ops::{
    access::Permission,
    change::placeholders::check_secret_name,
    operations::browser::secrets::{FOR_ONE_JOB, SESSION},
    selector::{Selector, fold_names},
};
use drover_proto::{
    ErrorCode,
    ids::{JobId, NodeId},
    limits::MAX_SESSION_BYTES,
    v1::{
        NodeContext, NodeSet, PermissionClass, Problem, Secret, SecretList, SecretRequest,
        SetSecretRequest,
    },
};

use super::Core;
use crate::{
    access,
    access::{Rights, TrustedLabels},
    fleet::NodeRecord,
    operator::{CallSubject, Operator},
    vault,
    vault::SealedSecret,
};

const VALUE_BYTES: std::ops::RangeInclusive<usize> = 6..=4096;
/// With no more than this, an offer fits in a frame.
const MAX_OFFERED_BYTES: usize = MAX_SESSION_BYTES + 16 * 1024;

fn may_manage_secrets(rights: &Rights<'_>, node: &NodeRecord) -> bool {
    rights.is_admin() || rights.allows(node, &Permission::of(PermissionClass::Secrets))
}

fn covers(secret: &SealedSecret, node: &NodeRecord) -> bool {
    (secret.nodes.is_empty() || node.is_among(&secret.nodes))
        && secret
            .selector
            .parse::<Selector>()
            .is_ok_and(|selector| selector.matches_labels(&TrustedLabels(node)))
}

/// Whether two values are for the same nodes, whatever those were called when each was set.
fn is_same_scope(one: &SealedSecret, other: &SealedSecret) -> bool {
    one.nodes == other.nodes
        && access::label_terms(&one.selector) == access::label_terms(&other.selector)
}

fn folded(names: &[String]) -> String {
    fold_names(names.iter().map(String::as_str))
}

impl Core {
    /// Of the values that cover a node, it gets the one that was set last.
    fn secret_for(&self, name: &str, node: &NodeId) -> Option<&SealedSecret> {
        let node = &self.registry.get(node)?.record;
        self.vault
            .named(name)
            .iter()
            .rev()
            .find(|secret| covers(secret, node))
    }

    pub(super) fn fill_secrets(&self, node: &NodeId, job: &JobId, node_context: &mut NodeContext) {
        let mut room = MAX_OFFERED_BYTES;
        for name in std::mem::take(&mut node_context.secrets).into_keys() {
            let value = if name.starts_with(FOR_ONE_JOB) {
                let lost = || {
                    Problem::invalid(
                        "the job's cookie values were not stored, and the relay has restarted; \
                         run it again",
                    )
                };
                self.transient
                    .by_job
                    .get(job)
                    .and_then(|given| given.get(&name).cloned())
                    .ok_or_else(lost)
            } else {
                self.secret_for(&name, node)
                    .ok_or_else(|| missing(&name))
                    .and_then(|sealed| self.vault.unseal(sealed))
            };
            let fitting = value.and_then(|value| {
                room = room.checked_sub(value.len()).ok_or_else(|| {
                    Problem::invalid("the job's secrets are too large together; split it")
                })?;
                Ok(value)
            });
            match fitting {
                Ok(value) => node_context.secrets.insert(name, value),
                Err(problem) => node_context.withheld.insert(name, problem.message),
            };
        }
    }

    pub(super) fn generate_secret(
        &mut self,
        actor: &str,
        name: &str,
        node: &NodeId,
    ) -> Result<(), Problem> {
        let Some(member) = self
            .registry
            .get(node)
            .filter(|_| self.secret_for(name, node).is_none())
        else {
            return Ok(());
        };
        let scope = SealedSecret {
            selector: member.record.name.clone(),
            nodes: vec![node.to_string()],
            ..SealedSecret::default()
        };
        self.put_secret(actor, name, None, scope).map(drop)
    }

    pub(super) fn set_secret(
        &mut self,
        by: &Operator,
        request: SetSecretRequest,
    ) -> Result<SecretList, Problem> {
        check_name_and_value(&request)?;
        let selector: Selector = request.selector.parse()?;
        by.note_subject(CallSubject::Nodes(request.selector.clone(), None));
        let rights = self.secret_rights(by)?;
        let nodes = self.fix_scope(&rights, &selector)?;
        let scope = SealedSecret {
            name: request.name.clone(),
            selector: request.selector,
            nodes,
            ..SealedSecret::default()
        };
        let same_scope = self
            .vault
            .named(&request.name)
            .iter()
            .filter(|old| is_same_scope(old, &scope));
        let replaced: Vec<Secret> = same_scope
            .map(|old| self.describe_secret(&rights, old))
            .collect();
        let overridden = self.overridden_by(&scope);
        if request.value.is_none()
            && !request.replace
            && (!replaced.is_empty() || !overridden.is_empty())
        {
            let why = format!(
                "`{}` already has a value for some of those nodes, which may be in use; add \
                 --replace to make up a new one",
                request.name
            );
            return Err(Problem::new(ErrorCode::Exists, why));
        }
        let number = self.put_secret(by.name(), &request.name, request.value, scope)?;
        self.drop_secrets(
            &request.name,
            &replaced.iter().map(|old| old.id).collect::<Vec<_>>(),
        );
        let mut warnings = Vec::new();
        if !overridden.is_empty() {
            warnings.push(format!(
                "on {:.400} it replaces another value of `{}`, which is kept; `drover secret \
                 list` shows both",
                folded(&overridden),
                request.name
            ));
        }
        Ok(SecretList {
            replaced,
            warnings,
            ..self.list_secrets_where(by, |secret| secret.number == number)?
        })
    }

    /// The names of the nodes that a new value would take from a value with another scope.
    fn overridden_by(&self, new: &SealedSecret) -> Vec<String> {
        let has_other = |node: &&NodeRecord| {
            self.secret_for(&new.name, &node.id)
                .is_some_and(|old| !is_same_scope(old, new))
        };
        self.covered_by(new)
            .into_iter()
            .filter(has_other)
            .map(|node| node.name.clone())
            .collect()
    }

    /// It is for no node. `None` only removes the old one.
    pub(super) fn set_provider_key(
        &mut self,
        actor: &str,
        name: &str,
        key: Option<String>,
    ) -> Result<(), Problem> {
        if key.as_ref().is_some_and(|key| {
            !VALUE_BYTES.contains(&key.len()) || key.contains(char::is_whitespace)
        }) {
            return Err(Problem::invalid(
                "a key is one word of 6 to 4096 bytes; check what was given",
            ));
        }
        let scope = SealedSecret {
            selector: "(no node)".to_owned(),
            nodes: vec![String::new()],
            ..SealedSecret::default()
        };
        let old: Vec<u64> = self
            .vault
            .named(name)
            .iter()
            .filter(|it| it.nodes == scope.nodes)
            .map(|it| it.number)
            .collect();
        if key.is_some() {
            self.put_secret(actor, name, key, scope)?;
        }
        self.drop_secrets(name, &old);
        Ok(())
    }

    fn secret_rights(&self, by: &Operator) -> Result<Rights<'_>, Problem> {
        let why = "your roles do not allow `secrets`; `drover whoami` shows them";
        let rights = Some(self.rights(by.principal())?)
            .filter(|rights| rights.is_granted(PermissionClass::Secrets));
        rights.ok_or_else(|| Problem::new(ErrorCode::NotAllowed, why))
    }

    /// The ids that a secret is kept for, sorted. Only an admin's can follow labels to nodes that
    /// join later.
    fn fix_scope(&self, rights: &Rights<'_>, selector: &Selector) -> Result<Vec<String>, Problem> {
        if rights.is_admin() && !selector.has_names() {
            return Ok(Vec::new());
        }
        let records = self.registry.members().map(|member| &member.record);
        let matches = records.filter(|node| {
            may_manage_secrets(rights, node) && selector.matches(&TrustedLabels(node))
        });
        let why = "no node matches on which you may keep secrets; the selector sees names, and \
                   only admins' labels";
        let mut ids: Vec<_> = matches.map(|node| node.id.to_string()).collect();
        ids.sort();
        Some(ids)
            .filter(|nodes| !nodes.is_empty())
            .ok_or_else(|| Problem::new(ErrorCode::NoMatch, why))
    }

    fn put_secret(
        &mut self,
        actor: &str,
        name: &str,
        value: Option<String>,
        scope: SealedSecret,
    ) -> Result<u64, Problem> {
        let about = SealedSecret {
            name: name.to_owned(),
            set_by: actor.to_owned(),
            set_ms: self.now_ms,
            generated: value.is_none(),
            ..scope
        };
        let sealed = self
            .vault
            .add(about, &value.unwrap_or_else(vault::generate))?;
        self.audit_secret(actor, "set_secret", &sealed);
        let number = sealed.number;
        self.effects.writes.secrets.insert(number, Some(sealed));
        Ok(number)
    }

    fn audit_secret(&mut self, actor: &str, action: &'static str, secret: &SealedSecret) {
        let nodes = fold_names(
            self.covered_by(secret)
                .iter()
                .map(|node| node.name.as_str()),
        );
        self.audit_on(
            actor,
            action,
            &secret.name,
            nodes,
            format!("for {}", self.scope_today(secret)),
        );
    }

    fn drop_secrets(&mut self, name: &str, numbers: &[u64]) {
        self.vault.remove(name, numbers);
        self.effects
            .writes
            .secrets
            .extend(numbers.iter().map(|number| (*number, None)));
    }

    /// The nodes in its scope, even those that are given a later value instead.
    fn covered_by(&self, secret: &SealedSecret) -> Vec<&NodeRecord> {
        let mut nodes: Vec<&NodeRecord> = match secret.nodes.as_slice() {
            [] => self
                .registry
                .members()
                .map(|member| &member.record)
                .collect(),
            fixed => fixed.iter().filter_map(|id| self.record(id)).collect(),
        };
        nodes.retain(|node| covers(secret, node));
        nodes
    }

    /// The nodes that would be given this value now.
    fn served_by(&self, secret: &SealedSecret) -> Vec<&NodeRecord> {
        let mut nodes = self.covered_by(secret);
        nodes.retain(|node| {
            self.secret_for(&secret.name, &node.id)
                .is_some_and(|it| it.number == secret.number)
        });
        nodes
    }

    /// Whether every node that could ever be given the value is within the rights.
    fn owns_secret(&self, rights: &Rights<'_>, secret: &SealedSecret) -> bool {
        let nodes: Vec<&NodeRecord> = secret
            .nodes
            .iter()
            .filter_map(|id| self.record(id))
            .collect();
        rights.is_admin()
            || (!nodes.is_empty() && nodes.iter().all(|node| may_manage_secrets(rights, node)))
    }

    fn sees_secret(&self, rights: &Rights<'_>, secret: &SealedSecret) -> bool {
        self.owns_secret(rights, secret)
            || self
                .served_by(secret)
                .iter()
                .any(|node| may_manage_secrets(rights, node))
    }

    fn scope_today(&self, secret: &SealedSecret) -> String {
        let reach = NodeSet {
            selector: secret.selector.clone(),
            only: secret.nodes.clone(),
            except: Vec::new(),
        };
        access::selector_today(&reach, &self.registry)
    }

    fn describe_secret(&self, rights: &Rights<'_>, secret: &SealedSecret) -> Secret {
        let is_whole = self.covered_by(secret).iter().all(|node| rights.sees(node));
        let mut served = self.served_by(secret);
        served.retain(|node| rights.sees(node));
        served.sort_by(|one, other| one.name.cmp(&other.name));
        let values = self.vault.named(&secret.name);
        let has_older = |node: &NodeRecord| {
            values
                .iter()
                .any(|old| old.number != secret.number && covers(old, node))
        };
        Secret {
            id: secret.number,
            name: secret.name.clone(),
            selector: if is_whole {
                self.scope_today(secret)
            } else {
                "(in part)".to_owned()
            },
            nodes: served.iter().map(|node| node.name.clone()).collect(),
            fallback_nodes: served
                .iter()
                .filter(|node| has_older(node))
                .map(|node| node.name.clone())
                .collect(),
            set_by: secret.set_by.clone(),
            set_unix_ms: secret.set_ms,
            generated: secret.generated,
        }
    }

    pub fn list_secrets(&self, by: &Operator) -> Result<SecretList, Problem> {
        self.list_secrets_where(by, |_| true)
    }

    fn list_secrets_where(
        &self,
        by: &Operator,
        wanted: impl Fn(&SealedSecret) -> bool,
    ) -> Result<SecretList, Problem> {
        let rights = self.secret_rights(by)?;
        let shown = self
            .vault
            .all()
            .filter(|secret| wanted(secret) && self.sees_secret(&rights, secret));
        let secrets = shown
            .map(|secret| self.describe_secret(&rights, secret))
            .collect();
        Ok(SecretList {
            secrets,
            ..SecretList::default()
        })
    }

    /// The values that a request names. It is never empty.
    fn requested(
        &self,
        rights: &Rights<'_>,
        request: &SecretRequest,
    ) -> Result<Vec<SealedSecret>, Problem> {
        let SecretRequest { name, node, id } = request;
        let is_kept = |id: &NodeId| {
            self.record(id)
                .is_some_and(|node| may_manage_secrets(rights, node))
        };
        let mut found: Vec<&SealedSecret> = match node.as_str() {
            "" => self
                .vault
                .named(name)
                .iter()
                .filter(|secret| self.sees_secret(rights, secret))
                .collect(),
            node => self
                .registry
                .find(node)
                .filter(is_kept)
                .and_then(|id| self.secret_for(name, &id))
                .into_iter()
                .collect(),
        };
        found.retain(|secret| *id == 0 || secret.number == *id);
        if found.is_empty() {
            let why =
                format!("there is no such secret `{name:.80}`; `drover secret list` shows them");
            return Err(Problem::new(ErrorCode::NoMatch, why));
        }
        Ok(found.into_iter().cloned().collect())
    }

    pub(super) fn reveal_secret(
        &mut self,
        by: &Operator,
        request: &SecretRequest,
    ) -> Result<String, Problem> {
        let found = self.requested(&self.secret_rights(by)?, request)?;
        let [secret] = found.as_slice() else {
            return Err(Problem::invalid(
                "the secret has different values for different nodes; name one with --node or --id",
            ));
        };
        // Not only the nodes that it serves now, or setting a later value would lift the policy
        // from this one.
        let nodes = self.covered_by(secret);
        by.note_subject(CallSubject::Nodes(self.scope_today(secret), None));
        if let Some(policy) = self
            .access
            .policies_on(
                nodes.into_iter(),
                &[Permission::of(PermissionClass::Secrets)],
            )
            .next()
        {
            let why = format!(
                "the policy {policy} wants a second person for this secret, so only a job can use \
                 it"
            );
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        let value = self.vault.unseal(secret)?;
        self.audit_secret(by.name(), "reveal_secret", secret);
        Ok(value)
    }

    pub(super) fn delete_secret(
        &mut self,
        by: &Operator,
        request: &SecretRequest,
    ) -> Result<SecretList, Problem> {
        let rights = self.secret_rights(by)?;
        let doomed = self.requested(&rights, request)?;
        if let Some(secret) = doomed
            .iter()
            .find(|secret| !self.owns_secret(&rights, secret))
        {
            by.note_subject(CallSubject::Nodes(self.scope_today(secret), None));
            let why = "the secret also serves nodes outside your rights; ask an admin";
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        let mut secrets: Vec<Secret> = doomed
            .iter()
            .map(|secret| self.describe_secret(&rights, secret))
            .collect();
        for secret in &doomed {
            self.audit_secret(by.name(), "delete_secret", secret);
        }
        self.drop_secrets(
            &request.name,
            &doomed
                .iter()
                .map(|secret| secret.number)
                .collect::<Vec<_>>(),
        );

        // The older value may have gone in the same deletion.
        let has_value = |node: &String| {
            self.registry
                .find(node)
                .is_some_and(|id| self.secret_for(&request.name, &id).is_some())
        };
        let mut warnings = Vec::new();
        for secret in &mut secrets {
            secret.fallback_nodes.retain(has_value);
            if !secret.fallback_nodes.is_empty() {
                let nodes = folded(&secret.fallback_nodes);
                warnings.push(format!(
                    "on {nodes:.400} an older value of `{}` is in use again",
                    request.name
                ));
            }
        }
        Ok(SecretList {
            secrets,
            warnings,
            ..SecretList::default()
        })
    }
}

fn missing(name: &str) -> Problem {
    let why = match name.strip_prefix(SESSION) {
        Some(name) => {
            format!(
                "there is no saved sign-in `{name}` for this device; `drover session SEL save \
                 {name}` makes one"
            )
        }
        None => format!(
            "there is no secret `{name}` for this node; `drover secret set {name} --nodes SEL` \
             makes one"
        ),
    };
    Problem::new(ErrorCode::NoSuchSecret, why)
}

fn check_name_and_value(request: &SetSecretRequest) -> Result<(), Problem> {
    check_secret_name(&request.name).map_err(Problem::invalid)?;
    let size = if request.name.starts_with(SESSION) {
        *VALUE_BYTES.start()..=MAX_SESSION_BYTES
    } else {
        VALUE_BYTES
    };
    if request
        .value
        .as_ref()
        .is_some_and(|value| !size.contains(&value.len()) || value.contains('\0'))
    {
        return Err(Problem::invalid(
            "a secret is 6 to 4096 bytes of text; a shorter one could not be masked",
        ));
    }
    Ok(())
}
