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
use drover_lan::client::{self as kelpie, Device, EarlierPairing};
use drover_ops::selector::Candidate;
use drover_proto::{ErrorCode, names, time::unix_ms, v1::Problem};
use drover_transport::direct::Identity;
use futures_util::future::join_all;
use tokio::time::{Instant, timeout};

use super::{
    connect,
    dialling::{WRONG_KEY, dial},
    finding::{IMPLICIT_SCAN, answers_at, find_moved},
    keyring::{Keyring, PairedNode},
    pairing::{self, Grounds},
    tickets, until_tried,
};
use crate::client::Client;

/// How long a pinned device has to prove its key, when it is only asked whether it is there.
const PROBE_TIMEOUT: Duration = Duration::from_millis(1500);

/// The lines of a batch come quickly, so a device that has answered is not asked again for this
/// long, and one that was not found is not listened for.
const PRESENCE_LASTS: Duration = Duration::from_secs(1);
const ABSENCE_LASTS: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct LanDevice {
    pub about: Device,
    /// If this is set, no call goes to it over HTTP.
    pub pinned: Option<PairedNode>,
    /// Why its earlier pairing could not be exchanged for a pinned key. It is then sent nothing.
    pub why_unpinned: Option<Problem>,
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
    /// When each pinned device last answered, by its name.
    answered: Mutex<BTreeMap<String, Instant>>,
    /// When each was last listened for in vain.
    missed: Mutex<BTreeMap<String, Instant>>,
}

impl LanDevice {
    pub fn over_http(about: Device) -> Self {
        Self {
            about,
            pinned: None,
            why_unpinned: None,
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
            why_unpinned: None,
        })
    }
}

impl Devices {
    pub fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            kelpie: kelpie::Client::new(home),
            client: Mutex::default(),
            answered: Mutex::default(),
            missed: Mutex::default(),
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
                    if about.id == device.about.id {
                        device.about.title = about.title;
                    }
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
            let has_way_in = contact.has_way_in() || self.is_paired(device);
            // A Drover device of the first release speaks no TLS.
            let is_too_old = device.about.is_drover()
                && device.about.local.is_none()
                && !answers_at(contact.address).await;
            return Ok(Presence {
                address: contact.address,
                is_ready: has_way_in && !is_too_old,
            });
        };
        Ok(Presence {
            address: self.prove(pinned, &device.about.addresses).await?,
            is_ready: true,
        })
    }

    fn identity(&self) -> Result<Identity, Problem> {
        let identity = Keyring::load(&self.home)?.identity();
        identity.map_err(|error| problem_of(&error))
    }

    /// Pins the keys of those that the first release paired with.
    pub async fn pin_earlier(&self, devices: &mut [LanDevice]) {
        let pin = async |device: &mut LanDevice| match self.exchange_pairing(&device.about).await {
            Ok(Some(pinned)) => *device = pinned,
            Ok(None) => {}
            Err(error) => device.why_unpinned = Some(problem_of(&error)),
        };
        let unpinned = devices.iter_mut().filter(|device| device.pinned.is_none());
        join_all(unpinned.map(pin)).await;
    }

    async fn exchange_pairing(&self, device: &Device) -> anyhow::Result<Option<LanDevice>> {
        let Some((address, earlier)) = self.kelpie.earlier_pairing(device).await? else {
            return Ok(None);
        };
        let grounds = match earlier {
            EarlierPairing::Token(token) => Grounds::Token(token),
            EarlierPairing::Account(relay) => Grounds::Account(relay),
        };
        let node = pairing::pair(&self.home, &[address], Some(device.clone()), grounds).await?;
        self.kelpie.forget(device)?;
        // Under a new name it may not be what was meant.
        Ok(LanDevice::of_pairing(node).filter(|pinned| pinned.about.name == device.name))
    }

    /// Returns the address at which the device has proved its key.
    async fn prove(
        &self,
        device: &PairedNode,
        addresses: &[SocketAddr],
    ) -> Result<SocketAddr, Problem> {
        let identity = self.identity()?;
        let (code, why) =
            match timeout(PROBE_TIMEOUT, dial(&identity, addresses, Some(device.key))).await {
                Ok(Ok(channel)) => return Ok(channel.address),
                Ok(Err(error)) if error.kind() == WRONG_KEY => (ErrorCode::NeedsPairing, error),
                Ok(Err(error)) => (ErrorCode::Offline, error),
                Err(elapsed) => (ErrorCode::Offline, elapsed.into()),
            };
        let mut why = format!("it is not at {} ({why})", device.address);
        if code == ErrorCode::Offline {
            why += "; see that it runs with --lan, on this network";
        }
        Err(Problem::new(code, why))
    }

    /// Says why each device that is away is, by its name. A link that has been cut takes a while to
    /// look so, and a job that is sent on it would be `uncertain`.
    async fn absences(
        &self,
        devices: &[PairedNode],
        one_will_do: bool,
    ) -> BTreeMap<String, Problem> {
        let check = async |device: &PairedNode| {
            if !is_recent(&self.answered, device, PRESENCE_LASTS) {
                self.prove(device, &[device.address]).await?;
                lock(&self.answered).insert(device.name.clone(), Instant::now());
            }
            Ok(())
        };
        let checks: Vec<Result<(), Problem>> = join_all(devices.iter().map(check)).await;
        let is_enough = one_will_do && checks.iter().any(Result::is_ok);
        let mut searches = Vec::new();
        for (device, check) in devices.iter().zip(checks) {
            if let Err(problem) = check {
                searches.push(async move {
                    let is_away = is_enough || !self.has_moved(device).await;
                    is_away.then(|| (device.name.clone(), problem))
                });
            }
        }
        join_all(searches).await.into_iter().flatten().collect()
    }

    /// Whether the device proves its key at an address that it announces.
    async fn has_moved(&self, device: &PairedNode) -> bool {
        if is_recent(&self.missed, device, ABSENCE_LASTS) {
            return false;
        }
        let listening = async { find_moved(&self.identity().ok()?, device).await };
        let is_found = matches!(timeout(IMPLICIT_SCAN, listening).await, Ok(Some(_)));
        if !is_found {
            lock(&self.missed).insert(device.name.clone(), Instant::now());
        }
        is_found
    }

    /// This home's own relay takes a moment to notice a new sign-in or a revocation, which a script
    /// does not give it. So each command shows a ticket itself. Returns the owner's refusal.
    async fn show_ticket(&self, device: &PairedNode) -> Option<(String, Problem)> {
        let account = tickets::account_at(&self.home, device.account.as_ref()?);
        let showing = async {
            let identity = self.identity()?;
            let channel = dial(&identity, &[device.address], Some(device.key)).await?;
            tickets::show(&account, &identity, channel).await
        };
        let problem = problem_of(&showing.await.err()?);
        // If any other failure matters, the job's own outcome says why.
        tracing::debug!("{} took no ticket: {problem}", device.name);
        (problem.code() == ErrorCode::PairDenied).then(|| (device.name.clone(), problem))
    }

    /// Has this home's own relay link those of the devices that answer. One that the relay had
    /// missed is tried afresh, so that it is reached as soon as it is back. With `one_will_do`,
    /// none is searched for while another answers.
    pub async fn link(&self, devices: &[PairedNode], one_will_do: bool) -> Result<Links, Problem> {
        let mut problems = self.absences(devices, one_will_do).await;
        let mut present = devices.to_vec();
        present.retain(|device| !problems.contains_key(&device.name));
        if lock(&self.client).is_none() {
            let refusals = join_all(present.iter().map(|device| self.show_ticket(device))).await;
            problems.extend(refusals.into_iter().flatten());
            present.retain(|device| !problems.contains_key(&device.name));
        }
        let status = until_tried(&self.home, &present, unix_ms())
            .await
            .map_err(|error| problem_of(&error))?;
        let paired_now = Keyring::load(&self.home)?.nodes;
        for device in present {
            let renamed = paired_now
                .iter()
                .find(|now| now.key == device.key && now.name != device.name);
            if let Some(PairedNode { name, .. }) = renamed {
                let why = format!("it is now named `{name}`; use that name");
                problems.insert(device.name, Problem::new(ErrorCode::NoMatch, why));
            } else if let Some(problem) = status.problem(&device) {
                problems.insert(device.name, problem);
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

fn is_recent(times: &Mutex<BTreeMap<String, Instant>>, device: &PairedNode, age: Duration) -> bool {
    let time = lock(times).get(&device.name).copied();
    time.is_some_and(|time| time.elapsed() < age)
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
