//! `evaluate`, `get-page-text` and `screenshot`.

use drover_proto::{
    limits::MAX_RESULT_BYTES,
    v1::{Outcome, Report},
};
use serde_json::{Value, json};

use crate::rig::{Rig, ended, succeeded};

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn evaluate_gives_json_or_says_why_not() {
    let rig = Rig::showing("<script>const own = {a: [1, null]}</script>").await;
    let values = [
        ("Promise.resolve(own)", json!({"a": [1, null]})),
        ("undefined", json!(null)),
        ("NaN", json!({"$type": "number", "value": "NaN"})),
        (
            "new Date(0)",
            json!({"$type": "Date", "value": "1970-01-01T00:00:00.000Z"}),
        ),
        (
            "new Map([['a', new Set([1n])]])",
            json!({"$type": "Map", "value": [["a", {"$type": "Set", "value": [{"$type": "bigint", "value": "1"}]}]]}),
        ),
        (
            "({a: undefined, b: [undefined, -Infinity, /x/g]})",
            json!({"b": [{"$type": "undefined"}, {"$type": "number", "value": "-Infinity"}, {"$type": "RegExp", "value": "/x/g"}]}),
        ),
        (
            "document.createElement('hr')",
            json!({"$type": "HTMLHRElement", "value": "<hr>"}),
        ),
        (
            "{ const loop = {}; loop.self = loop; [loop, window] }",
            json!([{"self": {"$type": "circular"}}, {"$type": "Window"}]),
        ),
        (
            "Symbol('s')",
            json!({"$type": "symbol", "value": "Symbol(s)"}),
        ),
        (
            "new Uint8Array([7])",
            json!({"$type": "Uint8Array", "value": [7]}),
        ),
        ("2n ** 64n", json!("18446744073709551616")),
        ("'😀'.slice(0, 1)", json!("\u{fffd}")),
        ("typeof takeSnapshot", json!("undefined")),
    ];
    for (expression, expected) in values {
        assert_eq!(rig.eval(expression).await, expected, "{expression}");
    }
    assert_eq!(
        rig.eval("new TypeError('Bad')").await["value"]["message"],
        "Bad"
    );
    assert_eq!(
        rig.eval("new DOMRect(1, 2, 3, 4)").await["value"]["right"],
        4
    );
    assert_eq!(
        rig.eval("document.createElement('input').validity").await["value"]["valid"],
        true
    );
    assert_eq!(
        rig.ok("evaluate", json!({"expression": "undefined"})).await["type"],
        "undefined"
    );
    let unreadable = "({get a() { throw 'no way' }})";
    for (expression, says) in [
        ("missing()", "missing is not"),
        ("Promise.reject('no')", "no"),
        (unreadable, "no way"),
    ] {
        let report = rig
            .call("evaluate", json!({"expression": expression}))
            .await;
        assert!(
            ended(&report, Outcome::Failed, "EVAL_ERROR").contains(says),
            "{expression}"
        );
    }
    let huge = json!({"expression": format!("'a'.repeat({MAX_RESULT_BYTES})"), "timeout": 50_000});
    ended(
        &rig.call("evaluate", huge).await,
        Outcome::Failed,
        "RESULT_TOO_LARGE",
    );
    let leaves = json!({"expression": "new Promise(() => location = '/next')"});
    ended(
        &rig.call("evaluate", leaves).await,
        Outcome::Uncertain,
        "STALE_DOCUMENT",
    );
    assert_eq!(rig.eval("location.pathname").await, "/next");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn page_text_comes_in_three_forms() {
    let rig = Rig::showing(
        "<html lang=en><title>Post</title><meta name=author content=Ann><nav>Menu</nav><h1>Sheep</h1>
         <p>They <b>graze</b> <a href=/hill>here</a>.</p><p hidden>Secret</p><ol><li>Ewe<li>Ram</ol>",
    )
    .await;
    let readable = rig.ok("get-page-text", json!({})).await;
    assert_eq!(readable["content"], "Sheep\n\nThey graze here.\n\nEwe\nRam");
    let about = ["title", "byline", "language", "wordCount"].map(|key| readable[key].clone());
    assert_eq!(json!(about), json!(["Post", "Ann", "en", 6]));
    let content = async |params| rig.ok("get-page-text", params).await["content"].take();
    assert_eq!(
        content(json!({"mode": "full"})).await,
        "Menu\nSheep\n\nThey graze here.\n\nEwe\nRam"
    );
    let markdown = format!(
        "# Sheep\n\nThey **graze** [here]({}).\n\n1. Ewe\n2. Ram",
        rig.site.url("/hill")
    );
    assert_eq!(content(json!({"mode": "markdown"})).await, markdown);
    assert_eq!(content(json!({"selector": "nav"})).await, "Menu");
    ended(
        &rig.call("get-page-text", json!({"selector": "#no"})).await,
        Outcome::Failed,
        "ELEMENT_NOT_FOUND",
    );
}

/// The picture's size, and whether it is red or blue near its top and its bottom, as the browser
/// decodes it.
pub async fn looks(rig: &Rig, report: &Report) -> Value {
    let picture = report.attachment.as_ref().unwrap();
    let source = format!(
        "data:{};base64,{}",
        picture.media_type,
        data_encoding::BASE64.encode(&picture.data)
    );
    rig.eval(&format!(
        "fetch('{source}').then((reply) => reply.blob()).then(createImageBitmap).then((image) => {{
           const canvas = new OffscreenCanvas(image.width, image.height).getContext('2d');
           canvas.drawImage(image, 0, 0);
           const colour = (y) => {{
             const [red, , blue] = canvas.getImageData(5, y, 1, 1).data;
             return red - blue > 200 ? 'red' : blue - red > 200 ? 'blue' : 'other';
           }};
           return [image.width, image.height, colour(5), colour(image.height - 5)];
         }})"
    ))
    .await
}

pub const RED_OVER_BLUE: &str = "<body style=margin:0><div \
                                 style=height:1500px;background:red></div><div \
                                 style=height:1500px;background:blue></div>";

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_screenshot_shows_the_viewport_or_the_whole_page() {
    let rig = Rig::showing(RED_OVER_BLUE).await;
    let view = rig
        .eval("scrollTo(0, 1600), [innerWidth, innerHeight]")
        .await;

    let plain = rig.call("screenshot", json!({})).await;
    assert_eq!(
        (
            succeeded(&plain).get("image"),
            plain.attachment.as_ref().unwrap().pointer.as_str()
        ),
        (None, "/image")
    );
    assert_eq!(
        looks(&rig, &plain).await,
        json!([view[0], view[1], "blue", "blue"])
    );

    let whole = rig.call("screenshot", json!({"fullPage": true})).await;
    assert_eq!(succeeded(&whole)["contentHeight"], 3000);
    assert_eq!(
        looks(&rig, &whole).await,
        json!([view[0], 3000, "red", "blue"])
    );

    let small = rig
        .call("screenshot", json!({"format": "jpeg", "maxWidth": 320}))
        .await;
    assert_eq!(
        looks(&rig, &small).await,
        json!([320, succeeded(&small)["height"], "blue", "blue"])
    );
    assert!(small.attachment.unwrap().data.starts_with(b"\xff\xd8"));

    rig.show("<div style=height:900000px></div>").await;
    let endless = rig.call("screenshot", json!({"fullPage": true})).await;
    assert!(ended(&endless, Outcome::Failed, "SCREENSHOT_FAILED").contains("maxWidth"));
}
