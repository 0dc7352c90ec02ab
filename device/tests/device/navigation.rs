//! Opening pages, and pinning jobs to them.

use drover_proto::v1::Outcome;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::rig::{Rig, ended, eventually, value};

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn navigate_waits_for_the_page_at_the_end_of_its_redirects() {
    let rig = Rig::start().await;
    let last = rig
        .site
        .page("<img src=/picture><script>onload = () => document.title = 'Loaded'</script>");
    let scripted = rig
        .site
        .page(&format!("<script>location.replace('{last}')</script>"));
    let reply = rig
        .ok(
            "navigate",
            json!({"url": rig.site.url(&format!("/redirect?{scripted}"))}),
        )
        .await;
    assert_eq!(
        (&reply["url"], &reply["title"]),
        (&json!(last), &json!("Loaded"))
    );

    let within = rig
        .ok("navigate", json!({"url": format!("{last}#part")}))
        .await;
    assert_eq!(
        (&within["url"], &within["document"]),
        (&json!(format!("{last}#part")), &reply["document"])
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn an_address_that_gives_no_page_says_why_and_leaves_the_tab_alone() {
    let rig = Rig::start().await;
    let before = rig.show("<a href=/download>Get</a>").await;
    for path in ["/download", "/binary", "/redirect?/download"] {
        let report = rig
            .call("navigate", json!({"url": rig.site.url(path)}))
            .await;
        assert!(
            ended(&report, Outcome::Failed, "NAVIGATION_ERROR").contains("download"),
            "{path}"
        );
        assert_eq!(value(&report)["error"]["diagnostics"]["download"], true);
    }
    let empty = rig
        .call("navigate", json!({"url": rig.site.url("/empty")}))
        .await;
    assert!(ended(&empty, Outcome::Failed, "NAVIGATION_ERROR").contains("no page"));
    ended(
        &rig.call("navigate", json!({"url": "example"})).await,
        Outcome::Refused,
        "INVALID_URL",
    );
    assert_eq!(
        rig.ok("click", json!({"selector": "a"})).await["document"],
        before["document"]
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_server_that_refuses_or_never_answers_does_not_hold_the_device() {
    let rig = Rig::showing("<title>First</title>").await;
    let hang = rig.site.url("/hang");
    let cancel = CancellationToken::new();
    let (report, ()) = tokio::join!(
        rig.cancellable("navigate", json!({"url": hang}), cancel.clone()),
        async {
            rig.site.asked_for("/hang").await;
            ended(
                &rig.call("reload", json!({"timeout": 100})).await,
                Outcome::Refused,
                "BUSY",
            );
            cancel.cancel();
        }
    );
    ended(&report, Outcome::Cancelled, "CANCELLED");
    ended(
        &rig.call("navigate", json!({"url": hang, "timeout": 500}))
            .await,
        Outcome::TimedOut,
        "TIMEOUT",
    );
    assert_eq!(rig.eval("document.title").await, "First");

    // Bound, so that the port stays ours, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let refused = rig
        .call(
            "navigate",
            json!({"url": format!("http://{}/", closed.local_addr().unwrap())}),
        )
        .await;
    assert!(
        ended(&refused, Outcome::Failed, "NAVIGATION_ERROR").contains("ERR_CONNECTION_REFUSED")
    );
    let reloaded = rig.call("reload", json!({})).await;
    assert!(
        ended(&reloaded, Outcome::Failed, "NAVIGATION_ERROR")
            .contains("the connection was refused")
    );
    let log = rig
        .ok("get-network-log", json!({"limit": 1, "type": "document"}))
        .await;
    assert_eq!(
        log["entries"][0]["statusText"],
        "net::ERR_CONNECTION_REFUSED"
    );
    assert_eq!(rig.show("<title>Next</title>").await["title"], "Next");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_pinned_job_runs_in_its_document_or_not_at_all() {
    let rig = Rig::start().await;
    let html = "<button onclick=\"fetch('/pressed')\">Go</button>";
    let (tab, null) = (rig.tab().await, Value::Null);
    let gone = async |document: &Value| {
        let click = rig
            .call("click", json!({"selector": "button", "document": document}))
            .await;
        ended(&click, Outcome::Refused, "STALE_DOCUMENT");
        let leave = rig
            .call(
                "navigate",
                json!({"url": rig.site.url("/pressed"), "document": document}),
            )
            .await;
        ended(&leave, Outcome::Refused, "STALE_DOCUMENT");
    };

    let first = rig.show(html).await["document"].take();
    rig.eval("history.pushState(null, '', '#moved')").await;
    assert_eq!(
        rig.ok("get-page-text", json!({"document": first})).await["content"],
        "Go"
    );
    rig.control_ok("tab.reload", &tab, json!({})).await;
    gone(&first).await;

    let second = rig.show(html).await["document"].take();
    rig.show(html).await;
    rig.control_ok("tab.back", &tab, json!({})).await;
    gone(&second).await;

    let third = rig.show(html).await["document"].take();
    rig.control_ok("tabs.new", &null, json!({})).await;
    assert_eq!(
        rig.ok("get-page-text", json!({"document": third})).await["tabId"],
        tab
    );
    rig.control_ok("tabs.close", &tab, json!({})).await;
    gone(&third).await;
    assert!(!rig.site.requests().contains(&"/pressed".to_owned()));
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_site_that_answers_gives_its_status_and_one_that_fails_its_cause_and_verification_shares_nothing()
 {
    let rig = Rig::start().await;
    let (secure, _serving) = rig.site.self_signed().await;
    for (path, status) in [("/locked", 401), ("/failing", 500)] {
        assert_eq!(
            rig.ok("navigate", json!({"url": rig.site.url(path)})).await["status"],
            status
        );
        assert_eq!(rig.ok("reload", json!({})).await["status"], status);
    }
    let links = "<a href=/failing>Failing</a> <a href=/loop>Loop</a>";
    rig.show(links).await;
    rig.ok("click", json!({"selector": "Failing"})).await;
    assert_eq!(
        rig.ok("wait-for-navigation", json!({})).await["status"],
        500
    );
    rig.show(links).await;
    rig.ok("click", json!({"selector": "Loop"})).await;
    let error = rig
        .fails("wait-for-navigation", json!({}), "NAVIGATION_ERROR")
        .await
        .to_string();
    assert!(error.contains("redirects without end"), "{error}");
    for (url, cause) in [
        (rig.site.url("/loop"), "redirects without end"),
        (
            rig.site.url("/").replace("http:", "https:"),
            "no secure connection",
        ),
        (secure.clone(), "certificate is self-signed"),
    ] {
        let message = ended(
            &rig.call("navigate", json!({"url": url})).await,
            Outcome::Failed,
            "NAVIGATION_ERROR",
        );
        assert!(message.contains(cause), "{message}");
    }

    // A person clicks through the warning, gives a password, and mocks a page that is broken.
    rig.ok("click", json!({"selector": "#details-button"}))
        .await;
    rig.ok("click", json!({"selector": "#proceed-link"})).await;
    eventually("the site behind the warning", async || {
        rig.tabs().await[0]["title"] == "Other"
    })
    .await;
    rig.ok(
        "navigate",
        json!({"url": rig.site.url("/locked").replace("//", "//ada:pw@")}),
    )
    .await;
    let rules =
        json!([{"pattern": "*/failing", "action": "mock", "mockResponse": {"body": "fine"}}]);
    rig.ok("set-request-interception", json!({"rules": rules}))
        .await;
    rig.ok("resize-viewport", json!({"width": 333})).await;
    for (url, flaw) in [
        (secure, "self-signed"),
        (rig.site.url("/locked"), "401"),
        (rig.site.url("/failing"), "500"),
    ] {
        assert_eq!(rig.ok("navigate", json!({"url": url})).await["status"], 200);
        let verified = rig.call("verify", json!({"url": url})).await;
        assert_eq!(verified.outcome(), Outcome::Failed, "{url}");
        assert!(
            verified.error.unwrap().message.contains(flaw),
            "{}",
            verified.value
        );
    }
    let page = rig.site.page(
        "<body><script>document.body.append(innerWidth === 333 ? 'shared' : 'apart')</script>",
    );
    assert_eq!(
        rig.call("verify", json!({"url": page, "text": "apart"}))
            .await
            .outcome(),
        Outcome::Succeeded
    );
    assert_eq!(rig.tabs().await.len(), 1);
}
