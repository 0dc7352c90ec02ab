//! What a node can tell of the machine under it.

use std::{path::Path, time::Duration};

use drover_proto::{names, time::millis};
use nix::time::{ClockId, clock_gettime};

/// With less free space than this, the node says that its disk is full.
const FULL_DISK_BYTES: u64 = 1 << 20;

/// A clock that nobody sets and that runs on while the machine sleeps.
pub(crate) fn clock_ms() -> u64 {
    millis(Duration::from(
        clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has a boot clock"),
    ))
}

pub(crate) fn disk_is_full(dir: &Path) -> bool {
    nix::sys::statvfs::statvfs(dir).is_ok_and(|disk| {
        let no_space =
            disk.blocks() > 0 && disk.blocks_available() * disk.fragment_size() < FULL_DISK_BYTES;
        no_space || disk.files() > 0 && disk.files_available() == 0
    })
}

/// The first part of the host's name, made fit to be a node's.
pub(crate) fn host_name() -> String {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let name = names::coerce(host.to_string_lossy().split('.').next().unwrap_or_default());
    if names::check_name(&name).is_ok() {
        name
    } else {
        "node".to_owned()
    }
}

pub(crate) fn os() -> String {
    names::coerce(&drover_platform::machine::os_id())
}
