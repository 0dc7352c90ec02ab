//! Facts about the machine as a whole.

use std::net::IpAddr;

use drover_proto::{limits::MAX_ADDRESSES, v1::Machine};
use nix::{ifaddrs::getifaddrs, net::if_::InterfaceFlags};
use serde::Serialize;

use super::{proc::read_text, reboot::is_reboot_required};

#[derive(Serialize)]
pub struct Summary {
    hostname: String,
    os: Option<String>,
    kernel: String,
    architecture: &'static str,
    cpus: Option<usize>,
    load: Option<f64>,
    memory_bytes: Option<u64>,
    available_bytes: Option<u64>,
    uptime_seconds: Option<u64>,
    reboot_required: bool,
}

pub fn summary() -> Summary {
    let memory = read_text("/proc/meminfo");
    let bytes = |key: &str| {
        let line = memory.lines().find_map(|line| line.strip_prefix(key))?;
        Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
    };
    Summary {
        hostname: read_text("/proc/sys/kernel/hostname").trim().to_owned(),
        os: os_release("PRETTY_NAME"),
        kernel: read_text("/proc/sys/kernel/osrelease").trim().to_owned(),
        architecture: std::env::consts::ARCH,
        cpus: std::thread::available_parallelism().map(usize::from).ok(),
        load: first_number("/proc/loadavg"),
        memory_bytes: bytes("MemTotal:"),
        available_bytes: bytes("MemAvailable:"),
        uptime_seconds: first_number("/proc/uptime").map(|seconds| seconds as u64),
        reboot_required: is_reboot_required(),
    }
}

/// The part of the summary that seldom changes, with the machine's addresses.
pub fn facts() -> Machine {
    let summary = summary();
    Machine {
        addresses: addresses(),
        os_version: os_release("VERSION_ID").unwrap_or_default(),
        kernel: summary.kernel,
        arch: summary.architecture.to_owned(),
        cores: summary.cpus.unwrap_or(0) as u32,
        memory_bytes: summary.memory_bytes.unwrap_or(0),
        reboot_required: summary.reboot_required,
    }
}

/// The distribution, such as `debian`. os-release(5) makes `linux` the default.
pub fn os_id() -> String {
    os_release("ID").unwrap_or_else(|| "linux".to_owned())
}

fn os_release(key: &str) -> Option<String> {
    let release = ["/etc/os-release", "/usr/lib/os-release"]
        .iter()
        .find_map(|path| std::fs::read_to_string(path).ok())?;
    let value = release
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))?;
    Some(value.trim_matches(['"', '\'']).to_owned())
}

/// Those at which another machine might reach this one. The kernel lists the oldest interface
/// first, so a network card comes before the bridges and tunnels that were added later.
fn addresses() -> Vec<String> {
    let mut found: Vec<IpAddr> = Vec::new();
    // If the interfaces cannot be listed, as in some sandboxes, no address is known.
    for interface in getifaddrs().into_iter().flatten() {
        let is_usable = interface.flags.contains(InterfaceFlags::IFF_RUNNING)
            && !interface.flags.contains(InterfaceFlags::IFF_LOOPBACK);
        let Some(address) = interface.address.filter(|_| is_usable) else {
            continue;
        };
        match (address.as_sockaddr_in(), address.as_sockaddr_in6()) {
            (Some(v4), _) if !v4.ip().is_link_local() => found.push(v4.ip().into()),
            (_, Some(v6)) if !v6.ip().is_unicast_link_local() => found.push(v6.ip().into()),
            _ => {}
        }
    }
    found.sort_by_key(IpAddr::is_ipv6);
    found.truncate(MAX_ADDRESSES);
    found.iter().map(IpAddr::to_string).collect()
}

fn first_number(path: &str) -> Option<f64> {
    read_text(path).split(' ').next()?.parse().ok()
}

/// A text that is different after each boot.
pub fn boot_id() -> String {
    read_text("/proc/sys/kernel/random/boot_id")
}
