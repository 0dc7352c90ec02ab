//! Services and packages that somebody has altered behind Drover's back.

use super::rig::{Host, Site};

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_change_to_a_service_accepts_only_the_drift_that_it_decides() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.write(
        "/etc/systemd/system/app.service",
        "[Service]\nExecStart=sleep 9001\n[Install]\nWantedBy=multi-user.target\n",
    );
    let service = |verb: &str| {
        site.fleet
            .change(&["service", "web", verb, "app"])
            .exits(0)
            .job()
    };
    let drift = || {
        site.fleet.drover(&["--json", "drift", "web"]).result()["value"]["drift"][0]["differences"]
            .to_string()
    };
    service("enable");
    service("start");

    host.sh("systemctl disable --now app");
    service("restart");
    assert_eq!(drift(), r#"["enabled → disabled"]"#);

    host.sh("systemctl stop app");
    site.fleet
        .change(&["job", &service("enable"), "--undo"])
        .exits(0);
    assert_eq!(drift(), r#"["running → stopped","enabled → disabled"]"#);
    site.fleet.change(&["drift", "web", "--accept"]).exits(0);
    assert_eq!(drift(), "null");

    service("start");
    let job = service("stop");
    host.sh("systemctl start app");
    site.fleet.change(&["job", &job, "--undo"]).exits(0);
    assert_eq!(drift(), "null");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_package_that_was_purged_is_put_back_with_its_settings_in_force() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let edit = "- package: nginx\n- edit: /etc/nginx/sites-available/default\n  old: listen 80 \
                default_server\n  new: listen 8080\n";
    // Only the second tells drift that a restart goes with the file.
    let loads = [
        "- run: systemctl restart nginx\n- service: nginx\n  action: start\n",
        "- service: nginx\n  action: restart\n",
    ];
    for load in loads {
        site.fleet
            .change(&["apply", "web", &site.fleet.plan(&format!("{edit}{load}"))])
            .exits(0);
        for removal in ["remove", "purge"] {
            host.sh(&format!(
                "apt-get --yes {removal} nginx nginx-common; systemctl daemon-reload"
            ));
            site.fleet.change(&["drift", "web", "--put-back"]).exits(0);
            host.sh("curl --fail --silent 127.0.0.1:8080");
            site.fleet.drover(&["drift", "web", "--exit-code"]).exits(0);
        }
    }
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_cluster_that_is_run_with_postgresqls_own_tools_is_not_misreported() {
    let site = Site::start();
    let host = Host::node(&site, "db", "", "");
    host.install("postgresql");
    let version = host.sh("ls /etc/postgresql").stdout.trim().to_owned();
    let member = format!("postgresql@{version}-main");
    let by_hand = |verb: &str| {
        host.sh(&format!(
            "su postgres -c 'pg_ctlcluster {version} main {verb}'"
        ))
    };
    let is_online = || host.try_sh("pg_isready").code == 0;
    let write = |flags: &[&str]| {
        site.fleet.change(
            &[
                &["file", "db", "write", "/etc/app", "--content", "new"],
                flags,
            ]
            .concat(),
        )
    };

    let job = write(&["--restart", &member]).exits(0).job();
    by_hand("stop");
    host.sh(&format!(
        "until systemctl is-failed {member}; do sleep 0.1; done"
    ));
    site.fleet
        .change(&["job", &job, "--undo"])
        .exits(0)
        .says(&format!("kept: {member}.service stopped"));
    assert!(!is_online());

    let rolled_back = write(&["--restart", "postgresql", "--check", "false"]);
    assert_eq!(rolled_back.verdict(), "rolled_back:check_failed");
    assert!(
        !is_online() && !rolled_back.stdout.contains("still run"),
        "{}",
        rolled_back.stdout
    );

    by_hand("start");
    for (verb, unit) in [
        ("reload", "postgresql"),
        ("stop", "postgresql"),
        ("stop", &member),
    ] {
        let refused = site
            .fleet
            .change(&["service", "db", verb, unit])
            .says("runs outside systemd");
        assert_eq!(refused.verdict(), "failed:service_refused");
    }
    assert!(is_online());
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_stop_is_refused_while_a_daemon_without_a_pid_file_serves_outside_systemd() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.install("nginx");
    let stop = || site.fleet.change(&["service", "web", "stop", "nginx"]);
    stop().exits(0);
    host.write(
        "/etc/other.conf",
        "pid /run/other.pid;\nevents {}\nhttp { server { listen 80; } }\n",
    );
    host.sh("nginx -c /etc/other.conf");
    assert_eq!(
        stop().says("runs outside systemd").verdict(),
        "failed:service_refused"
    );

    host.sh("nginx -c /etc/other.conf -s stop; while pgrep -x nginx; do sleep 0.1; done");
    host.sh(
        "systemd-run --unit other sh -c 'nginx -c /etc/other.conf; sleep 9001'; until curl -s \
         127.0.0.1; do sleep 0.1; done",
    );
    assert_eq!(stop().verdict(), "unchanged");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_file_is_put_back_to_its_owner_though_another_account_has_taken_that_number() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.stock("app", "1", "", "useradd --system --user-group app");
    let steps =
        "- package: app\n- write: /etc/app.conf\n  content: x\n  owner: app\n  group: app\n";
    site.fleet
        .change(&["apply", "web", &site.fleet.plan(steps)])
        .exits(0);
    host.sh(
        "apt-get --yes purge app; rm /etc/app.conf; userdel app; useradd --system --user-group \
         other",
    );
    assert_eq!(
        site.fleet
            .change(&["drift", "web", "--put-back", "/etc/app.conf"])
            .verdict(),
        "failed:no_such_user"
    );
    site.fleet
        .change(&["drift", "web", "--put-back", "--dry-run"])
        .says("owner app:app");
    site.fleet.change(&["drift", "web", "--put-back"]).exits(0);
    assert_eq!(
        host.sh("stat --format %U:%G /etc/app.conf").stdout,
        "app:app\n"
    );
    site.fleet.drover(&["drift", "web", "--exit-code"]).exits(0);

    for (other, is_undo) in [("second", true), ("third", false)] {
        let job = site
            .fleet
            .change(&["file", "web", "remove", "/etc/app.conf"])
            .exits(0)
            .job();
        host.sh(&format!(
            "userdel app; for name in {other} app; do useradd --system --user-group $name; done"
        ));
        let (undo, restore) = (
            ["job", &job, "--undo"],
            ["file", "web", "restore", "/etc/app.conf"],
        );
        site.fleet
            .change(if is_undo { &undo } else { &restore })
            .exits(0);
        assert_eq!(
            host.sh("stat --format %U:%G /etc/app.conf").stdout,
            "app:app\n"
        );
    }

    let job = site
        .fleet
        .change(&["file", "web", "append", "/etc/app.conf", "--line", "y"])
        .exits(0)
        .job();
    host.sh("userdel app; for name in fourth app; do useradd --system --user-group $name; done");
    site.fleet
        .drover(&["drift", "web"])
        .says("owner app:app → fourth:fourth");
    site.fleet.change(&["job", &job, "--undo"]).exits(0);
    assert_eq!(
        host.sh("stat --format %U:%G /etc/app.conf").stdout,
        "app:app\n"
    );

    let reuse =
        "userdel app; for name in fifth app; do useradd --system --user-group $name; done; false";
    let failed = site.fleet.change(&[
        "file",
        "web",
        "append",
        "/etc/app.conf",
        "--line",
        "y",
        "--check",
        reuse,
    ]);
    assert_eq!(failed.verdict(), "rolled_back:check_failed");
    assert_eq!(
        host.sh("stat --format %U:%G /etc/app.conf").stdout,
        "app:app\n"
    );

    let later = site
        .fleet
        .change(&["file", "web", "append", "/etc/app.conf", "--line", "z"])
        .exits(0)
        .job();
    host.sh("usermod --login renamed app; groupmod --new-name renamed app");
    let restore = |job: &str| {
        site.fleet
            .change(&["file", "web", "restore", "/etc/app.conf", "--job", job])
    };
    restore(&job).exits(1).says("now that of fourth:fourth");
    restore(&later).exits(0);
    assert_eq!(
        host.sh("stat --format %U:%G /etc/app.conf").stdout,
        "renamed:renamed\n"
    );
}
