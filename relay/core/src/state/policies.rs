//! What admins do to policies, and the secrets that sign their webhooks.

use drover_proto::{
    ErrorCode,
    v1::{NodeSet, PermissionClass, Policy, PolicyList, Problem},
    webhook,
};
use url::Url;

use super::{
    Core,
    access::{check_classes, normalised_name},
};
use crate::operator::Operator;

const MAX_WEBHOOK_BYTES: usize = 2048;

impl Core {
    pub(super) fn set_policy(
        &mut self,
        by: &Operator,
        mut policy: Policy,
    ) -> Result<PolicyList, Problem> {
        let name = normalised_name(&policy.name)?;
        if std::mem::take(&mut policy.keep_webhook) {
            policy.webhook = self
                .access
                .policies
                .get(&name)
                .map(|old| old.webhook.clone())
                .unwrap_or_default();
        }
        check_policy(&policy)?;
        let mut warnings = Vec::new();
        let reach = self.resolve_node_set(
            by,
            policy.reach.as_ref().map_or("", |reach| &reach.selector),
            &mut warnings,
        )?;
        self.check_room_for::<Policy>()?;

        let mut policy = Policy {
            name: name.clone(),
            reach: Some(reach),
            ..policy
        };
        let mut detail = format!(
            "{} on {}",
            PermissionClass::list(policy.classes()),
            NodeSet::describe(&policy.reach)
        );
        if !policy.webhook_secret.is_empty() {
            detail += ", with a new secret for its webhook";
        } else if !policy.webhook.is_empty() {
            policy.webhook_secret = self.secret_of_webhook(&policy.webhook);
        }
        self.audit_on(
            by.name(),
            "set_policy",
            &name,
            self.named_nodes(&policy.reach),
            detail,
        );
        let replaced = self
            .put_access_record(&name, Some(policy.clone()))
            .map(|old| self.shown_policy(&old));
        self.share_webhook_secret(&policy.webhook, &policy.webhook_secret);
        let shown = Policy {
            webhook_secret: policy.webhook_secret.clone(),
            ..self.shown_policy(&policy)
        };
        Ok(PolicyList {
            policies: vec![shown],
            warnings,
            replaced,
        })
    }

    pub(super) fn delete_policy(
        &mut self,
        by: &Operator,
        name: &str,
    ) -> Result<PolicyList, Problem> {
        let name = name.trim().to_ascii_lowercase();
        let none = || {
            Problem::new(
                ErrorCode::NoMatch,
                "there is no such policy; `drover policy list` shows them",
            )
        };
        let policy = self
            .put_access_record::<Policy>(&name, None)
            .ok_or_else(none)?;
        self.audit_on(
            by.name(),
            "delete_policy",
            &name,
            self.named_nodes(&policy.reach),
            String::new(),
        );
        Ok(PolicyList {
            policies: vec![self.shown_policy(&policy)],
            ..PolicyList::default()
        })
    }

    pub fn list_policies(&self) -> PolicyList {
        let policies = self
            .access
            .policies
            .values()
            .map(|policy| self.shown_policy(policy))
            .collect();
        PolicyList {
            policies,
            ..PolicyList::default()
        }
    }

    /// Gives a secret to each webhook that was stored before webhooks were signed.
    pub(super) fn add_missing_webhook_secrets(&mut self) {
        let unsigned = self
            .access
            .policies
            .values()
            .filter(|it| !it.webhook.is_empty() && it.webhook_secret.is_empty());
        for url in unsigned
            .map(|policy| policy.webhook.clone())
            .collect::<Vec<_>>()
        {
            self.share_webhook_secret(&url, &self.secret_of_webhook(&url));
        }
    }

    /// The secret that the receiver at this address knows, or else a new one.
    fn secret_of_webhook(&self, url: &str) -> String {
        let known = self
            .access
            .policies
            .values()
            .find(|it| it.webhook == url && !it.webhook_secret.is_empty());
        known.map_or_else(webhook::new_secret, |policy| policy.webhook_secret.clone())
    }

    /// A receiver is told of a job once, however many policies name it, so they all sign alike.
    fn share_webhook_secret(&mut self, url: &str, secret: &str) {
        let behind = self
            .access
            .policies
            .values()
            .filter(|it| it.webhook == url && it.webhook_secret != secret);
        for policy in behind.cloned().collect::<Vec<_>>() {
            let name = policy.name.clone();
            self.put_access_record(
                &name,
                Some(Policy {
                    webhook_secret: secret.to_owned(),
                    ..policy
                }),
            );
        }
    }

    /// A webhook's path is often its password, so only its origin is shown.
    fn shown_policy(&self, policy: &Policy) -> Policy {
        let webhook = Url::parse(&policy.webhook)
            .map_or(String::new(), |url| url.origin().ascii_serialization());
        Policy {
            webhook,
            webhook_secret: String::new(),
            reach: self.with_current_names(&policy.reach),
            ..policy.clone()
        }
    }
}

fn check_policy(policy: &Policy) -> Result<(), Problem> {
    check_classes(&policy.classes)?;
    if policy.classes.contains(&PermissionClass::Audit.into()) {
        return Err(Problem::invalid(
            "reading the audit log is no job, so it cannot wait for a second person",
        ));
    }
    let is_web =
        Url::parse(&policy.webhook).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
    if !policy.webhook.is_empty() && (!is_web || policy.webhook.len() > MAX_WEBHOOK_BYTES) {
        let why = format!(
            "a webhook is an http:// or https:// address of at most {MAX_WEBHOOK_BYTES} bytes"
        );
        return Err(Problem::invalid(why));
    }
    if !policy.webhook_secret.is_empty() {
        if policy.webhook.is_empty() {
            return Err(Problem::invalid(
                "only a webhook has a secret; give its address too",
            ));
        }
        webhook::SigningKey::from_secret(&policy.webhook_secret)?;
    }
    Ok(())
}
