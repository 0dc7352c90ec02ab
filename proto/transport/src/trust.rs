//! Which certificates a client accepts from a relay.

use std::{
    fmt,
    str::FromStr,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use data_encoding::HEXLOWER_PERMISSIVE;
use drover_proto::{ids::sha256, time::rough};
use rustls::{
    CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use serde::{Deserialize, Serialize};

use crate::{ConnectError, tuning::PROVIDER};

/// The name in every certificate from a relay's own CA. That CA signs for nobody else, so the
/// relay is known by whatever address reaches it. No other CA issues names under `.invalid`,
/// so pinning a company's CA still checks the host.
pub const OWN_CA_NAME: &str = "relay.drover.invalid";

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// The SHA-256 of a certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Fingerprint(pub [u8; 32]);

/// The roots that a relay's chain must include. With none, the system's roots decide.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Trust {
    pub pins: Vec<Fingerprint>,
}

impl Fingerprint {
    pub fn of(certificate: &CertificateDer<'_>) -> Self {
        Self(sha256(certificate))
    }

    /// The ALPN protocol by which a client says that it has pinned this root.
    pub(crate) fn hint(&self) -> Vec<u8> {
        format!("drover-root/{}", HEXLOWER_PERMISSIVE.encode(&self.0[..8])).into_bytes()
    }
}

impl Trust {
    pub fn from_wire(pins: &[bytes::Bytes]) -> Self {
        Self {
            pins: pins
                .iter()
                .filter_map(|pin| pin[..].try_into().ok().map(Fingerprint))
                .collect(),
        }
    }

    pub fn to_wire(&self) -> Vec<bytes::Bytes> {
        self.pins.iter().map(|pin| pin.0.to_vec().into()).collect()
    }

    /// Takes the roots that a relay announces, if they continue the present ones. Roots that
    /// do not would lock out a client that reaches the relay through another certificate.
    pub fn adopt(&mut self, announced: Self) {
        if self.overlaps(&announced) {
            *self = announced;
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        other.pins.iter().any(|pin| self.pins.contains(pin))
    }
}

/// Checks one dial's handshakes and remembers why it said no, which TLS reduces to an alert.
#[derive(Debug)]
pub(crate) struct Verifier {
    pub trust: Trust,
    rejection: Mutex<Option<ConnectError>>,
}

impl Verifier {
    pub(crate) fn new(trust: Trust) -> Arc<Self> {
        Arc::new(Self {
            trust,
            rejection: Mutex::default(),
        })
    }

    /// Remembers a cause that says more than the failure of the other transport.
    pub(crate) fn reject(&self, error: ConnectError) {
        if let Ok(mut rejection) = self.rejection.lock() {
            rejection.get_or_insert(error);
        }
    }

    pub(crate) fn take_rejection(&self) -> Option<ConnectError> {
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

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", HEXLOWER_PERMISSIVE.encode(&self.0))
    }
}

impl FromStr for Fingerprint {
    type Err = String;

    /// Also reads the capitals and colons that `openssl x509 -fingerprint -sha256` prints.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let hex = text.trim_start_matches("sha256").replace(':', "");
        let bytes = HEXLOWER_PERMISSIVE
            .decode(hex.as_bytes())
            .ok()
            .and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or_else(|| {
            "a fingerprint is `sha256:` and 64 hex digits, as the relay prints when it starts"
                .into()
        })
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.to_string()
    }
}
