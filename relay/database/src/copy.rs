//! Copies one database into another, of either kind.

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use sqlx::{AssertSqlSafe, Result};

use crate::{Database, Pool, Row, Transaction, Value, insert_all};

/// Each comes after those that it refers to.
const TABLES: [&str; 27] = [
    "relay",
    "files",
    "authority_secret",
    "people",
    "sign_ins",
    "spent_refresh_tokens",
    "authorisation_codes",
    "totp_keys",
    "provider_clients",
    "bookmarks",
    "nodes",
    "invites",
    "jobs",
    "attempts",
    "rollouts",
    "undos",
    "recordings",
    "recording_pieces",
    "audit",
    "vault_methods",
    "secrets",
    "access",
    "conversations",
    "chat_entries",
    "model_providers",
    "model_readers",
    "model_origins",
];
const BATCH_BYTES: usize = 1 << 20;

impl Database {
    /// Copies one moment of it, while others go on writing, and returns the number of rows. `into`
    /// must be empty.
    pub async fn copy(&self, into: &mut Transaction) -> Result<u64> {
        let statements = TABLES
            .iter()
            .map(|table| (table, AssertSqlSafe(format!("SELECT * FROM {table}"))));
        let mut rows = 0;
        match &self.0 {
            Pool::Sqlite(pool) => {
                let mut moment = pool.begin().await?;
                for (table, sql) in statements {
                    rows += fill(
                        into,
                        table,
                        sqlx::query(sql)
                            .fetch(&mut *moment)
                            .map_ok(Row::Sqlite)
                            .boxed(),
                    )
                    .await?;
                }
            }
            Pool::Postgres(pool, _) => {
                let mut moment = pool
                    .begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                    .await?;
                for (table, sql) in statements {
                    rows += fill(
                        into,
                        table,
                        sqlx::query(sql)
                            .fetch(&mut *moment)
                            .map_ok(Row::Postgres)
                            .boxed(),
                    )
                    .await?;
                }
            }
        }
        Ok(rows)
    }
}

async fn fill(
    into: &mut Transaction,
    table: &str,
    mut rows: BoxStream<'_, Result<Row>>,
) -> Result<u64> {
    let (mut target, mut batch, mut bytes, mut count) = (String::new(), Vec::new(), 0, 0);
    while let Some(row) = rows.try_next().await? {
        if count == 0 {
            target = format!("{table} ({})", row.names().join(", "));
        }
        let values = row.values()?;
        (bytes, count) = (
            bytes + values.iter().map(Value::size).sum::<usize>(),
            count + 1,
        );
        batch.push(values);
        if bytes >= BATCH_BYTES {
            insert_all(into, &target, std::mem::take(&mut batch), "").await?;
            bytes = 0;
        }
    }
    insert_all(into, &target, batch, "").await.map(|()| count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query_scalar;

    #[tokio::test]
    async fn no_table_is_left_out() {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&dir.path().join("db")).await.unwrap();
        let tables = query_scalar::<String>(
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> '_sqlx_migrations' \
             ORDER BY name",
        );
        let mut listed = TABLES.to_vec();
        listed.sort();
        assert_eq!(tables.fetch_all(&database).await.unwrap(), listed);
    }
}
