//! Kelpie's ways of asking for things and of being answered, as pure translation.
//!
//! Nothing here touches a browser. A request becomes an [`crate::action::Action`] or a plan of
//! steps, and a job's result becomes a report in the shape that the dialect's clients expect.

pub mod control;
pub mod method_reply;
pub mod script;
mod script_v1;

use drover_ops::operations::Params;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// Reads a parameter that is an object, whose insides the catalogue leaves to the
/// device.
pub fn parse_param<T: DeserializeOwned>(name: &str, given: &Params) -> Result<T> {
    T::deserialize(given).map_err(|error| Error::invalid(format!("`{name}`: {error}; correct it")))
}

/// Reads a parameter that is a list of objects.
pub fn parse_list<T: DeserializeOwned>(name: &str, items: &[Params]) -> Result<Vec<T>> {
    items.iter().map(|item| parse_param(name, item)).collect()
}
