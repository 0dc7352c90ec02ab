//! Which node may have which secret, and what operators do with them.

use drover_proto::{
    access::Need,
    change::placeholders::check_secret_name,
    code,
    limits::MAX_SESSION_BYTES,
    operations::browser::secrets::{FOR_ONE_JOB, SESSION},
    selector::Selector,
    v1::{Beside, Class, Problem, Secret, SecretList, SecretRequest, SetSecretRequest},
};

use super::State;
use crate::{
    access::{Rights, Trusted},
    gate::Operator,
    registry::Record,
    vault::{self, Key, Method, Sealed},
};

const VALUE_BYTES: std::ops::RangeInclusive<usize> = 6..=4096;
/// So that an offer fits in a frame.
const MAX_OFFERED_BYTES: usize = MAX_SESSION_BYTES + 16 * 1024;

fn may_keep(rights: &Rights<'_>, node: &Record) -> bool {
    rights.is_admin() || rights.allows(node, &Need::of(Class::Secrets))
}

fn covers(secret: &Sealed, node: &Record) -> bool {
    (secret.nodes.is_empty() || secret.nodes.binary_search(&node.id).is_ok())
        && secret.selector.parse::<Selector>().is_ok_and(|selector| selector.matches_labels(&Trusted(node)))
}

impl State {
    /// Of the values that cover a node, it gets the one that was set last.
    fn secret_for(&self, name: &str, node: &str) -> Option<&Sealed> {
        let node = &self.registry.get(node)?.record;
        self.vault.named(name).iter().rev().find(|secret| covers(secret, node))
    }

    pub(super) fn fill_secrets(&self, node: &str, job: &str, beside: &mut Beside) {
        let mut room = MAX_OFFERED_BYTES;
        for name in std::mem::take(&mut beside.secrets).into_keys() {
            let value = if name.starts_with(FOR_ONE_JOB) {
                let lost = || {
                    Problem::invalid(
                        "the job's cookie values were not stored, and the relay has restarted; run it again",
                    )
                };
                self.passing.secrets.get(job).and_then(|given| given.get(&name).cloned()).ok_or_else(lost)
            } else {
                self.secret_for(&name, node).ok_or_else(|| missing(&name)).and_then(|sealed| self.vault.unseal(sealed))
            };
            let fitting = value.and_then(|value| {
                room = room
                    .checked_sub(value.len())
                    .ok_or_else(|| Problem::invalid("the job's secrets are too large together; split it"))?;
                Ok(value)
            });
            match fitting {
                Ok(value) => beside.secrets.insert(name, value),
                Err(problem) => beside.withheld.insert(name, problem.message),
            };
        }
    }

    pub(super) fn generate_secret(&mut self, actor: &str, name: &str, node: &str) -> Result<(), Problem> {
        let Some(member) = self.registry.get(node).filter(|_| self.secret_for(name, node).is_none()) else {
            return Ok(());
        };
        let scope = Sealed { selector: member.record.name.clone(), nodes: vec![node.to_owned()], ..Sealed::default() };
        self.keep_secret(actor, name, None, scope).map(drop)
    }

    pub(crate) fn set_secret(&mut self, by: &Operator, request: SetSecretRequest) -> Result<SecretList, Problem> {
        check_secret_name(&request.name).map_err(Problem::invalid)?;
        let size =
            if request.name.starts_with(SESSION) { *VALUE_BYTES.start()..=MAX_SESSION_BYTES } else { VALUE_BYTES };
        if request.value.as_ref().is_some_and(|value| !size.contains(&value.len()) || value.contains('\0')) {
            return Err(Problem::invalid("a secret is 6 to 4096 bytes of text; a shorter one could not be masked"));
        }
        let selector: Selector = request.selector.parse()?;
        let nodes = self.fix_scope(&self.secret_rights(by)?, &selector)?;
        let scope = Sealed { selector: request.selector, nodes, ..Sealed::default() };
        let same_scope = |old: &&Sealed| old.nodes == scope.nodes && old.selector == scope.selector;
        let replaced: Vec<u64> =
            self.vault.named(&request.name).iter().filter(same_scope).map(|old| old.number).collect();
        let number = self.keep_secret(by.name(), &request.name, request.value, scope)?;
        self.drop_secrets(&request.name, &replaced);
        self.list_secrets(by, |secret| secret.number == number)
    }

    /// It is for no node. `None` only removes the old one.
    pub(crate) fn keep_provider_key(&mut self, actor: &str, name: &str, key: Option<String>) -> Result<(), Problem> {
        if key.as_ref().is_some_and(|key| !VALUE_BYTES.contains(&key.len()) || key.contains(char::is_whitespace)) {
            return Err(Problem::invalid("a key is one word of 6 to 4096 bytes; check what was given"));
        }
        let scope = Sealed { selector: "(no node)".to_owned(), nodes: vec![String::new()], ..Sealed::default() };
        let old: Vec<u64> =
            self.vault.named(name).iter().filter(|it| it.nodes == scope.nodes).map(|it| it.number).collect();
        if key.is_some() {
            self.keep_secret(actor, name, key, scope)?;
        }
        self.drop_secrets(name, &old);
        Ok(())
    }

    fn secret_rights(&self, by: &Operator) -> Result<Rights<'_>, Problem> {
        let why = "your roles do not allow `secrets`; `drover whoami` shows them";
        let rights = Some(self.rights(by.who())?).filter(|rights| rights.is_granted(Class::Secrets));
        rights.ok_or_else(|| Problem::new(code::NOT_ALLOWED, why))
    }

    /// The ids that a secret is kept for, sorted. Only an admin's can follow labels to nodes that join later.
    fn fix_scope(&self, rights: &Rights<'_>, selector: &Selector) -> Result<Vec<String>, Problem> {
        if rights.is_admin() && !selector.has_names() {
            return Ok(Vec::new());
        }
        let records = self.registry.members().map(|member| &member.record);
        let matches = records.filter(|node| may_keep(rights, node) && selector.matches(&Trusted(node)));
        let why = "no node matches on which you may keep secrets; the selector sees names, and only admins' labels";
        let mut ids: Vec<_> = matches.map(|node| node.id.clone()).collect();
        ids.sort();
        Some(ids).filter(|nodes| !nodes.is_empty()).ok_or_else(|| Problem::new(code::NO_MATCH, why))
    }

    fn keep_secret(&mut self, actor: &str, name: &str, value: Option<String>, scope: Sealed) -> Result<u64, Problem> {
        let about = Sealed {
            name: name.to_owned(),
            set_by: actor.to_owned(),
            set_ms: self.now_ms,
            generated: value.is_none(),
            ..scope
        };
        let sealed = self.vault.add(about, &value.unwrap_or_else(vault::generate))?;
        self.audit(actor, "set_secret", name, format!("for {}", sealed.selector));
        let number = sealed.number;
        self.batch.writes.secrets.insert(number, Some(sealed));
        Ok(number)
    }

    fn drop_secrets(&mut self, name: &str, numbers: &[u64]) {
        self.vault.remove(name, numbers);
        self.batch.writes.secrets.extend(numbers.iter().map(|number| (*number, None)));
    }

    /// The nodes that would be given this value now.
    fn served_by<'a>(&'a self, secret: &'a Sealed) -> impl Iterator<Item = &'a Record> + Clone {
        let nodes: Vec<&Record> = match secret.nodes.as_slice() {
            [] => self.registry.members().map(|member| &member.record).collect(),
            fixed => fixed.iter().filter_map(|id| self.record(id)).collect(),
        };
        nodes
            .into_iter()
            .filter(|node| self.secret_for(&secret.name, &node.id).is_some_and(|it| it.number == secret.number))
    }

    fn sees_secret(&self, rights: &Rights<'_>, secret: &Sealed) -> bool {
        rights.is_admin() || self.served_by(secret).any(|node| may_keep(rights, node))
    }

    pub(crate) fn list_secrets(&self, by: &Operator, wanted: impl Fn(&Sealed) -> bool) -> Result<SecretList, Problem> {
        let rights = self.secret_rights(by)?;
        let describe = |secret: &Sealed| {
            let (seen, unseen): (Vec<&Record>, Vec<_>) = self.served_by(secret).partition(|node| rights.sees(node));
            Secret {
                name: secret.name.clone(),
                selector: if unseen.is_empty() { secret.selector.clone() } else { "(in part)".to_owned() },
                nodes: seen.iter().map(|node| node.name.clone()).collect(),
                set_by: secret.set_by.clone(),
                set_unix_ms: secret.set_ms,
                generated: secret.generated,
            }
        };
        let shown = self.vault.all().filter(|secret| wanted(secret) && self.sees_secret(&rights, secret));
        Ok(SecretList { secrets: shown.map(describe).collect() })
    }

    /// Never empty.
    fn requested(
        &self,
        rights: &Rights<'_>,
        SecretRequest { name, node }: &SecretRequest,
    ) -> Result<Vec<&Sealed>, Problem> {
        let is_kept = |id: &String| self.record(id).is_some_and(|node| may_keep(rights, node));
        let found: Vec<&Sealed> = match node.as_str() {
            "" => self.vault.named(name).iter().filter(|secret| self.sees_secret(rights, secret)).collect(),
            node => {
                self.registry.find(node).filter(is_kept).and_then(|id| self.secret_for(name, &id)).into_iter().collect()
            }
        };
        let none = || {
            Problem::new(
                code::NO_MATCH,
                format!("there is no such secret `{name:.80}`; `drover secret list` shows them"),
            )
        };
        if found.is_empty() { Err(none()) } else { Ok(found) }
    }

    pub(crate) fn reveal_secret(&mut self, by: &Operator, request: &SecretRequest) -> Result<String, Problem> {
        let [secret] = self.requested(&self.secret_rights(by)?, request)?[..] else {
            return Err(Problem::invalid("the secret has different values for different nodes; name one with --node"));
        };
        if let Some(policy) = self.access.policies_on(self.served_by(secret), &[Need::of(Class::Secrets)]).next() {
            let why = format!("the policy {policy} wants a second person for this secret, so only a job can use it");
            return Err(Problem::new(code::NOT_ALLOWED, why));
        }
        let (value, scope) = (self.vault.unseal(secret)?, format!("for {}", secret.selector));
        self.audit(by.name(), "reveal_secret", &request.name, scope);
        Ok(value)
    }

    pub(crate) fn delete_secret(&mut self, by: &Operator, request: &SecretRequest) -> Result<SecretList, Problem> {
        let rights = self.secret_rights(by)?;
        let secrets = self.requested(&rights, request)?;
        let is_theirs = |secret: &&Sealed| {
            !secret.nodes.is_empty()
                && secret.nodes.iter().filter_map(|id| self.record(id)).all(|it| may_keep(&rights, it))
        };
        if !rights.is_admin() && !secrets.iter().all(is_theirs) {
            return Err(Problem::new(
                code::NOT_ALLOWED,
                "the secret also serves nodes outside your rights; ask an admin",
            ));
        }
        let numbers: Vec<u64> = secrets.iter().map(|secret| secret.number).collect();
        let deleted = self.list_secrets(by, |secret| numbers.contains(&secret.number))?;
        self.drop_secrets(&request.name, &numbers);
        self.audit(by.name(), "delete_secret", &request.name, request.node.clone());
        Ok(deleted)
    }

    pub(crate) fn set_vault(&mut self, actor: &str, detail: String, key: Option<Key>, methods: Vec<Method>) {
        self.audit(actor, "vault", "vault", detail);
        self.batch.writes.methods = Some(methods.clone());
        (self.vault.key, self.vault.methods) = (key, methods);
    }
}

fn missing(name: &str) -> Problem {
    let why = match name.strip_prefix(SESSION) {
        Some(name) => {
            format!("there is no saved sign-in `{name}` for this device; `drover session SEL save {name}` makes one")
        }
        None => format!("there is no secret `{name}` for this node; `drover secret set {name} --nodes SEL` makes one"),
    };
    Problem::new("no_such_secret", why)
}
