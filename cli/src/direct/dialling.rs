//! A connection to a node on the LAN, and the request that opens it.

use std::{io, net::SocketAddr, time::Duration};

use anyhow::bail;
use drover_proto::{
    names,
    v1::{LanReply, LanRequest, lan_request::Purpose},
};
use drover_transport::{
    Fingerprint,
    direct::{Channel, Identity},
};
use futures_util::{FutureExt, future::select_ok};
use tokio::time::timeout;

/// [`dial`] fails with this if what answers has another key than the expected one.
pub const WRONG_KEY: io::ErrorKind = io::ErrorKind::AddrInUse;
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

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

pub async fn read_reply(channel: &mut Channel, limit: Duration) -> anyhow::Result<LanReply> {
    match timeout(limit, channel.receive()).await?? {
        LanReply {
            refusal: Some(refusal),
            ..
        } => bail!(refusal),
        answer => Ok(names::check_name(&answer.name).map(|()| answer)?),
    }
}

pub fn request_to_pair(purpose: Purpose, proof: String) -> LanRequest {
    LanRequest {
        purpose: purpose.into(),
        name: own_name(),
        proof,
        ..LanRequest::default()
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
