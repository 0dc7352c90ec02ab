//! An undo spares what people have done to services and packages since its change.

use crate::{
    harness::until,
    root::rig::{Host, Site},
};

#[test]
#[ignore = "needs root; run ./tests/run"]
fn an_undo_starts_no_service_that_somebody_has_stopped() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let state = |unit: &str| {
        host.try_sh(&format!("systemctl is-active {unit}"))
            .stdout
            .trim()
            .to_owned()
    };
    let unit = |name: &str, text: &str| host.write(&format!("/etc/systemd/system/{name}"), text);
    let write = |unit: &str| {
        host.sh(&format!("echo old >/etc/app; systemctl start {unit}"));
        site.fleet
            .change(&[
                "file",
                "web",
                "write",
                "/etc/app",
                "--content",
                "new",
                "--restart",
                unit,
            ])
            .exits(0)
            .job()
    };
    let undo = |job: &str| {
        let undone = site.fleet.change(&["job", job, "--undo"]).exits(0);
        assert_eq!(host.read("/etc/app"), "old\n");
        undone
    };
    // Like Java, the second ends with a code that makes systemd call it failed.
    unit("plain.service", "[Service]\nExecStart=sleep 9001\n");
    unit(
        "rude.service",
        "[Service]\nExecStart=sh -c 'trap \"exit 143\" TERM; sleep 9002 & wait'\n",
    );
    for (name, stopped) in [("plain", "inactive"), ("rude", "failed")] {
        let job = write(name);
        host.sh(&format!("systemctl stop {name}"));
        undo(&job).says(&format!("kept: {name}.service stopped"));
        assert_eq!(state(name), stopped);
        site.fleet
            .drover(&["drift", "web"])
            .says(&format!("{name}.service: running → stopped"));

        let crash = format!(
            "systemctl kill --signal KILL {name}; while systemctl is-active {name}; do sleep 0.1; \
             done"
        );
        let job = write(name);
        host.sh(&crash);
        undo(&job);
        assert_eq!(state(name), "active");

        let job = write(name);
        host.sh(&crash);
        let stop = || {
            site.fleet
                .change(&["service", "web", "stop", name])
                .verdict()
        };
        assert_eq!([stop(), stop()], ["succeeded", "unchanged"]);
        undo(&job).says(&format!("kept: {name}.service stopped"));
        assert_eq!(state(name), "inactive");
        site.fleet.drover(&["drift", "web", "--exit-code"]).exits(0);
    }

    unit(
        "all.service",
        "[Unit]\nWants=one@a.service \
         one@b.service\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n",
    );
    unit(
        "one@.service",
        "[Unit]\nPartOf=all.service\n[Service]\nExecStart=sh -c 'cat /etc/app >>/tmp/%i; exec \
         sleep 9003'\n",
    );
    let job = write("all");
    host.sh("systemctl stop one@a");
    undo(&job).says("kept: one@a.service stopped");
    assert_eq!(
        [host.read("/tmp/a"), host.read("/tmp/b")],
        ["old\nnew", "old\nnewold\n"]
    );
    assert_eq!(
        [state("one@a"), state("one@b"), state("all")],
        ["inactive", "active", "active"]
    );

    unit("each.socket", "[Socket]\nListenStream=8081\nAccept=yes\n");
    unit("each@.service", "[Service]\nExecStart=sleep 9004\n");
    let job = site
        .fleet
        .change(&["service", "web", "start", "each.socket"])
        .exits(0)
        .job();
    host.sh(
        "bash -c 'exec 3>/dev/tcp/127.0.0.1/8081; until pgrep -xf \".*sleep 9004\"; do sleep 0.1; \
         done'",
    );
    undo(&job).says("kept: the connections that each.socket had accepted: each@");
}

/// It waits on the last host, and fails there once that has /tmp/go.
fn begin_doomed_rollout(site: &Site, hosts: &[Host]) -> String {
    let last = hosts.last().unwrap();
    last.write("/tmp/last", "");
    let check = "test ! -e /tmp/last || { touch /tmp/here; until test -e /tmp/go; do sleep 0.1; \
                 done; false; }";
    let write = [
        "file",
        "all",
        "write",
        "/etc/app",
        "--content",
        "new",
        "--restart",
        "app",
    ];
    let job = site.fleet.begin(
        &[
            &write[..],
            &["--check", check, "--rollback", "--batch", "1"],
        ]
        .concat(),
    );
    until("the last node is being checked", || {
        last.try_sh("test -e /tmp/here").code == 0
    });
    job
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_rollback_starts_a_daemon_that_has_ended_and_not_one_that_was_stopped() {
    let site = Site::start();
    let hosts = ["a", "b", "c"].map(|name| Host::node(&site, name, "", ""));
    for host in &hosts {
        host.write(
            "/etc/systemd/system/app.service",
            "[Service]\nExecStart=sleep 9001\n[Install]\nWantedBy=multi-user.target\n",
        );
        host.sh("systemctl enable --now app");
    }
    let job = begin_doomed_rollout(&site, &hosts);
    hosts[0].sh("systemctl stop app");
    hosts[1].sh("pkill -xf '.*sleep 9001'; while systemctl is-active app; do sleep 0.1; done");
    hosts[2].sh("touch /tmp/go");
    let ended = site.fleet.await_job(&job).says("kept: app.service stopped");
    assert_eq!(
        ended.outcomes(),
        "a:rolled_back b:rolled_back c:rolled_back"
    );
    assert_eq!(
        hosts
            .each_ref()
            .map(|host| host.try_sh("systemctl is-active app").code == 0),
        [false, true, true]
    );
    site.fleet
        .drover(&["drift", "a"])
        .says("app.service: running → stopped");
    site.fleet.drover(&["drift", "b,c", "--exit-code"]).exits(0);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn undoing_an_install_keeps_the_dependencies_that_have_been_asked_for_since() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    let packages = [
        ("tool", "Depends: by-hand, by-drover, unwanted, loyal"),
        ("by-hand", "Depends: ground"),
        ("by-drover", ""),
        ("ground", ""),
        ("unwanted", ""),
        ("loyal", "Depends: tool"),
    ];
    packages
        .iter()
        .for_each(|(name, control)| host.stock(name, "1", control, ""));
    let install = |name: &str| {
        site.fleet
            .change(&["package", "web", "install", name])
            .exits(0)
    };
    let job = install("tool").job();
    let undo = || {
        site.fleet
            .change(&["job", &job, "--undo", "--allow-protected"])
    };
    host.sh("apt-get install by-hand loyal");
    assert_eq!(install("by-drover").verdict(), "unchanged");
    assert_eq!(
        undo()
            .says("loyal, which has been asked for since")
            .verdict(),
        "failed:package_refused"
    );

    host.sh("apt-mark auto loyal");
    undo()
        .exits(0)
        .says("kept: packages that have been asked for since");
    assert_eq!(
        packages.map(|(name, _)| host.version_of(name)),
        ["", "1", "1", "1", "", ""]
    );
    site.fleet.drover(&["drift", "web", "--exit-code"]).exits(0);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_rollback_says_what_work_by_hand_has_kept_in_force_and_an_undo_finishes_it() {
    let site = Site::start();
    let hosts = ["a", "b", "c", "d"].map(|name| Host::node(&site, name, "", ""));
    for host in &hosts {
        let start = "ExecStart=sh -c 'cp /etc/app /run/loaded; exec sleep 9001'";
        host.write(
            "/etc/systemd/system/app.service",
            &format!("[Service]\n{start}\n"),
        );
        host.sh("echo old >/etc/app; systemctl start app; cp /bin/sleep /usr/local/bin/app");
    }
    let job = begin_doomed_rollout(&site, &hosts);
    // systemd forgets how a unit that is not enabled has stopped.
    hosts[0].sh("systemctl stop app");
    hosts[1].sh("echo by hand >/etc/app");
    hosts[2].sh("systemctl stop app; setsid app 9002 >/dev/null 2>&1 & echo $! >/run/app.pid");
    hosts[3].sh("touch /tmp/go");
    let ended = site
        .fleet
        .await_job(&job)
        .says("the daemon of app.service runs outside systemd");
    assert_eq!(
        ended.outcomes(),
        "a:rolled_back b:failed c:failed d:rolled_back"
    );
    assert_eq!(
        ended.json()["results"][1]["value"]["steps"][1]["state"],
        "done"
    );
    assert_ne!(hosts[0].try_sh("systemctl is-active app").code, 0);

    hosts[1].write("/etc/app", "new");
    site.fleet.change(&["job", &job, "--undo"]);
    assert_eq!(
        [hosts[1].read("/etc/app"), hosts[1].read("/run/loaded")],
        ["old\n"; 2]
    );
}
