//! The agent as a plain systemd service, whose stopping kills all that is left in it.

use super::rig::{AGENT, Host, Site};
use crate::harness::until;

const GATE: &str = "until [ -e /tmp/gate ]; do sleep 0.05; done";

/// As a package manager does it: a new file takes the name, and the running one is deleted.
fn replace_binary() -> String {
    format!("cp {AGENT} {AGENT}.new && mv {AGENT}.new {AGENT}")
}

/// The node `web`, whose unit has `settings` too.
fn service(settings: &str) -> (Host, Site) {
    let site = Site::start();
    (Host::node(&site, "web", "", settings), site)
}

fn agent_pid(host: &Host) -> String {
    host.sh("systemctl show --value --property=MainPID drover-agent")
        .stdout
}

fn scopes(host: &Host) -> String {
    host.sh("systemctl list-units --all --plain --no-legend 'drover-commands-*'")
        .stdout
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_command_has_a_home_and_a_cgroup_in_a_delegated_scope() {
    let (host, site) = service("");
    // The scope is made at the first command, which may come after an upgrade.
    host.sh(&replace_binary());
    let script =
        "echo $HOME $USER $PWD ${DROVER_JOIN:-unset}; sed -n 's/^0:://p' /proc/self/cgroup";
    let shown = site
        .fleet
        .drover(&["run", "web", "--", script])
        .exits(0)
        .stdout;
    let (environment, cgroup) = shown.split_once('\n').unwrap();
    assert_eq!(environment, "/root root /root unset");
    let [own, scope, ..] = cgroup.rsplit('/').collect::<Vec<_>>()[..] else {
        panic!("{cgroup}")
    };
    assert!(
        own.starts_with("drover-command-") && scope.starts_with("drover-commands-"),
        "{cgroup}"
    );
    assert_eq!(
        host.sh(&format!(
            "systemctl show --value --property=Delegate {scope}"
        ))
        .stdout,
        "yes\n"
    );

    assert!(scopes(&host).contains(scope));
    host.sh("systemctl stop drover-agent");
    until("the scope has gone with the agent", || {
        scopes(&host).is_empty()
    });
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_command_that_upgrades_and_restarts_the_agent_runs_to_its_end() {
    let (host, site) = service("");
    let old = agent_pid(&host);
    let script = format!(
        "echo before; {} && systemctl restart drover-agent && {GATE}; echo after",
        replace_binary()
    );
    let mut cli = site.fleet.spawn(&[
        "run",
        "web",
        "--",
        &format!("echo once >>/tmp/runs; {script}"),
    ]);
    until("the agent is a new process", || {
        ![old.as_str(), "0\n"].contains(&agent_pid(&host).as_str())
    });
    host.write("/tmp/gate", "");
    assert_eq!(cli.wait().exits(0).stdout, "before\nafter\n");
    assert_eq!(host.read("/tmp/runs"), "once\n");
    site.fleet.run("web", &[], "true").exits(0);
}

/// Stops the service under a command, lets that finish, and starts the service again.
fn finish_a_command_while_stopped(host: &Host, site: &Site) {
    let job = site.fleet.detach(
        "web",
        &[],
        &format!("echo $PPID >>/tmp/runs; {GATE}; echo done; exit 7"),
    );
    until("the command runs", || {
        host.read("/tmp/runs").ends_with('\n')
    });
    let supervisor = host.read("/tmp/runs");
    host.sh("systemctl stop drover-agent");
    site.fleet.await_node("web", "state", "offline");
    host.write("/tmp/gate", "");
    until("its supervisor has left", || {
        host.read(&format!("/proc/{}/stat", supervisor.trim()))
            .is_empty()
    });

    host.sh("systemctl start drover-agent");
    let result = site.fleet.await_job(&job).exits(1).result();
    assert!(
        result["outcome"] == "failed" && result["exit_code"] == 7 && result["stdout"] == "done\n",
        "{result}"
    );
    assert_eq!(host.read("/tmp/runs"), supervisor);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_command_that_finishes_while_the_service_is_stopped_is_collected_afterwards() {
    let (host, site) = service("");
    finish_a_command_while_stopped(&host, &site);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_service_without_root_gets_no_scope_and_its_advice_works() {
    let (host, site) = service("User=daemon\nKillMode=process");
    finish_a_command_while_stopped(&host, &site);
    host.sh("journalctl --sync; journalctl --unit=drover-agent")
        .says("set KillMode=process");
}
