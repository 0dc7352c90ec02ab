//! The flags that name a provider.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, bail};
use drover_database::Database;
use drover_identity::{
    RecheckPolicy,
    providers::{AdmissionRules, Http, Oidc, OidcSettings, Provider, Uoa, UoaClient},
};
use drover_proto::{names::parse_pair, time::parse_duration, v1::Problem};
use url::Url;

#[derive(clap::Args, Debug, Clone)]
#[group(id = "provider-options")]
pub struct Options {
    /// Let people sign in with this OpenID Connect provider. They have no rights until granted some
    #[arg(
        long,
        value_name = "URL",
        env = "DROVER_OIDC_ISSUER",
        requires = "oidc_client_id"
    )]
    oidc_issuer: Option<String>,

    /// The relay's client there; its redirect address is PUBLIC_URL/oauth/provider/callback
    #[arg(
        long,
        value_name = "ID",
        env = "DROVER_OIDC_CLIENT_ID",
        requires = "oidc_issuer"
    )]
    oidc_client_id: Option<String>,

    /// That client's secret, if it has one
    #[arg(
        long,
        value_name = "SECRET",
        env = "DROVER_OIDC_SECRET",
        hide_env_values = true
    )]
    oidc_secret: Option<String>,

    /// Scopes besides openid [default: those of profile,email,groups,offline_access that it lists]
    #[arg(long, value_name = "A,B", requires = "oidc_issuer")]
    oidc_scope: Vec<String>,

    /// Add to the authorisation request, or with no value leave out; repeat for more
    #[arg(long, value_name = "K=V", value_parser = parse_pair, requires = "oidc_issuer")]
    oidc_param: Vec<(String, String)>,

    /// The claim that lists a person's groups; dots lead into an object
    #[arg(long, value_name = "NAME", default_value = "groups")]
    oidc_groups_claim: String,

    /// Admit only accounts with a verified address in one of these domains, or in an allowed group
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = parse_domain, requires = "oidc_issuer")]
    oidc_allow_domain: Vec<String>,

    /// Admit only accounts in this group, or in an allowed domain; repeat for more
    #[arg(long, value_name = "NAME", requires = "oidc_issuer")]
    oidc_allow_group: Vec<String>,

    /// Let people sign in with UOA. They have no rights until granted some
    #[arg(long, conflicts_with = "oidc_issuer")]
    uoa_sign_in: bool,

    /// The native app at UOA to register under; without one UOA gives no refresh tokens
    #[arg(long, value_name = "ID", requires = "uoa_sign_in")]
    uoa_app_id: Option<String>,

    /// The UOA that signs people in, and issues the tickets of Kelpie's apps
    #[arg(
        long,
        value_name = "URL",
        default_value = "https://authentication.unlikeotherai.com"
    )]
    uoa_url: Url,

    /// Trust the provider by these PEM certificates instead of the system's
    #[arg(long, value_name = "FILE")]
    provider_ca: Option<PathBuf>,

    /// How often to ask the provider whether each sign-in still holds
    #[arg(long, value_name = "D", default_value = "15m", value_parser = parse_duration)]
    recheck_every: Duration,

    /// How long a sign-in lasts if its provider gave no refresh token to ask with
    #[arg(long, value_name = "D", default_value = "12h", value_parser = parse_duration)]
    sign_in_lifetime: Duration,
}

impl Options {
    pub(crate) fn provider(&self, database: &Database) -> anyhow::Result<Option<Provider>> {
        if self.oidc_issuer.is_none()
            && self
                .oidc_secret
                .as_ref()
                .is_some_and(|secret| !secret.is_empty())
        {
            bail!(Problem::invalid(
                "--oidc-secret is set, but no --oidc-issuer; set that too, or unset the secret"
            ));
        }
        if self.uoa_sign_in {
            return Ok(Some(Provider::Uoa(
                UoaClient::new(self.uoa()?, self.uoa_app_id.clone(), database.clone()).into(),
            )));
        }
        let (Some(issuer), Some(client_id)) = (&self.oidc_issuer, &self.oidc_client_id) else {
            return Ok(None);
        };
        let scopes = self
            .oidc_scope
            .iter()
            .flat_map(|list| list.split([',', ' ']))
            .filter(|scope| !scope.is_empty());
        let settings = OidcSettings {
            issuer: issuer.trim().to_owned(),
            client_id: client_id.trim().to_owned(),
            client_secret: self
                .oidc_secret
                .as_ref()
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty()),
            scopes: scopes.map(str::to_owned).collect(),
            parameters: self.oidc_param.clone(),
            groups_claim: self.oidc_groups_claim.clone(),
            admission: AdmissionRules {
                domains: self.oidc_allow_domain.clone(),
                groups: self.oidc_allow_group.clone(),
            },
        };
        Ok(Some(Provider::Oidc(
            Oidc::new(settings, self.http()?)?.into(),
        )))
    }

    pub(crate) fn uoa(&self) -> anyhow::Result<Uoa> {
        Ok(Uoa::new(&self.uoa_url, self.http()?)?)
    }

    pub(super) fn recheck_policy(&self) -> RecheckPolicy {
        RecheckPolicy {
            recheck_every: self.recheck_every,
            lifetime: self.sign_in_lifetime,
        }
    }

    fn http(&self) -> anyhow::Result<Http> {
        let read = |path: &PathBuf| {
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
        };
        Ok(Http::new(
            self.provider_ca.as_ref().map(read).transpose()?.as_deref(),
        )?)
    }
}

fn parse_domain(text: &str) -> Result<String, &'static str> {
    let domain = text.trim().trim_start_matches('@').to_ascii_lowercase();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '-';
    if domain.is_empty() || !domain.chars().all(is_plain) {
        return Err("write the part of an address after its @, such as example.com");
    }
    Ok(domain)
}
