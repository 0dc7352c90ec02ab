//! A model's browsing on the devices that this home is paired with, when no relay can take it.
//!
//! Kelpie's protocol has no relay to hold the model to its bounds, so this does. Nobody can approve
//! either, so whatever would wait for a person is refused.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use drover_host::mutex::lock;
use drover_lan::client::{self as lan, Contact, Device};
use drover_mcp::{Fleet, JobRequest, LanDevices, answer::is_pending};
use drover_ops::{
    access,
    operations::{
        Call, Params,
        browser::{CloseBrowser, Method as _, sandbox, secrets},
    },
    selector::Selector,
};
use drover_proto::{
    ErrorCode,
    ids::Id,
    v1::{
        Kind, ModelLimits, Node, NodeResult, NodeState, Outcome, Problem, ReleaseRequest, Report,
        Sandbox,
    },
};
use drover_render::Board;
use futures_util::future::join_all;

use crate::{
    client::Client,
    commands::browser::over_lan::{board_of, result_of},
    direct::{
        Via,
        devices::{Devices, LanDevice},
        finding::IMPLICIT_SCAN,
        keyring::PairedNode,
    },
};

/// Finding the relay unreachable takes seconds, so it is then left alone for this long.
const RELAY_RETRY: Duration = Duration::from_secs(30);

pub struct PairedDevices {
    lan: Devices,
    /// This is `None` if there is no relay to prefer.
    relay: Option<Arc<Client>>,
    unreachable_at: tokio::sync::Mutex<Option<Instant>>,
    model: ModelLimits,
    /// The devices on which the model has tabs, by their ids.
    visited: Mutex<BTreeMap<String, LanDevice>>,
}

impl PairedDevices {
    /// Gives `None` if the LAN is not to be used. A token's bounds are known only to its relay, so
    /// its bearer stays there.
    pub fn new(
        home: &Path,
        via: Via,
        relay: Option<Arc<Client>>,
        model: ModelLimits,
    ) -> Option<Self> {
        if via == Via::Relay || Client::has_token() {
            return None;
        }
        Some(Self {
            lan: Devices::new(home),
            relay: relay.filter(|_| via == Via::Auto),
            unreachable_at: tokio::sync::Mutex::default(),
            model,
            visited: Mutex::default(),
        })
    }

    /// Whether the home is paired with a device, or runs a local browser.
    pub fn has_devices(&self) -> bool {
        self.lan.known().is_ok_and(|devices| !devices.is_empty())
    }

    /// Finds the devices that the selector and the model's bounds match. A label that only the
    /// relay knows matches none, since a guess could reach a device that was meant to be left out.
    fn matches(&self, selector: &Selector) -> Result<Vec<LanDevice>, Problem> {
        let limits: Vec<Selector> = self
            .model
            .selectors
            .iter()
            .map(|text| text.parse())
            .collect::<Result<_, _>>()?;
        let selectors = || limits.iter().chain([selector]);
        if selectors()
            .flat_map(Selector::labels)
            .any(|label| !lan::Client::LABELS.contains(&label))
        {
            return Ok(Vec::new());
        }
        let mut devices = self.lan.known()?;
        devices.retain(|device| selectors().all(|selector| selector.matches(&device)));
        // Only Drover's own devices give a model tabs of its own.
        devices.sort_by_key(|device| !device.about.is_drover());
        Ok(devices)
    }

    async fn has_no_relay(&self) -> bool {
        let Some(relay) = &self.relay else {
            return true;
        };
        let mut unreachable_at = self.unreachable_at.lock().await;
        if unreachable_at.is_none_or(|at| at.elapsed() > RELAY_RETRY) {
            let is_unreachable = relay
                .connection()
                .await
                .is_err_and(|why| why.code() == ErrorCode::Unreachable);
            *unreachable_at = is_unreachable.then(Instant::now);
        }
        unreachable_at.is_some()
    }

    /// The choice is made before anything is sent. A pattern or a label stays with the relay, since
    /// it would seem to have reached the fleet when it had reached the few devices that are near.
    async fn prefers_lan(
        &self,
        request: &JobRequest,
        selector: &Selector,
        devices: &[LanDevice],
    ) -> bool {
        let Some(relay) = &self.relay else {
            return true;
        };
        if !selector.is_covered_by(devices.iter()) {
            return request.any && self.has_no_relay().await;
        }
        if devices.iter().all(|device| device.about.local.is_some()) || self.has_no_relay().await {
            return true;
        }
        let listed = Fleet(relay.model_channel(&self.model))
            .nodes(&request.selector)
            .await;
        listed.is_err_and(|why| {
            [
                ErrorCode::Unreachable,
                ErrorCode::NotSignedIn,
                ErrorCode::NoMatch,
            ]
            .contains(&why.code())
        })
    }

    fn sandbox(&self) -> Sandbox {
        Sandbox {
            partition: format!("ephemeral-{}", self.model.session),
            origins: self.model.origins.clone(),
        }
    }

    /// Refuses what the model may not do, and returns whether the call goes to the model's own
    /// tabs.
    fn admit(
        &self,
        request: &JobRequest,
        devices: &[LanDevice],
        has_read: bool,
    ) -> Result<bool, Problem> {
        let refuse = |why: &str| {
            Err(Problem::new(
                ErrorCode::NotAllowed,
                format!("{why}; nothing was sent"),
            ))
        };
        let call = &request.call;
        let model = &self.model;
        let is_own = !request.signed_in
            && sandbox::targets_own_tabs(call)
            && devices.iter().all(|device| device.about.is_drover());
        let stays_in_sandbox = is_own && sandbox::stays_in_own_tabs(call);
        let has_origin_list = !model.origins.is_empty();
        if has_read && !has_origin_list {
            return refuse(
                "you have read from servers, and on the LAN no person can approve an origin; ask \
                 for --origins",
            );
        }
        if model.max_nodes > 0 && devices.len() > model.max_nodes as usize {
            return refuse(&format!(
                "this model may reach {} nodes in one call; narrow the selector",
                model.max_nodes
            ));
        }
        if secrets::named_secrets(call)
            .keys()
            .any(|name| !name.starts_with(secrets::FOR_ONE_JOB))
        {
            return refuse("on the LAN a model is given no secrets or saved sign-ins");
        }
        for class in access::needs(call).iter().map(access::Permission::class) {
            if model.denies(class) {
                return refuse(&format!(
                    "this model may not use the class `{}`; tell the operator",
                    class.name()
                ));
            }
            if !model.browses_unasked(class, stays_in_sandbox, has_origin_list) {
                let class = class.name();
                return refuse(&format!(
                    "this needs `{class}`, and on the LAN no person can approve it; tell the \
                     operator"
                ));
            }
        }
        Ok(is_own)
    }

    /// A device that does not answer where it was last seen is looked for.
    async fn reach(&self, device: &Device) -> Result<Contact, Problem> {
        let kelpie = &self.lan.kelpie;
        let problem = match kelpie.reach(device).await {
            Err(problem) if problem.code() == ErrorCode::Offline => problem,
            reached => return reached,
        };
        let found = kelpie.discover(IMPLICIT_SCAN).await?;
        match found.iter().find(|found| found.id == device.id) {
            Some(moved) => kelpie.reach(moved).await,
            None => Err(problem),
        }
    }

    async fn attempt(&self, device: &LanDevice, request: &JobRequest, is_own: bool) -> NodeResult {
        let sent = match (&device.pinned, &device.why_unpinned) {
            (Some(pinned), _) => self.send_as_job(pinned, request, is_own).await,
            (None, Some(problem)) => Err(problem.clone()),
            (None, None) => self.send_over_http(&device.about, request, is_own).await,
        };
        if is_own && sent.is_ok() {
            lock(&self.visited).insert(device.about.id.clone(), device.clone());
        }
        let report =
            sent.unwrap_or_else(|problem| Report::with_problem(Outcome::Undelivered, problem));
        result_of(&device.about, report)
    }

    /// An error means that nothing was sent.
    async fn send_over_http(
        &self,
        device: &Device,
        request: &JobRequest,
        is_own: bool,
    ) -> Result<Report, Problem> {
        let call = request.plain_call()?;
        let mut contact = self.reach(device).await?;
        if is_own {
            contact = contact.within(&self.sandbox());
        }
        Ok(self.lan.kelpie.call(&contact, &call).await)
    }

    /// This home's own relay gives the model its tabs, as the fleet's would. An error means that
    /// nothing was sent.
    async fn send_as_job(
        &self,
        device: &PairedNode,
        request: &JobRequest,
        is_own: bool,
    ) -> Result<Report, Problem> {
        let mut links = self.lan.link(std::slice::from_ref(device), false).await?;
        if let Some(problem) = links.problems.remove(&device.name) {
            return Err(problem);
        }
        // The device has passed the selectors, by an id that this relay does not know.
        let limits = ModelLimits {
            selectors: Vec::new(),
            ..self.model.clone()
        };
        let fleet = Fleet(links.client.model_channel(&limits));
        let mut request = request.clone();
        request.selector = device.name.clone();
        request.any = false;
        request.signed_in |= !is_own && sandbox::targets_own_tabs(&request.call);
        let ended = run_job(&fleet, &request).await;
        // A relay leases a device to a model that browses, but this one has nobody to keep off.
        let release = ReleaseRequest {
            selector: request.selector,
            force: false,
        };
        // A lease that is not released ends by itself.
        let _ = fleet.rpc().release(release).await;
        Ok(ended
            .unwrap_or_else(|problem| Report::uncertain("sent", problem.code(), problem.message)))
    }

    async fn answering(&self, devices: &[LanDevice]) -> Vec<bool> {
        join_all(devices.iter().map(|device| self.lan.probe(device)))
            .await
            .iter()
            .map(Result::is_ok)
            .collect()
    }
}

/// Follows a job for one device to its end. An error means that its outcome is not known.
async fn run_job(fleet: &Fleet, request: &JobRequest) -> Result<Report, Problem> {
    let id = Id::Job.generate();
    let mut job = match fleet.submit(&id, request).await {
        Err(problem) if problem.code() != ErrorCode::Unreachable => {
            return Ok(Report::with_problem(Outcome::Refused, problem));
        }
        submitted => submitted?,
    };
    job.until(is_pending).await?;
    if is_pending(&job.board) {
        fleet.cancel(&id).await?;
        let why = "on the LAN no person can approve this; tell the operator";
        return Ok(Report::because(
            Outcome::Refused,
            ErrorCode::NotAllowed,
            why,
        ));
    }
    let report = job.board.single().and_then(|result| result.report.clone());
    report.ok_or_else(|| Problem::new(ErrorCode::NoAnswer, "the job has ended with no result"))
}

#[tonic::async_trait]
impl LanDevices for PairedDevices {
    async fn run(&self, request: &JobRequest, has_read: bool) -> Result<Option<Board>, Problem> {
        let selector: Selector = request.selector.parse()?;
        let mut devices = self.matches(&selector)?;
        if devices.is_empty() || !self.prefers_lan(request, &selector, &devices).await {
            return Ok(None);
        }
        if request.any && devices.len() > 1 {
            let first = self
                .answering(&devices)
                .await
                .into_iter()
                .position(|answers| answers);
            devices = vec![devices.swap_remove(first.unwrap_or(0))];
        }
        let is_own = self.admit(request, &devices, has_read)?;
        self.lan.pin_earlier(&mut devices).await;
        let attempts = devices
            .iter()
            .map(|device| self.attempt(device, request, is_own));
        let mut board = board_of(&request.call, join_all(attempts).await);
        board.closed = true;
        Ok(Some(board))
    }

    async fn nodes(&self, selector: &str) -> Result<Option<Vec<Node>>, Problem> {
        let devices = self.matches(&selector.parse()?)?;
        if devices.is_empty() || !self.has_no_relay().await {
            return Ok(None);
        }
        let node = |(answers, LanDevice { about: device, .. })| Node {
            id: device.id,
            name: device.name,
            kind: Kind::Device.into(),
            state: if answers {
                NodeState::Ready
            } else {
                NodeState::Offline
            }
            .into(),
            os: device.platform,
            ..Node::default()
        };
        Ok(Some(
            self.answering(&devices)
                .await
                .into_iter()
                .zip(devices)
                .map(node)
                .collect(),
        ))
    }

    async fn leave(&self) {
        let visited = lock(&self.visited).clone();
        if let Ok(call) = Call::new(CloseBrowser::NAME, Params::new()) {
            let request = JobRequest::new("", call);
            join_all(
                visited
                    .values()
                    .map(|device| self.attempt(device, &request, true)),
            )
            .await;
        }
    }
}
