//! A flag or a variable that would have no effect is not passed over in silence.

use crate::harness::{Fleet, Output, Process};

fn with_variable(fleet: &Fleet, args: &[&str], name: &str, value: &str) -> Output {
    Process::spawn(fleet.cli(args).env(name, value)).wait()
}

#[test]
fn a_misspelt_variable_stops_a_role_and_an_unknown_one_is_named() {
    let fleet = Fleet::start();
    let token = fleet.invite(&[]);
    let agent = |name: &str| {
        let mut command = fleet.program(&[], "drover-agent", "web");
        Process::spawn(
            command
                .args(["--json", "--name", "web"])
                .env("DROVER_JOIN", &token)
                .env(name, "read-only"),
        )
    };
    for name in [
        "DROVER_ACCES",
        "DROVER_ACCESSS",
        "DROVER_ACECSS",
        "DROVER_access",
    ] {
        agent(name)
            .wait()
            .exits(2)
            .says("rename it to DROVER_ACCESS");
    }
    with_variable(&fleet, &["relay"], "DROVER_PUBLICURL", "a.test")
        .exits(2)
        .says("rename it to DROVER_PUBLIC_URL");

    let mut linked = agent("DROVER_SERVICE_HOST");
    linked.ready();
    assert!(
        linked.stderr().contains("DROVER_SERVICE_HOST is set, but"),
        "{}",
        linked.stderr()
    );
}

#[test]
fn the_agents_own_flags_are_refused_before_a_subcommand_and_install_reads_the_variables() {
    let fleet = Fleet::start();
    // `install` refuses a home of its own before it does anything, so nothing can be installed
    // here.
    let agent = || fleet.program(&[], "drover-agent", "web");
    let home = fleet.path("web");
    let mut early = agent();
    early
        .args(["--access", "read-only", "install", "--home"])
        .arg(&home);
    Process::spawn(&mut early)
        .wait()
        .exits(2)
        .says("--access has no effect before `install`");
    let mut wrong = agent();
    wrong
        .args(["install", "--home"])
        .arg(&home)
        .env("DROVER_ACCESS", "some");
    Process::spawn(&mut wrong)
        .wait()
        .exits(2)
        .says("DROVER_ACCESS: choose one of");
}

#[test]
fn a_command_never_goes_to_another_relay_than_the_one_that_was_named() {
    let fleet = Fleet::start();
    with_variable(&fleet, &["nodes"], "DROVER_RELAY", "https://127.0.0.1:1")
        .exits(2)
        .says("only with DROVER_TOKEN");
    with_variable(&fleet, &["nodes"], "DROVER_RELAY", &fleet.url()).exits(0);
    with_variable(
        &fleet,
        &["--context", "staging", "nodes"],
        "DROVER_TOKEN",
        "any",
    )
    .exits(2)
    .says("its own relay");
}
