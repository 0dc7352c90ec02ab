//! A job without a relay: the CLI itself calls each device, once.

use drover_kelpie::client::{Client, Device};
use drover_ops::{
    operations::{Call, browser::secrets},
    selector::Selector,
};
use drover_proto::{
    ErrorCode, ids, names,
    v1::{Job, NodeResult, Outcome, Problem, Report},
};
use futures_util::{StreamExt, future::join_all, stream};
use tokio_util::sync::CancellationToken;

use super::Group;
use crate::{commands::lan::IMPLICIT_SCAN, job::Board, show};

const MAX_AT_ONCE: usize = 64;

pub fn check_options(group: &Group) -> Result<(), Problem> {
    match group.job.needing_relay() {
        Some(flag) => Err(Problem::invalid(format!(
            "{flag} needs a relay; leave it out"
        ))),
        None => Ok(()),
    }
}

pub async fn select(
    lan: &Client,
    selector: &Selector,
    group: &Group,
) -> Result<Vec<Device>, Problem> {
    check_options(group)?;
    // To guess at a label could send the job to a device that was meant to be left out.
    if let Some(label) = selector
        .labels()
        .find(|label| !Client::LABELS.contains(label))
    {
        return Err(Problem::invalid(format!(
            "only the relay knows the label `{label}`; select by name, `kind` or `platform`"
        )));
    }
    let mut devices: Vec<Device> = lan
        .known()?
        .into_iter()
        .filter(|device| selector.names(&device))
        .collect();
    let named = selector.is_covered_by(devices.iter());
    if !named
        || join_all(devices.iter().map(|device| lan.find(device)))
            .await
            .iter()
            .any(Result::is_err)
    {
        devices = lan.discover(IMPLICIT_SCAN).await?;
    }
    let (missing, idle): (Vec<&str>, Vec<&str>) = selector
        .idle_terms(devices.iter())
        .into_iter()
        .partition(|term| names::check_name(term).is_ok());
    devices.retain(|device| {
        selector.matches(&device)
            && group
                .filter
                .passes(&device.id, &device.name, &device.platform)
    });
    if devices.is_empty() {
        return Err(Problem::new(
            ErrorCode::NoMatch,
            format!(
                "no device matches `{:.200}`; `drover discover` lists them",
                group.nodes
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
        group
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

pub async fn run(
    lan: &Client,
    devices: &[Device],
    call: &Call,
    group: &Group,
) -> Result<Board, Problem> {
    if !secrets::wanted(call).is_empty() {
        return Err(Problem::invalid(
            "secrets and saved sign-ins are in the relay's vault, so the LAN has none; nothing \
             was sent",
        ));
    }
    call.encode()?;
    let mut devices: Vec<&Device> = devices.iter().collect();
    if group.job.any {
        let reached = join_all(devices.iter().map(|device| lan.reach(device))).await;
        let first = reached.iter().position(Result::is_ok);
        devices = vec![
            devices[first.ok_or_else(|| {
                Problem::new(
                    ErrorCode::NoMatch,
                    "no match on the LAN is paired and answers; see `drover discover`",
                )
            })?],
        ];
    }
    let interrupted = CancellationToken::new();
    let at_once = group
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
    let mut board = Board::default();
    // No history has this job; its id only keeps its files apart from others'.
    let id = format!("lan-{:.8}", ids::secret());
    board.job = Some(Job {
        id,
        summary: call.summary(),
        nodes: devices.len() as u32,
        ..Job::default()
    });
    for (device, report) in devices.iter().zip(reports) {
        let is_shared = devices
            .iter()
            .filter(|other| other.name == device.name)
            .count()
            > 1;
        let node = if is_shared {
            format!(
                "{}-{:.6}",
                device.name,
                data_encoding::HEXLOWER.encode(&ids::sha256(device.id.as_bytes()))
            )
        } else {
            device.name.clone()
        };
        board.record(NodeResult {
            node_id: device.id.clone(),
            node,
            report: Some(report),
            ..NodeResult::default()
        });
    }
    Ok(board)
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
