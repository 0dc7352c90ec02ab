//! Pairing with servers and with Drover's devices, which pins their keys.

use std::{io, net::SocketAddr, path::Path};

use anyhow::ensure;
use drover_lan::client::Device;
use drover_proto::{
    ErrorCode, ids, release,
    v1::{LanRequest, Problem, lan_request::Purpose},
};
use drover_runtime::lan::PAIRING_TIMEOUT;
use drover_transport::RelayUrl;
use serde_json::json;

use super::{
    dialling::{REPLY_TIMEOUT, dial, exchange, read_reply, request_to_pair},
    finding::parse_address,
    keyring::{Keyring, PairedNode},
    tickets::{self, account_at},
};
use crate::show::{self, Format};

/// Why the node is to let this computer in.
pub enum Grounds {
    /// Its owner is asked.
    Approval,
    /// This home is signed in to that relay as the same person as the device.
    Account(RelayUrl),
    /// The device gave this token in Kelpie's protocol.
    Token(String),
}

/// Pairs with the node at one of the addresses, and pins its key. `device` is what it has said of
/// itself, if it is one.
pub async fn pair(
    home: &Path,
    addresses: &[SocketAddr],
    device: Option<Device>,
    grounds: Grounds,
) -> anyhow::Result<PairedNode> {
    let keyring = Keyring::change(home, |_| {})?;
    let identity = keyring.identity()?;
    let mut channel = dial(&identity, addresses, None)
        .await
        .map_err(|error| no_answer(addresses[0], device.is_some(), &error))?;
    let key = channel.peer;
    let request = match &grounds {
        Grounds::Approval => LanRequest {
            is_pinned: device.is_some() && keyring.nodes.iter().any(|node| node.key == key),
            ..request_to_pair(Purpose::Pair, String::new())
        },
        Grounds::Account(relay) => {
            tickets::request(&account_at(home, relay), &identity, &channel).await?
        }
        Grounds::Token(token) => {
            // The token can be spent only once.
            let name = device.as_ref().map_or("", |device| &device.name);
            ensure!(!keyring.has_rival(key, name), name_is_taken(name));
            request_to_pair(Purpose::PairByToken, token.clone())
        }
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
    ensure!(!keyring.has_rival(key, &name), name_is_taken(&name));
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
        account: match grounds {
            Grounds::Account(relay) => Some(relay),
            Grounds::Approval | Grounds::Token(_) => None,
        },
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
            "the device at {address} does not speak TLS ({error}); install this version of \
             `drover` there, and start it again"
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
