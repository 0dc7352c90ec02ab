//! A read sees what a person sees, through shadow roots and frames of any origin.

use drover_proto::v1::Outcome;
use serde_json::{Value, json};

use crate::{
    reading::looks,
    rig::{Rig, column, ended},
};

const EDITOR: &str = "<body contenteditable aria-label=Story>Once upon";
const PAY: &str = "<body style=margin:0><form><input name=card required aria-label=Card></form>
    <button onclick='textContent = `Paid`'>Pay</button><a href=/terms>Terms</a>";

async fn shop() -> Rig {
    let rig = Rig::start().await;
    rig.show(&format!(
        "<body style=margin:0><iframe id=pay style='border:0;margin:50px;display:block' src={}></iframe>
         <h1 style=text-transform:uppercase>Welcome back</h1><div id=sum>42</div>
         <iframe id=editor src={}></iframe><iframe hidden srcdoc=Unseen></iframe>
         <iframe sandbox srcdoc=Boxed></iframe><iframe></iframe>
         <div style=height:9000px></div><iframe loading=lazy src=/late></iframe>
         <script>sum.attachShadow({{mode: 'open'}}).innerHTML = '<style>b {{}}</style><b>Total</b> <slot></slot>'</script>",
        rig.elsewhere(PAY),
        rig.site.page(EDITOR),
    ))
    .await;
    rig
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn every_read_and_action_goes_through_shadow_roots_and_frames() {
    let (rig, tab) = (shop().await, json!("active"));
    let text = rig.ok("get-page-text", json!({})).await;
    assert_eq!(
        text["content"],
        "Pay Terms\nWELCOME BACK\nTotal 42\nOnce upon\nBoxed"
    );
    assert_eq!(text.get("unreadFrames"), None);
    assert_eq!(
        rig.ok("get-element-text", json!({"selector": "#sum"}))
            .await["text"],
        "Total 42"
    );
    assert_eq!(
        rig.ok("get-element-text", json!({"selector": "#editor"}))
            .await["text"],
        "Once upon"
    );
    let markdown = rig.ok("get-page-text", json!({"mode": "markdown"})).await["content"]
        .take()
        .to_string();
    assert!(
        markdown.contains("**Total** 42") && markdown.contains("[Terms]("),
        "{markdown}"
    );
    assert_eq!(
        column(&rig.ok("get-links", json!({})).await["links"], "text"),
        json!(["Terms"])
    );
    assert_eq!(
        rig.ok("get-form-state", json!({})).await["forms"][0]["emptyRequired"],
        json!(["card"])
    );
    let tree = rig
        .ok("get-accessibility-tree", json!({"interactableOnly": true}))
        .await["tree"]
        .take();
    assert_eq!(
        column(&tree["children"], "name"),
        json!(["Card", "Pay", "Terms", "Story"])
    );
    let card = rig.ok("find-input", json!({"label": "card"})).await["element"].take();
    assert_eq!([&card["rect"]["x"], &card["rect"]["y"]], [50, 50]);
    let visible = rig
        .ok("get-visible-elements", json!({"interactableOnly": true}))
        .await;
    assert_eq!(visible["elements"][0]["selector"], card["selector"]);

    rig.ok("fill", json!({"selector": card["selector"], "value": "42"}))
        .await;
    rig.ok("type", json!({"text": "43", "delay": 0})).await;
    rig.ok("fill", json!({"selector": "Story", "value": "Private"}))
        .await;
    assert_eq!(
        rig.ok("get-form-state", json!({})).await["forms"][0]["fields"][0]["value"],
        "4243"
    );
    let snapshot = rig.control_ok("tab.snapshot", &tab, json!({})).await;
    assert_eq!(
        column(&snapshot["elements"], "name"),
        json!(["Card", "Pay", "Terms", "Welcome back", "Story"])
    );
    assert!(!snapshot.to_string().contains("Private") && snapshot["truncated"] == false);
    rig.control_ok(
        "tab.click",
        &tab,
        json!({"ref": snapshot["elements"][1]["ref"]}),
    )
    .await;
    rig.ok("wait-for-element", json!({"selector": "Paid"}))
        .await;
    let numbered = rig.ok("screenshot-annotated", json!({})).await;
    assert_eq!(numbered["annotations"][0]["name"], "Card");
    rig.ok("fill-annotation", json!({"index": 0, "value": "7"}))
        .await;
    assert_eq!(
        rig.ok("get-visible-elements", json!({"interactableOnly": true}))
            .await["elements"][0]["value"],
        "7"
    );
    let watch = json!({"watchId": rig.ok("watch-mutations", json!({"selector": "#pay >>> body"})).await["watchId"]});
    rig.ok("click", json!({"selector": "Paid"})).await;
    assert_eq!(rig.ok("stop-watching", watch).await["totalMutations"], 1);

    rig.ok("click", json!({"selector": "Boxed", "timeout": 20_000}))
        .await;

    let url = rig.ok("get-current-url", json!({})).await["url"].take();
    for (text, outcome) in [
        ("Total 42", Outcome::Succeeded),
        ("Welcome back", Outcome::Succeeded),
        ("terms", Outcome::Succeeded),
        ("Total 4", Outcome::Failed),
        ("Unseen", Outcome::Failed),
    ] {
        assert_eq!(
            rig.call("verify", json!({"url": url, "text": text}))
                .await
                .outcome(),
            outcome,
            "{text}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn transparent_text_passes_no_wait_and_no_verification_wherever_it_lies() {
    let rig = Rig::showing(
        "<style>@keyframes leave { to { opacity: 0 } }</style>
         <p style='animation:leave 1ms forwards'>Sent</p><p style=opacity:0>Saved</p><input type=range min=2 max=8 step=2>
         <div style=height:3000px></div><p style=opacity:0>Deleted</p>
         <div style=height:3000px></div><p id=story style=opacity:0>Our story</p><button>Next</button>
         <script>new IntersectionObserver(([it]) => story.style.opacity = +it.isIntersecting).observe(story)</script>",
    )
    .await;
    rig.ok(
        "wait-for-element",
        json!({"selector": "Sent", "state": "hidden"}),
    )
    .await;
    for selector in ["Sent", "Deleted", "Our story"] {
        let report = rig
            .call(
                "wait-for-element",
                json!({"selector": selector, "timeout": 300}),
            )
            .await;
        ended(&report, Outcome::TimedOut, "TIMEOUT");
    }
    let report = rig
        .call("fill", json!({"selector": "input", "value": "5"}))
        .await;
    assert!(
        report
            .error
            .unwrap()
            .message
            .ends_with("give 2 to 8, in steps of 2")
    );

    rig.ok("click", json!({"selector": "Next"})).await;
    rig.ok("wait-for-element", json!({"selector": "Our story"}))
        .await;
    ended(
        &rig.call(
            "wait-for-element",
            json!({"selector": "Saved", "timeout": 300}),
        )
        .await,
        Outcome::TimedOut,
        "TIMEOUT",
    );
    assert_eq!(
        rig.ok("get-page-text", json!({})).await["content"],
        "Our story\n\nNext"
    );

    let url = rig.ok("get-current-url", json!({})).await["url"].take();
    for (text, outcome) in [
        ("Our story", Outcome::Succeeded),
        ("Deleted", Outcome::Failed),
    ] {
        assert_eq!(
            rig.call("verify", json!({"url": url, "text": text}))
                .await
                .outcome(),
            outcome,
            "{text}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_frame_that_hangs_is_named_and_holds_nothing_up() {
    let rig = Rig::start().await;
    let advert = rig.elsewhere(
        "Saving<script>onmessage = () => { fetch('/hanging'); setTimeout(() => { for (;;); }, 50) \
         }</script>",
    );
    rig.show(&format!(
        "<p>Story</p><iframe id=advert src={advert}></iframe>"
    ))
    .await;
    rig.eval("frames[0].postMessage(0, '*')").await;
    rig.site.asked_for("/hanging").await;
    crate::rig::eventually("the frame hangs", async || {
        let read = rig.ok("get-page-text", json!({})).await;
        read["unreadFrames"] == json!(["#advert"]) && read["content"] == "Story"
    })
    .await;
    let gone = json!({"selector": "Saving", "state": "hidden", "timeout": 2500});
    ended(
        &rig.call("wait-for-element", gone).await,
        Outcome::TimedOut,
        "TIMEOUT",
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_form_is_as_valid_as_its_web_components() {
    let rig = Rig::showing(
        "<form><label for=pin>PIN</label><x-pin id=pin name=pin required></x-pin></form>
         <form><x-plain id=city name=city></x-plain></form>
         <script>customElements.define('x-pin', class extends HTMLElement {
           static formAssociated = true;
           connectedCallback() {
             const internals = this.attachInternals();
             internals.setValidity({valueMissing: true}, 'Needed');
             this.attachShadow({mode: 'open'}).innerHTML = '<input type=password>';
             this.shadowRoot.firstChild.oninput = () => internals.setValidity({});
           }
         });
         city.attachShadow({mode: 'open'}).innerHTML = '<input required>'</script>",
    )
    .await;
    let forms = async || rig.ok("get-form-state", json!({})).await["forms"].take();
    assert_eq!(
        column(&forms().await, "emptyRequired"),
        json!([["pin"], ["city"]])
    );
    assert_eq!(column(&forms().await, "isValid"), json!([false, false]));
    rig.ok("fill", json!({"selector": "PIN", "value": "hunter2"}))
        .await;
    rig.ok("fill", json!({"selector": "#city", "value": "Oslo"}))
        .await;
    let filled: Value = forms().await;
    assert_eq!(column(&filled, "isValid"), json!([true, true]));
    assert!(!filled.to_string().contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_full_page_screenshot_draws_a_frame_that_was_never_in_view() {
    let rig = Rig::start().await;
    let frame = rig.elsewhere("<body style=background:blue>");
    rig.show(&format!(
        "<body style=margin:0><div style=min-height:400vh;background:red></div>
         <iframe style=border:0;display:block src={frame}></iframe>"
    ))
    .await;
    rig.ok("scroll", json!({"deltaY": 70})).await;
    let whole = rig.call("screenshot", json!({"fullPage": true})).await;
    assert_eq!(
        looks(&rig, &whole).await.as_array().unwrap()[2..],
        ["red", "blue"],
        "{}",
        crate::rig::value(&whole)["unreadFrames"]
    );
    assert_eq!(rig.eval("scrollY").await, 70);
    assert_eq!(
        crate::rig::value(&whole)["contentHeight"],
        rig.eval("4 * innerHeight + 150").await
    );
    rig.eval("document.querySelector('div').style.width = '150vw'")
        .await;
    assert_eq!(
        rig.ok("screenshot", json!({"fullPage": true})).await["unreadFrames"],
        json!(["body > iframe"])
    );
}

/// Builds a page from a seed, notes the browser's own text of it, and then moves parts of it into
/// shadow roots and slots.
const GENERATOR: &str = r#"(seed) => {
    const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
    const pick = (...items) => items[random(items.length)];
    const grow = (parent, depth) => {
        for (let left = 1 + random(4); left > 0; left--) {
            if (depth === 0 || random(3) === 0) {
                parent.append(pick('', ' ', '\n  ') + pick('ewe', 'Ram', 'straße', '42') + pick('', ' '));
                continue;
            }
            const child = parent.appendChild(document.createElement(pick('div', 'span', 'span', 'section', 'br')));
            child.style = pick('', '', '', 'display:none', 'visibility:hidden', 'visibility:visible', 'display:flex', 'text-transform:uppercase');
            if (child.localName !== 'br') grow(child, depth - 1);
        }
    };
    document.body.replaceChildren();
    grow(document.body, 4);
    const text = document.body.innerText;
    for (const host of document.body.querySelectorAll('div, span, section')) {
        const way = random(3);
        if (way === 0) host.attachShadow({mode: 'open'}).append(...host.childNodes);
        if (way === 1) host.attachShadow({mode: 'open'}).innerHTML = '<slot></slot>';
    }
    return text;
}"#;

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_generated_page_reads_as_the_browser_read_it_before_it_had_shadow_roots() {
    let rig = Rig::showing("<body>").await;
    let letters = |text: &Value| {
        text.as_str()
            .unwrap()
            .split_whitespace()
            .collect::<String>()
    };
    for seed in 1..=60 {
        let expected = rig.eval(&format!("({GENERATOR})({})", seed * 7919)).await;
        let read = rig.ok("get-page-text", json!({"mode": "full"})).await["content"].take();
        assert_eq!(letters(&read), letters(&expected), "seed {seed}");
    }
}
