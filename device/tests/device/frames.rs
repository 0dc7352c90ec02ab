//! Frames, of the page's own site and of others, and the locators that reach into them.

use drover_proto::v1::Outcome;
use serde_json::{Value, json};

use crate::rig::{Rig, column, ended};

const INNER: &str = "<div style='height:900px'></div><input id=card><button \
                     onclick='document.title = `${card.value} ${event.isTrusted}`'>Pay</button>";

/// `localhost` and `127.0.0.1` are different sites, so each frame has another process than the one
/// around it.
async fn nested() -> Rig {
    let rig = Rig::start().await;
    let middle = rig.site.page(&format!(
        "<p>Middle</p><iframe id=pay style='border:9px solid' src={}></iframe>",
        rig.site.page(INNER)
    ));
    let middle = middle.replace("127.0.0.1", "localhost");
    rig.show(&format!(
        "<iframe srcdoc='<b>Near</b>'></iframe><div style='height:2000px'></div><iframe id=shop \
         width=500 height=400 src={middle}></iframe>"
    ))
    .await;
    rig
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn methods_work_in_the_frame_that_was_switched_to_until_the_page_changes() {
    let rig = nested().await;
    assert_eq!(
        column(
            &rig.ok("get-iframes", json!({})).await["iframes"],
            "crossOrigin"
        ),
        json!([false, true])
    );
    assert_eq!(
        rig.ok("switch-to-iframe", json!({"iframeId": 1})).await["context"],
        "iframe:1"
    );
    assert_eq!(
        rig.ok("get-page-text", json!({})).await["content"],
        "Middle\n\nPay"
    );
    rig.ok("switch-to-iframe", json!({"selector": "#pay"}))
        .await;
    rig.ok("fill", json!({"selector": "#card", "value": "4242"}))
        .await;
    rig.ok("click", json!({"selector": "Pay", "timeout": 20_000}))
        .await;
    assert_eq!(
        rig.eval("console.log('from the frame'), document.title")
            .await,
        "4242 true"
    );
    assert_eq!(
        rig.ok("get-console-messages", json!({"level": "log"}))
            .await["messages"][0]["text"],
        "from the frame"
    );
    assert_eq!(
        rig.ok("get-iframe-context", json!({})).await["iframe"]["selector"],
        "#pay"
    );

    rig.ok("switch-to-main", json!({})).await;
    ended(
        &rig.call("switch-to-iframe", json!({"selector": "div"}))
            .await,
        Outcome::Failed,
        "INVALID_PARAMS",
    );
    rig.ok("switch-to-iframe", json!({"iframeId": 0})).await;
    rig.eval("top.setTimeout(() => frameElement.remove())")
        .await;
    let gone = rig.call("wait-for-element", json!({"selector": "i"})).await;
    assert!(ended(&gone, Outcome::Failed, "ELEMENT_NOT_FOUND").contains("switch-to-main"));
    rig.show("<p>Next").await;
    assert_eq!(
        rig.ok("get-iframe-context", json!({})).await["context"],
        "main"
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_locator_reaches_through_frames_and_a_cover_over_one_gets_no_click() {
    let (rig, tab) = (nested().await, json!("active"));
    let inside = |step: Value| json!([{"kind": "frame", "value": "#shop"}, {"kind": "frame", "value": "#pay"}, step]);
    let pay = inside(json!({"kind": "role", "role": "button", "name": "pay"}));
    rig.control_ok(
        "locator.fill",
        &tab,
        json!({"locator": inside(json!({"kind": "css", "value": "input"})), "value": "1"}),
    )
    .await;
    rig.control_ok("locator.click", &tab, json!({"locator": pay}))
        .await;
    let title = json!({"locator": inside(json!({"kind": "css", "value": "title"}))});
    assert_eq!(
        rig.control_ok("locator.textContent", &tab, title).await,
        "1 true"
    );

    rig.eval(
        "document.body.insertAdjacentHTML('beforeend', '<div id=cover \
         style=position:fixed;inset:0 onclick=window.hit=1></div>')",
    )
    .await;
    let covered = rig
        .control(
            "locator.click",
            &tab,
            json!({"locator": pay, "timeoutMs": 200}),
        )
        .await;
    assert!(ended(&covered, Outcome::Failed, "COMMAND_FAILED").contains("#cover"));
    assert_eq!(rig.eval("window.hit").await, Value::Null);
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn every_locator_method_and_kind_of_step_works() {
    let rig = Rig::showing(
        "<label>Name <input id=who placeholder='Your name'></label><input id=box type=checkbox aria-label=Agree>
         <select id=pick multiple data-testid=pick><option value=a>A<option value=b>B<option value=c>C</select>
         <ul><li>Tea <button>Add</button><li>Rum <button id=rum>Add</button><li hidden>Gin <button disabled>Add</button></ul>
         <script>const log = []; who.onkeyup = (event) => event.key === 'Enter' && log.push(who.value);
         for (const type of ['dblclick', 'auxclick']) rum.addEventListener(type, (event) => log.push([type, event.button, event.shiftKey]))</script>",
    )
    .await;
    let run = async |method: &str, locator: &Value, mut params: Value| {
        params["locator"] = locator.clone();
        rig.control_ok(&format!("locator.{method}"), &json!("active"), params)
            .await
    };
    let step = |kind: &str, value: Value| json!([{"kind": kind, "value": value}]);
    let add = json!({"kind": "role", "role": "button", "name": "Add", "exact": true});
    let rum = json!([{"kind": "role", "role": "listitem"}, {"kind": "filter", "hasText": {"source": "^r", "flags": "i"}}, add]);
    let (name, agree, gin) = (
        step("label", json!("name")),
        step("label", json!("Agree")),
        step("text", json!("gin")),
    );
    run("fill", &name, json!({"value": "A"})).await;
    run(
        "type",
        &step("placeholder", json!("your")),
        json!({"text": "da"}),
    )
    .await;
    run("press", &name, json!({"key": "Enter"})).await;
    run("dblclick", &rum, json!({"modifiers": ["Shift"]})).await;
    run("click", &rum, json!({"button": "middle"})).await;
    assert_eq!(
        rig.eval("log").await,
        json!(["Ada", ["dblclick", 0, true], ["auxclick", 1, false]])
    );
    for (method, ticked) in [("check", true), ("uncheck", false)] {
        run(method, &agree, json!({})).await;
        assert_eq!(rig.eval("box.checked").await, ticked);
    }
    let chosen = run(
        "selectOption",
        &step("testId", json!("pick")),
        json!({"value": [{"label": "A"}, {"index": 2}]}),
    )
    .await;
    assert_eq!(
        [
            chosen,
            rig.eval("[...pick.selectedOptions].map((option) => option.value)")
                .await
        ],
        [json!(["a", "c"]), json!(["a", "c"])]
    );

    let last = json!([{"kind": "css", "value": "button"}, {"kind": "nth", "index": -1}]);
    assert_eq!(
        [
            run("count", &json!([add]), json!({})).await,
            run("count", &step("css", json!("button")), json!({})).await
        ],
        [2, 3]
    );
    assert_eq!(
        [
            run("isVisible", &gin, json!({})).await,
            run("isEnabled", &last, json!({})).await
        ],
        [false, false]
    );
    assert_eq!(
        run("innerText", &step("text", json!("tea")), json!({})).await,
        "Tea Add"
    );
    assert_eq!(
        run("getAttribute", &rum, json!({"name": "id"})).await,
        "rum"
    );
    rig.eval("setTimeout(() => document.querySelector('li[hidden]').hidden = false, 200)")
        .await;
    run("waitFor", &gin, json!({})).await;
    assert_eq!(run("isVisible", &gin, json!({})).await, true);
    let several = rig
        .control("locator.click", &json!("active"), json!({"locator": [add]}))
        .await;
    assert!(ended(&several, Outcome::Failed, "COMMAND_FAILED").contains("matches 3 elements"));
}
