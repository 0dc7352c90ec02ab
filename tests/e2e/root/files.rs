//! What only root can set up around a file: owners, ACLs, mounts and full disks.

use super::rig::{Host, Site};
use crate::harness::Output;

fn write(site: &Site, path: &str, flags: &[&str]) -> Output {
    site.fleet
        .change(&[&["file", "web", "write", path, "--content", "new"], flags].concat())
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn owner_acl_and_attributes_survive_a_write_and_its_undo_and_an_owner_can_drift() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.sh(
        "mkdir /srv/d; cd /srv/d; echo old | tee plain >rich; chown daemon:adm rich; chmod 2750 rich
        setfacl -m u:nobody:r rich; setfattr -n trusted.origin -v here rich; setfacl -d -m u:bin:rw .",
    );
    let dress = || {
        host.sh("cd /srv/d; stat -c '%a %U %G' *; getfacl *; getfattr -d -m trusted rich")
            .stdout
    };
    let before = dress();
    assert!(before.contains("user:nobody:r") && before.contains("here"));
    for path in ["/srv/d/rich", "/srv/d/plain"] {
        assert_eq!(
            write(&site, path, &["--check", "false"]).verdict(),
            "rolled_back:check_failed"
        );
        assert_eq!(dress(), before);
        write(&site, path, &[]).exits(0);
        assert_eq!(dress(), before);
    }
    host.sh("chown root /srv/d/rich");
    site.fleet
        .drover(&["drift", "web"])
        .says("owner daemon:adm → root:adm");
    site.fleet.change(&["drift", "web", "--put-back"]).exits(0);
    assert_eq!(dress(), before);
    site.fleet
        .change(&["file", "web", "chown", "/srv/d/plain", "--owner", "bin:adm"])
        .exits(0);
    assert_eq!(host.sh("stat -c %U:%G /srv/d/plain").stdout, "bin:adm\n");

    host.sh("ln /etc/shadow /srv/d/harmless");
    assert_eq!(
        site.fleet
            .drover(&["--json", "look", "web", "file", "/srv/d/harmless"])
            .verdict(),
        "refused:secret_file"
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_bind_mounted_file_is_written_in_place() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.sh(
        "mkdir /srv/d; echo old and longer >/srv/source; touch /srv/d/f; mount --bind /srv/source \
         /srv/d/f",
    );
    let job = write(&site, "/srv/d/f", &[])
        .exits(0)
        .says("written in place")
        .job();
    assert_eq!(host.sh("cat /srv/source; ls -A /srv/d").stdout, "newf\n");
    site.fleet.change(&["job", &job, "--undo"]).exits(0);
    assert_eq!(host.read("/srv/source"), "old and longer\n");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_full_disk_fails_a_change_in_words_and_leaves_the_file_as_it_was() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let fill = |folder: &str| {
        host.sh(&format!(
            "! dd if=/dev/zero of={folder}/filler bs=4k count=8192"
        ))
        .says("No space left")
    };
    host.sh(
        "mkdir /srv/d; mount -t tmpfs -o size=1m tmpfs /srv/d; echo old | tee /srv/f >/srv/d/f",
    );
    fill("/srv/d");
    assert_eq!(write(&site, "/srv/d/f", &[]).verdict(), "failed:disk_full");
    assert_eq!(
        host.sh("cat /srv/d/f; ls -A /srv/d").stdout,
        "old\nf\nfiller\n"
    );

    // The node makes the key for its fingerprints at the first preview that finds work.
    write(&site, "/srv/f", &["--dry-run"]).exits(0);
    host.sh(
        "systemctl stop drover-agent; cd /var/lib; cp -a drover old; mount -t tmpfs -o size=16m \
         tmpfs drover; cp -a old/. drover; systemctl start drover-agent",
    );
    site.fleet.await_node("web", "state", "ready");
    fill("/var/lib/drover");
    assert_eq!(write(&site, "/srv/f", &[]).verdict(), "refused:no_backup");
    assert_eq!(host.read("/srv/f"), "old\n");
    site.fleet
        .drover(&["look", "web", "disks"])
        .exits(0)
        .says("100%");
    site.fleet
        .run("web", &[], "rm /var/lib/drover/filler")
        .exits(0);
    write(&site, "/srv/f", &[]).exits(0);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_agent_that_is_not_root_says_in_the_preview_what_it_may_not_do() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "User=daemon\nKillMode=process");
    host.sh("mkdir /srv/d; touch /srv/d/roots; chown daemon /srv/d");
    write(&site, "/srv/d/own", &[]).exits(0);
    assert_eq!(
        write(&site, "/srv/other", &["--dry-run"]).verdict(),
        "failed:permission_denied"
    );
    assert_eq!(
        site.fleet
            .change(&["file", "web", "remove", "/srv/d/roots"])
            .verdict(),
        "failed:permission_denied"
    );
    site.fleet
        .drover(&["look", "web", "logs"])
        .exits(0)
        .says("systemd-journal");
}
