//! An undo goes in a safe order, and destroys nothing that its change did not make.

mod exact;
mod later_work;
mod snapshot;

use super::rig::{Host, Site};

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_release_is_linked_back_and_restarted_before_its_drain_is_undone() {
    let site = Site::start();
    let host = Host::node(&site, "web", "", "");
    host.write(
        "/etc/systemd/system/app.service",
        "[Service]\nExecStartPre=sh -c 'echo start $(readlink /srv/current) \
         >>/run/steps'\nExecStart=sleep infinity\n",
    );
    host.sh("ln -s v1 /srv/current; systemctl start app");
    let plan = site.fleet.plan(
        "- folder: /srv/releases/v2
- run: echo drain >>/run/steps
  undo: echo undo the drain >>/run/steps
- link: /srv/current
  target: v2
- service: app
  action: restart
- run: echo undrain >>/run/steps
  undo: echo drain again >>/run/steps
",
    );
    let log_of = |args: &[&str], verdict: &str| {
        host.write("/run/steps", "");
        let output = site.fleet.change(args);
        assert_eq!(output.verdict(), verdict, "{}", output.stdout);
        (host.read("/run/steps"), output)
    };
    let (forward, back) = (
        "drain\nstart v2\nundrain\n",
        "drain again\nstart v1\nundo the drain\n",
    );
    let (log, _) = log_of(
        &["apply", "web", &plan, "--check", "false"],
        "rolled_back:check_failed",
    );
    assert_eq!(log, format!("{forward}{back}"));
    let (_, applied) = log_of(&["apply", "web", &plan], "succeeded");
    assert_eq!(
        log_of(&["job", &applied.job(), "--undo"], "succeeded").0,
        back
    );

    // With no command after the restart, a command is part of what the service loads.
    let plan = site.fleet.plan(
        "- run: ln -sfn v2 /srv/current
  undo: ln -sfn v1 /srv/current
- write: /srv/app.conf
  content: new
- service: app
  action: restart
",
    );
    let (log, _) = log_of(
        &["apply", "web", &plan, "--check", "false"],
        "rolled_back:check_failed",
    );
    assert_eq!(log, "start v2\nstart v1\n");

    // A folder that a command has filled stays, and the result says why.
    let plan = site.fleet.plan(
        "- folder: /srv/unpacked/app\n- run: touch /srv/unpacked/app/program\n  undo: 'true'\n",
    );
    let why =
        "kept: /srv/unpacked/app, because a command or another program has filled it: program";
    log_of(
        &["apply", "web", &plan, "--check", "false"],
        "rolled_back:check_failed",
    )
    .1
    .says(why);
    host.sh("rm /srv/unpacked/app/program; rm -r /srv/unpacked");
    let (_, applied) = log_of(&["apply", "web", &plan], "succeeded");
    log_of(&["job", &applied.job(), "--undo"], "succeeded")
        .1
        .says(why);

    // Nor does a file go that has taken the folder's place.
    let made = site
        .fleet
        .change(&["file", "web", "folder", "/srv/spot"])
        .exits(0)
        .job();
    host.sh("rmdir /srv/spot; echo mine >/srv/spot");
    log_of(&["job", &made, "--undo"], "succeeded")
        .1
        .says("kept: /srv/spot");
    assert_eq!(host.read("/srv/spot"), "mine\n");
}
