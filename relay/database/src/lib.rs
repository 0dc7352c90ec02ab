//! The relay's schema, and one way to query it on SQLite and on PostgreSQL.
//!
//! Statements are written in the SQL that both understand, with `$1` for parameters. On both, one
//! write runs at a time, so that callers need reason about only one kind of isolation.
//!
//! Of Drover's crates, this one may use only `drover-host`. It knows the tables' names, and nothing
//! of what is in them. Start reading at [`Database`], and then at [`query()`]. `migrations` lists
//! the schema's versions, and `fence` keeps a cluster's former leader from writing.
//!
//! `sqlx::Any` cannot stand in for this wrapper. It connects only from a URL, which has no room for
//! SQLite's pragmas or for the TLS settings that `address` works out.

mod address;
mod copy;
mod database;
mod fence;
mod migrations;
mod postgres;
mod query;
mod row;
mod value;

pub use address::Address;
pub use database::{Database, Transaction};
pub use query::{Query, insert_all, query, query_as, query_scalar};
pub use row::{Column, FromRow, Row};
pub use sqlx::{Error, Result};
pub use value::{Json, Value};
