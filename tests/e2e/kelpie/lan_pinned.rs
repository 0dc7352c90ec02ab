//! Drover's own devices on the LAN, which the CLI calls over pinned TLS, beside Kelpie's clients
//! and apps.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{http::request, phone::Phone};
use crate::harness::{
    Fleet, Output, PASSWORD, Process, eventually, own_address, serve_page, until,
};

fn start_desk(fleet: &Fleet, home: &str, address: SocketAddr, flags: &[&str]) -> Process {
    start_named(fleet, home, "desk", address, flags)
}

fn start_named(
    fleet: &Fleet,
    home: &str,
    name: &str,
    address: SocketAddr,
    flags: &[&str],
) -> Process {
    let (ip, port) = (address.ip().to_string(), address.port().to_string());
    let mut command = fleet.cli_in(home, &["--json", "device", "--name", name, "--lan"]);
    command.args(["--lan-address", &ip, "--port", &port]);
    let mut device = Process::spawn(command.args(flags));
    device.ready();
    device
}

/// Returns the code that the laptop shows.
fn ask(fleet: &Fleet, address: SocketAddr) -> (Process, String) {
    let asking = Process::spawn(&mut fleet.cli_in("laptop", &["pair", &address.to_string()]));
    let code = eventually("it shows a code", || {
        let said = asking.stderr();
        Some(said.split_once("always ")?.1.split_once('\n')?.0.to_owned())
    });
    (asking, code)
}

fn pair(fleet: &Fleet, address: SocketAddr) {
    let (mut asking, code) = ask(fleet, address);
    fleet
        .drover_in("desk", &["pairing", "always", &code])
        .exits(0);
    asking.wait().exits(0);
}

#[track_caller]
fn laptop(fleet: &Fleet, line: &str) -> Output {
    let mut command = fleet.cli_in("laptop", &["--json"]);
    Process::spawn(command.args(shlex::split(line).unwrap())).wait()
}

/// Passes connections on to `target`, and keeps all that goes either way.
fn tap(target: SocketAddr) -> (SocketAddr, Arc<Mutex<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(target) else {
                continue;
            };
            let up = (client.try_clone().unwrap(), server.try_clone().unwrap());
            for (mut from, mut to) in [up, (server, client)] {
                let record = record.clone();
                thread::spawn(move || {
                    let mut buffer = [0; 16384];
                    while let Ok(count @ 1..) = from.read(&mut buffer) {
                        record.lock().unwrap().extend(&buffer[..count]);
                        if to.write_all(&buffer[..count]).is_err() {
                            break;
                        }
                    }
                    drop(to.shutdown(Shutdown::Both));
                });
            }
        }
    });
    (address, seen)
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn nothing_crosses_in_the_clear_and_no_impostor_gets_a_call() {
    let (fleet, address) = (Fleet::start(), own_address());
    let mut desk = start_desk(&fleet, "desk", address, &[]);
    let (tapped, seen) = tap(address);
    let (mut asking, code) = ask(&fleet, tapped);
    fleet.drover_in("desk", &["pairing"]).says(&code);
    let wrong = fleet.drover_in("desk", &["pairing", "always", "0000-0000-0000-0000"]);
    assert_ne!(wrong.code, 0);
    fleet
        .drover_in("desk", &["pairing", "always", &code])
        .exits(0);
    asking.wait().exits(0);
    laptop(&fleet, &format!("pair {tapped}")).exits(0);

    let evaluate = "browser desk evaluate --expression \"'hush' + 'word'\"";
    let answer = laptop(&fleet, evaluate).exits(0);
    assert_eq!(answer.result()["value"]["result"], "hushword");
    assert_eq!(answer.json()["via"], "lan");
    let wire = String::from_utf8_lossy(&seen.lock().unwrap()).into_owned();
    assert!(wire.contains("get-device-info") && !wire.contains("hush"));
    laptop(&fleet, &format!("job {} --via lan", answer.job())).says("hushword");

    desk.stop();
    let mut other = start_desk(&fleet, "other", address, &["--trust-loopback"]);
    until("the other key is seen", || {
        let refused = laptop(&fleet, evaluate).exits(1);
        assert_eq!(refused.outcomes(), "desk:undelivered");
        refused.stdout.contains("another machine has its address")
    });
    laptop(&fleet, &format!("pair {address}"))
        .exits(2)
        .says("another node is paired as `desk`");
    other.stop();

    let phone = Phone::on(TcpListener::bind(address).unwrap(), "desk", "ios");
    laptop(&fleet, &format!("pair {address}"))
        .exits(2)
        .says("another node is paired as `desk`");
    let refused = laptop(&fleet, "browser desk reload").exits(1);
    assert_eq!(refused.outcomes(), "desk:undelivered");
    assert_eq!((phone.count("pair"), phone.count("reload")), (0, 0));
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_pinned_device_and_an_app_are_one_group_and_the_owner_has_the_last_word() {
    let (fleet, address) = (Fleet::start(), own_address());
    let mut desk = start_desk(&fleet, "desk", address, &[]);
    pair(&fleet, address);
    let phone = Phone::start("Pixel", "android");
    let mut asking =
        Process::spawn(&mut fleet.cli_in("laptop", &["pair", &phone.address.to_string()]));
    phone.approve_when_asked();
    asking.wait().exits(0);
    let both = || laptop(&fleet, "browser desk,pixel screenshot --out shots/");
    assert_eq!(both().exits(0).outcomes(), "desk:succeeded Pixel:succeeded");
    laptop(&fleet, "browser desk,pixel reload --detach --via lan")
        .exits(2)
        .says("--detach needs a relay");
    fleet
        .drover_in("laptop", &["browser", "desk", "reload", "--detach"])
        .exits(0)
        .says("--via lan --wait");
    laptop(&fleet, "browser nope reload").exits(3);

    desk.stop();
    until("it is missed", || {
        both().exits(1).outcomes() == "desk:undelivered Pixel:succeeded"
    });
    let any = laptop(&fleet, "browser desk,pixel screenshot --any --out shots/");
    assert_eq!(any.exits(0).outcomes(), "Pixel:succeeded");
    let _desk = start_desk(&fleet, "desk", address, &[]);
    both().exits(0);

    fleet.drover_in("desk", &["pause"]).exits(0);
    let reload = || laptop(&fleet, "browser desk reload").verdict();
    assert_eq!(reload(), "refused:paused");
    fleet.drover_in("desk", &["resume"]).exits(0);
    let id = fleet.drover_in("desk", &["--json", "pairing"]).json()["clients"][0]["id"].take();
    fleet
        .drover_in("desk", &["pairing", "revoke", id.as_str().unwrap()])
        .exits(0);
    until("it is told why", || {
        let verdict = reload();
        assert!(verdict.starts_with("undelivered"), "{verdict}");
        verdict == "undelivered:needs_pairing"
    });

    let (mut asking, _) = ask(&fleet, address);
    fleet.drover_in("desk", &["pairing", "no"]).exits(0);
    asking.wait().says("its owner has said no");
    laptop(&fleet, &format!("pair {address}")).says("pair_denied");
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_token_of_the_first_release_is_exchanged_for_a_pinned_key_before_any_call() {
    let (fleet, address) = (Fleet::start(), own_address());
    let _desk = start_desk(&fleet, "desk", address, &[]);
    let post = |path: &str, headers: &str, body: Value| {
        request(address, &format!("POST {path}"), headers, &body.to_string())
    };
    let asked = post(
        "/v1/pair",
        "",
        json!({"clientId": "c", "clientName": "old"}),
    )
    .body;
    let (mut rival, code) = ask(&fleet, address);
    fleet
        .drover_in("desk", &["pairing", "always"])
        .exits(2)
        .says("several are asking");
    rival.kill();
    until("it has left the list", || {
        !fleet.drover_in("desk", &["pairing"]).stdout.contains(&code)
    });
    fleet.drover_in("desk", &["pairing", "always"]).exits(0);
    let status = format!(
        "GET /v1/pair/status?requestId={}",
        asked["requestId"].as_str().unwrap()
    );
    let token = request(address, &status, "", "").body["token"].take();
    let id = post("/v1/get-device-info", "", json!({})).body["id"].take();
    let (tapped, seen) = tap(address);
    let device = json!({
        "id": id, "title": "desk", "name": "desk", "model": "Drover", "platform": "linux",
        "version": "0.1.0", "addresses": [tapped],
    });
    let stored = json!({
        "version": 1, "client_id": "c", "key": "07".repeat(32),
        "devices": [{"device": device, "address": tapped, "token": token, "by_key": false}],
    });
    // A token stays with its address. At another, the device is not asked for a new one by the
    // computer's key, since that would cross in the clear.
    let mut moved = stored.clone();
    moved["devices"][0]["address"] = own_address().to_string().into();
    moved["devices"][0]["by_key"] = true.into();
    std::fs::write(fleet.path("laptop/paired.json"), moved.to_string()).unwrap();
    let unpaired = fleet.drover_in("laptop", &["--json", "browser", "desk", "get-tabs"]);
    assert_eq!(unpaired.verdict(), "undelivered:needs_pairing");
    assert!(!String::from_utf8_lossy(&seen.lock().unwrap()).contains("/v1/pair"));

    std::fs::write(fleet.path("laptop/paired.json"), stored.to_string()).unwrap();
    for _ in 0..2 {
        laptop(&fleet, "browser desk get-tabs").exits(0);
    }
    // Another computer that has the same token is sent nothing, and its owner is not asked.
    std::fs::create_dir(fleet.path("thief")).unwrap();
    std::fs::write(fleet.path("thief/paired.json"), stored.to_string()).unwrap();
    let refused = fleet.drover_in("thief", &["--json", "browser", "desk", "get-tabs"]);
    assert_eq!(refused.verdict(), "undelivered:needs_pairing");
    let wire = String::from_utf8_lossy(&seen.lock().unwrap()).into_owned();
    assert!(!wire.contains("get-tabs") && !wire.contains(token.as_str().unwrap()));
    let bearer = format!("Authorization: Bearer {}\r\n", token.as_str().unwrap());
    assert_eq!(
        post("/v1/get-tabs", &bearer, json!({})).verdict(),
        "401 UNAUTHORIZED"
    );
    let clients = fleet.drover_in("desk", &["--json", "pairing"]).json()["clients"].take();
    assert_eq!(clients.as_array().unwrap().len(), 1, "{clients}");
    assert_eq!(clients[0]["scope"], "always");
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn by_account_neither_a_ticket_nor_a_call_crosses_in_the_clear() {
    let (mut fleet, address) = (Fleet::start(), own_address());
    fleet.add_person("ada");
    fleet.drover(&["grant", "ada", "viewer"]).exits(0);
    for home in ["desk", "laptop", "tablet"] {
        fleet.login_as(home, "ada", PASSWORD, &[]).exits(0);
    }
    let start = |fleet: &Fleet| start_desk(fleet, "desk", address, &["--sign-in", &fleet.url()]);
    let mut desk = start(&fleet);
    let (tapped, seen) = tap(address);
    let paired = laptop(&fleet, &format!("pair {tapped} --account")).exits(0);
    let reload = |fleet: &Fleet, home| {
        fleet.drover_in(
            home,
            &["--json", "browser", "desk", "--via", "lan", "reload"],
        )
    };
    reload(&fleet, "laptop").exits(0);
    let words = ["forward", "desk", "--via", "lan", "-R", "0:localhost:9"];
    let mut forward = Process::spawn(&mut fleet.cli_in("laptop", &words));
    until("it listens", || forward.stdout().contains("leads to"));
    laptop(&fleet, "down --via lan").says("end that first");
    desk.kill();
    until("it says so", || forward.stderr().contains("out of reach"));
    forward.signal(Signal::SIGINT);
    forward.wait().exits(0);
    let _desk = start(&fleet);
    reload(&fleet, "laptop").exits(0);

    laptop(&fleet, "logout").exits(0);
    reload(&fleet, "laptop").exits(1).says("sign-in has ended");
    fleet.login_as("laptop", "ada", PASSWORD, &[]).exits(0);
    reload(&fleet, "laptop").exits(0);

    // This is how the first release stored such a pairing.
    let device = json!({
        "id": paired.json()["id"], "title": "desk", "name": "desk", "model": "Drover",
        "addresses": [tapped],
    });
    let entry = json!({
        "device": device, "address": tapped, "token": "", "by_key": false, "account": fleet.url(),
    });
    let stored =
        json!({"version": 1, "client_id": "c", "key": "07".repeat(32), "devices": [entry]});
    std::fs::write(fleet.path("tablet/paired.json"), stored.to_string()).unwrap();
    reload(&fleet, "tablet").exits(0);
    let wire = String::from_utf8_lossy(&seen.lock().unwrap()).into_owned();
    assert!(!wire.contains("/v1/pair") && !wire.contains("reload"));

    fleet.relay.stop();
    let unchecked = reload(&fleet, "laptop").says("cannot have the ticket checked");
    assert_eq!(unchecked.verdict(), "refused:needs_pairing");
    assert_eq!(laptop(&fleet, "down --via lan").json()["stopped"], true);
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_paired_computer_neither_takes_nor_ends_a_lease() {
    let (fleet, address) = (Fleet::start(), own_address());
    let _desk = start_desk(&fleet, "desk", address, &["--join", &fleet.invite(&[])]);
    pair(&fleet, address);
    fleet
        .drover(&["lease", "desk", "--profile", "clean"])
        .exits(0);
    let page = serve_page("<title>Leased</title>");
    fleet
        .drover(&["browser", "desk", "navigate", "--url", &page])
        .exits(0);

    laptop(&fleet, "browser desk get-tabs").exits(0);
    laptop(&fleet, "lease desk --via lan")
        .exits(2)
        .says("only the fleet's relay");
    let title = ["evaluate", "--expression", "document.title"];
    fleet
        .drover(&[&["browser", "desk"], &title[..]].concat())
        .exits(0)
        .says("Leased");
    until("the pairing is on record", || {
        let audit = fleet.drover(&["--json", "audit", "--action", "lan_pair"]);
        !audit.json()["entries"][0].is_null()
    });
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_device_is_reached_under_each_new_name_whether_or_not_it_is_paired_again() {
    let (fleet, address) = (Fleet::start(), own_address());
    let mut device = start_desk(&fleet, "desk", address, &[]);
    pair(&fleet, address);
    laptop(&fleet, "browser desk get-tabs").exits(0);

    let id = fleet.drover_in("desk", &["--json", "pairing"]).json()["clients"][0]["id"].take();
    fleet
        .drover_in("desk", &["pairing", "revoke", id.as_str().unwrap()])
        .exits(0);
    device.stop();
    device = start_named(&fleet, "desk", "lab", address, &[]);
    pair(&fleet, address);
    laptop(&fleet, "browser lab get-tabs").exits(0);

    device.stop();
    device = start_named(&fleet, "desk", "front", address, &[]);
    laptop(&fleet, "browser front get-tabs").exits(0);
    laptop(&fleet, "browser lab get-tabs").exits(3);

    // With the laptop's relay gone, only the next command's own link tells it of a new name.
    device.stop();
    let keyring = fleet.read("laptop/servers.json");
    let none = json!({"version": 1, "key": "", "servers": []});
    std::fs::write(fleet.path("laptop/servers.json"), none.to_string()).unwrap();
    until("the laptop's relay has ended", || {
        let lock = std::fs::File::open(fleet.path("laptop/lan/lock")).unwrap();
        lock.try_lock().is_ok()
    });
    std::fs::write(fleet.path("laptop/servers.json"), keyring).unwrap();
    let _device = start_named(&fleet, "desk", "rear", address, &[]);
    let stale = laptop(&fleet, "browser front reload").exits(1);
    assert_eq!(stale.outcomes(), "front:undelivered");
    stale.says("it is now named `rear`");
    laptop(&fleet, "browser rear reload").exits(0);
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_secret_of_the_laptops_own_is_typed_and_stored_nowhere_in_the_clear() {
    let (fleet, address) = (Fleet::start(), own_address());
    let _desk = start_desk(&fleet, "desk", address, &[]);
    pair(&fleet, address);
    let page = serve_page("<input id=p type=password>");
    laptop(&fleet, &format!("browser desk navigate --url {page}")).exits(0);
    let fill = "browser desk fill --selector '#p' --value '{{secret:pw}}'";
    laptop(&fleet, fill)
        .exits(2)
        .says("drover secret set pw --nodes SEL --via lan");
    let set = ["secret", "set", "pw", "--nodes", "desk", "--via", "lan"];
    Process::feeding(&mut fleet.cli_in("laptop", &set), "correct-horse")
        .wait()
        .exits(0);
    laptop(&fleet, fill).exits(0);
    let length = laptop(&fleet, "browser desk evaluate --expression p.value.length");
    assert_eq!(length.result()["value"]["result"], 13);
    for folder in ["laptop/lan/relay", "desk/device"] {
        for entry in std::fs::read_dir(fleet.path(folder)).unwrap() {
            let path = entry.unwrap().path();
            if path.is_file() {
                let stored = std::fs::read(&path).unwrap();
                let stored = String::from_utf8_lossy(&stored);
                assert!(!stored.contains("correct-horse"), "{path:?}");
            }
        }
    }
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn ctrl_c_in_a_batch_cancels_its_call_and_says_what_became_of_it_by_either_way() {
    let (fleet, address) = (Fleet::start(), own_address());
    let _desk = start_desk(&fleet, "desk", address, &["--join", &fleet.invite(&[])]);
    pair(&fleet, address);
    let words = ["--jsonl", "browser", "desk", "batch", "--keep-going"];
    let lines = "wait-for-element --selector never --timeout 100000\nnew-tab\n";
    for mut command in [fleet.cli(&words), fleet.cli_in("laptop", &words)] {
        let mut batch = Process::feeding(&mut command, lines);
        let is_running = || {
            let status = fleet.drover_in("desk", &["status"]);
            status.stdout.contains("1 running")
        };
        until("it runs", is_running);
        batch.signal(Signal::SIGINT);
        batch
            .wait()
            .says(r#""outcome":"cancelled""#)
            .says("line 2: interrupted");
        assert!(!is_running());
    }
    let tabs = laptop(&fleet, "browser desk get-tabs");
    assert_eq!(tabs.result()["value"]["count"], 1);
}

#[test]
fn a_device_that_speaks_no_tls_is_sent_neither_a_call_nor_its_earlier_token() {
    let fleet = Fleet::start();
    let phone = Phone::start("desk", "linux");
    let mut asking =
        Process::spawn(&mut fleet.cli_in("laptop", &["pair", &phone.address.to_string()]));
    phone.approve_when_asked();
    asking.wait().exits(0);
    // The fake app stands in for a device of the first release.
    let path = fleet.path("laptop/paired.json");
    let mut stored: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    stored["devices"][0]["device"]["model"] = "Drover".into();
    std::fs::write(path, stored.to_string()).unwrap();

    let refused = laptop(&fleet, "browser desk reload").says("does not speak TLS");
    assert_eq!(refused.outcomes(), "desk:undelivered");
    assert_eq!(phone.count("reload"), 0);
}
