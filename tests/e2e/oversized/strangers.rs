//! Oversized input from a client that has no credential, and from a server to a client.

use std::{
    convert::Infallible,
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use drover_transport::{
    Connection, Dialer, Fingerprint, OWN_CA_NAME, Preference, Transport, Trust,
};
use futures_util::{StreamExt, future::join_all, stream};
use http::Request;
use http_body_util::{BodyExt, Full, StreamBody};
use quinn::{
    ConnectionError, SendStream,
    crypto::rustls::{QuicClientConfig, QuicServerConfig},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::time::timeout;
use tonic::{Code, Status, body::Body};
use tower::ServiceExt;

use super::Growth;
use crate::harness::{Fleet, TIMEOUT};

const MIB: usize = 1 << 20;
/// As a QUIC integer.
const ONE_GIB: &[u8] = &[0xc0, 0, 0, 0, 0x40, 0, 0, 0];
/// The stream's type, and an empty SETTINGS frame.
const CONTROL_STREAM: &[u8] = &[0x00, 0x04, 0x00];
const FRAME_REFUSAL: &str = "declares 1073741824 bytes, and the limit is 32 KiB";
const STREAM_REFUSAL: &str = "control or QPACK stream carries too much, and the limit is 32 KiB";

type TlsStream = rustls::StreamOwned<rustls::ClientConnection, TcpStream>;

pub async fn connect(fleet: &Fleet, transport: Transport) -> Connection {
    let trust = Trust {
        pins: vec![fleet.fingerprint().parse().unwrap()],
    };
    Dialer::new(fleet.address.into(), trust)
        .preferring(Preference::Only(transport))
        .connect()
        .await
        .unwrap()
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

fn tls_config(fleet: &Fleet, protocol: &[u8]) -> rustls::ClientConfig {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(fleet.path("home/relay/ca.pem")).unwrap())
        .unwrap();
    let builder = rustls::ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions();
    let mut config = builder
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![protocol.to_vec()];
    config
}

async fn raw_quic(fleet: &Fleet) -> quinn::Connection {
    let config = quinn::ClientConfig::new(Arc::new(
        QuicClientConfig::try_from(tls_config(fleet, b"h3")).unwrap(),
    ));
    let endpoint = quinn::Endpoint::client(([127, 0, 0, 1], 0).into()).unwrap();
    endpoint
        .connect_with(config, fleet.address, OWN_CA_NAME)
        .unwrap()
        .await
        .unwrap()
}

fn raw_tls(fleet: &Fleet, protocol: &[u8]) -> TlsStream {
    let tls = rustls::ClientConnection::new(
        tls_config(fleet, protocol).into(),
        OWN_CA_NAME.try_into().unwrap(),
    );
    let tcp = TcpStream::connect(fleet.address).unwrap();
    tcp.set_write_timeout(Some(TIMEOUT)).unwrap();
    tcp.set_read_timeout(Some(TIMEOUT)).unwrap();
    TlsStream::new(tls.unwrap(), tcp)
}

/// Sends `start` and then `filler` again and again. The other end must stop that long before 128
/// MiB.
async fn send_until_refused(stream: &mut SendStream, start: &[u8], filler: &[u8]) {
    stream.write_all(start).await.unwrap();
    let filler = filler.repeat(MIB / filler.len());
    for _ in 0..128 {
        if timeout(TIMEOUT, stream.write_all(&filler))
            .await
            .unwrap()
            .is_err()
        {
            return;
        }
    }
    panic!("the other end took it all");
}

fn write_until_refused(stream: &mut TlsStream, start: &[u8], filler: &[u8]) {
    stream.write_all(start).unwrap();
    let filler = filler.repeat(MIB / filler.len());
    let error = (0..128)
        .find_map(|_| stream.write_all(&filler).err())
        .expect("the relay took it all");
    assert_ne!(
        error.kind(),
        std::io::ErrorKind::WouldBlock,
        "the relay neither read it nor refused it"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_oversized_http3_frame_is_refused_on_every_kind_of_stream() {
    let fleet = Fleet::start();
    // A name, whether it is sent as a request, its start, what follows that without end, and the
    // refusal.
    let cases = [
        (
            "HEADERS",
            true,
            [&[0x01], ONE_GIB].concat(),
            &b"x"[..],
            FRAME_REFUSAL,
        ),
        (
            "an unknown frame",
            true,
            [&[0x21], ONE_GIB].concat(),
            b"x",
            FRAME_REFUSAL,
        ),
        (
            "HEADERS after an unknown frame",
            true,
            [&[0x21, 1, 0, 0x01], ONE_GIB].concat(),
            b"x",
            FRAME_REFUSAL,
        ),
        (
            "an empty GOAWAY in a request",
            true,
            vec![0x07, 0],
            b"x",
            "not allowed on its stream",
        ),
        (
            "SETTINGS",
            false,
            [&[0x00, 0x04], ONE_GIB].concat(),
            b"x",
            FRAME_REFUSAL,
        ),
        (
            "an unknown control frame",
            false,
            [CONTROL_STREAM, &[0x21], ONE_GIB].concat(),
            b"x",
            FRAME_REFUSAL,
        ),
        // The HTTP/3 library reads the rest of this MAX_PUSH_ID as a new frame of 1 GiB.
        (
            "a frame hidden in another",
            false,
            [CONTROL_STREAM, &[0x0d, 10, 0, 0x21], ONE_GIB].concat(),
            &[0x0d, 1, 0],
            STREAM_REFUSAL,
        ),
        (
            "the QPACK encoder stream",
            false,
            vec![0x02],
            b"x",
            STREAM_REFUSAL,
        ),
        (
            "the QPACK decoder stream",
            false,
            vec![0x03],
            b"x",
            STREAM_REFUSAL,
        ),
        (
            "a stream of an unknown type",
            false,
            vec![0x21],
            b"x",
            STREAM_REFUSAL,
        ),
    ];
    for (what, is_request, start, filler, refusal) in cases {
        let quic = raw_quic(&fleet).await;
        let (mut stream, _answer) = if is_request {
            quic.open_bi()
                .await
                .map(|(send, receive)| (send, Some(receive)))
                .unwrap()
        } else {
            (quic.open_uni().await.unwrap(), None)
        };
        let growth = Growth::of(&fleet.relay);
        send_until_refused(&mut stream, &start, filler).await;
        let ConnectionError::ApplicationClosed(close) = quic.closed().await else {
            panic!("{what}: no reason")
        };
        assert!(
            String::from_utf8_lossy(&close.reason).contains(refusal),
            "{what}: {close}"
        );
        growth.assert_small(what);
    }
    fleet.drover(&["whoami"]).exits(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_refuses_the_same_frames_from_a_server() {
    let certified = rcgen::generate_simple_self_signed([OWN_CA_NAME.to_owned()]).unwrap();
    let trust = Trust {
        pins: vec![Fingerprint::of(certified.cert.der())],
    };
    let builder = rustls::ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions();
    let key = certified.signing_key.serialize_der().try_into().unwrap();
    let mut tls = builder
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certified.cert.into()], key)
        .unwrap();
    tls.alpn_protocols = vec![b"h3".to_vec()];
    let config =
        quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls).unwrap()));
    let server = quinn::Endpoint::server(config, ([127, 0, 0, 1], 0).into()).unwrap();
    let dialer = Dialer::new(server.local_addr().unwrap().into(), trust)
        .preferring(Preference::Only(Transport::Quic));

    for (is_answer, start, refusal) in [
        (true, [&[0x01], ONE_GIB].concat(), FRAME_REFUSAL),
        (
            false,
            [CONTROL_STREAM, &[0x21], ONE_GIB].concat(),
            FRAME_REFUSAL,
        ),
        (false, vec![0x02], STREAM_REFUSAL),
    ] {
        let serving = async {
            let quic = server.accept().await.unwrap().await.unwrap();
            let (mut answer, _request) = quic.accept_bi().await.unwrap();
            let mut other = quic.open_uni().await.unwrap();
            send_until_refused(
                if is_answer { &mut answer } else { &mut other },
                &start,
                b"x",
            )
            .await;
        };
        let asking = async {
            dialer
                .connect()
                .await
                .unwrap()
                .get("/health", 0)
                .await
                .unwrap_err()
                .to_string()
        };
        let ((), error) = tokio::join!(serving, asking);
        assert!(error.contains(refusal), "{error}");
    }
}

/// The start of a gRPC message that is just within the limit for a node, and then silence.
fn unfinished_message() -> Request<Body> {
    let message = [&[0][..], &(500u32 << 10).to_be_bytes(), &vec![0; 499 << 10]].concat();
    let frames =
        stream::once(
            async move { Ok::<_, Infallible>(http_body::Frame::data(Bytes::from(message))) },
        );
    let body = Body::new(StreamBody::new(frames.chain(stream::pending())));
    Request::post("/drover.v1.Link/Check")
        .header("content-type", "application/grpc")
        .body(body)
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stranger_cannot_fill_memory_with_bodies_or_with_many_streams() {
    let fleet = Fleet::start();
    for transport in [Transport::Quic, Transport::Tcp] {
        let connection = connect(&fleet, transport).await;
        let growth = Growth::of(&fleet.relay);
        let response = connection
            .clone()
            .oneshot(unfinished_message())
            .await
            .unwrap();
        let status = Status::from_header_map(response.headers()).unwrap();
        assert!(
            status.code() == Code::OutOfRange && status.message().contains("at most 64 KiB"),
            "{status}"
        );
        growth.assert_small("a message of 500 KiB");

        let large = Bytes::from(vec![b'a'; 100 * MIB]);
        for (path, content_type) in [
            ("/oauth/token", "application/x-www-form-urlencoded"),
            ("/oauth/register", "application/json"),
            ("/mcp", "application/json"),
            (
                "/web/drover.v1.Plans/ReadPlan",
                "application/grpc-web+proto",
            ),
            ("/web/drover.v1.Plans/ReadPlan", "application/grpc-web-text"),
        ] {
            let request = Request::post(path).header("content-type", content_type);
            let growth = Growth::of(&fleet.relay);
            let request = request.body(Body::new(Full::new(large.clone()))).unwrap();
            let (head, answer) = connection
                .clone()
                .oneshot(request)
                .await
                .unwrap()
                .into_parts();
            let is_grpc_refusal =
                Status::from_header_map(&head.headers).is_some_and(|it| it.code() != Code::Ok);
            assert!(
                [400, 401, 413].contains(&head.status.as_u16()) || is_grpc_refusal,
                "{path}: {head:?}"
            );
            drop(answer.collect().await);
            growth.assert_small(content_type);
        }
        // A refused body does not cost the connection, on which a CLI goes on to renew its token.
        assert_eq!(connection.get("/health", 0).await.unwrap(), b"ok\n");

        let connections = join_all((0..4).map(|_| connect(&fleet, transport))).await;
        let growth = Growth::of(&fleet.relay);
        let calls = (0..400).map(|number| {
            connections[number % 4]
                .clone()
                .oneshot(unfinished_message())
        });
        // Those that are not refused are kept waiting, so there is no end to wait for.
        drop(timeout(Duration::from_secs(2), join_all(calls)).await);
        growth.assert_bounded("400 streams of 500 KiB");
    }
    fleet.drover(&["whoami"]).exits(0);
}

#[test]
fn endless_headers_and_websocket_messages_are_refused_over_tcp() {
    let fleet = Fleet::start();
    let growth = Growth::of(&fleet.relay);
    write_until_refused(
        &mut raw_tls(&fleet, b"http/1.1"),
        b"GET /health HTTP/1.1\r\nx: ",
        b"x",
    );
    growth.assert_small("an endless HTTP/1.1 header");

    let frame = |kind: u8, stream: u8, payload: &[u8]| {
        [
            &(payload.len() as u32).to_be_bytes()[1..],
            &[kind, 0, 0, 0, 0, stream],
            payload,
        ]
        .concat()
    };
    let start = [
        &b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..],
        &frame(4, 0, &[]),
        &frame(1, 1, &[0x82, 0x87, 0x84]),
    ]
    .concat();
    let header = [&[0, 1, b'x', 100][..], &[b'y'; 100]].concat();
    let growth = Growth::of(&fleet.relay);
    write_until_refused(
        &mut raw_tls(&fleet, b"h2"),
        &start,
        &frame(9, 1, &header.repeat(100)),
    );
    growth.assert_small("endless HTTP/2 CONTINUATION frames");

    let open_socket = || {
        let mut socket = raw_tls(&fleet, b"http/1.1");
        let upgrade = format!(
            "GET /socket/drover.v1.Operator/Follow HTTP/1.1\r\nhost: {}\r\nconnection: \
             upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\nsec-websocket-key: \
             AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
            fleet.address
        );
        socket.write_all(upgrade.as_bytes()).unwrap();
        let mut status_line = [0; 12];
        socket.read_exact(&mut status_line).unwrap();
        assert_eq!(&status_line, b"HTTP/1.1 101");
        socket
    };
    let message_of = |bytes: u64| [&[0x82, 0xff][..], &bytes.to_be_bytes(), &[0; 4]].concat();
    let growth = Growth::of(&fleet.relay);
    write_until_refused(&mut open_socket(), &message_of(1 << 30), b"x");
    growth.assert_small("a WebSocket message of 1 GiB");

    let growth = Growth::of(&fleet.relay);
    let mut sockets: Vec<TlsStream> = (0..150).map(|_| open_socket()).collect();
    for socket in &mut sockets {
        socket
            .sock
            .set_write_timeout(Some(Duration::from_millis(5)))
            .unwrap();
        // The relay stops reading, so whether the write fails depends only on the kernel's buffers.
        drop(socket.write_all(&[message_of(500 << 10), vec![0; 499 << 10]].concat()));
    }
    fleet.drover(&["whoami"]).exits(0);
    growth.assert_bounded("150 WebSocket messages of 500 KiB");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_on_a_connection_that_the_relay_has_forgotten_says_so_in_plain_words() {
    let mut fleet = Fleet::start();
    let connection = connect(&fleet, Transport::Quic).await;
    connection.get("/health", 0).await.unwrap();
    fleet.relay.kill();
    fleet.start_relay();
    let error = connection.get("/health", 0).await.unwrap_err().to_string();
    assert_eq!(
        error,
        "the other end no longer knows the connection, most likely after a restart"
    );
}
