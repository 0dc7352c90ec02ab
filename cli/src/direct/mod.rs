//! Drover's servers and devices on the local network, with no relay in between.
//!
//! The first command that goes this way starts a small relay for this home, in the background. It
//! dials the paired nodes, and each links to it over that connection. So every command works as
//! it does in a fleet.

pub mod devices;
mod dialling;
pub mod finding;
pub mod keyring;
pub mod pairing;
pub mod relay;
mod tickets;

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use drover_host::private_file;
use drover_ops::selector::Selector;
use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::RelayUrl;
use keyring::{Keyring, PairedNode};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::{client::Client, show};

const VERSION: u64 = 1;
const STATUS_FILE: &str = "ready.json";
/// Its time of change is when a command last wanted the relay.
const LAST_USE_FILE: &str = "wanted";
/// Each command shares a lock on this, so that the relay stays for one that runs for long.
const IN_USE_FILE: &str = "in-use";
const START_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Via {
    Auto,
    Relay,
    Lan,
}

/// What the background relay says of itself.
#[derive(PartialEq, Serialize, Deserialize)]
struct RelayStatus {
    url: RelayUrl,
    /// This has an entry for each pairing that has been tried. It is `None` if the node is
    /// linked, and otherwise says why it is not.
    #[serde(rename = "servers")]
    nodes: BTreeMap<String, Option<String>>,
    /// For each pairing that is not linked, this has the rest of what is known of the failure.
    #[serde(default)]
    failures: BTreeMap<String, Failure>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Failure {
    code: ErrorCode,
    at_unix_ms: u64,
}

impl RelayStatus {
    /// Whether the node is linked, or a try to link it has failed at or after this time.
    fn has_tried(&self, node: &PairedNode, since_unix_ms: u64) -> bool {
        let failure = self.failures.get(&node.pairing);
        self.nodes.contains_key(&node.pairing)
            && failure.is_none_or(|failure| failure.at_unix_ms >= since_unix_ms)
    }

    /// Why the node is not linked, if it is not.
    fn problem(&self, node: &PairedNode) -> Option<Problem> {
        let why = self.nodes.get(&node.pairing)?.as_ref()?;
        let failure = self.failures.get(&node.pairing);
        let code = failure.map_or(ErrorCode::Offline, |failure| failure.code.clone());
        Some(Problem::new(code, why))
    }
}

fn relay_home(home: &Path) -> PathBuf {
    home.join("lan")
}

/// The home of a relay that may be stopped. The next would have another port, so a command that
/// uses this one would never find it.
pub fn unused_relay_home(home: &Path) -> anyhow::Result<PathBuf> {
    let dir = relay_home(home);
    let is_in_use = File::open(dir.join(IN_USE_FILE)).is_ok_and(|file| file.try_lock().is_err());
    let why = "a command is using this computer's relay for the LAN; end that first";
    ensure!(!is_in_use, Problem::new(ErrorCode::Busy, why));
    Ok(dir)
}

/// The choice is made before anything is sent. By itself it falls on the LAN only for nodes that
/// are all named: a pattern or a label would seem to have reached the fleet when it had reached a
/// few.
pub async fn choose(home: &Path, via: Via, selector: Option<&str>) -> anyhow::Result<Client> {
    // A selector that does not parse is refused by the command itself, with a better message.
    let selector: Option<Selector> = selector.and_then(|text| text.parse().ok());
    if via == Via::Lan {
        return open(home, selector.as_ref()).await;
    }
    let paired = if via == Via::Auto {
        Keyring::load(home)?.nodes
    } else {
        Vec::new()
    };
    if paired.is_empty() {
        return Ok(Client::new(home)?);
    }
    let problem = match connect_to_relay(home).await {
        Ok(client) => return Ok(client),
        Err(problem) => problem,
    };
    let is_unreachable = problem.code() == ErrorCode::Unreachable;
    let has_no_relay = problem.code() == ErrorCode::NotSignedIn && !Client::has_token();
    ensure!(is_unreachable || has_no_relay, problem);
    ensure!(
        selector
            .as_ref()
            .is_some_and(|selector| selector.is_covered_by(paired.iter())),
        Problem::new(
            problem.code(),
            format!("{problem}. With --via lan it goes to the nodes that are paired")
        )
    );
    if is_unreachable {
        show::note(
            "The relay cannot be reached, so this goes over the LAN. Later commands about it need \
             --via lan.",
        );
    }
    open(home, selector.as_ref()).await
}

async fn connect_to_relay(home: &Path) -> Result<Client, Problem> {
    let client = Client::new(home)?;
    client.connection().await?;
    Ok(client)
}

/// Connects to this home's own relay, once that has tried the selected nodes.
async fn open(home: &Path, selector: Option<&Selector>) -> anyhow::Result<Client> {
    let mut wanted = Keyring::load(home)?.nodes;
    let none =
        "this computer is paired with no node; start one with --lan, and run `drover pair NAME`";
    ensure!(!wanted.is_empty(), Problem::new(ErrorCode::NoMatch, none));
    wanted.retain(|node| selector.is_none_or(|selector| selector.matches_names(&node)));
    let status = until_tried(home, &wanted, 0).await?;
    for node in &wanted {
        if let Some(problem) = status.problem(node) {
            show::warn(&[format!("{}: {problem}", node.name)]);
        }
    }
    connect(home, &status)
}

fn connect(home: &Path, status: &RelayStatus) -> anyhow::Result<Client> {
    let dir = relay_home(home);
    let in_use = private_file::open(&dir.join(IN_USE_FILE))?;
    in_use.lock_shared()?;
    Ok(Client::over_lan(&dir, &status.url, Some(in_use))?)
}

/// Starts this home's own relay if need be, and waits until each of the nodes is linked, or has
/// failed to at or after `since_unix_ms`.
async fn until_tried(
    home: &Path,
    wanted: &[PairedNode],
    since_unix_ms: u64,
) -> anyhow::Result<RelayStatus> {
    let dir = relay_home(home);
    // This lock is held until the relay runs, so that commands which start together start one.
    private_file::create_dir(&dir)?;
    let file = File::create(dir.join(LAST_USE_FILE))?;
    let mut start_lock =
        Some(tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??);
    let is_running = private_file::lock(&dir)?.is_none();
    let mut child = if is_running {
        None
    } else {
        Some(start(home, &dir)?)
    };
    let deadline = Instant::now() + START_TIMEOUT;
    loop {
        if let Some(status) =
            private_file::read_json::<RelayStatus>(&dir.join(STATUS_FILE), VERSION)?
        {
            drop(start_lock.take());
            if wanted
                .iter()
                .all(|node| status.has_tried(node, since_unix_ms))
            {
                return Ok(status);
            }
        }
        let has_exited = child
            .as_mut()
            .is_some_and(|child| !matches!(child.try_wait(), Ok(None)));
        if has_exited || Instant::now() >= deadline {
            let what = match start_lock {
                Some(_) => "did not start",
                None => "could not link every node",
            };
            let why = format!(
                "this computer's relay for the LAN {what}; see {}",
                dir.join("log").display()
            );
            bail!(Problem::new(ErrorCode::Unreachable, why));
        }
        sleep(POLL).await;
    }
}

fn start(home: &Path, dir: &Path) -> anyhow::Result<tokio::process::Child> {
    // There is such a file only if the last relay was killed.
    let _ = std::fs::remove_file(dir.join(STATUS_FILE));
    let mut relay = tokio::process::Command::new(std::env::current_exe()?);
    relay
        .args(["lan-relay", "--home"])
        .arg(std::path::absolute(home)?)
        .env_clear()
        .current_dir("/");
    // In a group of its own, it outlives this command and its terminal's Ctrl-C.
    relay
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(dir.join("log"))?);
    relay
        .spawn()
        .context("cannot start this computer's relay for the LAN")
}
