//! Finding servers on the LAN, and pairing with them and with Drover's devices.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, SocketAddr},
    path::Path,
    time::Duration,
};

use anyhow::{bail, ensure};
use drover_lan::client::Device;
use drover_proto::{
    ErrorCode, ids, names, release,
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

use super::keyring::{Keyring, PairedNode};
use crate::show::{self, Format};

/// [`dial`] fails with this if what answers has another key than the expected one.
pub const WRONG_KEY: io::ErrorKind = io::ErrorKind::AddrInUse;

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
    let mut paired = Keyring::load(home)?.nodes;
    paired.retain(|node| node.device.is_none());
    let describe = |name: &str, key: Fingerprint, address: SocketAddr, state: &str| {
        let paired = paired.iter().any(|node| node.key == key);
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
        .filter(|node| seen.iter().all(|seen| seen.key != node.key));
    let unseen = unseen.map(|node| describe(&node.name, node.key, node.address, "not_announced"));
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
            .nodes
            .iter()
            .filter(|node| node.device.is_none() && is_meant(&node.name))
            .map(|node| node.address)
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
    let mut tries = Vec::new();
    for address in addresses {
        tries.push(dial_one(identity, *address, expected).boxed());
    }
    select_ok(tries).await.map(|(channel, _)| channel)
}

async fn dial_one(
    identity: &Identity,
    address: SocketAddr,
    expected: Option<Fingerprint>,
) -> io::Result<Channel> {
    let channel = identity.dial(address).await?;
    if expected.is_some_and(|key| key != channel.peer) {
        return Err(io::Error::new(
            WRONG_KEY,
            "another machine has its address, or it has a new key: then run `drover pair NAME \
             --forget`, and pair again",
        ));
    }
    Ok(channel)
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

/// Pairs with the node at one of the addresses, and pins its key. `device` is what it has said of
/// itself, if it is one.
pub async fn pair(
    home: &Path,
    addresses: &[SocketAddr],
    device: Option<Device>,
) -> anyhow::Result<PairedNode> {
    let keyring = Keyring::change(home, |_| {})?;
    let mut channel = dial(&keyring.identity()?, addresses, None)
        .await
        .map_err(|error| no_answer(addresses[0], device.is_some(), &error))?;
    let key = channel.peer;
    let request = LanRequest {
        purpose: Purpose::Pair.into(),
        name: own_name(),
        is_pinned: device.is_some() && keyring.nodes.iter().any(|node| node.key == key),
        ..LanRequest::default()
    };
    let reply = exchange(&mut channel, &request).await?;
    let name = reply.name;
    ensure!(
        reply.is_device == device.is_some(),
        Problem::new(
            ErrorCode::PairFailed,
            format!("{name} is not the kind of node that it seemed to be; try again")
        )
    );
    let is_rival = |other: &PairedNode| other.key != key && other.is_named(&name);
    ensure!(!keyring.nodes.iter().any(is_rival), name_is_taken(&name));
    if reply.asking {
        ask_for_approval(&name, &channel.code, reply.is_device);
        read_reply(&mut channel, PAIRING_TIMEOUT + REPLY_TIMEOUT).await?;
    }
    let mut paired = PairedNode {
        name,
        key,
        pairing: ids::secret(),
        address: channel.address,
        device,
    };
    Keyring::change(home, |nodes| {
        // Under another name it is a new node to this home's relay, which revokes the earlier one.
        if let Some(earlier) = nodes.extract_if(.., |node| node.key == key).last()
            && earlier.name == paired.name
        {
            paired.pairing = earlier.pairing;
        }
        nodes.push(paired.clone());
    })?;
    Ok(paired)
}

fn no_answer(address: SocketAddr, is_device: bool, error: &io::Error) -> Problem {
    if is_device {
        let why = format!(
            "the device at {address} does not speak TLS ({error}); run `drover update` there, and \
             start it again"
        );
        return Problem::new(ErrorCode::PairFailed, why);
    }
    let why = format!("no device or server answers at {address} ({error}); start it with --lan");
    Problem::new(ErrorCode::NoMatch, why)
}

pub fn name_is_taken(name: &str) -> Problem {
    Problem::invalid(format!(
        "another node is paired as `{name}`; if it is gone, run `drover pair {name} --forget`, \
         and otherwise give this one another name"
    ))
}

fn ask_for_approval(name: &str, code: &str, is_device: bool) {
    let place = if is_device {
        "approve in its window if that shows the same code, or"
    } else {
        "as its agent's user,"
    };
    let program = program_on(is_device);
    show::note(&format!(
        "On {name}, {place} run:  {program} pairing always {code}"
    ));
}

/// Ends a pairing. Returns false if no node is pinned under this name, id or address.
pub async fn forget(home: &Path, name: &str, format: Format) -> anyhow::Result<bool> {
    let keyring = Keyring::load(home)?;
    let is_meant = |node: &&PairedNode| {
        node.is_named(name) || node.has_device_id(name) || parse_address(name) == [node.address]
    };
    let Some(PairedNode {
        name,
        key,
        address,
        device,
        ..
    }) = keyring.nodes.iter().find(is_meant)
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
    Keyring::change(home, |nodes| nodes.retain(|node| node.key != *key))?;
    let rest = if was_notified {
        String::new()
    } else {
        let program = program_on(device.is_some());
        format!(" It was not told, so run `{program} pairing revoke` there too.")
    };
    format.print(
        &json!({"forgot": name, "told_device": was_notified}),
        &format!("No longer paired with {name}.{rest}"),
    )?;
    Ok(true)
}

/// The program by which a node's owner answers about pairing.
fn program_on(is_device: bool) -> &'static str {
    if is_device {
        release::CLI
    } else {
        release::AGENT
    }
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
