//! Kelpie's ways of asking for things and of being answered, as pure translation.
//!
//! Nothing here touches a browser. A request becomes an [`crate::action::Action`] or a plan of
//! steps, and a job's result becomes a report in the shape that the dialect's clients expect.

pub mod control;
pub mod method_reply;
pub mod script;
mod script_v1;

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// Reads a parameter that is an object or a list of them, whose insides the catalogue leaves to the
/// device.
pub fn parse_param<'a, T: DeserializeOwned>(
    name: &str,
    given: impl serde::Deserializer<'a, Error = serde_json::Error>,
) -> Result<T> {
    T::deserialize(given).map_err(|error| Error::invalid(format!("`{name}`: {error}; correct it")))
}

pub fn parse_list<T: DeserializeOwned>(
    name: &str,
    items: &[drover_ops::operations::Params],
) -> Result<Vec<T>> {
    items.iter().map(|item| parse_param(name, item)).collect()
}
