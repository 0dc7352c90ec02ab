//! Finding devices: by mDNS, and by trying the usual ports on loopback.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use futures_util::future::join_all;
use mdns_sd::{Receiver, ResolvedService, ScopedIp, ServiceDaemon, ServiceEvent};
use tokio::time::timeout;

use super::Device;
use crate::{DEFAULT_PORT, PORTS, SERVICE};

const MAX_DEVICES: usize = 256;
const MAX_ADDRESSES: usize = 16;

/// Listens for devices until it is dropped.
pub struct Sightings {
    daemon: ServiceDaemon,
    events: Receiver<ServiceEvent>,
}

impl Sightings {
    pub fn start() -> mdns_sd::Result<Self> {
        let daemon = ServiceDaemon::new()?;
        Ok(Self { events: daemon.browse(SERVICE)?, daemon })
    }

    /// A device comes again whenever its record or its addresses change.
    pub async fn next(&self) -> Option<Device> {
        loop {
            if let ServiceEvent::ServiceResolved(service) = self.events.recv_async().await.ok()?
                && let Some(device) = describe(&service)
            {
                return Some(device);
            }
        }
    }
}

impl Drop for Sightings {
    fn drop(&mut self) {
        drop(self.daemon.shutdown());
    }
}

fn describe(service: &ResolvedService) -> Option<Device> {
    let field = |key: &str| {
        let instance = (key == "name").then(|| mdns_sd::instance_name_unescaped(&service.fullname));
        service.get_property_val_str(key).filter(|text| !text.is_empty()).map(str::to_owned).or(instance)
    };
    let port = field("port").and_then(|port| port.parse().ok()).unwrap_or(service.port);
    let address = |ip: &ScopedIp| match ip {
        ScopedIp::V6(v6) => std::net::SocketAddrV6::new(*v6.addr(), port, 0, v6.scope_id().index).into(),
        v4 => SocketAddr::new(v4.to_ip_addr(), port),
    };
    // A record from the network has no business pointing at this machine's loopback.
    let mut addresses: Vec<SocketAddr> = service
        .addresses
        .iter()
        .map(address)
        .filter(|it| !it.ip().is_loopback() && !it.ip().is_unspecified())
        .collect();
    addresses.sort();
    addresses.truncate(MAX_ADDRESSES);
    Some(Device::new(field("id")?, field, addresses))
        .filter(|device| !device.addresses.is_empty() && !device.is_anonymous())
}

/// A machine that cannot do mDNS finds nothing by it.
pub async fn scan(time: Duration) -> Vec<Device> {
    let mut found = BTreeMap::new();
    let listening = async {
        let sightings = Sightings::start().ok()?;
        while found.len() < MAX_DEVICES {
            let device = sightings.next().await?;
            found.insert(device.id.clone(), device);
        }
        Some(())
    };
    let _ = timeout(time, listening).await;
    found.into_values().collect()
}

pub async fn probe_loopback() -> Vec<Device> {
    let probes = (DEFAULT_PORT..DEFAULT_PORT + PORTS).map(|port| Device::at((Ipv4Addr::LOCALHOST, port).into()));
    join_all(probes).await.into_iter().flatten().collect()
}
