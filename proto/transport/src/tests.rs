use std::{convert::Infallible, time::Duration};

use axum::{Extension, Router, body::Body, routing::post};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Request;
use http_body_util::BodyExt;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::task::AbortOnDropHandle;
use tower::Service;

use super::*;

const BOTH: [Transport; 2] = [Transport::Quic, Transport::Tcp];

fn credentials(name: &str, adjust: impl FnOnce(&mut CertificateParams)) -> Credentials {
    let (chain, key) = issue(name, adjust);
    Credentials::new(chain, key).unwrap()
}

fn issue(
    name: &str,
    adjust: impl FnOnce(&mut CertificateParams),
) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "a test CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let mut leaf = CertificateParams::new([name.to_owned()]).unwrap();
    adjust(&mut leaf);
    let chain = vec![leaf.signed_by(&key, &ca).unwrap().into(), ca.der().clone()];
    (chain, key.serialize_der().try_into().unwrap())
}

fn endless() -> Body {
    Body::from_stream(stream::repeat(Ok::<_, Infallible>(Bytes::from(
        vec![0; 100_000],
    ))))
}

fn silent() -> Body {
    Body::from_stream(stream::once(async { Ok::<_, Infallible>("first") }).chain(stream::pending()))
}

/// These tests are about callers that have shown a credential.
async fn authenticate(
    Extension(unauthenticated): Extension<Unauthenticated>,
    request: Request<Body>,
) -> Request<Body> {
    unauthenticated.mark_authenticated();
    request
}

async fn serve(credentials: Credentials) -> (Dialer, AbortOnDropHandle<()>) {
    let router = Router::new()
        .route(
            "/peer",
            post(async |Extension(peer): Extension<Peer>| peer.transport.name()),
        )
        .route("/echo", post(async |body: Body| body))
        .route("/endless", post(async || endless()))
        .route("/silent", post(async || silent()))
        .route("/never", post(std::future::pending::<()>))
        .layer(axum::middleware::map_request(authenticate));
    let listener = Listener::bind("127.0.0.1:0".parse().unwrap())
        .await
        .unwrap();
    let dialer = Dialer::new(listener.address().unwrap().into(), credentials.trust());
    (
        dialer,
        AbortOnDropHandle::new(tokio::spawn(
            listener
                .serve(credentials.into(), &[1; 32], router)
                .unwrap(),
        )),
    )
}

async fn connect(dialer: &Dialer, transport: Transport) -> Connection {
    Dialer {
        preference: Preference::Only(transport),
        ..dialer.clone()
    }
    .connect()
    .await
    .unwrap()
}

async fn fetch(connection: &Connection, path: &str, body: &[u8]) -> Vec<u8> {
    connection
        .fetch(Request::post(path).body(body.to_vec()).unwrap())
        .await
        .unwrap()
        .into_body()
}

async fn open(connection: &Connection, path: &str, body: Body) -> tonic::body::Body {
    let request = Request::post(path)
        .body(tonic::body::Body::new(body))
        .unwrap();
    connection.clone().call(request).await.unwrap().into_body()
}

#[tokio::test]
async fn one_port_carries_both_transports() {
    let (dialer, _server) = serve(credentials(OWN_CA_NAME, |_| ())).await;
    let large: Vec<u8> = (0..900_000u32).map(|n| (n % 251) as u8).collect();
    for transport in BOTH {
        let connection = connect(&dialer, transport).await;
        assert_eq!(
            fetch(&connection, "/peer", b"").await,
            transport.name().as_bytes()
        );
        assert!(fetch(&connection, "/echo", &large).await == large);
    }
}

#[tokio::test]
async fn streams_that_stall_or_are_dropped_midway_spare_their_connection() {
    let (dialer, _server) = serve(credentials(OWN_CA_NAME, |_| ())).await;
    for transport in BOTH {
        let connection = connect(&dialer, transport).await;
        let _unread = open(&connection, "/endless", Body::empty()).await;

        let mut mid_read = open(&connection, "/silent", silent()).await;
        mid_read.frame().await.unwrap().unwrap();
        assert!(
            tokio::time::timeout(Duration::from_millis(50), mid_read.frame())
                .await
                .is_err()
        );
        drop(mid_read);

        let mut mid_write = open(&connection, "/echo", endless()).await;
        mid_write.frame().await.unwrap().unwrap();
        tokio::time::sleep(Duration::from_millis(300)).await;
        drop(mid_write);

        // More requests than there are streams: none of them may leak.
        for _ in 0..150 {
            assert_eq!(fetch(&connection, "/echo", b"alive").await, b"alive");
        }
    }
}

#[tokio::test]
async fn grpc_timeout_ends_a_call_before_or_after_its_headers() {
    let (dialer, _server) = serve(credentials(OWN_CA_NAME, |_| ())).await;
    for transport in BOTH {
        let mut connection = connect(&dialer, transport).await;
        let request = |path| {
            Request::post(path)
                .header("grpc-timeout", "200m")
                .body(tonic::body::Body::empty())
                .unwrap()
        };
        assert_eq!(
            connection.call(request("/never")).await.unwrap().headers()["grpc-status"],
            "4"
        );
        let streamed = connection
            .call(request("/silent"))
            .await
            .unwrap()
            .into_body()
            .collect()
            .await
            .unwrap();
        assert_eq!(streamed.trailers().unwrap()["grpc-status"], "4");
    }
}

#[tokio::test]
async fn a_wrong_or_unknown_ca_is_refused_and_shown() {
    let (dialer, _server) = serve(credentials(OWN_CA_NAME, |_| ())).await;
    let root = dialer.trust.pins[0];
    let unknown = Dialer::new(dialer.url.clone(), Trust::default())
        .connect()
        .await;
    assert!(matches!(unknown, Err(ConnectError::UnknownCa(shown)) if shown == root));
    let wrong = Dialer::new(dialer.url.clone(), credentials(OWN_CA_NAME, |_| ()).trust())
        .connect()
        .await;
    assert!(matches!(wrong, Err(ConnectError::WrongCa(shown)) if shown == root));
}

#[tokio::test]
async fn showing_the_pinned_ca_beside_another_leaf_is_not_enough() {
    let (mut chain, key) = issue(OWN_CA_NAME, |_| ());
    chain[1] = issue(OWN_CA_NAME, |_| ()).0.remove(1);
    let (dialer, _server) = serve(Credentials::new(chain, key).unwrap()).await;
    assert!(matches!(
        dialer.connect().await,
        Err(ConnectError::WrongCa(_))
    ));
}

#[tokio::test]
async fn a_given_certificate_must_fit_the_host_and_the_clock() {
    let (dialer, _server) = serve(credentials("127.0.0.1", |_| ())).await;
    assert!(dialer.connect().await.is_ok());

    let (dialer, _server) = serve(credentials("elsewhere.example", |_| ())).await;
    assert!(
        dialer
            .connect()
            .await
            .err()
            .unwrap()
            .to_string()
            .contains("elsewhere.example")
    );

    let in_20_minutes = std::time::SystemTime::now() + Duration::from_secs(1200);
    let (dialer, _server) = serve(credentials("127.0.0.1", |leaf| {
        leaf.not_before = in_20_minutes.into()
    }))
    .await;
    let message = dialer.connect().await.err().unwrap().to_string();
    assert!(
        message.contains("clock") && message.contains("20m"),
        "{message}"
    );
}

#[test]
fn announced_roots_are_adopted_only_if_they_continue_the_present_ones() {
    let trust = |pins: &[u8]| Trust {
        pins: pins.iter().map(|&pin| Fingerprint([pin; 32])).collect(),
    };
    let mut held = trust(&[1]);
    for (announced, expected) in [
        (&[9][..], &[1][..]),
        (&[], &[1]),
        (&[1, 2], &[1, 2]),
        (&[2], &[2]),
    ] {
        held.adopt(trust(announced));
        assert_eq!(held, trust(expected));
    }
}
