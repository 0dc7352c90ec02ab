//! A call to devices on the LAN. The pinned ones get one job, through this home's own relay, and
//! the others are called over HTTP.

use std::sync::Arc;

use drover_lan::client::Device;
use drover_ops::operations::{Call, browser::secrets};
use drover_proto::{
    ErrorCode, ids,
    v1::{Empty, Job, NodeResult, Outcome, Problem, Report},
};
use drover_render::Board;
use tokio_util::sync::CancellationToken;

use super::{Targets, over_http};
use crate::{
    client::Client,
    direct::devices::{Devices, LanDevice},
    job::{self, Source},
};

/// How each of the selected devices is to get a call.
#[derive(Default)]
pub(super) struct Delivery<'a> {
    /// This home's own relay, and the pinned devices that it is to call.
    job: Option<(Arc<Client>, Vec<&'a Device>)>,
    over_http: Vec<&'a Device>,
    /// The results of Drover's devices that cannot be reached.
    undelivered: Vec<NodeResult>,
}

impl<'a> Delivery<'a> {
    /// Links the pinned devices. The call is not sent yet.
    pub(super) async fn prepare(
        lan: &Devices,
        devices: &'a [LanDevice],
        call: &Call,
        targets: &Targets,
    ) -> Result<Self, Problem> {
        call.encode()?;
        let mut delivery = Self::link(lan, devices, targets).await?;
        delivery.check_secrets(call).await?;
        if targets.job.any {
            delivery.undelivered.clear();
            delivery.over_http = match delivery.job {
                Some(_) => Vec::new(),
                None => vec![over_http::first_reachable(&lan.kelpie, &delivery.over_http).await?],
            };
        }
        Ok(delivery)
    }

    async fn link(
        lan: &Devices,
        devices: &'a [LanDevice],
        targets: &Targets,
    ) -> Result<Self, Problem> {
        let (pinned, others): (Vec<&LanDevice>, Vec<&LanDevice>) =
            devices.iter().partition(|device| device.pinned.is_some());
        let mut delivery = Self::default();
        for device in others {
            match device.why_unpinned.clone() {
                Some(problem) => delivery.give_up_on(&device.about, problem),
                None => delivery.over_http.push(&device.about),
            }
        }
        if pinned.is_empty() {
            return Ok(delivery);
        }
        let pairings: Vec<_> = pinned.iter().flat_map(|it| it.pinned.clone()).collect();
        let mut links = lan.link(&pairings, targets.job.any).await?;
        let mut in_job = Vec::new();
        for LanDevice { about, .. } in pinned {
            match links.problems.remove(&about.name) {
                None => in_job.push(about),
                // The flag is to hold for a device that is away too, so that is left to the relay.
                // It knows only those that have linked before.
                Some(problem) if targets.job.needing_relay().is_some() => {
                    if links.client.list_nodes(&about.name).await.is_err() {
                        let why = format!("{}: {problem}; nothing was sent", about.name);
                        return Err(Problem::new(problem.code(), why));
                    }
                    in_job.push(about);
                }
                Some(problem) => delivery.give_up_on(about, problem),
            }
        }
        if !in_job.is_empty() {
            delivery.job = Some((links.client, in_job));
        }
        Ok(delivery)
    }

    fn give_up_on(&mut self, device: &Device, problem: Problem) {
        let report = Report::with_problem(Outcome::Undelivered, problem);
        self.undelivered.push(result_of(device, report));
    }

    /// Only this home's own vault is at hand, and only a job can use it.
    async fn check_secrets(&self, call: &Call) -> Result<(), Problem> {
        let mut missing = secrets::named_secrets(call);
        if missing.is_empty() {
            return Ok(());
        }
        if !self.over_http.is_empty() {
            return Err(Problem::invalid(
                "on the LAN only a device whose key is pinned is given secrets; nothing was sent",
            ));
        }
        let Some((client, _)) = &self.job else {
            return Ok(());
        };
        let kept = client
            .call(async |rpc| rpc.list_secrets(Empty {}).await)
            .await?;
        missing.retain(|name, _| kept.secrets.iter().all(|secret| secret.name != *name));
        match missing.keys().next() {
            Some(name) => Err(Problem::invalid(format!(
                "the LAN has none of the fleet's secrets, so nothing was sent; `drover secret set \
                 {name} --nodes SEL --via lan` keeps one on this computer"
            ))),
            None => Ok(()),
        }
    }

    /// The relay and the selector, if one job is all that it takes.
    pub(super) fn as_one_job(&self) -> Option<(&Client, String)> {
        let (client, devices) = self.job.as_ref()?;
        let is_all = self.over_http.is_empty() && self.undelivered.is_empty();
        is_all.then(|| (&**client, selector_of(devices)))
    }

    /// Sends the call, and gathers the results of both ways.
    pub(super) async fn collect(
        self,
        lan: &Devices,
        call: Call,
        targets: &Targets,
        interrupted: &CancellationToken,
    ) -> Result<Board, Problem> {
        if let Some((client, selector)) = self.as_one_job() {
            return targets.collect(client, selector, call, interrupted).await;
        }
        let source = match &self.job {
            Some((_, devices)) => Some(targets.submission(selector_of(devices), call.clone())?),
            None => None,
        };
        let results = self.send(lan, &call, source, targets, interrupted).await;
        Ok(board_of(&call, results))
    }

    async fn send(
        &self,
        lan: &Devices,
        call: &Call,
        source: Option<Source>,
        targets: &Targets,
        interrupted: &CancellationToken,
    ) -> Vec<NodeResult> {
        let in_job = self.job.iter().flat_map(|(_, devices)| devices);
        let mut names: Vec<&str> = in_job.chain(&self.over_http).map(|it| &*it.name).collect();
        names.extend(self.undelivered.iter().map(|result| &*result.node));
        let concurrency = targets.job.concurrency;
        let by_job = async {
            match (&self.job, &source) {
                (Some((client, devices)), Some(source)) => {
                    job_results(client, source, devices, interrupted).await
                }
                _ => Vec::new(),
            }
        };
        let by_http = over_http::run(
            &lan.kelpie,
            &self.over_http,
            &names,
            call,
            concurrency,
            interrupted,
        );
        // A limit holds for both ways together.
        let (by_job, by_http) = match concurrency {
            Some(_) => (by_job.await, by_http.await),
            None => tokio::join!(by_job, by_http),
        };
        [by_job, by_http, self.undelivered.clone()].concat()
    }
}

fn selector_of(devices: &[&Device]) -> String {
    let names: Vec<&str> = devices.iter().map(|device| &*device.name).collect();
    names.join(",")
}

/// Every device gets a result, whatever becomes of the job, since other devices may have had the
/// call by then.
async fn job_results(
    client: &Client,
    source: &Source,
    devices: &[&Device],
    interrupted: &CancellationToken,
) -> Vec<NodeResult> {
    let (board, ended) = job::collect_or_cancel(client, source, true, interrupted).await;
    let unsettled = match ended {
        Ok(()) => Report::uncertain(
            "sent",
            ErrorCode::NoMatch,
            "it was renamed meanwhile; `drover jobs --via lan` has what became of the call",
        ),
        Err(problem) if board.job.is_none() && problem.code() != ErrorCode::Unreachable => {
            Report::with_problem(Outcome::Refused, problem)
        }
        Err(problem) => Report::uncertain("sent", problem.code(), problem.message),
    };
    let result = |device: &&Device| {
        let settled = board
            .unsorted()
            .filter(|result| result.node == device.name)
            .find_map(|result| result.report.clone())
            .filter(|report| report.outcome().is_settled());
        result_of(device, settled.unwrap_or_else(|| unsettled.clone()))
    };
    devices.iter().map(result).collect()
}

pub fn result_of(device: &Device, report: Report) -> NodeResult {
    NodeResult {
        node_id: device.id.clone(),
        node: device.name.clone(),
        report: Some(report),
        ..NodeResult::default()
    }
}

/// Makes the results of a call over the LAN look like those of a job.
pub fn board_of(call: &Call, results: Vec<NodeResult>) -> Board {
    let mut board = Board::default();
    board.job = Some(Job {
        // No history has this job; its id only keeps its files apart from others'.
        id: format!("lan-{:.8}", ids::secret()),
        summary: call.summary(),
        nodes: results.len() as u32,
        ..Job::default()
    });
    for result in results {
        board.record(result);
    }
    board
}
