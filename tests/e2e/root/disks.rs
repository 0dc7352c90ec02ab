//! Full disks, on a node and on the relay.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::rig::{Machine, Site};
use crate::harness::{Process, eventually, is_alive, until};

/// The node `web`, whose disk filled while it was running.
fn full_node() -> (Process, Machine, Site) {
    let site = Site::start();
    let (server, home) = (site.machine(), site.fleet.path("web"));
    fs::create_dir(&home).unwrap();
    server.move_to_small_disk(&home);
    let agent = site.join(&server, "web", &[]);
    server.fill_disk(&home);
    (agent, server, site)
}

fn as_owner(site: &Site, server: &Machine, order: &str) {
    Process::spawn(
        site.fleet
            .program(&server.prefix(), "drover-agent", "web")
            .arg(order),
    )
    .wait()
    .exits(0);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_node_with_a_full_disk_says_so_and_runs_the_command_that_frees_it() {
    let (mut agent, server, site) = full_node();
    eventually("the disk is noted", || site.note("web", "disk_full"));
    site.fleet.drover(&["nodes"]).says("its disk is full");
    agent.stop().exits(0);
    let _agent = site.start_agent(&server.prefix(), "web", &[]);

    // Together, several times what the journal has reserved.
    for _ in 0..24 {
        let result = site.fleet.run("web", &[], "seq 200000").exits(0).result();
        assert!(result["stdout"].as_str().unwrap().ends_with("\n200000\n"));
    }
    let script = site.fleet.path("script");
    fs::write(
        &script,
        format!("{}\ndf --output=avail web | tail -n1", "#".repeat(200_000)),
    )
    .unwrap();
    assert_eq!(
        site.fleet
            .drover(&["run", "web", "--script", script.to_str().unwrap()])
            .exits(0)
            .stdout
            .trim(),
        "0"
    );

    site.fleet.run("web", &[], "rm web/filler").exits(0);
    until("the note has gone", || {
        site.note("web", "disk_full").is_none()
    });
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_pause_on_a_full_disk_holds_across_a_restart() {
    let (mut agent, server, site) = full_node();
    as_owner(&site, &server, "pause");
    agent.stop();
    let _agent = site.start_agent(&server.prefix(), "web", &[]);
    assert_eq!(
        site.fleet.run("web", &[], "touch ran").exits(1).outcomes(),
        "web:refused"
    );
    assert!(!site.fleet.path("ran").exists());

    as_owner(&site, &server, "resume");
    site.fleet.await_node("web", "state", "ready");
    site.fleet.run("web", &[], "true").exits(0);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_result_with_no_agent_to_take_it_and_no_room_on_disk_is_still_collected() {
    let (mut agent, server, site) = full_node();
    let job = site.fleet.detach(
        "web",
        &[],
        &format!("echo $$ >shell; {}", site.gated_script()),
    );
    let shell = site.fleet.await_line("shell");
    agent.kill();
    site.fleet.open_gate();
    until("the command has ended", || !is_alive(&shell));

    let _agent = site.start_agent(&server.prefix(), "web", &[]);
    site.assert_ran_once(&job);
}

/// A relay whose state is on a small disk, and the folder of that.
fn relay_on_a_small_disk() -> (Site, PathBuf) {
    let mut site = Site::start();
    let folder = site.fleet.path("home/relay");
    site.fleet.relay.stop();
    site.relay.move_to_small_disk(&folder);
    site.fleet.start_relay();
    (site, folder)
}

/// Takes the room that the relay has reserved too, in which it would otherwise work on.
fn fill(site: &Site, folder: &Path) {
    site.relay.sh(&format!(
        "find '{}' -name reserve -exec truncate --size=0 {{}} +",
        folder.display()
    ));
    site.relay.fill_disk(folder);
}

fn free(site: &Site, folder: &Path) {
    site.relay.sh(&format!("rm '{}/filler'", folder.display()));
}

fn await_failed_write(site: &Site) {
    until("the relay has failed to write", || {
        site.fleet.relay.stderr().contains("disk is full")
    });
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_relay_with_a_full_disk_starts_nothing_and_recovers_by_itself() {
    let (site, folder) = relay_on_a_small_disk();
    let server = site.machine();
    let _agent = site.join(&server, "web", &[]);
    fill(&site, &folder);

    site.fleet
        .run("web", &[], "echo refused >>runs")
        .exits(5)
        .says("cannot write its database");
    assert_eq!(site.fleet.read("runs"), "");

    free(&site, &folder);
    until("the node is back", || {
        site.fleet.node("web")["state"] == "ready"
    });
    site.fleet.run("web", &[], "echo accepted >>runs").exits(0);
    assert_eq!(site.fleet.read("runs"), "accepted\n");
    assert_eq!(
        site.fleet.drover(&["--json", "jobs"]).json()["jobs"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_result_that_the_relay_has_no_room_for_waits_on_its_node() {
    let (site, folder) = relay_on_a_small_disk();
    let server = site.machine();
    let _agent = site.join(&server, "web", &[]);
    let job = site.fleet.detach("web", &[], &site.gated_script());
    site.fleet.await_line("runs");
    fill(&site, &folder);
    site.fleet.open_gate();
    await_failed_write(&site);

    free(&site, &folder);
    site.assert_ran_once(&job);
}
