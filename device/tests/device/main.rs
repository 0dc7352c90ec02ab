//! Drives a `Device` with real Chromium against pages that the tests serve on loopback.
#![allow(clippy::unwrap_used)]

mod control;
mod dialogs;
mod input;
mod launch;
mod navigation;
mod policy;
mod reading;
mod recovery;
mod rig;
mod root;
mod site;
