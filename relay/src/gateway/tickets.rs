//! Asks UOA whether an app's ticket is good. Only UOA knows of a ban or a sign-out, so no ticket is
//! checked offline.

use std::time::Duration;

use anyhow::{bail, ensure};
use drover_identity::{
    Authority, Person,
    providers::{Provider, Uoa},
};
use drover_proto::{ids, limits::TICKET_LIFETIME, names, time::unix_ms};
use drover_transport::RelayUrl;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;
use url::Url;

use crate::people;

const MAX_TICKET_BYTES: usize = 8192;
const ANYONE: &str = "any";

#[derive(clap::Args, Debug, Clone)]
#[group(id = "gateway-options")]
pub struct Options {
    /// Admit the Kelpie apps of this UOA user id, or of `any`, as the fleet's devices; repeat for
    /// more
    #[arg(long = "kelpie-account", value_name = "ID", requires = "uoa_secret")]
    accounts: Vec<String>,

    /// The secret that UOA issued for the host of --public-url. With --uoa-sign-in, it admits
    /// people's own apps
    #[arg(
        long,
        value_name = "SECRET",
        env = "DROVER_UOA_SECRET",
        hide_env_values = true
    )]
    uoa_secret: Option<String>,
}

pub struct Tickets {
    uoa: Uoa,
    authority: Authority,
    secret: String,
    resource: Url,
    accounts: Vec<String>,
}

/// What a good ticket gives.
pub struct ValidTicket {
    pub holder: Holder,
    /// Its holder, if they have signed in to this relay.
    pub person: Option<Person>,
    /// Whether `--kelpie-account` admits the account.
    is_listed: bool,
    pub expires: Instant,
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

impl Tickets {
    /// Returns `None` unless some account is to be admitted.
    pub fn new(
        authority: Authority,
        options: &Options,
        provider: &people::Options,
        public_url: &RelayUrl,
    ) -> anyhow::Result<Option<Self>> {
        let Options {
            accounts,
            uoa_secret,
        } = options.clone();
        let admits = !accounts.is_empty() || matches!(authority.provider(), Some(Provider::Uoa(_)));
        let Some(secret) = uoa_secret
            .filter(|_| admits)
            .map(|secret| secret.trim().to_owned())
        else {
            return Ok(None);
        };
        let resource = Url::parse(&public_url.to_string())?.join(super::PATH)?;
        Ok(Some(Self {
            uoa: provider.uoa()?,
            authority,
            secret,
            resource,
            accounts,
        }))
    }

    pub async fn check(&self, ticket: &str) -> anyhow::Result<ValidTicket> {
        ensure!(
            (1..=MAX_TICKET_BYTES).contains(&ticket.len()),
            "it has no ticket of a fitting size"
        );
        let domain = self.resource.host_str().unwrap_or_default();
        let Verdict {
            active,
            aud,
            exp,
            holder,
        } = self
            .uoa
            .validate_ticket(ticket, domain, &self.secret)
            .await?;
        let is_for_here = Url::parse(&aud).is_ok_and(|aud| aud == self.resource);
        ensure!(
            active && is_for_here,
            "its ticket is not for {}",
            self.resource
        );
        let left = Duration::from_secs(exp).saturating_sub(Duration::from_millis(unix_ms()));
        ensure!(
            !left.is_zero(),
            "its ticket has run out, by the relay's clock"
        );
        let is_listed = self
            .accounts
            .iter()
            .any(|it| *it == holder.sub || it.eq_ignore_ascii_case(ANYONE));
        let person = self.authority.person_at(&holder.iss, &holder.sub).await?;
        let signs_in = self
            .authority
            .provider()
            .is_some_and(|provider| provider.issuer() == holder.iss);
        match &person {
            Some(person) if !person.active => bail!("it is {}'s, who is disabled", person.name),
            Some(_) if signs_in => {}
            _ => ensure!(
                is_listed,
                "its account is not admitted; a `drover login` with UOA would admit it, as would \
                 `--kelpie-account {}`",
                holder.sub
            ),
        }
        Ok(ValidTicket {
            holder,
            person,
            is_listed,
            expires: Instant::now() + left.min(TICKET_LIFETIME),
        })
    }
}

impl ValidTicket {
    /// The id and the name of the node's owner.
    pub fn owner(&self) -> (String, String) {
        match self.person.clone().filter(|_| !self.is_listed) {
            Some(person) => (person.id, person.name),
            None => (
                format!("uoa:{}", self.holder.sub),
                names::coerce(&self.holder.sub),
            ),
        }
    }

    /// An installation proves nothing, so it counts only for its owner. No Ed25519 key is this
    /// long.
    pub fn node_key(&self, installation: uuid::Uuid) -> Vec<u8> {
        let owner = if self.is_listed {
            self.holder.sub.clone()
        } else {
            self.owner().0
        };
        let identity = json!([self.holder.iss, owner, installation.to_string()]).to_string();
        [&b"kelpie"[..], &ids::sha256(identity.as_bytes())].concat()
    }
}
