//! Settings that both ends of a connection share.

use std::{
    io,
    net::{SocketAddr, UdpSocket},
    sync::{Arc, LazyLock},
    time::Duration,
};

use drover_proto::limits::LINK_SILENCE;
use rustls::crypto::{CryptoProvider, aws_lc_rs};

/// How many requests one connection may have at once.
pub(crate) const MAX_STREAMS: u32 = 100;
/// What a peer may send on one stream ahead of its reader.
pub(crate) const STREAM_WINDOW: u32 = 2 << 20;
/// This has room for every stream's window, so that stalled streams never hold up the others.
pub(crate) const CONNECTION_WINDOW: u32 = (MAX_STREAMS + 1) * STREAM_WINDOW;
pub(crate) const MAX_HEADER_BYTES: u32 = 16 << 10;
const MAX_UNSENT_BYTES: u32 = 32 << 10;
/// How often a client proves an otherwise idle connection.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(6);
/// The time from the first packet to a connection that takes requests.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// X25519 and P-256 keep a handshake cheap and its first flight in one packet.
pub(crate) static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let kx_groups = vec![aws_lc_rs::kx_group::X25519, aws_lc_rs::kx_group::SECP256R1];
    Arc::new(CryptoProvider {
        kx_groups,
        ..aws_lc_rs::default_provider()
    })
});

pub(crate) fn quic() -> quinn::TransportConfig {
    let mut config = quinn::TransportConfig::default();
    config
        .max_idle_timeout(LINK_SILENCE.try_into().ok())
        .initial_rtt(Duration::from_millis(100))
        .stream_receive_window(STREAM_WINDOW.into())
        .send_window(CONNECTION_WINDOW.into())
        .datagram_receive_buffer_size(None)
        .max_concurrent_bidi_streams(MAX_STREAMS.into())
        // HTTP/3's control and QPACK streams, and one that a peer may open as grease.
        .max_concurrent_uni_streams(4u8.into());
    config
}

/// The default buffer drops packets when many links speak at once. The kernel may grant less.
pub(crate) fn bind_udp(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(address)?;
    socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20)?;
    Ok(socket)
}

/// Once bytes are in the kernel nothing can overtake them. With little there, a keystroke or
/// a heartbeat waits for its turn among the streams, and not behind megabytes of a copy.
pub(crate) fn prepare_tcp(stream: &tokio::net::TcpStream) -> io::Result<()> {
    // A kernel without the option costs only latency.
    let _ = socket2::SockRef::from(stream).set_tcp_notsent_lowat(MAX_UNSENT_BYTES);
    stream.set_nodelay(true)
}
