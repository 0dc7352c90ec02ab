//! Reads the rows that a query returns.

use serde::de::DeserializeOwned;
use sqlx::{
    Column as _, ColumnIndex, Error, Result, Row as _, TypeInfo, ValueRef, postgres::PgRow,
    sqlite::SqliteRow,
};

use crate::value::{Json, Value};

pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

/// Runs the same code on a row of either database.
macro_rules! either {
    ($row:expr, $inner:ident => $call:expr) => {
        match $row {
            Row::Sqlite($inner) => $call,
            Row::Postgres($inner) => $call,
        }
    };
}

/// A type that one column can be read as.
pub trait Column: Sized {
    fn read(row: &Row, index: usize) -> Result<Self>;
}

/// A type that a whole row can be read as: a tuple, by position, or a struct in
/// [`from_row`](crate::from_row), by name.
pub trait FromRow: Sized {
    fn from_row(row: &Row) -> Result<Self>;
}

/// Implements [`FromRow`] for a struct, by reading each field from the column of its name.
#[macro_export]
macro_rules! from_row {
    ($name:ident { $($field:ident),+ }) => {
        impl $crate::FromRow for $name {
            fn from_row(row: &$crate::Row) -> $crate::Result<Self> {
                Ok(Self { $($field: row.get(stringify!($field))?),+ })
            }
        }
    };
}

impl Row {
    pub fn get<T: Column>(&self, name: &str) -> Result<T> {
        T::read(self, either!(self, row => name.index(row)?))
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        either!(self, row => row.columns().iter().map(|column| column.name()).collect())
    }

    /// This works only for a row of a table, whose columns have declared types.
    pub(crate) fn values(&self) -> Result<Vec<Value>> {
        let value = |index| match either!(self, row => row.column(index).type_info().name()) {
            "BOOLEAN" | "BOOL" => Column::read(self, index).map(Value::Boolean),
            "TEXT" => Column::read(self, index).map(Value::Text),
            "BLOB" | "BYTEA" => Column::read(self, index).map(Value::Bytes),
            _ => Column::read(self, index).map(Value::Integer),
        };
        (0..either!(self, row => row.len())).map(value).collect()
    }
}

macro_rules! columns {
    ($($native:ty),+; $($integer:ty),+) => {
        $(impl Column for $native {
            fn read(row: &Row, index: usize) -> Result<Self> {
                either!(row, row => row.try_get(index))
            }
        })+
        $(impl Column for $integer {
            fn read(row: &Row, index: usize) -> Result<Self> {
                i64::read(row, index)?.try_into().map_err(|error| Error::Decode(Box::new(error)))
            }
        })+
    };
}

columns!(i64, bool, String, Vec<u8>; i32, u32);

impl Column for u64 {
    fn read(row: &Row, index: usize) -> Result<Self> {
        i64::read(row, index).map(i64::cast_unsigned)
    }
}

impl<T: Column> Column for Option<T> {
    fn read(row: &Row, index: usize) -> Result<Self> {
        let is_null = either!(row, row => row.try_get_raw(index)?.is_null());
        if is_null {
            return Ok(None);
        }
        T::read(row, index).map(Some)
    }
}

impl<T: DeserializeOwned> Column for Json<T> {
    fn read(row: &Row, index: usize) -> Result<Self> {
        serde_json::from_str(&String::read(row, index)?)
            .map(Json)
            .map_err(|error| Error::Decode(error.into()))
    }
}

macro_rules! tuples {
    ($(($($type:ident $index:literal),+))+) => {$(
        impl<$($type: Column),+> FromRow for ($($type),+) {
            fn from_row(row: &Row) -> Result<Self> {
                Ok(($($type::read(row, $index)?),+))
            }
        }
    )+};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));
