//! Which IP addresses are off limits.

use std::net::IpAddr;

use nix::ifaddrs::getifaddrs;
use url::Host;

/// One of Drover's listeners, under all the addresses that lead to it.
pub struct Listener {
    addresses: Vec<IpAddr>,
    is_local: bool,
}

impl Listener {
    /// A listener on this machine may be bound to any of its addresses.
    pub fn new(dialled: &[IpAddr], own: &[IpAddr]) -> Self {
        let mut addresses: Vec<_> = dialled.iter().map(IpAddr::to_canonical).collect();
        let is_local = addresses
            .iter()
            .any(|address| means_this_machine(*address) || own.contains(address));
        if is_local {
            addresses.extend(own);
        }
        Self {
            addresses,
            is_local,
        }
    }

    pub fn answers_at(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        self.addresses.contains(&address) || (self.is_local && means_this_machine(address))
    }
}

fn means_this_machine(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

/// Browsers take every name under `localhost` for loopback, whatever the system says.
pub fn names_this_machine(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Host::Ipv4(address) => means_this_machine((*address).into()),
        Host::Ipv6(address) => means_this_machine(address.to_canonical()),
    }
}

pub fn of_this_machine() -> Vec<IpAddr> {
    let sockets = getifaddrs()
        .into_iter()
        .flatten()
        .filter_map(|interface| interface.address);
    sockets
        .filter_map(|socket| {
            let v4 = socket.as_sockaddr_in().map(|v4| v4.ip().into());
            v4.or_else(|| socket.as_sockaddr_in6().map(|v6| v6.ip().into()))
        })
        .collect()
}

pub fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn a_relay_elsewhere_leaves_this_machines_port_open() {
        let relay = Listener::new(&[ip("198.51.100.7")], &[ip("192.0.2.9")]);
        assert!(relay.answers_at(ip("::ffff:198.51.100.7")));
        assert!(!relay.answers_at(ip("127.0.0.1")) && !relay.answers_at(ip("192.0.2.9")));
    }

    #[test]
    fn a_relay_here_answers_at_all_of_this_machines_addresses() {
        let relay = Listener::new(&[ip("192.0.2.9")], &[ip("192.0.2.9"), ip("2001:db8::9")]);
        assert!(relay.answers_at(ip("127.0.0.2")) && relay.answers_at(ip("2001:db8::9")));
        assert!(!relay.answers_at(ip("192.0.2.10")));
    }
}
