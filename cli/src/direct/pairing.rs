//! Finding servers on the LAN, and pairing with them.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, SocketAddr},
    path::Path,
    time::Duration,
};

use anyhow::{bail, ensure};
use drover_proto::{
    ErrorCode, ids, names,
    v1::{LanReply, LanRequest, Problem, lan_request::Purpose},
};
use drover_runtime::{
    lan::{DEFAULT_PORT, PAIRING_TIMEOUT, SERVICE},
    mdns::{Browser, Record},
};
use drover_transport::{
    Fingerprint,
    direct::{Channel, Identity},
};
use futures_util::{FutureExt, future::select_ok};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::keyring::{Keyring, Server};
use crate::show::{self, Format};

const MAX_SERVERS: usize = 1024;
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

/// What the network says of a server. Only a connection proves its key.
#[derive(Clone)]
pub struct Announcement {
    name: String,
    pub key: Fingerprint,
    pub addresses: Vec<SocketAddr>,
}

impl Announcement {
    pub fn of(record: &Record) -> Option<Self> {
        let name = names::coerce(&record.field("name")?);
        let key = record.field("key")?.parse().ok()?;
        let addresses = record.addresses();
        if addresses.is_empty() {
            return None;
        }
        Some(Self {
            name,
            key,
            addresses,
        })
    }
}

/// A machine that cannot do mDNS finds nothing by it.
async fn scan(time: Duration) -> Vec<Announcement> {
    let mut found = BTreeMap::new();
    let listening = async {
        let browser = Browser::start(SERVICE).ok()?;
        while found.len() < MAX_SERVERS {
            if let Some(seen) = Announcement::of(&browser.next().await?) {
                found.insert((seen.name.clone(), seen.key.0), seen);
            }
        }
        Some(())
    };
    // Running out of time is the usual way for a scan to end.
    let _ = timeout(time, listening).await;
    found.into_values().collect()
}

/// Describes the servers that announce themselves, and those that are paired.
pub async fn discover(home: &Path, time: Duration) -> Result<Vec<Value>, Problem> {
    let seen = scan(time).await;
    let paired = Keyring::load(home)?.servers;
    let describe = |name: &str, key: Fingerprint, address: SocketAddr, state: &str| {
        let paired = paired.iter().any(|server| server.key == key);
        let state = if paired { state } else { "needs_pairing" };
        json!({
            "name": name,
            "key": key,
            "address": address,
            "paired": paired,
            "state": state,
            "model": "server",
        })
    };
    let unseen = paired
        .iter()
        .filter(|server| seen.iter().all(|seen| seen.key != server.key));
    let unseen =
        unseen.map(|server| describe(&server.name, server.key, server.address, "not_announced"));
    Ok(seen
        .iter()
        .map(|seen| describe(&seen.name, seen.key, seen.addresses[0], "ready"))
        .chain(unseen)
        .collect())
}

/// Returns the addresses of the server that has exactly this name, or none if there is no such
/// server.
pub async fn find_by_name(
    home: &Path,
    name: &str,
    time: Duration,
) -> Result<Vec<SocketAddr>, Problem> {
    if !parse_address(name).is_empty() {
        return Ok(Vec::new());
    }
    let is_meant = |other: &str| other.eq_ignore_ascii_case(name.trim());
    let seen: Vec<Announcement> = scan(time)
        .await
        .into_iter()
        .filter(|seen| is_meant(&seen.name))
        .collect();
    match seen.as_slice() {
        [] => Ok(Keyring::load(home)?
            .servers
            .iter()
            .filter(|server| is_meant(&server.name))
            .map(|server| server.address)
            .collect()),
        [one] => Ok(one.addresses.clone()),
        several => {
            let addresses: Vec<String> = several
                .iter()
                .map(|seen| seen.addresses[0].to_string())
                .collect();
            Err(Problem::invalid(format!(
                "several servers say that they are `{name}`; give one of {}",
                addresses.join(", ")
            )))
        }
    }
}

/// Reads an address, with or without its port. The list is empty if the text is no address.
pub fn parse_address(text: &str) -> Vec<SocketAddr> {
    if let Ok(address) = text.parse() {
        return vec![address];
    }
    match text.parse::<IpAddr>() {
        Ok(ip) => vec![SocketAddr::new(ip, DEFAULT_PORT)],
        Err(_) => Vec::new(),
    }
}

pub async fn answers_at(address: SocketAddr) -> bool {
    let Ok(throwaway) = Identity::new(&ids::random()) else {
        return false;
    };
    throwaway.dial(address).await.is_ok()
}

/// Tries all of the addresses at once. Nothing is said to one that has another key than `expected`.
pub async fn dial(
    identity: &Identity,
    addresses: &[SocketAddr],
    expected: Option<Fingerprint>,
) -> io::Result<Channel> {
    let dial = async |address: &SocketAddr| match identity.dial(*address).await? {
        channel if expected.is_none_or(|key| key == channel.peer) => Ok(channel),
        _ => Err(io::Error::other(
            "another machine has its address, or it has a new key and must be paired again",
        )),
    };
    select_ok(addresses.iter().map(|address| dial(address).boxed_local()))
        .await
        .map(|(channel, _)| channel)
}

pub async fn exchange(channel: &mut Channel, request: &LanRequest) -> anyhow::Result<LanReply> {
    channel.send(request).await?;
    read_reply(channel, REPLY_TIMEOUT).await
}

async fn read_reply(channel: &mut Channel, limit: Duration) -> anyhow::Result<LanReply> {
    match timeout(limit, channel.receive()).await?? {
        LanReply {
            refusal: Some(refusal),
            ..
        } => bail!(refusal),
        answer => Ok(names::check_name(&answer.name).map(|()| answer)?),
    }
}

pub async fn pair(home: &Path, addresses: &[SocketAddr], format: Format) -> anyhow::Result<()> {
    let keyring = Keyring::change(home, |_| {})?;
    let mut channel = dial(&keyring.identity()?, addresses, None)
        .await
        .map_err(|error| {
            Problem::new(
                ErrorCode::NoMatch,
                format!(
                    "no device or server answers at {} ({error}); start it with --lan",
                    addresses[0]
                ),
            )
        })?;
    let request = LanRequest {
        purpose: Purpose::Pair.into(),
        name: own_name(),
        ..LanRequest::default()
    };
    let name = exchange(&mut channel, &request).await?.name;
    let key = channel.peer;
    let address = channel.address;
    ensure!(
        keyring
            .servers
            .iter()
            .all(|other| other.key == key || !other.name.eq_ignore_ascii_case(&name)),
        Problem::invalid(format!(
            "another server is paired as `{name}`; if it is gone, run `drover pair {name} \
             --forget`"
        ))
    );
    show::note(&format!(
        "On {name}, as its agent's user, run:  drover-agent pairing always {}",
        channel.code
    ));
    read_reply(&mut channel, PAIRING_TIMEOUT + REPLY_TIMEOUT).await?;
    Keyring::change(home, |servers| {
        let earlier = servers.extract_if(.., |server| server.key == key).last();
        servers.push(Server {
            name: name.clone(),
            key,
            pairing: earlier.map_or_else(ids::secret, |server| server.pairing),
            address,
        });
    })?;
    let line =
        format!("Paired with {name} at {address}. Try: drover run {name} --via lan -- uptime");
    Ok(format.print(
        &json!({"paired": name, "id": key, "address": address}),
        &line,
    )?)
}

/// Ends a pairing. Returns false if no server is paired under this name or address.
pub async fn forget(home: &Path, name: &str, format: Format) -> anyhow::Result<bool> {
    let keyring = Keyring::load(home)?;
    let is_meant = |server: &&Server| {
        server.name.eq_ignore_ascii_case(name.trim()) || parse_address(name) == [server.address]
    };
    let Some(Server {
        name, key, address, ..
    }) = keyring.servers.iter().find(is_meant)
    else {
        return Ok(false);
    };
    let notifying = async {
        let mut channel = dial(&keyring.identity()?, &[*address], Some(*key)).await?;
        exchange(
            &mut channel,
            &LanRequest {
                purpose: Purpose::Forget.into(),
                ..LanRequest::default()
            },
        )
        .await
    };
    let was_notified = notifying.await.is_ok();
    Keyring::change(home, |servers| servers.retain(|server| server.key != *key))?;
    let rest = if was_notified {
        ""
    } else {
        " It was not told, so run `drover-agent pairing revoke` there too."
    };
    format.print(
        &json!({"forgot": name, "told_device": was_notified}),
        &format!("No longer paired with {name}.{rest}"),
    )?;
    Ok(true)
}

fn own_name() -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid())
        .ok()
        .flatten()
        .map(|user| user.name);
    format!(
        "{}.{}",
        user.unwrap_or_default(),
        nix::unistd::gethostname()
            .unwrap_or_default()
            .to_string_lossy()
    )
}
