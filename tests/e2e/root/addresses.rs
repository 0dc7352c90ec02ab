//! Nodes and relays whose addresses change.

use super::rig::{RELAY_NAME, Site};
use crate::harness::{Process, until};

/// Returns how many links the agent needed.
fn move_a_node_during_a_command(transport: &str) -> usize {
    let site = Site::start();
    let server = site.machine();
    let agent = site.join(&server, "web", &["--transport", transport]);
    let mut cli = site
        .fleet
        .spawn(&["run", "web", "--", &site.gated_script()]);
    until("the CLI is following", || cli.stdout() == "before\n");

    server.sh("ip address flush dev eth0; ip address add 192.0.2.200/24 dev eth0");
    site.fleet.open_gate();
    assert_eq!(cli.wait().exits(0).stdout, "before\nafter\n");
    assert_eq!(site.fleet.read("runs"), "once\n");
    site.fleet.run("web", &[], "true").exits(0);
    agent.stderr().matches("linked to").count()
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_quic_link_follows_its_node_to_a_new_address() {
    assert_eq!(move_a_node_during_a_command("quic"), 1);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_node_on_tcp_links_again_from_its_new_address() {
    assert_eq!(move_a_node_during_a_command("tcp"), 2);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn each_reconnect_looks_the_relay_s_name_up_again() {
    let site = Site::start();
    let machine = site.machine();
    let _agents = ["quic", "tcp"]
        .map(|transport| site.join(&machine, transport, &["--transport", transport]));
    site.login(&machine.prefix()).exits(0);
    let script = format!("echo $DROVER_NODE >>runs; {}", site.fleet.gate());
    let mut cli =
        Process::spawn(&mut site.cli(&machine.prefix(), &["--json", "run", "all", "--", &script]));
    until("both are running", || {
        site.fleet.read("runs").lines().count() == 2
    });

    site.relay
        .sh("ip address flush dev lan; ip address add 192.0.2.2/24 dev lan");
    machine.set_hosts(&format!("192.0.2.2 {RELAY_NAME}"));
    site.fleet.open_gate();
    assert_eq!(
        cli.wait().exits(0).outcomes(),
        "quic:succeeded tcp:succeeded"
    );
    assert_eq!(site.fleet.read("runs").lines().count(), 2);
}
