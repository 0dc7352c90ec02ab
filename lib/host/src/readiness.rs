//! Telling the service manager that a program has started.

use std::{
    io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
};

/// Tells systemd that the service has started, if it is waiting to hear that. See sd_notify(3).
pub fn notify_ready() -> io::Result<()> {
    let Some(name) = std::env::var_os("NOTIFY_SOCKET") else {
        return Ok(());
    };
    let address = match name.as_encoded_bytes() {
        [b'@', abstract_name @ ..] => SocketAddr::from_abstract_name(abstract_name),
        _ => SocketAddr::from_pathname(name),
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address?)?;
    Ok(())
}
