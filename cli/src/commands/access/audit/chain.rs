//! Checks the audit log's chain here, since the relay could not vouch for itself.

use std::{
    collections::BTreeMap,
    fmt,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
    str::FromStr,
    time::UNIX_EPOCH,
};

use anyhow::Context;
use drover_proto::{
    private_file,
    time::millis,
    v1::{AuditEntry, AuditRequest, Problem},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    client::Client,
    show::{self, Format},
};

const HEADS_FILE: &str = "audit-heads.json";
const VERSION: u64 = 1;
const MAX_LINE_BYTES: u64 = 16 << 20;

/// One entry's place and hash, which stand for all of the log up to there.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Head {
    number: u64,
    hash: String,
}

/// By relay: where its log ended when it was last verified from this home.
#[derive(Default, Serialize, Deserialize)]
struct Heads {
    relays: BTreeMap<String, Head>,
}

#[derive(Default)]
pub struct Chain {
    head: Head,
    expected: Option<Head>,
}

/// A line of an export.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exported {
    number: u64,
    at: String,
    actor: String,
    action: String,
    subject: String,
    nodes: String,
    detail: String,
    hash: String,
}

pub async fn verify_relay(client: &Client, home: &Path, expected: Option<Head>) -> anyhow::Result<Chain> {
    let (path, relay) = (home.join(HEADS_FILE), client.relay().to_string());
    let mut heads: Heads = private_file::read_json(&path, VERSION)?.unwrap_or_default();
    let mut chain = Chain { expected: expected.or_else(|| heads.relays.get(&relay).cloned()), ..Chain::default() };
    super::read(client, AuditRequest::default(), |entry| Ok(chain.add(entry)?)).await?;
    let chain = chain.end()?;
    heads.relays.insert(relay, chain.head.clone());
    if private_file::create_dir(home).is_err() || private_file::write_json(&path, VERSION, &heads).is_err() {
        show::note(&format!("warning: cannot write {}; next time give --expect {}", path.display(), chain.head));
    }
    Ok(chain)
}

pub fn verify_file(path: &Path, expected: Option<Head>) -> anyhow::Result<Chain> {
    let unreadable = |error| Problem::invalid(format!("cannot read {}: {error}", path.display()));
    let (mut file, mut chain) =
        (BufReader::new(File::open(path).map_err(unreadable)?), Chain { expected, ..Chain::default() });
    for number in 1.. {
        let mut line = String::new();
        if file.by_ref().take(MAX_LINE_BYTES).read_line(&mut line).map_err(unreadable)? == 0 {
            break;
        }
        let text = line.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            let entry = read_entry(text).map_err(|why| {
                Problem::invalid(format!("line {number} is no entry ({why:.200}); export with `drover audit --jsonl`"))
            });
            entry.and_then(|entry| chain.add(entry)).with_context(|| path.display().to_string())?;
        }
    }
    Ok(chain.end()?)
}

fn read_entry(line: &str) -> Result<AuditEntry, String> {
    let Exported { number, at, actor, action, subject, nodes, detail, hash } =
        serde_json::from_str(line).map_err(|error| error.to_string())?;
    let at = humantime::parse_rfc3339(&at).map_err(|error| error.to_string())?;
    let at_unix_ms = millis(at.duration_since(UNIX_EPOCH).unwrap_or_default());
    Ok(AuditEntry { number, at_unix_ms, actor, action, subject, nodes, detail, hash })
}

impl Chain {
    fn add(&mut self, entry: AuditEntry) -> Result<(), Problem> {
        let number = self.head.number + 1;
        if entry.number != number {
            return Err(broken(format!("entry {number} is missing (a filtered export cannot be verified)")));
        }
        if entry.hash != entry.digest(&self.head.hash) {
            return Err(broken(format!("entry {number} does not fit its hash, so it has been changed")));
        }
        if self.expected.as_ref().is_some_and(|known| known.number == number && known.hash != entry.hash) {
            return Err(broken(format!(
                "entry {number} is not the one verified before, so the log has been rewritten"
            )));
        }
        self.head = Head { number, hash: entry.hash };
        Ok(())
    }

    fn end(self) -> Result<Self, Problem> {
        match self.expected.as_ref().map_or(1, |known| known.number) {
            least if self.head.number < least => {
                Err(broken(format!("it has {} entries and should have at least {least}", self.head.number)))
            }
            _ => Ok(self),
        }
    }

    pub fn print(&self, format: Format) -> anyhow::Result<()> {
        let Self { head, expected } = self;
        let line = match expected {
            Some(known) => format!("All {} entries hold, the first {} as verified before.", head.number, known.number),
            None => format!("All {} entries hold.", head.number),
        };
        let document = json!({ "verified": head.number, "head": head.to_string(), "continues": expected.as_ref().map(Head::to_string) });
        Ok(format.print(&document, &format!("{line} The last is {head}"))?)
    }
}

fn broken(why: String) -> Problem {
    let next =
        format!("compare it with an export; if the relay was restored or replaced, delete {HEADS_FILE} in this home");
    Problem::new("audit_broken", format!("the audit log does not hold: {why}; {next}"))
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.number, self.hash)
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.trim().split_once(':').filter(|(_, hash)| hash.len() == 64);
        let head =
            parts.and_then(|(number, hash)| Some(Self { number: number.parse().ok()?, hash: hash.to_lowercase() }));
        head.filter(|head| head.number > 0).ok_or("copy it whole from an earlier --verify, such as 120:9f86…")
    }
}
