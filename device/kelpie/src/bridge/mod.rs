//! Presents each of Kelpie's apps on this network to a relay, as a node of its own.
//!
//! Each has a home under `bridge/`, named after the app's id, with the key and the journal that any
//! node has. So an app keeps its identity wherever it moves, and no job is sent to it twice.

mod admission;
mod phone;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use admission::Admission;
pub use admission::{App, admit, apps};
use anyhow::Context;
use drover_host::private_file;
use drover_proto::{ErrorCode, names::parse_pair, text::inert_line, v1::Problem};
use futures_util::{
    StreamExt,
    future::{LocalBoxFuture, join_all},
    stream::FuturesUnordered,
};
use phone::Phone;
use tokio::{
    sync::watch,
    time::{interval, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::client::{Client, Device, Filter, Sightings};

const VERSION: u64 = 1;
const MAX_APPS: usize = 64;
/// How often the apps that wait are checked for an admission.
const ADMISSION_CHECK: Duration = Duration::from_secs(1);
/// How often the addresses that were given by hand are asked who is there.
const PROBE: Duration = Duration::from_secs(5);
/// Before another try at enrolling an app.
const RETRY: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[group(id = "bridge-options")]
pub struct Options {
    /// Enrol the apps with this token, made with `drover invite --uses N` [default: by this home's
    /// sign-in]
    #[arg(
        long,
        value_name = "TOKEN",
        env = "DROVER_JOIN",
        hide_env_values = true
    )]
    pub join: Option<String>,
    /// A label for each of the apps; repeat for more
    #[arg(long = "label", value_name = "K=V", value_parser = parse_pair)]
    labels: Vec<(String, String)>,
    /// The most that any operator may do on the apps; it is remembered [default: full]
    #[arg(long, ignore_case = true)]
    access: Option<drover_runtime::Access>,
    /// Admit and bridge the app at this address, instead of those that mDNS finds; repeat for more
    #[arg(long = "device", value_name = "IP:PORT")]
    devices: Vec<SocketAddr>,
    #[command(flatten)]
    filter: Filter,
}

/// Gives a join token for one more node.
pub type Inviter<'a> = &'a dyn Fn() -> LocalBoxFuture<'a, Result<String, Problem>>;

/// `app.json`: an app as it was last seen.
#[derive(serde::Serialize, serde::Deserialize)]
struct Remembered {
    app: Device,
}

struct Bridge<'a> {
    dir: PathBuf,
    options: &'a Options,
    client: Arc<Client>,
    invite: Inviter<'a>,
    shutdown: CancellationToken,
}

/// Runs until `shutdown`.
pub async fn run<'a>(
    home: &Path,
    options: &'a Options,
    invite: Inviter<'a>,
    shutdown: CancellationToken,
    on_ready: impl FnOnce(),
) -> anyhow::Result<()> {
    let dir = home.join("bridge");
    let _lock = private_file::claim(&dir, "bridge")?;
    let sightings = options
        .devices
        .is_empty()
        .then(Sightings::start)
        .transpose();
    let sightings = sightings.context("cannot listen for mDNS; name the apps with --device")?;
    let bridge = Bridge {
        client: Arc::new(Client::new(&dir)),
        dir,
        options,
        invite,
        shutdown: shutdown.clone(),
    };
    let (mut apps, mut nodes) = (
        BTreeMap::<String, watch::Sender<Device>>::new(),
        FuturesUnordered::new(),
    );
    let (mut seen, mut probes) = (admission::remembered(&bridge.dir)?, interval(PROBE));
    let mut waiting = Vec::new();
    admission::save_waiting(&bridge.dir, &waiting)?;
    on_ready();
    loop {
        for device in seen
            .drain(..)
            .filter(|it| !it.is_drover() && options.filter.passes(&it.id, &it.name, &it.platform))
        {
            match apps.get(&device.id) {
                Some(app) => {
                    app.send_if_modified(|old| std::mem::replace(old, device) != *old);
                }
                None if !bridge.is_admitted(&device)? => {
                    bridge.keep_waiting(&mut waiting, device)?
                }
                None if apps.len() >= MAX_APPS => {
                    tracing::warn!(
                        "left out {}: a bridge takes at most {MAX_APPS} apps",
                        device.name
                    )
                }
                None => {
                    let (app, span) = (
                        watch::Sender::new(device.clone()),
                        tracing::info_span!("app", name = device.name),
                    );
                    nodes.push(bridge.present(app.subscribe()).instrument(span));
                    apps.insert(device.id, app);
                }
            }
        }
        if waiting.iter().any(|app| apps.contains_key(&app.id)) {
            waiting.retain(|app| !apps.contains_key(&app.id));
            admission::save_waiting(&bridge.dir, &waiting)?;
        }
        let looking = async {
            match &sightings {
                Some(sightings) => sightings
                    .next()
                    .await
                    .map(|device| vec![device])
                    .context("mDNS has stopped; start the bridge again"),
                None => {
                    probes.tick().await;
                    Ok(join_all(options.devices.iter().copied().map(Device::at))
                        .await
                        .into_iter()
                        .flatten()
                        .collect())
                }
            }
        };
        tokio::select! {
            found = looking => seen = found?,
            admitted = bridge.newly_admitted(&waiting), if apps.len() < MAX_APPS => seen = vec![admitted?],
            Some(()) = nodes.next() => {}
            () = shutdown.cancelled() => break,
        }
    }
    nodes.collect::<()>().await;
    Ok(())
}

impl Bridge<'_> {
    /// Whoever gave `--device` has admitted the first app to answer at that address, and no later
    /// one.
    fn is_admitted(&self, app: &Device) -> Result<bool, Problem> {
        let home = admission::home_of(&self.dir, app);
        if Admission::read(&home)?.is_some() {
            return Ok(true);
        }
        let Some(named) = app
            .addresses
            .iter()
            .find(|address| self.options.devices.contains(address))
        else {
            return Ok(false);
        };
        for other in admission::remembered(&self.dir)? {
            let admission = Admission::read(&admission::home_of(&self.dir, &other))?;
            if admission.is_some_and(|admission| admission.named_as == Some(*named)) {
                return Ok(false);
            }
        }
        Admission {
            named_as: Some(*named),
            ..Admission::default()
        }
        .write(&home)?;
        private_file::write_json(
            &home.join("app.json"),
            VERSION,
            &Remembered { app: app.clone() },
        )?;
        Ok(true)
    }

    /// The one that has waited longest gives way, so that strangers cannot fill the list for good.
    fn keep_waiting(&self, waiting: &mut Vec<Device>, app: Device) -> Result<(), Problem> {
        match waiting.iter_mut().find(|other| other.id == app.id) {
            Some(known) if *known == app => return Ok(()),
            Some(known) => *known = app,
            None => {
                tracing::warn!(
                    "found {0}, which joins the fleet once you run `drover bridge admit {0}`",
                    app.name
                );
                if waiting.len() == MAX_APPS {
                    waiting.remove(0);
                }
                waiting.push(app);
            }
        }
        admission::save_waiting(&self.dir, waiting)
    }

    async fn newly_admitted(&self, waiting: &[Device]) -> Result<Device, Problem> {
        loop {
            for app in waiting {
                if Admission::read(&admission::home_of(&self.dir, app))?.is_some() {
                    return Ok(app.clone());
                }
            }
            sleep(ADMISSION_CHECK).await;
        }
    }

    /// Runs one app's node until shutdown, or until an admin revokes it.
    async fn present(&self, app: watch::Receiver<Device>) {
        let home = admission::home_of(&self.dir, &app.borrow());
        while let Err(error) = self.run_node(&home, &app).await {
            let problem = drover_host::process::problem_of(&error);
            if problem.code() == ErrorCode::Revoked {
                return tracing::warn!(
                    "it has been revoked, so it is left out; remove {} to enrol it again",
                    home.display()
                );
            }
            tracing::warn!("{}", inert_line(&problem.message));
            if self
                .shutdown
                .run_until_cancelled(sleep(RETRY))
                .await
                .is_none()
            {
                return;
            }
        }
    }

    async fn run_node(&self, home: &Path, app: &watch::Receiver<Device>) -> anyhow::Result<()> {
        let Options { labels, access, .. } = self.options;
        let mut options = drover_runtime::Options {
            labels: labels.clone(),
            access: *access,
            name_may_vary: true,
            ..Default::default()
        };
        if !drover_runtime::is_enrolled::<Phone>(home) {
            options.name = Some(app.borrow().name.clone());
            options.join = Some(match &self.options.join {
                Some(token) => token.clone(),
                None => (self.invite)().await?,
            });
        }
        let own = phone::Options {
            client: self.client.clone(),
            app: app.clone(),
            home: home.to_owned(),
        };
        drover_runtime::run::<Phone>(home, options, own, self.shutdown.clone(), drop).await
    }
}
