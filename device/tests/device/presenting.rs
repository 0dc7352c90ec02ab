//! Overlays, annotations, the 3D inspector, and scripts with their films.

use drover_proto::v1::Outcome;
use serde_json::{Value, json};

use crate::rig::{Rig, column, ended, eventually, value};

const FORM: &str = "<meta http-equiv=content-security-policy content=\"style-src 'none'\"><title>Form</title>
    <label>Name <input id=who></label><button onclick='out.textContent = `Hi ${who.value}`'>Greet</button><p id=out></p>";

async fn picture(rig: &Rig) -> Vec<u8> {
    rig.call("screenshot", json!({}))
        .await
        .attachment
        .unwrap()
        .data
        .to_vec()
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn overlays_show_in_pictures_and_leave_the_page_as_it_was() {
    let rig = Rig::showing(FORM).await;
    let plain = picture(&rig).await;
    let pairs = [
        (
            "show-commentary",
            json!({"text": "<b>Look", "durationMs": 0}),
            "hide-commentary",
        ),
        (
            "highlight",
            json!({"selector": "button", "durationMs": 0}),
            "hide-highlight",
        ),
        ("snapshot-3d-enter", json!({}), "snapshot-3d-exit"),
    ];
    for (show, params, hide) in pairs {
        rig.ok(show, params).await;
        assert!(picture(&rig).await != plain, "{show}");
        rig.ok(hide, json!({})).await;
        assert!(picture(&rig).await == plain, "{hide}");
    }
    ended(
        &rig.call("snapshot-3d-zoom", json!({"direction": "in"}))
            .await,
        Outcome::Failed,
        "NOT_ACTIVE",
    );
    rig.ok("snapshot-3d-enter", json!({})).await;
    let layered = picture(&rig).await;
    ended(
        &rig.call("snapshot-3d-enter", json!({})).await,
        Outcome::Failed,
        "ALREADY_ACTIVE",
    );
    ended(
        &rig.call("snapshot-3d-set-mode", json!({"mode": "fly"}))
            .await,
        Outcome::Failed,
        "INVALID_MODE",
    );
    rig.ok("snapshot-3d-set-mode", json!({"mode": "scroll"}))
        .await;
    rig.ok("snapshot-3d-zoom", json!({"delta": 0.5})).await;
    assert!(picture(&rig).await != layered);
    rig.ok("snapshot-3d-reset-view", json!({})).await;
    let status = rig.ok("snapshot-3d-status", json!({})).await;
    assert_eq!(
        (&status["active"], &status["mode"], &status["zoom"]),
        (&json!(true), &json!("scroll"), &json!(0.7))
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn numbers_in_a_screenshot_can_be_used_until_the_page_changes() {
    let rig = Rig::showing(FORM).await;
    let (plain, numbered) = (
        picture(&rig).await,
        rig.call("screenshot-annotated", json!({})).await,
    );
    assert_eq!(
        column(&value(&numbered)["annotations"], "name"),
        json!(["Name", "Greet"])
    );
    assert!(numbered.attachment.unwrap().data != plain && picture(&rig).await == plain);
    rig.ok("fill-annotation", json!({"index": 0, "value": "Ada"}))
        .await;
    rig.ok("click-annotation", json!({"index": 1})).await;
    assert_eq!(
        rig.eval("history.pushState(0, '', '/moved'), out.textContent")
            .await,
        "Hi Ada"
    );
    ended(
        &rig.call("click-annotation", json!({"index": 1})).await,
        Outcome::Failed,
        "ANNOTATION_EXPIRED",
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_script_is_checked_whole_stops_at_a_failure_and_can_be_aborted() {
    let rig = Rig::showing(FORM).await;
    let count = json!({"action": "evaluate", "script": "window.n = (window.n ?? 0) + 1"});
    let miss = json!({"action": "click", "selector": "#no", "timeout": 0});
    ended(
        &rig.call(
            "play-script",
            json!({"actions": [count, {"action": "levitate"}]}),
        )
        .await,
        Outcome::Refused,
        "INVALID_ACTION",
    );
    let stopped = rig
        .call("play-script", json!({"actions": [count, miss, count]}))
        .await;
    assert!(ended(&stopped, Outcome::Failed, "ELEMENT_NOT_FOUND").starts_with("step 1 (click)"));
    let went_on = rig
        .call(
            "play-script",
            json!({"actions": [miss, count], "continueOnError": true}),
        )
        .await;
    ended(&went_on, Outcome::Failed, "SCRIPT_PARTIAL_FAILURE");
    assert_eq!(value(&went_on)["outputs"]["1"]["result"], 2);

    let aborting = async {
        eventually("the wait", async || {
            rig.ok("get-script-status", json!({})).await["currentActionName"] == "wait"
        })
        .await;
        ended(
            &rig.call("reload", json!({})).await,
            Outcome::Refused,
            "RECORDING_IN_PROGRESS",
        );
        assert_eq!(
            rig.ok("abort-script", json!({})).await["actionsSucceeded"],
            1
        );
    };
    let playing = rig.call(
        "play-script",
        json!({"actions": [count, {"action": "wait", "ms": 50_000}, count]}),
    );
    ended(
        &tokio::join!(playing, aborting).0,
        Outcome::Cancelled,
        "SCRIPT_ABORTED",
    );
    assert_eq!(rig.eval("n").await, 3);
    ended(
        &rig.call("abort-script", json!({})).await,
        Outcome::Failed,
        "NO_SCRIPT_RUNNING",
    );
}

#[tokio::test]
#[ignore = "needs Chromium and ffmpeg; run ./tests/run"]
async fn a_strict_script_is_filmed_and_its_artifacts_can_be_fetched() {
    let rig = Rig::start().await;
    let greet = json!({"role": "button", "name": "Greet"});
    let actions = json!([
        {"action": "navigate", "url": rig.site.page(&format!("<body bgcolor=red>{FORM}"))},
        {"action": "wait-ready", "selector": "#who"},
        {"action": "fill", "target": {"label": "Name"}, "text": "A"},
        {"action": "type", "target": {"selector": "#who"}, "text": "da"},
        {"action": "assert", "target": greet, "state": "enabled"},
        {"action": "click", "target": greet},
        {"action": "screenshot"},
        {"action": "output", "name": "title", "source": "title"},
        {"action": "extract", "name": "page", "params": {"fields": [{"name": "said", "selector": "#out"}]}},
        {"action": "wait", "ms": 1000},
    ]);
    let script = json!({"version": 1, "actions": actions, "video": true, "capture": {"formats": ["gif"], "fps": 5, "maxWidth": 321}});
    let played = rig.call("play-script", script).await;
    let reply = crate::rig::succeeded(&played);
    assert_eq!(
        (
            &reply["outputs"]["title"],
            &reply["outputs"]["page"]["data"]["said"]
        ),
        (&json!("Form"), &json!("Hi Ada"))
    );
    assert_eq!(
        column(&reply["artifacts"], "mimeType"),
        json!(["image/png", "video/mp4", "image/gif"])
    );

    let film = rig.dir.path().join("film.mp4");
    std::fs::write(&film, played.attachment.unwrap().data).unwrap();
    let mut decode = std::process::Command::new("ffmpeg");
    let pixels = decode
        .arg("-i")
        .arg(film)
        .args("-vf scale=1:1 -f rawvideo -pix_fmt rgb24 -".split(' '))
        .output()
        .unwrap()
        .stdout;
    let greens: Vec<u8> = pixels.chunks(3).map(|pixel| pixel[1]).collect();
    assert!(
        greens.len() >= 5 && greens[0] > 200 && greens[greens.len() - 1] < 60,
        "blank, then red: {greens:?}"
    );
    let piece = json!({"runId": reply["runId"], "artifactId": "film.gif", "length": 3});
    let piece = rig.ok("get-script-artifact", piece).await;
    assert_eq!(
        (&piece["data"], &piece["eof"]),
        (&json!("R0lG"), &json!(false))
    );

    let refused = async |step: Value, code| {
        ended(
            &rig.call(
                "play-script",
                json!({"version": 1, "actions": [step], "video": true}),
            )
            .await,
            Outcome::Refused,
            code,
        )
    };
    refused(
        json!({"action": "evaluate", "script": "1"}),
        "UNSUPPORTED_SCRIPT_ACTION",
    )
    .await;
    refused(
        json!({"action": "fill", "target": greet, "text": "x", "sensitive": true}),
        "SENSITIVE_CAPTURE_REFUSED",
    )
    .await;
}
