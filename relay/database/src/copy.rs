//! Copies one database into another, of either kind.

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use sqlx::{AssertSqlSafe, Result};

use crate::{
    database::{Database, Pool, Transaction},
    query::insert_all,
    row::Row,
    value::Value,
};

/// Each table comes after those that it refers to.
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
    /// Copies a snapshot of the database, while others go on writing, and returns the number of
    /// rows. `into` must be empty.
    pub async fn copy(&self, into: &mut Transaction) -> Result<u64> {
        let mut count = 0;
        match &self.0 {
            Pool::Sqlite(pool) => {
                let mut snapshot = pool.begin().await?;
                for table in TABLES {
                    let rows = sqlx::query(select_all(table)).fetch(&mut *snapshot);
                    count += copy_table(into, table, rows.map_ok(Row::Sqlite).boxed()).await?;
                }
            }
            Pool::Postgres(pool, _) => {
                let mut snapshot = pool
                    .begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                    .await?;
                for table in TABLES {
                    let rows = sqlx::query(select_all(table)).fetch(&mut *snapshot);
                    count += copy_table(into, table, rows.map_ok(Row::Postgres).boxed()).await?;
                }
            }
        }
        Ok(count)
    }
}

fn select_all(table: &'static str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!("SELECT * FROM {table}"))
}

async fn copy_table(
    into: &mut Transaction,
    table: &str,
    mut rows: BoxStream<'_, Result<Row>>,
) -> Result<u64> {
    let mut table_with_columns = String::new();
    let mut batch = Vec::new();
    let mut batch_bytes = 0;
    let mut count = 0;
    while let Some(row) = rows.try_next().await? {
        if count == 0 {
            table_with_columns = format!("{table} ({})", row.names().join(", "));
        }
        let values = row.values()?;
        count += 1;
        batch_bytes += values.iter().map(Value::size).sum::<usize>();
        batch.push(values);
        if batch_bytes >= BATCH_BYTES {
            insert_all(into, &table_with_columns, std::mem::take(&mut batch), "").await?;
            batch_bytes = 0;
        }
    }
    insert_all(into, &table_with_columns, batch, "").await?;
    Ok(count)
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
