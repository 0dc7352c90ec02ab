//! A disposable system that has booted systemd, on a machine's network.

use std::{fs, path::Path};

use super::{Machine, needs};
use crate::harness::{Output, Process, command, eventually, until};

pub struct Host {
    init: String,
    // The whole system is killed first: it has nothing worth a shutdown.
    _machine: Machine,
    _container: Process,
}

impl Host {
    pub fn boot(machine: Machine) -> Self {
        needs("systemd-nspawn");
        let root = machine.path("root").display().to_string();
        // A /run and a cgroup tree of its own keep nspawn apart from whatever init the real machine has.
        machine.sh(&format!(
            "mkdir '{root}'; mount -t tmpfs -o mode=755 tmpfs '{root}'; tar -C '{root}' --numeric-owner -xf '{}'
            cp /etc/hosts '{root}/etc/hosts'
            mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup",
            base()
        ));
        let mut nspawn = machine.command(&["systemd-nspawn", "--boot", "--directory", &root, "--machine=host"]);
        nspawn.args(["--register=no", "--keep-unit", "--console=pipe", "--link-journal=no", "--resolv-conf=off"]);
        let mut container = Process::spawn(&mut nspawn);
        let init = eventually("systemd starts", || {
            assert!(container.is_running(), "the host did not boot");
            init_of(&container)
        });
        let host = Self { init, _machine: machine, _container: container };
        until("the host has booted", || {
            matches!(host.try_sh("systemctl is-system-running").stdout.trim(), "running" | "degraded")
        });
        host
    }

    /// Runs a script on the host, which must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Output {
        self.try_sh(script).exits(0)
    }

    pub fn try_sh(&self, script: &str) -> Output {
        let mut enter = command("nsenter");
        enter.args(["--target", &self.init, "--all", "env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "sh", "-ec", script]);
        Process::spawn(&mut enter).wait()
    }

    pub fn write(&self, file: &str, contents: &str) {
        fs::write(self.outside(file), contents).unwrap();
    }

    pub fn copy_in(&self, from: &Path, to: &str) {
        fs::copy(from, self.outside(to)).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.outside(file)).unwrap_or_default()
    }

    fn outside(&self, file: &str) -> String {
        format!("/proc/{}/root{file}", self.init)
    }
}

/// The tar of a system. The first build downloads it, which may outlast the harness's patience.
fn base() -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/hosts/build-base");
    let built = command(script).arg(env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    assert!(built.status.success(), "{script}: {}", String::from_utf8_lossy(&built.stderr));
    String::from_utf8(built.stdout).unwrap().trim_end().to_owned()
}

/// The child of nspawn that has become systemd, and so is in the host's namespaces.
fn init_of(container: &Process) -> Option<String> {
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", container.pid())).ok()?;
    let is_init = |pid: &&str| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "systemd\n");
    children.split_whitespace().find(is_init).map(String::from)
}
