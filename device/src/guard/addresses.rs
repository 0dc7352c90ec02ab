//! Which IP addresses are off limits, as tests and as patterns for Chromium's resolver.

use std::net::IpAddr;

use nix::ifaddrs::getifaddrs;
use url::Host;

/// Hosts that always mean this machine, as Chromium writes them once it has parsed an address.
const THIS_MACHINE: &[&str] = &[
    "localhost",
    "localhost.",
    "*.localhost",
    "*.localhost.",
    "127.*",
    "0.0.0.0",
    "[::]",
    "[::1]",
    "[::ffff:7f??:*]",
    "[::ffff:0:0]",
];

/// One of Drover's listeners, under all the addresses that lead to it.
pub struct Listener {
    addresses: Vec<IpAddr>,
    port: u16,
    is_local: bool,
}

impl Listener {
    /// A listener on this machine may be bound to any of its addresses.
    pub fn new(dialled: &[IpAddr], port: u16, own: &[IpAddr]) -> Self {
        let mut addresses: Vec<_> = dialled.iter().map(IpAddr::to_canonical).collect();
        let is_local = addresses.iter().any(|address| means_this_machine(*address) || own.contains(address));
        if is_local {
            addresses.extend(own);
        }
        Self { addresses, port, is_local }
    }

    pub fn answers_at(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        self.addresses.contains(&address) || (self.is_local && means_this_machine(address))
    }

    pub fn patterns(&self) -> Vec<String> {
        let literals = self.addresses.iter().flat_map(|address| match *address {
            IpAddr::V4(v4) => vec![Host::<String>::Ipv4(v4), Host::Ipv6(v4.to_ipv6_mapped())],
            IpAddr::V6(v6) => vec![Host::Ipv6(v6)],
        });
        let local = THIS_MACHINE.iter().filter(|_| self.is_local).map(ToString::to_string);
        literals.map(|host| host.to_string()).chain(local).map(|host| format!("{host}:{}", self.port)).collect()
    }
}

fn means_this_machine(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

pub fn of_this_machine() -> Vec<IpAddr> {
    let sockets = getifaddrs().into_iter().flatten().filter_map(|interface| interface.address);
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

pub fn link_local_patterns() -> impl Iterator<Item = String> {
    ["169.254.*", "[::ffff:a9fe:*", "[fe8?:*", "[fe9?:*", "[fea?:*", "[feb?:*"].into_iter().map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn a_relay_elsewhere_leaves_this_machines_port_open() {
        let relay = Listener::new(&[ip("198.51.100.7")], 443, &[ip("192.0.2.9")]);
        assert!(relay.answers_at(ip("::ffff:198.51.100.7")));
        assert!(!relay.answers_at(ip("127.0.0.1")) && !relay.answers_at(ip("192.0.2.9")));
        assert_eq!(relay.patterns(), ["198.51.100.7:443", "[::ffff:c633:6407]:443"]);
    }

    #[test]
    fn a_relay_here_answers_at_all_of_this_machines_addresses() {
        let relay = Listener::new(&[ip("192.0.2.9")], 443, &[ip("192.0.2.9"), ip("2001:db8::9")]);
        assert!(relay.answers_at(ip("127.0.0.2")) && relay.answers_at(ip("2001:db8::9")));
        assert!(!relay.answers_at(ip("192.0.2.10")));
    }
}
