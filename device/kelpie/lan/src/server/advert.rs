//! The device's mDNS record.

use std::sync::Arc;

use drover_kelpie::lan::{DROVER_MODEL, SERVICE};
use drover_runtime::{NodeHandle, mdns};

use super::state::State;

/// The size of the device's window.
const SCREEN: (&str, &str) = ("1280", "900");

pub struct Advert {
    state: Arc<State>,
    record: mdns::Advert,
}

fn advertised_host(state: &State) -> String {
    format!("drover-{:.8}", state.id)
}

/// What a client may call this device in a `Host` header, besides an address.
pub(super) fn host_names(state: &State) -> Vec<String> {
    let machine = nix::unistd::gethostname()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase();
    vec![
        machine.split('.').next().unwrap_or_default().to_owned(),
        machine,
        advertised_host(state),
    ]
}

impl Advert {
    pub(super) fn new(state: &Arc<State>) -> Self {
        Self {
            state: state.clone(),
            record: mdns::Advert::new(SERVICE, &advertised_host(state), state.address),
        }
    }

    /// Advertises the device under the name that it now has.
    pub fn follow(&mut self, node: &NodeHandle) {
        let State {
            id,
            address,
            windowed,
            ..
        } = &*self.state;
        let name = node.name();
        let port = address.port().to_string();
        let fields = [
            ("id", id.as_str()),
            ("name", &name),
            ("model", DROVER_MODEL),
            ("platform", std::env::consts::OS),
            ("width", SCREEN.0),
            ("height", SCREEN.1),
            ("port", &port),
            ("version", env!("CARGO_PKG_VERSION")),
            ("engine", "chromium"),
            ("runtime_mode", if *windowed { "gui" } else { "headless" }),
        ];
        self.record.announce(&name, &fields);
    }
}
