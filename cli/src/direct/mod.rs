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
const READY: &str = "ready.json";
/// Its time of change is when a command last wanted the relay.
const WANTED: &str = "wanted";
const START_PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Via {
    Auto,
    Relay,
    Lan,
}

/// What the background relay says of itself.
#[derive(PartialEq, Serialize, Deserialize)]
struct Ready {
    url: RelayUrl,
    /// By pairing, for each that has been tried: why it is not linked, if it is not.
    servers: BTreeMap<String, Option<String>>,
}

fn relay_home(home: &Path) -> PathBuf {
    home.join("lan")
}

/// The choice is made before anything is sent. By itself it falls on the LAN only for servers that
/// are all named: a pattern or a label would seem to have reached the fleet when it had reached a
/// few.
pub async fn choose(home: &Path, via: Via, selector: Option<&str>) -> anyhow::Result<Client> {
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
    let reached = async {
        let client = Client::new(home)?;
        client.connection().await.map(|_| client)
    };
    match reached.await {
        Err(why)
            if why.code() == ErrorCode::Unreachable
                || why.code() == ErrorCode::NotSignedIn && !Client::has_token() =>
        {
            if !selector
                .as_ref()
                .is_some_and(|selector| selector.is_covered_by(paired.iter()))
            {
                bail!(Problem::new(
                    why.code(),
                    format!("{why}. With --via lan it goes to the servers that are paired")
                ));
            }
            if why.code() == ErrorCode::Unreachable {
                show::note(
                    "The relay cannot be reached, so this goes over the LAN. Later commands about \
                     it need --via lan.",
                );
            }
            open(home, selector.as_ref()).await
        }
        reached => Ok(reached?),
    }
}

async fn open(home: &Path, selector: Option<&Selector>) -> anyhow::Result<Client> {
    let dir = relay_home(home);
    let mut wanted = Keyring::load(home)?.servers;
    let none =
        "this computer is paired with no server; start one with --lan, and run `drover pair NAME`";
    ensure!(!wanted.is_empty(), Problem::new(ErrorCode::NoMatch, none));
    wanted.retain(|server| selector.is_none_or(|selector| selector.matches_names(&server)));

    // Held until the relay runs, so that commands which start together start one.
    private_file::create_dir(&dir)?;
    let turn = File::create(dir.join(WANTED))?;
    let turn = tokio::task::spawn_blocking(move || turn.lock().map(|()| turn)).await??;
    let mut started = private_file::lock(&dir)?
        .map(drop)
        .map(|()| start(home, &dir))
        .transpose()?;
    let deadline = Instant::now() + START_PATIENCE;
    let mut turn = Some(turn);
    loop {
        if let Some(Ready { url, servers }) = private_file::read_json(&dir.join(READY), VERSION)? {
            drop(turn.take());
            if wanted
                .iter()
                .all(|server| servers.contains_key(&server.pairing))
            {
                let trouble = |server: &keyring::Server| {
                    Some(format!(
                        "{}: {}",
                        server.name,
                        servers[&server.pairing].as_ref()?
                    ))
                };
                show::warn(&wanted.iter().filter_map(trouble).collect::<Vec<_>>());
                return Ok(Client::over_lan(&dir, &url)?);
            }
        }
        let has_failed = started
            .as_mut()
            .is_some_and(|child| !matches!(child.try_wait(), Ok(None)));
        let why = || {
            format!(
                "this computer's relay for the LAN did not start; see {}",
                dir.join("log").display()
            )
        };
        ensure!(
            !has_failed && Instant::now() < deadline,
            Problem::new(ErrorCode::Unreachable, why())
        );
        sleep(POLL).await;
    }
}

fn start(home: &Path, dir: &Path) -> anyhow::Result<tokio::process::Child> {
    drop(std::fs::remove_file(dir.join(READY)));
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
