//! Where a model's tabs may go, given what the model has read.
//!
//! A browser can carry what a model has read from servers to any site. So from its first reading
//! on, the model's tabs are held to the origins that a person has approved.

use std::collections::BTreeSet;

use drover_ops::operations::Call;
use drover_proto::v1::ModelLimits;
use url::Url;

/// A device takes an empty list of origins for all of them, so this stands for none. The name never
/// resolves.
const NOWHERE: &str = "nowhere.invalid:1";

/// What a model has read, as far as it matters to browsing.
#[derive(Clone, Default)]
pub enum Exposure {
    #[default]
    Nothing,
    Servers {
        approved_origins: BTreeSet<String>,
    },
}

/// The origin that a call tells a tab to load, as `HOST:PORT`. The device refuses whatever else
/// would leave the fence.
fn destination(call: &Call) -> Option<String> {
    let address = match call.operation.name {
        "navigate" | "new-tab" | "download" => call.params.get("url")?,
        "control" => call.params.get("request")?.pointer("/params/url")?,
        _ => return None,
    };
    origin_of(address.as_str()?)
}

/// It is `None` also for a host that a list of origins would take for a pattern, or for several
/// hosts.
fn origin_of(address: &str) -> Option<String> {
    let url = Url::parse(address)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))?;
    let host = url.host_str()?;
    let is_plain = host
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-[]:".contains(c))
        && !host.starts_with('.');
    let port = url.port_or_known_default()?;
    is_plain.then(|| format!("{host}:{port}"))
}

/// Where a model's own tabs may go during one job.
pub(crate) struct Fence {
    /// The list is empty if they may go anywhere.
    pub origins: Vec<String>,
    /// The job's own origin, if nobody has approved it yet. It is among the others all the same.
    pub new_origin: Option<String>,
}

impl Exposure {
    pub(crate) fn fence(&self, model: &ModelLimits, call: &Call) -> Fence {
        match self {
            Self::Servers { approved_origins } if model.origins.is_empty() => {
                let mut origins = approved_origins.clone();
                let new_origin = destination(call).filter(|origin| !origins.contains(origin));
                origins.extend(new_origin.clone());
                if origins.is_empty() {
                    origins.insert(NOWHERE.to_owned());
                }
                Fence {
                    origins: origins.into_iter().collect(),
                    new_origin,
                }
            }
            _ => Fence {
                origins: model.origins.clone(),
                new_origin: None,
            },
        }
    }
}
