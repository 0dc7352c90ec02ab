//! The client's side: finds devices, pairs with them and calls them.

mod account;
mod calls;
mod discovery;
mod http;
mod keyring;
mod pairing;
mod stock;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

pub use discovery::Sightings;
use drover_host::private_file;
use drover_ops::selector::Candidate;
use drover_proto::{ErrorCode, names, v1::Problem};
use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use keyring::{Entry, Keyring};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Readiness;

/// For a device to say who it is.
const GREETING: Duration = Duration::from_millis(1500);

/// A device, as it describes itself. None of it is proved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub id: String,
    /// As its owner wrote it.
    pub title: String,
    /// The same, made fit to be a node's name.
    pub name: String,
    pub model: String,
    pub platform: String,
    pub version: String,
    pub addresses: Vec<SocketAddr>,
    /// The folder of a browser that this home launched.
    #[serde(skip)]
    pub local: Option<PathBuf>,
}

/// A device that has just answered.
pub struct Contact {
    pub device: Device,
    pub address: SocketAddr,
    token: Option<String>,
    /// It lets this machine in without a token.
    is_open: bool,
    /// What goes before the name of each method.
    prefix: String,
}

/// One home's dealings with the LAN.
pub struct Client {
    home: PathBuf,
    keyring: Keyring,
    passes: Mutex<Vec<account::Pass>>,
}

// Narrows a group by what Kelpie's own groups take.
#[derive(clap::Args, Clone, Default)]
#[group(id = "group-filter")]
pub struct Filter {
    /// Only devices of this platform: ios, android, macos, linux or windows
    #[arg(long, global = true)]
    pub platform: Option<String>,
    /// Only devices with one of these ids, or one of these in their name
    #[arg(long, global = true, value_name = "A,B", value_delimiter = ',', value_parser = part)]
    pub include: Vec<String>,
    /// No device with one of these in its name
    #[arg(long, global = true, value_name = "A,B", value_delimiter = ',', value_parser = part)]
    pub exclude: Vec<String>,
}

/// An empty part would be in every name.
fn part(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_lowercase())
        .filter(|part| !part.is_empty())
        .ok_or("a part is empty (is a variable unset?)")
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.platform.is_none() && self.include.is_empty() && self.exclude.is_empty()
    }

    pub fn passes(&self, id: &str, name: &str, platform: &str) -> bool {
        let name = name.to_lowercase();
        let has = |part: &String| {
            name.contains(part)
                || Some(names::coerce(part)).is_some_and(|it| !it.is_empty() && name.contains(&it))
        };
        self.platform
            .as_ref()
            .is_none_or(|wanted| wanted.eq_ignore_ascii_case(platform))
            && (self.include.is_empty()
                || self
                    .include
                    .iter()
                    .any(|part| has(part) || part.eq_ignore_ascii_case(id)))
            && !self.exclude.iter().any(has)
    }
}

impl Device {
    fn new(id: String, field: impl Fn(&str) -> Option<String>, addresses: Vec<SocketAddr>) -> Self {
        let text = |key| format!("{:.120}", field(key).unwrap_or_default());
        let name =
            Some(names::coerce(&text("name"))).filter(|name| names::check_name(name).is_ok());
        let known = ["android", "macos", "linux", "windows"]
            .into_iter()
            .find(|known| known.eq_ignore_ascii_case(&text("platform")));
        Self {
            id: format!("{id:.200}"),
            title: text("name"),
            name: name.unwrap_or_else(|| "device".to_owned()),
            model: text("model"),
            platform: known.unwrap_or("ios").to_owned(),
            version: text("version"),
            addresses,
            local: None,
        }
    }

    pub fn is_drover(&self) -> bool {
        self.model == "Drover"
    }

    /// Its id is made of its address, since it was not found by mDNS and gave none.
    fn is_anonymous(&self) -> bool {
        self.id.starts_with("local:") || self.id.starts_with("direct:")
    }

    fn is(&self, other: &Self) -> bool {
        let same_place = self
            .addresses
            .iter()
            .any(|address| other.addresses.contains(address));
        self.id == other.id
            || (self.is_anonymous() || other.is_anonymous())
                && same_place
                && self.title == other.title
    }

    /// Asks whatever listens at the address who it is.
    pub async fn at(address: SocketAddr) -> Option<Self> {
        greet(address).await.map(|(device, _)| device)
    }
}

/// Also says whether the device lets this machine in without a token.
async fn greet(address: SocketAddr) -> Option<(Device, bool)> {
    let reply = http::send(
        address,
        http::post("get-device-info", None, &Value::Null),
        GREETING,
    )
    .await
    .ok()?;
    let info = reply
        .body
        .get("device")
        .filter(|full| full.is_object() && reply.body.get("name").is_none())
        .unwrap_or(&reply.body);
    let field = |key: &str| info[key].as_str().map(str::to_owned);
    field("name").filter(|_| reply.status == 200)?;
    let by_address = format!(
        "{}:{address}",
        if address.ip().is_loopback() {
            "local"
        } else {
            "direct"
        }
    );
    Some((
        Device::new(field("id").unwrap_or(by_address), field, vec![address]),
        reply.body["requiresPairing"] != true,
    ))
}

impl Contact {
    /// The same, with its calls held to a model's own tabs.
    pub fn within(self, sandbox: &drover_proto::v1::Sandbox) -> Self {
        Self {
            prefix: crate::own_tabs::prefix(sandbox),
            ..self
        }
    }

    pub fn has_way_in(&self) -> bool {
        self.token.is_some() || self.is_open
    }
}

impl Candidate for &Device {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn label(&self, key: &str) -> Option<&str> {
        match key {
            "kind" => Some("device"),
            "platform" => Some(&self.platform),
            _ => None,
        }
    }
}

impl Client {
    /// The labels that a device has on the LAN.
    pub const LABELS: &[&str] = &["kind", "platform"];

    pub fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            keyring: Keyring::new(home),
            passes: Mutex::default(),
        }
    }

    /// The home of each browser that `drover local` launches lies in here.
    pub fn local_homes(&self) -> PathBuf {
        self.home.join("browsers")
    }

    /// The browsers that this home has launched. One that is not running has no address.
    pub fn locals(&self) -> Vec<Device> {
        let describe = |entry: std::fs::DirEntry| {
            let (name, dir) = (
                entry.file_name().into_string().ok()?,
                entry.path().join("device"),
            );
            let readiness = running(&dir);
            let addresses = readiness
                .iter()
                .map(|it| (Ipv4Addr::LOCALHOST, it.port).into())
                .collect();
            let (model, platform) = ("Drover".to_owned(), std::env::consts::OS.to_owned());
            let id = readiness.map_or_else(|| format!("stopped:{name}"), |it| it.device_id);
            Some(Device {
                id,
                title: name.clone(),
                name,
                model,
                platform,
                addresses,
                local: Some(dir),
                ..Device::default()
            })
        };
        let mut locals: Vec<Device> = std::fs::read_dir(self.local_homes())
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(describe)
            .collect();
        locals.sort_by_cached_key(|device| names::sort_key(&device.name));
        locals
    }

    /// The running browsers that this home launched and the devices that it has paired with, as
    /// last seen.
    pub fn known(&self) -> Result<Vec<Device>, Problem> {
        let running = self
            .locals()
            .into_iter()
            .filter(|device| !device.addresses.is_empty());
        Ok(running
            .chain(
                self.keyring
                    .read()?
                    .devices
                    .into_iter()
                    .map(|entry| entry.device),
            )
            .collect())
    }

    pub fn is_paired(&self, device: &Device) -> bool {
        device.local.is_some()
            || self
                .keyring
                .entry(device)
                .is_ok_and(|entry| entry.is_some())
    }

    /// All that mDNS and the loopback probe find within the time, then the known ones that they did
    /// not.
    pub async fn discover(&self, time: Duration) -> Result<Vec<Device>, Problem> {
        let (mut devices, probed) =
            tokio::join!(discovery::scan(time), discovery::probe_loopback());
        let known = self.known()?;
        devices.retain(|found| !known.iter().any(|it| it.local.is_some() && it.is(found)));
        for more in known
            .iter()
            .filter(|it| it.local.is_some())
            .chain(&probed)
            .chain(&known)
        {
            match devices.iter_mut().find(|device| device.is(more)) {
                Some(device) => device.addresses.extend(
                    more.addresses
                        .iter()
                        .filter(|it| !device.addresses.contains(it))
                        .collect::<Vec<_>>(),
                ),
                None => devices.push(more.clone()),
            }
        }
        devices.sort_by_cached_key(|device| names::sort_key(&device.name));
        Ok(devices)
    }

    /// Tries all of the device's addresses at once, and takes the one that it is paired at or else
    /// the first to answer.
    pub async fn find(&self, device: &Device) -> Result<Contact, Problem> {
        let entry = self.keyring.entry(device)?;
        let is_it = |(found, _): &(Device, bool)| {
            if found.is_anonymous() || device.is_anonymous() {
                found.title == device.title
            } else {
                found.id == device.id
            }
        };
        let greeting = |address: SocketAddr| async move {
            Some((address, greet(address).await.filter(is_it)?.1))
        };
        let pinned = entry
            .as_ref()
            .map(|entry| entry.address)
            .filter(|address| device.addresses.contains(address));
        let mut others: FuturesUnordered<_> = device
            .addresses
            .iter()
            .copied()
            .filter(|it| Some(*it) != pinned)
            .map(greeting)
            .collect();
        let mut answer = join_all(pinned.map(greeting)).await.pop().flatten();
        while answer.is_none()
            && let Some(next) = others.next().await
        {
            answer = next;
        }
        let why = "it does not answer on the LAN; see that it is awake, with the app in front, \
                   and on this network";
        let (address, is_open) = answer.ok_or_else(|| Problem::new(ErrorCode::Offline, why))?;
        let launch_token = device
            .local
            .as_deref()
            .and_then(running)
            .filter(|it| it.port == address.port())
            .map(|it| it.token);
        let token = launch_token.or(entry
            .filter(|entry| entry.address == address && entry.account.is_none())
            .map(|entry| entry.token));
        Ok(Contact {
            device: device.clone(),
            address,
            token,
            is_open,
            prefix: String::new(),
        })
    }

    /// As [`Self::find`], and with a way in. A token stays with its address, so a device that has
    /// moved is paired with again, which takes no prompt if it trusts this computer's key.
    pub async fn reach(&self, device: &Device) -> Result<Contact, Problem> {
        let contact = self.find(device).await?;
        if contact.has_way_in() {
            return Ok(contact);
        }
        match self.keyring.entry(device)? {
            Some(Entry {
                account: Some(relay),
                ..
            }) => self.enter_by_account(contact, relay).await,
            Some(entry) if entry.by_key => self.pair(contact, None).await,
            _ => Err(needs_pairing(device)),
        }
    }
}

/// The readiness file of the device in `dir`, if a process holds that folder.
fn running(dir: &Path) -> Option<Readiness> {
    let readiness = private_file::read_json(&Readiness::path(dir), Readiness::VERSION)
        .ok()
        .flatten()?;
    private_file::lock(dir).ok()?.is_none().then_some(readiness)
}

fn needs_pairing(device: &Device) -> Problem {
    Problem::new(
        ErrorCode::NeedsPairing,
        format!(
            "it needs pairing; run `drover pair {}`, and approve on the device",
            device.name
        ),
    )
}
