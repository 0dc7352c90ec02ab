//! Devices, driven by the CLI through the relay.

use std::fs;

use serde_json::Value;

use crate::harness::{Fleet, Output, Process, serve_page};

const FORM: &str = "<title>Form</title><input id=name>
    <button onclick='out.textContent = `Hello ${document.getElementById(`name`).value}, ${event.isTrusted}`'>Greet</button>
    <button onclick='confirm(`Sure?`)'>Ask</button><p id=out>";

fn browser(fleet: &Fleet, selector: &str, words: &[&str]) -> Output {
    fleet.drover(&[&["--json", "browser", selector], words].concat())
}

fn value(fleet: &Fleet, selector: &str, words: &[&str]) -> Value {
    browser(fleet, selector, words).exits(0).result()["value"].clone()
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn up_gives_a_server_and_a_browser_that_fills_and_clicks() {
    let mut fleet = Fleet::start_with(&["up"]);
    assert_eq!(fleet.run("all", &[], "true").outcomes(), "local:succeeded");
    let page = value(
        &fleet,
        "kind=device",
        &["--any", "navigate", "--url", &serve_page(FORM)],
    );
    assert_eq!(page["title"], "Form");
    value(
        &fleet,
        "all",
        &["fill", "--selector", "#name", "--value", "Ada"],
    );
    value(&fleet, "all", &["click", "--selector", "Greet"]);
    fleet
        .drover(&["browser", "all", "get-page-text"])
        .exits(0)
        .says("Hello Ada, true");
    let tabs = value(
        &fleet,
        "all",
        &["control", r#"{"version":1,"method":"tabs.list"}"#],
    );
    assert!(tabs.to_string().contains("Form"), "{tabs}");

    fleet
        .drover(&["browser", "all", "click", "--selector", "Ask"])
        .exits(0)
        .says("Sure?");
    fleet
        .drover(&["browser", "all", "screenshot"])
        .exits(1)
        .says("Sure?")
        .says("handle-dialog");
    value(&fleet, "all", &["handle-dialog", "--action", "dismiss"]);

    value(&fleet, "all", &["navigate", "--url", &serve_page("next")]);
    let stale = [
        "click",
        "--selector",
        "Greet",
        "--document",
        page["document"].as_str().unwrap(),
    ];
    assert_eq!(
        browser(&fleet, "all", &stale).exits(1).outcomes(),
        "browser:refused"
    );
    assert_eq!(
        fleet.run("browser", &[], "true").result()["error"]["code"],
        "unsupported"
    );
    assert_eq!(
        browser(&fleet, "local", &["screenshot"]).outcomes(),
        "local:refused"
    );
    fleet.relay.stop().exits(0);
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn each_device_gives_its_own_screenshot_and_a_read_only_one_only_looks() {
    let fleet = Fleet::start();
    let _devices = [
        fleet.join_device("desk", &[]),
        fleet.join_device("kiosk", &["--access", "read-only"]),
    ];
    let opened = browser(&fleet, "all", &["navigate", "--url", &serve_page(FORM)]).exits(1);
    assert_eq!(opened.outcomes(), "desk:succeeded kiosk:refused");

    fleet
        .drover(&["browser", "kind=device", "screenshot", "--out", "shots/"])
        .exits(0);
    let mut files: Vec<_> = fs::read_dir(fleet.path("shots"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    let [_contact_sheet, desk, kiosk] = &files[..] else {
        panic!("{files:?}")
    };
    assert!(
        desk.to_str().unwrap().contains("/desk-") && kiosk.to_str().unwrap().contains("/kiosk-")
    );
    let (desk, kiosk) = (fs::read(desk).unwrap(), fs::read(kiosk).unwrap());
    assert!(desk.starts_with(b"\x89PNG") && kiosk.starts_with(b"\x89PNG") && desk != kiosk);

    let shot = browser(&fleet, "desk", &["screenshot"]).exits(0).result();
    let image = data_encoding::BASE64
        .decode(shot["value"]["image"].as_str().unwrap().as_bytes())
        .unwrap();
    assert_eq!(
        fs::read(fleet.path(shot["file"].as_str().unwrap())).unwrap(),
        image
    );
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_device_obeys_pause_and_stop_and_comes_back_from_a_kill() {
    let fleet = Fleet::start();
    let mut device = fleet.join_device("desk", &[]);
    let open = ["navigate", "--url", &serve_page(FORM)];
    fleet.drover_in("desk", &["pause"]).exits(0);
    assert_eq!(
        browser(&fleet, "desk", &open).result()["error"]["code"],
        "paused"
    );
    fleet.drover_in("desk", &["resume"]).exits(0);

    let hang = [
        "--detach",
        "evaluate",
        "--expression",
        "new Promise(() => {})",
        "--timeout",
        "120000",
    ];
    let job = browser(&fleet, "desk", &hang).exits(0).json();
    crate::harness::until("it runs", || {
        fleet
            .drover_in("desk", &["status"])
            .stdout
            .contains("1 running")
    });
    fleet.drover_in("desk", &["stop"]).exits(0);
    let stopped = fleet.await_job(job["job"].as_str().unwrap()).outcomes();
    assert!(
        ["desk:cancelled", "desk:uncertain"].contains(&stopped.as_str()),
        "{stopped}"
    );
    fleet.await_node("desk", "state", "offline");
    fleet.drover_in("desk", &["resume"]).exits(0);
    fleet.await_node("desk", "state", "ready");

    device.kill();
    let mut device = Process::spawn(&mut fleet.cli_in("desk", &["--json", "device"]));
    device.ready();
    assert_eq!(value(&fleet, "desk", &open)["title"], "Form");
}
