//! A job without a relay: the CLI itself calls each device, once.

use drover_lan::client::{Client, Device};
use drover_ops::{
    operations::{Call, browser::secrets},
    selector::Selector,
};
use drover_proto::{
    ErrorCode, ids, names,
    v1::{Job, NodeResult, Outcome, Problem, Report},
};
use drover_render::Board;
use futures_util::{StreamExt, future::join_all, stream};
use tokio_util::sync::CancellationToken;

use super::Targets;
use crate::{commands::lan::IMPLICIT_SCAN, show};

const MAX_AT_ONCE: usize = 64;

pub(super) fn check_options(targets: &Targets) -> Result<(), Problem> {
    match targets.job.needing_relay() {
        Some(flag) => Err(Problem::invalid(format!(
            "{flag} needs a relay; leave it out"
        ))),
        None => Ok(()),
    }
}

pub(super) async fn select(
    lan: &Client,
    selector: &Selector,
    targets: &Targets,
) -> Result<Vec<Device>, Problem> {
    check_options(targets)?;
    // To guess at a label could send the job to a device that was meant to be left out.
    if let Some(label) = selector
        .labels()
        .find(|label| !Client::LABELS.contains(label))
    {
        return Err(Problem::invalid(format!(
            "only the relay knows the label `{label}`; select by name, `kind` or `platform`"
        )));
    }
    let mut devices = candidates(lan, selector).await?;
    let (missing, idle): (Vec<&str>, Vec<&str>) = selector
        .idle_terms(devices.iter())
        .into_iter()
        .partition(|term| names::check_name(term).is_ok());
    devices.retain(|device| {
        selector.matches(&device)
            && targets
                .filter
                .passes(&device.id, &device.name, &device.platform)
    });
    if devices.is_empty() {
        return Err(Problem::new(
            ErrorCode::NoMatch,
            format!(
                "no device matches `{:.200}`; `drover discover` lists them",
                targets.nodes
            ),
        ));
    }
    // Nothing on the LAN lists every device, so one that is named and not found may only be asleep.
    // With no address it ends as `undelivered`.
    let missing = missing.into_iter().map(|name| Device {
        id: name.into(),
        name: name.into(),
        ..Device::default()
    });
    devices.extend(missing.filter(|device| {
        targets
            .filter
            .passes(&device.id, &device.name, &device.platform)
    }));
    show::warn(
        &idle
            .iter()
            .map(|term| format!("`{term}` fits no device on the LAN"))
            .collect::<Vec<_>>(),
    );
    Ok(devices)
}

/// A scan takes seconds, so it is left out if every device is named and answers where it last did.
async fn candidates(lan: &Client, selector: &Selector) -> Result<Vec<Device>, Problem> {
    let mut named = lan.known()?;
    named.retain(|device| selector.names(&device));
    if selector.is_covered_by(named.iter()) {
        let contacts = join_all(named.iter().map(|device| lan.find(device))).await;
        if contacts.iter().all(Result::is_ok) {
            return Ok(named);
        }
    }
    lan.discover(IMPLICIT_SCAN).await
}

pub(super) async fn run(
    lan: &Client,
    devices: &[Device],
    call: &Call,
    targets: &Targets,
) -> Result<Board, Problem> {
    if !secrets::named_secrets(call).is_empty() {
        return Err(Problem::invalid(
            "secrets and saved sign-ins are in the relay's vault, so the LAN has none; nothing \
             was sent",
        ));
    }
    call.encode()?;
    let mut devices: Vec<&Device> = devices.iter().collect();
    if targets.job.any {
        devices = vec![first_reachable(lan, &devices).await?];
    }
    let interrupted = CancellationToken::new();
    let at_once = targets
        .job
        .concurrency
        .map_or(MAX_AT_ONCE, |limit| limit as usize);
    let mut reports = stream::iter(&devices)
        .map(|device| attempt(lan, device, call, &interrupted))
        .buffered(at_once)
        .collect::<Vec<_>>();
    let reports = tokio::select! {
        reports = &mut reports => reports,
        Ok(()) = tokio::signal::ctrl_c() => {
            interrupted.cancel();
            reports.await
        }
    };
    let results = devices
        .iter()
        .zip(reports)
        .map(|(device, report)| NodeResult {
            node_id: device.id.clone(),
            node: distinct_name(device, &devices),
            report: Some(report),
            ..NodeResult::default()
        });
    Ok(board_of(call, results.collect()))
}

async fn first_reachable<'a>(lan: &Client, devices: &[&'a Device]) -> Result<&'a Device, Problem> {
    let contacts = join_all(devices.iter().map(|device| lan.reach(device))).await;
    match contacts.iter().position(Result::is_ok) {
        Some(index) => Ok(devices[index]),
        None => Err(Problem::new(
            ErrorCode::NoMatch,
            "no match on the LAN is paired and answers; see `drover discover`",
        )),
    }
}

/// Nothing on the LAN keeps names unique, so a name that is shared gets a suffix from the device's
/// id.
fn distinct_name(device: &Device, all: &[&Device]) -> String {
    if all.iter().filter(|other| other.name == device.name).count() == 1 {
        return device.name.clone();
    }
    let digest = data_encoding::HEXLOWER.encode(&ids::sha256(device.id.as_bytes()));
    format!("{}-{digest:.6}", device.name)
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

async fn attempt(
    lan: &Client,
    device: &Device,
    call: &Call,
    interrupted: &CancellationToken,
) -> Report {
    if device.local.is_some() && device.addresses.is_empty() {
        let why = format!(
            "it is not running; `drover local launch {}` starts it",
            device.name
        );
        return Report::because(Outcome::Undelivered, ErrorCode::Offline, why);
    }
    let contact = match interrupted.run_until_cancelled(lan.reach(device)).await {
        Some(Ok(contact)) => contact,
        Some(Err(problem)) => return Report::with_problem(Outcome::Undelivered, problem),
        None => {
            return Report::because(
                Outcome::Skipped,
                ErrorCode::Cancelled,
                "interrupted before it was sent",
            );
        }
    };
    match interrupted
        .run_until_cancelled(lan.call(&contact, call))
        .await
    {
        // Whether or not this home still had a token for it, nothing was tried.
        Some(report)
            if report
                .error
                .as_ref()
                .is_some_and(|error| error.code() == ErrorCode::NeedsPairing) =>
        {
            Report {
                outcome: Outcome::Undelivered.into(),
                ..report
            }
        }
        Some(report) => report,
        None if call.mutates() => Report::uncertain(
            "sent",
            ErrorCode::Interrupted,
            "interrupted after it was sent; the device goes on with it",
        ),
        None => Report::because(
            Outcome::Cancelled,
            ErrorCode::Interrupted,
            "interrupted before it answered",
        ),
    }
}
