//! What the kernel says of the machine. It is read directly, so that no tool need be installed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::{
    sys::statvfs::statvfs,
    unistd::{SysconfVar, sysconf},
};
use serde_json::{Value, json};

pub(crate) use super::accounts::user_name;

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
const TCP_LISTENING: &str = "0A";
const UDP_UNCONNECTED: &str = "07";

fn text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn setting(variable: SysconfVar) -> u64 {
    sysconf(variable).ok().flatten().unwrap_or(0) as u64
}

pub(crate) fn system() -> Value {
    let (release, memory) = (text("/etc/os-release"), text("/proc/meminfo"));
    let bytes = |key: &str| {
        let line = memory.lines().find_map(|line| line.strip_prefix(key))?;
        Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
    };
    let first_number = |path: &str| {
        text(path)
            .split(' ')
            .next()
            .and_then(|number| number.parse::<f64>().ok())
    };
    json!({
        "hostname": text("/proc/sys/kernel/hostname").trim(),
        "os": release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).map(|name| name.trim_matches(['"', '\''])),
        "kernel": text("/proc/sys/kernel/osrelease").trim(),
        "architecture": std::env::consts::ARCH,
        "cpus": std::thread::available_parallelism().map(usize::from).ok(),
        "load": first_number("/proc/loadavg"),
        "memory_bytes": bytes("MemTotal:"),
        "available_bytes": bytes("MemAvailable:"),
        "uptime_seconds": first_number("/proc/uptime").map(|seconds| seconds as u64),
        "reboot_required": Path::new("/run/reboot-required").exists(),
    })
}

/// Each mount's place, device and type.
fn mounts() -> Vec<(PathBuf, String, String)> {
    let unescape = |field: &str| {
        field
            .replace("\\040", " ")
            .replace("\\011", "\t")
            .replace("\\012", "\n")
            .replace("\\134", "\\")
    };
    let rows = text("/proc/self/mounts");
    let mounts =
        rows.lines()
            .filter_map(|row| match row.split(' ').collect::<Vec<_>>().as_slice() {
                [device, place, kind, ..] => {
                    Some((unescape(place).into(), unescape(device), (*kind).to_owned()))
                }
                _ => None,
            });
    mounts.collect()
}

pub(crate) fn is_mount_point(path: &Path) -> bool {
    mounts().iter().any(|(place, ..)| place == path)
}

pub(crate) fn disks() -> Vec<Value> {
    // A later mount hides an earlier one in the same place.
    let visible: BTreeMap<PathBuf, (String, String)> = mounts()
        .into_iter()
        .map(|(place, device, kind)| (place, (device, kind)))
        .collect();
    let mut seen = BTreeSet::new();
    let disk = |(place, (device, kind)): (PathBuf, (String, String))| {
        let mut row = json!({"mount": place.to_string_lossy(), "device": device, "type": kind});
        if NETWORK_FILE_SYSTEMS.contains(&kind.as_str()) {
            return Some(row);
        }
        if PSEUDO_FILE_SYSTEMS.contains(&kind.as_str())
            || ["/proc", "/sys", "/dev"]
                .iter()
                .any(|own| place.starts_with(own))
        {
            return None;
        }
        let (folder, size) = (fs::metadata(&place).ok()?, statvfs(&place).ok()?);
        let [total, free, available] = [size.blocks(), size.blocks_free(), size.blocks_available()]
            .map(|blocks| blocks * size.fragment_size());
        if total == 0 || !folder.is_dir() || !seen.insert(folder.dev()) {
            return None;
        }
        let used = total.saturating_sub(free);
        let share = (used * 100).div_ceil((used + available).max(1));
        for (key, number) in [
            ("size_bytes", total),
            ("used_bytes", used),
            ("available_bytes", available),
            ("used_percent", share),
        ] {
            row[key] = number.into();
        }
        Some(row)
    };
    visible.into_iter().filter_map(disk).collect()
}

fn pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub(crate) fn name_of(pid: u32) -> String {
    text(format!("/proc/{pid}/comm")).trim_end().to_owned()
}

/// The process that a PID file names, if it lives.
pub(crate) fn named_in(file: &Path) -> Option<u32> {
    fs::metadata(file)
        .ok()
        .filter(|it| it.is_file() && it.len() < 4096)?;
    let pid: u32 = text(file).lines().next()?.trim().parse().ok()?;
    Path::new(&format!("/proc/{pid}")).exists().then_some(pid)
}

/// Those that have not ended.
pub(crate) fn children_of(parent: u32) -> BTreeSet<u32> {
    let is_child = |pid: &u32| {
        // It reads `PID (NAME) STATE PARENT …`.
        let stat = text(format!("/proc/{pid}/stat"));
        let mut fields = stat
            .rsplit_once(") ")
            .map_or("", |(_, rest)| rest)
            .split(' ');
        fields.next() != Some("Z") && fields.next() == Some(&parent.to_string())
    };
    pids().filter(is_child).collect()
}

/// The largest first. Command lines are left out, since they often hold secrets.
pub(crate) fn processes() -> Vec<Value> {
    let (page_bytes, ticks) = (
        setting(SysconfVar::PAGE_SIZE),
        setting(SysconfVar::CLK_TCK).max(1),
    );
    let mut users = BTreeMap::new();
    let process = |pid: u32| {
        let (stat, uid) = (
            text(format!("/proc/{pid}/stat")),
            fs::metadata(format!("/proc/{pid}")).ok()?.uid(),
        );
        let (name, rest) = stat.split_once(" (")?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        // As proc(5) numbers them.
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let user = users.entry(uid).or_insert_with(|| user_name(uid));
        let (memory_bytes, cpu_seconds) = (
            number(24)? * page_bytes,
            (number(14)? + number(15)?) / ticks,
        );
        Some(
            json!({"pid": pid, "user": user, "name": name, "state": fields[0], "memory_bytes": memory_bytes, "cpu_seconds": cpu_seconds}),
        )
    };
    let mut rows: Vec<Value> = pids().filter_map(process).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row["memory_bytes"].as_u64()));
    rows
}

/// The processes of that name that listen on a port, other than those in containers.
pub(crate) fn listeners_named(name: &str) -> BTreeSet<u32> {
    // The kernel keeps no more of a name.
    const NAME_BYTES: usize = 15;
    let name = &name[..name.floor_char_boundary(NAME_BYTES)];
    let namespace = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    let mut named: BTreeSet<u32> = pids()
        .filter(|pid| name_of(*pid) == name && namespace(*pid) == namespace(std::process::id()))
        .collect();
    if !named.is_empty() {
        let ports = ports();
        named.retain(|pid| ports.iter().any(|port| port["pid"] == *pid));
    }
    named
}

pub(crate) fn ports() -> Vec<Value> {
    let mut owners = BTreeMap::new();
    for pid in pids() {
        for target in fs::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|fd| fs::read_link(fd.path()))
        {
            if let Some(inode) = target
                .to_str()
                .and_then(|target| target.strip_prefix("socket:[")?.strip_suffix(']'))
            {
                owners.entry(inode.to_owned()).or_insert(pid);
            }
        }
    }
    let mut found = BTreeMap::new();
    for (table, state) in [
        ("tcp", TCP_LISTENING),
        ("tcp6", TCP_LISTENING),
        ("udp", UDP_UNCONNECTED),
        ("udp6", UDP_UNCONNECTED),
    ] {
        for row in text(format!("/proc/net/{table}")).lines() {
            let cells: Vec<&str> = row.split_whitespace().collect();
            if let (Some((address, port)), true) = (
                cells.get(1).and_then(|cell| endpoint(cell)),
                cells.get(3) == Some(&state),
            ) {
                found.insert(
                    (&table[..3], port, address),
                    cells.get(9).and_then(|inode| owners.get(*inode)),
                );
            }
        }
    }
    let port = |((protocol, port, address), pid): ((&str, u16, IpAddr), Option<&u32>)| {
        let process = pid.map(|pid| text(format!("/proc/{pid}/comm")).trim().to_owned());
        json!({"protocol": protocol, "address": address.to_string(), "port": port, "process": process, "pid": pid})
    };
    found.into_iter().map(port).collect()
}

/// The address is 32-bit words in the machine's own byte order.
fn endpoint(cell: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = cell.split_once(':')?;
    let words = (0..address.len())
        .step_by(8)
        .map(|at| u32::from_str_radix(address.get(at..at + 8)?, 16).ok());
    let bytes: Vec<u8> = words
        .collect::<Option<Vec<u32>>>()?
        .into_iter()
        .flat_map(u32::to_ne_bytes)
        .collect();
    let address = match <[u8; 4]>::try_from(bytes.as_slice()) {
        Ok(four) => Ipv4Addr::from(four).into(),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(bytes.as_slice()).ok()?).into(),
    };
    Some((address, u16::from_str_radix(port, 16).ok()?))
}
