//! The candidates that only the relay knows.

use std::{collections::BTreeSet, ffi::OsStr, path::PathBuf, time::Duration};

use clap_complete::engine::{CompletionCandidate, ValueCompleter};
use drover_proto::{
    facts::{Fact, NodeFacts},
    names::{is_name_char, sort_key},
    v1::{ListJobsRequest, Node},
};
use tokio::{runtime::Handle, time::timeout};

use crate::client::Client;

/// The shell is frozen meanwhile.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const OFFERED_JOBS: u32 = 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Selector,
    /// A selector for a command that only devices serve.
    Devices,
    Node,
    Label,
    RemotePath,
    Job,
    WaitingJob,
}

#[derive(Clone)]
pub struct Live {
    runtime: Handle,
    home: PathBuf,
}

pub struct Completer {
    live: Live,
    wanted: Wanted,
}

impl Live {
    /// Its completers block, so they must not run on the runtime's own thread.
    pub fn new(runtime: Handle, home: PathBuf) -> Self {
        Self { runtime, home }
    }

    pub fn completer(&self, wanted: Wanted) -> Completer {
        Completer {
            live: self.clone(),
            wanted,
        }
    }
}

impl ValueCompleter for Completer {
    fn complete(&self, current: &OsStr) -> Vec<CompletionCandidate> {
        let typed = current.to_string_lossy();
        let is_file = typed.contains('/') || self.wanted == Wanted::RemotePath && typed.is_empty();
        if is_file || typed.starts_with('-') {
            return Vec::new();
        }
        // Without a relay or a sign-in there is nothing to offer, and no place to say why.
        self.live
            .runtime
            .block_on(self.ask(&typed))
            .unwrap_or_default()
    }

    fn complete_at(&self, index: usize, current: &OsStr) -> Vec<CompletionCandidate> {
        // Only `apply` takes a second word there, and that is a file.
        if self.wanted == Wanted::Selector && index > 0 {
            return Vec::new();
        }
        self.complete(current)
    }
}

impl Completer {
    async fn ask(&self, typed: &str) -> anyhow::Result<Vec<CompletionCandidate>> {
        let client = Client::new(&self.live.home)?;
        // The call itself is not cut short. It may renew the sign-in, which a lost reply could end.
        timeout(CONNECT_TIMEOUT, client.connection()).await??;
        let found = match self.wanted {
            Wanted::Job | Wanted::WaitingJob => jobs(&client, self.wanted, typed).await,
            _ => {
                let (selector, wanted) = match self.wanted {
                    Wanted::Devices => ("kind=device", Wanted::Selector),
                    other => ("all", other),
                };
                let nodes = client.list_nodes(selector).await?.nodes;
                let words = node_words(wanted, &nodes, typed);
                Ok(words.into_iter().map(CompletionCandidate::new).collect())
            }
        };
        client.close().await;
        found
    }
}

async fn jobs(
    client: &Client,
    wanted: Wanted,
    typed: &str,
) -> anyhow::Result<Vec<CompletionCandidate>> {
    let request = ListJobsRequest {
        limit: OFFERED_JOBS,
        pending: wanted == Wanted::WaitingJob,
        ..ListJobsRequest::default()
    };
    let list = client
        .call(async |rpc| rpc.list_jobs(request.clone()).await)
        .await?;
    let jobs = list
        .jobs
        .into_iter()
        .filter(|job| job.id.starts_with(typed) && is_word(&job.id));
    Ok(jobs
        .map(|job| CompletionCandidate::new(job.id).help(Some(job.summary.into())))
        .collect())
}

/// The shell puts a candidate on the line as it is, so none may hold anything that it acts on.
fn is_word(text: &str) -> bool {
    text.chars().all(|c| is_name_char(c) || "+:".contains(c))
}

fn node_words(wanted: Wanted, nodes: &[Node], typed: &str) -> Vec<String> {
    // What is typed up to the part that is being completed stays as it is.
    let term_start = typed.rfind([',', '!']).map_or(0, |at| at + 1);
    let key = typed
        .rsplit(',')
        .next()
        .and_then(|term| term.split_once('='));
    let (start, words): (usize, BTreeSet<String>) = match (wanted, key) {
        (Wanted::Selector | Wanted::Label, Some((key, _))) => {
            let key = key.trim_matches('!').to_ascii_lowercase();
            let start = typed.rfind(['=', '|']).map_or(0, |at| at + 1);
            let values = nodes.iter().flat_map(|node| values_of(node, &key));
            (start, values.filter(|value| is_word(value)).collect())
        }
        _ => (
            term_start,
            first_words(wanted, nodes, term_start == typed.len()),
        ),
    };
    let (before, part) = typed.split_at(start);
    let part = part.to_ascii_lowercase();
    let mut words: Vec<String> = words
        .into_iter()
        .filter(|word| word.to_ascii_lowercase().starts_with(&part))
        .collect();
    words.sort_by_cached_key(|word| sort_key(word));
    words
        .into_iter()
        .map(|word| format!("{before}{word}"))
        .collect()
}

/// Names, and keys with their `=`. Facts would crowd the list, so they need a first letter.
fn first_words(wanted: Wanted, nodes: &[Node], is_blank: bool) -> BTreeSet<String> {
    let names = nodes
        .iter()
        .map(|node| node.name.as_str())
        .filter(|name| is_word(name));
    let labels = nodes
        .iter()
        .flat_map(|node| node.labels.keys())
        .map(String::as_str);
    let labels = labels.filter(|key| is_word(key));
    match wanted {
        Wanted::Label => labels.map(|key| format!("{key}=")).collect(),
        Wanted::RemotePath => names.map(|name| format!("{name}:")).collect(),
        Wanted::Selector => {
            let facts = Fact::ALL
                .into_iter()
                .filter(|fact| !is_blank && !fact.is_amount());
            let keys = labels
                .chain(["kind", "state", "os"])
                .chain(facts.map(|fact| fact.name()));
            let names = names.chain(["all"]).map(str::to_owned);
            names.chain(keys.map(|key| format!("{key}="))).collect()
        }
        _ => names.map(str::to_owned).collect(),
    }
}

fn values_of(node: &Node, key: &str) -> Vec<String> {
    match (key, node.labels.get(key), Fact::named(key)) {
        ("kind", ..) => vec![node.kind().name().to_owned()],
        ("state", ..) => vec![node.state().name().to_owned()],
        ("platform", ..) => vec![node.platform.clone()],
        ("os", ..) => vec![node.os.clone()],
        (_, Some(label), _) => vec![label.clone()],
        (_, None, Some(fact)) => NodeFacts::of(node)
            .words(fact)
            .into_iter()
            .take(1)
            .collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_a_selector_is_completed_and_nothing_that_a_shell_acts_on_is_offered() {
        let node = |name: &str, role: &str| Node {
            name: name.into(),
            labels: [("role".into(), role.into())].into(),
            ..Node::default()
        };
        let nodes = [
            node("web-10", "web"),
            node("web-9", "web"),
            node("db", "db"),
            node("w$(id)", "`id`"),
        ];
        for (wanted, typed, expected) in [
            (Wanted::Selector, "W", "web-9 web-10"),
            (Wanted::Selector, "db,!web-1", "db,!web-10"),
            (
                Wanted::Selector,
                "web-*,r",
                "web-*,reboot_required= web-*,role=",
            ),
            (Wanted::Selector, "role=", "role=db role=web"),
            (Wanted::Selector, "all,role!=web|d", "all,role!=web|db"),
            (Wanted::Selector, "role=web,d", "role=web,db"),
            (Wanted::RemotePath, "d", "db:"),
            (Wanted::Label, "", "role="),
        ] {
            assert_eq!(node_words(wanted, &nodes, typed).join(" "), expected);
        }
    }
}
