//! A certificate by ACME, proved with TLS-ALPN-01 on the relay's own port, and renewed after two thirds of its life.
//!
//! Until the first one comes, and whenever the authority is down, nodes and the CLI work on by the relay's own CA.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use drover_proto::{
    private_file,
    time::{iso, rough, unix_ms},
};
use drover_transport::{Credentials, RelayUrl};
use instant_acme::{
    Account, AuthorizationStatus, ChallengeType, Identifier, NewAccount, NewOrder, Order, OrderStatus, RetryPolicy,
};
use rcgen::{CertificateParams, CustomExtension};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::{Face, given::certificates, keys::new_key};

const VERSION: u64 = 1;
const FIRST_RETRY: Duration = Duration::from_secs(15);
/// Let's Encrypt allows five failed validations an hour.
const RETRY_GROWTH: u32 = 4;
const SLOWEST_RETRY: Duration = Duration::from_secs(3600);
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(clap::Args, Debug, Clone)]
#[group(id = "acme_options")]
pub struct Options {
    /// Get a certificate for --public-url by ACME, accepting the authority's terms; port 443 must lead here
    #[arg(long, requires = "public_url", conflicts_with = "cert")]
    acme: bool,

    /// Where the authority may write to you
    #[arg(long, value_name = "ADDRESS")]
    acme_email: Option<String>,

    /// The authority
    #[arg(long, value_name = "URL", default_value = "https://acme-v02.api.letsencrypt.org/directory")]
    acme_directory: url::Url,
}

/// `acme.json`. It is good only for its directory, and its certificate only for its host.
#[derive(Default, Serialize, Deserialize)]
struct Kept {
    directory: String,
    account: Option<serde_json::Value>,
    host: String,
    chain: String,
    key: String,
}

struct Client {
    options: Options,
    face: Arc<Face>,
    path: PathBuf,
    kept: Kept,
}

impl Options {
    pub(crate) fn check(&self, url: &RelayUrl) -> anyhow::Result<()> {
        let is_address = url.host().parse::<std::net::IpAddr>().is_ok();
        ensure!(!(self.acme && is_address), "--acme needs a name in --public-url, and {} is an address", url.host());
        Ok(())
    }

    /// Shows the certificate that it has, and returns what gets and renews one.
    pub(crate) fn start(
        &self,
        dir: &Path,
        face: Arc<Face>,
    ) -> anyhow::Result<Option<impl Future<Output = ()> + use<>>> {
        if !self.acme {
            return Ok(None);
        }
        let (path, directory) = (dir.join("acme.json"), self.acme_directory.to_string());
        let kept = private_file::read_json::<Kept>(&path, VERSION)?.filter(|kept| kept.directory == directory);
        let client =
            Client { options: self.clone(), face, path, kept: kept.unwrap_or(Kept { directory, ..Kept::default() }) };
        let due_ms = if client.kept.host == client.face.url.host() { client.show()? } else { 0 };
        Ok(Some(client.renew_for_ever(due_ms)))
    }
}

impl Client {
    async fn renew_for_ever(mut self, mut due_ms: u64) {
        let mut retry = FIRST_RETRY;
        loop {
            // In steps, since the clock may be set meanwhile.
            while let Some(left_ms @ 1..) = due_ms.checked_sub(unix_ms()) {
                sleep(Duration::from_millis(left_ms).min(SLOWEST_RETRY)).await;
            }
            let obtained = timeout(PATIENCE, self.obtain()).await.context("the authority took too long").flatten();
            match obtained.and_then(|()| self.show()) {
                // Were the clock ahead, a new certificate would be due at once.
                Ok(next_ms) if next_ms <= unix_ms() => {
                    tracing::warn!("by this machine's clock the new certificate is old already; set the clock");
                    sleep(SLOWEST_RETRY * 48).await;
                }
                Ok(next_ms) => {
                    tracing::info!("got a certificate for {}, and will renew it at {}", self.kept.host, iso(next_ms));
                    (due_ms, retry) = (next_ms, FIRST_RETRY);
                }
                Err(error) => {
                    tracing::warn!("cannot get a certificate, and trying again in {}: {error:#}", rough(retry));
                    sleep(retry).await;
                    retry = (retry * RETRY_GROWTH).min(SLOWEST_RETRY);
                }
            }
        }
    }

    /// Returns when to renew it.
    fn show(&self) -> anyhow::Result<u64> {
        let chain = certificates(&self.path, &self.kept.chain)?;
        let validity = x509_parser::parse_x509_certificate(&chain[0])?.1.validity().clone();
        let [from, until] =
            [validity.not_before, validity.not_after].map(|time| time.timestamp().unsigned_abs() * 1000);
        let credentials = Credentials::new(chain, PrivateKeyDer::from_pem_slice(self.kept.key.as_bytes())?)?;
        self.face.change(|known| known.public = Some(credentials));
        Ok(from + until.saturating_sub(from) / 3 * 2)
    }

    async fn obtain(&mut self) -> anyhow::Result<()> {
        let host = self.face.url.host().to_owned();
        let mut order = self.account().await?.new_order(&NewOrder::new(&[Identifier::Dns(host.clone())])).await?;
        self.prove(&mut order, &host).await?;
        let patience = RetryPolicy::default().timeout(PATIENCE);
        let status = order.poll_ready(&patience).await;
        if !matches!(status, Ok(OrderStatus::Ready)) {
            bail!("{host} was not validated ({status:?}); check that the name, on TCP port 443, leads to this relay");
        }
        let key = order.finalize().await?;
        (self.kept.chain, self.kept.key, self.kept.host) = (order.poll_certificate(&patience).await?, key, host);
        // Asking again because of a full disk would only use up the authority's allowance.
        if let Err(problem) = private_file::write_json(&self.path, VERSION, &self.kept) {
            tracing::warn!("{problem}");
        }
        Ok(())
    }

    async fn account(&mut self) -> anyhow::Result<Account> {
        if let Some(kept) = self.kept.account.clone() {
            return Ok(Account::builder()?.from_credentials(serde_json::from_value(kept)?).await?);
        }
        let contact = self.options.acme_email.as_ref().map(|address| format!("mailto:{address}"));
        let contact = contact.as_deref();
        let new =
            NewAccount { contact: contact.as_slice(), terms_of_service_agreed: true, only_return_existing: false };
        let (account, credentials) = Account::builder()?.create(&new, self.kept.directory.clone(), None).await?;
        self.kept.account = Some(serde_json::to_value(credentials)?);
        private_file::write_json(&self.path, VERSION, &self.kept)?;
        Ok(account)
    }

    async fn prove(&self, order: &mut Order, host: &str) -> anyhow::Result<()> {
        let mut authorizations = order.authorizations();
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            if authorization.status != AuthorizationStatus::Pending {
                continue;
            }
            let mut challenge = authorization
                .challenge(ChallengeType::TlsAlpn01)
                .context("the authority does not offer TLS-ALPN-01")?;
            let (mut params, key) = (CertificateParams::new([host.to_owned()])?, new_key()?);
            params
                .custom_extensions
                .push(CustomExtension::new_acme_identifier(challenge.key_authorization().digest().as_ref()));
            self.face
                .certificates
                .answer_challenge(params.self_signed(&key)?.into(), PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
            challenge.set_ready().await?;
        }
        Ok(())
    }
}
