//! Facts about the machine as a whole.

use std::path::Path;

use serde::Serialize;

use super::proc::read_text;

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
    let release = read_text("/etc/os-release");
    let memory = read_text("/proc/meminfo");
    let bytes = |key: &str| {
        let line = memory.lines().find_map(|line| line.strip_prefix(key))?;
        Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
    };
    let os = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="));
    Summary {
        hostname: read_text("/proc/sys/kernel/hostname").trim().to_owned(),
        os: os.map(|name| name.trim_matches(['"', '\'']).to_owned()),
        kernel: read_text("/proc/sys/kernel/osrelease").trim().to_owned(),
        architecture: std::env::consts::ARCH,
        cpus: std::thread::available_parallelism().map(usize::from).ok(),
        load: first_number("/proc/loadavg"),
        memory_bytes: bytes("MemTotal:"),
        available_bytes: bytes("MemAvailable:"),
        uptime_seconds: first_number("/proc/uptime").map(|seconds| seconds as u64),
        reboot_required: Path::new("/run/reboot-required").exists(),
    }
}

fn first_number(path: &str) -> Option<f64> {
    read_text(path).split(' ').next()?.parse().ok()
}

/// A text that is different after each boot.
pub fn boot_id() -> String {
    read_text("/proc/sys/kernel/random/boot_id")
}
