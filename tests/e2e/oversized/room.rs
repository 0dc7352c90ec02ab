//! A relay that has no room for another connection.

use std::{fs, net::TcpStream};

use crate::harness::{Fleet, Process, own_address, until};

#[test]
fn a_relay_takes_all_the_files_that_it_may_and_then_turns_the_excess_away() {
    let fleet = Fleet::start_at(
        &["prlimit", "--nofile=96:160"],
        own_address(),
        &["up", "--no-device"],
    );
    let limits = fs::read_to_string(format!("/proc/{}/limits", fleet.relay.pid())).unwrap();
    let open_files = limits
        .lines()
        .find(|line| line.starts_with("Max open files"))
        .unwrap();
    assert_eq!(
        open_files.split_whitespace().collect::<Vec<_>>()[3..5],
        ["160", "160"]
    );

    let token = fleet.invite(&["--uses", "200"]);
    let mut generator = fleet.program(&[], "drover", "generator");
    generator.args([
        "bench",
        "fleet",
        "--nodes",
        "200",
        "--transport",
        "tcp",
        "--join",
        &token,
    ]);
    let mut generator = Process::spawn(&mut generator);
    until("the relay says why it is full", || {
        fleet
            .log()
            .contains("all that the limit of 160 open files allows")
    });
    let mut waiting = Process::spawn(
        fleet
            .cli(&["nodes", "local"])
            .env("DROVER_TRANSPORT", "tcp"),
    );
    until("the CLI says what it waits for", || {
        waiting.stderr().contains("its limit of open files")
    });

    // The relay still has files for its own work, and commands get the limit that it was started
    // with.
    assert_eq!(
        fleet.run("local", &[], "ulimit -Sn").exits(0).result()["stdout"],
        "96\n"
    );
    assert!(
        !fleet.log().contains("Too many open files"),
        "{}",
        fleet.log()
    );
    generator.kill();
    waiting.wait().exits(0).says("local");
}

#[test]
fn a_cli_waits_while_the_relay_is_crowded_and_says_so() {
    let fleet = Fleet::start();
    let crowd: Vec<TcpStream> = (0..260)
        .map(|_| TcpStream::connect(fleet.address).unwrap())
        .collect();
    let mut waiting = fleet.spawn(&["whoami"]);
    until("the CLI says what it waits for", || {
        assert!(waiting.is_running());
        waiting
            .stderr()
            .contains("has no room for another connection: too many others are connecting at once")
    });
    drop(crowd);
    waiting.wait().exits(0).says("owner");
}
