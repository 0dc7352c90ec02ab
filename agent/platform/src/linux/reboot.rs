//! Whether the machine has updates that only a reboot brings into force.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use nix::time::{ClockId, clock_gettime};

/// Debian's and Ubuntu's packages make the first of these, and SUSE's the second.
const MARKERS: [&str; 2] = ["/run/reboot-required", "/run/reboot-needed"];

/// Many systems make no marker, so a kernel that was installed since the boot counts too.
pub fn is_reboot_required() -> bool {
    MARKERS.iter().any(|marker| Path::new(marker).exists())
        || boot_time().is_some_and(|booted| has_kernel_since(Path::new("/lib/modules"), booted))
}

/// In Unix seconds.
fn boot_time() -> Option<i64> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
    let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?;
    Some(now.as_secs().cast_signed() - uptime.tv_sec())
}

/// Each kernel's package brings a `modules.order`, which neither depmod nor DKMS writes to. It
/// keeps the package's modification time, so only its change time says when it was installed.
fn has_kernel_since(modules: &Path, booted: i64) -> bool {
    // A container has no such folder.
    let kernels = fs::read_dir(modules).into_iter().flatten().flatten();
    kernels
        .filter_map(|kernel| kernel.path().join("modules.order").metadata().ok())
        .any(|file| file.ctime() > booted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kernel_that_came_after_the_boot_counts() {
        let modules = tempfile::tempdir().unwrap();
        let kernel = modules.path().join("6.1.0-28-amd64");
        fs::create_dir(&kernel).unwrap();
        fs::write(kernel.join("modules.dep"), "").unwrap();
        assert!(!has_kernel_since(modules.path(), 0));

        let order = fs::File::create(kernel.join("modules.order")).unwrap();
        order.set_modified(UNIX_EPOCH).unwrap();
        let installed = order.metadata().unwrap().ctime();
        assert!(has_kernel_since(modules.path(), installed - 60));
        assert!(!has_kernel_since(modules.path(), installed + 60));
    }
}
