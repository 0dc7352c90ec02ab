//! Drives a `Device` with real Chromium against pages that the tests serve on loopback.
#![allow(clippy::unwrap_used)]

mod behaviour;
mod composed;
mod control;
mod dialogs;
mod dom;
mod frames;
mod gestures;
mod input;
mod launch;
mod logs;
mod matching;
mod navigation;
mod policy;
mod presenting;
mod reading;
mod recovery;
mod rig;
mod root;
mod site;
mod stores;
mod tabs;
