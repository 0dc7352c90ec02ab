//! The real authority, served by the real transport, with the real client or plain requests.
#![allow(clippy::unwrap_used)]

mod accounts;
mod authorize;
mod device_codes;
mod login;
mod passwords;
mod people;
mod relay;
mod rotation;
mod store;
mod tokens;
mod totp;
