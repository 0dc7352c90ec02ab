//! Checks UOA's tokens offline. Several classes share one key, so the class is always checked.

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

use super::{ProviderError, ProviderTokens, Uoa};

#[derive(Deserialize)]
pub(crate) struct KeySet {
    keys: Vec<Key>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Key {
    kid: String,
    n: String,
    e: String,
}

#[derive(Deserialize)]
pub(super) struct Claims {
    pub(super) sub: String,
    #[serde(default)]
    pub(super) scope: String,
    /// These are read as strings, since the library would also take a list that has the right one
    /// in it.
    iss: String,
    aud: String,
    token_use: String,
    client_id: String,
}

impl Uoa {
    pub(super) async fn access_claims(
        &self,
        tokens: &ProviderTokens,
    ) -> Result<Claims, ProviderError> {
        let claims = self
            .claims(&tokens.access_token, "public_oauth", &self.issuer)
            .await?;
        if claims.client_id == tokens.client_id {
            Ok(claims)
        } else {
            Err(invalid_token("it is for another client"))
        }
    }

    async fn claims(
        &self,
        token: &str,
        class: &str,
        audience: &str,
    ) -> Result<Claims, ProviderError> {
        let header = jsonwebtoken::decode_header(token).map_err(invalid_token)?;
        let kid = header
            .kid
            .filter(|_| header.typ.as_deref() == Some("at+jwt"));
        let kid = kid.ok_or_else(|| invalid_token("it is of another type, or names no key"))?;
        let key = match self.discover(false).await?.keys.find(&kid) {
            Some(key) => key,
            None => self
                .discover(true)
                .await?
                .keys
                .find(&kid)
                .ok_or_else(|| invalid_token("its key is not published"))?,
        };
        let mut validation = Validation::new(Algorithm::RS256);
        validation.validate_aud = false;
        let claims = jsonwebtoken::decode::<Claims>(token, &key, &validation)
            .map_err(invalid_token)?
            .claims;
        let expected = [
            ("issuer", &claims.iss, self.issuer()),
            ("audience", &claims.aud, audience),
            ("class", &claims.token_use, class),
        ];
        if let Some((what, found, _)) = expected.iter().find(|(_, found, wanted)| found != wanted) {
            return Err(invalid_token(format!("its {what} is {found}")));
        }
        Ok(claims)
    }
}

impl KeySet {
    fn find(&self, kid: &str) -> Option<DecodingKey> {
        let key = self.keys.iter().find(|key| key.kid == kid)?;
        DecodingKey::from_rsa_components(&key.n, &key.e).ok()
    }
}

fn invalid_token(reason: impl std::fmt::Display) -> ProviderError {
    ProviderError::Unavailable(format!("sent a token that does not hold ({reason})"))
}
