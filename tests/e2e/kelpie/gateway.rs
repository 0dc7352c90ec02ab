//! Kelpie's account link at the relay, with a fake app and a fake UOA.

use serde_json::json;

use super::{
    app::App,
    uoa::{SECRET, Uoa},
};
use crate::harness::{Fleet, Output, Process, own_address, until};

const NAME: &str = "Ada-s-desk";

fn start() -> (Fleet, App, Uoa) {
    let address = own_address();
    let uoa = Uoa::start(address);
    let flags = [
        "relay",
        "--kelpie-account",
        "ada",
        "--kelpie-account",
        "bo",
        "--uoa-secret",
        SECRET,
        "--uoa-url",
        &uoa.url,
    ];
    (Fleet::start_at(&[], address, &flags), App::default(), uoa)
}

fn browser(fleet: &Fleet, words: &[&str]) -> Output {
    fleet.drover(&[&["--json", "browser", NAME], words].concat())
}

#[test]
fn an_app_is_an_ordinary_device_and_is_sent_nothing_that_would_drop_its_link() {
    let (fleet, app, _) = start();
    assert_eq!(app.connect(&fleet, "stranger"), None);
    until("the log says how to admit it", || {
        fleet.log().contains("--kelpie-account stranger")
    });
    app.connect(&fleet, "ada").unwrap();
    assert_eq!(
        [&fleet.node(NAME)["platform"], &fleet.node(NAME)["owner"]],
        ["windows", "ada"]
    );
    let page = browser(&fleet, &["navigate", "--url", "https://shop.test/"])
        .exits(0)
        .result()["value"]
        .take();
    assert_eq!(
        [&page["url"], &page["document"]],
        ["https://shop.test/", "v1"]
    );
    assert_eq!(
        browser(&fleet, &["find-button", "--text", "login"]).json()["found"],
        json!([NAME])
    );
    browser(
        &fleet,
        &[
            "fill",
            "--selector",
            "#a",
            "--value",
            "b",
            "--document",
            "v1",
        ],
    )
    .exits(0);
    assert_eq!(
        browser(&fleet, &["screenshot"]).exits(0).result()["value"]["image"],
        "UE5H"
    );
    let control = |request: serde_json::Value| {
        browser(
            &fleet,
            &["control", "--tab", "active", &request.to_string()],
        )
        .verdict()
    };
    assert_eq!(
        control(json!({"version": 1, "method": "tab.snapshot"})),
        "succeeded"
    );
    assert_eq!(
        control(json!({"version": 1, "method": "tab.click", "params": {"ref": "e1"}})),
        "refused:STALE_DOCUMENT"
    );

    assert_eq!(
        control(json!({"version": 1, "method": "tab.click", "params": {"ref": 1}})),
        "refused:INVALID_ARGUMENTS"
    );
    assert_eq!(
        control(json!({"version": 1, "method": "tab.title"})),
        "refused:unsupported"
    );
    let refused: [(&[&str], &str); 5] = [
        (&["evaluate", "--expression", "1"], "unsupported"),
        (&["present"], "unsupported"),
        (&["screenshot", "--full-page"], "unsupported"),
        (&["navigate", "--url", "file:///"], "INVALID_URL"),
        (
            &["click", "--selector", "a", "--document", "v0"],
            "STALE_DOCUMENT",
        ),
    ];
    refused.iter().for_each(|(words, code)| {
        assert_eq!(browser(&fleet, words).verdict(), format!("refused:{code}"))
    });
    let _server = fleet.join("web", &[]);
    let change = [
        "file",
        "web",
        "write",
        "/tmp/never",
        "--content",
        "x",
        "--dry-run",
        "--verify-url",
        "http://shop.test/",
    ];
    fleet
        .drover(&change)
        .exits(3)
        .says("no device is ready to verify");
    app.state().paused = true;
    fleet.await_node(NAME, "state", "paused");
    assert_eq!(
        browser(&fleet, &["click", "--selector", "a"]).verdict(),
        "refused:paused"
    );
    until("every event is acknowledged", || app.state().is_settled());
    assert_eq!((app.count("click"), app.state().linked), (0, true));
}

#[test]
fn a_command_runs_once_and_its_result_is_true_across_lost_links_and_restarts() {
    let (mut fleet, app, _) = start();
    let device = app.connect(&fleet, "ada").unwrap();
    let stalled_click = |fleet: &Fleet| {
        let before = app.count("click");
        app.state().stalling = true;
        let job = browser(fleet, &["click", "--selector", "a", "--detach"]).job();
        until("the app has it", || app.count("click") > before);
        job
    };
    let job = stalled_click(&fleet);
    app.state().mute = true;
    app.state().stalling = false;
    until("it has ended", || {
        app.state()
            .ledger
            .values()
            .all(|(_, last, _)| last.is_some())
    });
    fleet.relay.kill();
    until("the link is gone", || !app.state().linked);
    fleet.start_relay();
    let strangers = (0..40).map(|_| (drover_proto::ids::uuid(), drover_proto::ids::uuid()));
    let forgotten = |(job, attempt): (String, String)| {
        let last = json!({"type": "event", "jobId": job, "attemptId": attempt, "seq": 2, "state": "failed", "error": "UNKNOWN_EFFECTS: x"});
        ((job, attempt), (json!({}), Some(last), false))
    };
    app.state().ledger.extend(strangers.map(forgotten));
    assert_eq!(app.connect(&fleet, "ada"), Some(device));
    assert_eq!(fleet.await_job(&job).verdict(), "succeeded");

    let job = stalled_click(&fleet);
    app.state().hang_up = true;
    until("the link is gone", || !app.state().linked);
    app.connect(&fleet, "ada").unwrap();
    assert_eq!(fleet.await_job(&job).verdict(), "uncertain:CANCELLED");

    let job = stalled_click(&fleet);
    assert_eq!(
        fleet.drover(&["--json", "job", &job, "--cancel"]).verdict(),
        "uncertain:CANCELLED"
    );
    until("every event is acknowledged", || app.state().is_settled());
    assert_eq!(app.count("click"), 3);
}

#[test]
fn a_ban_a_strangers_renewal_or_a_revocation_ends_the_link() {
    let (fleet, app, uoa) = start();
    app.connect(&fleet, "ada").unwrap();
    app.state()
        .outbox
        .push(json!({"type": "auth", "ticket": "bo"}));
    until("the link is gone", || !app.state().linked);

    app.connect(&fleet, "ada").unwrap();
    uoa.state().banned.push("ada".to_owned());
    assert_eq!(
        browser(&fleet, &["click", "--selector", "a"]).verdict(),
        "undelivered:never_started"
    );
    until("the link is gone", || !app.state().linked);
    uoa.state().banned.clear();

    app.connect(&fleet, "ada").unwrap();
    fleet.drover(&["revoke", NAME, "--yes"]).exits(0);
    until("the link is gone", || !app.state().linked);
    assert_eq!((app.connect(&fleet, "ada"), app.count("click")), (None, 0));
}

#[test]
fn an_admins_label_does_not_let_a_model_into_an_apps_tabs_unasked() {
    let (fleet, app, _) = start();
    app.connect(&fleet, "ada").unwrap();
    fleet.drover(&["label", NAME, "app=shop"]).exits(0);
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let read =
        json!({"name": "drover_browser", "arguments": {"device": NAME, "method": "get-page-text"}});
    let messages = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": read}),
    ];
    let lines = messages.map(|message| format!("{message}\n")).concat();
    let answers = Process::feeding(&mut fleet.cli(&["mcp"]), &lines).wait();
    let answer: serde_json::Value =
        serde_json::from_str(answers.stdout.lines().last().unwrap()).unwrap();
    let result: serde_json::Value =
        serde_json::from_str(answer["result"]["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(result["status"], "pending", "{result}");
}

#[test]
fn any_passes_over_an_app_that_does_not_serve_the_method() {
    let (fleet, app, _) = start();
    app.connect(&fleet, "ada").unwrap();
    let phone = super::phone::Phone::start("Pixel", "android");
    let address = phone.address.to_string();
    let bridge = ["bridge", "--device", &address, "--join", &fleet.invite(&[])];
    let _bridge = Process::spawn(&mut fleet.cli_in("office", &bridge));
    phone.approve_when_asked();
    fleet.await_node("Pixel", "state", "ready");
    // The relay picks at random among equals.
    for _ in 0..12 {
        let sent = fleet.drover(&["--json", "browser", "all", "--any", "get-cookies"]);
        assert_eq!(sent.result()["node"], "Pixel");
    }
}
