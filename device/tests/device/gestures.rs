//! Input other than `click` and `fill`, and scrolling.

use drover_proto::v1::Outcome;
use serde_json::json;

use crate::rig::{Rig, ended};

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn fields_of_every_kind_take_their_input_and_the_form_carries_it() {
    let rig = Rig::showing(
        "<form action=/sent><input id=q name=q value=a><select id=size name=size><option value=s>Small<option value=l>Large</select>
         <input id=on type=checkbox name=on hidden><label for=on>On</label><input id=off type=checkbox name=off checked>
         <input id=stuck type=checkbox onclick='return false'><input id=doc type=file name=doc><button>Go</button></form>",
    )
    .await;
    rig.ok("type", json!({"selector": "#q", "text": "bc", "delay": 0}))
        .await;
    rig.ok("type", json!({"text": "d", "delay": 0})).await;
    let chosen = rig
        .ok(
            "select-option",
            json!({"selector": "#size", "value": "Large"}),
        )
        .await;
    assert_eq!(chosen["selected"], json!({"value": "l", "text": "Large"}));
    let absent = json!({"selector": "#size", "value": "xl", "timeout": 0});
    ended(
        &rig.call("select-option", absent).await,
        Outcome::Failed,
        "ELEMENT_NOT_FOUND",
    );
    for (method, selector) in [("check", "#on"), ("check", "#on"), ("uncheck", "#off")] {
        rig.ok(method, json!({"selector": selector})).await;
    }
    ended(
        &rig.call("check", json!({"selector": "#stuck"})).await,
        Outcome::Failed,
        "WEBVIEW_ERROR",
    );
    rig.ok(
        "set-input-files",
        json!({"selector": "#doc", "files": [{"name": "a.csv", "data": "eCx5"}]}),
    )
    .await;
    assert_eq!(
        rig.eval("doc.files[0].text().then((text) => [text, doc.files[0].type])")
            .await,
        json!(["x,y", "text/csv"])
    );

    rig.ok("click", json!({"selector": "#q"})).await;
    rig.ok("press-key", json!({"key": "End"})).await;
    rig.ok(
        "press-key",
        json!({"key": "ArrowLeft", "modifiers": ["Shift"]}),
    )
    .await;
    rig.ok("press-key", json!({"key": "Z"})).await;
    ended(
        &rig.call("press-key", json!({"key": "Levitate"})).await,
        Outcome::Refused,
        "INVALID_PARAMS",
    );
    rig.ok("press-key", json!({"key": "Enter"})).await;
    let arrived = rig.ok("wait-for-navigation", json!({})).await;
    assert_eq!(
        arrived["url"],
        rig.site.url("/sent?q=abcZ&size=l&on=on&doc=a.csv")
    );
    ended(
        &rig.call("wait-for-navigation", json!({"timeout": 100}))
            .await,
        Outcome::TimedOut,
        "TIMEOUT",
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_click_waits_until_its_element_is_still() {
    let rig = Rig::showing(
        "<style>@keyframes slide { to { translate: 200px } } .go { animation: slide 600s linear }</style>
         <button id=b class=go style='width:600px' onclick='window.was = b.className'>Go</button>",
    )
    .await;
    ended(
        &rig.call("click", json!({"selector": "#b", "timeout": 200}))
            .await,
        Outcome::Failed,
        "ELEMENT_NOT_STILL",
    );
    rig.eval("setTimeout(() => b.className = 'resting', 300)")
        .await;
    rig.ok("click", json!({"selector": "#b", "timeout": 30_000}))
        .await;
    assert_eq!(rig.eval("was").await, "resting");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn taps_and_swipes_land_where_they_are_aimed() {
    let rig = Rig::showing(
        "<div id=pad style='position:fixed;inset:0;touch-action:none'></div><script>const log = [];
         addEventListener('click', (event) => log.push([event.clientX, event.clientY, event.isTrusted]));
         for (const type of ['pointerdown', 'pointerup']) {
           addEventListener(type, (event) => event.pointerType === 'touch' && log.push([type, event.clientX]));
         }</script>",
    )
    .await;
    rig.ok("tap", json!({"x": 30, "y": 40, "color": "red"}))
        .await;
    let scale = rig.ok("screenshot", json!({"maxWidth": 320})).await["imageScaleX"]
        .as_f64()
        .unwrap();
    rig.ok("set-tap-calibration", json!({"offsetX": 5, "offsetY": 0}))
        .await;
    assert_eq!(
        rig.ok("get-tap-calibration", json!({})).await["offsetX"],
        5.0
    );
    rig.ok(
        "tap",
        json!({"x": 100.0 * scale, "y": 200.0 * scale, "coordinateSpace": "screenshot"}),
    )
    .await;
    let swipe = json!({"from": {"x": 300, "y": 50}, "to": {"x": 100, "y": 60}, "durationMs": 50, "steps": 4});
    assert_eq!(rig.ok("swipe", swipe).await["direction"], "left");
    assert_eq!(
        rig.eval("log").await,
        json!([
            [30, 40, true],
            [105, 200, true],
            ["pointerdown", 300],
            ["pointerup", 100]
        ])
    );
    ended(
        &rig.call("tap", json!({"x": -50, "y": 1})).await,
        Outcome::Refused,
        "INVALID_PARAMS",
    );

    for (expected, status) in [("#pad", "pass"), ("p", "fail")] {
        let at = json!({"type": "tap", "x": 9, "y": 9, "expectedSelector": expected});
        let asked = json!({"points": [at], "actions": [at], "exportExpression": "log.at(-1)"});
        let report = rig.ok("coordinate-diagnostics", asked).await;
        assert_eq!(
            (&report["classification"]["status"], &report["exportResult"]),
            (&json!(status), &json!([9, 9, true]))
        );
        assert_eq!(report["eventLog"][0]["target"], "#pad");
    }
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn scrolling_is_immediate_and_finds_what_loads_on_the_way() {
    let rig = Rig::showing(
        "<style>html { scroll-behavior: smooth } body { margin: 0 }</style><div style='height:5000px'></div>
         <script>onscroll = () => { if (scrollY > 1000 && !window.late) document.body.insertAdjacentHTML(
           'beforeend', '<p id=late style=margin:0>Late</p><div style=height:5000px></div>') }</script>",
    )
    .await;
    let found = rig
        .ok("scroll2", json!({"selector": "#late", "position": "top"}))
        .await;
    assert_eq!(
        (&found["element"]["visible"], rig.eval("scrollY").await),
        (&json!(true), json!(5000))
    );
    for (method, params, y) in [
        ("scroll-to-y", json!({"y": 70}), 70),
        ("scroll", json!({"deltaY": 30}), 100),
        ("scroll-to-top", json!({}), 0),
    ] {
        assert_eq!(
            (
                rig.ok(method, params).await["scrollY"].take(),
                rig.eval("scrollY").await
            ),
            (json!(y), json!(y))
        );
    }
    rig.ok("scroll-to-bottom", json!({})).await;
    assert_eq!(
        rig.eval("scrollY + innerHeight === document.documentElement.scrollHeight")
            .await,
        true
    );
}
