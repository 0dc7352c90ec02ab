//! The device's mDNS record. The library announces again whenever the machine's addresses change.

use std::{sync::Arc, time::Duration};

use drover_node::Desk;
use mdns_sd::{IfKind, ServiceDaemon, ServiceInfo};

use super::State;
use crate::SERVICE;

pub const MODEL: &str = "Drover";
/// The size of the device's window.
const SCREEN: (&str, &str) = ("1280", "900");
const GOODBYE: Duration = Duration::from_millis(500);

pub struct Advert {
    state: Arc<State>,
    daemon: Option<ServiceDaemon>,
    /// The name that is advertised, and the record's full name.
    current: Option<(String, String)>,
}

/// A name of its own, so that it cannot clash with the machine's own responder.
fn advertised_host(state: &State) -> String {
    format!("drover-{:.8}", state.id)
}

/// What a client may call this device in a `Host` header, besides an address.
pub(super) fn host_names(state: &State) -> Vec<String> {
    let machine = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    vec![machine.split('.').next().unwrap_or_default().to_owned(), machine, advertised_host(state)]
}

impl Advert {
    pub(super) fn new(state: &Arc<State>) -> Self {
        let starting = || {
            let daemon = ServiceDaemon::new()?;
            daemon.disable_interface(IfKind::LoopbackV4)?;
            if state.address.is_ipv4() {
                daemon.disable_interface(IfKind::IPv6)?;
            }
            mdns_sd::Result::Ok(daemon)
        };
        let daemon = (!state.address.ip().is_loopback()).then(starting).and_then(|started| {
            started
                .inspect_err(|error| tracing::warn!("cannot advertise the device ({error}); pair by its address"))
                .ok()
        });
        Self { state: state.clone(), daemon, current: None }
    }

    /// Advertises the device under the name that it now has.
    pub fn follow(&mut self, desk: &Desk) {
        let (Some(daemon), name) = (&self.daemon, desk.name()) else { return };
        if self.current.as_ref().is_some_and(|(current, _)| *current == name) {
            return;
        }
        if let Some((_, record)) = self.current.take() {
            drop(daemon.unregister(&record));
        }
        let registered = self.record(&name).and_then(|record| {
            let full_name = record.get_fullname().to_owned();
            daemon.register(record).map(|()| full_name)
        });
        let full_name = registered.inspect_err(|error| tracing::warn!("cannot advertise the device: {error}"));
        self.current = Some((name, full_name.unwrap_or_default()));
    }

    fn record(&self, name: &str) -> mdns_sd::Result<ServiceInfo> {
        let State { id, address, windowed, .. } = &*self.state;
        let (port, host) = (address.port().to_string(), format!("{}.local.", advertised_host(&self.state)));
        let fields = [
            ("id", id.as_str()),
            ("name", name),
            ("model", MODEL),
            ("platform", std::env::consts::OS),
            ("width", SCREEN.0),
            ("height", SCREEN.1),
            ("port", &port),
            ("version", env!("CARGO_PKG_VERSION")),
            ("engine", "chromium"),
            ("runtime_mode", if *windowed { "gui" } else { "headless" }),
        ];
        match address.ip() {
            any if any.is_unspecified() => {
                Ok(ServiceInfo::new(SERVICE, name, &host, (), address.port(), &fields[..])?.enable_addr_auto())
            }
            one => ServiceInfo::new(SERVICE, name, &host, one, address.port(), &fields[..]),
        }
    }
}

/// Shutting down says goodbye for the record.
impl Drop for Advert {
    fn drop(&mut self) {
        if let Some(Ok(ended)) = self.daemon.as_ref().map(ServiceDaemon::shutdown) {
            drop(ended.recv_timeout(GOODBYE));
        }
    }
}
