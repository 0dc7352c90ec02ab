//! Services, their logs, and reboots.

use nix::sys::signal::Signal;

use super::rig::{Host, Site};
use crate::harness::{Output, until};

fn with_app(site: &Site, name: &str, script: &str) -> Host {
    let host = Host::node(site, name, "", "");
    host.write("/usr/local/bin/app", script);
    let unit = "[Service]\nExecStart=sh /usr/local/bin/app\nExecReload=cp /etc/app.conf \
                /run/loaded\n[Install]\nWantedBy=multi-user.target\n";
    host.write("/etc/systemd/system/app.service", unit);
    host
}

fn service(site: &Site, action: &str, flags: &[&str]) -> Output {
    site.fleet
        .change(&[&["service", "web", action, "app"], flags].concat())
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_service_is_changed_once_drifts_and_is_put_back() {
    let site = Site::start();
    let host = with_app(&site, "web", "exec sleep 1000");
    let state = || {
        host.try_sh("systemctl is-active app || true; systemctl is-enabled app")
            .stdout
    };
    assert_eq!(
        service(&site, "reload", &[]).verdict(),
        "failed:service_refused"
    );
    assert_eq!(
        site.fleet
            .change(&["service", "web", "start", "absent"])
            .verdict(),
        "failed:no_such_service"
    );
    for (action, verdict) in [
        ("start", "succeeded"),
        ("start", "unchanged"),
        ("enable", "succeeded"),
        ("enable", "unchanged"),
        ("restart", "succeeded"),
    ] {
        assert_eq!(service(&site, action, &[]).verdict(), verdict, "{action}");
    }
    assert_eq!(
        service(&site, "stop", &["--check", "false"]).verdict(),
        "rolled_back:check_failed"
    );
    assert_eq!(state(), "active\nenabled\n");
    site.fleet
        .drover(&["look", "web", "services"])
        .exits(0)
        .says("app.service");
    site.fleet
        .drover(&["look", "web", "services", "app"])
        .exits(0)
        .says("enabled")
        .says("Started app.service");

    host.sh("systemctl disable --now app");
    site.fleet
        .drover(&["drift", "web"])
        .says("service app.service: running → stopped; enabled → disabled");
    site.fleet.change(&["drift", "web", "--put-back"]).exits(0);
    assert_eq!(state(), "active\nenabled\n");

    // A unit that was started on its own file is restarted when that is put back.
    let unit = "/etc/systemd/system/naps.service";
    let start = format!(
        "- write: {unit}\n  content: \"[Service]\\nExecStart=/bin/sleep 9001\\n\"\n- service: \
         naps\n  action: start\n"
    );
    site.fleet
        .change(&[
            "apply",
            "web",
            &site.fleet.plan(&start),
            "--allow-protected",
        ])
        .exits(0);
    host.sh(&format!(
        "sed -i s/9001/9002/ {unit}; systemctl daemon-reload; systemctl restart naps"
    ));
    site.fleet
        .change(&["drift", "web", "--put-back", "--allow-protected"])
        .exits(0);
    host.sh("pgrep -xf '/bin/sleep 9001'");

    // systemd notices neither a unit's first drop-in by itself, nor that it has gone again.
    let drop_in = format!(
        "- folder: {unit}.d\n- write: {unit}.d/a.conf\n  content: \
         \"[Service]\\nLimitNOFILE=4321\\n\"\n- service: naps\n  action: restart\n"
    );
    let is_limited = || {
        host.sh("cat /proc/$(pgrep -xf '/bin/sleep 9001')/limits")
            .stdout
            .contains(" 4321 ")
    };
    let limited = site
        .fleet
        .change(&[
            "apply",
            "web",
            &site.fleet.plan(&drop_in),
            "--allow-protected",
        ])
        .exits(0)
        .job();
    assert!(is_limited());
    site.fleet
        .change(&["job", &limited, "--undo", "--allow-protected"])
        .exits(0);
    assert!(!is_limited());

    // A unit that only another one wants is not yet enabled for the boot, and no undo makes it so.
    let links = || {
        host.sh("cd /etc/systemd/system; ls -d *.wants/app.service")
            .stdout
    };
    host.sh("systemctl disable app; systemctl add-wants naps.service app.service");
    for action in ["disable", "enable"] {
        let job = service(&site, action, &[]).exits(0).job();
        assert_eq!(
            host.try_sh("ls /etc/systemd/system/multi-user.target.wants")
                .stdout
                .contains("app"),
            action == "enable"
        );
        site.fleet
            .change(&["job", &job, "--undo", "--allow-protected"])
            .exits(0);
        assert_eq!(links(), "naps.service.wants/app.service\n", "{action}");
    }

    // A service that has gone with its file has not drifted.
    let once = [
        "file",
        "web",
        "write",
        "/etc/systemd/system/once.service",
        "--content",
        "[Service]\nType=oneshot\nExecStart=true\n",
    ];
    let written = site
        .fleet
        .change(&[&once[..], &["--allow-protected"]].concat())
        .exits(0)
        .job();
    site.fleet
        .change(&["service", "web", "start", "once"])
        .exits(0);
    site.fleet
        .change(&["job", &written, "--undo", "--allow-protected"])
        .exits(0);
    site.fleet.drover(&["drift", "web", "--exit-code"]).exits(0);

    // The service loads the old file again once that is back.
    host.write("/etc/app.conf", "old");
    let plan = site
        .fleet
        .plan("- write: /etc/app.conf\n  content: new\n- service: app\n  action: reload\n");
    assert_eq!(
        site.fleet
            .change(&["apply", "web", &plan, "--check", "! grep new /run/loaded"])
            .verdict(),
        "rolled_back:check_failed"
    );
    assert_eq!(host.read("/run/loaded"), "old");
    for (verdict, loaded) in [("succeeded", "newer"), ("unchanged", "kept")] {
        assert_eq!(
            site.fleet
                .change(&[
                    "file",
                    "web",
                    "write",
                    "/etc/app.conf",
                    "--content",
                    "newer",
                    "--reload",
                    "app"
                ])
                .verdict(),
            verdict
        );
        assert_eq!(host.read("/run/loaded"), loaded);
        host.write("/run/loaded", "kept");
    }

    host.write(
        "/etc/init.d/old",
        "#!/bin/sh\n### BEGIN INIT INFO\n# Provides: old\n# Default-Start: 2 3 4 5\n# \
         Default-Stop: 0 1 6\n### END INIT INFO\n",
    );
    host.sh("chmod +x /etc/init.d/old; systemctl daemon-reload");
    for (action, verdict) in [
        ("enable", "succeeded"),
        ("enable", "unchanged"),
        ("disable", "succeeded"),
    ] {
        assert_eq!(
            site.fleet
                .change(&["service", "web", action, "old"])
                .verdict(),
            verdict
        );
    }
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_service_that_dies_just_after_its_start_fails_with_its_last_words() {
    let site = Site::start();
    let host = with_app(&site, "web", "echo port is taken; sleep 0.5; exit 3");
    assert_eq!(
        service(&site, "start", &[])
            .says("port is taken")
            .says("is failed")
            .verdict(),
        "failed:service_failed"
    );
    host.write(
        "/etc/systemd/system/once.service",
        "[Service]\nType=oneshot\nExecStart=true\n",
    );
    let once = site
        .fleet
        .change(&["service", "web", "start", "once", "--check", "false"]);
    assert_eq!(
        once.says("this remains: whatever once.service does")
            .verdict(),
        "failed:check_failed"
    );

    // Nor may systemd's own restarts hide it.
    host.sh("sed -i 's/^ExecReload.*/Restart=always/' /etc/systemd/system/app.service");
    assert_eq!(
        service(&site, "start", &[]).verdict(),
        "failed:service_failed"
    );
    host.sh("! systemctl is-active app");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_reboot_succeeds_when_the_node_is_back_and_its_check_passes() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let boot = || host.sh("cat /proc/sys/kernel/random/boot_id").stdout;
    let before = boot();
    host.write("/run/old-boot", "");
    assert_eq!(
        site.fleet
            .change(&["reboot", "web", "--check", "test ! -e /run/old-boot"])
            .verdict(),
        "succeeded"
    );
    assert_ne!(boot(), before);

    let plan = site
        .fleet
        .plan("- append: /etc/fstab\n  line: '# kept'\n- reboot\n");
    assert_eq!(
        site.fleet
            .change(&["apply", "web", &plan, "--allow-protected"])
            .verdict(),
        "succeeded"
    );
    assert!(host.read("/etc/fstab").contains("# kept"));
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn logs_are_filtered_merged_by_time_and_followed() {
    let site = Site::start();
    let hosts = ["web-1", "web-2"].map(|name| Host::node(&site, name, "", ""));
    let log = |host: usize, text: &str| {
        hosts[host].sh(&format!(
            "printf '{text}\\n' | systemd-cat -t story; sleep 0.1; journalctl --sync"
        ))
    };
    let messages = |shown: &str| {
        shown
            .lines()
            .map(|line| line.split_once(' ').unwrap().1.to_owned())
            .collect::<Vec<_>>()
    };
    for (host, text) in [
        (1, "Mark one"),
        (0, "mark two \\033[2J"),
        (0, "noise"),
        (1, "mark three"),
    ] {
        log(host, text);
    }
    let look = |flags: &[&str]| {
        site.fleet
            .drover(&[&["look", "all", "logs", "--grep", "^mark"], flags].concat())
            .exits(0)
            .stdout
    };
    assert_eq!(
        messages(&look(&["--since", "1h"])),
        [
            "web-2 story: Mark one",
            "web-1 story: mark two \\x1b[2J",
            "web-2 story: mark three"
        ]
    );
    assert_eq!(
        (look(&["--since", "1ms"]), look(&["drover-agent"])),
        (String::new(), String::new())
    );

    hosts[0].sh(
        "ln -s drover-agent.service /etc/systemd/system/herder.service; systemctl daemon-reload",
    );
    site.fleet
        .drover(&["look", "web-1", "logs", "herder"])
        .exits(0)
        .says("Started drover-agent");
    site.fleet
        .drover(&["look", "all", "logs", "mistyped"])
        .exits(1)
        .says("no service mistyped");
    let mut follower = site.fleet.spawn(&[
        "look", "all", "logs", "--grep", "^mark", "--lines", "1", "--follow",
    ]);
    until("the newest entries are shown", || {
        follower.stdout().lines().count() == 2
    });
    hosts[0].sh("systemctl restart drover-agent");
    log(0, "mark four");
    until("the next is shown", || {
        follower.stdout().contains("web-1 story: mark four")
    });
    follower.signal(Signal::SIGINT);
    assert_eq!(follower.wait().exits(0).stdout.lines().count(), 3);
    until("journalctl has ended", || {
        hosts[0].try_sh("pgrep -x journalctl").code == 1
    });
}
