//! The browsers that `drover local` has launched from this home.

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use drover_host::private_file;
use drover_kelpie::lan::{DROVER_MODEL, Readiness};
use drover_proto::names;

use super::device::Device;

pub(super) fn list(homes: &Path) -> Vec<Device> {
    let mut devices = Vec::new();
    // The folder does not exist until the first browser is launched.
    for entry in std::fs::read_dir(homes).into_iter().flatten().flatten() {
        if let Ok(name) = entry.file_name().into_string() {
            devices.push(describe(name, entry.path().join("device")));
        }
    }
    devices.sort_by_cached_key(|device| names::sort_key(&device.name));
    devices
}

fn describe(name: String, dir: PathBuf) -> Device {
    let (id, addresses) = match readiness(&dir) {
        Some(running) => (
            running.device_id,
            vec![(Ipv4Addr::LOCALHOST, running.port).into()],
        ),
        None => (format!("stopped:{name}"), Vec::new()),
    };
    Device {
        id,
        title: name.clone(),
        name,
        model: DROVER_MODEL.to_owned(),
        platform: std::env::consts::OS.to_owned(),
        version: String::new(),
        addresses,
        local: Some(dir),
    }
}

/// The readiness file of the device in `dir`, if a process holds that folder. A device whose file
/// cannot be read cannot be called, so it counts as not running.
pub(super) fn readiness(dir: &Path) -> Option<Readiness> {
    let readiness = private_file::read_json(&Readiness::path(dir), Readiness::VERSION).ok()??;
    let is_running = private_file::lock(dir).ok()?.is_none();
    is_running.then_some(readiness)
}
