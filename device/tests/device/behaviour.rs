//! A page behaves as in a person's browser, and a gesture has no effect but the one asked for.

use serde_json::{Value, json};

use crate::rig::Rig;

fn swipe(from: [u32; 2], to: [u32; 2], duration_ms: u32) -> Value {
    json!({"from": {"x": from[0], "y": from[1]}, "to": {"x": to[0], "y": to[1]}, "durationMs": duration_ms})
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_device_has_a_mouse_whose_right_button_opens_menus() {
    let rig = Rig::showing(
        "<style>#more { display: none } @media (hover: hover) and (pointer: fine) { #more { display: block } }</style>
         <button id=more oncontextmenu='list.hidden = false; return false'>More</button>
         <div id=list hidden style=position:fixed;inset:0></div>",
    )
    .await;
    let right = json!({"locator": [{"kind": "css", "value": "#more"}], "button": "right"});
    rig.control_ok("locator.click", &json!("active"), right)
        .await;
    assert_eq!(rig.eval("list.hidden").await, false);
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_link_to_a_new_tab_is_named_and_the_first_tab_goes_on_as_before() {
    let rig =
        Rig::showing("<a href=/help target=_blank>Help</a><div style=height:5000px></div>").await;
    let opened = rig.ok("click", json!({"selector": "Help"})).await["newTabs"].take();
    assert_eq!(
        opened,
        json!([{"id": rig.tabs().await[1]["id"], "url": rig.site.url("/help")}])
    );
    // Chromium draws one frame a second in a tab that it has put behind another, so these would
    // take too long.
    rig.ok("swipe", swipe([300, 500], [300, 100], 100)).await;
    assert_ne!(rig.eval("scrollY").await, 0);
    let frames =
        "(async () => { for (let n = 0; n < 30; n++) await new Promise(requestAnimationFrame) })()";
    for tab in [&opened[0]["id"], &json!("active"), &opened[0]["id"]] {
        let reply = rig
            .ok("evaluate", json!({"expression": frames, "tabId": tab}))
            .await;
        assert_eq!(reply.get("newTabs"), None);
    }
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn scrolling_moves_the_part_of_the_page_that_scrolls() {
    let rig = Rig::start().await;
    let tall = "<div style=height:5000px></div>";
    let shell = "<body style='margin:0;overflow:hidden;height:100vh;display:flex'>";
    let side = format!("<nav style=overflow:auto;width:100px>{tall}</nav>");
    let frame = rig.elsewhere(tall);
    for (html, within) in [
        (
            format!("{shell}{side}<main style=overflow:auto;flex:1>{tall}</main>"),
            "body > main",
        ),
        (
            format!("{shell}{side}<iframe style=flex:1 src={frame}></iframe>"),
            "body > iframe >>> html",
        ),
        (
            format!("{tall}<dialog id=ask>{tall}</dialog><script>ask.showModal()</script>"),
            "#ask",
        ),
    ] {
        rig.show(&html).await;
        let moved = rig.ok("scroll", json!({"deltaY": 300})).await;
        assert_eq!(
            [&moved["scrollY"], &moved["within"]],
            [&json!(300), &json!(within)]
        );
        let bottom = rig.ok("scroll-to-bottom", json!({})).await;
        assert!(
            bottom["scrollY"].as_u64() > Some(4000) && bottom["scrollY"] == bottom["maxScrollY"],
            "{bottom}"
        );
        assert_eq!(rig.ok("scroll", json!({"deltaY": 1})).await["moved"], false);
    }
    assert_eq!(
        rig.eval("[scrollY, ask.scrollTop > 4000]").await,
        json!([0, true])
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_swipe_neither_clicks_nor_goes_back_and_says_when_it_cannot_drag() {
    let rig = Rig::showing("<title>Before</title>").await;
    let shown = rig
        .show(
            "<body style=margin:0><div draggable=true style=height:100px>Card</div>
             <button style=width:100%;height:300px onclick='window.hit = 1' oncontextmenu='window.hit = 2'>Buy</button>",
        )
        .await;
    rig.fails("swipe", swipe([20, 20], [400, 60], 100), "WEBVIEW_ERROR")
        .await;
    for (to, duration_ms) in [
        ([23, 200], 50),
        ([30, 200], 1500),
        ([1200, 200], 200),
        ([20, 700], 200),
    ] {
        rig.ok("swipe", swipe([20, 200], to, duration_ms)).await;
    }
    rig.control_ok(
        "page.scroll",
        &json!("active"),
        json!({"deltaX": -5000, "deltaY": 0}),
    )
    .await;
    let after = rig
        .ok("evaluate", json!({"expression": "window.hit ?? 0"}))
        .await;
    assert_eq!(
        [&after["result"], &after["document"]],
        [&json!(0), &shown["document"]]
    );
    rig.ok("click", json!({"selector": "Buy"})).await;
    assert_eq!(rig.eval("hit").await, 1);
}
