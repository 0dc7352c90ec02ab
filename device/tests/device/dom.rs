//! Reading a page: its DOM, its shadow roots and its meaning.

use drover_proto::v1::Outcome;
use serde_json::json;

use crate::rig::{Rig, column, ended};

const SHOP: &str = "<title>Shop</title><h1>Shop</h1><nav><a href=/help>Get help</a></nav>
    <ul id=list><li class='item new' data-n=1> One <b>bold</b></li><li class=item hidden>Two</li></ul>
    <form action=/buy method=post><label>Email <input name=email type=email required></label>
    <input name=action placeholder='Promo code' value=x><input name=pw type=password value=hunter2>
    <label><input type=checkbox name=terms checked> Terms</label><button>Log in now</button><button hidden>Log in</button></form>
    <div id=card></div><div id=shut></div><div style='height:3000px'></div><button id=far>Far</button>
    <script>card.attachShadow({mode: 'open'}).innerHTML = '<p id=inner></p><button>Deep</button><input>';
    card.shadowRoot.querySelector('p').attachShadow({mode: 'open'}).innerHTML = '<i>Deeper</i>';
    card.shadowRoot.querySelector('button').onclick = (event) => window.pressed = event.isTrusted;
    shut.attachShadow({mode: 'closed'}).innerHTML = '<b>x</b>'</script>";

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn the_dom_is_read_by_selector() {
    let rig = Rig::showing(SHOP).await;
    let dom = rig
        .ok("get-dom", json!({"selector": "#list", "depth": 1}))
        .await;
    assert_eq!(
        dom["html"],
        r#"<ul id="list"><li class="item new" data-n="1"> One </li><li class="item" hidden="">Two</li></ul>"#
    );
    assert_eq!(dom["nodeCount"], 3);
    let one = rig.ok("query-selector", json!({"selector": ".item"})).await["element"].take();
    assert_eq!(
        (&one["text"], &one["classes"], &one["visible"]),
        (&json!("One bold"), &json!(["item", "new"]), &json!(true))
    );
    assert_eq!(
        rig.ok("query-selector", json!({"selector": "#no"})).await["found"],
        false
    );
    assert_eq!(
        column(
            &rig.ok("query-selector-all", json!({"selector": "li"}))
                .await["elements"],
            "text"
        ),
        json!(["One bold", "Two"])
    );
    assert_eq!(
        rig.ok("get-element-text", json!({"selector": "li"})).await["text"],
        "One bold"
    );
    assert_eq!(
        rig.ok("get-attributes", json!({"selector": "li"})).await["attributes"]["data-n"],
        "1"
    );
    assert_eq!(
        rig.ok("get-links", json!({})).await["links"],
        json!([{"href": rig.site.url("/help"), "text": "Get help"}])
    );
    let answer = rig
        .ok("is-element-obscured", json!({"selector": "li"}))
        .await;
    assert_eq!(
        (&answer["obscured"], &answer["element"]["selector"]),
        (&json!(false), &json!("li"))
    );
    for method in [
        "is-element-obscured",
        "get-dom",
        "get-element-text",
        "get-attributes",
        "watch-mutations",
        "highlight",
    ] {
        ended(
            &rig.call(method, json!({"selector": "#no"})).await,
            Outcome::Failed,
            "ELEMENT_NOT_FOUND",
        );
        ended(
            &rig.call(method, json!({"selector": "<"})).await,
            Outcome::Failed,
            "INVALID_PARAMS",
        );
    }
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn what_is_found_can_be_clicked_and_filled_even_in_a_shadow_root() {
    let rig = Rig::showing(SHOP).await;
    let found = async |method, params| rig.ok(method, params).await["element"].take();
    assert_eq!(
        found("find-button", json!({"text": "LOG IN"})).await["text"],
        "Log in now"
    );
    assert_eq!(
        found("find-link", json!({"text": "help"})).await["tag"],
        "a"
    );
    assert_eq!(
        found("find-element", json!({"text": "bold"})).await["tag"],
        "b"
    );
    assert_eq!(
        found("find-element", json!({"text": "shop", "role": "heading"})).await["tag"],
        "h1"
    );
    assert_eq!(
        rig.ok("find-button", json!({"text": "help"})).await["found"],
        false
    );
    assert_eq!(
        found("find-input", json!({"placeholder": "promo"})).await["name"],
        "action"
    );
    ended(
        &rig.call("find-input", json!({})).await,
        Outcome::Refused,
        "MISSING_PARAM",
    );

    rig.ok(
        "fill",
        json!({"selector": found("find-input", json!({"label": "email"})).await["selector"], "value": "a@b"}),
    )
    .await;
    rig.ok(
        "click",
        json!({"selector": found("find-button", json!({"text": "deep"})).await["selector"]}),
    )
    .await;
    rig.ok(
        "fill",
        json!({"selector": "#card >>> input", "value": "in"}),
    )
    .await;
    let state = rig
        .eval(
            "[document.forms[0].email.value, pressed, \
             card.shadowRoot.querySelector('input').value]",
        )
        .await;
    assert_eq!(state, json!(["a@b", true, "in"]));

    let deeper = json!({"hostSelector": "#card", "shadowSelector": "i"});
    assert_eq!(
        found("query-shadow-dom", deeper).await["selector"],
        "#card >>> #inner >>> :host > i"
    );
    let shallow = json!({"hostSelector": "#card", "shadowSelector": "i", "pierce": false});
    assert_eq!(rig.ok("query-shadow-dom", shallow).await["found"], false);
    ended(
        &rig.call("query-shadow-dom", json!({"hostSelector": "#shut"}))
            .await,
        Outcome::Failed,
        "SHADOW_ROOT_CLOSED",
    );
    assert_eq!(
        column(
            &rig.ok("get-shadow-roots", json!({})).await["hosts"],
            "childCount"
        ),
        json!([3, 1])
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn semantic_reads_give_states_and_never_a_password() {
    let rig = Rig::showing(SHOP).await;
    let tree = rig.ok("get-accessibility-tree", json!({})).await;
    assert_eq!(
        tree["tree"]["children"][0],
        json!({"role": "heading", "name": "Shop", "level": 1})
    );
    let widgets = rig
        .ok(
            "get-accessibility-tree",
            json!({"root": "form", "interactableOnly": true}),
        )
        .await;
    assert_eq!(
        widgets["tree"]["children"][3],
        json!({"role": "checkbox", "name": "Terms", "checked": true})
    );
    let visible = rig
        .ok("get-visible-elements", json!({"interactableOnly": true}))
        .await;
    assert!(
        visible.to_string().contains("Deep") && !visible.to_string().contains("Far"),
        "{visible}"
    );
    let form = rig.ok("get-form-state", json!({})).await["forms"][0].take();
    assert_eq!(
        (&form["action"], &form["isValid"]),
        (&json!(rig.site.url("/buy")), &json!(false))
    );
    assert_eq!(
        (&form["emptyRequired"], &form["submitButton"]["text"]),
        (&json!(["email"]), &json!("Log in now"))
    );
    assert!(
        ![tree, widgets, visible, form]
            .iter()
            .any(|read| read.to_string().contains("hunter2"))
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_watch_records_the_pages_changes_and_none_of_drovers_overlays() {
    let rig = Rig::showing(SHOP).await;
    let watch =
        json!({"watchId": rig.ok("watch-mutations", json!({"selector": "html"})).await["watchId"]});
    rig.ok("toast", json!({"message": "Hi"})).await;
    rig.eval("list.title = 'a'; list.append(document.createElement('li'))")
        .await;
    let seen = rig.ok("get-mutations", watch.clone()).await["mutations"].take();
    assert_eq!(column(&seen, "type"), json!(["attributes", "childList"]));
    assert_eq!(
        (&seen[0]["newValue"], &seen[1]["added"][0]["tag"]),
        (&json!("a"), &json!("li"))
    );
    assert!(
        !rig.ok("get-dom", json!({}))
            .await
            .to_string()
            .contains("drover-overlay")
    );
    assert_eq!(rig.ok("get-mutations", watch.clone()).await["count"], 0);
    assert_eq!(
        rig.ok("stop-watching", watch.clone()).await["totalMutations"],
        2
    );
    ended(
        &rig.call("get-mutations", watch).await,
        Outcome::Failed,
        "WATCH_NOT_FOUND",
    );
}
