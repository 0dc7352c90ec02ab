//! Services whose true state systemd's word for them does not tell, and services that something
//! else starts.

use super::rig::{Host, Site};
use crate::harness::until;

fn is_active(host: &Host, unit: &str) -> bool {
    host.try_sh(&format!("systemctl is-active {unit}")).code == 0
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_reload_that_ends_the_daemon_of_an_init_script_is_undone_and_the_daemon_runs_again() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.install("exim4-daemon-light");
    let listens = || host.try_sh("ss -ltn | grep -q '127.0.0.1:25 '").code == 0;
    let service =
        |verb: &str, name: &str| site.fleet.change(&["service", "web", verb, name]).verdict();
    assert_eq!(
        (service("restart", "exim4"), listens()),
        ("succeeded".into(), true)
    );
    let file = "/etc/exim4/update-exim4.conf.conf";
    let typo = [
        "file", "web", "edit", file, "--old", "1 ; ::1", "--new", "1, ::1", "--reload", "exim4",
    ];
    assert_eq!(
        (site.fleet.change(&typo).verdict(), listens()),
        ("rolled_back:service_failed".into(), true)
    );

    host.sh("pkill exim4; while pgrep exim4; do sleep 0.1; done");
    site.fleet
        .drover(&["drift", "web"])
        .says("exim4.service: running → stopped");
    assert_eq!(service("reload", "exim4"), "failed:service_refused");
    assert_eq!(
        (service("start", "exim4"), listens()),
        ("succeeded".into(), true)
    );

    site.fleet
        .change(&[
            "package",
            "web",
            "remove",
            "exim4-base",
            "--allow-protected",
        ])
        .exits(0);
    host.sh("systemctl daemon-reload");
    site.fleet.drover(&["drift", "web", "--exit-code"]).exits(0);

    // A script that has no daemon is running once it has run.
    let script =
        "#!/bin/sh\ncase $1 in start|stop) ;; *) echo Usage: start or stop; exit 3;; esac\n";
    host.write("/etc/init.d/plain", script);
    host.sh("chmod +x /etc/init.d/plain; systemctl daemon-reload");
    assert_eq!(
        [service("start", "plain"), service("start", "plain")],
        ["succeeded", "unchanged"]
    );

    // A unit of systemd's own can outlast its daemon too.
    let unit = "[Service]\nRemainAfterExit=yes\nExecStart=sleep 9001\nExecReload=sh -c '! grep \
                bad /etc/app || kill $MAINPID'\n";
    host.write("/etc/systemd/system/app.service", unit);
    assert_eq!(service("start", "app"), "succeeded");
    let bad = site.fleet.change(&[
        "file",
        "web",
        "write",
        "/etc/app",
        "--content",
        "bad",
        "--reload",
        "app",
    ]);
    assert_eq!(bad.verdict(), "rolled_back:service_failed");
    host.sh("pgrep -xf '.*sleep 9001'");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_undo_stops_what_a_new_socket_or_timer_has_started_and_not_what_a_later_change_has_stopped() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let plan = |kind: &str, trigger: &str, service: &str, check: &str| {
        let write = |kind: &str, content: String| serde_json::json!({"write": format!("/etc/systemd/system/app.{kind}"), "content": content});
        let service = write(
            "service",
            format!("[Service]\n{service}\nExecStart=sleep 9001\n"),
        );
        let start = serde_json::json!({"service": format!("app.{kind}"), "action": "start"});
        let plan = serde_json::json!({"check": check, "steps": [service, write(kind, trigger.to_owned()), start]});
        site.fleet.change(&[
            "apply",
            "web",
            &site.fleet.plan(&plan.to_string()),
            "--allow-protected",
        ])
    };
    let runs = || host.try_sh("pgrep -xf '.*sleep 9001'").code == 0;
    let started = "until systemctl show -p MainPID app | grep -qv =0; do sleep 0.1; done";
    let timer = plan(
        "timer",
        "[Timer]\nOnBootSec=1\nAccuracySec=1ms\n",
        "Type=oneshot",
        &format!("{started}; false"),
    );
    assert_eq!(
        (
            timer.says("whatever app.service has done").verdict(),
            runs()
        ),
        ("rolled_back:check_failed".into(), false)
    );

    let connect = format!("bash -c ': >/dev/tcp/127.0.0.1/8081'; {started}");
    let socket = plan("socket", "[Socket]\nListenStream=8081\n", "", &connect).exits(0);
    let restart = site
        .fleet
        .change(&["service", "web", "restart", "app.socket"]);
    assert_eq!(
        restart.says("while app.service runs").verdict(),
        "failed:service_refused"
    );
    assert!(runs() && is_active(&host, "app.socket"));
    host.sh("systemctl stop app.socket app; systemctl start app.socket");
    let moved = [
        "edit",
        "/etc/systemd/system/app.socket",
        "--old",
        "8081",
        "--new",
        "8082",
        "--restart",
        "app.socket",
    ];
    let check = [
        "--check",
        &format!("{}; false", connect.replace("8081", "8082")),
        "--allow-protected",
    ];
    assert_eq!(
        site.fleet
            .change(&[&["file", "web"], &moved[..], &check].concat())
            .verdict(),
        "rolled_back:check_failed"
    );
    host.sh("ss -ltn | grep :8081 && ! ss -ltn | grep :8082");
    site.fleet
        .change(&["job", &socket.job(), "--undo", "--allow-protected"])
        .exits(0);
    assert!(!runs() && !is_active(&host, "app.socket"));

    host.sh("systemctl daemon-reload");
    site.fleet.drover(&["drift", "web", "--exit-code"]).exits(0);

    host.write(
        "/etc/systemd/system/idle.service",
        "[Service]\nExecStart=sleep 9004\n",
    );
    host.write(
        "/etc/systemd/system/idle.timer",
        "[Timer]\nOnActiveSec=1d\n",
    );
    let job = site
        .fleet
        .change(&["service", "web", "start", "idle.timer"])
        .exits(0)
        .job();
    host.sh("systemctl start idle");
    site.fleet.change(&["job", &job, "--undo"]).exits(0);
    assert!(is_active(&host, "idle") && !is_active(&host, "idle.timer"));

    let template = "/etc/systemd/system/worker@.service";
    host.write(template, "[Service]\nExecStart=sleep 9002\n");
    host.sh("systemctl start worker@a worker@b");
    let edit = [
        "file",
        "web",
        "edit",
        template,
        "--old",
        "9002",
        "--new",
        "9003",
        "--restart",
        "worker@a",
        "--allow-protected",
    ];
    let edited = site
        .fleet
        .change(&edit)
        .exits(0)
        .says("restarts worker@b.service");
    assert!(
        !edited.stdout.contains("restarts worker@a"),
        "{}",
        edited.stdout
    );
    site.fleet
        .change(&["service", "web", "stop", "worker@a"])
        .exits(0);
    site.fleet
        .change(&["job", &edited.job(), "--undo", "--allow-protected"])
        .exits(0);
    assert!(host.read(template).contains("9002") && !is_active(&host, "worker@a"));
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_package_that_takes_a_running_service_down_fails_and_a_cancel_during_apt_undoes_it() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let package = |args: &[&str]| site.fleet.change(&[&["package", "web"], args].concat());
    host.install("nginx");
    host.sh("systemctl start nginx");
    let breaks = "echo nonsense >/etc/nginx/conf.d/module.conf; systemctl restart nginx || true";
    host.stock("module", "1", "", "");
    package(&["install", "module"]).exits(0);
    host.stock("module", "2", "", breaks);
    assert_eq!(
        package(&["upgrade", "module"])
            .says("nginx.service ran until")
            .verdict(),
        "failed:service_failed"
    );

    // A later step may put it right.
    host.sh(
        "rm /etc/nginx/conf.d/module.conf; systemctl reset-failed nginx; systemctl start nginx",
    );
    host.stock("module", "3", "", breaks);
    let mended = "- package: module\n  action: upgrade\n- remove: \
                  /etc/nginx/conf.d/module.conf\n- service: nginx\n  action: start\n";
    assert_eq!(
        site.fleet
            .change(&["apply", "web", &site.fleet.plan(mended)])
            .verdict(),
        "succeeded"
    );

    // A new service that cannot start is named.
    host.sh("mkdir /etc/haproxy; printf 'listen a\\n bind :80\\n' >/etc/haproxy/haproxy.cfg");
    assert_eq!(
        package(&["install", "haproxy"])
            .says("After apt had ended, haproxy.service was")
            .verdict(),
        "succeeded"
    );

    // What apt does to a watched service for a change is no drift.
    package(&["remove", "nginx-common", "--allow-protected"]).exits(0);
    site.fleet.drover(&["drift", "web", "--exit-code"]).exits(0);
    assert_eq!(
        package(&["remove", "ngnix"])
            .says("no package is itself called ngnix")
            .verdict(),
        "unchanged"
    );

    host.stock(
        "slow",
        "1",
        "",
        "touch /run/holding; until [ -e /run/gate ]; do sleep 0.1; done",
    );
    let job = site
        .fleet
        .drover(&[
            "--json", "package", "web", "install", "slow", "--yes", "--detach",
        ])
        .job();
    until("dpkg is at work", || {
        host.try_sh("test -e /run/holding").code == 0
    });
    let mut cancel = site.fleet.spawn(&["--json", "job", &job, "--cancel"]);
    until("the relay has the cancel", || {
        site.fleet
            .drover(&["audit", "--action", "cancel"])
            .stdout
            .contains(&job)
    });
    // Frames arrive in order, so the node has the cancel by the time that it answers this.
    site.fleet.run("web", &[], "touch /run/gate").exits(0);
    assert_eq!(
        (cancel.wait().verdict(), host.version_of("slow")),
        ("rolled_back:cancelled".into(), String::new())
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn settings_that_php_would_reject_or_pass_over_are_refused_or_named() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.install("php-fpm");
    host.sh("systemctl start 'php*-fpm.service' --all");
    let folder = host.sh("echo -n /etc/php/*/fpm").stdout;
    let edit = |file: &str, old: &str, new: &str| {
        site.fleet.change(&[
            "file",
            "web",
            "edit",
            &format!("{folder}/{file}"),
            "--old",
            old,
            "--new",
            new,
        ])
    };
    assert_eq!(
        edit("php.ini", "memory_limit = 128M", "memory_limit = (256M").verdict(),
        "rolled_back:validation_failed"
    );
    assert_eq!(
        edit("pool.d/www.conf", "\npm = dynamic", "\npm = statik").verdict(),
        "rolled_back:validation_failed"
    );
    edit("php.ini", "max_input_vars = 1000", "max_input_vars = 5000")
        .exits(1)
        .says("only in a comment");
    edit("php.ini", "memory_limit = 128M", "memory_limit = 256M")
        .exits(0)
        .says("No step of this change reloads php");
    let pool = [
        "file",
        "web",
        "write",
        &format!("{folder}/pool.d/blog"),
        "--content",
        "[blog]\nuser = www-data\n",
    ];
    site.fleet
        .change(&pool)
        .exits(0)
        .says("does not end in .conf");
    host.sh(&format!(
        "echo include={folder}/pool.d/shared >>{folder}/pool.d/www.conf; touch \
         {folder}/pool.d/shared"
    ));
    let shared = [
        "file",
        "web",
        "write",
        &format!("{folder}/pool.d/shared"),
        "--content",
        "pm.max_requests = 9\n",
    ];
    assert!(
        !site
            .fleet
            .change(&shared)
            .exits(0)
            .stdout
            .contains("is ignored")
    );
}
