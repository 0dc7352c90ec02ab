//! Checks UOA's tokens offline. Several classes share one key, so the class is always checked.

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

use super::{Fault, Uoa, Voucher};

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
    /// As strings, since the library would also take a list that has the right one in it.
    iss: String,
    aud: String,
    token_use: String,
    client_id: String,
}

impl Uoa {
    pub(super) async fn access_claims(&self, voucher: &Voucher) -> Result<Claims, Fault> {
        let claims = self
            .claims(&voucher.access_token, "public_oauth", &self.issuer)
            .await?;
        if claims.client_id == voucher.client_id {
            Ok(claims)
        } else {
            Err(unsound("it is for another client"))
        }
    }

    async fn claims(&self, token: &str, class: &str, audience: &str) -> Result<Claims, Fault> {
        let header = jsonwebtoken::decode_header(token).map_err(unsound)?;
        let kid = header
            .kid
            .filter(|_| header.typ.as_deref() == Some("at+jwt"));
        let kid = kid.ok_or_else(|| unsound("it is of another type, or names no key"))?;
        let key = match self.discover(false).await?.1.find(&kid) {
            Some(key) => key,
            None => self
                .discover(true)
                .await?
                .1
                .find(&kid)
                .ok_or_else(|| unsound("its key is not published"))?,
        };
        let mut validation = Validation::new(Algorithm::RS256);
        validation.validate_aud = false;
        let claims = jsonwebtoken::decode::<Claims>(token, &key, &validation)
            .map_err(unsound)?
            .claims;
        let expected = [
            ("issuer", &claims.iss, self.issuer()),
            ("audience", &claims.aud, audience),
            ("class", &claims.token_use, class),
        ];
        if let Some((what, found, _)) = expected.iter().find(|(_, found, wanted)| found != wanted) {
            return Err(unsound(format!("its {what} is {found}")));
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

fn unsound(why: impl std::fmt::Display) -> Fault {
    Fault::Away(format!("sent a token that does not hold ({why})"))
}
