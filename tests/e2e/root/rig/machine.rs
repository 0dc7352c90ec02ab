//! A machine: a network namespace, a mount namespace and a cgroup.
//!
//! The namespaces have no names. One process holds them open, so they and all that was set up
//! in them go when the cgroup is killed.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use super::cgroup::Cgroup;
use crate::harness::{Output, Process, command, until};

/// Fails, naming it, if a program is missing.
#[track_caller]
pub fn needs(program: &str) {
    let path = std::env::var_os("PATH").unwrap();
    assert!(
        std::env::split_paths(&path).any(|dir| dir.join(program).exists()),
        "this test needs {program} on PATH"
    );
}

pub struct Machine {
    pub cgroup: Cgroup,
    holder: Process,
    dir: TempDir,
}

impl Machine {
    /// It has only loopback, and knows no name but `localhost`.
    pub fn new() -> Self {
        assert!(nix::unistd::geteuid().is_root(), "this test needs root");
        ["unshare", "nsenter", "ip"].into_iter().for_each(needs);
        let mut unshare = command("unshare");
        unshare.args([
            "--net",
            "--mount",
            "--propagation=private",
            "sh",
            "-c",
            "echo inside; exec cat",
        ]);
        let mut holder = Process::spawn(unshare.stdin(Stdio::piped()));
        // Until it says so, entering its namespaces would be entering the real ones.
        until("the namespaces are made", || {
            !holder.stdout().is_empty() || !holder.is_running()
        });
        assert_eq!(
            holder.stdout(),
            "inside\n",
            "this test needs namespaces: {}",
            holder.stderr()
        );

        let machine = Self {
            cgroup: Cgroup::new(),
            holder,
            dir: tempfile::tempdir().unwrap(),
        };
        machine.sh("ip link set lo up");
        machine.cover(
            "/etc/nsswitch.conf",
            "passwd: files\ngroup: files\nhosts: files\n",
        );
        machine.set_hosts("");
        machine
    }

    /// Names the namespaces to `ip` and `nsenter`.
    pub fn pid(&self) -> u32 {
        self.holder.pid()
    }

    /// A place for this machine's own files and mounts.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Words that run a command here.
    pub fn prefix(&self) -> Vec<String> {
        let enter = [
            "nsenter",
            "--target",
            &self.pid().to_string(),
            "--net",
            "--mount",
        ]
        .map(String::from);
        self.cgroup.prefix().into_iter().chain(enter).collect()
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let prefix = self.prefix();
        let mut command = command(&prefix[0]);
        command.args(&prefix[1..]).args(words);
        command
    }

    /// Runs a script here, which must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Output {
        Process::spawn(&mut self.command(&["sh", "-ec", script]))
            .wait()
            .exits(0)
    }

    /// Gives a system file other contents, on this machine only.
    pub fn cover(&self, file: &str, contents: &str) {
        let copy = self.path(&format!("cover-{:x}", fastrand::u64(..)));
        fs::write(&copy, contents).unwrap();
        self.sh(&format!(
            "chmod 644 '{0}'; mount --bind '{0}' {file}",
            copy.display()
        ));
    }

    pub fn set_hosts(&self, lines: &str) {
        self.cover("/etc/hosts", &format!("127.0.0.1 localhost\n{lines}\n"));
    }

    /// Replaces the firewall with these nftables rules, on the `input` or `output` hook.
    pub fn firewall(&self, hook: &str, rules: &str) {
        needs("nft");
        let chain = format!("chain rules {{ type filter hook {hook} priority 0; {rules}; }}");
        self.sh(&format!(
            "nft 'flush ruleset; table inet story {{ {chain}; }}'"
        ));
    }

    /// Whether a rule with a `counter` has met a packet.
    pub fn firewall_was_hit(&self) -> bool {
        self.sh("nft list ruleset")
            .stdout
            .split("counter packets ")
            .skip(1)
            .any(|count| !count.starts_with('0'))
    }

    /// Moves a folder onto a small disk of its own, which only this machine sees.
    pub fn move_to_small_disk(&self, folder: &Path) {
        self.sh(&format!(
            "mv '{0}' '{0}.old'; mkdir '{0}'; mount -t tmpfs -o size=16m tmpfs '{0}'; cp -a \
             '{0}.old/.' '{0}'",
            folder.display()
        ));
    }

    /// Takes all the free space with the file `filler`.
    pub fn fill_disk(&self, folder: &Path) {
        // The count spares the real disk, should the folder be on it by mistake.
        let script = format!(
            "! dd if=/dev/zero of='{}/filler' bs=4k count=8192",
            folder.display()
        );
        self.sh(&script).says("No space left");
    }
}
