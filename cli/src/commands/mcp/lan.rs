//! A model's browsing on the devices that this home is paired with, when no relay can take it.
//!
//! No relay holds the model to its bounds here, so this does. Nobody can approve either, so
//! whatever would wait for a person is refused.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use drover_lan::client::{self as lan, Contact, Device};
use drover_mcp::{Fleet, JobRequest, LanDevices};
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
    v1::{Kind, ModelLimits, Node, NodeResult, NodeState, Outcome, Problem, Report, Sandbox},
};
use drover_render::Board;
use futures_util::future::join_all;

use crate::{
    client::Client,
    commands::{browser::over_lan::board_of, lan::IMPLICIT_SCAN},
    direct::Via,
};

/// Finding the relay unreachable takes seconds, so it is then left alone for this long.
const RELAY_RETRY: Duration = Duration::from_secs(30);

pub struct PairedDevices {
    lan: lan::Client,
    /// This is `None` if there is no relay to prefer.
    relay: Option<Arc<Client>>,
    unreachable_at: tokio::sync::Mutex<Option<Instant>>,
    model: ModelLimits,
    /// The devices on which the model has tabs, by their ids.
    visited: Mutex<BTreeMap<String, Device>>,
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
            lan: lan::Client::new(home),
            relay: relay.filter(|_| via == Via::Auto),
            unreachable_at: tokio::sync::Mutex::default(),
            model,
            visited: Mutex::default(),
        })
    }

    fn visited(&self) -> MutexGuard<'_, BTreeMap<String, Device>> {
        self.visited.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the home is paired with a device, or runs a local browser.
    pub fn has_devices(&self) -> bool {
        self.lan.known().is_ok_and(|devices| !devices.is_empty())
    }

    /// Finds the devices that the selector and the model's bounds match. A label that only the
    /// relay knows matches none, since a guess could reach a device that was meant to be left out.
    fn matches(&self, selector: &Selector) -> Result<Vec<Device>, Problem> {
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
        devices.sort_by_key(|device| !device.is_drover());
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
        devices: &[Device],
    ) -> bool {
        let Some(relay) = &self.relay else {
            return true;
        };
        if !selector.is_covered_by(devices.iter()) {
            return request.any && self.has_no_relay().await;
        }
        if devices.iter().all(|device| device.local.is_some()) || self.has_no_relay().await {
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
        devices: &[Device],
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
            && devices.iter().all(Device::is_drover);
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
            return refuse(
                "secrets and saved sign-ins are in the relay's vault, so the LAN has none",
            );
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
        let problem = match self.lan.reach(device).await {
            Err(problem) if problem.code() == ErrorCode::Offline => problem,
            reached => return reached,
        };
        let found = self.lan.discover(IMPLICIT_SCAN).await?;
        self.lan
            .reach(
                found
                    .iter()
                    .find(|found| found.id == device.id)
                    .ok_or(problem)?,
            )
            .await
    }

    async fn attempt(&self, device: &Device, call: &Call, is_own: bool) -> NodeResult {
        let report = match self.reach(device).await {
            Ok(contact) if is_own => {
                self.visited().insert(device.id.clone(), device.clone());
                self.lan.call(&contact.within(&self.sandbox()), call).await
            }
            Ok(contact) => self.lan.call(&contact, call).await,
            Err(problem) => Report::with_problem(Outcome::Undelivered, problem),
        };
        NodeResult {
            node_id: device.id.clone(),
            node: device.name.clone(),
            report: Some(report),
            ..Default::default()
        }
    }

    async fn answering(&self, devices: &[Device]) -> Vec<bool> {
        join_all(devices.iter().map(|device| self.lan.find(device)))
            .await
            .iter()
            .map(Result::is_ok)
            .collect()
    }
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
        let call = request.plain_call()?;
        let attempts = devices
            .iter()
            .map(|device| self.attempt(device, &call, is_own));
        let mut board = board_of(&request.call, join_all(attempts).await);
        board.closed = true;
        Ok(Some(board))
    }

    async fn nodes(&self, selector: &str) -> Result<Option<Vec<Node>>, Problem> {
        let devices = self.matches(&selector.parse()?)?;
        if devices.is_empty() || !self.has_no_relay().await {
            return Ok(None);
        }
        let node = |(answers, device): (bool, Device)| Node {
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
        let visited = self.visited().clone();
        if let Ok(call) = Call::new(CloseBrowser::NAME, Params::new()) {
            join_all(
                visited
                    .values()
                    .map(|device| self.attempt(device, &call, true)),
            )
            .await;
        }
    }
}
