//! Looks on systems that are not Debian's own kind, with their real tools on a Debian host.

use super::rig::{Host, Site};

fn row(site: &Site, args: &[&str]) -> Vec<String> {
    let table = site
        .fleet
        .drover(&[&["look", "web"], args].concat())
        .exits(0)
        .stdout;
    table
        .lines()
        .skip(1)
        .flat_map(str::split_whitespace)
        .map(String::from)
        .collect()
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn software_is_listed_by_pacman_apk_and_rpm() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.install("rpm pacman-package-manager");
    host.sh(
        "rm /usr/bin/dpkg-query /usr/bin/apt-get; mkdir -p /tmp/p /var/lib/pacman; cd /tmp/p
        printf 'pkgname = tool\\npkgver = 1.0-1\\narch = any\\n' >.PKGINFO; tar -cf /tmp/tool.pkg.tar .PKGINFO
        printf '[options]\\nSigLevel = Never\\n' >/etc/pacman.conf; pacman --upgrade --noconfirm /tmp/tool.pkg.tar",
    );
    assert_eq!(row(&site, &["software"]), ["tool", "1.0-1"]);
    site.fleet
        .change(&["package", "web", "install", "tool"])
        .exits(1)
        .says("no apt");

    // Debian has no apk, so its database is written by hand.
    host.sh(
        "mkdir -p /lib/apk/db; printf 'C:x\\nP:b\\nV:2-r0\\n\\nP:a\\nV:1-r1\\nF:etc\\n\\n' \
         >/lib/apk/db/installed",
    );
    assert_eq!(row(&site, &["software"]), ["a", "1-r1", "b", "2-r0"]);

    host.write(
        "/tmp/tool.spec",
        "Name: tool\nVersion: 3\nRelease: 2\nSummary: x\nLicense: MIT\nBuildArch: \
         noarch\n%description\n%files\n",
    );
    host.sh(
        "export HOME=/root; rpmbuild -bb /tmp/tool.spec; rpm --install \
         /root/rpmbuild/RPMS/noarch/*.rpm",
    );
    assert_eq!(row(&site, &["software"]), ["tool", "3-2"]);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn services_are_listed_by_openrc() {
    let site = Site::start();
    // The agent does not see that systemd is there.
    let host = Host::node(&site, "web", "", "TemporaryFileSystem=/run/systemd");
    host.write("/etc/init.d/app", "#!/sbin/openrc-run\nstart() { true; }\n");
    host.sh(
        "for deb in /srv/openrc/*.deb; do dpkg-deb --fsys-tarfile $deb | tar -C / --keep-directory-symlink -x; done
        chmod +x /etc/init.d/app; mkdir -p /run/openrc; echo default >/run/openrc/softlevel; rc-service app describe",
    );
    assert_eq!(
        row(&site, &["services", "app"]),
        ["app", "inactive", "stopped"]
    );
    host.sh("rc-service app start");
    assert_eq!(
        row(&site, &["services", "app"]),
        ["app", "active", "started"]
    );
    assert_eq!(
        site.fleet
            .change(&["service", "web", "stop", "app"])
            .verdict(),
        "refused:unsupported"
    );
}
