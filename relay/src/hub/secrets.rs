//! Which node may have which secret, and what operators do with them.

use drover_proto::{
    change::placeholders::check_secret_name,
    code,
    limits::MAX_SESSION_BYTES,
    operations::browser::secrets::{FOR_ONE_JOB, SESSION},
    selector::{Candidate, Selector},
    v1::{Beside, Problem, Secret, SecretList, SecretRequest, SetSecretRequest},
};

use super::State;
use crate::{
    registry::Record,
    vault::{self, Key, Method, Sealed},
};

const VALUE_BYTES: std::ops::RangeInclusive<usize> = 6..=4096;
/// So that an offer fits in a frame.
const MAX_OFFERED_BYTES: usize = MAX_SESSION_BYTES + 16 * 1024;

/// A node as admins have described it. What it says of itself earns it no secret.
struct Trusted<'a>(&'a Record);

impl Candidate for Trusted<'_> {
    fn id(&self) -> &str {
        &self.0.id
    }

    fn name(&self) -> &str {
        &self.0.name
    }

    fn label(&self, key: &str) -> Option<&str> {
        if key == "kind" { Some(self.0.kind.name()) } else { self.0.admin_labels.get(key).map(String::as_str) }
    }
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

    pub(crate) fn set_secret(&mut self, actor: &str, request: SetSecretRequest) -> Result<SecretList, Problem> {
        check_secret_name(&request.name).map_err(Problem::invalid)?;
        let size =
            if request.name.starts_with(SESSION) { *VALUE_BYTES.start()..=MAX_SESSION_BYTES } else { VALUE_BYTES };
        if request.value.as_ref().is_some_and(|value| !size.contains(&value.len()) || value.contains('\0')) {
            return Err(Problem::invalid("a secret is 6 to 4096 bytes of text; a shorter one could not be masked"));
        }
        let selector: Selector = request.selector.parse()?;
        let mut nodes = Vec::new();
        if selector.has_names() {
            let matches = self.registry.members().filter(|member| selector.matches(&Trusted(&member.record)));
            nodes = matches.map(|member| member.record.id.clone()).collect();
            if nodes.is_empty() {
                let why = "no node matches; a secret's selector sees names, and only the labels that admins gave";
                return Err(Problem::new(code::NO_MATCH, why));
            }
            nodes.sort();
        }
        let scope = Sealed { selector: request.selector, nodes, ..Sealed::default() };
        let same_scope = |old: &&Sealed| old.nodes == scope.nodes && old.selector == scope.selector;
        let replaced: Vec<u64> =
            self.vault.named(&request.name).iter().filter(same_scope).map(|old| old.number).collect();
        let number = self.keep_secret(actor, &request.name, request.value, scope)?;
        self.drop_secrets(&request.name, &replaced);
        Ok(self.list_secrets(|secret| secret.number == number))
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

    pub(crate) fn list_secrets(&self, wanted: impl Fn(&Sealed) -> bool) -> SecretList {
        let describe = |secret: &Sealed| {
            let ids: Vec<&String> = match secret.nodes.as_slice() {
                [] => self.registry.members().map(|member| &member.record.id).collect(),
                fixed => fixed.iter().collect(),
            };
            let served = ids
                .into_iter()
                .filter(|id| self.secret_for(&secret.name, id).is_some_and(|given| given.number == secret.number));
            Secret {
                name: secret.name.clone(),
                selector: secret.selector.clone(),
                nodes: served.filter_map(|id| Some(self.registry.get(id)?.record.name.clone())).collect(),
                set_by: secret.set_by.clone(),
                set_unix_ms: secret.set_ms,
                generated: secret.generated,
            }
        };
        SecretList { secrets: self.vault.all().filter(|secret| wanted(secret)).map(describe).collect() }
    }

    /// Never empty.
    fn requested(&self, SecretRequest { name, node }: &SecretRequest) -> Result<Vec<&Sealed>, Problem> {
        let found: Vec<&Sealed> = match node.as_str() {
            "" => self.vault.named(name).iter().collect(),
            node => self.registry.find(node).and_then(|id| self.secret_for(name, &id)).into_iter().collect(),
        };
        let none = || {
            Problem::new(
                code::NO_MATCH,
                format!("there is no such secret `{name:.80}`; `drover secret list` shows them"),
            )
        };
        if found.is_empty() { Err(none()) } else { Ok(found) }
    }

    pub(crate) fn reveal_secret(&mut self, actor: &str, request: &SecretRequest) -> Result<String, Problem> {
        let [secret] = self.requested(request)?[..] else {
            return Err(Problem::invalid("the secret has different values for different nodes; name one with --node"));
        };
        let (value, scope) = (self.vault.unseal(secret)?, format!("for {}", secret.selector));
        self.audit(actor, "reveal_secret", &request.name, scope);
        Ok(value)
    }

    pub(crate) fn delete_secret(&mut self, actor: &str, request: &SecretRequest) -> Result<SecretList, Problem> {
        let numbers: Vec<u64> = self.requested(request)?.iter().map(|secret| secret.number).collect();
        let deleted = self.list_secrets(|secret| numbers.contains(&secret.number));
        self.drop_secrets(&request.name, &numbers);
        self.audit(actor, "delete_secret", &request.name, request.node.clone());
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
