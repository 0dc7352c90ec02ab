//! Through the relay, or over the LAN. The choice is made before anything is sent, and is never
//! gone back on.

use std::path::Path;

use drover_client::sign_in::Store;
use drover_ops::{operations::Call, selector::Selector};
use drover_proto::{
    ErrorCode,
    v1::{NodeList, Problem},
};
use drover_render::Board;
use tokio_util::sync::CancellationToken;

use super::{Targets, interrupt, lan_selection, over_lan::Delivery};
use crate::{
    client::Client,
    direct::{
        Via,
        devices::{Devices, LanDevice},
    },
    job,
    show::{self, Format},
};

pub enum Route {
    /// The string is the selector to submit.
    Relay(Box<Client>, String),
    Lan(Box<Devices>, Vec<LanDevice>),
}

impl Route {
    pub async fn choose(home: &Path, targets: &Targets) -> Result<Self, Problem> {
        let selector: Selector = targets.nodes.parse()?;
        if targets.via == Via::Relay {
            return Self::through_relay(home, targets).await;
        }
        let lan = Box::new(Devices::new(home));
        let locals = lan.kelpie.locals().into_iter().map(LanDevice::over_http);
        let launched: Vec<LanDevice> = locals.filter(|local| selector.names(&local)).collect();
        if selector.is_covered_by(launched.iter()) {
            lan_selection::check_options(targets, &launched)?;
            return Ok(Self::Lan(lan, launched));
        }
        if targets.via == Via::Lan {
            let devices = lan_selection::select(&lan, &selector, targets).await?;
            return Ok(Self::Lan(lan, devices));
        }
        let relay_problem = match Self::through_relay(home, targets).await {
            Ok(route) => match route.lacks_paired_devices(&selector, &lan).await {
                Some(problem) => problem,
                None => return Ok(route),
            },
            Err(problem) => {
                check_fallback(home, &selector, &lan, &problem)?;
                problem
            }
        };
        let devices = match lan_selection::select(&lan, &selector, targets).await {
            Ok(devices) => devices,
            // Whoever has only ever used the LAN is not told to sign in.
            Err(problem) if !has_fleet(home)? && !lan.known()?.is_empty() => return Err(problem),
            Err(problem) => {
                let both = format!("{relay_problem}. And on the LAN: {problem}");
                return Err(Problem::new(relay_problem.code(), both));
            }
        };
        if relay_problem.code() == ErrorCode::Unreachable {
            show::note(&format!(
                "The relay cannot be reached ({relay_problem}), so this goes over the LAN."
            ));
        }
        Ok(Self::Lan(lan, devices))
    }

    /// What is named and paired with, but is in no fleet, can only be meant on the LAN. This then
    /// gives the relay's answer.
    async fn lacks_paired_devices(&self, selector: &Selector, lan: &Devices) -> Option<Problem> {
        let Self::Relay(client, nodes) = self else {
            return None;
        };
        // A list of pairings that cannot be read must not keep a job from the fleet.
        if !selector.is_covered_by(lan.known().ok()?.iter()) {
            return None;
        }
        let problem = client.list_nodes(nodes).await.err()?;
        (problem.code() == ErrorCode::NoMatch).then_some(problem)
    }

    pub async fn through_relay(home: &Path, targets: &Targets) -> Result<Self, Problem> {
        let client = Box::new(Client::new(home)?);
        client.connection().await?;
        if targets.filter.is_empty() {
            return Ok(Self::Relay(client, targets.nodes.clone()));
        }
        let NodeList { nodes, warnings } = client
            .list_nodes(&format!("{},kind=device", targets.nodes))
            .await?;
        show::warn(&warnings);
        let passing = nodes
            .iter()
            .filter(|node| targets.filter.passes(&node.id, &node.name, &node.platform));
        match passing
            .map(|node| node.id.as_str())
            .collect::<Vec<_>>()
            .join(",")
        {
            ids if ids.is_empty() => Err(Problem::new(
                ErrorCode::NoMatch,
                "no device is left by --platform, --include and --exclude",
            )),
            ids => Ok(Self::Relay(client, ids)),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Relay(..) => "relay",
            Self::Lan(..) => "lan",
        }
    }

    pub fn announce(&self, format: Format) {
        if matches!(self, Self::Lan(..)) && !format.is_json() {
            show::note("Over the LAN.");
        }
    }

    /// Runs a call without showing anything. It is cancelled at `interrupted`.
    pub async fn collect(
        &self,
        targets: &Targets,
        call: Call,
        interrupted: &CancellationToken,
    ) -> Result<Board, Problem> {
        match self {
            Self::Relay(client, nodes) => {
                targets
                    .collect(client, nodes.clone(), call, interrupted)
                    .await
            }
            Self::Lan(lan, devices) => {
                let preparing = Delivery::prepare(lan, devices, &call, targets);
                let Some(delivery) = interrupted.run_until_cancelled(preparing).await else {
                    let why = "interrupted before it was sent";
                    return Err(Problem::new(ErrorCode::Interrupted, why));
                };
                delivery?.collect(lan, call, targets, interrupted).await
            }
        }
    }

    /// Returns the exit code.
    pub async fn run(&self, targets: &Targets, call: Call, format: Format) -> anyhow::Result<u8> {
        self.announce(format);
        let output = targets.output(self, format);
        match self {
            Self::Relay(client, nodes) => {
                job::run(client, targets.submission(nodes.clone(), call)?, output).await
            }
            Self::Lan(lan, devices) => {
                let delivery = Delivery::prepare(lan, devices, &call, targets).await?;
                if let Some((client, selector)) = delivery.as_one_job() {
                    return job::run(client, targets.submission(selector, call)?, output).await;
                }
                let interrupted = CancellationToken::new();
                let collecting =
                    async { Ok(delivery.collect(lan, call, targets, &interrupted).await?) };
                let board = interrupt::guard(&interrupted, collecting).await?;
                lan.close().await;
                job::present(&board, &output)
            }
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Relay(client, _) => client.close().await,
            Self::Lan(lan, _) => lan.close().await,
        }
    }
}

fn has_fleet(home: &Path) -> Result<bool, Problem> {
    Ok(Client::has_token() || Store::new(home).last_relay()?.is_some())
}

/// A home that has a fleet falls back only for paired devices that are all named. Any other
/// selector would seem to have reached the fleet when it had reached the few devices that are near.
fn check_fallback(
    home: &Path,
    selector: &Selector,
    lan: &Devices,
    relay_problem: &Problem,
) -> Result<(), Problem> {
    if ![ErrorCode::Unreachable, ErrorCode::NotSignedIn].contains(&relay_problem.code()) {
        return Err(relay_problem.clone());
    }
    if !has_fleet(home)? || selector.is_covered_by(lan.known()?.iter()) {
        return Ok(());
    }
    Err(Problem::new(
        relay_problem.code(),
        format!(
            "{relay_problem}. Nothing was sent; with --via lan it goes to the devices on this LAN"
        ),
    ))
}
