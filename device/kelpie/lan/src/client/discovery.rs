//! Finding devices: by mDNS, and by trying the usual ports on loopback.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use drover_kelpie::lan::{PORTS, SERVICE};
use drover_runtime::mdns::Browser;
use futures_util::future::join_all;
use tokio::time::timeout;

use super::Device;

const MAX_DEVICES: usize = 256;

/// Listens for devices until it is dropped.
pub struct Discovery(Browser);

impl Discovery {
    pub fn start() -> anyhow::Result<Self> {
        Ok(Self(Browser::start(SERVICE)?))
    }

    /// A device comes again whenever its record or its addresses change.
    pub async fn next(&self) -> Option<Device> {
        loop {
            let record = self.0.next().await?;
            let device = record
                .field("id")
                .map(|id| Device::new(id, |key| record.field(key), record.addresses()));
            if let Some(device) =
                device.filter(|device| !device.addresses.is_empty() && !device.is_anonymous())
            {
                return Some(device);
            }
        }
    }
}

/// A machine that cannot do mDNS finds nothing by it.
pub async fn scan(time: Duration) -> Vec<Device> {
    let mut found = BTreeMap::new();
    let listening = async {
        let discovery = Discovery::start().ok()?;
        while found.len() < MAX_DEVICES {
            let device = discovery.next().await?;
            found.insert(device.id.clone(), device);
        }
        Some(())
    };
    // The time running out is the usual end, and what was found by then is the answer.
    let _ = timeout(time, listening).await;
    found.into_values().collect()
}

pub async fn probe_loopback() -> Vec<Device> {
    let probes = PORTS.map(|port| Device::at((Ipv4Addr::LOCALHOST, port).into()));
    join_all(probes).await.into_iter().flatten().collect()
}
