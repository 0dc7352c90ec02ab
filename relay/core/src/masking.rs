//! Masks the vault's secrets in what servers report, before that is stored or shown.
//!
//! A node masks only the values that it has been sent. A file there may hold others, which the
//! relay must not send to it just so that it can mask them.

use std::sync::Arc;

use drover_ops::{
    change::placeholders,
    mask::{AsteriskStream, CUT_MARK, Masker},
    operations::MAX_SUMMARY_CHARS,
};
use drover_proto::v1::{Captured, Job, Report};
use serde_json::Value;

use crate::vault::Vault;

/// The fields of a result that hold a file's text or a program's. Masking the others would turn a
/// weak secret, such as a package's name, into a riddle that anybody could solve.
const TEXT_FIELDS: [&str; 5] = ["diff", "content", "message", "notes", "output"];
/// The fields of a job's body that hold what people type.
const TYPED_FIELDS: [&str; 15] = [
    "argv", "script", "env", "command", "undo", "check", "validate", "content", "old", "new",
    "line", "title", "value", "text", "url",
];
const LOCKED: &str = "(not shown: the vault is locked, so secrets cannot be masked; `drover \
                      vault` shows how it opens)\n";

/// Maskers are slow to build, so they are kept until a secret is set.
#[derive(Clone, Default)]
pub(crate) struct VaultMasker {
    /// The number of the newest secret that they know.
    newest: u64,
    pub for_results: Arc<Masker>,
    /// This one is for what people type into jobs.
    pub for_jobs: Arc<Masker>,
}

impl VaultMasker {
    /// Returns `None` if the vault holds secrets and is locked.
    pub(crate) fn current(&mut self, vault: &Vault) -> Option<&Self> {
        if vault.last_number() != self.newest {
            vault.key.as_ref()?;
            // A damaged secret cannot be masked, and must not keep the others from it.
            let labelled = vault.all_with_retired().filter_map(|secret| {
                Some((
                    vault.unseal(secret).ok()?,
                    placeholders::of_secret(&secret.name),
                ))
            });
            let labelled: Vec<_> = labelled.collect();
            let for_jobs = Arc::new(Masker::of_whole_values(labelled.clone()));
            *self = Self {
                newest: vault.last_number(),
                for_results: Arc::new(Masker::new(labelled)),
                for_jobs,
            };
        }
        Some(self)
    }
}

/// Masks a secret that somebody typed in place of its placeholder. Whoever may yet approve the job
/// sees its true body.
pub fn mask_job(masker: &Masker, job: &mut Job) {
    if masker.is_empty() {
        return;
    }
    job.summary = mask_summary(masker, &job.summary);
    let awaits_approval = job.awaits_approval();
    let Some(body) = &mut job.body else { return };
    if !masker.occurs_in(body.params.as_bytes()) {
        return;
    }
    let Ok(typed) = body.params.parse::<Value>() else {
        return;
    };
    let mut masked = typed.clone();
    mask_typed(masker, &mut masked);
    job.holds_secret = masked != typed;
    if job.holds_secret && !awaits_approval {
        body.params = masked.to_string();
    }
}

/// A long one has been cut, with no mark, and perhaps in the middle of a secret.
pub(crate) fn mask_summary(masker: &Masker, text: &str) -> String {
    if text.chars().count() < MAX_SUMMARY_CHARS {
        return masker.text(text);
    }
    let masked = masker.cut_text(&format!("{text}{CUT_MARK}"));
    masked.strip_suffix(CUT_MARK).unwrap_or(&masked).to_owned()
}

fn mask_typed(masker: &Masker, value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                mask_typed(masker, item);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if TYPED_FIELDS.contains(&key.as_str()) {
                    masker.strings_in(field)
                } else {
                    mask_typed(masker, field)
                }
            }
        }
        _ => {}
    }
}

/// `masker` is `None` while the vault is locked.
pub fn mask_report(masker: Option<&Masker>, report: &mut Report, is_raw: bool) {
    if let Some(masker) = masker {
        if masker.is_empty() {
            return;
        }
        mask_output(masker, report, is_raw);
        if let Some(error) = &mut report.error {
            error.message = masker.cut_text(&error.message);
        }
        // Most results need no parsing. An escape or a cut could hide a secret from this first
        // search.
        let value = &report.value;
        if !masker.occurs_in(value.as_bytes()) && !value.contains('\\') && !value.contains(CUT_MARK)
        {
            return;
        }
    }
    if let Ok(mut value) = report.value.parse::<Value>() {
        mask_fields(masker, &mut value);
        report.value = value.to_string();
    }
}

/// A mask would corrupt raw output, so history keeps none of that. Its reader gets it by way of a
/// mailbox.
fn mask_output(masker: &Masker, report: &mut Report, is_raw: bool) {
    for output in [&mut report.stdout, &mut report.stderr]
        .into_iter()
        .flatten()
    {
        let covered = cover(masker, output);
        *output = if is_raw && covered != *output {
            output.without_bytes()
        } else {
            covered
        };
    }
}

/// The offsets stay as they are, because a reader of live output takes the rest from the result.
fn cover(masker: &Masker, output: &Captured) -> Captured {
    let mut head = AsteriskStream::new(false);
    let mut tail = AsteriskStream::new(true);
    let start = head.push(masker, &output.head);
    let held_back = if output.omitted > 0 {
        head.cut(masker)
    } else {
        head.finish(masker)
    };
    Captured {
        head: [start, held_back].concat().into(),
        omitted: output.omitted,
        tail: [tail.push(masker, &output.tail), tail.finish(masker)]
            .concat()
            .into(),
    }
}

fn mask_fields(masker: Option<&Masker>, value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                mask_fields(masker, item);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                match masker {
                    Some(masker) if TEXT_FIELDS.contains(&key.as_str()) => match field {
                        Value::String(text) => *text = masker.cut_text(text),
                        _ => masker.strings_in(field),
                    },
                    None if key == "diff" && *field != "" => *field = LOCKED.into(),
                    _ => mask_fields(masker, field),
                }
            }
        }
        _ => {}
    }
}
