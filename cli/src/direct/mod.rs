//! Servers on the local network, with no relay in between.
//!
//! The first command that goes this way starts a small relay for this home, in the background. It
//! dials the paired servers, and each links to it over that connection. So every command works as
//! it does in a fleet.

pub mod keyring;
pub mod pairing;
pub mod relay;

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
use keyring::Keyring;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::{client::Client, show};

const VERSION: u64 = 1;
const STATUS_FILE: &str = "ready.json";
/// Its time of change is when a command last wanted the relay.
const LAST_USE_FILE: &str = "wanted";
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
    /// This has an entry for each pairing that has been tried. It is `None` if the server is
    /// linked, and otherwise says why it is not.
    servers: BTreeMap<String, Option<String>>,
}

impl RelayStatus {
    fn warn_of_unlinked(&self, wanted: &[keyring::Server]) {
        for server in wanted {
            if let Some(Some(why)) = self.servers.get(&server.pairing) {
                show::warn(&[format!("{}: {why}", server.name)]);
            }
        }
    }
}

fn relay_home(home: &Path) -> PathBuf {
    home.join("lan")
}

/// The choice is made before anything is sent. By itself it falls on the LAN only for servers that
/// are all named: a pattern or a label would seem to have reached the fleet when it had reached a
/// few.
pub async fn choose(home: &Path, via: Via, selector: Option<&str>) -> anyhow::Result<Client> {
    // A selector that does not parse is refused by the command itself, with a better message.
    let selector: Option<Selector> = selector.and_then(|text| text.parse().ok());
    if via == Via::Lan {
        return open(home, selector.as_ref()).await;
    }
    let paired = if via == Via::Auto {
        Keyring::load(home)?.servers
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
            format!("{problem}. With --via lan it goes to the servers that are paired")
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

/// Starts this home's own relay if need be, and waits until it has tried the selected servers.
async fn open(home: &Path, selector: Option<&Selector>) -> anyhow::Result<Client> {
    let dir = relay_home(home);
    let mut wanted = Keyring::load(home)?.servers;
    let none =
        "this computer is paired with no server; start one with --lan, and run `drover pair NAME`";
    ensure!(!wanted.is_empty(), Problem::new(ErrorCode::NoMatch, none));
    wanted.retain(|server| selector.is_none_or(|selector| selector.matches_names(&server)));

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
                .all(|server| status.servers.contains_key(&server.pairing))
            {
                status.warn_of_unlinked(&wanted);
                return Ok(Client::over_lan(&dir, &status.url)?);
            }
        }
        let has_exited = child
            .as_mut()
            .is_some_and(|child| !matches!(child.try_wait(), Ok(None)));
        if has_exited || Instant::now() >= deadline {
            let why = format!(
                "this computer's relay for the LAN did not start; see {}",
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
