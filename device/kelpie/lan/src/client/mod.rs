//! The client's side: finds devices, pairs with them and calls them.

mod account;
mod apps;
mod calls;
mod device;
mod discovery;
mod earlier;
mod filter;
mod http;
mod keyring;
mod local;
mod pairing;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

pub use device::Device;
use device::{Greeting, greet};
pub use discovery::Discovery;
use drover_kelpie::lan::own_tabs;
use drover_proto::{ErrorCode, names, v1::Problem};
pub use earlier::EarlierPairing;
pub use filter::Filter;
use futures_util::{StreamExt, stream::FuturesUnordered};
use keyring::{Entry, Keyring};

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
    account_tokens: Mutex<Vec<account::AccountToken>>,
}

impl Contact {
    /// Returns the same contact, with its calls held to a model's own tabs.
    pub fn within(self, sandbox: &drover_proto::v1::Sandbox) -> Self {
        Self {
            prefix: own_tabs::prefix(sandbox),
            ..self
        }
    }

    pub fn has_way_in(&self) -> bool {
        self.token.is_some() || self.is_open
    }
}

impl Client {
    /// The labels that a device has on the LAN.
    pub const LABELS: &[&str] = &["kind", "platform"];

    pub fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            keyring: Keyring::new(home),
            account_tokens: Mutex::default(),
        }
    }

    /// The home of each browser that `drover local` launches lies in here.
    pub fn local_homes(&self) -> PathBuf {
        self.home.join("browsers")
    }

    /// The browsers that this home has launched. One that is not running has no address.
    pub fn locals(&self) -> Vec<Device> {
        local::list(&self.local_homes())
    }

    /// The running browsers that this home launched and the devices that it has paired with, as
    /// last seen.
    pub fn known(&self) -> Result<Vec<Device>, Problem> {
        let mut known = self.locals();
        known.retain(|device| !device.addresses.is_empty());
        let paired = self.keyring.read()?.devices;
        known.extend(paired.into_iter().map(|entry| entry.device));
        Ok(known)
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
                Some(device) => {
                    let mut new = more.addresses.clone();
                    new.retain(|address| !device.addresses.contains(address));
                    device.addresses.extend(new);
                }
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
        let paired_at = entry.as_ref().map(|entry| entry.address);
        let Some((address, greeting)) = first_to_answer(device, paired_at).await else {
            return Err(Problem::new(
                ErrorCode::Offline,
                "it does not answer on the LAN; see that it is awake, with the app in front, and on \
                 this network",
            ));
        };
        let token = if let Some(dir) = &device.local
            && let Some(readiness) = local::readiness(dir)
            && readiness.port == address.port()
        {
            Some(readiness.token)
        } else if let Some(entry) = entry
            && entry.address == address
            && entry.account.is_none()
        {
            Some(entry.token)
        } else {
            None
        };
        Ok(Contact {
            device: device.clone(),
            address,
            token,
            is_open: greeting.is_open,
            prefix: String::new(),
        })
    }

    /// Finds the device as [`Self::find`] does, and gets a way in. Drover's own devices speak TLS,
    /// so one is called this way only if it is on this machine and needs no pairing.
    pub async fn reach(&self, device: &Device) -> Result<Contact, Problem> {
        let contact = self.find(device).await?;
        let is_here =
            device.local.is_some() || contact.is_open && contact.address.ip().is_loopback();
        if !is_here && (device.is_drover() || self.earlier_entry(device)?.is_some()) {
            return Err(needs_pairing(device));
        }
        self.enter(contact).await
    }

    /// A token stays with its address, so a device that has moved is paired with again, which takes
    /// no prompt if it trusts this computer's key.
    async fn enter(&self, contact: Contact) -> Result<Contact, Problem> {
        if contact.has_way_in() {
            return Ok(contact);
        }
        match self.keyring.entry(&contact.device)? {
            Some(Entry {
                account: Some(relay),
                ..
            }) => self.enter_by_account(contact, relay).await,
            Some(entry) if entry.by_key => self.pair(contact, None).await,
            _ => Err(needs_pairing(&contact.device)),
        }
    }
}

/// Tries `preferred` if it is one of the device's addresses, and then all the others at once.
async fn first_to_answer(
    device: &Device,
    preferred: Option<SocketAddr>,
) -> Option<(SocketAddr, Greeting)> {
    let ask = |address: SocketAddr| async move {
        let greeting = greet(address).await?;
        device
            .answers_as(&greeting.device)
            .then_some((address, greeting))
    };
    if let Some(address) = preferred
        && device.addresses.contains(&address)
        && let Some(answer) = ask(address).await
    {
        return Some(answer);
    }
    let others = device
        .addresses
        .iter()
        .copied()
        .filter(|it| Some(*it) != preferred);
    let mut asking: FuturesUnordered<_> = others.map(ask).collect();
    while let Some(answer) = asking.next().await {
        if answer.is_some() {
            return answer;
        }
    }
    None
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
