//! Cookies, storage, sign-ins, the clipboard and downloads.

use drover_ops::operations::Call;
use drover_proto::v1::{LeaseTerms, NodeContext, Outcome};
use drover_runtime::{Attempt, Executor};
use serde_json::json;

use crate::rig::{Rig, column, ended};

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn cookies_are_set_read_and_deleted_and_their_values_stay_private() {
    let rig = Rig::showing("<p>").await;
    rig.ok(
        "set-cookie",
        json!({"name": "sid", "value": "s3cret", "httpOnly": true, "sameSite": "lax"}),
    )
    .await;
    let many = json!([
        {"name": "seen", "value": "1", "expires": "2027-06-01T02:00:00+02:00"},
        {"name": "far", "value": "2", "domain": ".shop.test"},
        {"name": "bad", "value": "3", "sameSite": "None", "domain": "shop.test"},
        {"value": "4"},
    ]);
    let set = rig.ok("set-cookies", json!({"cookies": many})).await;
    assert_eq!(
        (&set["set"], column(&set["failed"], "error")),
        (&json!(2), json!(["NOT_STORED", "INVALID_COOKIE"]))
    );
    assert_eq!(
        rig.eval("Promise.all([document.cookie, fetch('/cookies').then((it) => it.text())])")
            .await,
        json!(["seen=1", "sid=s3cret; seen=1"])
    );
    ended(
        &rig.call("set-cookie", json!({"name": "a;b", "value": ""}))
            .await,
        Outcome::Failed,
        "COOKIE_ERROR",
    );

    let report = rig.call("get-cookies", json!({"name": "sid"})).await;
    assert!(!report.value.contains("s3cret") && report.value.contains("valuesWithheld"));
    let cookie = json!({"name": "sid", "value": "s3cret", "domain": "127.0.0.1", "path": "/", "expires": null, "httpOnly": true, "secure": false, "sameSite": "Lax"});
    assert_eq!(report.bare_value().unwrap()["cookies"], json!([cookie]));
    for (params, count) in [
        (json!({}), 2),
        (json!({"all": true}), 3),
        (json!({"url": "http://a.shop.test/x"}), 1),
    ] {
        assert_eq!(rig.ok("get-cookies", params).await["count"], count);
    }
    for (method, params, deleted) in [
        ("delete-cookies", json!({}), 0),
        ("delete-cookies", json!({"name": "seen"}), 1),
        ("clear-cookies", json!({}), 2),
    ] {
        assert_eq!(rig.ok(method, params).await["deleted"], deleted);
    }
    assert_eq!(
        rig.eval("fetch('/cookies').then((it) => it.text())").await,
        ""
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn storage_is_the_pages_own_and_a_saved_sign_in_carries_it_without_calling_the_site() {
    let rig = Rig::showing("<p>").await;
    rig.ok("set-storage", json!({"key": "token", "value": "t"}))
        .await;
    rig.ok(
        "set-storage",
        json!({"key": "draft", "value": "d", "type": "session"}),
    )
    .await;
    assert_eq!(
        rig.eval("document.cookie = 'sid=1', [localStorage.token, sessionStorage.draft]")
            .await,
        json!(["t", "d"])
    );
    assert_eq!(
        rig.ok("get-storage", json!({})).await["entries"],
        json!({"token": "t"})
    );
    let saved = rig.call("save-session", json!({})).await;
    assert!(!saved.value.contains("sid"));
    rig.ok("clear-storage", json!({})).await;
    assert_eq!(
        rig.eval("localStorage.length + sessionStorage.length")
            .await,
        0
    );

    rig.ok(
        "new-tab",
        json!({"partition": "other", "persistent": false}),
    )
    .await;
    rig.ok(
        "load-session",
        json!({"session": saved.bare_value().unwrap()["session"]}),
    )
    .await;
    assert_eq!(rig.tabs().await.len(), 2);
    rig.show("<p>").await;
    assert_eq!(
        rig.eval("[localStorage.token, document.cookie]").await,
        json!(["t", "sid=1"])
    );
    assert!(
        rig.site
            .requests()
            .iter()
            .all(|path| !path.contains("drover"))
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn the_clipboard_is_the_one_that_pages_paste_from_and_they_cannot_read_it() {
    let rig = Rig::showing("<input id=field autofocus>").await;
    rig.ok("set-clipboard", json!({"text": "é pasted"})).await;
    rig.ok("click", json!({"selector": "#field"})).await;
    rig.ok("press-key", json!({"key": "Control+v"})).await;
    assert_eq!(
        rig.eval("navigator.clipboard.readText().catch(() => field.value + '!')")
            .await,
        "é pasted!"
    );
    rig.ok("fill", json!({"selector": "#field", "value": "copied"}))
        .await;
    for key in ["Control+a", "Control+c"] {
        rig.ok("press-key", json!({"key": key})).await;
    }
    assert_eq!(rig.ok("get-clipboard", json!({})).await["text"], "copied");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn downloads_come_back_whole_with_the_tabs_cookies() {
    let rig =
        Rig::showing("<a href=/download>Get</a><script>document.cookie = 'sid=1; path=/'</script>")
            .await;
    rig.ok("click", json!({"selector": "Get"})).await;
    crate::rig::eventually("the download", async || {
        rig.ok("get-downloads", json!({})).await["count"] == 1
    })
    .await;
    let listed = rig.ok("get-downloads", json!({})).await["downloads"][0].take();
    assert_eq!(listed["filename"], "a.csv");
    assert_eq!(
        &rig.call("get-downloads", json!({"id": listed["id"]}))
            .await
            .attachment
            .unwrap()
            .data[..],
        b"a,b"
    );
    assert_eq!(
        &rig.call("download", json!({"url": rig.site.url("/cookies")}))
            .await
            .attachment
            .unwrap()
            .data[..],
        b"sid=1"
    );
    ended(
        &rig.call("download", json!({"url": rig.site.url("/missing")}))
            .await,
        Outcome::Failed,
        "DOWNLOAD_FAILED",
    );
    assert!(
        ended(
            &rig.call("download", json!({"url": rig.site.url("/huge")}))
                .await,
            Outcome::Failed,
            "DOWNLOAD_FAILED"
        )
        .contains("30 MiB")
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn the_end_of_a_lease_stops_its_jobs_refuses_late_ones_and_takes_its_downloads() {
    let rig = Rig::showing("<p>").await;
    let leased = async |method: &str, params: serde_json::Value| {
        let node_context = Some(Box::new(NodeContext {
            lease: "one".to_owned(),
            ..NodeContext::default()
        }));
        let call = Call::new(method, params.as_object().unwrap().clone()).unwrap();
        rig.device
            .start(
                Attempt {
                    node_context,
                    ..Attempt::default()
                },
                call,
            )
            .await
    };
    rig.device.set_lease(LeaseTerms {
        id: "one".to_owned(),
        remaining_ms: 600_000,
        ..LeaseTerms::default()
    });
    assert_eq!(
        leased("download", json!({"url": rig.site.url("/download")}))
            .await
            .outcome(),
        Outcome::Succeeded
    );
    let (cut_short, downloads) = tokio::join!(
        leased(
            "navigate",
            json!({"url": rig.site.url("/hang"), "timeout": 60_000})
        ),
        async {
            rig.site.asked_for("/hang").await;
            rig.device.set_lease(LeaseTerms::default());
            rig.ok("get-downloads", json!({})).await
        }
    );
    ended(&cut_short, Outcome::Cancelled, "CANCELLED");
    assert_eq!(downloads["count"], 0);
    ended(
        &leased("set-cookie", json!({"name": "a", "value": "b"})).await,
        Outcome::Refused,
        "LEASE_ENDED",
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_leases_script_of_version_1_finds_the_devices_local_storage() {
    let rig = Rig::start().await;
    let page = rig
        .site
        .page("<script>document.title = localStorage.user ?? 'nobody'</script>");
    rig.ok("navigate", json!({"url": page})).await;
    rig.ok("set-storage", json!({"key": "user", "value": "Ada"}))
        .await;
    // A lease is given the storage of the site that the device shows, whatever its jobs do.
    rig.ok("navigate", json!({"url": "about:blank"})).await;
    rig.device.set_lease(LeaseTerms {
        id: "one".to_owned(),
        remaining_ms: 60_000,
        ..LeaseTerms::default()
    });

    let script = json!({"version": 1, "actions": [
        {"action": "navigate", "url": page},
        {"action": "output", "name": "title", "source": "title"},
    ]});
    let node_context = NodeContext {
        lease: "one".to_owned(),
        ..NodeContext::default()
    };
    let attempt = Attempt {
        node_context: Some(Box::new(node_context)),
        ..Attempt::default()
    };
    let call = Call::new("play-script", script.as_object().unwrap().clone()).unwrap();
    let played = rig.device.start(attempt, call).await;
    assert_eq!(crate::rig::succeeded(&played)["outputs"]["title"], "Ada");
}
