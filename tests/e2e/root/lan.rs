//! mDNS between machines, against python-zeroconf in both directions.

use std::{fs::File, net::TcpListener, thread};

use nix::sched::{CloneFlags, setns};
use serde_json::{Value, json};

use super::rig::{Machine, Site};
use crate::{
    harness::{Process, eventually, until},
    kelpie::phone::Phone,
};

fn zeroconf(machine: &Machine, words: &[&str]) -> Process {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/mdns-peer.py");
    Process::spawn(&mut machine.command(&[&["/usr/bin/python3", script], words].concat()))
}

/// Its addresses and its TXT record, each time they change.
fn sightings(browser: &Process) -> Vec<Value> {
    assert!(
        !browser.stderr().contains("ModuleNotFound"),
        "this test needs python3-zeroconf"
    );
    browser
        .stdout()
        .lines()
        .filter_map(|line| line.parse().ok())
        .collect()
}

#[test]
#[ignore = "needs root, Chromium and python3-zeroconf; run ./tests/run"]
fn a_device_is_found_and_after_it_moves_is_known_by_its_key() {
    let site = Site::start();
    let (desk, laptop) = (site.machine(), site.machine());
    let mut command = site.fleet.program(&desk.prefix(), "drover", "desk");
    let mut device = Process::spawn(command.args(["--json", "device", "--lan", "--name", "desk"]));
    assert_eq!(
        device.ready(),
        json!({"node": "desk", "lan": "http://192.0.2.10:8420"})
    );
    let browser = zeroconf(&laptop, &["browse"]);
    let seen = eventually("zeroconf sees it", || sightings(&browser).pop());
    assert_eq!(seen["addresses"], json!(["192.0.2.10"]));
    assert_eq!(
        ["name", "platform", "port", "engine", "runtime_mode"]
            .map(|key| seen["txt"][key].as_str().unwrap()),
        ["desk", "linux", "8420", "chromium", "headless"]
    );

    let drover = |words: &[&str]| site.drover(&laptop.prefix(), words);
    assert_eq!(
        drover(&["--json", "discover"]).json()["devices"][0]["id"],
        seen["txt"]["id"]
    );
    assert_eq!(
        drover(&["--json", "browser", "kind=device", "get-tabs"])
            .exits(1)
            .verdict(),
        "undelivered:needs_pairing"
    );
    let mut pairing = Process::spawn(&mut site.cli(&laptop.prefix(), &["pair", "DES"]));
    until("it is asked", || {
        site.fleet.drover_in("desk", &["pairing", "always"]).code == 0
    });
    pairing.wait().exits(0);
    drover(&["browser", "all", "get-tabs"])
        .exits(0)
        .says("Over the LAN");

    desk.sh("ip address del 192.0.2.10/24 dev eth0; ip address add 192.0.2.77/24 dev eth0");
    until("it announces again", || {
        sightings(&browser)
            .iter()
            .any(|seen| seen["addresses"].to_string().contains("192.0.2.77"))
    });
    drover(&["browser", "desk", "get-tabs"]).exits(0);
    assert!(
        site.fleet
            .read("laptop/servers.json")
            .contains("192.0.2.77")
    );
    // Its link still looks whole when the cable has just been pulled.
    desk.firewall("input", "tcp dport 8420 drop");
    let cut_off = drover(&["--json", "browser", "desk", "reload"]);
    assert_eq!(cut_off.exits(1).verdict(), "undelivered:offline");
    desk.sh("nft flush ruleset");
    drover(&["pair", "desk", "--forget"]).exits(0);
    site.fleet
        .drover_in("desk", &["pairing"])
        .says("Nobody is paired");

    // On its own machine it is found without mDNS.
    desk.firewall("output", "udp dport 5353 drop");
    site.drover(&desk.prefix(), &["discover"])
        .says("127.0.0.1:8420");
    device.stop().exits(0);
}

#[test]
#[ignore = "needs root and python3-zeroconf; run ./tests/run"]
fn a_phone_is_reached_at_the_address_that_answers_and_stays_one_node_when_it_moves() {
    let site = Site::start();
    let (pocket, office) = (site.machine(), site.machine());
    // Packets for the container's address vanish, as they would.
    office.sh("ip route add default dev eth0");
    let network = File::open(format!("/proc/{}/ns/net", pocket.pid())).unwrap();
    let listener = thread::spawn(move || {
        setns(network, CloneFlags::CLONE_NEWNET)
            .map(|()| TcpListener::bind("0.0.0.0:8423").unwrap())
    });
    let phone = Phone::on(listener.join().unwrap().unwrap(), "Ada’s iPhone", "ios");
    let advertise = |address: &str| {
        let txt = json!({"id": "PHONE-1", "name": "Ada’s iPhone", "platform": "visionos", "port": "8423"}).to_string();
        let advert = zeroconf(
            &pocket,
            &["advertise", &txt, "172.17.0.1", "169.254.9.9", address],
        );
        until("it is advertised", || !sightings(&advert).is_empty());
        advert
    };
    let advert = advertise("192.0.2.10");
    let found = site
        .drover(&office.prefix(), &["--json", "discover"])
        .json()["devices"][0]
        .take();
    assert_eq!(
        [&found["name"], &found["platform"], &found["address"]],
        ["Ada-s-iPhone", "ios", "192.0.2.10:8423"]
    );

    site.login(&office.prefix()).exits(0);
    let _bridge = Process::spawn(&mut site.cli(&office.prefix(), &["bridge"]));
    let app = || {
        site.drover(&office.prefix(), &["--json", "bridge", "apps"])
            .json()["apps"][0]
            .clone()
    };
    until("the bridge has found it", || app()["state"] == "waiting");
    assert_eq!(
        (site.fleet.node("platform=ios"), phone.state().prompts),
        (Value::Null, 0)
    );
    site.drover(
        &office.prefix(),
        &["bridge", "admit", "PHONE-1", "--secrets"],
    )
    .exits(0);
    assert_eq!(app()["secrets"], true);
    phone.approve_when_asked();
    site.fleet.await_node("platform=ios", "state", "ready");
    let id = site.fleet.node("all")["id"].take();

    drop(advert);
    pocket.sh("ip address del 192.0.2.10/24 dev eth0; ip address add 192.0.2.88/24 dev eth0");
    let tokens = phone.state().tokens_seen;
    let _advert = advertise("192.0.2.88");
    until("it needs pairing", || {
        site.note("all", "needs_pairing").is_some()
    });
    assert_eq!(
        phone.state().tokens_seen,
        tokens,
        "the old token went to the new address"
    );
    phone.approve_when_asked();
    site.fleet.await_node("all", "state", "ready");
    assert_eq!(
        app()["secrets"],
        false,
        "secrets followed the app's id to another address"
    );
    assert_eq!(
        site.fleet
            .drover(&["--json", "browser", "all", "click", "--selector", "a"])
            .exits(0)
            .result()["node_id"],
        id
    );
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_server_is_found_followed_when_it_moves_and_guarded_against_a_lockout() {
    let mut site = Site::start();
    let (server, laptop) = (site.machine(), site.machine());
    let _agent = site.join(&server, "web", &["--lan"]);
    site.fleet.relay.stop();
    let drover = |words: &[&str]| site.drover(&laptop.prefix(), &[&["--json"], words].concat());
    let found = drover(&["discover"]).json()["servers"][0].take();
    assert_eq!(
        [&found["name"], &found["address"], &found["state"]],
        ["web", "192.0.2.10:8444", "needs_pairing"]
    );
    let mut pairing = Process::spawn(&mut site.cli(&laptop.prefix(), &["pair", "WEB"]));
    let code = eventually("it shows a code", || {
        Some(pairing.stderr().split_once("always ")?.1.trim().to_owned())
    });
    site.fleet
        .drover_in("web", &["pairing", "always", &code])
        .exits(0);
    pairing.wait().exits(0);
    drover(&["run", "web", "--", "true"]).exits(0);

    server.sh("ip address del 192.0.2.10/24 dev eth0; ip address add 192.0.2.77/24 dev eth0");
    until("it is followed", || {
        site.fleet
            .read("laptop/servers.json")
            .contains("192.0.2.77")
    });
    let apply = |port: u16| {
        let rule = format!(
            "table inet story {{ chain rules {{ type filter hook input priority 0; tcp dport \
             {port} drop; }}; }}"
        );
        let steps = format!(
            "steps:\n  - run: nft '{rule}'\n    undo: nft flush ruleset\n    protected: true\n"
        );
        let flags = [
            "--yes",
            "--allow-protected",
            "--revert-after",
            "10s",
            "--wait-online",
            "30s",
        ];
        drover(&[&["apply", "web", &site.fleet.plan(&steps)], &flags[..]].concat()).outcomes()
    };
    assert_eq!(
        [apply(1), apply(8444)],
        ["web:succeeded", "web:rolled_back"]
    );
}
