//! All that a host holds, read without Drover.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
};

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;

use crate::root::rig::Host;

/// Logs, caches, the bookkeeping of apt, dpkg and systemd, and Drover's home.
const IGNORED: [&str; 8] = [
    "/etc/ld.so.cache",
    "/var/cache",
    "/var/lib/apt",
    "/var/lib/dpkg",
    "/var/lib/drover",
    "/var/lib/systemd",
    "/var/log",
    "/var/tmp",
];
/// A package's account stays, so these are compared line by line. Their copies, which end in `-`,
/// are left out.
const ACCOUNT_FILES: [&str; 4] = ["/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow"];

/// A description of each thing, by its kind and name.
pub type Snapshot = BTreeMap<(&'static str, String), String>;

#[derive(Default)]
pub struct Camera {
    /// By inode and time of change, so that each version of a file is read once.
    hashes: HashMap<String, String>,
}

impl Camera {
    pub fn snapshot(&mut self, host: &Host) -> Snapshot {
        let mut snapshot = self.tree(host);
        let mut add = |kind: &'static str, script: &str| {
            for line in host.sh(script).stdout.lines() {
                let (name, rest) = line.split_once([' ', ':']).unwrap_or((line, ""));
                snapshot.insert(
                    (kind, name.to_owned()),
                    rest.split_whitespace().collect::<Vec<_>>().join(" "),
                );
            }
        };
        add(
            "package",
            "dpkg-query --show --showformat='${Package} ${db:Status-Status} ${Version}\\n' | grep \
             -v ' config-files '",
        );
        add(
            "active unit",
            "systemctl list-units --type=service --state=active --plain --no-legend | awk \
             '!/^drover-guard/ { print $1 }'",
        );
        add(
            "unit file",
            "systemctl list-unit-files --type=service --no-legend",
        );
        add(
            "attributes",
            "getfattr -Rhd -m - -e hex --absolute-names /etc /opt /srv | awk -v RS= '{ $1 = $2 = \
             \"\"; $0 = $0; $1 = $1; print }'",
        );
        for file in ACCOUNT_FILES {
            add(file, &format!("cat {file}"));
        }
        snapshot
    }

    fn tree(&mut self, host: &Host) -> Snapshot {
        let pruned: String = IGNORED
            .iter()
            .map(|path| format!("-path {path} -prune -o "))
            .collect();
        let listed = host
            .sh(&format!(
                "find / -xdev {pruned} -printf '%p\\t%y %m %U:%G %l\\t%i %C@\\n'"
            ))
            .stdout;
        let (root, mut snapshot) = (host.outside(""), Snapshot::new());
        for line in listed.lines() {
            let [path, description, version] = line.split('\t').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            if path
                .strip_suffix('-')
                .is_some_and(|file| ACCOUNT_FILES.contains(&file))
            {
                continue;
            }
            let mut description = description.to_owned();
            if description.starts_with('f') && !ACCOUNT_FILES.contains(&path) {
                let hash = || {
                    HEXLOWER.encode(
                        digest(&SHA256, &fs::read(format!("{root}{path}")).unwrap()).as_ref(),
                    )
                };
                description.push_str(self.hashes.entry(version.to_owned()).or_insert_with(hash));
            }
            snapshot.insert(("path", path.to_owned()), description);
        }
        snapshot
    }
}
