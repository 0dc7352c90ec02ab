//! The addresses at which a listener on this machine is reached, and from which its clients come.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use nix::{ifaddrs::getifaddrs, net::if_::InterfaceFlags};

/// How this machine reaches a listener that is bound to `bound`.
pub fn local_address(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}

/// How other machines most likely reach a listener that is bound to `bound`.
pub fn outer_address(bound: SocketAddr) -> SocketAddr {
    if !bound.ip().is_unspecified() {
        return bound;
    }
    // If the interfaces cannot be listed, loopback is the only address known to work.
    for interface in getifaddrs().into_iter().flatten() {
        if interface.flags.contains(InterfaceFlags::IFF_RUNNING)
            && !interface.flags.contains(InterfaceFlags::IFF_LOOPBACK)
            && let Some(address) = &interface.address
            && let Some(v4) = address.as_sockaddr_in()
            && !v4.ip().is_link_local()
        {
            return (v4.ip(), bound.port()).into();
        }
    }
    local_address(bound)
}

/// What a limit for each address counts by. One IPv6 host can pick any address in its /64.
pub fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() & (u128::MAX << 64)).into(),
        v4 => v4,
    }
}
