//! Encrypts what would let a copy of the database sign in as somebody: the signing secret, TOTP
//! keys and providers' tokens. The keys are kept outside the database, and apart from the vault,
//! which may be locked when people sign in.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use data_encoding::BASE64URL_NOPAD;
use drover_database::{self as sql, Database, Transaction};
use drover_proto::ids;
use serde::{Deserialize, Serialize};

use crate::{
    keys::{SEALED_PREFIX, random_secret, seal_secret},
    providers::Voucher,
    totp::KEY_BYTES,
};

/// The first key seals, and any of them opens. There is more than one after a restore, or when two
/// relays of a cluster have each made their own.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SealingKeys {
    keys: Vec<String>,
}

/// A sealed value opens only for the purpose that it was sealed for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    SigningSecret,
    Totp { person_id: &'a str },
    ProviderTokens,
}

impl Purpose<'_> {
    fn label(self) -> Aad<String> {
        Aad::from(match self {
            Self::SigningSecret => "signing secret".to_owned(),
            Self::Totp { person_id } => format!("totp {person_id}"),
            Self::ProviderTokens => "provider tokens".to_owned(),
        })
    }
}

impl SealingKeys {
    pub fn generate() -> Self {
        Self {
            keys: vec![random_secret()],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// These keys, followed by those that only `others` has.
    pub fn followed_by(mut self, others: &Self) -> Self {
        for key in &others.keys {
            if !self.keys.contains(key) {
                self.keys.push(key.clone());
            }
        }
        self
    }

    /// Returns the nonce, followed by the ciphertext.
    pub(crate) fn seal(&self, purpose: Purpose<'_>, value: &[u8]) -> Vec<u8> {
        let key = self
            .keys
            .first()
            .expect("an authority is opened with at least one key");
        let mut sealed = value.to_vec();
        let nonce = cipher(key).seal_in_place_append_tag(purpose.label(), &mut sealed);
        let nonce = nonce.expect("the value is far smaller than the cipher's limit");
        [nonce.as_ref().as_slice(), &sealed].concat()
    }

    pub(crate) fn open(&self, purpose: Purpose<'_>, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, ciphertext) = sealed.split_first_chunk::<NONCE_LEN>()?;
        self.keys.iter().find_map(|key| {
            let mut buffer = ciphertext.to_vec();
            let value = cipher(key)
                .open_in_place(Nonce::from(nonce), purpose.label(), &mut buffer)
                .ok()?;
            Some(value.to_vec())
        })
    }

    pub(crate) fn seal_text(&self, purpose: Purpose<'_>, value: &str) -> String {
        BASE64URL_NOPAD.encode(&self.seal(purpose, value.as_bytes()))
    }

    pub(crate) fn open_text(&self, purpose: Purpose<'_>, sealed: &str) -> Option<String> {
        let sealed = BASE64URL_NOPAD.decode(sealed.as_bytes()).ok()?;
        String::from_utf8(self.open(purpose, &sealed)?).ok()
    }
}

fn cipher(key: &str) -> RandomizedNonceKey {
    RandomizedNonceKey::new(&AES_256_GCM, &ids::sha256(key.as_bytes()))
        .expect("a SHA-256 hash fits the cipher")
}

/// Migrates a database of format version 1, which holds all three in the clear. SQL alone cannot do
/// that, because it does not have the key.
pub(crate) async fn seal_clear_values(database: &Database, keys: &SealingKeys) -> sql::Result<()> {
    let mut tx = database.begin().await?;
    let secret = sql::query_scalar::<String>("SELECT secret FROM authority_secret")
        .fetch_optional(&mut tx)
        .await?;
    // A restore deletes the secret, so its absence does not show that the rest is sealed.
    if secret
        .as_ref()
        .is_some_and(|secret| secret.starts_with(SEALED_PREFIX))
    {
        return tx.rollback().await;
    }
    if !database.is_postgres() {
        // Otherwise the old bytes would stay in the file's unused space.
        sql::query("PRAGMA secure_delete = ON")
            .execute(&mut tx)
            .await?;
    }
    if let Some(secret) = secret {
        let update =
            sql::query("UPDATE authority_secret SET secret = $1").bind(seal_secret(keys, &secret));
        update.execute(&mut tx).await?;
    }
    seal_totp_keys(&mut tx, keys).await?;
    seal_provider_tokens(&mut tx, keys).await?;
    if !database.is_postgres() {
        sql::query("PRAGMA secure_delete = OFF")
            .execute(&mut tx)
            .await?;
    }
    tx.commit().await?;
    if !database.is_postgres() {
        sql::query("PRAGMA wal_checkpoint(TRUNCATE)")
            .execute(database)
            .await?;
    }
    Ok(())
}

async fn seal_totp_keys(tx: &mut Transaction, keys: &SealingKeys) -> sql::Result<()> {
    let rows = sql::query_as::<(String, Vec<u8>)>("SELECT person_id, secret FROM totp_keys");
    for (person_id, secret) in rows.fetch_all(&mut *tx).await? {
        if secret.len() == KEY_BYTES {
            let sealed = keys.seal(
                Purpose::Totp {
                    person_id: &person_id,
                },
                &secret,
            );
            let update = sql::query("UPDATE totp_keys SET secret = $2 WHERE person_id = $1");
            update
                .bind(&person_id)
                .bind(&sealed[..])
                .execute(&mut *tx)
                .await?;
        }
    }
    Ok(())
}

async fn seal_provider_tokens(tx: &mut Transaction, keys: &SealingKeys) -> sql::Result<()> {
    // A code lasts two minutes, and whoever loses one signs in again.
    sql::query("DELETE FROM authorisation_codes WHERE voucher IS NOT NULL")
        .execute(&mut *tx)
        .await?;
    let rows = sql::query_as::<(String, sql::Json<Voucher>)>(
        r#"SELECT id, voucher FROM sign_ins WHERE voucher LIKE '%"refresh_token":%'"#,
    );
    for (id, sql::Json(voucher)) in rows.fetch_all(&mut *tx).await? {
        let update = sql::query("UPDATE sign_ins SET voucher = $2 WHERE id = $1");
        update
            .bind(&id)
            .bind(voucher.seal(keys))
            .execute(&mut *tx)
            .await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_with_its_key_and_for_its_purpose() {
        let (old, new) = (SealingKeys::generate(), SealingKeys::generate());
        let ada = Purpose::Totp { person_id: "p_ada" };
        let sealed = old.seal(ada, b"the key");
        assert_eq!(new.open(ada, &sealed), None);
        assert_eq!(old.open(Purpose::Totp { person_id: "p_bo" }, &sealed), None);
        assert_eq!(
            new.followed_by(&old).open(ada, &sealed).unwrap(),
            b"the key"
        );
    }
}
