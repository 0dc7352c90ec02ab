//! Presents each of Kelpie's apps on this network to a relay, as a node of its own.
//!
//! Each has a home under `bridge/`, named after the app's id, with the key and the journal that any
//! node has. So an app keeps its identity wherever it moves, and no job is sent to it twice.

mod admission;
mod executor;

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
use executor::AppExecutor;
use futures_util::{
    StreamExt,
    future::{LocalBoxFuture, join_all},
    stream::FuturesUnordered,
};
use tokio::{
    sync::watch,
    time::{Interval, interval, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::client::{Client, Device, Discovery, Filter};

const MAX_APPS: usize = 64;
/// How often the apps that wait are checked for an admission.
const ADMISSION_CHECK: Duration = Duration::from_secs(1);
/// How often the addresses that were given by hand are asked who is there.
const PROBE: Duration = Duration::from_secs(5);
/// The wait before another try at enrolling an app.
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
    let mut source = Source::start(&options.devices)?;
    let bridge = Bridge {
        client: Arc::new(Client::new(&dir)),
        dir,
        options,
        invite,
        shutdown: shutdown.clone(),
    };
    let mut apps = Apps::default();
    let mut nodes = FuturesUnordered::new();
    let mut seen = admission::remembered(&bridge.dir)?;
    admission::save_waiting(&bridge.dir, &apps.waiting)?;
    on_ready();
    loop {
        for device in seen.drain(..) {
            if let Some(app) = bridge.place(device, &mut apps)? {
                let span = tracing::info_span!("app", name = app.borrow().name);
                nodes.push(bridge.present(app).instrument(span));
            }
        }
        let Apps { presented, waiting } = &mut apps;
        if waiting.iter().any(|app| presented.contains_key(&app.id)) {
            waiting.retain(|app| !presented.contains_key(&app.id));
            admission::save_waiting(&bridge.dir, waiting)?;
        }
        tokio::select! {
            found = source.next() => seen = found?,
            admitted = bridge.newly_admitted(waiting), if presented.len() < MAX_APPS => seen = vec![admitted?],
            Some(()) = nodes.next() => {}
            () = shutdown.cancelled() => break,
        }
    }
    nodes.collect::<()>().await;
    Ok(())
}

#[derive(Default)]
struct Apps {
    /// The apps that are nodes, by their ids. Each node is told its app's latest description.
    presented: BTreeMap<String, watch::Sender<Device>>,
    /// The apps that nobody has admitted.
    waiting: Vec<Device>,
}

/// Where the bridge learns of apps.
enum Source<'a> {
    Mdns(Discovery),
    /// The addresses that `--device` gave.
    Addresses(&'a [SocketAddr], Interval),
}

impl<'a> Source<'a> {
    fn start(addresses: &'a [SocketAddr]) -> anyhow::Result<Self> {
        if !addresses.is_empty() {
            return Ok(Self::Addresses(addresses, interval(PROBE)));
        }
        let discovery =
            Discovery::start().context("cannot listen for mDNS; name the apps with --device")?;
        Ok(Self::Mdns(discovery))
    }

    async fn next(&mut self) -> anyhow::Result<Vec<Device>> {
        match self {
            Self::Mdns(discovery) => {
                let device = discovery.next().await;
                Ok(vec![
                    device.context("mDNS has stopped; start the bridge again")?,
                ])
            }
            Self::Addresses(addresses, probes) => {
                probes.tick().await;
                let answers = join_all(addresses.iter().copied().map(Device::at)).await;
                Ok(answers.into_iter().flatten().collect())
            }
        }
    }
}

impl Bridge<'_> {
    /// Decides what becomes of a device that has been seen. Returns it if its node is to be
    /// started.
    fn place(
        &self,
        device: Device,
        apps: &mut Apps,
    ) -> Result<Option<watch::Receiver<Device>>, Problem> {
        let filter = &self.options.filter;
        if device.is_drover() || !filter.passes(&device.id, &device.name, &device.platform) {
            return Ok(None);
        }
        if let Some(app) = apps.presented.get(&device.id) {
            app.send_if_modified(|old| std::mem::replace(old, device) != *old);
        } else if !self.is_admitted(&device)? {
            self.keep_waiting(&mut apps.waiting, device)?;
        } else if apps.presented.len() >= MAX_APPS {
            tracing::warn!(
                "left out {}: a bridge takes at most {MAX_APPS} apps",
                device.name
            );
        } else {
            let (sender, app) = watch::channel(device.clone());
            apps.presented.insert(device.id, sender);
            return Ok(Some(app));
        }
        Ok(None)
    }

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
        admission::remember(&home, app)?;
        Ok(true)
    }

    /// The one that has waited longest gives way, so that unknown apps cannot fill the list for
    /// good.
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
            let problem = drover_host::exit::problem_of(&error);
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
        if !drover_runtime::is_enrolled::<AppExecutor>(home) {
            options.name = Some(app.borrow().name.clone());
            options.join = Some(match &self.options.join {
                Some(token) => token.clone(),
                None => (self.invite)().await?,
            });
        }
        let own = executor::Options {
            client: self.client.clone(),
            app: app.clone(),
            home: home.to_owned(),
        };
        drover_runtime::run::<AppExecutor>(home, options, own, self.shutdown.clone(), drop).await
    }
}
