//! Reads the flags that say where to listen.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

pub(crate) fn parse_listen(text: &str) -> Result<SocketAddr, &'static str> {
    let any_address = text
        .strip_prefix(':')
        .unwrap_or(text)
        .parse()
        .ok()
        .map(|port| (Ipv4Addr::UNSPECIFIED, port).into());
    any_address
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or("write an address and a port, such as 0.0.0.0:8443")
}
