//! Which devices on the LAN a selector means.

use drover_lan::client::{Client, Device};
use drover_ops::selector::Selector;
use drover_proto::{ErrorCode, names, v1::Problem};
use futures_util::future::join_all;

use super::Targets;
use crate::{
    direct::{
        devices::{Devices, LanDevice},
        finding::IMPLICIT_SCAN,
    },
    show,
};

/// Kelpie's protocol has no jobs, and so cannot honour some of the flags.
pub(super) fn check_options(targets: &Targets, devices: &[LanDevice]) -> Result<(), Problem> {
    match targets.job.needing_relay() {
        Some(flag) if devices.iter().any(|device| device.pinned.is_none()) => {
            Err(Problem::invalid(format!(
                "{flag} needs a relay, or Drover devices whose keys `drover pair` has pinned; leave it out"
            )))
        }
        _ => Ok(()),
    }
}

pub(super) async fn select(
    lan: &Devices,
    selector: &Selector,
    targets: &Targets,
) -> Result<Vec<LanDevice>, Problem> {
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
    let passes = |about: &Device| {
        targets
            .filter
            .passes(&about.id, &about.name, &about.platform)
    };
    devices.retain(|device| selector.matches(&device) && passes(&device.about));
    if devices.is_empty() {
        return Err(Problem::new(
            ErrorCode::NoMatch,
            format!(
                "no device matches `{:.200}`; `drover discover` lists them",
                targets.nodes
            ),
        ));
    }
    lan.pin_earlier(&mut devices).await;
    // Nothing on the LAN lists every device, so one that is named and not found may only be asleep.
    // With no address it ends as `undelivered`.
    let missing = missing.into_iter().map(|name| Device {
        id: name.into(),
        name: name.into(),
        ..Device::default()
    });
    devices.extend(missing.filter(passes).map(LanDevice::over_http));
    check_options(targets, &devices)?;
    show::warn(
        &idle
            .iter()
            .map(|term| format!("`{term}` fits no device on the LAN"))
            .collect::<Vec<_>>(),
    );
    Ok(devices)
}

/// A scan takes seconds, so it is left out if every device is named, and is pinned or answers where
/// it last did. This home's own relay looks for a pinned device that has moved.
async fn candidates(lan: &Devices, selector: &Selector) -> Result<Vec<LanDevice>, Problem> {
    let mut named = lan.known()?;
    named.retain(|device| selector.names(&device));
    if selector.is_covered_by(named.iter()) {
        let over_http = named.iter().filter(|device| device.pinned.is_none());
        let presences = join_all(over_http.map(|device| lan.probe(device))).await;
        if presences.iter().all(Result::is_ok) {
            return Ok(named);
        }
    }
    // A pinned device tells its present name when it links.
    let pinned: Vec<_> = lan.pinned()?.into_iter().flat_map(|it| it.pinned).collect();
    if !pinned.is_empty() {
        lan.link(&pinned, true).await?;
    }
    lan.discover(IMPLICIT_SCAN).await
}
