//! Tabs, partitions, what a restart keeps, and settings for one tab or all.

use drover_proto::v1::Outcome;
use drover_runtime::Executor;
use serde_json::json;

use crate::rig::{Rig, column, ended, succeeded};

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_hung_page_or_an_open_dialog_blocks_only_its_own_tab() {
    let rig = Rig::start().await;
    for (name, html) in [
        ("loop", "<p>"),
        ("ask", "<script>alert('Hm')</script>"),
        ("free", "<button onclick=this.remove()>Go</button>"),
    ] {
        let url = rig
            .site
            .page(html)
            .replace("127.0.0.1", &format!("{name}.localhost"));
        rig.ok("new-tab", json!({"name": name, "url": url})).await;
    }
    let spin = json!({"tabId": "loop", "expression": "navigator.sendBeacon('/spinning'); for (;;) {}", "timeout": 50_000});
    let elsewhere = async {
        rig.site.asked_for("/spinning").await;
        ended(
            &rig.call("get-dom", json!({"tabId": "loop", "timeout": 100}))
                .await,
            Outcome::Refused,
            "BUSY",
        );
        ended(
            &rig.call("get-dom", json!({"tabId": "ask"})).await,
            Outcome::Refused,
            "DIALOG_OPEN",
        );
        let waiting = rig.ok(
            "wait-for-element",
            json!({"selector": "button", "state": "hidden", "timeout": 50_000}),
        );
        tokio::join!(
            waiting,
            rig.ok("click", json!({"selector": "Go", "tabId": "FREE"}))
        );
        assert_eq!(
            rig.ok("close-tab", json!({"tabId": "loop"})).await["tabCount"],
            3
        );
    };
    ended(
        &tokio::join!(rig.call("evaluate", spin), elsewhere).0,
        Outcome::Uncertain,
        "TAB_NOT_FOUND",
    );
    ended(
        &rig.call("new-tab", json!({"name": "Free"})).await,
        Outcome::Refused,
        "INVALID_PARAMS",
    );
    ended(
        &rig.call(
            "wait-for-element",
            json!({"selector": "button", "timeout": 100}),
        )
        .await,
        Outcome::TimedOut,
        "TIMEOUT",
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn partitions_are_apart_and_the_persistent_ones_come_back_with_their_tabs() {
    const STORE: &str =
        "new Promise((done) => indexedDB.open(document.title = NAME).onsuccess = done).then(() => {
        localStorage.who = NAME; document.cookie = `who=${NAME}; max-age=9999` })";
    const READ: &str = "indexedDB.databases().then((all) => [localStorage.who, document.cookie, \
                        all.map((it) => it.name)].join())";
    let rig = Rig::start().await;
    let url = rig.site.page("<p>");
    for (name, more) in [
        ("plain", json!({})),
        ("brief", json!({"partition": "b", "persistent": false})),
        ("kept", json!({"partition": "k"})),
    ] {
        let mut params = more;
        (params["name"], params["url"]) = (json!(name), json!(url));
        rig.ok("new-tab", params).await;
        assert_eq!(rig.eval(READ).await, ",,");
        rig.eval(&STORE.replace("NAME", &format!("'{name}'"))).await;
    }
    let listed = json!([{"id": "b", "tabCount": 1, "persistent": false}, {"id": "k", "tabCount": 1, "persistent": true}]);
    assert_eq!(
        rig.ok("get-partitions", json!({})).await["partitions"],
        listed
    );
    for id in ["..", "Default", "a/b", "ephemeral-1"] {
        ended(
            &rig.call("new-tab", json!({"partition": id})).await,
            Outcome::Refused,
            "INVALID_PARTITION",
        );
    }
    rig.ok("switch-tab", json!({"tabId": "plain"})).await;
    rig.ok("bookmarks-add", json!({"url": url})).await;

    rig.device.close().await;
    let rig = rig.reopened().await;
    assert_eq!(
        column(&rig.ok("get-tabs", json!({})).await["tabs"], "name"),
        json!([null, "plain", "kept"])
    );
    assert_eq!(
        rig.ok("bookmarks-list", json!({})).await["bookmarks"][0]["url"],
        url
    );
    for (tab, name) in [("active", "plain"), ("kept", "kept")] {
        rig.ok(
            "wait-for-element",
            json!({"tabId": tab, "selector": "p", "state": "attached", "timeout": 30_000}),
        )
        .await;
        assert_eq!(
            rig.ok("evaluate", json!({"tabId": tab, "expression": READ}))
                .await["result"],
            format!("{name},who={name},{name}")
        );
    }
    rig.ok("close-tab", json!({"tabId": "kept"})).await;
    assert_eq!(
        rig.ok(
            "copy-cookies",
            json!({"from": {"partition": "k"}, "to": {}})
        )
        .await["copied"],
        1
    );
    assert_eq!(rig.eval("document.cookie").await, "who=kept");
    assert_eq!(
        rig.ok("delete-partition", json!({"id": "k"})).await["existed"],
        true
    );
    assert_eq!(
        rig.ok("delete-partition", json!({"id": "../chromium"}))
            .await["existed"],
        false
    );
    rig.ok("new-tab", json!({"partition": "k", "url": url}))
        .await;
    assert_eq!(rig.eval(READ).await, ",,");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_tab_that_is_still_coming_back_keeps_its_address_through_another_restart() {
    let rig = Rig::showing("<script>history.replaceState(0, '', '/hang')</script>").await;
    rig.device.close().await;
    let rig = rig.reopened().await;
    rig.site.asked_for("/hang").await;
    rig.device.close().await;
    assert!(
        std::fs::read_to_string(rig.dir.path().join("browser.json"))
            .unwrap()
            .split("\"tabs\"")
            .nth(1)
            .unwrap()
            .contains("/hang")
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn history_bookmarks_and_home_show_on_the_start_page_as_text() {
    let rig = Rig::start().await;
    let [first, second] = [
        rig.show("<title>First</title>").await,
        rig.show("<title>Second</title>").await,
    ]
    .map(|it| it["url"].clone());
    assert_eq!(rig.ok("back", json!({})).await["title"], "First");
    assert_eq!(rig.ok("forward", json!({})).await["url"], second);
    rig.ok("back", json!({})).await;
    rig.eval("window.marked = true").await;
    rig.ok("reload", json!({})).await;
    assert_eq!(
        (
            rig.eval("!window.marked").await,
            rig.ok("get-current-url", json!({})).await["url"].take()
        ),
        (json!(true), first.clone())
    );
    assert_eq!(
        column(&rig.ok("history-list", json!({})).await["entries"], "title"),
        json!(["First", "Second"])
    );

    let added = rig
        .ok(
            "bookmarks-add",
            json!({"url": second, "title": "<img src=x>"}),
        )
        .await;
    assert_eq!(
        rig.ok("new-tab", json!({})).await["tab"]["url"],
        "kelpie://start"
    );
    assert_eq!(
        column(&rig.ok("get-links", json!({})).await["links"], "text"),
        json!(["<img src=x>", "First", "Second"])
    );
    assert_eq!(
        rig.ok(
            "bookmarks-remove",
            json!({"id": added["bookmarks"][0]["id"]})
        )
        .await["bookmarks"],
        json!([])
    );
    rig.ok("bookmarks-add", json!({"url": first})).await;
    for method in ["bookmarks-clear", "history-clear", "reload"] {
        rig.ok(method, json!({})).await;
    }
    assert_eq!(rig.ok("get-links", json!({})).await["count"], 0);

    ended(
        &rig.call("set-home", json!({"url": "javascript:1"})).await,
        Outcome::Refused,
        "ACCESS_DENIED",
    );
    rig.ok("set-home", json!({"url": second})).await;
    assert_eq!(rig.ok("get-home", json!({})).await["url"], second);
    assert_eq!(rig.ok("new-tab", json!({})).await["tab"]["title"], "Second");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_setting_holds_for_all_tabs_unless_it_names_one() {
    const SIZE: &str = "[innerWidth, innerHeight, screen.orientation.type]";
    const WHERE: &str = "new Promise((done) => navigator.geolocation.getCurrentPosition((it) => \
                         done(it.coords.latitude), () => done('none')))";
    let rig = Rig::showing("<p>").await;
    let (first, whole) = (rig.tab().await, rig.eval("innerWidth").await);
    rig.ok("set-viewport-preset", json!({"presetId": "compact-base"}))
        .await;
    rig.ok(
        "set-geolocation",
        json!({"latitude": 59.9, "longitude": 10.7}),
    )
    .await;
    rig.ok("set-dialog-auto-handler", json!({"promptText": "Ada"}))
        .await;
    rig.ok(
        "new-tab",
        json!({"url": rig.site.page("<p>"), "partition": "p", "persistent": false}),
    )
    .await;
    assert_eq!(
        [
            rig.eval(SIZE).await,
            rig.eval(WHERE).await,
            rig.eval("prompt('Who?')").await
        ],
        [
            json!([393, 852, "portrait-primary"]),
            json!(59.9),
            json!("Ada")
        ]
    );
    assert_eq!(
        rig.ok("get-viewport-presets", json!({})).await["activePresetId"],
        "compact-base"
    );

    rig.ok(
        "set-orientation",
        json!({"orientation": "landscape", "tabId": "active"}),
    )
    .await;
    rig.ok("clear-geolocation", json!({"tabId": "active"}))
        .await;
    assert_eq!(
        [rig.eval(SIZE).await, rig.eval(WHERE).await],
        [json!([852, 393, "landscape-primary"]), json!("none")]
    );
    assert_eq!(
        rig.ok("get-orientation", json!({})).await["locked"],
        "landscape"
    );
    assert_eq!(
        rig.ok("get-viewport", json!({"tabId": first})).await["width"],
        393
    );
    rig.ok("switch-tab", json!({"tabId": first})).await;
    assert_eq!(
        rig.ok("resize-viewport", json!({"width": 500})).await["viewport"],
        json!({"width": 500, "height": 852})
    );
    assert_eq!(rig.ok("screenshot", json!({})).await["width"], 500);
    assert_eq!(
        rig.ok("reset-viewport", json!({})).await["viewport"]["width"],
        whole
    );
    ended(
        &rig.call("set-viewport-preset", json!({"presetId": "nokia"}))
            .await,
        Outcome::Refused,
        "INVALID_PARAM",
    );
    for enabled in [true, false] {
        rig.ok("set-fullscreen", json!({"enabled": enabled})).await;
        assert_eq!(
            rig.ok("get-fullscreen", json!({})).await["enabled"],
            enabled
        );
    }
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn the_capabilities_say_what_is_served_and_the_rest_is_refused() {
    let rig = Rig::showing("<title>Kept</title>").await;
    let capabilities = rig.ok("get-capabilities", json!({})).await;
    for operation in drover_ops::operations::browser::KELPIE_APPS_ONLY.operations() {
        let needed = operation.params.iter().filter(|param| param.required);
        let example = |name| if name == "panel" { "ai" } else { "webkit" };
        let params = needed
            .map(|param| (param.name, example(param.name)))
            .collect::<serde_json::Value>();
        ended(
            &rig.call(operation.name, params).await,
            Outcome::Refused,
            "PLATFORM_NOT_SUPPORTED",
        );
        assert!(
            !capabilities["supported"]
                .as_array()
                .unwrap()
                .contains(&json!(operation.name))
        );
    }
    assert_eq!(
        rig.ok("get-device-info", json!({})).await["display"]["width"],
        rig.eval("innerWidth").await
    );
    assert_eq!(rig.ok("present", json!({})).await["presented"], true);
    rig.ok(
        "report-issue",
        json!({"category": "bug", "command": "click"}),
    )
    .await;
    let report = std::fs::read_dir(rig.dir.path().join("reports"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert!(std::fs::read_to_string(report).unwrap().contains("click"));

    let browser = crate::rig::browser_of(rig.dir.path());
    succeeded(&rig.call("close-browser", json!({})).await);
    assert_eq!(crate::rig::command_line(browser), "");
    assert_eq!(rig.show("<title>Back</title>").await["title"], "Back");
}
