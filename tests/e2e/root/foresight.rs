//! A preview foresees what the node would refuse, and new things come out as the usual tools make
//! them.

use super::rig::{Host, Site};
use crate::harness::Output;

fn change(site: &Site, words: &str) -> Output {
    site.fleet.change(&words.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn assert_foreseen(site: &Site, rows: &[(&str, &str, &str)]) {
    for (words, code, cause) in rows {
        let preview = change(site, &format!("{words} --dry-run"));
        assert_eq!(
            preview.says(cause).verdict(),
            format!("failed:{code}"),
            "{words}"
        );
    }
}

fn add_unit(host: &Host, name: &str, settings: &str) {
    let text = format!("[Service]\nExecStart=sleep 1000\n{settings}\n");
    host.write(&format!("/etc/systemd/system/{name}.service"), &text);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_preview_names_what_stands_in_the_way_of_a_file_or_a_service() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.sh(
        "cd /srv; mkdir ro locked tree tree/disk; touch ro/f fixed log tree/bound; mount --bind -o ro ro ro
        chattr +i fixed locked; chattr +a log; mount -t tmpfs -o size=4k tmpfs tree/disk; echo full >tree/disk/f
        mount --bind /etc/hostname tree/bound; ln -s /dev/null /etc/systemd/system/masked.service",
    );
    add_unit(&host, "plain", "");
    add_unit(&host, "shy", "[Unit]\nRefuseManualStart=yes");
    add_unit(&host, "needy", "[Unit]\nRequires=absent.service");
    add_unit(&host, "broken", "ExecStart=true");
    assert_foreseen(
        &site,
        &[
            (
                "file web write /srv/ro/new --content a",
                "read_only_mount",
                "mounted read-only",
            ),
            (
                "file web chmod /srv/ro/f --mode 600",
                "read_only_mount",
                "mounted read-only",
            ),
            (
                "file web write /srv/fixed --content a",
                "immutable",
                "/srv/fixed is immutable",
            ),
            (
                "file web append /srv/log --line a",
                "immutable",
                "append-only",
            ),
            (
                "file web mkdir /srv/locked/a/b",
                "immutable",
                "/srv/locked is immutable",
            ),
            (
                "file web remove /srv/tree/bound",
                "mount_point",
                "unmount it",
            ),
            (
                "file web remove /srv/tree/disk --recursive",
                "mount_point",
                "/srv/tree/disk is a mount point",
            ),
            (
                "file web write /srv/tree/disk/new --content a",
                "disk_full",
                "0 bytes free",
            ),
            (
                "file web write /proc/sys/vm/swappiness --content 1",
                "wrong_kind",
                "belongs to the kernel",
            ),
            ("service web start masked", "service_unusable", "is masked"),
            (
                "service web restart shy",
                "service_unusable",
                "refuses a manual restart",
            ),
            (
                "service web start needy",
                "service_unusable",
                "requires absent.service",
            ),
            (
                "service web start broken",
                "service_unusable",
                "cannot be loaded",
            ),
            (
                "service web disable systemd-journald",
                "service_unusable",
                "cannot be disabled",
            ),
        ],
    );

    // An earlier step excuses only what it could cure.
    for (steps, code) in [
        (
            "- folder: /srv/new\n- write: /srv/new/f\n  content: a\n  owner: absent\n",
            "no_such_user",
        ),
        (
            "- service: plain\n  action: start\n- service: masked\n  action: start\n",
            "service_unusable",
        ),
    ] {
        assert_foreseen(
            &site,
            &[(
                &format!("apply web {}", site.fleet.plan(steps)),
                code,
                "step 2",
            )],
        );
    }
    let cured = site
        .fleet
        .plan("- run: useradd app\n- write: /srv/f\n  content: a\n  owner: app\n");
    change(&site, &format!("apply web {cured}")).exits(0);

    add_unit(
        &host,
        "skipped",
        "Type=oneshot\n[Unit]\nConditionPathExists=/absent",
    );
    assert_eq!(
        change(&site, "service web start skipped")
            .says("conditions")
            .verdict(),
        "failed:service_failed"
    );

    add_unit(&host, "declined", "Type=oneshot\nExecCondition=false");
    assert_eq!(
        change(&site, "service web start declined").verdict(),
        "failed:service_failed"
    );
    add_unit(
        &host,
        "once",
        "Type=oneshot\nExecStart=\nExecStart=touch /run/once",
    );
    assert_eq!(
        change(&site, "service web start once").verdict(),
        "succeeded"
    );
    host.sh("test -e /run/once");

    // A unit that does not belong to the service is named, and does not fail the change.
    add_unit(&host, "host", "[Unit]\nWants=guest.service");
    host.write(
        "/etc/systemd/system/guest.service",
        "[Service]\nExecStart=false\n",
    );
    change(&site, "service web start host")
        .exits(0)
        .says("guest.service has failed since the start of host.service");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_agent_that_is_not_root_foresees_what_it_may_not_do_and_keeps_a_shared_folders_group() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "User=daemon\nKillMode=process");
    host.sh(
        "cd /srv; mkdir own shared; touch own/roots; chown daemon own; chown daemon:adm shared; \
         chmod 2775 shared",
    );
    add_unit(&host, "plain", "");
    assert_foreseen(
        &site,
        &[
            (
                "service web start plain",
                "permission_denied",
                "runs as daemon, not as root",
            ),
            (
                "file web mkdir /srv/a/b",
                "permission_denied",
                "may not write to /srv",
            ),
            (
                "file web chmod /srv/own/roots --mode 600",
                "permission_denied",
                "belongs to root",
            ),
            (
                "file web write /srv/own/f --content a --group adm",
                "permission_denied",
                "to daemon:adm",
            ),
        ],
    );
    change(&site, "file web mkdir /srv/shared/a/b").exits(0);
    change(&site, "file web write /srv/shared/a/b/f --content a").exits(0);
    assert_eq!(
        host.sh("cd /srv/shared; stat -c '%a %G' a a/b a/b/f")
            .stdout,
        "2755 adm\n2755 adm\n644 adm\n"
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn new_files_and_folders_are_as_mkdir_and_cp_make_them_and_new_content_has_no_old_signature() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "UMask=027");
    host.sh(
        "cd /srv; mkdir plain shared team closed; chgrp adm shared; chmod 2775 shared; printf a >source; chmod 644 source
        setfacl -d -m g:adm:rwx team; setfacl -d -m g::-,o::- closed",
    );
    for folder in ["plain", "shared", "team", "closed"] {
        change(&site, &format!("file web mkdir /srv/{folder}/ours/sub")).exits(0);
        change(
            &site,
            &format!("file web write /srv/{folder}/ours/f --content a"),
        )
        .exits(0);
        host.sh(&format!(
            "cd /srv/{folder}; umask 027; mkdir -p theirs/sub; cp ../source theirs/f"
        ));
        let describe = |whose: &str| {
            host.sh(&format!(
                "cd /srv/{folder}/{whose}; stat -c '%a %U %G' . sub f; getfacl . sub f"
            ))
            .stdout
        };
        assert_eq!(describe("ours"), describe("theirs"), "{folder}");
    }

    host.sh(
        "setfattr -n security.ima -v signed /srv/source; setfattr -n trusted.origin -v here \
         /srv/source",
    );
    let attributes = || host.sh("getfattr -d -m - /srv/source").stdout;
    let job = change(&site, "file web write /srv/source --content b")
        .exits(0)
        .job();
    assert!(
        attributes().contains("here") && !attributes().contains("signed"),
        "{}",
        attributes()
    );
    change(&site, &format!("job {job} --undo")).exits(0);
    assert!(attributes().contains("signed"));
}
