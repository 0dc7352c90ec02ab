//! Protected changes, and the guard that undoes them.

use super::rig::{Host, Site};
use crate::harness::until;

/// Lets established connections be, as real firewalls do, so that the old link proves nothing.
const WALL: &str = "table inet wall { chain out { type filter hook output priority 0; ct state \
                    established accept; ip daddr 192.0.2.1 drop; }; }";
const TRACKING: &str = "nft 'table inet seen { chain out { type filter hook output priority -1; \
                        ct state new counter; }; }'";

fn start() -> (Host, Site) {
    let site = Site::start();
    (Host::node(&site, "web", "", ""), site)
}

/// Starts a change that lets no new link out, now or after a boot, and waits until the node is
/// waiting for one.
fn wall_in(site: &Site, host: &Host, revert_after: &str) -> String {
    host.sh(TRACKING);
    let steps = format!(
        "- write: /etc/nftables.conf\n  content: \"{WALL}\\n\"\n- service: nftables\n  action: \
         enable\n- service: nftables\n  action: start\n"
    );
    let job = site.fleet.begin(&[
        "apply",
        "web",
        &site.fleet.plan(&steps),
        "--allow-protected",
        "--revert-after",
        revert_after,
    ]);
    until("the node waits for a link", || {
        let so_far = site.fleet.job(&job);
        assert!(
            so_far.json()["rollout"]["stage"] != "done",
            "{}",
            so_far.stdout
        );
        host.phase() == "waiting for a new link"
    });
    job
}

fn assert_undone(site: &Site, host: &Host, job: &str, code: &str) {
    assert_eq!(
        site.fleet.await_job(job).verdict(),
        format!("rolled_back:{code}")
    );
    host.sh(
        "! grep -q wall /etc/nftables.conf; [ -z \"$(nft list table inet wall)\" ]; [ $(systemctl \
         is-enabled nftables) = disabled ]",
    );
    assert_eq!(
        host.sh("find /etc/systemd -name 'drover-guard-*'").stdout,
        ""
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_harmless_protected_change_needs_its_flag_and_is_confirmed_by_a_new_link() {
    let (host, site) = start();
    host.sh("ln -s /etc/hosts.deny /root/alias; mkdir -p /root/.ssh");
    for path in [
        "/root/alias",
        "/root/.ssh/authorized_keys",
        "/etc/group",
        "/etc/crontab",
        "/lib/systemd/system/a.service",
    ] {
        site.fleet
            .drover(&["file", "web", "write", path, "--content", "#\n", "--yes"])
            .exits(2)
            .says("PROTECTED")
            .says("Drover's link alone");
    }
    let job = site
        .fleet
        .change(&[
            "file",
            "web",
            "write",
            "/etc/hosts.deny",
            "--content",
            "#\n",
        ])
        .exits(2)
        .job();
    site.fleet
        .drover(&["approve", &job])
        .exits(2)
        .says("--allow-protected");
    site.fleet
        .drover(&["approve", &job, "--allow-protected"])
        .exits(0);
    assert_eq!(
        host.sh("journalctl --sync; journalctl -u drover-agent | grep -c 'linked to'")
            .stdout,
        "2\n"
    );
    assert_eq!(
        host.sh("cat /etc/hosts.deny; find /etc/systemd -name 'drover-guard-*'")
            .stdout,
        "#\n"
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_old_link_that_still_works_confirms_nothing_and_pause_stops_no_undo() {
    let (host, site) = start();
    let job = wall_in(&site, &host, "10s");
    host.sh("drover-agent --home /var/lib/drover pause");
    assert_undone(&site, &host, &job, "locked_out");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn the_undo_survives_the_death_of_the_agent_and_all_of_its_processes() {
    let (host, site) = start();
    let job = wall_in(&site, &host, "10m");
    host.sh("systemctl kill --signal=KILL drover-agent 'drover-commands-*'");
    until("the guard has undone it", || {
        !host.read("/etc/nftables.conf").contains("wall")
    });
    host.sh("systemctl start drover-agent");
    assert_undone(&site, &host, &job, "unconfirmed");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn the_undo_survives_a_power_cut_and_a_reboot() {
    let (host, site) = start();
    let job = wall_in(&site, &host, "10m");
    host.reset();
    assert_undone(&site, &host, &job, "unconfirmed");

    let job = wall_in(&site, &host, "10m");
    host.try_sh("systemctl reboot");
    assert_undone(&site, &host, &job, "unconfirmed");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn the_agents_own_service_can_be_restarted_and_its_stop_is_undone() {
    let (host, site) = start();
    host.sh(
        "ln -s drover-agent.service /etc/systemd/system/other-name.service; systemctl \
         daemon-reload",
    );
    site.fleet
        .change(&["service", "web", "restart", "other-name"])
        .exits(2);
    site.fleet
        .change(&[
            "service",
            "web",
            "restart",
            "drover-agent",
            "--allow-protected",
        ])
        .exits(0);
    let stopped = site.fleet.change(&[
        "service",
        "web",
        "stop",
        "drover-agent",
        "--allow-protected",
        "--revert-after",
        "5s",
    ]);
    assert_eq!(stopped.verdict(), "rolled_back:locked_out");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn rules_that_a_command_or_a_boot_has_loaded_are_taken_out_of_the_kernel_again() {
    let (host, site) = start();
    // This table is in no file, as with one that another program keeps.
    host.sh(TRACKING);
    let rules = || host.sh("nft --stateless list ruleset").stdout;
    let before = rules();
    let write = format!("- write: /etc/nftables.conf\n  content: \"flush ruleset\\n{WALL}\\n\"\n");
    let apply = |rest: &str, flags: &[&str]| {
        let plan = site.fleet.plan(&format!("{write}{rest}"));
        site.fleet.change(
            &[
                &[
                    "apply",
                    "web",
                    &plan,
                    "--allow-protected",
                    "--revert-after",
                    "5s",
                ],
                flags,
            ]
            .concat(),
        )
    };

    let preview = |rest: &str| {
        site.fleet.drover(&[
            "apply",
            "web",
            &site.fleet.plan(&format!("{write}{rest}")),
            "--dry-run",
        ])
    };
    preview("")
        .exits(0)
        .says("No step of this change loads /etc/nftables.conf");
    assert!(
        !preview("- service: nftables\n  action: restart\n")
            .exits(0)
            .stdout
            .contains("No step")
    );

    let load = "nft -f /etc/nftables.conf";
    let by_command = apply(&format!("- run: {load}\n"), &[]);
    assert_eq!(
        by_command.says("this remains: whatever `run nft").verdict(),
        "failed:locked_out"
    );
    assert_eq!(rules(), before);
    assert_eq!(
        apply("", &["--check", load]).verdict(),
        "rolled_back:locked_out"
    );
    assert_eq!(rules(), before);
    let by_service = apply(
        "- service: nftables\n  action: start\n",
        &["--check", "false"],
    );
    assert_eq!(
        (by_service.verdict(), rules()),
        ("rolled_back:check_failed".to_owned(), before.clone())
    );

    host.sh("systemctl enable nftables");
    assert_eq!(apply("- reboot\n", &[]).verdict(), "rolled_back:locked_out");
    assert_eq!(rules(), before);
    site.fleet.run("web", &[], "true").exits(0);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn network_settings_that_a_command_has_loaded_are_loaded_again_once_they_are_back() {
    let (host, site) = start();
    let file = "/etc/systemd/network/lan.network";
    host.write(
        file,
        "[Match]\nName=eth0\n[Network]\nAddress=192.0.2.10/24\n",
    );
    // networkd fails on an address that was set by hand.
    host.sh("ip -4 address flush dev eth0; systemctl start systemd-networkd");
    until("networkd has set the address", || {
        host.sh("ip address show eth0")
            .stdout
            .contains("192.0.2.10")
    });
    let steps = format!(
        "- edit: {file}\n  old: 192.0.2.10\n  new: 198.51.100.10\n- run: {}\n  undo: 'true'\n",
        "systemctl stop systemd-networkd; ip -4 address flush dev eth0; systemctl start \
         systemd-networkd"
    );
    let plan = site.fleet.plan(&steps);
    let cut_off = site.fleet.change(&[
        "apply",
        "web",
        &plan,
        "--allow-protected",
        "--revert-after",
        "5s",
    ]);
    assert_eq!(cut_off.verdict(), "rolled_back:locked_out");
    host.sh("ip address show eth0 | grep -q 192.0.2.10");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn undoing_a_start_of_the_firewall_keeps_the_tables_that_came_later() {
    let (host, site) = start();
    let started = site
        .fleet
        .change(&["service", "web", "start", "nftables", "--allow-protected"])
        .exits(0)
        .job();
    assert_eq!(host.sh("nft list tables").stdout, "table inet filter\n");
    host.sh(TRACKING);
    site.fleet
        .change(&["job", &started, "--undo", "--allow-protected"])
        .exits(0);
    assert_eq!(
        host.sh("! systemctl --quiet is-active nftables; nft list tables")
            .stdout,
        "table inet seen\n"
    );
}
