//! Which certificates a client accepts from a relay.

use std::{fmt, str::FromStr};

use data_encoding::HEXLOWER_PERMISSIVE;
use drover_proto::ids::sha256;
use rustls::pki_types::CertificateDer;
use serde::{Deserialize, Serialize};

/// The name in every certificate from a relay's own CA. That CA signs for nobody else, so the
/// relay is known by whatever address reaches it. No other CA issues names under `.invalid`,
/// so pinning a company's CA still checks the host.
pub const OWN_CA_NAME: &str = "relay.drover.invalid";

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
