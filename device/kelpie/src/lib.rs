//! Kelpie's LAN protocol, both sides.
//!
//! [`server`] puts a device on the local network, [`client`] finds and drives what is there, and
//! [`bridge`] presents that to a relay. The protocol is plain HTTP, and no device proves who it is.

pub mod bridge;
pub mod client;
mod own_tabs;
pub mod server;

use std::{
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};

const SERVICE: &str = "_kelpie._tcp.local.";
pub const DEFAULT_PORT: u16 = 8420;
/// The ports that a device tries, and that are probed on loopback.
const PORTS: u16 = 10;
/// Kelpie's name for the method that Drover calls `control`.
const CONTROL_PATH: &str = "browser-control";
/// Drover's own header: the outcome and the full error, as a `Report` in base64.
const REPORT_HEADER: &str = "drover-report";

/// How a program of the same user finds a device on this machine, and its way in.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Readiness {
    launch_id: String,
    device_id: String,
    port: u16,
    token: String,
    control_mode: String,
    mcp: serde_json::Value,
}

impl Readiness {
    const VERSION: u64 = 1;

    fn path(device_dir: &Path) -> std::path::PathBuf {
        device_dir.join("readiness.json")
    }
}

/// What a client signs to prove that it holds a computer key.
fn challenge_text(request_id: &str, public_key: &str) -> String {
    format!("kelpie-computer-pair-v1\n{request_id}\n{public_key}")
}

/// No lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
