//! A night on call, from an office whose only way out is an HTTP proxy.

use std::fs;

use super::{
    proxies::Office,
    rig::{RELAY_URL, Site},
};
use crate::harness::{Output, Process, Provider, Terminal, Visit, eventually, until};

const DATABASE: &str = "import socket
listener = socket.create_server(('127.0.0.1', 5432))
while True:
    client, _ = listener.accept()
    client.sendall(b'rows for ' + client.recv(99))
    client.close()";
const QUERY: &str = "import socket
server = socket.create_connection(('127.0.0.1', 15432))
server.sendall(b'select')
print(server.recv(99).decode())";

#[test]
#[ignore = "needs root, Chromium and Node; run ./tests/run"]
fn an_admin_signs_in_and_works_a_viewer_cannot_and_all_is_on_record() {
    let mut site = Site::start();
    let company = site.machine();
    let provider = Provider::start_at(&company.prefix(), ([192, 0, 2, 10], 443).into(), RELAY_URL);
    site.fleet.restart_relay_with(&provider.relay_flags());
    for (name, group) in [("ada", "on-call"), ("bob", "on-call"), ("vic", "staff")] {
        provider.set_account(name, &[group]);
    }
    let (fleet, server, office) = (
        &site.fleet,
        site.machine(),
        Office::new(&site, "ConnectPort 443"),
    );
    let _agent = site.start_agent(
        &server.prefix(),
        "db-1",
        &["--join", &fleet.invite(&["--label", "env=prod"])],
    );
    let _database = Process::spawn(&mut server.command(&["/usr/bin/python3", "-c", DATABASE]));
    fleet
        .drover(&["grant", "group:on-call", "operator", "--nodes", "env=prod"])
        .exits(0);
    fleet.drover(&["grant", "group:staff", "viewer"]).exits(0);

    let desk = office.through_proxy("");
    let cli = |who: &str, line: &str| {
        let mut command = fleet.program(&desk, "drover", who);
        command.args(shlex::split(line).unwrap());
        command
    };
    let by = |who: &str, line: &str| -> Output { Process::spawn(&mut cli(who, line)).wait() };
    for who in ["ada", "bob", "vic"] {
        let mut login = cli(
            who,
            &format!("login {RELAY_URL} --ca-fingerprint {}", fleet.fingerprint()),
        );
        Visit {
            prefix: &desk,
            ..Visit::by(who)
        }
        .finish(&mut login)
        .exits(0)
        .says("over tcp");
    }

    let (log, copy) = (
        server.path("db.log").display().to_string(),
        fleet.path("db.log").display().to_string(),
    );
    let mut shell = Terminal::after(&desk, fleet, "ada", &["shell", "db-1"]);
    until("the terminal is raw", || shell.is_raw());
    shell.ask(
        &format!("echo deadlock-$((6 * 7)) | tee {log}"),
        "deadlock-42",
    );
    shell.press("exit\r");
    shell.exits(0);
    by("ada", &format!("cp db-1:{log} {copy}")).exits(0);
    assert_eq!(fleet.read("db.log"), "deadlock-42\n");
    let mut forward = Process::spawn(&mut cli("ada", "--json forward db-1 15432:127.0.0.1:5432"));
    until("the forward is ready", || forward.stdout().ends_with('\n'));
    Process::spawn(&mut office.desk.command(&["/usr/bin/python3", "-c", QUERY]))
        .wait()
        .says("rows for select");
    forward.stop();

    by("vic", "look db-1 system").exits(0);
    let mut refused = Terminal::after(&desk, fleet, "vic", &["shell", "db-1"]);
    refused.exits(255);
    refused.shows("do not allow `shell`");
    by("vic", &format!("cp db-1:{log} {copy}")).exits(4);
    by("vic", "forward db-1 15433:127.0.0.1:5432").exits(4);

    fleet
        .drover(&["policy", "set", "prod", "--nodes", "env=prod"])
        .exits(0);
    let mut change = Process::spawn(&mut cli(
        "ada",
        &format!("file db-1 write {log} --content fixed --yes"),
    ));
    let job = eventually("it waits", || {
        by("bob", "--json approvals").json()["approvals"][0]["job"]
            .as_str()
            .map(String::from)
    });
    by("ada", &format!("approve {job}")).exits(4);
    assert_eq!(fs::read_to_string(&log).unwrap(), "deadlock-42\n");
    by("bob", &format!("approve {job}")).exits(0).says("+fixed");
    change.wait().exits(0);
    assert!(fs::read_to_string(&log).unwrap().starts_with("fixed"));

    let entries = fleet
        .drover(&["--json", "audit", "--action", "job,approve,refused"])
        .json()["entries"]
        .take();
    let what = |it: &serde_json::Value| {
        let first = it["detail"]
            .as_str()
            .unwrap()
            .split([' ', ':'])
            .next()
            .unwrap();
        format!(
            "{} {} {first}",
            it["actor"].as_str().unwrap(),
            it["action"].as_str().unwrap()
        )
    };
    assert_eq!(
        entries
            .as_array()
            .unwrap()
            .iter()
            .map(what)
            .collect::<Vec<_>>()
            .join(", "),
        "ada job shell, ada job download-files, ada job forward-port, vic job look, vic refused \
         Submit, vic refused Submit, vic refused Submit, ada job write, ada refused Decide, bob \
         approve digest"
    );
    let replay = format!(
        "replay {} --speed 100",
        entries[0]["subject"].as_str().unwrap()
    );
    fleet
        .drover(&replay.split(' ').collect::<Vec<_>>())
        .exits(0)
        .says("deadlock-42");
    by("bob", &replay).exits(4);
    fleet.drover(&["audit", "--verify"]).exits(0);
}
