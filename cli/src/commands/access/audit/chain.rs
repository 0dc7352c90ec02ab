//! Checks the audit log's chain here, since the relay could not vouch for itself.

use std::{
    collections::BTreeMap,
    fmt,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    str::FromStr,
    time::UNIX_EPOCH,
};

use anyhow::Context;
use drover_host::private_file;
use drover_proto::{
    ErrorCode,
    audit::CUT_ACTION,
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
    pub number: u64,
    pub hash: String,
}

/// For each relay, where its log ended when it was last verified from this home.
#[derive(Default, Serialize, Deserialize)]
struct Heads {
    relays: BTreeMap<String, Head>,
}

#[derive(Default)]
pub struct Chain {
    head: Head,
    expected: Option<Head>,
    /// The first entry of a log that has been cut. It can be checked only once the entry of that
    /// cut has come.
    unchecked_start: Option<AuditEntry>,
    /// The number of the last entry before those that were read.
    cut_through: u64,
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

/// Checks the archives and then the relay's log as one chain. `on_entry` is given each of the
/// relay's entries.
pub async fn verify_relay(
    client: &Client,
    home: &Path,
    archives: &[PathBuf],
    expected: Option<Head>,
    mut on_entry: impl FnMut(&AuditEntry) -> anyhow::Result<()>,
) -> anyhow::Result<Chain> {
    let path = home.join(HEADS_FILE);
    let relay = client.relay().to_string();
    let mut heads: Heads = private_file::read_json(&path, VERSION)?.unwrap_or_default();
    let mut chain = Chain {
        expected: expected.or_else(|| heads.relays.get(&relay).cloned()),
        ..Chain::default()
    };
    for archive in archives {
        add_file(&mut chain, archive)?;
    }
    let add = |entry: AuditEntry| {
        on_entry(&entry)?;
        Ok(chain.add(entry)?)
    };
    super::read(client, AuditRequest::default(), add).await?;
    let chain = chain.end()?;
    heads.relays.insert(relay, chain.head.clone());
    if private_file::create_dir(home).is_err()
        || private_file::write_json(&path, VERSION, &heads).is_err()
    {
        show::note(&format!(
            "warning: cannot write {}; next time give --expect {}",
            path.display(),
            chain.head
        ));
    }
    Ok(chain)
}

pub fn verify_file(
    path: &Path,
    archives: &[PathBuf],
    expected: Option<Head>,
) -> anyhow::Result<Chain> {
    let mut chain = Chain {
        expected,
        ..Chain::default()
    };
    for archive in archives {
        add_file(&mut chain, archive)?;
    }
    add_file(&mut chain, path)?;
    Ok(chain.end()?)
}

fn add_file(chain: &mut Chain, path: &Path) -> anyhow::Result<()> {
    let unreadable = |error| Problem::invalid(format!("cannot read {}: {error}", path.display()));
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    for number in 1.. {
        let mut line = String::new();
        let length = file
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_line(&mut line)
            .map_err(unreadable)?;
        if length == 0 {
            break;
        }
        let text = line.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            let entry = read_entry(text).map_err(|why| {
                Problem::invalid(format!(
                    "line {number} is no entry ({why:.200}); export with `drover audit --jsonl`"
                ))
            });
            entry
                .and_then(|entry| chain.add(entry))
                .with_context(|| path.display().to_string())?;
        }
    }
    Ok(())
}

fn read_entry(line: &str) -> Result<AuditEntry, String> {
    let Exported {
        number,
        at,
        actor,
        action,
        subject,
        nodes,
        detail,
        hash,
    } = serde_json::from_str(line).map_err(|error| error.to_string())?;
    let at = humantime::parse_rfc3339(&at).map_err(|error| error.to_string())?;
    let at_unix_ms = millis(
        at.duration_since(UNIX_EPOCH)
            .map_err(|error| error.to_string())?,
    );
    Ok(AuditEntry {
        number,
        at_unix_ms,
        actor,
        action,
        subject,
        nodes,
        detail,
        hash,
    })
}

impl Chain {
    fn add(&mut self, entry: AuditEntry) -> Result<(), Problem> {
        let next = self.head.number + 1;
        if next == 1 && entry.number > 1 {
            self.cut_through = entry.number - 1;
            self.unchecked_start = Some(entry.clone());
        } else if entry.number < next {
            return Err(broken(format!(
                "entry {} is out of order (archives must not overlap)",
                entry.number
            )));
        } else if entry.number > next {
            return Err(broken(format!(
                "entry {next} is missing (a filtered export cannot be verified)"
            )));
        } else {
            check_hash(&entry, &self.head.hash)?;
        }
        if entry.action == CUT_ACTION {
            self.check_start(&entry.subject)?;
        }
        self.head = Head {
            number: entry.number,
            hash: entry.hash,
        };
        self.check_expected(&self.head)
    }

    /// `cut` names the last entry that a cut deleted. If the log begins there, its first entry must
    /// follow that one.
    fn check_start(&mut self, cut: &str) -> Result<(), Problem> {
        let Some(cut) = cut
            .parse::<Head>()
            .ok()
            .filter(|cut| cut.number == self.cut_through)
        else {
            return Ok(());
        };
        if let Some(start) = self.unchecked_start.take() {
            check_hash(&start, &cut.hash)?;
        }
        self.check_expected(&cut)
    }

    fn check_expected(&self, Head { number, hash }: &Head) -> Result<(), Problem> {
        if self
            .expected
            .as_ref()
            .is_some_and(|known| known.number == *number && known.hash != *hash)
        {
            return Err(unlike_before(format!(
                "entry {number} is not the one verified before, so the log has been rewritten"
            )));
        }
        Ok(())
    }

    fn end(self) -> Result<Self, Problem> {
        let cut = self.cut_through;
        if self.unchecked_start.is_some() {
            return Err(broken(format!(
                "entry {cut} is missing, and no entry records a cut there (give earlier archives \
                 with --with-archive)"
            )));
        }
        let least = self.expected.as_ref().map_or(1, |known| known.number);
        if self.head.number < least {
            return Err(unlike_before(format!(
                "it has {} entries and should have at least {least}",
                self.head.number
            )));
        }
        // Whoever rewrites a log can also claim a cut, so only the archive links it to what was
        // verified before.
        if self.expected.is_some() && least < cut {
            let why = format!(
                "the log was cut after entry {cut}, and you last verified entry {least}; give the \
                 archive that holds the entries in between with --with-archive FILE"
            );
            return Err(Problem::new(ErrorCode::AuditCut, why));
        }
        Ok(self)
    }

    pub fn print(&self, format: Format) -> anyhow::Result<()> {
        let Self {
            head,
            expected,
            cut_through,
            ..
        } = self;
        let count = head.number - cut_through;
        let mut line = match expected {
            Some(known) if *cut_through == 0 => {
                format!(
                    "All {count} entries hold, the first {} as verified before.",
                    known.number
                )
            }
            Some(known) => {
                format!(
                    "All {count} entries hold, and continue from entry {} as verified before.",
                    known.number
                )
            }
            None => format!("All {count} entries hold."),
        };
        if *cut_through > 0 {
            line += &format!(" The {cut_through} before them were archived, and were not checked.");
        }
        let continues = expected.as_ref().map(Head::to_string);
        let document = json!({
            "verified": count,
            "archived": cut_through,
            "head": head.to_string(),
            "continues": continues,
        });
        Ok(format.print(&document, &format!("{line} The last is {head}"))?)
    }
}

fn check_hash(entry: &AuditEntry, previous: &str) -> Result<(), Problem> {
    if entry.hash != entry.digest(previous) {
        return Err(broken(format!(
            "entry {} does not fit its hash, so it has been changed",
            entry.number
        )));
    }
    Ok(())
}

fn broken(why: String) -> Problem {
    Problem::new(
        ErrorCode::AuditBroken,
        format!("the audit log does not hold: {why}; compare it with an export"),
    )
}

fn unlike_before(why: String) -> Problem {
    let mut problem = broken(why);
    problem.message += &format!(
        ". If the relay was restored, replaced or put back (`drover audit --action went_back`), \
         move {HEADS_FILE} out of this home"
    );
    problem
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.number, self.hash)
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some((number, hash)) = text.trim().split_once(':')
            && let Ok(number @ 1..) = number.parse::<u64>()
            && hash.len() == 64
        {
            return Ok(Self {
                number,
                hash: hash.to_lowercase(),
            });
        }
        Err("copy it whole from an earlier --verify, such as 120:9f86…")
    }
}
