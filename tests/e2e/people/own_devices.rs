//! A person's own devices: they let that person in from the LAN, and share their bookmarks.

use std::{io::Write, net::SocketAddr, process::Stdio};

use serde_json::{Value, json};

use super::uoa;
use crate::{
    harness::{Fleet, Output, PASSWORD, Process, Visit, eventually, until},
    kelpie::uoa::KELPIE_APP,
};

/// Starts a device on its home's sign-in, which is Ada's.
fn device(fleet: &Fleet, home: &str) -> (Process, SocketAddr) {
    fleet.drover(&["grant", "ada", "viewer"]).exits(0);
    fleet.start_lan_device(
        home,
        &["--sign-in", &fleet.url(), "--name", home, "--port", "0"],
    )
}

fn pair(fleet: &Fleet, home: &str, device: SocketAddr) -> Output {
    fleet.drover_in(home, &["pair", &device.to_string(), "--account"])
}

fn browser(fleet: &Fleet, device: &str, words: &[&str]) -> Output {
    fleet.drover_in(
        "ada",
        &[&["--json", "browser", device, "--via", "lan"], words].concat(),
    )
}

/// The reply of a bookmark method, once the sync has caught up with it.
#[track_caller]
fn synced(fleet: &Fleet, device: &str, words: &[&str]) -> Vec<Value> {
    browser(fleet, device, words).exits(0);
    eventually("the device has synced", || {
        let reply = browser(fleet, device, &["bookmarks-list"])
            .exits(0)
            .result()["value"]
            .take();
        (reply["synced"] == true).then(|| reply["bookmarks"].as_array().unwrap().clone())
    })
}

fn titles(bookmarks: &[Value]) -> Vec<&str> {
    bookmarks
        .iter()
        .map(|bookmark| bookmark["title"].as_str().unwrap())
        .collect()
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn with_the_relay_s_own_accounts_two_devices_let_in_only_their_person_and_share_bookmarks() {
    let mut fleet = Fleet::start();
    ["ada", "bo"]
        .into_iter()
        .for_each(|name| fleet.add_person(name));
    ["desk", "kiosk"]
        .into_iter()
        .for_each(|home| drop(fleet.login_as(home, "ada", PASSWORD, &[]).exits(0)));
    let ((_desk, desk), (_kiosk, kiosk)) = (device(&fleet, "desk"), device(&fleet, "kiosk"));
    pair(&fleet, "bo", desk).exits(1).says("not of the account");
    pair(&fleet, "nobody", desk).exits(4);
    [desk, kiosk]
        .into_iter()
        .for_each(|device| drop(pair(&fleet, "ada", device).exits(0)));

    synced(
        &fleet,
        "desk",
        &[
            "bookmarks-add",
            "--url",
            "http://127.0.0.1/a",
            "--title",
            "A",
        ],
    );
    let both = synced(
        &fleet,
        "kiosk",
        &[
            "bookmarks-add",
            "--url",
            "http://127.0.0.1/b",
            "--title",
            "B",
        ],
    );
    assert_eq!(titles(&both), ["A", "B"]);
    synced(
        &fleet,
        "kiosk",
        &["bookmarks-remove", "--id", both[0]["id"].as_str().unwrap()],
    );
    assert_eq!(titles(&synced(&fleet, "desk", &["bookmarks-list"])), ["B"]);

    let listed = fleet.drover_in("kiosk", &["--json", "pairing"]).json()["clients"].take();
    assert_eq!(
        (listed.as_array().unwrap().len(), &listed[0]["scope"]),
        (1, &json!("account"))
    );
    fleet
        .drover_in(
            "kiosk",
            &["pairing", "revoke", listed[0]["id"].as_str().unwrap()],
        )
        .exits(0);
    assert_eq!(
        browser(&fleet, "kiosk", &["get-tabs"]).verdict(),
        "undelivered:pair_denied"
    );

    let mut pairing = Process::spawn(&mut fleet.cli_in("ada", &["pair", &desk.to_string()]));
    until("it asks", || {
        fleet.drover_in("desk", &["pairing", "always"]).code == 0
    });
    pairing.wait().exits(0);
    fleet.relay.stop();
    let alone = browser(
        &fleet,
        "desk",
        &[
            "bookmarks-add",
            "--url",
            "http://127.0.0.1/c",
            "--title",
            "C",
        ],
    )
    .exits(0);
    assert_eq!(alone.result()["value"]["synced"], false);
    fleet.start_relay();
    assert_eq!(
        titles(&synced(&fleet, "desk", &["bookmarks-list"])),
        ["B", "C"]
    );
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_pairing_by_account_ends_with_the_sign_in_behind_it() {
    let fleet = Fleet::start();
    fleet.add_person("ada");
    fleet.login_as("desk", "ada", PASSWORD, &[]).exits(0);
    let (_desk, desk) = device(&fleet, "desk");
    pair(&fleet, "ada", desk).exits(0);
    let mut batch = fleet.cli_in(
        "ada",
        &["--json", "browser", "desk", "--via", "lan", "batch"],
    );
    let mut batch = Process::spawn(batch.stdin(Stdio::piped()));
    let mut call = |number: usize| {
        batch
            .child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(b"{\"method\": \"get-tabs\"}\n")
            .unwrap();
        eventually("it answers", || {
            batch.stdout().lines().nth(number).map(str::to_owned)
        })
    };
    assert!(call(0).contains("succeeded"));
    fleet.drover_in("ada", &["logout"]).exits(0);
    assert!(call(1).contains("needs_pairing"));
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn with_uoa_its_tickets_pair_and_its_settings_keep_the_bookmarks_beside_other_apps() {
    let (uoa, fleet) = uoa::start(&["--uoa-app-id", KELPIE_APP]);
    ["ada", "bo"]
        .into_iter()
        .for_each(|name| drop(Visit::by(name).login(&fleet, name, &["--browser"]).exits(0)));
    let theirs = json!({"url": "https://phone.test/", "name": "Phone", "createdAt": "2030-01-01T00:00:00Z", "icon": 7});
    let script = json!({"url": "javascript:alert(1)"});
    uoa.state()
        .bookmarks
        .insert("ada".to_owned(), json!([theirs, script]));
    let (_device, address) = device(&fleet, "ada");
    pair(&fleet, "bo", address)
        .exits(1)
        .says("not of the account");
    uoa.state().access_tokens.clear();
    pair(&fleet, "ada", address).exits(0);
    assert_eq!(uoa.count("POST /oauth/kelpie/pair 200"), 2);

    uoa.state().interloper = Some(json!({"url": "https://tablet.test/", "title": "Tablet"}));
    let all = synced(
        &fleet,
        "ada",
        &[
            "bookmarks-add",
            "--url",
            "http://127.0.0.1/a",
            "--title",
            "A",
        ],
    );
    assert_eq!(
        (titles(&all), uoa.count("bookmarks 409")),
        (vec!["Phone", "Tablet", "A"], 1)
    );
    assert_eq!(uoa.state().bookmarks["ada"][0], theirs);
    assert_eq!(synced(&fleet, "ada", &["bookmarks-clear"]).len(), 0);
    assert_eq!(uoa.state().bookmarks["ada"], json!([script]));

    let nearly_full = json!([{"url": "javascript:0", "name": "x".repeat((64 << 10) - 100)}]);
    uoa.state()
        .bookmarks
        .insert("ada".to_owned(), nearly_full.clone());
    browser(
        &fleet,
        "ada",
        &[
            "bookmarks-add",
            "--url",
            "http://127.0.0.1/b",
            "--title",
            "B",
        ],
    )
    .exits(0);
    until("the device says what the limit is", || {
        browser(&fleet, "ada", &["bookmarks-list"])
            .stdout
            .contains("UOA keeps at most 64 KiB")
    });
    assert_eq!(uoa.state().bookmarks["ada"], nearly_full);
}
