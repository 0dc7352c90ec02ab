//! Dialogs hold a page, never the device.

use drover_proto::v1::Outcome;
use serde_json::json;

use crate::rig::{Rig, ended, value};

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn an_alert_while_loading_is_reported_and_can_be_answered() {
    let rig = Rig::start().await;
    let dialog = json!({"type": "alert", "message": "Hello", "defaultValue": ""});
    assert_eq!(
        rig.show("<script>alert('Hello')</script><p>After</p>")
            .await["dialog"],
        dialog
    );

    let screenshot = rig.call("screenshot", json!({})).await;
    assert!(ended(&screenshot, Outcome::Refused, "DIALOG_OPEN").contains("Hello"));
    assert_eq!(value(&screenshot)["dialog"], dialog);
    assert_eq!(rig.ok("get-dialog", json!({})).await["dialog"], dialog);
    assert_eq!(rig.tabs().await.len(), 1);

    assert_eq!(
        rig.ok("handle-dialog", json!({})).await["dialogType"],
        "alert"
    );
    rig.ok("click", json!({"selector": "After"})).await;
    assert_eq!(rig.ok("get-dialog", json!({})).await["showing"], false);
    ended(
        &rig.call("handle-dialog", json!({})).await,
        Outcome::Failed,
        "NO_DIALOG",
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn the_page_gets_the_answer_that_was_given() {
    let rig = Rig::showing(
        "<script>const answers = []</script><button id=sure onclick=\"answers.push(confirm('Sure?'))\">a</button>
         <button id=ask onclick=\"answers.push(prompt('Name?', 'Ann'))\">b</button>",
    )
    .await;
    let rounds = [
        ("#sure", json!({"action": "dismiss"})),
        ("#sure", json!({})),
        ("#ask", json!({})),
        ("#ask", json!({"promptText": "Bo"})),
    ];
    for (selector, answer) in rounds {
        assert!(rig.ok("click", json!({"selector": selector})).await["dialog"].is_object());
        rig.ok("handle-dialog", answer).await;
    }
    let paused = rig
        .call(
            "evaluate",
            json!({"expression": "answers.push(confirm('More?'))"}),
        )
        .await;
    ended(&paused, Outcome::Uncertain, "DIALOG_OPEN");
    rig.ok("handle-dialog", json!({})).await;
    assert_eq!(
        rig.eval("answers").await,
        json!([false, true, "Ann", "Bo", true])
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn navigating_gets_past_a_page_that_will_not_let_go() {
    let rig = Rig::showing(
        "<button>Edit</button><script>onbeforeunload = (e) => e.preventDefault()</script>",
    )
    .await;
    rig.ok("click", json!({"selector": "button"})).await;
    assert_eq!(
        rig.show("<script>for (;;) alert('Stay')</script>").await["dialog"]["message"],
        "Stay"
    );
    let reply = rig.show("<title>Free</title>").await;
    assert_eq!(
        (&reply["title"], reply.get("dialog")),
        (&json!("Free"), None)
    );
}
