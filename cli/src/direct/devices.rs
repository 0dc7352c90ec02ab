//! The devices on the LAN, of both sorts: Drover's own, whose keys are pinned and whose jobs go
//! through this home's relay, and those that are called by Kelpie's HTTP protocol.
//!
//! What the network says never decides the sort. Whatever announces the name or the id of a pinned
//! device is taken for that device, and so has to prove its key.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use drover_host::{exit::problem_of, mutex::lock};
use drover_lan::client::{self as kelpie, Device};
use drover_ops::selector::Candidate;
use drover_proto::{ErrorCode, names, time::unix_ms, v1::Problem};
use tokio::time::timeout;

use super::{
    connect,
    keyring::{Keyring, PairedNode},
    pairing::dial,
    until_tried,
};
use crate::client::Client;

/// How long a pinned device has to prove its key, when it is only asked whether it is there.
const PROBE_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub struct LanDevice {
    pub about: Device,
    /// If this is set, no call goes to it over HTTP.
    pub pinned: Option<PairedNode>,
}

/// A device that has just answered.
pub struct Presence {
    pub address: SocketAddr,
    /// It is paired, or lets this machine in without that.
    pub is_ready: bool,
}

/// This home's own relay, once it has tried some pinned devices.
pub struct Links {
    pub client: Arc<Client>,
    /// Why a device is not linked, by its name.
    pub problems: BTreeMap<String, Problem>,
}

pub struct Devices {
    home: PathBuf,
    pub kelpie: kelpie::Client,
    /// The connection to this home's own relay, which later calls use again.
    client: Mutex<Option<Arc<Client>>>,
}

impl LanDevice {
    pub fn over_http(about: Device) -> Self {
        Self {
            about,
            pinned: None,
        }
    }

    fn of_pairing(node: PairedNode) -> Option<Self> {
        let about = Device {
            name: node.name.clone(),
            title: node.name.clone(),
            addresses: vec![node.address],
            ..node.device.clone()?
        };
        Some(Self {
            about,
            pinned: Some(node),
        })
    }
}

impl Devices {
    pub fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            kelpie: kelpie::Client::new(home),
            client: Mutex::default(),
        }
    }

    pub fn pinned(&self) -> Result<Vec<LanDevice>, Problem> {
        let nodes = Keyring::load(&self.home)?.nodes;
        Ok(nodes
            .into_iter()
            .filter_map(LanDevice::of_pairing)
            .collect())
    }

    /// The paired devices and the running local browsers, as last seen.
    pub fn known(&self) -> Result<Vec<LanDevice>, Problem> {
        let mut known = self.pinned()?;
        known.extend(self.kelpie.known()?.into_iter().map(LanDevice::over_http));
        Ok(known)
    }

    /// Those that are found within the time, and the known ones that are not.
    pub async fn discover(&self, time: Duration) -> Result<Vec<LanDevice>, Problem> {
        let seen = self.kelpie.discover(time).await?;
        let mut devices = self.pinned()?;
        let paired_over_http = self.kelpie.known()?;
        for about in seen {
            let is_as_paired = paired_over_http
                .iter()
                .any(|known| known.id == about.id && known.name == about.name);
            let claimed = devices.iter_mut().find(|device| {
                let pinned = device.pinned.as_ref();
                pinned.is_some_and(|pinned| pinned.is_claimed_by(&about))
            });
            match claimed {
                Some(device) if !is_as_paired => {
                    let addresses = &mut device.about.addresses;
                    addresses.retain(|address| !about.addresses.contains(address));
                    addresses.extend(about.addresses);
                }
                _ => devices.push(LanDevice::over_http(about)),
            }
        }
        devices.sort_by_cached_key(|device| names::sort_key(&device.about.name));
        Ok(devices)
    }

    pub fn is_paired(&self, device: &LanDevice) -> bool {
        device.pinned.is_some() || self.kelpie.is_paired(&device.about)
    }

    /// Asks whether the device is there. A pinned one must prove its key.
    pub async fn probe(&self, device: &LanDevice) -> Result<Presence, Problem> {
        let Some(pinned) = &device.pinned else {
            let contact = self.kelpie.find(&device.about).await?;
            return Ok(Presence {
                address: contact.address,
                is_ready: contact.has_way_in() || self.is_paired(device),
            });
        };
        let identity = Keyring::load(&self.home)?.identity();
        let identity = identity.map_err(|error| problem_of(&error))?;
        let dialling = dial(&identity, &device.about.addresses, Some(pinned.key));
        match timeout(PROBE_TIMEOUT, dialling).await {
            Ok(Ok(channel)) => Ok(Presence {
                address: channel.address,
                is_ready: true,
            }),
            Ok(Err(error)) => Err(Problem::new(ErrorCode::Offline, error)),
            Err(_) => Err(Problem::new(ErrorCode::Offline, "it does not answer")),
        }
    }

    /// Has this home's own relay link the devices. One that is away is tried afresh, so that it is
    /// reached as soon as it is back.
    pub async fn link(&self, devices: &[PairedNode]) -> Result<Links, Problem> {
        let status = until_tried(&self.home, devices, unix_ms())
            .await
            .map_err(|error| problem_of(&error))?;
        let mut problems = BTreeMap::new();
        for device in devices {
            if let Some(problem) = status.problem(device) {
                problems.insert(device.name.clone(), problem);
            }
        }
        let mut held = lock(&self.client);
        let client = match held.take() {
            Some(client) if *client.relay() == status.url => client,
            _ => Arc::new(connect(&self.home, &status).map_err(|error| problem_of(&error))?),
        };
        *held = Some(client.clone());
        Ok(Links { client, problems })
    }

    pub async fn close(&self) {
        let client = lock(&self.client).take();
        if let Some(client) = client {
            client.close().await;
        }
    }
}

impl Candidate for &LanDevice {
    fn id(&self) -> &str {
        &self.about.id
    }

    fn name(&self) -> &str {
        &self.about.name
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.about.label(key)
    }
}
