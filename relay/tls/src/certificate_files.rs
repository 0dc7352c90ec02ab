//! A certificate from files, which is read again whenever they change.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use drover_transport::{Credentials, Fingerprint, Trust};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::relay_tls::RelayTls;

const POLL: Duration = Duration::from_secs(1);

pub struct CertificateFiles {
    pub chain: PathBuf,
    pub key: PathBuf,
    /// Clients see a proxy's certificate, and not this one.
    pub is_hidden: bool,
}

impl CertificateFiles {
    /// Returns what keeps it current. A pair that does not fit, as between the writes of a renewal,
    /// changes nothing.
    pub fn show(self, tls: Arc<RelayTls>) -> anyhow::Result<impl Future<Output = ()>> {
        let mut seen = self.read()?;
        self.apply(&tls, &seen)?;
        Ok(async move {
            loop {
                tokio::time::sleep(POLL).await;
                let Some(changed) = self.read().ok().filter(|now| *now != seen) else {
                    continue;
                };
                match self.apply(&tls, &changed) {
                    Ok(()) => tracing::info!(
                        "now showing the new certificate in {}",
                        self.chain.display()
                    ),
                    Err(error) => tracing::warn!("keeping the old certificate: {error:#}"),
                }
                seen = changed;
            }
        })
    }

    fn read(&self) -> anyhow::Result<[String; 2]> {
        Ok([read_text(&self.chain)?, read_text(&self.key)?])
    }

    fn apply(&self, tls: &RelayTls, [chain, key]: &[String; 2]) -> anyhow::Result<()> {
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).with_context(|| {
            format!(
                "{} holds no usable key; give an unencrypted PEM private key",
                self.key.display()
            )
        })?;
        let credentials = Credentials::new(certificates(&self.chain, chain)?, key)
            .context("cannot use the certificate; check that --key is the key of --cert")?;
        tls.change(|published| {
            if !self.is_hidden {
                published.outer = Some(credentials.trust());
            }
            published.public = Some(credentials);
        });
        Ok(())
    }
}

/// Pins the last certificate in the file.
pub fn root_in(path: &Path) -> anyhow::Result<Trust> {
    Ok(Trust {
        pins: certificates(path, &read_text(path)?)?
            .last()
            .map(Fingerprint::of)
            .into_iter()
            .collect(),
    })
}

pub(crate) fn certificates(path: &Path, pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .with_context(|| format!("{} is not valid PEM", path.display()))?;
    ensure!(
        !chain.is_empty(),
        "{} holds no certificate; give a PEM file with the relay's certificate first",
        path.display()
    );
    Ok(chain)
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(path)
        .with_context(|| format!("cannot read {} as PEM text", path.display()))?;
    Ok(text.replace('\u{feff}', ""))
}
