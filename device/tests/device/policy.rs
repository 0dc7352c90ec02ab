//! What pages may open and reach.

use std::fs;

use drover_device::Options;
use drover_proto::v1::Outcome;
use serde_json::{Value, json};

use crate::rig::{Rig, ended, eventually, headless};

/// Tries each way that a page has to reach `authority`, and waits until all have ended.
pub async fn reach_by_script(rig: &Rig, authority: &str) {
    let script = format!(
        "Promise.allSettled([
           fetch('http://{authority}/fetch', {{mode: 'no-cors'}}),
           fetch('/redirect?http://{authority}/redirected', {{mode: 'no-cors'}}),
           new Promise((done) => Object.assign(new Image(), {{onerror: done, src: 'http://{authority}/image'}})),
           new Promise((done) => document.body.append(
             Object.assign(document.createElement('iframe'), {{onload: done, src: 'http://{authority}/frame'}}))),
           new Promise((done) => new Worker(URL.createObjectURL(new Blob(
             [`fetch('http://{authority}/worker', {{mode: 'no-cors'}}).finally(() => postMessage(0))`]))).onmessage = done),
           new Promise((done) => new WebSocket('ws://{authority}/socket').onclose = done),
         ]).then(() => 0)"
    );
    rig.eval(&script).await;
}

pub async fn is_out_of_reach(rig: &Rig, authority: &str) {
    let url = format!("http://{authority}/");
    ended(
        &rig.call("navigate", json!({"url": url})).await,
        Outcome::Refused,
        "ACCESS_DENIED",
    );
    let redirected = rig
        .call(
            "navigate",
            json!({"url": rig.site.url(&format!("/redirect?{url}"))}),
        )
        .await;
    ended(&redirected, Outcome::Failed, "ACCESS_DENIED");
    rig.show("<body>").await;
    reach_by_script(rig, authority).await;
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn pages_cannot_reach_the_relay_by_any_route() {
    let rig = Rig::showing("<body>").await;
    reach_by_script(&rig, &format!("localhost:{}", rig.site.address.port())).await;
    for route in [
        "/fetch",
        "/redirected",
        "/image",
        "/frame",
        "/worker",
        "/socket",
    ] {
        rig.site.asked_for(route).await;
    }
    for host in [
        "127.0.0.1",
        "localhost",
        "a.localhost",
        "2130706433",
        "0.0.0.0",
        "[::ffff:127.0.0.1]",
    ] {
        is_out_of_reach(&rig, &format!("{host}:{}", rig.relay.address.port())).await;
    }
    rig.eval(&format!("open('{}'), 0", rig.relay.url("/popup")))
        .await;
    eventually("the pop-up's error page", async || {
        rig.tabs()
            .await
            .iter()
            .any(|tab| tab["url"] == rig.relay.url("/popup") && tab["isLoading"] == false)
    })
    .await;
    assert_eq!(rig.relay.requests(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn only_web_pages_open_by_any_route() {
    let rig = Rig::start().await;
    let page = rig.show("<title>Web</title>").await;
    let path = rig.dir.path().join("private.html");
    fs::write(&path, "<title>Private</title>").unwrap();
    let file = format!("file://{}", path.display());
    for url in [
        &file,
        "data:text/html,x",
        "chrome://version",
        "javascript:1",
        &format!("view-source:{file}"),
    ] {
        ended(
            &rig.call("navigate", json!({"url": url})).await,
            Outcome::Refused,
            "ACCESS_DENIED",
        );
        ended(
            &rig.control("tab.goto", &page["tabId"], json!({"url": url}))
                .await,
            Outcome::Refused,
            "ACCESS_DENIED",
        );
        ended(
            &rig.control("tabs.new", &Value::Null, json!({"url": url}))
                .await,
            Outcome::Refused,
            "ACCESS_DENIED",
        );
    }
    rig.eval(&format!("location = '{file}'")).await;
    assert_ne!(rig.eval("document.title").await, "Private");
    let redirected = rig
        .call(
            "navigate",
            json!({"url": rig.site.url(&format!("/redirect?{file}"))}),
        )
        .await;
    assert_eq!(redirected.outcome(), Outcome::Failed);
    assert_eq!(rig.tabs().await.len(), 1);

    // A blob is the page's own content, in a pop-up or in its own tab.
    rig.show("<title>Web</title>").await;
    for (index, going) in [(1, "open(blob), 0"), (0, "location = blob")] {
        let blob =
            "URL.createObjectURL(new Blob(['<title>Blob</title>Receipt'], {type: 'text/html'}))";
        rig.ok(
            "evaluate",
            json!({"expression": format!("blob = {blob}; {going}"), "tabId": page["tabId"]}),
        )
        .await;
        eventually("the blob", async || {
            rig.tabs()
                .await
                .get(index)
                .is_some_and(|tab| tab["title"] == "Blob")
        })
        .await;
        assert_eq!(
            rig.ok(
                "get-page-text",
                json!({"tabId": rig.tabs().await[index]["id"]})
            )
            .await["content"],
            "Receipt"
        );
    }
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn the_owner_can_allow_another_scheme() {
    let options = Options {
        allow_scheme: vec!["file".to_owned()],
        ..headless()
    };
    let rig = Rig::with(options, tempfile::tempdir().unwrap(), "127.0.0.1:0").await;
    let path = rig.dir.path().join("local.html");
    fs::write(&path, "<title>Local</title>").unwrap();
    assert_eq!(
        rig.ok(
            "navigate",
            json!({"url": format!("file://{}", path.display())})
        )
        .await["title"],
        "Local"
    );
    ended(
        &rig.call("navigate", json!({"url": "data:,x"})).await,
        Outcome::Refused,
        "ACCESS_DENIED",
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_link_to_another_program_ends_on_an_error_page_and_a_pages_own_frames_load() {
    let rig = Rig::start().await;
    for link in ["tel:1", "mailto:a@example.test"] {
        rig.show(&format!("<a href={link}>Contact</a>")).await;
        rig.ok("click", json!({"selector": "a"})).await;
        eventually("the error page", async || {
            rig.tabs().await[0]["url"] == link
        })
        .await;
        ended(
            &rig.call("get-page-text", json!({})).await,
            Outcome::Refused,
            "ACCESS_DENIED",
        );
    }
    rig.show(
        r#"<body><script>const heard = new Set(), html = '<script>parent.postMessage(location.protocol, "*")<\/script>';
           const all = new Promise((done) => onmessage = ({data}) => heard.add(data).size === 3 && done([...heard]));
           const blob = URL.createObjectURL(new Blob([html], {type: 'text/html'}));
           for (const source of [{srcdoc: html}, {src: `data:text/html,${html}`}, {src: blob}])
             document.body.append(Object.assign(document.createElement('iframe'), source))</script>"#,
    )
    .await;
    assert_eq!(
        rig.eval("all.then((schemes) => schemes.sort())").await,
        json!(["about:", "blob:", "data:"])
    );
}
