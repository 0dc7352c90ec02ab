//! Seals what a database of the first format holds in the clear.

use drover_database::{self as sql, Database, Transaction};

use crate::{
    providers::ProviderTokens,
    sealing::{SealPurpose, SealingKeys},
    signing::{SEALED_PREFIX, seal_secret},
    totp::KEY_BYTES,
};

/// Format version 1 holds the signing secret, TOTP keys and providers' tokens in the clear. SQL
/// alone cannot migrate that, because it does not have the key.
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
                SealPurpose::Totp {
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
    let rows = sql::query_as::<(String, sql::Json<ProviderTokens>)>(
        r#"SELECT id, voucher FROM sign_ins WHERE voucher LIKE '%"refresh_token":%'"#,
    );
    for (id, sql::Json(provider_tokens)) in rows.fetch_all(&mut *tx).await? {
        let update = sql::query("UPDATE sign_ins SET voucher = $2 WHERE id = $1");
        update
            .bind(&id)
            .bind(provider_tokens.seal(keys))
            .execute(&mut *tx)
            .await?;
    }
    Ok(())
}
