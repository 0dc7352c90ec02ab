//! The authority's secret, and what is signed or derived with it.

use std::sync::{Arc, PoisonError, RwLock};

use aws_lc_rs::hmac;
use data_encoding::BASE64URL_NOPAD;
use drover_database::{self as sql, Database};
use drover_proto::{ErrorCode, v1::Problem};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    errors::database_failed,
    sealing::{SealPurpose, SealingKeys},
    secrets::random_secret,
};

/// Only the relay checks what it signs, so a shared-key algorithm does, and costs each call least.
const ALGORITHM: Algorithm = Algorithm::HS256;

pub(crate) const SEALED_PREFIX: &str = "sealed:";

/// Holds the keys that are in use, which a rotation replaces.
pub(crate) struct KeyRing {
    current: RwLock<Arc<SigningKeys>>,
    /// This is held throughout a rotation, so that the keys in use are those stored last.
    rotating: tokio::sync::Mutex<()>,
}

/// The keys that are derived from one secret, each for one use.
pub(crate) struct SigningKeys {
    pub(crate) relay_id: String,
    signing: EncodingKey,
    checking: DecodingKey,
    validation: Validation,
    succession: hmac::Key,
    derivation: hmac::Key,
}

impl KeyRing {
    /// Makes and stores a secret if the database has none.
    pub(crate) async fn load(
        database: &Database,
        relay_id: &str,
        sealing: &SealingKeys,
    ) -> Result<Self, Problem> {
        let keys = SigningKeys::load(database, relay_id, sealing).await?;
        Ok(Self {
            current: RwLock::new(Arc::new(keys)),
            rotating: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) fn current(&self) -> Arc<SigningKeys> {
        self.current
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub(crate) async fn rotate(
        &self,
        database: &Database,
        sealing: &SealingKeys,
    ) -> Result<(), Problem> {
        let _rotating = self.rotating.lock().await;
        renew_secret(database, sealing)
            .await
            .map_err(database_failed)?;
        let keys = SigningKeys::load(database, &self.current().relay_id, sealing).await?;
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(keys);
        Ok(())
    }
}

impl SigningKeys {
    async fn load(
        database: &Database,
        relay_id: &str,
        sealing: &SealingKeys,
    ) -> Result<Self, Problem> {
        let secret = stored_secret(database, sealing)
            .await
            .map_err(database_failed)?;
        let root = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let jwt = hmac::sign(&root, b"jwt");
        let mut validation = Validation::new(ALGORITHM);
        validation.set_audience(&[relay_id]);
        validation.set_required_spec_claims(&["exp", "aud"]);
        // The library would read the system's clock and allow leeway; `tokens` judges expiry
        // itself.
        validation.validate_exp = false;
        Ok(Self {
            relay_id: relay_id.to_owned(),
            signing: EncodingKey::from_secret(jwt.as_ref()).map_err(signing_failed)?,
            checking: DecodingKey::from_secret(jwt.as_ref()).map_err(signing_failed)?,
            validation,
            derivation: hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&root, b"derive").as_ref()),
            succession: hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&root, b"refresh").as_ref()),
        })
    }

    pub(crate) fn sign(&self, claims: &impl Serialize) -> Result<String, Problem> {
        jsonwebtoken::encode(&Header::new(ALGORITHM), claims, &self.signing).map_err(signing_failed)
    }

    /// Returns the claims of a token that this relay signed, expired or not.
    pub(crate) fn verify<T: DeserializeOwned>(&self, token: &str) -> Option<T> {
        jsonwebtoken::decode(token, &self.checking, &self.validation)
            .ok()
            .map(|data| data.claims)
    }

    /// Returns a secret that belongs to `seed` and need not be stored.
    pub(crate) fn derive(&self, purpose: &str, seed: &str) -> String {
        BASE64URL_NOPAD
            .encode(hmac::sign(&self.derivation, format!("{purpose} {seed}").as_bytes()).as_ref())
    }

    /// Returns the secret part of the refresh token after `token`. Being derived, it can be given
    /// twice without being stored.
    pub(crate) fn successor(&self, token: &str) -> String {
        BASE64URL_NOPAD.encode(hmac::sign(&self.succession, token.as_bytes()).as_ref())
    }
}

pub(crate) fn seal_secret(sealing: &SealingKeys, secret: &str) -> String {
    format!(
        "{SEALED_PREFIX}{}",
        sealing.seal_text(SealPurpose::SigningSecret, secret)
    )
}

/// Makes a secret if there is none that these keys open. That costs little: clients renew their
/// access tokens.
async fn stored_secret(database: &Database, sealing: &SealingKeys) -> sql::Result<String> {
    let select = sql::query_scalar::<String>("SELECT secret FROM authority_secret");
    if let Some(stored) = select.fetch_optional(database).await? {
        let sealed = stored.trim_start_matches(SEALED_PREFIX);
        if let Some(secret) = sealing.open_text(SealPurpose::SigningSecret, sealed) {
            return Ok(secret);
        }
        tracing::warn!(
            "sign-in.key in the relay's folder is not the one that this database was sealed with, \
             so second factors and providers' tokens cannot be read; put the old file back, or \
             use `drover people reset-totp`"
        );
    }
    renew_secret(database, sealing).await
}

async fn renew_secret(database: &Database, sealing: &SealingKeys) -> sql::Result<String> {
    let secret = random_secret();
    let upsert = sql::query(
        "INSERT INTO authority_secret (id, secret) VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET \
         secret = $1",
    );
    upsert
        .bind(seal_secret(sealing, &secret))
        .execute(database)
        .await?;
    Ok(secret)
}

fn signing_failed(error: jsonwebtoken::errors::Error) -> Problem {
    Problem::new(
        ErrorCode::Unreachable,
        format!("the relay cannot sign tokens ({error}); try again, or restart it"),
    )
}
