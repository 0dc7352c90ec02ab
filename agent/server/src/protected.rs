//! The paths and services that are protected, because changing them can lock people out.

use std::{
    fs,
    path::{Path, PathBuf},
};

use drover_ops::change::ServiceVerb;

const PROTECTED_PATHS: &[(&str, &[&str])] = &[
    (
        "login",
        &[
            "/etc/ssh",
            "/etc/sudoers",
            "/etc/sudoers.d",
            "/etc/pam.d",
            "/etc/security",
            "/etc/hosts.allow",
            "/etc/hosts.deny",
            "/etc/passwd",
            "/etc/shadow",
            "/etc/group",
            "/etc/gshadow",
            "/etc/nsswitch.conf",
        ],
    ),
    (
        "the firewall",
        &[
            "/etc/ufw",
            "/etc/firewalld",
            "/etc/nftables",
            "/etc/nftables.conf",
            "/etc/nftables.d",
            "/etc/iptables",
            "/etc/pf.conf",
            "/etc/pf.anchors",
            "/etc/pf.os",
        ],
    ),
    (
        "the network",
        &[
            "/etc/network",
            "/etc/netplan",
            "/etc/NetworkManager",
            "/etc/sysconfig/network-scripts",
            "/etc/resolv.conf",
            "/etc/hosts",
        ],
    ),
    (
        "booting",
        &["/boot", "/etc/fstab", "/etc/crypttab", "/etc/default/grub"],
    ),
    (
        "cron",
        &[
            "/etc/crontab",
            "/etc/anacrontab",
            "/etc/cron.d",
            "/etc/cron.hourly",
            "/etc/cron.daily",
            "/etc/cron.weekly",
            "/etc/cron.monthly",
            "/etc/cron.yearly",
            "/var/spool/cron",
        ],
    ),
    (
        "systemd",
        &[
            "/etc/systemd",
            "/run/systemd",
            "/lib/systemd",
            "/usr/lib/systemd",
            "/usr/local/lib/systemd",
        ],
    ),
];
const FIREWALLS: &[&str] = &[
    "ufw",
    "firewalld",
    "nftables",
    "iptables",
    "netfilter-persistent",
];
const LIFELINES: &[&str] = &[
    "ssh",
    "sshd",
    "networking",
    "network",
    "NetworkManager",
    "systemd-networkd",
    "systemd-resolved",
];

/// The protected paths as they are just now, each also with its links resolved.
pub(crate) struct Protections {
    listed: Vec<(PathBuf, &'static str)>,
    program: Option<PathBuf>,
}

impl Protections {
    pub(crate) fn find() -> Self {
        let mut listed = Vec::new();
        for (what, paths) in PROTECTED_PATHS {
            for path in *paths {
                if let Ok(real) = fs::canonicalize(path) {
                    listed.push((real, *what));
                }
                listed.push((path.into(), *what));
            }
        }
        Self {
            listed,
            program: std::env::current_exe().ok(),
        }
    }

    /// Says what a change to this path could break. `path` has its links resolved.
    pub(crate) fn of(&self, path: &Path) -> Option<&'static str> {
        let name = path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default();
        if name.starts_with("authorized_keys") || name == ".ssh" {
            return Some("login");
        }
        // A folder above one counts too, since its mode or its loss reaches down.
        let listed = self
            .listed
            .iter()
            .find(|(listed, _)| path.starts_with(listed) || listed.starts_with(path));
        match listed {
            Some((_, what)) => Some(what),
            None if self.program.as_deref() == Some(path) => Some("the agent"),
            None => None,
        }
    }
}

pub(crate) fn protection_of(path: &Path) -> Option<&'static str> {
    Protections::find().of(path)
}

/// `names` are all of a unit's names.
pub(crate) fn is_protected_service(
    names: &[String],
    verb: ServiceVerb,
    agent: Option<&str>,
) -> bool {
    let interrupts = matches!(
        verb,
        ServiceVerb::Stop | ServiceVerb::Restart | ServiceVerb::Disable
    );
    names.iter().any(|name| {
        let (stem, kind) = name.rsplit_once('.').unwrap_or((name, "service"));
        FIREWALLS.contains(&stem)
            || interrupts && (LIFELINES.contains(&stem) || agent == Some(name))
            || !["service", "socket", "timer", "path"].contains(&kind)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protection_goes_by_whole_components() {
        let protected = [
            "/etc/ssh/sshd_config",
            "/etc",
            "/home/a/.ssh/authorized_keys",
            "/usr/lib/systemd/system/a.service",
            "/etc/cron.d/x",
        ];
        assert!(
            protected
                .iter()
                .all(|path| protection_of(Path::new(path)).is_some())
        );
        assert!(
            ["/etc/sshguard", "/etc/nginx/nginx.conf", "/bootstrap"]
                .iter()
                .all(|path| protection_of(Path::new(path)).is_none())
        );
    }
}
