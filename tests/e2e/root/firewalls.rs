//! Networks that block one transport, or everything.

use std::time::{Duration, Instant};

use super::rig::{Machine, RELAY_IP, RELAY_NAME, Site};
use crate::harness::{Process, until};

/// For the relay's side, so that the sender is told nothing.
const DROP_UDP: &str = "iifname lan udp dport 8443 counter drop";

fn node_and_cli_use_tcp(site: &Site, machine: &Machine) {
    let _agent = site.join(machine, "web", &[]);
    assert_eq!(site.fleet.node("web")["transport"], "tcp");
    site.login(&machine.prefix()).exits(0);
    assert_eq!(cli_transport(site, machine), "tcp");
    assert_eq!(
        site.drover(&machine.prefix(), &["run", "web", "--", "echo hello"])
            .exits(0)
            .stdout,
        "hello\n"
    );
}

fn cli_transport(site: &Site, machine: &Machine) -> String {
    let shown = site
        .drover(&machine.prefix(), &["--json", "whoami"])
        .exits(0)
        .json();
    shown["transport"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn udp_that_vanishes_from_the_start_leaves_tcp() {
    let site = Site::start();
    site.relay.firewall("input", DROP_UDP);
    node_and_cli_use_tcp(&site, &site.machine());
    assert!(site.relay.firewall_was_hit());
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn udp_that_is_rejected_by_icmp_leaves_tcp() {
    let site = Site::start();
    site.relay
        .firewall("input", "iifname lan udp dport 8443 counter reject");
    node_and_cli_use_tcp(&site, &site.machine());
    assert!(site.relay.firewall_was_hit());
}

/// Here it is the sending itself that fails.
#[test]
#[ignore = "needs root; run ./tests/run"]
fn udp_that_the_machine_s_own_firewall_forbids_leaves_tcp() {
    let site = Site::start();
    let machine = site.machine();
    machine.firewall("output", "udp dport 8443 counter drop");
    node_and_cli_use_tcp(&site, &machine);
    assert!(machine.firewall_was_hit());
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn udp_that_vanishes_during_a_command_moves_node_and_cli_to_tcp() {
    let site = Site::start();
    let (server, laptop) = (site.machine(), site.machine());
    // With TCP shut, a slow handshake cannot make either start on it.
    site.relay
        .firewall("input", "iifname lan tcp dport 8443 drop");
    let _agent = site.join(&server, "web", &[]);
    site.login(&laptop.prefix()).exits(0);
    let mut cli = Process::spawn(&mut site.cli(
        &laptop.prefix(),
        &["run", "web", "--", &site.gated_script()],
    ));
    until("the CLI is following", || cli.stdout() == "before\n");

    // Both ways, or the result could still reach the CLI on its old connection.
    site.relay.firewall("input", DROP_UDP);
    [&server, &laptop]
        .into_iter()
        .for_each(|machine| machine.firewall("input", "udp sport 8443 drop"));
    site.fleet.open_gate();
    assert_eq!(
        cli.wait().exits(0).says("Reconnected").stdout,
        "before\nafter\n"
    );
    assert_eq!(site.fleet.node("web")["transport"], "tcp");
    assert_eq!(site.fleet.read("runs"), "once\n");
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_node_that_starts_with_no_network_links_once_only_udp_opens() {
    let site = Site::start();
    site.relay
        .firewall("input", "iifname lan tcp dport 8443 drop");
    let server = Machine::new();
    let mut agent = Process::spawn(&mut site.agent(
        &server.prefix(),
        "web",
        &["--join", &site.fleet.invite(&[])],
    ));
    until("it has tried", || agent.stderr().contains("no link"));

    site.plug(&server);
    server.set_hosts(&format!("{RELAY_IP} {RELAY_NAME}"));
    agent.ready();
    assert_eq!(site.fleet.node("web")["transport"], "quic");
    site.fleet.run("web", &[], "true").exits(0);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_dead_link_shows_as_offline_within_thirty_seconds_and_its_result_comes_later() {
    let site = Site::start();
    let server = site.machine();
    let _agents =
        ["quic", "tcp"].map(|transport| site.join(&server, transport, &["--transport", transport]));
    let job = site.fleet.detach("quic", &[], &site.gated_script());
    site.fleet.await_line("runs");

    site.relay.firewall("input", "iifname lan drop");
    let cut = Instant::now();
    site.fleet.open_gate();
    site.fleet.await_node("quic", "state", "offline");
    site.fleet.await_node("tcp", "state", "offline");
    assert!(
        cut.elapsed() < Duration::from_secs(30),
        "{:?}",
        cut.elapsed()
    );

    site.relay.firewall("input", "accept");
    site.assert_ran_once(&job);
    site.fleet.await_node("tcp", "state", "ready");
}
