//! Where the programs that Drover knows keep their settings, and which service loads those.

use std::path::Path;

/// The files of one program.
pub(super) struct Family {
    /// How their paths start.
    prefix: &'static str,
    /// The command that checks them all.
    pub check: &'static str,
    /// Finds the service that loads them when it is reloaded.
    service: Option<&'static str>,
}

const FAMILIES: &[Family] = &[
    Family {
        prefix: "/etc/nginx/",
        check: "nginx -t",
        service: Some("nginx"),
    },
    Family {
        prefix: "/etc/apache2/",
        check: "apache2ctl configtest",
        service: Some("apache2"),
    },
    Family {
        prefix: "/etc/httpd/",
        check: "apachectl configtest",
        service: Some("httpd"),
    },
    Family {
        prefix: "/etc/haproxy/",
        check: "haproxy -c -f /etc/haproxy/haproxy.cfg",
        service: Some("haproxy"),
    },
    Family {
        prefix: "/etc/ssh/sshd_config",
        check: "sshd -t",
        service: Some("sshd"),
    },
    Family {
        prefix: "/etc/sudoers",
        check: "visudo -c",
        service: None,
    },
    Family {
        prefix: "/etc/nftables.conf",
        check: "nft -c -f /etc/nftables.conf",
        service: None,
    },
];

/// Debian keeps each cluster's configuration in `VERSION/NAME` below this.
pub(super) const POSTGRESQL: &str = "/etc/postgresql";

pub(super) fn family_of(path: &Path) -> Option<&'static Family> {
    FAMILIES
        .iter()
        .find(|family| path.to_string_lossy().starts_with(family.prefix))
}

/// Finds the version of PHP that reads this file, and its path within that version's folder.
pub(super) fn php_of(path: &Path) -> Option<(&str, &str)> {
    let (version, within) = path
        .strip_prefix("/etc/php")
        .ok()?
        .to_str()?
        .split_once('/')?;
    version
        .chars()
        .all(|c| c.is_ascii_digit() || c == '.')
        .then_some((version, within))
}

/// Finds the version and the name of the PostgreSQL cluster that reads this file.
pub(super) fn cluster_of(path: &Path) -> Option<(&str, &str)> {
    let mut parts = path.strip_prefix(POSTGRESQL).ok()?.iter();
    let version = parts.next()?;
    let cluster = parts.next()?;
    // The cluster's folder itself is no file of the cluster.
    parts.next()?;
    Some((version.to_str()?, cluster.to_str()?))
}

/// Finds the version and the name of the PostgreSQL cluster that this service runs.
pub(crate) fn cluster_of_service(service: &str) -> Option<(&str, &str)> {
    service
        .strip_prefix("postgresql@")?
        .strip_suffix(".service")?
        .split_once('-')
}

/// Finds the service that loads this file when it is reloaded.
pub(crate) fn reader_of(path: &Path) -> Option<String> {
    if let Some((version, within)) = php_of(path) {
        return within
            .starts_with("fpm/")
            .then(|| format!("php{version}-fpm"));
    }
    match cluster_of(path) {
        Some((version, cluster)) => Some(format!("postgresql@{version}-{cluster}")),
        None => family_of(path)?.service.map(str::to_owned),
    }
}
