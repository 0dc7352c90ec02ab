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
    v1::{AttemptId, LanNote, LanNotes, Offer, Problem},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ledger::Ledger;

const FILE: &str = "lan-log.json";
const VERSION: u64 = 1;
/// A job makes two. Beyond this the node takes no more jobs from the LAN until the relay has had
/// them.
const MAX_NOTES: usize = 5000;
const MAX_ATTEMPTS: usize = 1000;
const MAX_DETAIL_CHARS: usize = 1000;
const NOTES_IN_A_FRAME: usize = 64;

/// A paired computer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Visitor {
    pub key: String,
    pub name: String,
    pub address: String,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    Job,
    JobEnd,
    Pair,
    Unpair,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Logbook {
    attempts: Vec<Visit>,
    /// Oldest first.
    notes: Vec<Entry>,
    last_number: u64,
    #[serde(skip)]
    path: PathBuf,
    /// Without a relay, the notes are the node's own record, and the oldest make room.
    #[serde(skip)]
    has_relay: bool,
    #[serde(skip)]
    is_unsaved: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    job: String,
    step: u32,
    by: Visitor,
    /// Its start has a note, and its end has none yet.
    is_open: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    number: u64,
    at_unix_ms: u64,
    action: Note,
    by: Visitor,
    job: String,
    detail: String,
}

impl Visitor {
    pub(crate) fn id(&self) -> &str {
        self.key
            .get("sha256:".len()..)
            .and_then(|digits| digits.get(..12))
            .unwrap_or(&self.key)
    }

    pub(crate) fn describe(&self) -> Value {
        json!({ "id": self.id(), "name": self.name, "address": self.address })
    }
}

impl Logbook {
    pub(crate) fn load(dir: &Path, has_relay: bool) -> Result<Self, Problem> {
        let path = dir.join(FILE);
        Ok(Self {
            has_relay,
            path: path.clone(),
            ..private_file::read_json(&path, VERSION)?.unwrap_or_default()
        })
    }

    /// The key of the computer that sent it, if one did.
    pub(crate) fn owner(&self, id: &AttemptId) -> Option<&str> {
        self.attempts
            .iter()
            .find(|visit| visit.job == id.job && visit.step == id.step)
            .map(|visit| &*visit.by.key)
    }

    /// Makes a new attempt the visitor's. On an error it is theirs all the same, to be refused.
    pub(crate) async fn claim(
        &mut self,
        by: &Visitor,
        id: &AttemptId,
        offer: Option<&Offer>,
    ) -> Result<(), Problem> {
        let is_full =
            self.attempts.len() >= MAX_ATTEMPTS || self.has_relay && self.notes.len() >= MAX_NOTES;
        let offer = offer.filter(|_| !is_full);
        self.attempts.push(Visit {
            job: id.job.clone(),
            step: id.step,
            by: by.clone(),
            is_open: offer.is_some(),
        });
        self.is_unsaved = true;
        if let Some(offer) = offer {
            self.note(Note::Job, by, &id.job, account(offer));
        }
        self.save().await?;
        let why = format!(
            "the node holds {MAX_NOTES} notes for the audit log or {MAX_ATTEMPTS} results; bring \
             its relay back"
        );
        if is_full {
            Err(Problem::new(ErrorCode::LogFull, why))
        } else {
            Ok(())
        }
    }

    pub(crate) fn note(&mut self, action: Note, by: &Visitor, job: &str, detail: String) {
        // The relay passes over any number that it has had, so one must rise even if this file is
        // lost.
        self.last_number = unix_ms().max(self.last_number + 1);
        let (number, by, job) = (self.last_number, by.clone(), job.to_owned());
        self.notes.push(Entry {
            number,
            at_unix_ms: unix_ms(),
            action,
            by,
            job,
            detail,
        });
        if !self.has_relay {
            self.notes
                .drain(..self.notes.len().saturating_sub(MAX_NOTES));
        }
        self.is_unsaved = true;
    }

    /// Notes the attempts that have ended, and lets go of those whose results have been taken.
    pub(crate) fn follow(&mut self, ledger: &Ledger) {
        for mut visit in std::mem::take(&mut self.attempts) {
            let outcome = ledger.outcome(&AttemptId {
                job: visit.job.clone(),
                step: visit.step,
            });
            if outcome.is_none_or(|outcome| outcome.is_settled())
                && std::mem::take(&mut visit.is_open)
            {
                self.note(
                    Note::JobEnd,
                    &visit.by,
                    &visit.job,
                    outcome.map_or("uncertain", |it| it.name()).to_owned(),
                );
            }
            self.is_unsaved |= outcome.is_none();
            self.attempts.extend(outcome.map(|_| visit));
        }
    }

    pub(crate) fn unreported(&self) -> Option<LanNotes> {
        let note = |entry: &Entry| LanNote {
            number: entry.number,
            at_unix_ms: entry.at_unix_ms,
            action: json!(entry.action).as_str().unwrap_or_default().to_owned(),
            client: entry.by.name.clone(),
            key: entry.by.id().to_owned(),
            job: entry.job.clone(),
            detail: format!("{} from {}", entry.detail, entry.by.address)
                .trim_start()
                .to_owned(),
        };
        Some(LanNotes {
            notes: self.notes.iter().take(NOTES_IN_A_FRAME).map(note).collect(),
        })
        .filter(|it| !it.notes.is_empty())
    }

    pub(crate) fn noted(&mut self, number: u64) {
        self.notes.retain(|entry| entry.number > number);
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

fn account(offer: &Offer) -> String {
    let Ok(call) = Call::decode(&offer.body) else {
        return "a job that the node does not understand".to_owned();
    };
    let intent = offer
        .node_context
        .as_ref()
        .filter(|_| call.is_change())
        .map(|node_context| node_context.intent().as_str_name());
    let intent = intent
        .map(|name| name.trim_start_matches("INTENT_").to_lowercase() + ": ")
        .unwrap_or_default();
    let needs: Vec<String> = drover_ops::access::needs(&call)
        .iter()
        .map(|need| need.describe())
        .collect();
    format!(
        "{intent}{:.MAX_DETAIL_CHARS$} ({:.200})",
        call.account(),
        needs.join(", ")
    )
}
