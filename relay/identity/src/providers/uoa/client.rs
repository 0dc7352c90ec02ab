//! The relay's registration at UOA.

use std::time::Duration;

use drover_database::{self as sql, Database};
use drover_proto::time::unix_ms;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{PAIRING_SCOPE, ProviderError, ProviderFlow, Uoa, read};
use crate::{errors::database_failed, rate_limit::RateLimiter, secrets::digest};

/// This is the only app whose clients may have [`PAIRING_SCOPE`].
const KELPIE_APP: &str = "com.unlikeotherai.kelpie";
/// These keep within UOA's 20 an hour.
const FREE_REGISTRATIONS: u32 = 5;
const REGISTRATION_INTERVAL: Duration = Duration::from_secs(300);

pub struct UoaClient {
    pub(crate) uoa: Uoa,
    /// This names a native app's record at UOA. Without one there are no refresh tokens.
    app_id: Option<String>,
    database: Database,
    registrations: RateLimiter<()>,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
}

impl UoaClient {
    pub fn new(uoa: Uoa, app_id: Option<String>, database: Database) -> Self {
        let registrations = RateLimiter::new(
            "clients were registered",
            FREE_REGISTRATIONS,
            REGISTRATION_INTERVAL,
        );
        Self {
            uoa,
            app_id,
            database,
            registrations,
        }
    }

    /// UOA shows a voided client's 400 to the browser and not to the relay, so the relay looks
    /// first.
    pub(crate) async fn sign_in_url(
        &self,
        flow: &ProviderFlow,
    ) -> Result<(Url, String), ProviderError> {
        let registration = self.registration(flow);
        let cache_key = format!("{} {registration}", self.uoa.issuer);
        let select =
            sql::query_scalar::<String>("SELECT client_id FROM provider_clients WHERE terms = $1");
        let stored = select
            .bind(&cache_key)
            .fetch_optional(&self.database)
            .await
            .map_err(database_failed)?;
        if let Some(client_id) = stored {
            let address = self.sign_in_url_as(&client_id, flow).await?;
            let page = self.uoa.send(self.uoa.http.0.get(address.clone())).await?;
            if page.status() != 400 {
                return Ok((address, client_id));
            }
        }
        let client_id = self.register(&registration).await?;
        let insert = sql::query(
            "INSERT INTO provider_clients (terms, client_id) VALUES ($1, $2) ON CONFLICT (terms) \
             DO UPDATE SET client_id = $2",
        );
        insert
            .bind(&cache_key)
            .bind(&client_id)
            .execute(&self.database)
            .await
            .map_err(database_failed)?;
        Ok((self.sign_in_url_as(&client_id, flow).await?, client_id))
    }

    async fn register(&self, registration: &Value) -> Result<String, ProviderError> {
        let discovery = self.uoa.discover(false).await?;
        self.registrations.charge(None, unix_ms() as i64)?;
        let request = self
            .uoa
            .http
            .0
            .post(&discovery.metadata.registration_endpoint);
        let reply = self.uoa.send(request.json(registration)).await?;
        if reply.status() == 400 {
            let redirect = &registration["redirect_uris"][0];
            let scope = &registration["scope"];
            return Err(ProviderError::Unavailable(format!(
                "will not register the relay; its app must allow {redirect} and {scope}"
            )));
        }
        read(reply).map(|Registered { client_id }| client_id)
    }

    /// It names no `resource`, since the account endpoints take only a token for UOA itself.
    async fn sign_in_url_as(
        &self,
        client_id: &str,
        flow: &ProviderFlow,
    ) -> Result<Url, ProviderError> {
        let query = [
            ("response_type", "code"),
            ("client_id", client_id),
            ("redirect_uri", flow.redirect_uri.as_str()),
            ("scope", &self.scope()),
            ("state", &flow.state),
            ("code_challenge", &digest(&flow.verifier)),
            ("code_challenge_method", "S256"),
        ];
        let address = Url::parse_with_params(
            &self
                .uoa
                .discover(false)
                .await?
                .metadata
                .authorization_endpoint,
            query,
        );
        address.map_err(|error| ProviderError::unavailable("has no usable sign-in page", &error))
    }

    fn registration(&self, flow: &ProviderFlow) -> Value {
        let mut registration = json!({
            "client_name": "Drover",
            "redirect_uris": [flow.redirect_uri.as_str()],
            "scope": self.scope(),
            "token_endpoint_auth_method": "none",
        });
        if let Some(app_id) = &self.app_id {
            registration["app_id"] = app_id.as_str().into();
        }
        registration
    }

    /// A plain client's one token would not last as long as a device needs the settings.
    fn scope(&self) -> String {
        match self.app_id.as_deref() {
            None => "profile".to_owned(),
            Some(KELPIE_APP) => format!("profile settings.read settings.write {PAIRING_SCOPE}"),
            Some(_) => "profile settings.read settings.write".to_owned(),
        }
    }
}
