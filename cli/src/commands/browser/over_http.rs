//! A call by Kelpie's protocol, which has no relay: the CLI itself calls each device, once.

use drover_lan::client::{Client, Device};
use drover_ops::operations::Call;
use drover_proto::{
    ErrorCode, ids,
    v1::{NodeResult, Outcome, Problem, Report},
};
use futures_util::{StreamExt, future::join_all, stream};
use tokio_util::sync::CancellationToken;

const MAX_AT_ONCE: usize = 64;

/// `names` are those of all the devices in the job, whichever way they are called.
pub(super) async fn run(
    lan: &Client,
    devices: &[&Device],
    names: &[&str],
    call: &Call,
    concurrency: Option<u32>,
    interrupted: &CancellationToken,
) -> Vec<NodeResult> {
    let at_once = concurrency.map_or(MAX_AT_ONCE, |limit| limit as usize);
    stream::iter(devices)
        .map(async |device| NodeResult {
            node_id: device.id.clone(),
            node: distinct_name(device, names),
            report: Some(attempt(lan, device, call, interrupted).await),
            ..NodeResult::default()
        })
        .buffered(at_once)
        .collect()
        .await
}

pub(super) async fn first_reachable<'a>(
    lan: &Client,
    devices: &[&'a Device],
) -> Result<&'a Device, Problem> {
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
fn distinct_name(device: &Device, names: &[&str]) -> String {
    if names.iter().filter(|name| **name == device.name).count() == 1 {
        return device.name.clone();
    }
    let digest = data_encoding::HEXLOWER.encode(&ids::sha256(device.id.as_bytes()));
    format!("{}-{digest:.6}", device.name)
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
