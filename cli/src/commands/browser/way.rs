//! Through the relay, or over the LAN. The choice is made before anything is sent, and is never
//! gone back on.

use std::path::Path;

use drover_client::Store;
use drover_kelpie::client::{self as lan, Device};
use drover_ops::{operations::Call, selector::Selector};
use drover_proto::{
    ErrorCode,
    v1::{ListNodesRequest, NodeList, Problem},
};

use super::{Group, over_lan};
use crate::{
    client::Client,
    direct::Via,
    job::{self, Board},
    show::{self, Format},
};

pub enum Way {
    /// With the selector to submit.
    Relay(Box<Client>, String),
    Lan(lan::Client, Vec<Device>),
}

impl Way {
    pub async fn choose(home: &Path, group: &Group) -> Result<Self, Problem> {
        let (selector, lan): (Selector, _) = (group.nodes.parse()?, lan::Client::new(home));
        let launched: Vec<Device> = lan
            .locals()
            .into_iter()
            .filter(|local| selector.names(&local))
            .collect();
        let is_local = selector.is_covered_by(launched.iter());
        let why = match group.via {
            Via::Relay => return Self::through_relay(home, group).await,
            Via::Lan => None,
            Via::Auto if is_local => None,
            Via::Auto => match Self::through_relay(home, group).await {
                Err(problem)
                    if [ErrorCode::Unreachable, ErrorCode::NotSignedIn]
                        .contains(&problem.code()) =>
                {
                    check_fallback(home, &selector, &lan, &problem)?;
                    Some(problem)
                }
                // What is named and paired with, but is in no fleet, can only be meant on the LAN.
                Ok(Self::Relay(client, nodes))
                    if selector.is_covered_by(lan.known().unwrap_or_default().iter()) =>
                {
                    match list(&client, &nodes).await {
                        Err(problem) if problem.code() == ErrorCode::NoMatch => Some(problem),
                        _ => return Ok(Self::Relay(client, nodes)),
                    }
                }
                chosen => return chosen,
            },
        };
        let found = match is_local {
            true => over_lan::check_options(group).map(|()| launched),
            false => over_lan::select(&lan, &selector, group).await,
        };
        match (found, why) {
            (Ok(devices), why) => {
                if let Some(why) = why.filter(|why| why.code() == ErrorCode::Unreachable) {
                    show::note(&format!(
                        "The relay cannot be reached ({why}), so this goes over the LAN."
                    ));
                }
                Ok(Self::Lan(lan, devices))
            }
            (Err(problem), Some(why)) => Err(Problem::new(
                why.code(),
                format!("{why}. And on the LAN: {problem}"),
            )),
            (Err(problem), None) => Err(problem),
        }
    }

    pub async fn through_relay(home: &Path, group: &Group) -> Result<Self, Problem> {
        let client = Box::new(Client::new(home)?);
        client.connection().await?;
        if group.filter.is_empty() {
            return Ok(Self::Relay(client, group.nodes.clone()));
        }
        let NodeList { nodes, warnings } =
            list(&client, &format!("{},kind=device", group.nodes)).await?;
        show::warn(&warnings);
        let passing = nodes
            .iter()
            .filter(|node| group.filter.passes(&node.id, &node.name, &node.platform));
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
        match self {
            _ if format.is_json() => {}
            Self::Relay(client, _) => show::note(&format!("Through the relay {}.", client.relay())),
            Self::Lan(..) => show::note("Over the LAN."),
        }
    }

    /// Runs a call without showing anything.
    pub async fn collect(&self, group: &Group, call: Call) -> Result<Board, Problem> {
        match self {
            Self::Relay(client, nodes) => {
                job::collect(
                    client,
                    &group.submission(nodes.clone(), call)?,
                    !group.job.detach,
                )
                .await
            }
            Self::Lan(lan, devices) => over_lan::run(lan, devices, &call, group).await,
        }
    }

    /// Returns the exit code.
    pub async fn attend(&self, group: &Group, call: Call, format: Format) -> anyhow::Result<u8> {
        self.announce(format);
        let manner = group.manner(self, format);
        match self {
            Self::Relay(client, nodes) => {
                job::attend(client, group.submission(nodes.clone(), call)?, manner).await
            }
            Self::Lan(..) => job::present(&self.collect(group, call).await?, &manner),
        }
    }

    pub async fn close(&self) {
        if let Self::Relay(client, _) = self {
            client.close().await;
        }
    }
}

/// A home that has a fleet falls back only for paired devices that are all named. Any other
/// selector would seem to have reached the fleet when it had reached the few devices that are near.
fn check_fallback(
    home: &Path,
    selector: &Selector,
    lan: &lan::Client,
    why: &Problem,
) -> Result<(), Problem> {
    let has_fleet = Client::has_token() || Store::new(home).last_relay()?.is_some();
    if !has_fleet || selector.is_covered_by(lan.known()?.iter()) {
        return Ok(());
    }
    Err(Problem::new(
        why.code(),
        format!("{why}. Nothing was sent; with --via lan it goes to the devices on this LAN"),
    ))
}

async fn list(client: &Client, selector: &str) -> Result<NodeList, Problem> {
    client
        .call(async |rpc| {
            rpc.list_nodes(ListNodesRequest {
                selector: selector.to_owned(),
            })
            .await
        })
        .await
}
