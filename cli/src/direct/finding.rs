//! Finding servers on the LAN, and pinned nodes that have moved.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    path::Path,
    time::Duration,
};

use drover_lan::client::Discovery;
use drover_proto::{ids, names, v1::Problem};
use drover_runtime::{
    lan::{DEFAULT_PORT, SERVICE},
    mdns::{Browser, Record},
};
use drover_transport::{
    Fingerprint,
    direct::{Channel, Identity},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    dialling::dial,
    keyring::{Keyring, PairedNode},
};

/// How long mDNS is listened to when a command has to find its nodes first.
pub const IMPLICIT_SCAN: Duration = Duration::from_millis(2500);

const MAX_SERVERS: usize = 1024;

/// What the network says of a server. Only a connection proves its key.
#[derive(Clone)]
struct Announcement {
    name: String,
    key: Fingerprint,
    addresses: Vec<SocketAddr>,
}

impl Announcement {
    fn of(record: &Record) -> Option<Self> {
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

/// Listens until the node proves its key at an address that it announces.
pub async fn find_moved(identity: &Identity, node: &PairedNode) -> Option<Channel> {
    // What listens on loopback is not announced.
    if node.address.ip().is_loopback() {
        return None;
    }
    // A device has only Kelpie's record, whose port serves both protocols.
    if node.device.is_some() {
        let discovery = Discovery::start().ok()?;
        loop {
            let seen = discovery.next().await?;
            if node.has_device_id(&seen.id)
                && let Ok(channel) = dial(identity, &seen.addresses, Some(node.key)).await
            {
                return Some(channel);
            }
        }
    }
    let browser = Browser::start(SERVICE).ok()?;
    loop {
        if let Some(seen) = Announcement::of(&browser.next().await?)
            && seen.key == node.key
            && let Ok(channel) = dial(identity, &seen.addresses, Some(node.key)).await
        {
            return Some(channel);
        }
    }
}
