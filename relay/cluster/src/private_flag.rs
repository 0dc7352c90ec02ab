//! Flags whose values may hold a password.

use std::{ffi::OsStr, fmt::Display, marker::PhantomData, str::FromStr};

use clap::builder::TypedValueParser;

/// Parses a flag that may hold a password, and so is not repeated in an error.
#[derive(Clone)]
pub struct Private<T>(PhantomData<T>);

impl<T> Private<T> {
    pub const PARSER: Self = Self(PhantomData);
}

impl<T: FromStr<Err: Display> + Clone + Send + Sync + 'static> TypedValueParser for Private<T> {
    type Value = T;

    fn parse_ref(
        &self,
        _: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<T, clap::Error> {
        let flag = flag.map(ToString::to_string).unwrap_or_default();
        let wrong = |why| {
            clap::Error::raw(
                clap::error::ErrorKind::ValueValidation,
                format!("{flag}: {why}\n"),
            )
        };
        value.to_string_lossy().parse().map_err(wrong)
    }
}
