//! A statement's parameters.

use serde::Serialize;
use sqlx::{Arguments, Encode, Type};

/// A parameter's value. Even a null has a type, which PostgreSQL fixes when it prepares a
/// statement.
#[derive(Debug, Clone)]
pub enum Value {
    Integer(Option<i64>),
    Boolean(Option<bool>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
    /// The value could not be written as JSON, for this reason. Its statement fails, so that a null
    /// is never stored in its place.
    Unencodable(String),
}

/// A value that is stored as JSON in a column of text.
pub struct Json<T>(pub T);

macro_rules! values {
    ($($variant:ident: $($type:ty),+ => $convert:expr;)+) => {$($(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )+)+};
}

values! {
    Integer: i32, u32, i64 => Into::into;
    // The databases have only signed integers, so it is cast bit for bit, both ways.
    Integer: u64 => u64::cast_signed;
    Boolean: bool => Into::into;
    Text: String, &String, &str => Into::into;
    Bytes: Vec<u8>, &[u8] => Into::into;
}

impl<T: Serialize> From<Json<T>> for Value {
    fn from(Json(value): Json<T>) -> Self {
        match serde_json::to_string(&value) {
            Ok(text) => Self::Text(Some(text)),
            Err(error) => Self::Unencodable(error.to_string()),
        }
    }
}

impl Value {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Text(Some(text)) => text.len(),
            Self::Bytes(Some(bytes)) => bytes.len(),
            _ => 8,
        }
    }
}

/// PostgreSQL's text cannot hold a NUL, and one in a node's words must not fail everybody's
/// transaction.
pub(crate) fn arguments<D: sqlx::Database>(values: Vec<Value>) -> sqlx::Result<D::Arguments>
where
    for<'q> Option<i64>: Encode<'q, D> + Type<D>,
    for<'q> Option<bool>: Encode<'q, D> + Type<D>,
    for<'q> Option<String>: Encode<'q, D> + Type<D>,
    for<'q> Option<Vec<u8>>: Encode<'q, D> + Type<D>,
{
    let mut arguments = D::Arguments::default();
    for value in values {
        let added = match value {
            Value::Integer(value) => arguments.add(value),
            Value::Boolean(value) => arguments.add(value),
            Value::Text(Some(text)) if text.contains('\0') => {
                arguments.add(Some(text.replace('\0', "\u{fffd}")))
            }
            Value::Text(value) => arguments.add(value),
            Value::Bytes(value) => arguments.add(value),
            Value::Unencodable(reason) => Err(reason.into()),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_value_that_is_not_json_fails_its_statement() {
        let keyed_by_pair = BTreeMap::from([((1, 2), 3)]);
        let bound = arguments::<sqlx::Sqlite>(vec![Json(keyed_by_pair).into()]);
        assert!(matches!(bound, Err(sqlx::Error::Encode(_))));
    }
}
