//! `drover bridge`, with a fake phone.

use super::phone::Phone;
use crate::harness::{Fleet, Output, Process, until};

fn start_bridge(fleet: &Fleet, phone: &Phone, flags: &[&str]) -> Process {
    Process::spawn(
        fleet
            .cli_in(
                "office",
                &["bridge", "--device", &phone.address.to_string()],
            )
            .args(flags),
    )
}

fn await_note(fleet: &Fleet, text: &str) {
    until(text, || {
        Some(fleet.node("Pixel")).is_some_and(|node| {
            node["state"] == "offline" && node["notes"].to_string().contains(text)
        })
    });
}

fn browser(fleet: &Fleet, words: &[&str]) -> Output {
    fleet.drover(&[&["--json", "browser", "platform=android"], words].concat())
}

#[test]
fn a_phone_joins_the_fleet_keeps_its_identity_and_says_why_it_is_away() {
    let (fleet, phone) = (Fleet::start(), Phone::start("Pixel", "android"));
    let flags = [
        "--join",
        &fleet.invite(&[]),
        "--label",
        "site=lab",
        "--label",
        "app=shop",
    ];
    let mut bridge = start_bridge(&fleet, &phone, &flags);
    await_note(&fleet, "needs pairing");
    assert_eq!(
        fleet.node("Pixel")["labels"],
        serde_json::json!({"app": "kelpie", "site": "lab"})
    );
    assert_eq!(
        browser(&fleet, &["click", "--selector", "a"]).verdict(),
        "undelivered:offline"
    );
    phone.approve_when_asked();
    fleet.await_node("site=lab", "state", "ready");
    let id = fleet.node("Pixel")["id"].take();

    Process::feeding(
        &mut fleet.cli(&["secret", "set", "pw", "--nodes", "Pixel"]),
        "hunter22",
    )
    .wait()
    .exits(0);
    let fill = [
        "fill",
        "--selector",
        "a",
        "--value",
        "{{secret:pw}}",
        "--tab",
        "active",
    ];
    assert_eq!(
        (
            browser(&fleet, &fill).verdict().as_str(),
            phone.count("fill")
        ),
        ("refused:secrets_not_allowed", 0)
    );
    fleet
        .drover_in("office", &["bridge", "admit", "tablet", "--secrets"])
        .exits(3)
        .says("drover bridge apps");
    fleet
        .drover_in("office", &["bridge", "admit", "pixel", "--secrets"])
        .exits(0);
    let filled = browser(&fleet, &fill).exits(0);
    assert_eq!(filled.result()["value"]["value"], "{{secret:pw}}");
    assert_eq!(
        phone.state().calls.last().unwrap().1,
        serde_json::json!({"selector": "a", "value": "hunter22", "tabId": "front"})
    );
    browser(&fleet, &["show-keyboard"]).exits(0);
    assert!(
        browser(&fleet, &["screenshot"]).exits(0).result()["file"]
            .as_str()
            .unwrap()
            .ends_with(".png")
    );

    phone.state().asleep = true;
    await_note(&fleet, "asleep");
    let waiting = browser(
        &fleet,
        &[
            "click",
            "--selector",
            "a",
            "--wait-online",
            "5m",
            "--detach",
        ],
    )
    .job();
    bridge.stop().exits(0);
    let _bridge = start_bridge(&fleet, &phone, &[]);
    phone.state().asleep = false;
    fleet.await_job(&waiting).exits(0);
    assert_eq!(
        (
            fleet.node("Pixel")["id"].take(),
            phone.count("click"),
            phone.state().prompts
        ),
        (id, 1, 1)
    );

    {
        let mut state = phone.state();
        (state.paired, state.verdict) = (false, Some("denied"));
    }
    await_note(&fleet, "its owner said no");
}

#[test]
fn a_click_is_sent_once_whatever_dies_while_the_phone_has_it() {
    let (mut fleet, phone) = (Fleet::start(), Phone::start("Pixel", "android"));
    let mut bridge = start_bridge(&fleet, &phone, &["--join", &fleet.invite(&[])]);
    phone.approve_when_asked();
    let stalled_click = |fleet: &Fleet| {
        fleet.await_node("Pixel", "state", "ready");
        let before = phone.count("click");
        phone.state().stalling = true;
        let job = browser(fleet, &["click", "--selector", "a", "--detach"]).job();
        until("the phone has it", || phone.count("click") > before);
        job
    };

    let job = stalled_click(&fleet);
    fleet.relay.kill();
    phone.state().stalling = false;
    fleet.start_relay();
    assert_eq!(fleet.await_job(&job).verdict(), "succeeded");

    let job = stalled_click(&fleet);
    bridge.kill();
    let _bridge = start_bridge(&fleet, &phone, &[]);
    assert_eq!(fleet.await_job(&job).verdict(), "uncertain:agent_restarted");

    let job = stalled_click(&fleet);
    {
        let mut state = phone.state();
        (state.asleep, state.stalling) = (true, false);
    }
    assert_eq!(fleet.await_job(&job).verdict(), "uncertain:no_answer");
    assert_eq!(phone.count("click"), 3);
}
