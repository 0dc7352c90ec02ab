//! The relay that this home runs in the background for its paired nodes.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Duration,
};

use anyhow::Context;
use clap::Parser;
use drover_client::sign_in::Store;
use drover_host::{logging::start_logging, private_file, signals::shutdown_signal};
use drover_proto::{
    ErrorCode,
    limits::MAX_DURATION,
    time::{millis, unix_ms},
    v1::{
        InviteRequest, JoinToken, LanRequest, Node, NodeState, Problem, RenameRequest,
        RevokeRequest,
    },
};
use drover_relay::Relay;
use drover_transport::direct::{Channel, Identity};
use futures_util::{FutureExt, StreamExt, future::select_ok, stream::FuturesUnordered};
use tokio::time::{interval, sleep, timeout};

use super::{
    Failure, IN_USE_FILE, LAST_USE_FILE, RelayStatus, STATUS_FILE, VERSION,
    dialling::{dial, exchange},
    finding::find_moved,
    keyring::{Keyring, PairedNode},
    relay_home,
    tickets::{self, account_at},
};
use crate::client::Client;

/// It exits once no job is open and no command has wanted it for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const TICK: Duration = Duration::from_millis(100);
const REDIAL: Duration = Duration::from_secs(1);
/// How long a node is looked for, at its last address and by mDNS.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(3);
/// The last address has this long alone, so that usually nothing is asked of the network.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Parser)]
struct RelayFlags {
    #[command(flatten)]
    relay: drover_relay::Options,
}

/// Keeps each paired node linked to the relay.
struct NodeLinks<'a> {
    home: &'a Path,
    relay: &'a Relay,
    client: Client,
    identity: Identity,
    invite: JoinToken,
    /// For each pairing whose last try to link has failed, this says why.
    failures: RefCell<BTreeMap<String, (String, Failure)>>,
}

pub async fn run(home: &Path) -> anyhow::Result<()> {
    start_logging()?;
    let dir = relay_home(home);
    let shutdown = shutdown_signal()?;
    let _lock = private_file::claim(&dir, "relay")?;
    let relay = Relay::start(
        &dir,
        RelayFlags::parse_from(["relay", "--listen=127.0.0.1:0", "--no-http"]).relay,
    )
    .await?;
    let grant = relay.sign_in_owner().await?;
    let url = relay.local_url.clone();
    let trust = relay.local_trust();
    Store::new(&dir)
        .adopt(
            url.clone(),
            trust,
            grant.access_token,
            grant.refresh_token,
            grant.expires_in,
        )
        .await?;
    let client = Client::over_lan(&dir, &url, None)?;
    let request = InviteRequest {
        uses: u32::MAX,
        expires_in_ms: millis(MAX_DURATION),
        ..InviteRequest::default()
    };
    let invite = client
        .call(async |rpc| rpc.invite(request.clone()).await)
        .await?
        .token
        .parse()?;
    let identity = Keyring::load(home)?.identity()?;
    let links = NodeLinks {
        home,
        relay: &relay,
        client,
        identity,
        invite,
        failures: RefCell::default(),
    };
    let ended = tokio::select! {
        ended = links.maintain(&dir) => ended,
        () = shutdown.cancelled() => Ok(()),
        () = relay.asked_to_end() => Ok(()),
    };
    // A file that stays is removed before the next relay starts.
    let _ = std::fs::remove_file(dir.join(STATUS_FILE));
    drop(links);
    relay.stop().await;
    ended
}

fn is_unused(dir: &Path) -> std::io::Result<bool> {
    let unused_for = dir.join(LAST_USE_FILE).metadata()?.modified()?.elapsed();
    let is_old = unused_for.is_ok_and(|time| time > IDLE_TIMEOUT);
    Ok(is_old
        && private_file::open(&dir.join(IN_USE_FILE))?
            .try_lock()
            .is_ok())
}

impl NodeLinks<'_> {
    /// Follows the keyring, until there is nothing more to do.
    async fn maintain(&self, dir: &Path) -> anyhow::Result<()> {
        let mut links = FuturesUnordered::new();
        let mut pairings = BTreeSet::new();
        let mut written = None;
        let mut strays = Vec::new();
        let mut ticks = interval(TICK);
        loop {
            let tick = async {
                ticks.tick().await;
                // The relay answers with an error while it has no node, and any other failure is
                // tried again at the next tick.
                self.client
                    .list_nodes("all")
                    .await
                    .unwrap_or_default()
                    .nodes
            };
            let nodes = tokio::select! {
                nodes = tick => nodes,
                Some(()) = links.next() => continue,
            };
            let paired = Keyring::load(self.home)?.nodes;
            if paired.is_empty() || is_unused(dir)? && self.relay.is_idle() {
                return Ok(());
            }
            for pinned in &paired {
                if pairings.insert(pinned.pairing.clone()) {
                    links.push(self.keep_linked(pinned.pairing.clone()));
                }
            }
            let status = self.status(&paired, &nodes);
            if written.as_ref() != Some(&status) {
                private_file::write_json(&dir.join(STATUS_FILE), VERSION, &status)?;
                written = Some(status);
            }
            strays = self.revoke_strays(&paired, &nodes, &strays).await;
        }
    }

    /// Revokes the nodes that are no longer paired, and returns their names. That is for good, so
    /// it waits for a second tick: a node that is being renamed has its new name in the relay
    /// first.
    async fn revoke_strays(
        &self,
        paired: &[PairedNode],
        nodes: &[Node],
        earlier: &[String],
    ) -> Vec<String> {
        let mut strays = Vec::new();
        for node in nodes {
            let is_paired = paired.iter().any(|pinned| pinned.name == node.name);
            if node.state() != NodeState::Offline || is_paired {
                continue;
            }
            if earlier.contains(&node.name) {
                self.revoke(&node.name).await;
            }
            strays.push(node.name.clone());
        }
        strays
    }

    fn status(&self, paired: &[PairedNode], nodes: &[Node]) -> RelayStatus {
        let mut tried = BTreeMap::new();
        let mut failures = BTreeMap::new();
        for pinned in paired {
            let is_linked = nodes
                .iter()
                .any(|node| node.name == pinned.name && node.state() != NodeState::Offline);
            // A failure comes first, since the relay gives a link that broke time to come back.
            if let Some((why, failure)) = self.failures.borrow().get(&pinned.pairing) {
                failures.insert(pinned.pairing.clone(), failure.clone());
                tried.insert(pinned.pairing.clone(), Some(why.clone()));
            } else if is_linked {
                tried.insert(pinned.pairing.clone(), None);
            }
        }
        RelayStatus {
            url: self.relay.local_url.clone(),
            nodes: tried,
            failures,
        }
    }

    /// A keyring that cannot be read counts as empty here, and ends the relay at its next tick.
    fn paired(&self, pairing: &str) -> Option<PairedNode> {
        Keyring::load(self.home)
            .ok()?
            .nodes
            .into_iter()
            .find(|pinned| pinned.pairing == pairing)
    }

    /// Keeps one node linked for as long as it is paired.
    async fn keep_linked(&self, pairing: String) {
        let linking = async {
            while let Some(pinned) = self.paired(&pairing) {
                if let Err(error) = self.link(&pinned).await {
                    let refusal = error.downcast_ref::<Problem>();
                    let failure = Failure {
                        code: refusal.map_or(ErrorCode::Offline, Problem::code),
                        at_unix_ms: unix_ms(),
                    };
                    self.failures
                        .borrow_mut()
                        .insert(pairing.clone(), (format!("{error:#}"), failure));
                    if pinned.account.is_some() && refusal.is_some() {
                        // Each try costs a ticket, so the next waits for a command that wants it.
                        let last_use = relay_home(self.home).join(LAST_USE_FILE);
                        tickets::until_due_or_written(&last_use).await;
                    } else {
                        sleep(REDIAL).await;
                    }
                }
                sleep(TICK).await;
            }
        };
        let forgotten = async {
            while self.paired(&pairing).is_some() {
                sleep(REDIAL).await;
            }
        };
        tokio::select! {
            () = linking => {}
            () = forgotten => {}
        }
    }

    async fn link(&self, pinned: &PairedNode) -> anyhow::Result<()> {
        let channel = self.find(pinned).await?;
        let Some(relay) = &pinned.account else {
            return self.serve(pinned, channel).await;
        };
        let account = account_at(self.home, relay);
        let address = channel.address;
        tickets::show(&account, &self.identity, channel).await?;
        let redial = async || dial(&self.identity, &[address], Some(pinned.key)).await;
        let channel = redial().await?;
        tokio::select! {
            ended = self.serve(pinned, channel) => ended,
            never = tickets::keep_renewing(self.home, &account, &self.identity, redial) => match never {},
        }
    }

    async fn serve(&self, pinned: &PairedNode, mut channel: Channel) -> anyhow::Result<()> {
        let request = LanRequest {
            join_secret: self.invite.secret.clone(),
            pairing: pinned.pairing.clone(),
            ..LanRequest::default()
        };
        let name = exchange(&mut channel, &request).await?.name;
        let address = channel.address;
        if (&name, address) != (&pinned.name, pinned.address) {
            self.record_move(
                pinned,
                PairedNode {
                    name: name.clone(),
                    address,
                    ..pinned.clone()
                },
            )
            .await?;
        }
        // A node of this name from an earlier pairing would be in the way.
        if self.is_new(&pinned.pairing)? {
            self.revoke(&pinned.name).await;
        }
        self.failures.borrow_mut().remove(&pinned.pairing);
        // However the link ends, the node is dialled again.
        let _ = self.relay.serve(channel).await;
        self.client.list_nodes(&name).await.with_context(|| {
            format!(
                "this computer's relay has not admitted it; if that lasts, run `drover pair {name} \
                 --forget`, and pair again"
            )
        })?;
        Ok(())
    }

    /// Whether this is the first time that the pairing is used.
    fn is_new(&self, pairing: &str) -> std::io::Result<bool> {
        let dir = relay_home(self.home).join("pairings");
        private_file::create_dir(&dir)?;
        Ok(std::fs::File::create_new(dir.join(drover_proto::names::coerce(pairing))).is_ok())
    }

    async fn find(&self, pinned: &PairedNode) -> anyhow::Result<Channel> {
        let failure = RefCell::new("no answer".to_owned());
        let at_last_address = async {
            let dialled = dial(&self.identity, &[pinned.address], Some(pinned.key)).await;
            dialled.map_err(|error| *failure.borrow_mut() = error.to_string())
        };
        let announced = async {
            sleep(HEAD_START).await;
            find_moved(&self.identity, pinned).await.ok_or(())
        };
        let found = timeout(
            SEARCH_TIMEOUT,
            select_ok([at_last_address.boxed_local(), announced.boxed_local()]),
        )
        .await;
        let channel = found.ok().and_then(Result::ok).map(|(channel, _)| channel);
        channel.with_context(|| {
            format!(
                "it is not at {} ({}), and mDNS does not find it",
                pinned.address,
                failure.borrow()
            )
        })
    }

    /// A job must never go to a node under a name that is no longer its own.
    async fn record_move(&self, old: &PairedNode, new: PairedNode) -> anyhow::Result<()> {
        let taken = format!(
            "it is now named `{}`, like another that is paired; forget one of them",
            new.name
        );
        anyhow::ensure!(
            !Keyring::load(self.home)?.has_rival(new.key, &new.name),
            taken
        );
        if old.name != new.name {
            let request = RenameRequest {
                node: old.name.clone(),
                name: new.name.clone(),
            };
            // This fails if the node has never linked, and it then joins under its new name.
            if let Err(problem) = self
                .client
                .call(async |rpc| rpc.rename(request.clone()).await)
                .await
            {
                tracing::debug!("{} was not renamed: {problem}", old.name);
            }
        }
        Keyring::change(self.home, |paired| {
            for pinned in paired.iter_mut().filter(|pinned| pinned.key == new.key) {
                *pinned = new.clone();
            }
        })?;
        Ok(())
    }

    async fn revoke(&self, name: &str) {
        let request = RevokeRequest {
            selector: name.to_owned(),
        };
        // Usually there is no such node, which is just as good.
        if let Err(problem) = self
            .client
            .call(async |rpc| rpc.revoke(request.clone()).await)
            .await
        {
            tracing::debug!("{name} was not revoked: {problem}");
        }
    }
}
