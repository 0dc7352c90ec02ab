//! Which certificate a client is shown.
//!
//! A client names the roots that it has pinned among its ALPN protocols, and gets a chain that ends
//! in one of them. So a relay can take a new CA, or a public certificate, and still be known to a
//! node that was offline meanwhile.

use std::sync::{Arc, PoisonError, RwLock};

use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::{Fingerprint, Trust, tuning::PROVIDER};

/// The ALPN protocol of ACME's validation (RFC 8737).
pub(super) const ACME_PROTOCOL: &[u8] = b"acme-tls/1";

/// A chain and its key.
#[derive(Debug, Clone)]
pub struct Credentials {
    certified: Arc<CertifiedKey>,
    root: Option<Fingerprint>,
}

/// Clones share them. A change applies from the next handshake on, and ends no connection.
#[derive(Debug, Clone, Default)]
pub struct Certificates(Arc<RwLock<Shown>>);

#[derive(Debug, Default)]
struct Shown {
    chains: Vec<Credentials>,
    challenge: Option<Arc<CertifiedKey>>,
}

impl Credentials {
    /// The leaf comes first. A private root comes last, so that clients can pin it.
    pub fn new(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self, rustls::Error> {
        let is_root = |certificate: &&CertificateDer<'_>| {
            webpki::EndEntityCert::try_from(*certificate)
                .is_ok_and(|parsed| parsed.issuer() == parsed.subject())
        };
        let root = chain.last().filter(is_root).map(Fingerprint::of);
        Ok(Self {
            certified: Arc::new(CertifiedKey::from_der(chain, key, &PROVIDER)?),
            root,
        })
    }

    /// What clients should trust: the chain's root if it carries one, else the system's roots.
    pub fn trust(&self) -> Trust {
        Trust {
            pins: self.root.into_iter().collect(),
        }
    }
}

impl Certificates {
    /// A client gets the first chain whose root it has pinned, or else the first.
    pub fn set_chains(&self, chains: Vec<Credentials>) {
        self.0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .chains = chains;
    }

    /// Sets the certificate that only ACME's validation is shown. Such a certificate has a critical
    /// extension, so it cannot be checked like others.
    pub fn answer_challenge(
        &self,
        certificate: CertificateDer<'static>,
        key: PrivateKeyDer<'static>,
    ) -> Result<(), rustls::Error> {
        let certified = CertifiedKey::new(
            vec![certificate],
            PROVIDER.key_provider.load_private_key(key)?,
        );
        self.0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .challenge = Some(Arc::new(certified));
        Ok(())
    }
}

impl From<Credentials> for Certificates {
    fn from(only: Credentials) -> Self {
        Self(Arc::new(RwLock::new(Shown {
            chains: vec![only],
            challenge: None,
        })))
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let shown = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let offers = |protocol: &[u8]| {
            hello
                .alpn()
                .into_iter()
                .flatten()
                .any(|offered| offered == protocol)
        };
        if offers(ACME_PROTOCOL) {
            return shown.challenge.clone();
        }
        let pinned = shown
            .chains
            .iter()
            .find(|chain| chain.root.is_some_and(|root| offers(&root.hint())));
        pinned
            .or(shown.chains.first())
            .map(|chain| chain.certified.clone())
    }
}
