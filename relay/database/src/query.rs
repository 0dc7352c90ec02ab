//! Statements.

use std::borrow::Cow;

use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, Error, Postgres, Result, SqlSafeStr, SqlStr, Sqlite};

use crate::{Column, Database, FromRow, Open, Pool, Row, Transaction, Value, value::arguments};

/// Well within the 32,766 parameters that SQLite allows a statement.
const MAX_ROWS: usize = 512;

#[must_use]
pub struct Query<T> {
    sql: Cow<'static, str>,
    values: Vec<Value>,
    read: fn(&Row) -> Result<T>,
}

/// Where a statement runs.
pub enum Place<'a> {
    Alone(&'a Database),
    Within(&'a mut Transaction),
}

pub fn query(sql: &'static str) -> Query<()> {
    Query {
        sql: sql.into(),
        values: Vec::new(),
        read: |_| Ok(()),
    }
}

pub fn query_as<T: FromRow>(sql: &'static str) -> Query<T> {
    query(sql).try_map(T::from_row)
}

pub fn query_scalar<T: Column>(sql: &'static str) -> Query<T> {
    query(sql).try_map(|row| T::read(row, 0))
}

/// Each statement is a round trip, so rows share one. Their number is a power of two, which keeps
/// the distinct statements few enough to stay prepared.
pub async fn insert_all(
    db: &mut Transaction,
    table: &str,
    rows: Vec<Vec<Value>>,
    on_conflict: &str,
) -> Result<()> {
    let (width, mut rows) = (rows.first().map_or(0, Vec::len), rows.into_iter());
    // SQLite looks a numbered parameter up among all the others.
    let is_numbered = matches!(db.0, Open::Postgres(..));
    let parameter = |number: usize| {
        if is_numbered {
            format!("${}", number + 1)
        } else {
            "?".to_owned()
        }
    };
    while let Some(power) = rows.len().min(MAX_ROWS).checked_ilog2() {
        let tuple = |row: usize| {
            (row * width..(row + 1) * width)
                .map(parameter)
                .collect::<Vec<_>>()
                .join(",")
        };
        let tuples: Vec<_> = (0..1 << power).map(tuple).collect();
        let sql = format!(
            "INSERT INTO {table} VALUES ({}) {on_conflict}",
            tuples.join("),(")
        )
        .into();
        Query {
            sql,
            values: rows.by_ref().take(1 << power).flatten().collect(),
            read: |_| Ok(()),
        }
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

/// Runs `$call` on the statement and the executor, whichever database they are for.
macro_rules! run {
    ($query:expr, $place:expr, |$statement:ident, $executor:ident, $wrap:pat_param| $call:expr) => {{
        let is_write = !$query.sql.starts_with("SELECT");
        let (sql, values) = (text($query.sql), $query.values);
        match $place {
            Place::Alone(Database(Pool::Sqlite(pool))) => run!(@on Sqlite, sql, values, pool, $statement, $executor, $wrap, $call),
            Place::Within(Transaction(Open::Sqlite(open))) => run!(@on Sqlite, sql, values, &mut **open, $statement, $executor, $wrap, $call),
            Place::Alone(Database(Pool::Postgres(pool, turn))) => {
                let _turn = if is_write { Some(turn.lock().await) } else { None };
                run!(@on Postgres, sql, values, pool, $statement, $executor, $wrap, $call)
            }
            Place::Within(Transaction(Open::Postgres(open, _))) => run!(@on Postgres, sql, values, &mut **open, $statement, $executor, $wrap, $call),
        }
    }};
    (@on $kind:ident, $sql:expr, $values:expr, $on:expr, $statement:ident, $executor:ident, $wrap:pat_param, $call:expr) => {{
        let ($statement, $executor, $wrap) = (sqlx::query_with($sql, arguments::<$kind>($values)?), $on, Row::$kind);
        $call
    }};
}

/// Only this file makes a statement that is not a literal, and puts no value in it.
fn text(sql: Cow<'static, str>) -> SqlStr {
    match sql {
        Cow::Borrowed(sql) => SqlStr::from_static(sql),
        Cow::Owned(sql) => AssertSqlSafe(sql).into_sql_str(),
    }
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
    pub fn execute<'a>(self, place: impl Into<Place<'a>>) -> BoxFuture<'a, Result<u64>> {
        self.execute_in(place.into())
    }

    fn execute_in(self, place: Place<'_>) -> BoxFuture<'_, Result<u64>> {
        Box::pin(async move {
            Ok(run!(self, place, |statement, on, _| statement
                .execute(on)
                .await?
                .rows_affected()))
        })
    }

    fn rows(self, place: Place<'_>) -> BoxFuture<'_, Result<Vec<Row>>> {
        Box::pin(async move {
            Ok(run!(self, place, |statement, on, wrap| statement
                .fetch_all(on)
                .await?
                .into_iter()
                .map(wrap)
                .collect()))
        })
    }
}

impl<T: Send + 'static> Query<T> {
    pub fn fetch_all<'a>(self, place: impl Into<Place<'a>>) -> BoxFuture<'a, Result<Vec<T>>> {
        let (read, rows) = (self.read, self.try_map(|_| Ok(())).rows(place.into()));
        Box::pin(async move { rows.await?.iter().map(read).collect() })
    }

    pub fn fetch_optional<'a>(
        self,
        place: impl Into<Place<'a>>,
    ) -> BoxFuture<'a, Result<Option<T>>> {
        let all = self.fetch_all(place);
        Box::pin(async move { Ok(all.await?.into_iter().next()) })
    }

    pub fn fetch_one<'a>(self, place: impl Into<Place<'a>>) -> BoxFuture<'a, Result<T>> {
        let first = self.fetch_optional(place);
        Box::pin(async move { first.await?.ok_or(Error::RowNotFound) })
    }
}

impl<'a> From<&'a Database> for Place<'a> {
    fn from(database: &'a Database) -> Self {
        Self::Alone(database)
    }
}

impl<'a> From<&'a mut Transaction> for Place<'a> {
    fn from(transaction: &'a mut Transaction) -> Self {
        Self::Within(transaction)
    }
}
