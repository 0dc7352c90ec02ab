//! End-to-end tests on the built binaries, and the model test.
//!
//! Tests that need an installed program or root are marked `ignore`; `tests/run` runs those too.
#![allow(clippy::unwrap_used)]

mod harness;

mod access;
mod browsers;
mod commands;
mod compatibility;
mod completions;
mod crashes;
mod drift;
mod enrolment;
mod facts;
mod files;
mod guards;
mod history;
mod kelpie;
mod lan_servers;
mod late_nodes;
mod layout;
mod links;
mod log_files;
mod looks;
mod model;
mod output;
mod oversized;
mod owner;
mod people;
mod plans;
mod rollouts;
mod root;
mod secrets;
mod selection;
mod settings;
mod sign_in;
mod streams;
mod testers;
mod undone;
mod window;
