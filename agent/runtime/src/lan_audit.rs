//! Which attempts came over the LAN, and what the relay's audit log has yet to be told.
//!
//! An attempt's owner is on disk before it starts. Otherwise, after a crash, the relay would be
//! offered its result and acknowledge it, and the computer that sent it would be told that it never
//! ran.

use std::path::{Path, PathBuf};

use drover_host::private_file;
use drover_ops::operations::Call;
use drover_proto::{
    ErrorCode,
    time::unix_ms,
    v1::{AttemptId, Kind, LanNote, LanNotes, Offer, Problem},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ledger::Ledger;

const FILE: &str = "lan-log.json";
const VERSION: u64 = 1;
/// A job makes two entries. Beyond this the node takes no more jobs from the LAN until the relay
/// has had them.
const MAX_ENTRIES: usize = 5000;
const MAX_ATTEMPTS: usize = 1000;
const MAX_DETAIL_CHARS: usize = 1000;
const ENTRIES_IN_A_FRAME: usize = 64;

/// A paired computer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LanClient {
    pub key: String,
    pub name: String,
    pub address: String,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AuditAction {
    Job,
    JobEnd,
    Pair,
    Unpair,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LanAuditQueue {
    attempts: Vec<LanAttempt>,
    /// The oldest comes first.
    #[serde(rename = "notes")]
    entries: Vec<Entry>,
    last_number: u64,
    #[serde(skip)]
    path: PathBuf,
    /// Without a relay, the entries are the node's own record, and the oldest make room.
    #[serde(skip)]
    has_relay: bool,
    /// A device has entries only for its pairings. Each click is a job, so one run of tests would
    /// fill the queue while the relay is down, and then be refused.
    #[serde(skip)]
    is_device: bool,
    #[serde(skip)]
    is_unsaved: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct LanAttempt {
    job: String,
    step: u32,
    by: LanClient,
    /// Its start has an entry, and its end has none yet.
    is_open: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    number: u64,
    at_unix_ms: u64,
    action: AuditAction,
    by: LanClient,
    job: String,
    detail: String,
}

impl AuditAction {
    fn name(self) -> &'static str {
        match self {
            Self::Job => "job",
            Self::JobEnd => "job_end",
            Self::Pair => "pair",
            Self::Unpair => "unpair",
        }
    }
}

impl Entry {
    fn to_wire(&self) -> LanNote {
        let detail = format!("{} from {}", self.detail, self.by.address);
        LanNote {
            number: self.number,
            at_unix_ms: self.at_unix_ms,
            action: self.action.name().to_owned(),
            client: self.by.name.clone(),
            key: self.by.id().to_owned(),
            job: self.job.clone(),
            detail: detail.trim_start().to_owned(),
        }
    }
}

impl LanClient {
    pub(crate) fn id(&self) -> &str {
        self.key
            .get("sha256:".len()..)
            .and_then(|digits| digits.get(..12))
            .unwrap_or(&self.key)
    }

    /// Whether this is its key, its id or its name. An empty name fits every computer.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let names = [&self.key, self.id(), &self.name];
        name.is_empty() || names.iter().any(|it| it.eq_ignore_ascii_case(name))
    }

    pub(crate) fn describe(&self) -> Value {
        json!({ "id": self.id(), "name": self.name, "address": self.address })
    }
}

impl LanAuditQueue {
    pub(crate) fn load(dir: &Path, kind: Kind, has_relay: bool) -> Result<Self, Problem> {
        let path = dir.join(FILE);
        let stored: Option<Self> = private_file::read_json(&path, VERSION)?;
        Ok(Self {
            has_relay,
            is_device: kind == Kind::Device,
            path,
            ..stored.unwrap_or_default()
        })
    }

    /// The key of the computer that sent the attempt, if one did.
    pub(crate) fn owner(&self, id: &AttemptId) -> Option<&str> {
        self.attempts
            .iter()
            .find(|attempt| attempt.job == id.job && attempt.step == id.step)
            .map(|attempt| &*attempt.by.key)
    }

    /// Makes a new attempt the client's. On an error it is theirs all the same, to be refused.
    pub(crate) async fn claim(
        &mut self,
        by: &LanClient,
        id: &AttemptId,
        offer: Option<&Offer>,
    ) -> Result<(), Problem> {
        let is_full = self.attempts.len() >= MAX_ATTEMPTS
            || self.has_relay && self.entries.len() >= MAX_ENTRIES;
        let offer = offer.filter(|_| !is_full && !self.is_device);
        self.attempts.push(LanAttempt {
            job: id.job.clone(),
            step: id.step,
            by: by.clone(),
            is_open: offer.is_some(),
        });
        self.is_unsaved = true;
        if let Some(offer) = offer {
            self.push(AuditAction::Job, by, &id.job, describe(offer));
        }
        self.save().await?;
        if is_full {
            let why = format!(
                "the node holds {MAX_ENTRIES} notes for the audit log or {MAX_ATTEMPTS} results; \
                 bring its relay back"
            );
            return Err(Problem::new(ErrorCode::LogFull, why));
        }
        Ok(())
    }

    pub(crate) fn push(&mut self, action: AuditAction, by: &LanClient, job: &str, detail: String) {
        // The relay passes over any number that it has had, so one must rise even if this file is
        // lost.
        self.last_number = unix_ms().max(self.last_number + 1);
        self.entries.push(Entry {
            number: self.last_number,
            at_unix_ms: unix_ms(),
            action,
            by: by.clone(),
            job: job.to_owned(),
            detail,
        });
        if !self.has_relay {
            let excess = self.entries.len().saturating_sub(MAX_ENTRIES);
            self.entries.drain(..excess);
        }
        self.is_unsaved = true;
    }

    /// Adds an entry for each attempt that has ended, and forgets those whose results have been
    /// taken.
    pub(crate) fn follow(&mut self, ledger: &Ledger) {
        for mut attempt in std::mem::take(&mut self.attempts) {
            let outcome = ledger.outcome(&AttemptId {
                job: attempt.job.clone(),
                step: attempt.step,
            });
            if attempt.is_open && outcome.is_none_or(|outcome| outcome.is_settled()) {
                attempt.is_open = false;
                let detail = outcome.map_or("uncertain", |it| it.name()).to_owned();
                self.push(AuditAction::JobEnd, &attempt.by, &attempt.job, detail);
            }
            match outcome {
                Some(_) => self.attempts.push(attempt),
                None => self.is_unsaved = true,
            }
        }
    }

    /// The oldest entries that the relay has not stored, as many as go in one frame.
    pub(crate) fn next_batch(&self) -> Option<LanNotes> {
        if self.entries.is_empty() {
            return None;
        }
        let oldest = self.entries.iter().take(ENTRIES_IN_A_FRAME);
        Some(LanNotes {
            notes: oldest.map(Entry::to_wire).collect(),
        })
    }

    /// Forgets the entries up to `number`, which the relay has stored.
    pub(crate) fn acknowledge(&mut self, number: u64) {
        self.entries.retain(|entry| entry.number > number);
        self.is_unsaved = true;
    }

    /// A failure is tried again with the next change.
    pub(crate) async fn save(&mut self) -> Result<(), Problem> {
        if !std::mem::take(&mut self.is_unsaved) {
            return Ok(());
        }
        let copy = self.clone();
        let written = tokio::task::spawn_blocking(move || {
            private_file::write_json(&copy.path, VERSION, &copy)
        })
        .await;
        written.map_err(|error| Problem::new(ErrorCode::AgentFault, error))?
    }
}

/// What the audit log says of a server's job.
fn describe(offer: &Offer) -> String {
    let Ok(call) = Call::decode_with(&offer.body, drover_ops::operations::lookup_on_server) else {
        return "a job that the node does not understand".to_owned();
    };
    let intent = match &offer.node_context {
        Some(context) if call.is_change() => {
            let name = context.intent().as_str_name();
            name.trim_start_matches("INTENT_").to_lowercase() + ": "
        }
        _ => String::new(),
    };
    let needs: Vec<String> = drover_ops::access::needs(&call)
        .iter()
        .map(|need| need.describe())
        .collect();
    format!(
        "{intent}{:.MAX_DETAIL_CHARS$} ({:.200})",
        call.audit_summary(),
        needs.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_file_opens_and_its_entries_stay_until_they_are_acknowledged() {
        let dir = tempfile::tempdir().unwrap();
        let by =
            json!({"key": "sha256:0123456789abcdef", "name": "laptop", "address": "192.0.2.1"});
        let stored = json!({
            "attempts": [{"job": "j_1", "step": 0, "by": by, "is_open": false}],
            "notes": [{"number": 7, "at_unix_ms": 1, "action": "job_end", "by": by, "job": "j_1", "detail": "failed"}],
            "last_number": 7,
        });
        private_file::write_json(&dir.path().join(FILE), VERSION, &stored).unwrap();
        let mut queue = LanAuditQueue::load(dir.path(), Kind::Server, true).unwrap();
        assert_eq!(json!(queue), stored);

        queue.acknowledge(6);
        let entry = queue.next_batch().unwrap().notes.remove(0);
        assert_eq!(entry.action, "job_end");
        assert_eq!(entry.key, "0123456789ab");
        assert_eq!(entry.detail, "failed from 192.0.2.1");
        queue.acknowledge(7);
        assert!(queue.next_batch().is_none());
    }
}
