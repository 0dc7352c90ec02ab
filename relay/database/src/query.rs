//! Builds a statement, and runs it on either kind of database.

use std::borrow::Cow;

use futures_util::future::BoxFuture;
use sqlx::{
    AssertSqlSafe, Error, Postgres, Result, SqlSafeStr, SqlStr, Sqlite, postgres::PgArguments,
    sqlite::SqliteArguments,
};
use tokio::sync::{Mutex, MutexGuard};

use crate::{
    database::{Database, OpenTransaction, Pool, Transaction},
    row::{Column, FromRow, Row},
    value::{Value, arguments},
};

/// So many rows stay well within the 32,766 parameters that SQLite allows a statement.
const MAX_ROWS: usize = 512;

/// A statement and its parameters. Each row that it returns is read as a `T`.
#[must_use]
pub struct Query<T> {
    sql: Cow<'static, str>,
    values: Vec<Value>,
    read: fn(&Row) -> Result<T>,
}

/// A statement runs by itself, or as a part of a transaction.
pub enum Target<'a> {
    Database(&'a Database),
    Transaction(&'a mut Transaction),
}

/// Makes a statement whose rows are not read.
pub fn query(sql: &'static str) -> Query<()> {
    Query {
        sql: sql.into(),
        values: Vec::new(),
        read: |_| Ok(()),
    }
}

/// Makes a statement that reads each row as a tuple or a struct.
pub fn query_as<T: FromRow>(sql: &'static str) -> Query<T> {
    query(sql).try_map(T::from_row)
}

/// Makes a statement that reads each row's first column.
pub fn query_scalar<T: Column>(sql: &'static str) -> Query<T> {
    query(sql).try_map(|row| T::read(row, 0))
}

/// Inserts rows of one width. `table` and `on_conflict` become SQL as they are, so they must never
/// come from a user.
///
/// Each statement is a round trip, so rows share one. Their number is a power of two, which keeps
/// the distinct statements few enough to stay prepared.
pub async fn insert_all(
    db: &mut Transaction,
    table: &str,
    rows: Vec<Vec<Value>>,
    on_conflict: &str,
) -> Result<()> {
    let width = rows.first().map_or(0, Vec::len);
    // SQLite looks a numbered parameter up among all the others, which is slow when they are many.
    let is_numbered = matches!(db.0, OpenTransaction::Postgres(..));
    let mut rows = rows.into_iter();
    while let Some(power) = rows.len().min(MAX_ROWS).checked_ilog2() {
        let count = 1 << power;
        let tuples = placeholders(count, width, is_numbered);
        let insert = Query {
            sql: format!("INSERT INTO {table} VALUES ({tuples}) {on_conflict}").into(),
            values: rows.by_ref().take(count).flatten().collect(),
            read: |_| Ok(()),
        };
        insert.execute(&mut *db).await?;
    }
    Ok(())
}

/// Returns text such as `$1,$2),($3,$4`, which lacks only the outermost brackets.
fn placeholders(rows: usize, width: usize, is_numbered: bool) -> String {
    let placeholder = |index: usize| {
        if is_numbered {
            format!("${}", index + 1)
        } else {
            "?".to_owned()
        }
    };
    let mut tuples = Vec::with_capacity(rows);
    for row in 0..rows {
        let tuple: Vec<_> = (row * width..(row + 1) * width).map(placeholder).collect();
        tuples.push(tuple.join(","));
    }
    tuples.join("),(")
}

impl<T> Query<T> {
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    pub fn try_map<U>(self, read: fn(&Row) -> Result<U>) -> Query<U> {
        Query {
            sql: self.sql,
            values: self.values,
            read,
        }
    }
}

impl Query<()> {
    /// Returns how many rows it affected.
    pub fn execute<'a>(self, target: impl Into<Target<'a>>) -> BoxFuture<'a, Result<u64>> {
        self.execute_on(target.into())
    }

    /// This and `rows` are boxed and not generic, so that sqlx's futures are compiled only once.
    fn execute_on(self, target: Target<'_>) -> BoxFuture<'_, Result<u64>> {
        Box::pin(async move {
            let _write_lock = self.lock_if_writing(target.write_lock()).await;
            Ok(match target {
                Target::Database(Database(Pool::Sqlite(pool))) => {
                    self.for_sqlite()?.execute(pool).await?.rows_affected()
                }
                Target::Database(Database(Pool::Postgres(pool, _))) => {
                    self.for_postgres()?.execute(pool).await?.rows_affected()
                }
                Target::Transaction(Transaction(OpenTransaction::Sqlite(open))) => self
                    .for_sqlite()?
                    .execute(&mut **open)
                    .await?
                    .rows_affected(),
                Target::Transaction(Transaction(OpenTransaction::Postgres(open, _))) => self
                    .for_postgres()?
                    .execute(&mut **open)
                    .await?
                    .rows_affected(),
            })
        })
    }

    fn rows(self, target: Target<'_>) -> BoxFuture<'_, Result<Vec<Row>>> {
        Box::pin(async move {
            let _write_lock = self.lock_if_writing(target.write_lock()).await;
            Ok(match target {
                Target::Database(Database(Pool::Sqlite(pool))) => {
                    wrap(self.for_sqlite()?.fetch_all(pool).await?, Row::Sqlite)
                }
                Target::Database(Database(Pool::Postgres(pool, _))) => {
                    wrap(self.for_postgres()?.fetch_all(pool).await?, Row::Postgres)
                }
                Target::Transaction(Transaction(OpenTransaction::Sqlite(open))) => wrap(
                    self.for_sqlite()?.fetch_all(&mut **open).await?,
                    Row::Sqlite,
                ),
                Target::Transaction(Transaction(OpenTransaction::Postgres(open, _))) => wrap(
                    self.for_postgres()?.fetch_all(&mut **open).await?,
                    Row::Postgres,
                ),
            })
        })
    }

    async fn lock_if_writing<'a>(&self, lock: Option<&'a Mutex<()>>) -> Option<MutexGuard<'a, ()>> {
        if self.sql.starts_with("SELECT") {
            return None;
        }
        Some(lock?.lock().await)
    }

    fn for_sqlite(self) -> Result<sqlx::query::Query<'static, Sqlite, SqliteArguments>> {
        Ok(sqlx::query_with(
            sql_text(self.sql),
            arguments::<Sqlite>(self.values)?,
        ))
    }

    fn for_postgres(self) -> Result<sqlx::query::Query<'static, Postgres, PgArguments>> {
        Ok(sqlx::query_with(
            sql_text(self.sql),
            arguments::<Postgres>(self.values)?,
        ))
    }
}

/// Only this file makes a statement that is not a literal, and puts no value in it.
fn sql_text(sql: Cow<'static, str>) -> SqlStr {
    match sql {
        Cow::Borrowed(sql) => SqlStr::from_static(sql),
        Cow::Owned(sql) => AssertSqlSafe(sql).into_sql_str(),
    }
}

fn wrap<R>(rows: Vec<R>, variant: fn(R) -> Row) -> Vec<Row> {
    rows.into_iter().map(variant).collect()
}

impl<T: Send + 'static> Query<T> {
    pub fn fetch_all<'a>(self, target: impl Into<Target<'a>>) -> BoxFuture<'a, Result<Vec<T>>> {
        let read = self.read;
        let rows = self.try_map(|_| Ok(())).rows(target.into());
        Box::pin(async move { rows.await?.iter().map(read).collect() })
    }

    pub fn fetch_optional<'a>(
        self,
        target: impl Into<Target<'a>>,
    ) -> BoxFuture<'a, Result<Option<T>>> {
        let all = self.fetch_all(target);
        Box::pin(async move { Ok(all.await?.into_iter().next()) })
    }

    pub fn fetch_one<'a>(self, target: impl Into<Target<'a>>) -> BoxFuture<'a, Result<T>> {
        let first = self.fetch_optional(target);
        Box::pin(async move { first.await?.ok_or(Error::RowNotFound) })
    }
}

impl<'a> Target<'a> {
    /// Returns the lock that a write must take here. A transaction holds it already, and SQLite has
    /// its own.
    fn write_lock(&self) -> Option<&'a Mutex<()>> {
        match self {
            Self::Database(Database(Pool::Postgres(_, write_lock))) => Some(write_lock),
            _ => None,
        }
    }
}

impl<'a> From<&'a Database> for Target<'a> {
    fn from(database: &'a Database) -> Self {
        Self::Database(database)
    }
}

impl<'a> From<&'a mut Transaction> for Target<'a> {
    fn from(transaction: &'a mut Transaction) -> Self {
        Self::Transaction(transaction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_numbered_across_rows() {
        assert_eq!(placeholders(2, 2, true), "$1,$2),($3,$4");
        assert_eq!(placeholders(2, 2, false), "?,?),(?,?");
    }

    #[tokio::test]
    async fn rows_that_need_several_statements_are_all_inserted_in_order() {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&dir.path().join("db")).await.unwrap();
        let mut tx = database.begin().await.unwrap();
        query("CREATE TABLE numbers (n INTEGER, square INTEGER)")
            .execute(&mut tx)
            .await
            .unwrap();
        let expected: Vec<(i64, i64)> = (0..MAX_ROWS as i64 * 2 + 7).map(|n| (n, n * n)).collect();
        let rows = expected
            .iter()
            .map(|&(n, square)| vec![n.into(), square.into()]);
        insert_all(&mut tx, "numbers", rows.collect(), "")
            .await
            .unwrap();
        tx.commit().await.unwrap();
        let stored = query_as::<(i64, i64)>("SELECT n, square FROM numbers ORDER BY rowid");
        assert_eq!(stored.fetch_all(&database).await.unwrap(), expected);
    }
}
