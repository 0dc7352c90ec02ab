//! A certificate by ACME, proved with TLS-ALPN-01 on the relay's own port, and renewed when the
//! authority suggests.
//!
//! Until the first one comes, and whenever the authority is down, nodes and the CLI work on by the
//! relay's own CA.

mod schedule;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use drover_host::private_file;
use drover_proto::{
    text::inert_line,
    time::{iso, millis, rough, unix_ms},
};
use drover_transport::{Credentials, RelayUrl};
use instant_acme::{
    Account, AuthorizationStatus, CertificateIdentifier, ChallengeType, Identifier, NewAccount,
    NewOrder, Order, OrderStatus, RetryPolicy,
};
use rcgen::{CertificateParams, CustomExtension};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use schedule::Renewal;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::keys::new_key;
use crate::{certificate_files::certificates, relay_tls::RelayTls};

const VERSION: u64 = 1;
const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";
const RATE_LIMITED: &str = "urn:ietf:params:acme:error:rateLimited";
const NO_ACCOUNT: &str = "urn:ietf:params:acme:error:accountDoesNotExist";
const HOUR: Duration = Duration::from_secs(3600);
const AUTHORITY_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(clap::Args, Debug, Clone)]
#[group(id = "acme_options")]
pub struct Options {
    /// Get a certificate for --public-url by ACME, accepting the authority's terms; port 443 must
    /// lead here
    #[arg(long, requires = "public_url", conflicts_with = "cert")]
    acme: bool,

    /// Where the authority may write to you
    #[arg(long, value_name = "ADDRESS")]
    acme_email: Option<String>,

    /// The authority
    #[arg(long, value_name = "URL", default_value = LETS_ENCRYPT)]
    acme_directory: url::Url,
}

/// `acme.json`. It is good only for its directory, and its certificate only for its host.
#[derive(Default, Serialize, Deserialize)]
struct AcmeFile {
    directory: String,
    account: Option<serde_json::Value>,
    /// The address that the authority was last told.
    #[serde(default)]
    email: Option<String>,
    host: String,
    chain: String,
    key: String,
}

struct Client {
    options: Options,
    tls: Arc<RelayTls>,
    path: PathBuf,
    file: AcmeFile,
}

impl Options {
    pub fn check(&self, url: &RelayUrl) -> anyhow::Result<()> {
        let is_address = url.host().parse::<std::net::IpAddr>().is_ok();
        ensure!(
            !(self.acme && is_address),
            "--acme needs a name in --public-url, and {} is an address",
            url.host()
        );
        let is_set_up = self.acme_email.is_some() || self.acme_directory.as_str() != LETS_ENCRYPT;
        ensure!(
            self.acme || !is_set_up,
            "--acme-email and --acme-directory need --acme; add it, or leave them out"
        );
        Ok(())
    }

    /// Shows the certificate that it has, and returns what gets and renews one.
    pub fn start(
        &self,
        dir: &Path,
        tls: Arc<RelayTls>,
    ) -> anyhow::Result<Option<impl Future<Output = ()> + use<>>> {
        if !self.acme {
            return Ok(None);
        }
        let path = dir.join("acme.json");
        let directory = self.acme_directory.to_string();
        let file = private_file::read_json::<AcmeFile>(&path, VERSION)?
            .filter(|file| file.directory == directory);
        let client = Client {
            options: self.clone(),
            tls,
            path,
            file: file.unwrap_or(AcmeFile {
                directory,
                ..AcmeFile::default()
            }),
        };
        let renewal = if client.file.host == client.tls.url.host() {
            Some(client.show()?)
        } else {
            None
        };
        Ok(Some(client.renew_for_ever(renewal)))
    }
}

impl Client {
    /// `renewal` is that of the certificate which it has.
    async fn renew_for_ever(mut self, mut renewal: Option<Renewal>) {
        let mut failures = 0;
        let mut is_new = false;
        loop {
            if let Some(renewal) = &mut renewal {
                let has_waited = self.wait_until_due(renewal).await;
                if has_waited {
                    failures = 0;
                } else if is_new {
                    failures += 1;
                    let delay = schedule::retry_delay(failures);
                    tracing::warn!(
                        "the authority wants its new certificate renewed already; waiting {}",
                        rough(delay)
                    );
                    sleep(delay).await;
                }
            }
            let obtained = timeout(AUTHORITY_TIMEOUT, self.obtain())
                .await
                .context("the authority took too long")
                .flatten();
            is_new = obtained.is_ok();
            match obtained.and_then(|()| self.show()) {
                Ok(next) => {
                    self.note_obtained(&next).await;
                    renewal = Some(next);
                }
                Err(error) => {
                    failures += 1;
                    let delay = schedule::retry_delay(failures);
                    let why = explain(&error);
                    tracing::warn!(
                        "cannot get a certificate, and trying again in {}: {why}",
                        rough(delay)
                    );
                    self.tls
                        .certificate_failure
                        .send_replace(Some(format!("cannot get a certificate: {why}")));
                    sleep(delay).await;
                }
            }
        }
    }

    async fn note_obtained(&self, next: &Renewal) {
        self.tls.certificate_failure.send_replace(None);
        tracing::info!(
            "got a certificate for {}, valid until {}",
            self.file.host,
            iso(next.expires_ms)
        );
        // Were the clock ahead, each new certificate would be due at once.
        if next.due_ms <= unix_ms() {
            tracing::warn!(
                "by this machine's clock the new certificate is old already; set the \
                             clock"
            );
            sleep(HOUR * 48).await;
        }
    }

    /// Keeps asking the authority meanwhile, since it moves the window forward before it revokes a
    /// certificate. Returns false if the certificate was due already.
    async fn wait_until_due(&mut self, renewal: &mut Renewal) -> bool {
        let mut has_waited = false;
        while unix_ms() < renewal.expires_ms {
            let asked = timeout(AUTHORITY_TIMEOUT, self.ask_for_window(renewal))
                .await
                .context("it took too long")
                .flatten();
            let recheck = asked.unwrap_or_else(|error| {
                tracing::warn!("cannot ask the authority when to renew: {error:#}");
                schedule::DEFAULT_RECHECK
            });
            if renewal.due_ms <= unix_ms() {
                break;
            }
            tracing::info!(
                "the certificate for {} will be renewed at {}",
                self.file.host,
                iso(renewal.due_ms)
            );
            has_waited = true;
            sleep_until(renewal.due_ms.min(unix_ms() + millis(recheck))).await;
            if renewal.due_ms <= unix_ms() {
                break;
            }
        }
        has_waited
    }

    /// Asks by ACME Renewal Information (ARI, RFC 9773), and returns how soon to ask again.
    async fn ask_for_window(&mut self, renewal: &mut Renewal) -> anyhow::Result<Duration> {
        let certificate = self.certificate_id()?;
        match self.account().await?.renewal_info(&certificate).await {
            Ok((info, retry_after)) => {
                renewal.follow(&info.suggested_window);
                Ok(schedule::recheck_delay(retry_after))
            }
            Err(instant_acme::Error::Unsupported(_)) => Ok(schedule::DEFAULT_RECHECK),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns when to renew it.
    fn show(&self) -> anyhow::Result<Renewal> {
        let chain = certificates(&self.path, &self.file.chain)?;
        let validity = x509_parser::parse_x509_certificate(&chain[0])?
            .1
            .validity()
            .clone();
        let [from, until] = [validity.not_before, validity.not_after]
            .map(|time| time.timestamp().unsigned_abs() * 1000);
        let credentials = Credentials::new(
            chain,
            PrivateKeyDer::from_pem_slice(self.file.key.as_bytes())?,
        )?;
        self.tls
            .change(|published| published.public = Some(credentials));
        Ok(Renewal::new(from, until))
    }

    async fn obtain(&mut self) -> anyhow::Result<()> {
        let host = self.tls.url.host().to_owned();
        let mut order = self.new_order(&host).await?;
        self.prove(&mut order, &host).await?;
        let retry_policy = RetryPolicy::default().timeout(AUTHORITY_TIMEOUT);
        let status = order.poll_ready(&retry_policy).await;
        if !matches!(status, Ok(OrderStatus::Ready)) {
            let why = status.map_or_else(
                |error| error.to_string(),
                |status| format!("its order is {status:?}"),
            );
            bail!(
                "{host} was not validated ({why}); check that the name, on TCP port 443, leads to \
                 this relay"
            );
        }
        let key = order.finalize().await?;
        self.file.chain = order.poll_certificate(&retry_policy).await?;
        self.file.key = key;
        self.file.host = host;
        // Asking again because of a full disk would only use up the authority's allowance.
        if let Err(problem) = private_file::write_json(&self.path, VERSION, &self.file) {
            tracing::warn!("{problem}");
        }
        Ok(())
    }

    /// A renewal names the certificate that it replaces, which exempts it from Let's Encrypt's rate
    /// limits.
    async fn new_order(&mut self, host: &str) -> anyhow::Result<Order> {
        let account = self.account().await?;
        let names = [Identifier::Dns(host.to_owned())];
        if self.file.host == host
            && let Ok(old) = self.certificate_id()
        {
            match account
                .new_order(&NewOrder::new(&names).replaces(old))
                .await
            {
                Ok(order) => return Ok(order),
                Err(instant_acme::Error::Api(problem))
                    if problem.r#type.as_deref() == Some(RATE_LIMITED) =>
                {
                    return Err(problem.into());
                }
                // The authority may have no ARI, or may count the certificate as replaced by an
                // order that failed.
                Err(error) => {
                    tracing::debug!("ordering without naming the old certificate: {error}")
                }
            }
        }
        match account.new_order(&NewOrder::new(&names)).await {
            Err(instant_acme::Error::Api(problem))
                if problem.r#type.as_deref() == Some(NO_ACCOUNT) =>
            {
                tracing::warn!(
                    "the authority has forgotten the relay's account, so it gets a new one"
                );
                self.file.account = None;
                Ok(self
                    .account()
                    .await?
                    .new_order(&NewOrder::new(&names))
                    .await?)
            }
            order => Ok(order?),
        }
    }

    fn certificate_id(&self) -> anyhow::Result<CertificateIdentifier<'static>> {
        let chain = certificates(&self.path, &self.file.chain)?;
        Ok(CertificateIdentifier::try_from(&chain[0])
            .map_err(anyhow::Error::msg)?
            .into_owned())
    }

    async fn account(&mut self) -> anyhow::Result<Account> {
        if let Some(file) = self.file.account.clone() {
            let account = Account::builder()?
                .from_credentials(serde_json::from_value(file)?)
                .await?;
            if let Err(error) = self.update_email(&account).await {
                tracing::warn!("cannot tell the authority the new --acme-email: {error:#}");
            }
            return Ok(account);
        }
        let contact = self
            .options
            .acme_email
            .as_ref()
            .map(|address| format!("mailto:{address}"));
        let contact = contact.as_deref();
        let new = NewAccount {
            contact: contact.as_slice(),
            terms_of_service_agreed: true,
            only_return_existing: false,
        };
        let (account, credentials) = Account::builder()?
            .create(&new, self.file.directory.clone(), None)
            .await
            .context("cannot make an account at --acme-directory")?;
        self.file.account = Some(serde_json::to_value(credentials)?);
        self.file.email = self.options.acme_email.clone();
        private_file::write_json(&self.path, VERSION, &self.file)?;
        Ok(account)
    }

    async fn update_email(&mut self, account: &Account) -> anyhow::Result<()> {
        if self.file.email == self.options.acme_email {
            return Ok(());
        }
        let contact = self
            .options
            .acme_email
            .as_ref()
            .map(|address| format!("mailto:{address}"));
        account
            .update_contacts(contact.as_deref().as_slice())
            .await?;
        self.file.email = self.options.acme_email.clone();
        Ok(private_file::write_json(&self.path, VERSION, &self.file)?)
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
            let mut params = CertificateParams::new([host.to_owned()])?;
            let key = new_key()?;
            params
                .custom_extensions
                .push(CustomExtension::new_acme_identifier(
                    challenge.key_authorization().digest().as_ref(),
                ));
            self.tls.certificates.answer_challenge(
                params.self_signed(&key)?.into(),
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )?;
            challenge.set_ready().await?;
        }
        Ok(())
    }
}

fn explain(error: &anyhow::Error) -> String {
    let why = inert_line(&format!("{error:#}"));
    if why.contains("UnknownIssuer") {
        format!("{why}; name the authority's own CA in SSL_CERT_FILE")
    } else {
        why
    }
}

/// Sleeps in steps, since the clock may be set meanwhile.
async fn sleep_until(at_ms: u64) {
    while let Some(left_ms @ 1..) = at_ms.checked_sub(unix_ms()) {
        sleep(Duration::from_millis(left_ms).min(HOUR)).await;
    }
}
