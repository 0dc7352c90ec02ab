//! Crashes, loops and cancellation.

use std::fs;

use drover_proto::v1::{Outcome, Report};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, getpgid},
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::rig::{Rig, browser_of, command_line, ended, eventually};

/// Tells the site that it has begun, then never ends.
const SPIN: &str = "{ const tell = new XMLHttpRequest(); tell.open('GET', '/begun', false); \
                    tell.send(); for (;;); }";

async fn spin_until(rig: &Rig, cancel: CancellationToken, interference: impl FnOnce()) -> Report {
    let spinning = rig.cancellable(
        "evaluate",
        json!({"expression": SPIN, "timeout": 50_000}),
        cancel,
    );
    tokio::join!(spinning, async {
        rig.site.asked_for("/begun").await;
        interference();
    })
    .0
}

fn renderers_of(browser: Pid) -> Vec<Pid> {
    let all = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let ours = all
        .map(Pid::from_raw)
        .filter(|pid| getpgid(Some(*pid)) == Ok(browser));
    ours.filter(|pid| command_line(*pid).contains("--type=renderer"))
        .collect()
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_browser_that_dies_under_a_change_leaves_it_uncertain_and_is_replaced() {
    let rig = Rig::start().await;
    let document = rig.show("<p>Old</p>").await["document"].take();
    let browser = browser_of(rig.dir.path());
    let report = spin_until(&rig, CancellationToken::new(), || {
        kill(browser, Signal::SIGKILL).unwrap()
    })
    .await;
    ended(&report, Outcome::Uncertain, "BROWSER_CRASHED");
    assert_eq!(report.phase, "running the script");

    ended(
        &rig.call("screenshot", json!({"document": document})).await,
        Outcome::Refused,
        "STALE_DOCUMENT",
    );
    assert_eq!(rig.show("<title>New</title>").await["title"], "New");
    eventually("the old renderers to go", async || {
        renderers_of(browser).is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_page_that_crashes_starts_again_in_its_tab() {
    let rig = Rig::start().await;
    let old = rig.show("<title>Old</title>").await;
    let crash = || {
        renderers_of(browser_of(rig.dir.path()))
            .into_iter()
            .for_each(|pid| _ = kill(pid, Signal::SIGKILL))
    };
    ended(
        &spin_until(&rig, CancellationToken::new(), crash).await,
        Outcome::Uncertain,
        "PAGE_CRASHED",
    );

    ended(
        &rig.call("screenshot", json!({"document": old["document"]}))
            .await,
        Outcome::Refused,
        "STALE_DOCUMENT",
    );
    assert_eq!(rig.eval("location.href").await, "about:blank");
    let new = rig.show("<title>New</title>").await;
    assert_eq!(
        (&new["title"], &new["tabId"]),
        (&json!("New"), &old["tabId"])
    );
    for _ in ["the blank page", "the page that crashed"] {
        rig.control_ok("tab.back", &old["tabId"], json!({})).await;
    }
    assert_eq!(rig.eval("document.title").await, "Old");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_frozen_browser_is_replaced() {
    let rig = Rig::showing("<p>Old</p>").await;
    kill(browser_of(rig.dir.path()), Signal::SIGSTOP).unwrap();
    let report = rig
        .call(
            "navigate",
            json!({"url": rig.site.url("/never"), "timeout": 200}),
        )
        .await;
    ended(&report, Outcome::TimedOut, "TIMEOUT");
    assert_eq!(rig.show("<title>New</title>").await["title"], "New");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn an_endless_script_is_ended_by_cancel_or_timeout_and_its_page_lives_on() {
    let rig = Rig::showing("<script>const kept = 7</script>").await;
    let cancel = CancellationToken::new();
    ended(
        &spin_until(&rig, cancel.clone(), || cancel.cancel()).await,
        Outcome::Cancelled,
        "CANCELLED",
    );
    for expression in ["for (;;);", "new Promise(() => {})"] {
        let report = rig
            .call(
                "evaluate",
                json!({"expression": expression, "timeout": 300}),
            )
            .await;
        ended(&report, Outcome::TimedOut, "TIMEOUT");
    }
    ended(
        &rig.cancellable("evaluate", json!({"expression": "late = 1"}), cancel)
            .await,
        Outcome::Cancelled,
        "CANCELLED",
    );
    assert_eq!(
        rig.eval("[kept, typeof late]").await,
        json!([7, "undefined"])
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_stuck_page_neither_runs_a_job_late_nor_keeps_its_tab() {
    let rig = Rig::showing("<body>").await;
    rig.eval(&format!("setTimeout(() => {SPIN}, 200)")).await;
    rig.site.asked_for("/begun").await;
    ended(
        &rig.call(
            "evaluate",
            json!({"expression": "late = 1", "timeout": 300}),
        )
        .await,
        Outcome::TimedOut,
        "TIMEOUT",
    );
    assert_eq!(rig.eval("typeof late").await, "undefined");

    let stuck_loading =
        json!({"url": rig.site.page("<script>for (;;);</script>"), "timeout": 1000});
    ended(
        &rig.call("navigate", stuck_loading).await,
        Outcome::TimedOut,
        "TIMEOUT",
    );
    rig.eval("setInterval(() => { for (;;); }, 0), 0").await;
    assert_eq!(rig.show("<title>Free</title>").await["title"], "Free");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_click_whose_handler_never_returns_is_uncertain() {
    let rig = Rig::showing(&format!("<button onclick=\"{SPIN}\">Go</button>")).await;
    let cancel = CancellationToken::new();
    let (report, ()) = tokio::join!(
        rig.cancellable("click", json!({"selector": "Go"}), cancel.clone()),
        async {
            rig.site.asked_for("/begun").await;
            cancel.cancel();
        }
    );
    ended(&report, Outcome::Uncertain, "CANCELLED");
    assert_eq!(rig.show("<title>Free</title>").await["title"], "Free");
}
