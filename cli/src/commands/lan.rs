//! `discover`, `pair` and `pairing`.

use std::{
    net::{IpAddr, SocketAddr},
    path::Path,
    time::Duration,
};

use anyhow::{bail, ensure};
use drover_client::sign_in::Store;
use drover_host::output::print_json;
use drover_lan::{
    DEFAULT_PORT,
    client::{Device, Filter},
};
use drover_proto::{ErrorCode, names, time::parse_duration, v1::Problem};
use drover_runtime::{PairingCommand, run_pairing_command};
use futures_util::future::join_all;
use serde_json::json;

use crate::{
    direct::{
        devices::{Devices, LanDevice, Presence},
        finding::{self, IMPLICIT_SCAN},
        keyring::Keyring,
        pairing::{self, Grounds},
    },
    show::{self, Format},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  drover discover\n  drover discover --platform ios --for 10s")]
pub struct Discover {
    /// How long to listen
    #[arg(long = "for", value_name = "D", default_value = "3s", value_parser = parse_duration)]
    time: Duration,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover pair kiosk\n  drover pair 192.168.1.20:8420\n  drover pair \
                  kiosk --forget"
)]
pub struct Pair {
    /// Its id, its name or part of that, its IP address, or IP:PORT
    device: String,
    /// End the pairing, here and on the device
    #[arg(long)]
    forget: bool,
    /// Ask nobody, and get in for being the person whom the device is signed in as
    #[arg(long, conflicts_with = "forget")]
    account: bool,
}

pub async fn discover(home: &Path, args: Discover, format: Format) -> anyhow::Result<()> {
    let lan = Devices::new(home);
    let (mut devices, mut servers) =
        tokio::try_join!(lan.discover(args.time), finding::discover(home, args.time))?;
    servers.retain(|server| {
        args.filter.passes(
            "",
            server["name"].as_str().unwrap_or_default(),
            std::env::consts::OS,
        )
    });
    devices.retain(|LanDevice { about, .. }| {
        args.filter.passes(&about.id, &about.name, &about.platform)
    });
    let presences = join_all(devices.iter().map(|device| lan.probe(device))).await;
    let describe = |(device, presence): (&LanDevice, Result<Presence, Problem>)| {
        let about = &device.about;
        let (state, address) = match presence {
            Err(problem) if problem.code() == ErrorCode::NeedsPairing => {
                ("needs_pairing", about.addresses.last().copied())
            }
            Err(_) => ("offline", about.addresses.first().copied()),
            Ok(presence) if presence.is_ready => ("ready", Some(presence.address)),
            Ok(presence) => ("needs_pairing", Some(presence.address)),
        };
        // A pinned device is stored under its earlier name until it has linked again.
        let name = match device.pinned {
            Some(_) => names::coerce(&about.title),
            None => about.name.clone(),
        };
        json!({
            "id": about.id,
            "name": name,
            "title": about.title,
            "platform": about.platform,
            "model": about.model,
            "version": about.version,
            "address": address,
            "addresses": about.addresses,
            "paired": lan.is_paired(device),
            "key": device.pinned.as_ref().map(|pinned| pinned.key),
            "state": state,
        })
    };
    let found: Vec<_> = devices.iter().zip(presences).map(describe).collect();
    if format == Format::Json {
        return Ok(print_json(
            &json!({ "devices": found, "servers": servers }),
        )?);
    }
    let found = [found, servers].concat();
    let none =
        "Nothing was found. A node must be on this network and awake; start Drover's with --lan.";
    Ok(show::lists::records(
        "devices",
        &found,
        &["name", "state", "platform", "model", "address", "id"],
        none,
        format,
    )?)
}

enum PairingTarget {
    Device(Box<Device>),
    /// A server is known only by its addresses until it has been dialled.
    Server(Vec<SocketAddr>),
}

/// Tries the surest way of naming a node first.
async fn find(home: &Path, lan: &Devices, wanted: &str) -> Result<PairingTarget, Problem> {
    if let Ok(address) = wanted.parse::<SocketAddr>() {
        if let Some(device) = Device::at(address).await {
            return Ok(PairingTarget::Device(Box::new(device)));
        }
        if finding::answers_at(address).await {
            return Ok(PairingTarget::Server(vec![address]));
        }
    }
    let (servers_of_that_name, device) = tokio::join!(
        finding::find_by_name(home, wanted, IMPLICIT_SCAN),
        resolve(lan, wanted)
    );
    match (servers_of_that_name?, device) {
        (addresses, _) if !addresses.is_empty() => Ok(PairingTarget::Server(addresses)),
        (_, Ok(device)) => Ok(PairingTarget::Device(Box::new(device))),
        (_, Err(problem))
            if problem.code() == ErrorCode::NoMatch && wanted.parse::<IpAddr>().is_ok() =>
        {
            Ok(PairingTarget::Server(finding::parse_address(wanted)))
        }
        (_, Err(problem)) => Err(problem),
    }
}

async fn resolve(lan: &Devices, wanted: &str) -> Result<Device, Problem> {
    // Pairing goes by what is announced now, which may be a new name or a new device.
    let mut devices = lan.kelpie.discover(IMPLICIT_SCAN).await?;
    for LanDevice { about, .. } in lan.pinned()? {
        if !devices
            .iter()
            .any(|seen| seen.id == about.id || seen.name == about.name)
        {
            devices.push(about);
        }
    }
    match best_matches(&devices, wanted).as_slice() {
        [] => {}
        [device] => return Ok((*device).clone()),
        several => {
            let ids: Vec<String> = several
                .iter()
                .map(|device| format!("{} ({})", device.name, device.id))
                .collect();
            return Err(Problem::invalid(format!(
                "that fits {}; give one's id",
                ids.join(", ")
            )));
        }
    }
    if let Ok(ip) = wanted.parse::<IpAddr>()
        && let Some(device) = Device::at((ip, DEFAULT_PORT).into()).await
    {
        return Ok(device);
    }
    Err(Problem::new(
        ErrorCode::NoMatch,
        format!("nothing on the LAN answers to `{wanted:.200}`; `drover discover` lists them"),
    ))
}

/// Tries the id, the whole name, the address and a part of the name, and stops at the first of
/// those that fits any device.
fn best_matches<'a>(devices: &'a [Device], wanted: &str) -> Vec<&'a Device> {
    let with_port = wanted.parse().ok();
    let lowered = wanted.trim().to_lowercase();
    let names = |device: &Device| [device.name.to_lowercase(), device.title.to_lowercase()];
    let is_address =
        |address: &SocketAddr| address.ip().to_string() == wanted || Some(*address) == with_port;
    let tests: [&dyn Fn(&Device) -> bool; 4] = [
        &|device| device.id.eq_ignore_ascii_case(wanted),
        &|device| names(device).contains(&lowered),
        &|device| device.addresses.iter().any(is_address),
        &|device| !lowered.is_empty() && names(device).iter().any(|name| name.contains(&lowered)),
    ];
    for test in tests {
        let matches: Vec<&Device> = devices.iter().filter(|device| test(device)).collect();
        if !matches.is_empty() {
            return matches;
        }
    }
    Vec::new()
}

pub async fn pair(home: &Path, args: Pair, format: Format) -> anyhow::Result<()> {
    let lan = Devices::new(home);
    if args.forget && pairing::forget(home, &args.device, format).await? {
        return Ok(());
    }
    match find(home, &lan, &args.device).await? {
        PairingTarget::Server(_) if args.forget => bail!(Problem::new(
            ErrorCode::NoMatch,
            "this computer is not paired with that"
        )),
        PairingTarget::Server(_) if args.account => bail!(Problem::invalid(
            "a server's owner must approve each computer; leave out --account"
        )),
        PairingTarget::Server(addresses) => pair_with_server(home, &addresses, format).await,
        PairingTarget::Device(device) if args.forget => {
            forget_device(home, &lan, &device, format).await
        }
        PairingTarget::Device(device) => {
            let (name, address) = if device.is_drover() {
                pin_device(home, &lan, &device, args.account).await?
            } else {
                let address = pair_over_http(home, &lan, &device, args.account).await?;
                (device.name.clone(), address)
            };
            Ok(format.print(
                &json!({"paired": name, "id": device.id, "address": address}),
                &format!("Paired with {name} at {address}. Try: drover browser {name} get-tabs"),
            )?)
        }
    }
}

async fn pair_with_server(
    home: &Path,
    addresses: &[SocketAddr],
    format: Format,
) -> anyhow::Result<()> {
    let server = pairing::pair(home, addresses, None, Grounds::Approval).await?;
    let (name, address) = (&server.name, server.address);
    Ok(format.print(
        &json!({"paired": name, "id": server.key, "address": address}),
        &format!("Paired with {name} at {address}. Try: drover run {name} --via lan -- uptime"),
    )?)
}

/// Returns the name and the address that the device has proved.
async fn pin_device(
    home: &Path,
    lan: &Devices,
    device: &Device,
    by_account: bool,
) -> anyhow::Result<(String, SocketAddr)> {
    let grounds = if by_account {
        Grounds::Account(Store::new(home).current()?.url)
    } else {
        Grounds::Approval
    };
    let address = lan.kelpie.find(device).await?.address;
    let pinned = pairing::pair(home, &[address], Some(device.clone()), grounds).await?;
    // A token from an earlier pairing has crossed the network in the clear.
    if lan.kelpie.is_paired(device) && !lan.kelpie.unpair(device).await? {
        show::warn(&[format!(
            "{} may still take this computer's earlier token; run `drover pairing` there, and \
             revoke it",
            pinned.name
        )]);
    }
    Ok((pinned.name, pinned.address))
}

async fn pair_over_http(
    home: &Path,
    lan: &Devices,
    device: &Device,
    by_account: bool,
) -> anyhow::Result<SocketAddr> {
    let name = &device.name;
    // Otherwise whatever poses as a pinned device could take its calls, and in the clear.
    for node in Keyring::load(home)?.nodes {
        ensure!(
            !node.has_device_id(&device.id),
            Problem::invalid(format!(
                "{0} is paired by its key; to pair over plain HTTP, first run `drover pair {0} \
                 --forget`",
                node.name
            ))
        );
        ensure!(
            !node.is_claimed_by(device),
            pairing::name_is_taken(&node.name)
        );
    }
    let asking = |own: &str| show::note(&format!("Waiting for {name} to approve {own}."));
    let contact = lan.kelpie.find(device).await?;
    let contact = if by_account {
        lan.kelpie.pair_by_account(contact).await?
    } else {
        lan.kelpie.pair(contact, Some(&asking)).await?
    };
    Ok(contact.address)
}

async fn forget_device(
    home: &Path,
    lan: &Devices,
    device: &Device,
    format: Format,
) -> anyhow::Result<()> {
    if pairing::forget(home, &device.id, format).await? {
        return Ok(());
    }
    let name = &device.name;
    let was_notified = lan.kelpie.unpair(device).await?;
    let rest = if was_notified {
        ""
    } else {
        " The device was not told, so revoke this computer there too."
    };
    Ok(format.print(
        &json!({"forgot": name, "told_device": was_notified}),
        &format!("No longer paired with {name}.{rest}"),
    )?)
}

/// In a home that has both kinds of node, a command goes to the server if the device cannot take
/// it.
pub async fn pairing(
    home: &Path,
    subcommand: Option<PairingCommand>,
    format: Format,
) -> anyhow::Result<()> {
    match run_pairing_command(&home.join("device"), subcommand.clone(), format.is_json()).await {
        Err(_) if home.join("server/lan.json").exists() => {
            run_pairing_command(&home.join("server"), subcommand, format.is_json()).await
        }
        answered => answered,
    }
}
