//! `click` and `fill`.

use drover_proto::v1::Outcome;
use serde_json::json;

use crate::rig::{Rig, ended, value};

const LOG_CLICKS: &str = "<script>const clicks = [];
    addEventListener('click', (event) => clicks.push(`${event.target.id} ${event.isTrusted}`), true)</script>";

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn click_finds_its_element_by_selector_or_text_and_is_trusted() {
    let rig = Rig::showing(&format!(
        "{LOG_CLICKS}<p id=prose>Save often</p><button id=draft>Save draft</button><button id=save>Save</button>
         <menu id=tag>x</menu><button id=word>Menu</button>
         <input id=send type=button value='Send \"it\"'><button id=off disabled>Off</button><b id=none hidden>x</b>
         <div style='height:4000px'></div><button id=far>Far</button>
         <script>Element.prototype.getClientRects = Document.prototype.querySelectorAll = null</script>"
    ))
    .await;
    for selector in ["Menu", "SAVE", "ave", "send \"it\"", "#far"] {
        rig.ok(
            "click",
            json!({"selector": selector, "partial": selector == "ave", "nth": 0}),
        )
        .await;
    }
    for (selector, code) in [
        ("#no", "ELEMENT_NOT_FOUND"),
        ("#none", "ELEMENT_NOT_VISIBLE"),
        ("#off", "ELEMENT_DISABLED"),
    ] {
        ended(
            &rig.call("click", json!({"selector": selector, "timeout": 0}))
                .await,
            Outcome::Failed,
            code,
        );
    }
    rig.eval("setTimeout(() => off.disabled = false, 200)")
        .await;
    let reply = rig
        .ok("click", json!({"selector": "#off", "timeout": 30_000}))
        .await;
    let element = json!({"tag": "button", "role": "button", "name": "Off", "selector": "#off", "text": "Off"});
    assert_eq!(reply["element"], element);
    assert_eq!(
        rig.eval("clicks").await,
        json!([
            "word true",
            "save true",
            "draft true",
            "send true",
            "far true",
            "off true"
        ])
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_cover_is_named_and_gets_no_click() {
    let rig = Rig::start().await;
    let covers = [
        (
            "",
            "<div id=cover style='position:fixed;inset:0;background:grey'>We use cookies</div>",
        ),
        (
            "",
            "<div id=cover style='position:fixed;inset:0;opacity:0'></div>",
        ),
        (
            "",
            "<iframe id=cover style='position:fixed;inset:0;width:100%;height:100%'></iframe>",
        ),
        (
            "",
            "<dialog id=cover>Sure?</dialog><script>cover.showModal()</script>",
        ),
        (
            "onmouseover='cover.hidden=false'",
            "<div id=cover hidden style='position:fixed;inset:0'></div>",
        ),
    ];
    for (handler, cover) in covers {
        rig.show(&format!(
            "{LOG_CLICKS}<button id=buy {handler}>Buy</button>{cover}"
        ))
        .await;
        let report = rig
            .call("click", json!({"selector": "#buy", "timeout": 100}))
            .await;
        assert!(
            ended(&report, Outcome::Failed, "ELEMENT_NOT_VISIBLE").contains("#cover"),
            "{cover}"
        );
        assert_eq!(
            value(&report)["error"]["diagnostics"]["coveredBy"]["selector"],
            "#cover"
        );
        assert_eq!(rig.eval("clicks").await, json!([]), "{cover}");
    }
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_cover_that_flickers_never_gets_the_click() {
    let rig = Rig::showing(&format!(
        "{LOG_CLICKS}<button id=buy>Buy</button><div id=cover style='position:fixed;inset:0'></div>
         <script>setInterval(() => cover.hidden = Math.random() < 0.7, 1)</script>"
    ))
    .await;
    let mut landed = Vec::new();
    for _ in 0..25 {
        if rig
            .call("click", json!({"selector": "#buy"}))
            .await
            .outcome()
            == Outcome::Succeeded
        {
            landed.push("buy true");
        }
    }
    assert!(!landed.is_empty());
    assert_eq!(rig.eval("clicks").await, json!(landed));
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_menu_that_opens_at_the_press_is_a_click_that_worked() {
    let rig = Rig::showing(
        "<button id=more onmousedown='list.hidden = false'>More</button><div id=list hidden \
         style='position:fixed;inset:0'></div>",
    )
    .await;
    assert_eq!(
        rig.call("click", json!({"selector": "#more"}))
            .await
            .outcome(),
        Outcome::Succeeded
    );
    assert_eq!(rig.eval("list.hidden").await, json!(false));
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn fill_reaches_a_framework_that_keeps_its_own_copy() {
    // Like React, this ignores an input event unless the value changed behind its setter's back.
    let rig = Rig::showing(
        "<form><input id=user value=old><input id=day type=date><input id=city value=old><button>Send</button></form>
         <script>const state = {};
         const native = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value');
         for (const field of [user, day]) {
           let seen = field.value;
           Object.defineProperty(field, 'value', {get: native.get, set(text) { native.set.call(field, seen = text) }});
           field.oninput = () => { if (field.value !== seen) state[field.id] = seen = field.value };
         }
         city.onchange = (event) => { if (event.isTrusted) state.city = city.value };
         onsubmit = (event) => { event.preventDefault(); location = '/sent?' + new URLSearchParams(state) }</script>",
    )
    .await;
    for (selector, text) in [
        ("#user", "'); é"),
        ("#day", "2030-01-31"),
        ("#city", "Oslo"),
    ] {
        assert_eq!(
            rig.ok("fill", json!({"selector": selector, "value": text}))
                .await["value"],
            text
        );
    }
    rig.ok("click", json!({"selector": "Send"})).await;
    rig.site
        .asked_for("/sent?user=%27%29%3B+%C3%A9&day=2030-01-31&city=Oslo")
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn fill_replaces_clears_and_types_and_refuses_what_is_no_text_field() {
    let rig = Rig::showing(
        "<input id=short maxlength=3 value=x><textarea id=area>old</textarea><div id=rich contenteditable>old</div>
         <input id=count type=number value=1><input id=box type=checkbox><input id=fixed readonly>
         <script>const keys = []; onkeydown = (event) => keys.push(event.isTrusted && event.code)</script>",
    )
    .await;
    assert_eq!(
        rig.ok("fill", json!({"selector": "#short", "value": "abcdef"}))
            .await["value"],
        "abc"
    );
    rig.ok("fill", json!({"selector": "#short", "value": ""}))
        .await;
    rig.ok("fill", json!({"selector": "#rich", "value": "new"}))
        .await;
    rig.ok(
        "fill",
        json!({"selector": "#area", "value": "A.\n1😀", "mode": "typing", "delay": 0}),
    )
    .await;
    for (selector, code) in [
        ("#count", "INVALID_PARAMS"),
        ("#box", "INVALID_PARAMS"),
        ("#fixed", "ELEMENT_DISABLED"),
    ] {
        ended(
            &rig.call(
                "fill",
                json!({"selector": selector, "value": "x", "timeout": 0}),
            )
            .await,
            Outcome::Failed,
            code,
        );
    }
    let state = rig
        .eval("[short.value, rich.innerText, area.value, count.value, keys]")
        .await;
    assert_eq!(
        state,
        json!(["", "new", "A.\n1😀", "1", ["KeyA", "Period", "Digit1", ""]])
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_click_that_leaves_the_page_succeeds_however_slow_the_next_is() {
    let rig = Rig::showing("<a href=/next>Next</a>").await;
    let reply = rig.ok("click", json!({"selector": "a"})).await;
    assert_eq!(
        rig.ok("get-page-text", json!({"document": reply["document"]}))
            .await["title"],
        "Other"
    );

    rig.show("<a href=/hang>Slow</a>").await;
    rig.ok("click", json!({"selector": "a"})).await;
    rig.site.asked_for("/hang").await;
    assert_eq!(rig.show("<title>Free</title>").await["title"], "Free");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_click_that_was_not_seen_to_arrive_is_uncertain() {
    let rig = Rig::showing(
        "<iframe id=plain></iframe><div id=host style=width:fit-content></div>
         <script>host.attachShadow({mode: 'closed'}).innerHTML = '<iframe></iframe>'</script>",
    )
    .await;
    rig.ok("click", json!({"selector": "#plain"})).await;
    ended(
        &rig.call("click", json!({"selector": "#host"})).await,
        Outcome::Uncertain,
        "WEBVIEW_ERROR",
    );
}
