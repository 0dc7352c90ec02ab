//! Announcing a node by mDNS, and listening for others.

use std::{
    net::{SocketAddr, SocketAddrV6},
    time::Duration,
};

use mdns_sd::{
    IfKind, Receiver, ResolvedService, ScopedIp, ServiceDaemon, ServiceEvent, ServiceInfo,
};

const GOODBYE_WAIT: Duration = Duration::from_millis(500);
const MAX_ADDRESSES: usize = 16;

/// One node's record. The library announces it again whenever the machine's addresses change.
pub struct Advert {
    service: &'static str,
    host: String,
    address: SocketAddr,
    daemon: Option<ServiceDaemon>,
    /// The name that is advertised, and the record's full name if it could be registered.
    current: Option<(String, Option<String>)>,
}

impl Advert {
    /// `host` should be a name of the node's own, so that it cannot clash with the machine's
    /// responder. What listens on loopback is not advertised.
    pub fn new(service: &'static str, host: &str, address: SocketAddr) -> Self {
        let daemon = if address.ip().is_loopback() {
            None
        } else {
            start_daemon(address).inspect_err(warn_unadvertised).ok()
        };
        Self {
            service,
            host: format!("{host}.local."),
            address,
            daemon,
            current: None,
        }
    }

    /// Does nothing unless the name is new.
    pub fn announce(&mut self, name: &str, fields: &[(&str, &str)]) {
        let Some(daemon) = &self.daemon else { return };
        if self
            .current
            .as_ref()
            .is_some_and(|(current, _)| current == name)
        {
            return;
        }
        if let Some((_, Some(record))) = self.current.take()
            && let Err(error) = daemon.unregister(&record)
        {
            tracing::debug!("the record under the old name is left to expire: {error}");
        }
        let registered = self.register(daemon, name, fields);
        self.current = Some((
            name.to_owned(),
            registered.inspect_err(warn_unadvertised).ok(),
        ));
    }

    /// Returns the record's full name.
    fn register(
        &self,
        daemon: &ServiceDaemon,
        name: &str,
        fields: &[(&str, &str)],
    ) -> mdns_sd::Result<String> {
        let ip = self.address.ip();
        let port = self.address.port();
        let record = if ip.is_unspecified() {
            ServiceInfo::new(self.service, name, &self.host, (), port, fields)?.enable_addr_auto()
        } else {
            ServiceInfo::new(self.service, name, &self.host, ip, port, fields)?
        };
        let full_name = record.get_fullname().to_owned();
        daemon.register(record)?;
        Ok(full_name)
    }
}

fn start_daemon(address: SocketAddr) -> mdns_sd::Result<ServiceDaemon> {
    let daemon = ServiceDaemon::new()?;
    daemon.disable_interface(IfKind::LoopbackV4)?;
    if address.is_ipv4() {
        daemon.disable_interface(IfKind::IPv6)?;
    }
    Ok(daemon)
}

fn warn_unadvertised(error: &mdns_sd::Error) {
    tracing::warn!("cannot advertise this node ({error}); pair by its address");
}

/// Shutting down says goodbye for the record.
impl Drop for Advert {
    fn drop(&mut self) {
        if let Some(Ok(ended)) = self.daemon.as_ref().map(ServiceDaemon::shutdown) {
            // If the goodbye is not sent in time, the record expires by itself.
            let _ = ended.recv_timeout(GOODBYE_WAIT);
        }
    }
}

/// Listens for records until it is dropped.
pub struct Browser {
    daemon: ServiceDaemon,
    events: Receiver<ServiceEvent>,
}

pub struct Record(Box<ResolvedService>);

impl Browser {
    pub fn start(service: &str) -> mdns_sd::Result<Self> {
        let daemon = ServiceDaemon::new()?;
        Ok(Self {
            events: daemon.browse(service)?,
            daemon,
        })
    }

    /// A record comes again whenever it or its addresses change.
    pub async fn next(&self) -> Option<Record> {
        loop {
            if let ServiceEvent::ServiceResolved(service) = self.events.recv_async().await.ok()? {
                return Some(Record(service));
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This fails only if the daemon's thread has ended already.
        let _ = self.daemon.shutdown();
    }
}

impl Record {
    /// Without a `name` field, the name is the record's own.
    pub fn field(&self, key: &str) -> Option<String> {
        let instance = (key == "name").then(|| mdns_sd::instance_name_unescaped(&self.0.fullname));
        self.0
            .get_property_val_str(key)
            .filter(|text| !text.is_empty())
            .map(str::to_owned)
            .or(instance)
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        let port = self
            .field("port")
            .and_then(|port| port.parse().ok())
            .unwrap_or(self.0.port);
        let address = |ip: &ScopedIp| match ip {
            ScopedIp::V6(v6) => SocketAddrV6::new(*v6.addr(), port, 0, v6.scope_id().index).into(),
            v4 => SocketAddr::new(v4.to_ip_addr(), port),
        };
        // A record from the network has no business pointing at this machine's loopback.
        let is_remote =
            |address: &SocketAddr| !address.ip().is_loopback() && !address.ip().is_unspecified();
        let mut addresses: Vec<SocketAddr> = self
            .0
            .addresses
            .iter()
            .map(address)
            .filter(is_remote)
            .collect();
        addresses.sort();
        addresses.truncate(MAX_ADDRESSES);
        addresses
    }
}
