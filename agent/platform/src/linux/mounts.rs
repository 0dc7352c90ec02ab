//! Mounted file systems, and how full they are.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::sys::statvfs::statvfs;
use serde::Serialize;

use super::proc::read_text;

/// Asking these for their size can hang for as long as their server is away.
const NETWORK_FILE_SYSTEMS: &[&str] = &[
    "nfs",
    "nfs4",
    "cifs",
    "smb3",
    "ceph",
    "glusterfs",
    "9p",
    "fuse.sshfs",
    "fuse.rclone",
];

const PSEUDO_FILE_SYSTEMS: &[&str] = &["devtmpfs", "squashfs", "efivarfs", "autofs"];

const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

#[derive(Debug, PartialEq)]
struct Mount {
    path: PathBuf,
    device: String,
    kind: String,
}

#[derive(Serialize)]
pub struct Disk {
    mount: String,
    device: String,
    #[serde(rename = "type")]
    kind: String,
    /// A network file system is not asked for this.
    #[serde(flatten)]
    usage: Option<Usage>,
}

#[derive(Serialize)]
struct Usage {
    size_bytes: u64,
    used_bytes: u64,
    available_bytes: u64,
    used_percent: u64,
}

fn mounts() -> Vec<Mount> {
    read_text("/proc/self/mounts")
        .lines()
        .filter_map(parse_mount)
        .collect()
}

fn parse_mount(row: &str) -> Option<Mount> {
    let mut fields = row.split(' ');
    let device = unescape(fields.next()?);
    let path = unescape(fields.next()?).into();
    Some(Mount {
        path,
        device,
        kind: fields.next()?.to_owned(),
    })
}

fn unescape(field: &str) -> String {
    field
        .replace("\\040", " ")
        .replace("\\011", "\t")
        .replace("\\012", "\n")
        .replace("\\134", "\\")
}

pub fn is_mount_point(path: &Path) -> bool {
    mounts().iter().any(|mount| mount.path == path)
}

/// Lists each file system that holds data once, however often it is mounted.
pub fn disks() -> Vec<Disk> {
    // A later mount hides an earlier one in the same place.
    let visible: BTreeMap<PathBuf, Mount> = mounts()
        .into_iter()
        .map(|mount| (mount.path.clone(), mount))
        .collect();
    let mut seen_devices = BTreeSet::new();
    let mut disks = Vec::new();
    for mount in visible.into_values() {
        let usage = if NETWORK_FILE_SYSTEMS.contains(&mount.kind.as_str()) {
            None
        } else {
            match measure(&mount) {
                Some((device, usage)) if seen_devices.insert(device) => Some(usage),
                _ => continue,
            }
        };
        disks.push(Disk {
            mount: mount.path.to_string_lossy().into_owned(),
            device: mount.device,
            kind: mount.kind,
            usage,
        });
    }
    disks
}

/// Also returns the device's number. There is no answer for a mount that is not a disk.
fn measure(mount: &Mount) -> Option<(u64, Usage)> {
    if PSEUDO_FILE_SYSTEMS.contains(&mount.kind.as_str())
        || KERNEL_FOLDERS
            .iter()
            .any(|folder| mount.path.starts_with(folder))
    {
        return None;
    }
    let folder = fs::metadata(&mount.path).ok()?;
    let size = statvfs(&mount.path).ok()?;
    let [total, free, available] = [size.blocks(), size.blocks_free(), size.blocks_available()]
        .map(|blocks| blocks * size.fragment_size());
    if total == 0 || !folder.is_dir() {
        return None;
    }
    let used = total.saturating_sub(free);
    let usage = Usage {
        size_bytes: total,
        used_bytes: used,
        available_bytes: available,
        used_percent: (used * 100).div_ceil((used + available).max(1)),
    };
    Some((folder.dev(), usage))
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_mounts_escapes_are_read_once() {
        let mount = parse_mount(r"/dev/sdb1 /mnt/my\040disk\134040 ext4 rw 0 0").unwrap();
        assert_eq!(mount.path, Path::new(r"/mnt/my disk\040"));
        assert_eq!(mount.kind, "ext4");
    }
}
