//! The console, the network log, WebSockets and interception.

use drover_proto::v1::Outcome;
use serde_json::json;

use crate::rig::{Rig, column, ended, eventually, succeeded};

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn the_console_has_messages_and_uncaught_errors_and_stays_bounded() {
    let rig = Rig::showing(
        "<script>console.log('a', 1, {b: 2}, [3]); console.warn('w')</script>\n<script>throw new \
         Error('boom')</script>",
    )
    .await;
    let messages = rig.ok("get-console-messages", json!({})).await["messages"].take();
    assert_eq!(
        column(&messages, "text"),
        json!(["a 1 {b: 2} [3]", "w", "Error: boom"])
    );
    assert_eq!(
        column(
            &rig.ok("get-console-messages", json!({"level": "warn"}))
                .await["messages"],
            "text"
        ),
        json!(["w"])
    );
    assert_eq!(
        rig.ok(
            "get-console-messages",
            json!({"since": "2999-01-01T00:00:00Z"})
        )
        .await["count"],
        0
    );
    ended(
        &rig.call("get-console-messages", json!({"since": "soon"}))
            .await,
        Outcome::Refused,
        "INVALID_PARAMS",
    );
    let error = rig.ok("get-js-errors", json!({})).await["errors"][0].take();
    assert_eq!(
        (&error["type"], &error["line"]),
        (&json!("uncaught-exception"), &json!(2))
    );
    assert_eq!(rig.ok("clear-console", json!({})).await["cleared"], 3);

    rig.eval("for (let n = 0; n < 700; n++) console.log(n + 'x'.repeat(5000))")
        .await;
    let flooded = rig.ok("get-console-messages", json!({"limit": 1})).await;
    assert!(
        flooded["dropped"] == true
            && flooded["messages"][0]["text"]
                .as_str()
                .unwrap()
                .starts_with("699x")
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn requests_are_logged_and_inspected_with_their_bodies() {
    let rig =
        Rig::showing("<link rel=icon href=data:,><script src=/redirect?/empty></script>").await;
    rig.eval(
        "Promise.all([fetch('/echo', {method: 'POST', body: 'ping', headers: {'x-a': 'b'}}), \
         fetch('/missing')].map(async (it) => (await it).text()))",
    )
    .await;
    let fetches = rig
        .ok(
            "get-network-log",
            json!({"type": "fetch", "status": "error"}),
        )
        .await;
    assert_eq!(
        (
            column(&fetches["entries"], "status"),
            &fetches["summary"]["errors"]
        ),
        (json!([404]), &json!(1))
    );
    assert_eq!(
        column(
            &rig.ok("network-list", json!({"statusRange": "204-399"}))
                .await["entries"],
            "statusCode"
        ),
        json!([303, 204])
    );
    assert_eq!(
        column(
            &rig.ok("get-resource-timeline", json!({})).await["resources"],
            "type"
        )[0],
        "script"
    );

    ended(
        &rig.call("network-current", json!({})).await,
        Outcome::Failed,
        "NONE_SELECTED",
    );
    rig.ok("network-select", json!({"urlPattern": "/echo"}))
        .await;
    eventually("its body", async || {
        rig.ok("network-current", json!({})).await["responseBody"] == "ping"
    })
    .await;
    let index =
        rig.ok("network-list", json!({"method": "post"})).await["entries"][0]["index"].take();
    // What a page has sent is only in the part of a result that is never stored.
    let report = rig.call("network-detail", json!({"index": index})).await;
    assert_eq!(succeeded(&report)["requestBody"], "••••");
    let detail = report.bare_value().unwrap();
    assert_eq!(
        (&detail["requestBody"], &detail["requestHeaders"]["x-a"]),
        (&json!("ping"), &json!("b"))
    );
    assert_eq!(rig.ok("clear-network-log", json!({})).await["cleared"], 5);
    rig.eval("fetch('/more').then((it) => it.text())").await;
    rig.ok("network-clear", json!({})).await;
    ended(
        &rig.call("network-detail", json!({"index": 0})).await,
        Outcome::Failed,
        "INVALID_INDEX",
    );

    rig.eval(
        "new Promise((done) => { const it = new WebSocket('/shout'); it.onopen = () => \
         it.send('hi'); it.onmessage = done }).then(() => 0)",
    )
    .await;
    assert_eq!(
        rig.ok("get-websockets", json!({})).await["connections"][0]["readyState"],
        1
    );
    let report = rig
        .call("get-websocket-messages", json!({"connectionIndex": 0}))
        .await;
    assert_eq!(
        column(&succeeded(&report)["messages"], "data"),
        json!(["••••", "••••"])
    );
    let messages = report.bare_value().unwrap()["messages"].take();
    assert_eq!(
        (column(&messages, "direction"), column(&messages, "data")),
        (json!(["sent", "received"]), json!(["hi", "HI"]))
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn rules_block_and_answer_requests_before_they_reach_the_site() {
    const ASK: &str = "Promise.all(['/api/open', '/api/user', '/ads/1'].map((path) => \
                       fetch(path).then(async (it) => `${it.status} ${(await it.text()).slice(0, \
                       7)}`, () => 'blocked')))";
    let rig = Rig::showing("<p>").await;
    rig.eval(
        "navigator.serviceWorker.register('/passing.js').then(() => \
         navigator.serviceWorker.ready).then(() => 0)",
    )
    .await;
    assert_eq!(rig.ok("reload", json!({})).await["status"], 200);
    assert_eq!(
        rig.eval("navigator.serviceWorker.controller.state").await,
        "activated"
    );
    rig.eval(
        "worker = new Worker(URL.createObjectURL(new Blob(['onmessage = ({data}) => \
         fetch(data).then((it) => postMessage(it.status))']))), 0",
    )
    .await;
    let from_worker = "new Promise((done) => { worker.onmessage = ({data}) => done(data); \
                       worker.postMessage(origin + '/api/early') })";
    assert_eq!(rig.eval(from_worker).await, 200);
    let mock =
        json!({"status": 418, "headers": {"content-type": "application/json"}, "body": {"a": 1}});
    let rules = json!([
        {"pattern": "*/api/open", "action": "allow"},
        {"pattern": "**/api/*", "action": "mock", "mockResponse": mock},
        {"pattern": "*/ads/*", "action": "block"},
    ]);
    rig.ok(
        "set-request-interception",
        json!({"rules": rules, "tabId": "active"}),
    )
    .await;
    assert_eq!(
        rig.eval(ASK).await,
        json!(["200 <title>", "418 {\"a\":1}", "blocked"])
    );
    assert!(
        rig.site
            .requests()
            .iter()
            .all(|path| path != "/api/user" && path != "/ads/1")
    );
    assert_eq!(
        rig.ok("get-intercepted-requests", json!({})).await["count"],
        2
    );
    assert_eq!(
        rig.eval(from_worker).await,
        418,
        "a worker that ran before there were rules"
    );
    let bad = json!([{"pattern": "*", "action": "mock", "mockResponse": {"headers": {"a": "b\r\nc: d"}}}]);
    ended(
        &rig.call("set-request-interception", json!({"rules": bad}))
            .await,
        Outcome::Refused,
        "INVALID_PARAMS",
    );
    assert_eq!(
        rig.ok("clear-request-interception", json!({})).await["cleared"],
        3
    );
    assert_eq!(
        rig.eval(ASK).await,
        json!(["200 <title>", "200 <title>", "200 <title>"])
    );
}
