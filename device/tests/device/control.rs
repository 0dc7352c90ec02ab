//! Browser-control v1.

use drover_proto::v1::Outcome;
use serde_json::{Value, json};

use crate::{
    reading::{RED_OVER_BLUE, looks},
    rig::{Rig, ended, eventually, value},
};

const NO_TAB: &Value = &Value::Null;

async fn ref_of(rig: &Rig, tab: &Value, name: &str) -> Value {
    let snapshot = rig.control_ok("tab.snapshot", tab, json!({})).await;
    snapshot["elements"]
        .as_array()
        .unwrap()
        .iter()
        .find(|element| element["name"] == name)
        .unwrap()["ref"]
        .clone()
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn tabs_open_close_and_keep_their_own_history() {
    let rig = Rig::showing("<title>A &amp; B</title>").await;
    let first = rig.tab().await;
    let (one, two) = (
        rig.site.page("<title>One</title>"),
        rig.site.page("<title>Two</title>"),
    );
    let opened = rig
        .control_ok("tabs.new", NO_TAB, json!({"url": one}))
        .await;
    let second = &opened["id"];
    assert_eq!(
        (&opened["title"], &rig.tab().await),
        (&json!("One"), second)
    );

    for url in [two.clone(), format!("{two}#end")] {
        assert_eq!(
            rig.control_ok("tab.goto", second, json!({"url": url}))
                .await,
            Value::Null
        );
    }
    for (method, url) in [
        ("tab.back", &two),
        ("tab.back", &one),
        ("tab.forward", &two),
    ] {
        rig.control_ok(method, second, json!({})).await;
        assert_eq!(
            rig.control_ok("tab.url", second, json!({})).await,
            json!(url),
            "{method}"
        );
    }
    assert_eq!(
        rig.control_ok("tab.title", &first, json!({})).await,
        "A & B"
    );
    ended(
        &rig.control("tab.forward", &first, json!({})).await,
        Outcome::Failed,
        "COMMAND_FAILED",
    );

    rig.control_ok("tabs.select", &first, json!({})).await;
    assert_eq!(rig.eval("document.title").await, "A & B");
    for tab in [&first, second] {
        rig.control_ok("tabs.close", tab, json!({})).await;
    }
    let left = rig.tabs().await;
    assert_eq!((left.len(), &left[0]["url"]), (1, &json!("about:blank")));
    ended(
        &rig.control("tab.url", &first, json!({})).await,
        Outcome::Refused,
        "COMMAND_FAILED",
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_pop_up_is_a_tab_but_not_the_active_one() {
    let rig = Rig::showing("<a href=/popup target=_blank>Open</a>").await;
    let opener = rig.ok("click", json!({"selector": "a"})).await["tabId"].take();
    eventually("the pop-up", async || {
        rig.tabs().await.iter().any(|tab| tab["title"] == "Other")
    })
    .await;
    rig.eval("open().document.write('Written')").await;
    let tabs = rig.tabs().await;
    for (tab, text) in [(&tabs[1], "other"), (&tabs[2], "Written")] {
        assert_eq!(
            rig.ok("get-page-text", json!({"tabId": tab["id"]})).await["content"],
            text
        );
    }
    assert_eq!(rig.tab().await, opener);
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_snapshot_lists_what_is_shown_and_never_what_was_entered() {
    let rig = Rig::showing(
        "<title>Form</title><h1>Sign  \"in\"</h1><p></p><p aria-hidden=true>No</p><p style=display:none>No</p>
         <label>User <input value=secret></label><p>Note <textarea placeholder=Why>secret</textarea></p>
         <span id=pick>Plan</span><select aria-labelledby=pick><option>secret</select>
         <div contenteditable><p>secret</p></div><a href=/><svg><title>Home</title></svg></a><i role=alert>Oh</i>",
    )
    .await;
    let tab = rig.tab().await;
    let snapshot = rig.control_ok("tab.snapshot", &tab, json!({})).await;
    let elements = snapshot["elements"].as_array().unwrap();
    let listed: Vec<_> = elements
        .iter()
        .map(|element| json!([element["role"], element["name"]]))
        .collect();
    let expected = json!([
        ["heading", "Sign \"in\""],
        ["textbox", "User"],
        ["p", "Note"],
        ["textbox", "Why"],
        ["combobox", "Plan"],
        ["textbox", ""],
        ["link", "Home"],
        ["alert", "Oh"],
    ]);
    assert_eq!(
        (json!(listed), &snapshot["truncated"]),
        (expected, &json!(false))
    );
    let (url, first) = (
        snapshot["url"].as_str().unwrap(),
        elements[0]["ref"].as_str().unwrap(),
    );
    let head = format!("url: {url}\ntitle: Form\n[{first}] heading \"Sign \\\"in\\\"\"\n");
    assert!(
        snapshot["text"].as_str().unwrap().starts_with(&head),
        "{snapshot}"
    );

    let few = rig
        .control_ok("tab.snapshot", &tab, json!({"maxElements": 2}))
        .await;
    assert_eq!(
        (few["elements"].as_array().unwrap().len(), &few["truncated"]),
        (2, &json!(true))
    );
    let short = rig
        .control_ok("tab.snapshot", &tab, json!({"maxChars": 256}))
        .await;
    assert!(short["text"].as_str().unwrap().len() <= 256 && short["truncated"] == true);
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn refs_click_and_type_and_keys_submit() {
    let rig = Rig::showing(
        "<form action=/sent><input name=mail type=email aria-label=Mail value=a@b>
         <input name=ok type=checkbox aria-label=Agree><input name=q aria-label=Query value=old></form>
         <script>onkeydown = (event) => { if (event.key === 'Enter') document.forms[0].submit() }</script>",
    )
    .await;
    let tab = rig.tab().await;
    rig.control_ok(
        "tab.type",
        &tab,
        json!({"ref": ref_of(&rig, &tab, "Mail").await, "text": ".c"}),
    )
    .await;
    let typed = rig
        .control(
            "tab.type",
            &tab,
            json!({"ref": ref_of(&rig, &tab, "Agree").await, "text": "x"}),
        )
        .await;
    ended(&typed, Outcome::Refused, "UNSUPPORTED");
    rig.control_ok(
        "tab.click",
        &tab,
        json!({"ref": ref_of(&rig, &tab, "Agree").await}),
    )
    .await;
    for key in ["Tab", "End", "Control+a", "Backspace", "Shift+n", "Enter"] {
        rig.control_ok("page.press", &tab, json!({"key": key}))
            .await;
    }
    rig.site.asked_for("/sent?mail=a%40b.c&ok=on&q=N").await;
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_ref_dies_with_any_change() {
    let rig = Rig::showing("<button id=go onclick=\"fetch('/pressed')\">Go</button>").await;
    let tab = rig.tab().await;
    let stale = async |reference: Value| {
        let report = rig
            .control("tab.click", &tab, json!({"ref": reference}))
            .await;
        ended(&report, Outcome::Refused, "STALE_REFERENCE");
        assert_eq!(value(&report)["error"]["mayHaveCompleted"], false);
    };
    for (method, params) in [
        ("tab.snapshot", json!({})),
        ("page.scroll", json!({"deltaY": 1})),
        ("tab.reload", json!({})),
    ] {
        let reference = ref_of(&rig, &tab, "Go").await;
        rig.control_ok(method, &tab, params).await;
        stale(reference).await;
    }
    let other = rig
        .control_ok("tabs.new", NO_TAB, json!({"url": rig.site.url("/other")}))
        .await["id"]
        .take();
    stale(
        ref_of(&rig, &tab, "Go")
            .await
            .as_str()
            .map(|text| format!("{text}0"))
            .into(),
    )
    .await;
    let elsewhere = rig
        .control(
            "tab.click",
            &other,
            json!({"ref": ref_of(&rig, &tab, "Go").await}),
        )
        .await;
    ended(&elsewhere, Outcome::Refused, "STALE_REFERENCE");
    // The page makes these changes itself, between jobs, once the site tells it to.
    for (round, change) in ["location.hash = 'x'", "document.body.append(go)"]
        .into_iter()
        .enumerate()
    {
        let script = format!(
            "(async () => {{ while (await (await fetch('/page/{}')).text() !== '<!doctype html>now');
               {change}; fetch('/changed/{round}') }})(), 0",
            round + 1
        );
        rig.ok("evaluate", json!({"expression": script, "tabId": tab}))
            .await;
        let reference = ref_of(&rig, &tab, "Go").await;
        rig.site.page("now");
        rig.site.asked_for(&format!("/changed/{round}")).await;
        stale(reference).await;
    }
    assert!(!rig.site.requests().contains(&"/pressed".to_owned()));
}

pub async fn scroll_and_capture_behind_another_tab(rig: &Rig) {
    let tab = rig.show(RED_OVER_BLUE).await["tabId"].take();
    rig.control_ok("tabs.new", NO_TAB, json!({})).await;
    rig.control_ok("page.scroll", &tab, json!({"deltaY": 1400}))
        .await;
    assert_eq!(
        rig.ok("evaluate", json!({"expression": "scrollY", "tabId": tab}))
            .await["result"],
        1400
    );
    // Later ones are harder for Chromium, as the tab has drawn nothing new.
    for _ in 0..4 {
        rig.control_ok("tab.screenshot", &tab, json!({})).await;
    }
    let report = rig.control("tab.screenshot", &tab, json!({})).await;
    assert_eq!(
        value(&report),
        json!({"version": 1, "ok": true, "value": {"type": "image", "mimeType": "image/png"}})
    );
    assert_eq!(report.attachment.as_ref().unwrap().pointer, "/value/data");
    assert_eq!(
        looks(rig, &report).await.as_array().unwrap()[2..],
        ["red", "blue"]
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_tab_in_the_background_scrolls_and_is_captured() {
    scroll_and_capture_behind_another_tab(&Rig::start().await).await;
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn errors_keep_to_the_envelope_and_hold_no_page_data() {
    let rig =
        Rig::showing("<button>Buy</button><div style=position:fixed;inset:0>Private</div>").await;
    let tab = rig.tab().await;
    let capabilities = rig.control_ok("capabilities", NO_TAB, json!({})).await;
    assert_eq!(capabilities["methods"].as_array().unwrap().len(), 33);
    assert!(
        rig.control_ok("documentation", NO_TAB, json!({}))
            .await
            .as_str()
            .unwrap()
            .contains("tab.snapshot")
    );
    for (method, params) in [
        ("tab.screenshot", json!({"quality": 5})),
        ("page.press", json!({"key": "Any"})),
    ] {
        ended(
            &rig.control(method, &tab, params).await,
            Outcome::Refused,
            "UNSUPPORTED",
        );
    }

    let covered = rig
        .control(
            "tab.click",
            &tab,
            json!({"ref": ref_of(&rig, &tab, "Buy").await}),
        )
        .await;
    assert!(ended(&covered, Outcome::Failed, "COMMAND_FAILED").contains("Private"));
    assert!(!covered.value.contains("Private"));

    let slow = rig
        .control(
            "tab.goto",
            &tab,
            json!({"url": rig.site.url("/hang"), "timeoutMs": 2000}),
        )
        .await;
    ended(&slow, Outcome::TimedOut, "CANCELLED");
    let error = json!({"code": "CANCELLED", "message": value(&slow)["error"]["message"], "mayHaveCompleted": true});
    assert_eq!(
        value(&slow),
        json!({"version": 1, "ok": false, "error": error})
    );
}
