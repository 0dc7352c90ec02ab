//! Asks UOA whether an app's ticket is good. Only UOA knows of a ban or a sign-out, so no ticket is checked offline.

use std::time::Duration;

use anyhow::{Context, ensure};
use data_encoding::HEXLOWER;
use drover_proto::{ids, limits::TICKET_LIFETIME, time::unix_ms};
use drover_transport::RelayUrl;
use reqwest::{Url, redirect::Policy};
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

const MAX_TICKET_BYTES: usize = 8192;
const TIMEOUT: Duration = Duration::from_secs(5);
const ANYONE: &str = "any";

#[derive(clap::Args, Debug, Clone)]
#[group(id = "gateway-options")]
pub struct Options {
    /// Admit the Kelpie apps of this UOA user id as devices, or `any`; repeat for more
    #[arg(long = "kelpie-account", value_name = "ID", requires = "uoa_secret")]
    accounts: Vec<String>,

    /// The secret that UOA issued for the host of --public-url
    #[arg(long, value_name = "SECRET", env = "DROVER_UOA_SECRET", hide_env_values = true)]
    uoa_secret: Option<String>,

    /// The UOA that issues the apps' tickets
    #[arg(long, value_name = "URL", default_value = "https://authentication.unlikeotherai.com")]
    uoa_url: Url,
}

pub struct Uoa {
    http: reqwest::Client,
    endpoint: Url,
    credential: String,
    resource: Url,
    accounts: Vec<String>,
}

/// Whose a ticket is. A renewal must keep all of it.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Holder {
    pub iss: String,
    pub sub: String,
    client_id: String,
}

#[derive(Deserialize)]
struct Verdict {
    active: bool,
    aud: String,
    exp: u64,
    #[serde(flatten)]
    holder: Holder,
}

impl Uoa {
    /// `None` unless some account is to be admitted.
    pub fn new(options: &Options, public_url: &RelayUrl) -> anyhow::Result<Option<Self>> {
        let Some(secret) = options.uoa_secret.as_ref().filter(|_| !options.accounts.is_empty()) else {
            return Ok(None);
        };
        let is_local = matches!(options.uoa_url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        ensure!(
            options.uoa_url.scheme() == "https" || is_local,
            "--uoa-url must start with https://, since the secret goes there"
        );
        let resource = Url::parse(&public_url.to_string())?.join(super::PATH)?;
        let domain = resource.host_str().unwrap_or_default();
        let mut endpoint =
            Url::parse(&format!("{}/oauth/kelpie/connect/validate", options.uoa_url.as_str().trim_end_matches('/')))?;
        endpoint.query_pairs_mut().append_pair("domain", domain);
        let http = reqwest::Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build();
        Ok(Some(Self {
            http: http.context("cannot set up HTTPS to UOA; check the system's CA certificates")?,
            endpoint,
            credential: HEXLOWER.encode(&ids::sha256(format!("{domain}{}", secret.trim()).as_bytes())),
            resource,
            accounts: options.accounts.clone(),
        }))
    }

    /// Returns its holder and when it runs out.
    pub async fn check(&self, ticket: &str) -> anyhow::Result<(Holder, Instant)> {
        ensure!((1..=MAX_TICKET_BYTES).contains(&ticket.len()), "it has no ticket of a fitting size");
        let asking =
            self.http.post(self.endpoint.clone()).bearer_auth(&self.credential).json(&json!({"ticket": ticket}));
        let answer = asking.send().await.context("UOA does not answer")?;
        ensure!(answer.status() != 401, "UOA refuses its ticket, or the relay's --uoa-secret");
        let Verdict { active, aud, exp, holder } =
            answer.error_for_status()?.json().await.context("UOA's answer cannot be read")?;
        ensure!(
            active && Url::parse(&aud).is_ok_and(|aud| aud == self.resource),
            "its ticket is not for {}",
            self.resource
        );
        let allowed =
            self.accounts.iter().any(|account| *account == holder.sub || account.eq_ignore_ascii_case(ANYONE));
        ensure!(allowed, "its account is not admitted; `--kelpie-account {}` would admit it", holder.sub);
        let left = Duration::from_secs(exp).saturating_sub(Duration::from_millis(unix_ms()));
        ensure!(!left.is_zero(), "its ticket has run out, by the relay's clock");
        Ok((holder, Instant::now() + left.min(TICKET_LIFETIME)))
    }
}
