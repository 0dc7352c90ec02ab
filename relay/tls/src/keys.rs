//! The relay's own keys. They live in its database, so that a cluster shares them and a backup has
//! them.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use drover_proto::release::Signer;
use drover_store::Store;
use drover_transport::{Credentials, OWN_CA_NAME};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde::{Deserialize, Serialize};

const FILE: &str = "keys.json";
const VERSION: u64 = 1;
/// Each is a pin that every client names in its first packet.
const MAX_CAS: usize = 4;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    version: u64,
    /// The newest CA comes first.
    cas: Vec<Ca>,
    pub releases: Signer,
}

/// Both parts are in PEM.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Ca {
    certificate: String,
    key: String,
}

impl Keys {
    /// Makes them at the first start. A CA that lies in `dir` as `ca.pem` and `ca.key` is taken
    /// over.
    pub async fn open(store: &Store, relay_id: &str, dir: &Path) -> anyhow::Result<Self> {
        if store.file(FILE).await?.is_none() {
            let ca = match fs::read_to_string(dir.join("ca.key")) {
                Ok(key) => {
                    let missing = || {
                        format!(
                            "{}/ca.pem is missing, and every node has pinned it; restore it",
                            dir.display()
                        )
                    };
                    Ca {
                        certificate: fs::read_to_string(dir.join("ca.pem"))
                            .with_context(missing)?,
                        key,
                    }
                }
                Err(_) => Ca::generate(relay_id)?,
            };
            let keys = Self {
                version: VERSION,
                cas: vec![ca],
                releases: Signer::generate(None),
            };
            store.add_file(FILE, serde_json::to_vec(&keys)?).await?;
            // There is such a file only if a CA was taken over, and the store has its key now.
            let _ = fs::remove_file(dir.join("ca.key"));
        }
        Self::load(store).await
    }

    pub async fn load(store: &Store) -> anyhow::Result<Self> {
        let damaged = "the relay's keys are damaged; restore a backup";
        let contents = store.file(FILE).await?.context(damaged)?;
        let keys: Self = serde_json::from_slice(&contents).context(damaged)?;
        ensure!(
            keys.version <= VERSION,
            "a newer version of Drover wrote the relay's keys; upgrade this relay"
        );
        Ok(keys)
    }

    pub async fn save(&self, store: &Store) -> anyhow::Result<()> {
        Ok(store
            .put_file(FILE, Some(serde_json::to_vec(self)?))
            .await?)
    }

    pub fn add_ca(&mut self, relay_id: &str) -> anyhow::Result<()> {
        ensure!(
            self.cas.len() < MAX_CAS,
            "the relay has {MAX_CAS} CAs; first run `drover rotate ca --retire`"
        );
        self.cas.insert(0, Ca::generate(relay_id)?);
        Ok(())
    }

    pub fn retire_cas(&mut self) -> anyhow::Result<()> {
        ensure!(
            self.cas.len() > 1,
            "the relay has only one CA; `drover rotate ca` adds its successor"
        );
        self.cas.truncate(1);
        Ok(())
    }

    pub fn renew_release_key(&mut self) -> anyhow::Result<()> {
        self.releases = Signer::generate(Some(&self.releases));
        Ok(())
    }

    pub(crate) fn roots(&self) -> String {
        self.cas.iter().map(|ca| ca.certificate.as_str()).collect()
    }

    /// A fresh leaf from each CA. All are valid from long ago to far ahead, so that a node with a
    /// wrong clock still links.
    pub(crate) fn issue(
        &self,
        relay_id: &str,
        hosts: &[String],
    ) -> anyhow::Result<Vec<Credentials>> {
        let issue = |ca: &Ca| {
            let mut leaf = named("Drover relay", [&[OWN_CA_NAME.to_owned()], hosts].concat())?;
            leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            leaf.use_authority_key_identifier_extension = true;
            let key = new_key()?;
            let leaf = leaf.signed_by(
                &key,
                &Issuer::new(ca_params(relay_id)?, KeyPair::from_pem(&ca.key)?),
            )?;
            let chain = vec![
                leaf.into(),
                CertificateDer::from_pem_slice(ca.certificate.as_bytes())?,
            ];
            Ok(Credentials::new(
                chain,
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )?)
        };
        self.cas.iter().map(issue).collect()
    }
}

impl Ca {
    fn generate(relay_id: &str) -> Result<Self, rcgen::Error> {
        let key = new_key()?;
        Ok(Self {
            certificate: ca_params(relay_id)?.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

fn ca_params(relay_id: &str) -> Result<CertificateParams, rcgen::Error> {
    let mut ca = named(&format!("Drover CA {relay_id}"), Vec::new())?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(ca)
}

/// rcgen's default, P-384, makes each handshake dearer at both ends.
pub(crate) fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn named(common_name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    Ok(params)
}
