//! Masks the vault's secrets in what servers report, before that is stored or shown.
//!
//! A node masks only the values that it has been sent. A file there may hold others, which the relay must not send
//! to it just so that it can mask them.

use drover_proto::{change::placeholders, mask::Masker, v1::Kind};
use serde_json::Value;

use super::State;
use crate::{dispatch::Saved, vault::Vault};

/// The fields of a result that hold a file's text or a program's. Masking the others would turn a weak secret, such
/// as a package's name, into a riddle that anybody could solve.
const TEXT_FIELDS: [&str; 5] = ["diff", "content", "message", "notes", "output"];
const LOCKED: &str =
    "(not shown: the vault is locked, so secrets cannot be masked; `drover vault` shows how it opens)\n";

/// A masker is slow to build, so it is kept until a secret is set.
#[derive(Default)]
pub(super) struct VaultMasker {
    /// The number of the newest secret that it knows.
    newest: u64,
    masker: Masker,
}

impl VaultMasker {
    /// `None` if the vault holds secrets and is locked.
    fn current(&mut self, vault: &Vault) -> Option<&Masker> {
        if vault.last_number() != self.newest {
            vault.key.as_ref()?;
            // A damaged secret cannot be masked, and must not keep the others from it.
            let labelled = vault
                .all_with_retired()
                .filter_map(|secret| Some((vault.unseal(secret).ok()?, placeholders::of_secret(&secret.name))));
            *self = Self { newest: vault.last_number(), masker: Masker::new(labelled) };
        }
        Some(&self.masker)
    }
}

impl State {
    pub(super) fn mask_result(&mut self, saved: &mut Saved) {
        let report = &mut saved.report;
        let is_server = self.record(&saved.attempt.node).is_some_and(|node| node.kind == Kind::Server);
        if !is_server || report.value.is_empty() && report.error.is_none() {
            return;
        }
        let masker = self.vault_masker.current(&self.vault);
        if let (Some(masker), Some(error)) = (masker, &mut report.error) {
            error.message = masker.text(&error.message);
        }
        // Most results need no parsing. An escape could hide a secret from this first search.
        let is_clean = |masker: &Masker| {
            masker.is_empty() || !masker.occurs_in(report.value.as_bytes()) && !report.value.contains('\\')
        };
        if !masker.is_some_and(is_clean)
            && let Ok(mut value) = report.value.parse::<Value>()
        {
            mask_fields(masker, &mut value);
            report.value = value.to_string();
        }
    }
}

fn mask_fields(masker: Option<&Masker>, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| mask_fields(masker, item)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match masker {
                    Some(masker) if TEXT_FIELDS.contains(&key.as_str()) => masker.strings_in(field),
                    None if key == "diff" && *field != "" => *field = LOCKED.into(),
                    _ => mask_fields(masker, field),
                }
            }
        }
        _ => {}
    }
}
