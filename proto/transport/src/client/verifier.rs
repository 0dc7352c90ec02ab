//! Checks a relay's certificate against what the client trusts.

use std::{
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use drover_proto::time::rough;
use rustls::{
    CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use super::error::ConnectError;
use crate::{
    trust::{Fingerprint, OWN_CA_NAME, Trust},
    tuning::PROVIDER,
};

/// These are loaded at their first use, so that a node with pins never holds them.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// Checks one dial's handshakes and remembers why it said no, which TLS reduces to an alert.
#[derive(Debug)]
pub(super) struct Verifier {
    trust: Trust,
    rejection: Mutex<Option<ConnectError>>,
}

impl Verifier {
    pub(super) fn new(trust: Trust) -> Arc<Self> {
        Arc::new(Self {
            trust,
            rejection: Mutex::default(),
        })
    }

    /// The settings for one handshake. They name the pinned roots, so that the relay can choose a
    /// chain which ends in one.
    pub(super) fn tls_config(
        self: &Arc<Self>,
        protocol: &[u8],
    ) -> Result<rustls::ClientConfig, rustls::Error> {
        let mut tls = rustls::ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(self.clone())
            .with_no_client_auth();
        tls.resumption = rustls::client::Resumption::disabled();
        tls.alpn_protocols = vec![protocol.to_vec()];
        tls.alpn_protocols
            .extend(self.trust.pins.iter().map(Fingerprint::hint));
        Ok(tls)
    }

    /// Remembers a cause that says more than the failure of the other transport.
    pub(super) fn reject(&self, error: ConnectError) {
        if let Ok(mut rejection) = self.rejection.lock() {
            rejection.get_or_insert(error);
        }
    }

    pub(super) fn take_rejection(&self) -> Option<ConnectError> {
        self.rejection.lock().ok()?.take()
    }

    fn check(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let is_pinned = |certificate: &CertificateDer<'_>| {
            self.trust.pins.contains(&Fingerprint::of(certificate))
        };
        if is_pinned(leaf) {
            return Ok(());
        }
        let mut pinned = RootCertStore::empty();
        pinned.add_parsable_certificates(
            rest.iter()
                .filter(|certificate| is_pinned(certificate))
                .cloned(),
        );
        let roots = if self.trust.pins.is_empty() {
            &SYSTEM_ROOTS
        } else {
            &pinned
        };
        let leaf = ParsedCertificate::try_from(leaf)?;
        verify_server_cert_signed_by_trust_anchor(
            &leaf,
            roots,
            rest,
            now,
            PROVIDER.signature_verification_algorithms.all,
        )?;
        let own_name = ServerName::try_from(OWN_CA_NAME).expect("it is a DNS name");
        verify_server_name(&leaf, &own_name).or_else(|_| verify_server_name(&leaf, host))
    }

    fn explain(&self, error: &rustls::Error, root: &CertificateDer<'_>) -> ConnectError {
        let gap = |later: &UnixTime, earlier: &UnixTime| {
            rough(Duration::from_secs(
                later.as_secs().abs_diff(earlier.as_secs()),
            ))
        };
        let why = match error {
            rustls::Error::InvalidCertificate(CertificateError::NotValidYetContext {
                time,
                not_before,
            }) => {
                format!(
                    "it is not valid for another {}; this machine's clock is probably that far \
                     behind, so set it",
                    gap(not_before, time)
                )
            }
            rustls::Error::InvalidCertificate(CertificateError::ExpiredContext {
                time,
                not_after,
            }) => {
                format!(
                    "by this machine's clock it expired {} ago; set the clock, or renew the \
                     certificate",
                    gap(time, not_after)
                )
            }
            rustls::Error::InvalidCertificate(
                reason @ CertificateError::NotValidForNameContext { .. },
            ) => {
                format!("{reason}; dial one of those names")
            }
            _ if self.trust.pins.is_empty() => {
                return ConnectError::UnknownCa(Fingerprint::of(root));
            }
            _ => return ConnectError::WrongCa(Fingerprint::of(root)),
        };
        ConnectError::Certificate(why)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.check(leaf, rest, host, now)
            .map(|()| ServerCertVerified::assertion())
            .inspect_err(|error| {
                if let Ok(mut rejection) = self.rejection.lock() {
                    *rejection = Some(self.explain(error, rest.last().unwrap_or(leaf)));
                }
            })
    }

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
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &PROVIDER.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER
            .signature_verification_algorithms
            .supported_schemes()
    }
}
