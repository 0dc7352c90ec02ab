//! A device on the LAN, and how it is asked who it is.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use drover_kelpie::lan::DROVER_MODEL;
use drover_ops::selector::Candidate;
use drover_proto::names;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::http;

/// How long a device has to say who it is.
const GREETING_TIMEOUT: Duration = Duration::from_millis(1500);

/// A device, as it describes itself. None of it is proved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub id: String,
    /// Its name, as its owner wrote it.
    pub title: String,
    /// The same, made fit to be a node's name.
    pub name: String,
    pub model: String,
    pub platform: String,
    pub version: String,
    pub addresses: Vec<SocketAddr>,
    /// The folder of a browser that this home launched.
    #[serde(skip)]
    pub local: Option<PathBuf>,
}

impl Device {
    pub(super) fn new(
        id: String,
        field: impl Fn(&str) -> Option<String>,
        addresses: Vec<SocketAddr>,
    ) -> Self {
        let text = |key| format!("{:.120}", field(key).unwrap_or_default());
        let name =
            Some(names::coerce(&text("name"))).filter(|name| names::check_name(name).is_ok());
        let known = ["android", "macos", "linux", "windows"]
            .into_iter()
            .find(|known| known.eq_ignore_ascii_case(&text("platform")));
        Self {
            id: format!("{id:.200}"),
            title: text("name"),
            name: name.unwrap_or_else(|| "device".to_owned()),
            model: text("model"),
            platform: known.unwrap_or("ios").to_owned(),
            version: text("version"),
            addresses,
            local: None,
        }
    }

    pub fn is_drover(&self) -> bool {
        self.model == DROVER_MODEL
    }

    /// The value of one of [`Client::LABELS`](super::Client::LABELS).
    pub fn label(&self, key: &str) -> Option<&str> {
        match key {
            "kind" => Some("device"),
            "platform" => Some(&self.platform),
            _ => None,
        }
    }

    /// Its id is made of its address, since it was not found by mDNS and gave none.
    pub(super) fn is_anonymous(&self) -> bool {
        self.id.starts_with("local:") || self.id.starts_with("direct:")
    }

    /// Whether two descriptions are of one device.
    pub(super) fn is(&self, other: &Self) -> bool {
        let same_place = self
            .addresses
            .iter()
            .any(|address| other.addresses.contains(address));
        self.id == other.id
            || (self.is_anonymous() || other.is_anonymous())
                && same_place
                && self.title == other.title
    }

    /// Whether the device that has answered at one of this one's addresses is this one.
    pub(super) fn answers_as(&self, found: &Self) -> bool {
        if found.is_anonymous() || self.is_anonymous() {
            found.title == self.title
        } else {
            found.id == self.id
        }
    }

    /// Asks whatever listens at the address who it is.
    pub async fn at(address: SocketAddr) -> Option<Self> {
        Some(greet(address).await?.device)
    }
}

/// What a device says of itself to anybody.
pub(super) struct Greeting {
    pub device: Device,
    /// It lets this machine in without a token.
    pub is_open: bool,
}

/// Returns `None` if whatever is at the address does not answer as a device does.
pub(super) async fn greet(address: SocketAddr) -> Option<Greeting> {
    let request = http::post("get-device-info", None, &Value::Null);
    let reply = http::send(address, request, GREETING_TIMEOUT).await.ok()?;
    // Some apps put their description inside `device`.
    let info = match reply.body.get("device") {
        Some(inner) if inner.is_object() && reply.body.get("name").is_none() => inner,
        _ => &reply.body,
    };
    if reply.status != 200 || !info["name"].is_string() {
        return None;
    }
    let field = |key: &str| info[key].as_str().map(str::to_owned);
    let place = if address.ip().is_loopback() {
        "local"
    } else {
        "direct"
    };
    let id = field("id").unwrap_or_else(|| format!("{place}:{address}"));
    Some(Greeting {
        device: Device::new(id, field, vec![address]),
        is_open: reply.body["requiresPairing"] != true,
    })
}

impl Candidate for &Device {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn label(&self, key: &str) -> Option<&str> {
        Device::label(self, key)
    }
}
