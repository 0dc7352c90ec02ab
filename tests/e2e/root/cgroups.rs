//! A command's own cgroup, where the agent may make one.

use std::fs;

use super::rig::Site;
use crate::harness::until;

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_command_has_a_cgroup_of_its_own_for_as_long_as_it_runs() {
    let site = Site::start();
    let server = site.machine();
    let _agent = site.join(&server, "web", &[]);
    let job = site.fleet.detach(
        "web",
        &[],
        &format!("echo $$ >shell; {}", site.gated_script()),
    );
    let shell = site.fleet.await_line("shell");

    let [own] = server.cgroup.children().try_into().unwrap();
    let members = fs::read_to_string(own.join("cgroup.procs")).unwrap();
    assert!(members.lines().any(|pid| pid == shell.trim()), "{members}");
    site.fleet.open_gate();
    site.assert_ran_once(&job);
    until("the cgroup is gone", || server.cgroup.children().is_empty());
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_tree_that_keeps_forking_is_ended_at_the_timeout() {
    let site = Site::start();
    let server = site.machine();
    let _agent = site.join(&server, "web", &[]);
    // Each process starts its successor and exits, so a list of them is stale before it is read.
    // There are never more than a few, and they stop by themselves long after the timeout.
    let hop = "hop() { if ((SECONDS < 120)); then (sleep 0.002; hop) & fi; }";
    let script = &format!("trap '' TERM; {hop}; hop; hop; hop; echo hopping; sleep 600");
    let result = site
        .fleet
        .run("web", &["--timeout", "1"], script)
        .exits(1)
        .result();
    assert!(
        result["error"]["code"] == "timed_out" && result["stdout"] == "hopping\n",
        "{result}"
    );
    // Only an empty cgroup can be removed.
    until("the cgroup is gone", || server.cgroup.children().is_empty());
}
