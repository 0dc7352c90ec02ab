//! What a device on the local network and its clients must agree on.

mod error;
pub mod methods;
pub mod own_tabs;
pub mod pairing;
pub mod report_header;

use std::path::{Path, PathBuf};

pub use error::ApiError;
use serde::{Deserialize, Serialize};

pub const SERVICE: &str = "_kelpie._tcp.local.";
pub const DEFAULT_PORT: u16 = 8420;
/// The ports that a device tries, and that are probed on loopback.
pub const PORTS: std::ops::RangeInclusive<u16> = DEFAULT_PORT..=DEFAULT_PORT + 9;
/// The model by which Drover's own devices are told from Kelpie's apps.
pub const DROVER_MODEL: &str = "Drover";

/// How a program of the same user finds a device on this machine, and its way in.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Readiness {
    pub launch_id: String,
    pub device_id: String,
    pub port: u16,
    pub token: String,
    pub control_mode: String,
    pub mcp: serde_json::Value,
}

impl Readiness {
    pub const VERSION: u64 = 1;

    pub fn path(device_dir: &Path) -> PathBuf {
        device_dir.join("readiness.json")
    }
}
