//! Chooses, for each seam, the system that this machine has.
//!
//! Where a machine has no manager that Drover supports, it still gets one, whose methods fail with
//! [`ErrorCode::Unsupported`] and say what to do instead.

use drover_proto::{ErrorCode, v1::Problem};

use crate::{
    apk, apt,
    apt::Apt,
    init::Init,
    linux::tree::Cgroups,
    log::SystemLog,
    openrc,
    openrc::OpenRc,
    packages::{InstalledPackage, PackageFormat, PackageManager},
    pacman,
    processes::TreeSpawner,
    rpm,
    rpm::Rpm,
    services::{ServiceFiles, ServiceLister, ServiceManager},
    systemd::{Journal, Systemd},
};

pub fn services() -> &'static dyn ServiceManager {
    &Systemd
}

pub fn service_files() -> &'static dyn ServiceFiles {
    &Systemd
}

/// The service manager that runs this machine, if its services can be listed but not changed.
pub fn read_only_services() -> Option<&'static dyn ServiceLister> {
    if !services().is_present() && openrc::is_present() {
        Some(&OpenRc)
    } else {
        None
    }
}

pub fn init() -> &'static dyn Init {
    &Systemd
}

pub fn system_log() -> &'static dyn SystemLog {
    &Journal
}

pub fn packages() -> &'static dyn PackageManager {
    &Apt
}

/// Everything that is installed, sorted by name. A manager that is installed only as a tool knows
/// no packages, and is passed over.
pub fn installed_packages() -> Result<Vec<InstalledPackage>, Problem> {
    for list in [
        apt::installed,
        rpm::installed,
        apk::installed,
        pacman::installed,
    ] {
        let mut packages = list()?;
        if !packages.is_empty() {
            packages.sort();
            return Ok(packages);
        }
    }
    Err(Problem::new(
        ErrorCode::Unsupported,
        "this node has none of dpkg, rpm, apk and pacman; use a command instead",
    ))
}

/// The package formats in which Drover itself is released.
pub fn release_formats() -> [&'static dyn PackageFormat; 2] {
    [&Apt, &Rpm]
}

/// Finds out how well this process can hold the trees that it starts. That reads the disk, so a
/// process that starts many does it once.
pub fn tree_spawner() -> Box<dyn TreeSpawner> {
    Box::new(Cgroups::find())
}
