//! A disposable system that has booted systemd, on a machine's network.

use std::{fs, path::Path, process::Command, time::Duration};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{Machine, Site, needs};
use crate::harness::{Output, Process, binary, command, eventually, until};

/// For installing MariaDB, on a machine that runs other tests too.
pub const INSTALL_TIMEOUT: Duration = Duration::from_secs(900);
pub const AGENT: &str = "/usr/local/bin/drover-agent";
/// nspawn exits with 133 for a reboot, and with 1 if its init is killed. The kernel stays, so it is
/// made to forget its firewall.
const REBOOTING: &str = "for boot in 1 2 3 4 5 6; do \"$@\" && break; nft flush ruleset; done";

pub struct Host {
    // The whole system is killed first: it has nothing worth a shutdown.
    _machine: Machine,
    container: Process,
}

impl Host {
    pub fn boot(machine: Machine) -> Self {
        needs("systemd-nspawn");
        let root = machine.path("root").display().to_string();
        // A /run and a cgroup tree of its own keep nspawn apart from whatever init the real machine
        // has.
        machine.sh(&format!(
            "mkdir '{root}'; mount -t tmpfs -o mode=755 tmpfs '{root}'; tar -C '{root}' --numeric-owner -xf '{}'
            cp /etc/hosts '{root}/etc/hosts'
            mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup",
            base()
        ));
        let mut nspawn = machine.command(&["sh", "-c", REBOOTING, "sh"]);
        nspawn.args([
            "systemd-nspawn",
            "--boot",
            "--directory",
            &root,
            "--machine=host",
        ]);
        nspawn.args([
            "--register=no",
            "--keep-unit",
            "--console=pipe",
            "--link-journal=no",
            "--resolv-conf=off",
        ]);
        nspawn.arg("--capability=CAP_NET_ADMIN");
        let mut container = Process::spawn(&mut nspawn);
        until("systemd starts", || {
            assert!(container.is_running(), "the host did not boot");
            init_of(&container.pid().to_string()).is_some()
        });
        let host = Self {
            _machine: machine,
            container,
        };
        host.await_boot();
        host
    }

    /// Boots a host whose agent is the service `drover-agent`, with `flags` and these `settings` in
    /// its unit.
    pub fn node(site: &Site, name: &str, flags: &str, settings: &str) -> Self {
        let host = Self::boot(site.machine());
        host.copy_in(&binary("drover-agent"), AGENT);
        let unit = format!(
            "[Service]\nExecStart={AGENT} --home /var/lib/drover --name {name} {flags}\nStateDirectory=drover\n\
             Environment=DROVER_JOIN={}\n{settings}\n[Install]\nWantedBy=multi-user.target\n",
            site.fleet.invite(&[])
        );
        host.write("/etc/systemd/system/drover-agent.service", &unit);
        host.sh("systemctl enable --now drover-agent");
        site.fleet.await_node(name, "state", "ready");
        host
    }

    pub fn await_boot(&self) {
        until("the host has booted", || {
            matches!(
                self.try_sh("systemctl is-system-running").stdout.trim(),
                "running" | "degraded"
            )
        });
    }

    fn init(&self) -> String {
        eventually("the host's systemd runs", || {
            init_of(&self.container.pid().to_string())
        })
    }

    /// Ends every process at once, as a power cut would, and boots again.
    pub fn reset(&self) {
        let init = self.init();
        kill(Pid::from_raw(init.parse().unwrap()), Signal::SIGKILL).unwrap();
        until("the host starts again", || self.init() != init);
        self.await_boot();
    }

    /// The phase that the latest change has written down.
    pub fn phase(&self) -> String {
        let latest = self
            .try_sh("cat \"$(ls -dt /var/lib/drover/server/changes/j_* | head -n1)/record.json\"")
            .stdout;
        latest.parse::<serde_json::Value>().unwrap_or_default()["phase"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// Adds a package to the host's source. `control` and `postinst` are further lines of those
    /// files.
    pub fn stock(&self, name: &str, version: &str, control: &str, postinst: &str) {
        self.sh(&format!("mkdir -p /tmp/{name}/DEBIAN"));
        let fields = format!(
            "Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: \
             none\nDescription: A story's\n{control}"
        );
        self.write(
            &format!("/tmp/{name}/DEBIAN/control"),
            &format!("{}\n", fields.trim_end()),
        );
        self.write(
            &format!("/tmp/{name}/DEBIAN/postinst"),
            &format!("#!/bin/sh -e\n{postinst}\n"),
        );
        self.sh(&format!(
            "chmod 755 /tmp/{name}/DEBIAN /tmp/{name}/DEBIAN/postinst; dpkg-deb --build /tmp/{name} /tmp/{name}_{version}.deb
            index-debs /tmp/{name}_{version}.deb; rm -f /var/lib/apt/lists/*_Packages*"
        ));
    }

    /// Empty if it is not installed.
    pub fn version_of(&self, package: &str) -> String {
        let shown = self
            .try_sh(&format!(
                "dpkg-query --show --showformat='${{db:Status-Status}} ${{Version}}' {package}"
            ))
            .stdout;
        shown
            .strip_prefix("installed ")
            .unwrap_or_default()
            .to_owned()
    }

    /// Runs a script on the host, which must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Output {
        self.try_sh(script).exits(0)
    }

    pub fn try_sh(&self, script: &str) -> Output {
        self.spawn(script).wait()
    }

    pub fn install(&self, packages: &str) {
        let script = format!(
            "apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install --yes \
             --no-install-recommends {packages}"
        );
        self.spawn(&script).wait_for(INSTALL_TIMEOUT).exits(0);
    }

    fn spawn(&self, script: &str) -> Process {
        Process::spawn(&mut self.command(&["sh", "-ec", script]))
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut enter = command("nsenter");
        enter.args([
            "--target",
            &self.init(),
            "--all",
            "env",
            "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        ]);
        enter.args(words);
        enter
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

    pub fn outside(&self, file: &str) -> String {
        format!("/proc/{}/root{file}", self.init())
    }
}

/// The tar of a system. The first build downloads it, which may outlast the harness's timeout.
fn base() -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/hosts/build-base");
    let built = command(script)
        .arg(env!("CARGO_TARGET_TMPDIR"))
        .output()
        .unwrap();
    assert!(
        built.status.success(),
        "{script}: {}",
        String::from_utf8_lossy(&built.stderr)
    );
    String::from_utf8(built.stdout)
        .unwrap()
        .trim_end()
        .to_owned()
}

/// The descendant that has become systemd, and so is in the host's namespaces.
fn init_of(pid: &str) -> Option<String> {
    if fs::read_to_string(format!("/proc/{pid}/comm")).ok()? == "systemd\n" {
        return crate::harness::is_alive(pid).then(|| pid.to_owned());
    }
    fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))
        .ok()?
        .split_whitespace()
        .find_map(init_of)
}
