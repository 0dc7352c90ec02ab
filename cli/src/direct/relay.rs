//! The relay that this home runs in the background for its paired servers.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Duration,
};

use anyhow::Context;
use clap::Parser;
use drover_client::Store;
use drover_host::{private_file, process};
use drover_proto::{
    limits::MAX_DURATION,
    time::millis,
    v1::{
        InviteRequest, JoinToken, LanRequest, ListNodesRequest, Node, NodeState, RenameRequest,
        RevokeRequest,
    },
};
use drover_relay::Relay;
use drover_runtime::{lan::SERVICE, mdns::Browser};
use drover_transport::direct::{Channel, Identity};
use futures_util::{FutureExt, StreamExt, future::select_ok, stream::FuturesUnordered};
use tokio::time::{interval, sleep, timeout};

use super::{
    READY, Ready, VERSION, WANTED,
    keyring::{Keyring, Server},
    pairing::{Sighting, dial, knock},
    relay_home,
};
use crate::client::Client;

/// It exits once no job is open and no command has wanted it for this long.
const IDLE: Duration = Duration::from_secs(600);
const TICK: Duration = Duration::from_millis(100);
const REDIAL: Duration = Duration::from_secs(1);
/// How long a server is looked for, at its last address and by mDNS.
const SEARCH: Duration = Duration::from_secs(3);
/// The last address has this long alone, so that usually nothing is asked of the network.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Parser)]
struct Defaults {
    #[command(flatten)]
    relay: drover_relay::Options,
}

struct Keeper<'a> {
    home: &'a Path,
    relay: &'a Relay,
    client: Client,
    identity: Identity,
    invite: JoinToken,
    /// By pairing: why the last try failed.
    troubles: RefCell<BTreeMap<String, String>>,
}

pub async fn run(home: &Path) -> anyhow::Result<()> {
    process::start_logging()?;
    let dir = relay_home(home);
    let shutdown = process::shutdown_signal()?;
    let _lock = private_file::claim(&dir, "relay")?;
    let relay = Relay::start(
        &dir,
        Defaults::parse_from(["relay", "--listen=127.0.0.1:0", "--no-http"]).relay,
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
    let client = Client::over_lan(&dir, &url)?;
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
    let keeper = Keeper {
        home,
        relay: &relay,
        client,
        identity,
        invite,
        troubles: RefCell::default(),
    };
    let ended = shutdown.run_until_cancelled(keeper.keep(&dir)).await;
    drop((std::fs::remove_file(dir.join(READY)), keeper));
    relay.stop().await;
    ended.unwrap_or(Ok(()))
}

impl Keeper<'_> {
    /// Follows the keyring, until there is nothing more to do.
    async fn keep(&self, dir: &Path) -> anyhow::Result<()> {
        let mut links = FuturesUnordered::new();
        let mut followed = BTreeSet::new();
        let mut said = None;
        let mut ticks = interval(TICK);
        loop {
            let tick = async {
                ticks.tick().await;
                let nodes = self.client.call(async |rpc| {
                    rpc.list_nodes(ListNodesRequest {
                        selector: "all".into(),
                    })
                    .await
                });
                nodes.await.unwrap_or_default().nodes
            };
            let nodes = tokio::select! {
                nodes = tick => nodes,
                Some(()) = links.next() => continue,
            };
            let servers = Keyring::load(self.home)?.servers;
            let unused = dir.join(WANTED).metadata()?.modified()?.elapsed();
            if servers.is_empty()
                || unused.is_ok_and(|unused| unused > IDLE) && self.relay.is_idle()
            {
                return Ok(());
            }
            for server in servers
                .iter()
                .filter(|server| followed.insert(server.pairing.clone()))
            {
                links.push(self.follow(server.pairing.clone()));
            }
            let ready = Some(self.ready(&servers, &nodes));
            if ready != said {
                private_file::write_json(&dir.join(READY), VERSION, &ready)?;
                said = ready;
            }
            for node in nodes
                .iter()
                .filter(|node| node.state() == NodeState::Offline)
            {
                if servers.iter().all(|server| server.name != node.name) {
                    self.revoke(&node.name).await;
                }
            }
        }
    }

    fn ready(&self, servers: &[Server], nodes: &[Node]) -> Ready {
        let is_linked = |name: &str| {
            nodes
                .iter()
                .any(|node| node.name == name && node.state() != NodeState::Offline)
        };
        let standing = |server: &Server| match self.troubles.borrow().get(&server.pairing) {
            _ if is_linked(&server.name) => Some((server.pairing.clone(), None)),
            trouble => Some((server.pairing.clone(), Some(trouble?.clone()))),
        };
        Ready {
            url: self.relay.local_url.clone(),
            servers: servers.iter().filter_map(standing).collect(),
        }
    }

    fn paired(&self, pairing: &str) -> Option<Server> {
        Keyring::load(self.home)
            .ok()?
            .servers
            .into_iter()
            .find(|server| server.pairing == pairing)
    }

    /// Keeps one server linked for as long as it is paired.
    async fn follow(&self, pairing: String) {
        let linking = async {
            while let Some(server) = self.paired(&pairing) {
                if let Err(error) = self.link(&server).await {
                    self.troubles
                        .borrow_mut()
                        .insert(pairing.clone(), format!("{error:#}"));
                    sleep(REDIAL).await;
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

    async fn link(&self, server: &Server) -> anyhow::Result<()> {
        let mut channel = self.find(server).await?;
        let request = LanRequest {
            join_secret: self.invite.secret.clone(),
            pairing: server.pairing.clone(),
            ..LanRequest::default()
        };
        let name = knock(&mut channel, &request).await?.name;
        let address = channel.address;
        if (&name, address) != (&server.name, server.address) {
            self.moved(
                server,
                Server {
                    name,
                    address,
                    ..server.clone()
                },
            )
            .await?;
        }
        // A node of this name from an earlier pairing would be in the way.
        if self.is_new(&server.pairing)? {
            self.revoke(&server.name).await;
        }
        self.troubles.borrow_mut().remove(&server.pairing);
        drop(self.relay.serve(channel).await);
        Ok(())
    }

    /// Whether this is the first time that the pairing is used.
    fn is_new(&self, pairing: &str) -> std::io::Result<bool> {
        let dir = relay_home(self.home).join("pairings");
        private_file::create_dir(&dir)?;
        Ok(std::fs::File::create_new(dir.join(drover_proto::names::coerce(pairing))).is_ok())
    }

    async fn find(&self, server: &Server) -> anyhow::Result<Channel> {
        let failure = RefCell::new("no answer".to_owned());
        let at_last_address = async {
            let dialled = dial(&self.identity, &[server.address], Some(server.key)).await;
            dialled.map_err(|error| drop(failure.replace(error.to_string())))
        };
        let announced = async {
            // What listens on loopback is not announced.
            if server.address.ip().is_loopback() {
                return Err(());
            }
            sleep(HEAD_START).await;
            let browser = Browser::start(SERVICE).map_err(drop)?;
            loop {
                if let Some(seen) = Sighting::of(&browser.next().await.ok_or(())?)
                    .filter(|seen| seen.key == server.key)
                    && let Ok(channel) =
                        dial(&self.identity, &seen.addresses, Some(server.key)).await
                {
                    return Ok(channel);
                }
            }
        };
        let found = timeout(
            SEARCH,
            select_ok([at_last_address.boxed_local(), announced.boxed_local()]),
        )
        .await;
        let channel = found.ok().and_then(Result::ok).map(|(channel, _)| channel);
        channel.with_context(|| {
            format!(
                "it is not at {} ({}), and mDNS does not find it",
                server.address,
                failure.borrow()
            )
        })
    }

    /// A job must never go to a server under a name that is no longer its own.
    async fn moved(&self, old: &Server, new: Server) -> anyhow::Result<()> {
        let is_other =
            |other: &Server| other.key != new.key && other.name.eq_ignore_ascii_case(&new.name);
        let taken = format!(
            "it is now named `{}`, like another that is paired; forget one of them",
            new.name
        );
        anyhow::ensure!(
            !Keyring::load(self.home)?.servers.iter().any(is_other),
            taken
        );
        if old.name != new.name {
            let request = RenameRequest {
                node: old.name.clone(),
                name: new.name.clone(),
            };
            drop(
                self.client
                    .call(async |rpc| rpc.rename(request.clone()).await)
                    .await,
            );
        }
        let update = |servers: &mut Vec<Server>| {
            servers
                .iter_mut()
                .filter(|it| it.key == new.key)
                .for_each(|it| *it = new.clone())
        };
        Keyring::change(self.home, update).map(drop)
    }

    async fn revoke(&self, name: &str) {
        drop(
            self.client
                .call(async |rpc| {
                    rpc.revoke(RevokeRequest {
                        selector: name.to_owned(),
                    })
                    .await
                })
                .await,
        );
    }
}
