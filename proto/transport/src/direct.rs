//! TLS between a computer and a node on its LAN. There is no CA: each knows the other by its key.

use std::{io, net::SocketAddr, sync::Arc};

use aws_lc_rs::signature::Ed25519KeyPair;
use axum::Router;
use data_encoding::HEXLOWER;
use prost::Message;
use rustls::{
    DigitallySignedStruct, DistinguishedName, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use crate::{
    Connection, Fingerprint, RelayUrl,
    tuning::{self, HANDSHAKE_TIMEOUT, PROVIDER},
};

const ALPN: &[u8] = b"drover-lan/1";
const CODE_LABEL: &[u8] = b"EXPORTER-drover-lan-pairing";

/// One end's key.
#[derive(Clone)]
pub struct Identity(Arc<CertifiedKey>);

/// The handshake has only proved that the other end holds [`Self::peer`]. Whether to trust that is
/// for the caller.
pub struct Channel {
    stream: TlsStream<TcpStream>,
    pub peer: Fingerprint,
    pub address: SocketAddr,
    /// The code is the same at both ends only if nobody is in between. At 64 bits, nobody in
    /// between can search for a match.
    pub code: String,
}

impl Identity {
    pub fn new(seed: &[u8; 32]) -> io::Result<Self> {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).map_err(io::Error::other)?;
        let der = PrivatePkcs8KeyDer::from(
            pair.to_pkcs8v1()
                .map_err(io::Error::other)?
                .as_ref()
                .to_vec(),
        );
        let key = PROVIDER
            .key_provider
            .load_private_key(der.into())
            .map_err(io::Error::other)?;
        let public = key.public_key().ok_or(io::ErrorKind::InvalidData)?.to_vec();
        Ok(Self(Arc::new(CertifiedKey::new(vec![public.into()], key))))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.0.cert[0])
    }

    pub async fn dial(&self, address: SocketAddr) -> io::Result<Channel> {
        let mut tls = rustls::ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyKey))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                self.0.clone(),
            )));
        tls.alpn_protocols = vec![ALPN.to_vec()];
        tls.resumption = rustls::client::Resumption::disabled();
        let dialling = async {
            let tcp = TcpStream::connect(address).await?;
            tuning::prepare_tcp(&tcp)?;
            let stream = TlsConnector::from(Arc::new(tls))
                .connect(address.ip().into(), tcp)
                .await?;
            let secret = stream
                .get_ref()
                .1
                .export_keying_material([0; 8], CODE_LABEL, None);
            Channel::new(stream.into(), address, secret)
        };
        timeout(HANDSHAKE_TIMEOUT, dialling).await?
    }

    pub async fn accept(&self, tcp: TcpStream) -> io::Result<Channel> {
        let mut tls = rustls::ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(io::Error::other)?
            .with_client_cert_verifier(Arc::new(AnyKey))
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(
                self.0.clone(),
            )));
        tls.alpn_protocols = vec![ALPN.to_vec()];
        tls.send_tls13_tickets = 0;
        tuning::prepare_tcp(&tcp)?;
        let address = tcp.peer_addr()?;
        let stream = timeout(
            HANDSHAKE_TIMEOUT,
            TlsAcceptor::from(Arc::new(tls)).accept(tcp),
        )
        .await??;
        let secret = stream
            .get_ref()
            .1
            .export_keying_material([0; 8], CODE_LABEL, None);
        Channel::new(stream.into(), address, secret)
    }
}

impl Channel {
    fn new(
        stream: TlsStream<TcpStream>,
        address: SocketAddr,
        secret: Result<[u8; 8], rustls::Error>,
    ) -> io::Result<Self> {
        let peer = stream
            .get_ref()
            .1
            .peer_certificates()
            .and_then(<[_]>::first)
            .map(Fingerprint::of);
        let groups: Vec<String> = secret
            .map_err(io::Error::other)?
            .chunks(2)
            .map(|it| HEXLOWER.encode(it))
            .collect();
        Ok(Self {
            stream,
            peer: peer.ok_or(io::ErrorKind::PermissionDenied)?,
            address,
            code: groups.join("-"),
        })
    }

    /// Sends one message, after its length in two bytes.
    pub async fn send(&mut self, message: &impl Message) -> io::Result<()> {
        let length = u16::try_from(message.encoded_len()).map_err(io::Error::other)?;
        self.stream
            .write_all(&[&length.to_be_bytes()[..], &message.encode_to_vec()].concat())
            .await?;
        self.stream.flush().await
    }

    pub async fn receive<M: Message + Default>(&mut self) -> io::Result<M> {
        let mut bytes = vec![0; self.stream.read_u16().await?.into()];
        self.stream.read_exact(&mut bytes).await?;
        Ok(M::decode(&bytes[..])?)
    }

    /// Makes the node, which accepted the connection, its HTTP/2 client.
    pub async fn into_connection(self) -> io::Result<Connection> {
        crate::client::tcp::start_http2(self.stream, &RelayUrl::from(self.address))
            .await
            .map_err(io::Error::other)
    }

    /// Makes the computer, which dialled, the HTTP/2 server. Returns when the connection ends.
    pub async fn serve(self, router: Router) -> io::Result<()> {
        crate::server::tcp::serve_http(self.stream, self.address, None, router)
            .await
            .map_err(io::Error::other)
    }
}

/// Takes any key whose holder can sign with it.
#[derive(Debug)]
struct AnyKey;

macro_rules! checks_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            let algorithms = &PROVIDER.signature_verification_algorithms;
            rustls::crypto::verify_tls13_signature_with_raw_key(
                message,
                &key.as_ref().into(),
                signature,
                algorithms,
            )
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for AnyKey {
    checks_signatures!();

    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for AnyKey {
    checks_signatures!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    async fn meet(
        client: &Identity,
        server: &Identity,
    ) -> (io::Result<Channel>, io::Result<Channel>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        tokio::join!(client.dial(listener.local_addr().unwrap()), async {
            server.accept(listener.accept().await?.0).await
        })
    }

    #[tokio::test]
    async fn each_end_learns_a_key_that_the_other_really_holds() {
        let [a, b] = [1, 2].map(|seed| Identity::new(&[seed; 32]).unwrap());
        let ((dialled, accepted), (again, _)) = (meet(&a, &b).await, meet(&a, &b).await);
        let (dialled, accepted) = (dialled.unwrap(), accepted.unwrap());
        assert_eq!(
            (dialled.peer, accepted.peer),
            (b.fingerprint(), a.fingerprint())
        );
        assert!(dialled.code == accepted.code && dialled.code != again.unwrap().code);

        let impostor = Identity(Arc::new(CertifiedKey::new(
            a.0.cert.clone(),
            b.0.key.clone(),
        )));
        assert!(meet(&impostor, &b).await.1.is_err());
        assert!(meet(&b, &impostor).await.0.is_err());
    }
}
