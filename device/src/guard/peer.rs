//! Tells whose socket is at the other end of a connection over loopback. Chromium can give a SOCKS
//! proxy no password.

use std::{
    fs, io,
    net::{SocketAddr, SocketAddrV4},
    os::fd::AsRawFd,
};

use nix::{
    libc,
    sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket},
    unistd::geteuid,
};
use tokio::net::TcpStream;

/// These and the layouts below are those of sock_diag(7).
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const REQUEST_BYTES: u32 = 72;
const TYPE_AT: usize = 4;
const STATE_AT: usize = 17;
const USER_AT: usize = 80;
/// A socket that its process has closed is said to be root's, so only one in this state counts.
const ESTABLISHED: u8 = 1;

pub fn is_own_user(connection: &TcpStream) -> io::Result<bool> {
    let (Ok(SocketAddr::V4(peer)), SocketAddr::V4(own)) =
        (connection.peer_addr(), connection.local_addr()?)
    else {
        return Ok(false);
    };
    let user = ask_kernel(peer, own).or_else(|_| search_table(peer, own))?;
    Ok(user == Some(geteuid().as_raw()))
}

/// Looks the one socket up by its addresses. It fails where the kernel lacks the means, or a
/// sandbox forbids them.
fn ask_kernel(from: SocketAddrV4, to: SocketAddrV4) -> io::Result<Option<u32>> {
    let request: [&[u8]; 14] = [
        // The netlink header, whose sequence number and sender are left at 0.
        &REQUEST_BYTES.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // A TCP socket, in any state.
        &[libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &[0xff; 4],
        // Its ports, and its addresses with room for IPv6.
        &from.port().to_be_bytes(),
        &to.port().to_be_bytes(),
        &from.ip().octets(),
        &[0; 12],
        &to.ip().octets(),
        &[0; 12],
        // On any interface, and with any cookie.
        &[0; 4],
        &[0xff; 8],
    ];
    let kernel = socket(
        AddressFamily::Netlink,
        SockType::Datagram,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkSockDiag,
    )?;
    send(kernel.as_raw_fd(), &request.concat(), MsgFlags::empty())?;
    // The kernel has answered by the time that `send` returns.
    let mut answer = [0; USER_AT + 4];
    let length = recv(kernel.as_raw_fd(), &mut answer, MsgFlags::MSG_DONTWAIT)?;
    if length < answer.len() || answer[TYPE_AT..][..2] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let user = answer.last_chunk().copied().map(u32::from_ne_bytes);
    Ok(user.filter(|_| answer[STATE_AT] == ESTABLISHED))
}

/// The slow way, which reads the list of all of the machine's connections.
fn search_table(from: SocketAddrV4, to: SocketAddrV4) -> io::Result<Option<u32>> {
    let hex = |end: SocketAddrV4| {
        format!(
            "{:08X}:{:04X}",
            u32::from_ne_bytes(end.ip().octets()),
            end.port()
        )
    };
    let wanted = format!(" {} {} {ESTABLISHED:02X} ", hex(from), hex(to));
    let table = fs::read_to_string("/proc/net/tcp")?;
    // Three columns of queues and timers lie between the state and the user.
    Ok(table
        .split_once(&wanted)
        .and_then(|(_, rest)| rest.split_whitespace().nth(3)?.parse().ok()))
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, TcpListener, TcpStream};

    use super::*;

    #[test]
    fn both_ways_find_the_user_of_an_open_socket_and_none_for_a_closed_one() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let [from, to] = [client.local_addr(), client.peer_addr()]
            .map(|end| SocketAddrV4::new(Ipv4Addr::LOCALHOST, end.unwrap().port()));
        let user = Some(geteuid().as_raw());
        assert_eq!(
            (
                ask_kernel(from, to).unwrap(),
                search_table(from, to).unwrap()
            ),
            (user, user)
        );
        client.shutdown(std::net::Shutdown::Both).unwrap();
        assert_eq!(
            (
                ask_kernel(from, to).unwrap(),
                search_table(from, to).unwrap()
            ),
            (None, None)
        );
    }
}
