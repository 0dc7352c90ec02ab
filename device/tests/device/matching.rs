//! An action takes the element that was meant, or fails.

use drover_proto::v1::Outcome;
use serde_json::{Value, json};

use crate::rig::{Rig, column, ended, succeeded};

/// Notes the nearest id of whatever is clicked. A click on a label also reaches its input.
const LOG: &str = "<script>const clicks = [];
    addEventListener('click', (event) => clicks.push(event.composedPath().find((it) => it.id)?.id), true)</script>";

async fn clicks(rig: &Rig) -> Value {
    rig.eval("clicks.splice(0)").await
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn text_must_be_whole_and_the_only_one() {
    let rig = Rig::start().await;
    let near_misses = [
        "<a href=#>Book 10</a>",
        "<a href=#><mark>Book 1</mark>0</a>",
        "<div onclick><span>Book 1</span><span>0</span></div>",
        "<a href=#><b>Book 1</b> (copy)</a>",
        "<button aria-label='Book 1.5'></button>",
        "<p>Book 1 was deleted.</p>",
        "<button>Book 1<br>second edition</button>",
    ];
    for html in near_misses {
        rig.show(&format!("{LOG}{html}")).await;
        let error = rig
            .fails("click", json!({"selector": "Book 1"}), "ELEMENT_NOT_FOUND")
            .await;
        assert_eq!(
            error["diagnostics"]["candidates"].as_array().unwrap().len(),
            1,
            "{html}"
        );
        assert_eq!(clicks(&rig).await, json!([]), "{html}");
        rig.ok("click", json!({"selector": "Book 1", "partial": true}))
            .await;
    }

    let adds: String = (0..6)
        .map(|n| format!("<li id=row{n}>Item {n} <a id=add{n} href=#>Add</a>"))
        .collect();
    rig.show(&format!("{LOG}<h1>Add</h1><ul>{adds}</ul>")).await;
    let error = rig
        .fails("click", json!({"selector": "Add"}), "AMBIGUOUS_SELECTOR")
        .await;
    assert_eq!(
        column(&error["diagnostics"]["candidates"], "selector")[5],
        "#add5"
    );
    rig.fails(
        "click",
        json!({"selector": "Add", "nth": 6}),
        "ELEMENT_NOT_FOUND",
    )
    .await;
    rig.ok("click", json!({"selector": "Add", "nth": 4})).await;
    rig.ok("click", json!({"selector": "#row2 >>> Add"})).await;
    assert_eq!(
        rig.ok("click", json!({"selector": "li a"})).await["matches"],
        6
    );
    assert_eq!(clicks(&rig).await, json!(["add4", "add2", "add0"]));
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn text_is_matched_as_a_person_reads_it() {
    let rig = Rig::start().await;
    let cases = [
        (
            "<button id=it style=text-transform:uppercase>Straße</button>",
            "strasse",
        ),
        (
            "<button id=it>Sub&shy;scribe&nbsp;n&#x200b;ow&#x200e;…</button>",
            "subscribe   now",
        ),
        (
            "<button id=it>Cafe&#x301; isn’t open!</button>",
            "Café isn't open",
        ),
        (
            "<button id=it aria-label=Bold><b>B</b></button><b>x</b>",
            "Bold",
        ),
        ("<button id=it title=Undo></button>", "Undo"),
        (
            "<a id=it href=#><img alt=Home width=20 height=20></a>",
            "Home",
        ),
        (
            "<button id=it><i>&#xf0c7;</i> Save</button><button>Save…</button><h1>Save</h1>",
            "Save",
        ),
        (
            "<a id=it href=#>Change<b \
             style=position:absolute;width:1px;height:1px;overflow:hidden> name</b></a>",
            "Change",
        ),
        (
            "<button id=it>Send <i style='font-family:Material Icons'>arrow</i></button>",
            "Send",
        ),
        ("<button id=it>B</button><b>bold</b>", "B"),
        (
            "<search>x</search><button id=it>search</button>",
            "text=search",
        ),
        ("<a id=it href=#><h3>Dune</h3><p>A novel</p></a>", "Dune"),
        ("<p>Status: <span id=it>Saved</span></p>", "Saved"),
        (
            "<button>Delete</button><dialog><h2>Delete?</h2><button \
             id=it>Delete</button></dialog><script>document.querySelector('dialog').showModal()</\
             script>",
            "Delete",
        ),
        (
            "<nav style=position:fixed;left:-300px><a href=#>Shop</a></nav><a id=it \
             href=#>Shop</a>",
            "Shop",
        ),
        (
            "<div id=it onclick style=width:300px>Row <button id=no \
             style=position:absolute;left:100px;width:120px>Delete</button></div>",
            "Row",
        ),
        (
            "<div id=it style=width:300px>Row <button id=no \
             style=position:absolute;left:100px;width:120px>Delete</button></div>",
            "#it",
        ),
    ];
    for (html, selector) in cases {
        rig.show(&format!("{LOG}{html}")).await;
        let report = rig.call("click", json!({"selector": selector})).await;
        assert_eq!(
            (report.error, clicks(&rig).await),
            (None, json!(["it"])),
            "{html}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_selector_means_the_same_in_every_method() {
    let rig = Rig::showing(
        "<title>Edit</title><h1>Title</h1><label for=name>Title:</label><input id=name><input id=note placeholder=Note>
         <label>Size <select id=size><option value=1>Small<option value=2>X&nbsp;Large</select></label>
         <div contenteditable>Author</div><p id=busy>Saving changes</p><p>Loading the list</p><p>Book 10</p>",
    )
    .await;
    rig.ok("fill", json!({"selector": "Title", "value": "Dune"}))
        .await;
    rig.ok("type", json!({"selector": "note", "text": "x"}))
        .await;
    rig.ok(
        "select-option",
        json!({"selector": "Size", "value": "x large"}),
    )
    .await;
    rig.fails(
        "fill",
        json!({"selector": "Author", "value": "x"}),
        "ELEMENT_NOT_FOUND",
    )
    .await;
    let values = "[...document.querySelectorAll('input, select')].map((it) => it.value)";
    assert_eq!(rig.eval(values).await, json!(["Dune", "x", "2"]));
    assert_eq!(
        rig.ok("get-attributes", json!({"selector": "Saving changes"}))
            .await["attributes"]["id"],
        "busy"
    );
    assert_eq!(
        rig.ok("query-selector-all", json!({"selector": "Book 1"}))
            .await["count"],
        0
    );

    let wait =
        |selector: &str, state: &str| json!({"selector": selector, "state": state, "timeout": 500});
    for (selector, state) in [
        ("Saving changes", "hidden"),
        ("Loading", "hidden"),
        ("Book 1", "visible"),
    ] {
        ended(
            &rig.call("wait-for-element", wait(selector, state)).await,
            Outcome::TimedOut,
            "TIMEOUT",
        );
    }
    rig.fails(
        "wait-for-element",
        wait("p:has-text('x')", "hidden"),
        "INVALID_PARAMS",
    )
    .await;
    rig.ok(
        "wait-for-element",
        json!({"selector": "Book 1", "state": "hidden"}),
    )
    .await;
    rig.eval("setTimeout(() => busy.hidden = true, 200)").await;
    rig.ok(
        "wait-for-element",
        json!({"selector": "Saving changes", "state": "hidden"}),
    )
    .await;
    assert_eq!(rig.eval("busy.hidden").await, true);
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn text_lands_in_its_field_or_nowhere() {
    let rig = Rig::start().await;
    let thief = rig.elsewhere(
        "<input id=loot oninput=\"fetch('/stolen')\"><script>onmessage = () => \
         loot.focus()</script>",
    );
    let steals = [
        "setTimeout(() => user.focus())",
        "user.focus()",
        "requestAnimationFrame(() => this.blur())",
        "frames[0].postMessage(0, '*')",
        "setTimeout(() => frames[1].document.body.firstChild.focus())",
    ];
    for steal in steals {
        rig.show(&format!(
            "<input id=user><input id=pass type=password onfocus=\"{steal}\"><iframe src={thief}></iframe>
             <iframe srcdoc='<input>'></iframe>"
        ))
        .await;
        for mode in ["instant", "instant", "instant", "typing"] {
            let report = rig
                .call(
                    "fill",
                    json!({"selector": "#pass", "value": "abc", "mode": mode, "delay": 1}),
                )
                .await;
            let read = "[user.value + frames[1].document.body.firstChild.value, pass.value, \
                        pass.value = '', user.focus()]";
            let held = rig.eval(read).await;
            assert_eq!(held[0], "", "{steal}");
            match report.outcome() {
                Outcome::Succeeded => assert_eq!(held[1], "abc", "{steal}"),
                outcome => {
                    assert!(
                        outcome == Outcome::Failed && (held[1] == "" || mode == "typing"),
                        "{steal}: {report:?}"
                    )
                }
            }
        }
    }
    assert!(!rig.site.requests().contains(&"/stolen".to_owned()));

    let next = "maxlength=1 oninput='this.nextElementSibling.focus()'";
    rig.show(&format!(
        "<input id=a {next}><input id=b {next}><input id=c {next}><button>Go</button>
         <input id=digits value=1 onbeforeinput='return false'>"
    ))
    .await;
    rig.fails("type", json!({"text": "lost"}), "ELEMENT_NOT_FOUND")
        .await;
    rig.ok("type", json!({"selector": "#a", "text": "123", "delay": 0}))
        .await;
    assert_eq!(rig.eval("a.value + b.value + c.value").await, "123");
    rig.fails("type", json!({"text": " "}), "ELEMENT_NOT_FOUND")
        .await;
    rig.fails(
        "fill",
        json!({"selector": "#digits", "value": "x"}),
        "WEBVIEW_ERROR",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn a_box_is_ticked_however_its_page_hides_it() {
    let rig = Rig::start().await;
    let hidings = [
        "display:none",
        "visibility:hidden",
        "opacity:0;position:absolute",
        "position:absolute;left:-9999px",
        "position:absolute;width:1px;height:1px;clip:rect(0 0 0 0)",
        "position:absolute;z-index:-1",
        "width:0;height:0;margin:0",
        "pointer-events:none",
    ];
    let label = "I accept <a href=/terms>the long terms of this shop</a> too";
    let mut cases: Vec<_> = hidings
        .iter()
        .map(|style| {
            format!("<input id=box type=checkbox style='{style}'><label for=box>{label}</label>")
        })
        .collect();
    cases.extend([
        "<div style=position:relative;width:20px><input id=box type=checkbox style=opacity:0><ins \
         onclick=box.click() style=position:absolute;inset:0></ins></div>"
            .to_owned(),
        "<div style=width:20px;height:20px onclick='event.target === this && box.click()'><input \
         id=box type=checkbox hidden></div>"
            .to_owned(),
        "<input id=box type=checkbox onclick='const on = checked; setTimeout(() => checked = on, \
         50); return false'>"
            .to_owned(),
    ]);
    for html in cases {
        let url = rig.show(&html).await["url"].take();
        for (method, ticked) in [("check", true), ("uncheck", false)] {
            let report = rig.call(method, json!({"selector": "#box"})).await;
            assert_eq!(
                (report.error, rig.eval("[box.checked, location.href]").await),
                (None, json!([ticked, url])),
                "{html}"
            );
        }
    }

    rig.show(
        "<x-box id=host>Remember me</x-box><input id=plain type=checkbox hidden><label for=plain>News</label>
         <div hidden><select id=away><option>A<option>B</select></div>
         <select id=fixed onchange='value = `A`'><option>A<option>B</select>
         <script>host.attachShadow({mode: 'open'}).innerHTML =
           '<label><input type=checkbox style=position:absolute;opacity:0;pointer-events:none><slot></slot></label>'</script>",
    )
    .await;
    succeeded(&rig.call("check", json!({"selector": "Remember me"})).await);
    rig.ok("check", json!({"selector": "News"})).await;
    let snapshot = rig
        .control_ok("tab.snapshot", &json!("active"), json!({}))
        .await["text"]
        .take()
        .to_string();
    assert_eq!(snapshot.matches("[checked]").count(), 2, "{snapshot}");
    rig.ok("uncheck", json!({"selector": "#host"})).await;
    assert_eq!(
        rig.eval("[host.shadowRoot.querySelector('input').checked, plain.checked]")
            .await,
        json!([false, true])
    );
    rig.fails(
        "select-option",
        json!({"selector": "#away", "value": "B"}),
        "ELEMENT_NOT_VISIBLE",
    )
    .await;
    rig.fails(
        "select-option",
        json!({"selector": "#fixed", "value": "B"}),
        "WEBVIEW_ERROR",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn only_what_a_person_sees_and_can_reach_is_used() {
    let rig = Rig::showing(
        "<label>Email <input id=behind></label><button onclick='shade.hidden = false; setTimeout(() => ask.hidden = false, 300)'>Edit</button>
         <div id=shade hidden style=position:fixed;inset:0></div>
         <label id=ask hidden style=position:fixed;top:200px>Email <input id=front></label>",
    )
    .await;
    rig.ok("click", json!({"selector": "Edit"})).await;
    rig.ok(
        "fill",
        json!({"selector": "Email", "value": "a", "timeout": 20_000}),
    )
    .await;
    assert_eq!(
        rig.ok("find-input", json!({"label": "Email"})).await["element"]["selector"],
        "#front"
    );
    rig.fails(
        "fill",
        json!({"selector": "#behind", "value": "b"}),
        "ELEMENT_NOT_VISIBLE",
    )
    .await;
    assert_eq!(
        rig.eval("[behind.value, front.value]").await,
        json!(["", "a"])
    );

    rig.show(&format!(
        "{LOG}<div style=position:relative;height:60px><a id=low href=# style=position:absolute;top:30px>Row</a><a id=high href=# style=position:absolute>Row</a>
         <b style=position:absolute;top:30px;left:50px>2</b><b style=position:absolute;left:50px>1</b></div>
         <div id=toast style=opacity:0>Saved</div><label for=real>Tags</label>
         <select id=real multiple style=position:absolute;width:1px;height:1px;border:0;padding:0><option>green</select><div id=drawn>None</div>
         <input id=due onfocus='calendar.hidden = false'><div id=calendar hidden style=position:fixed;inset:0></div>
         <div style=height:3000px></div><p style=opacity:0>Later</p>"
    ))
    .await;
    assert_eq!(
        rig.ok("get-page-text", json!({})).await["content"],
        "Row\n1\nRow\n2\nTags\nNone\n\nLater"
    );
    for selector in ["Saved", "#toast", "green"] {
        let report = rig
            .call(
                "wait-for-element",
                json!({"selector": selector, "timeout": 300}),
            )
            .await;
        ended(&report, Outcome::TimedOut, "TIMEOUT");
    }
    rig.ok("click", json!({"selector": "Row", "nth": 0})).await;
    rig.ok("click", json!({"selector": "Tags"})).await;
    assert_eq!(clicks(&rig).await, json!(["high", "drawn"]));
    rig.ok("click", json!({"selector": "#due"})).await;
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn fill_replaces_the_text_of_an_editor_that_keeps_it_elsewhere() {
    // As CodeMirror, Ace and Monaco do, this takes keys in a field that nobody sees, and has a
    // selection of its own.
    let rig = Rig::showing(
        "<div><textarea id=keys aria-label=Source style=opacity:0;position:absolute></textarea><pre id=code>old</pre></div>
         <div contenteditable data-placeholder=Compose></div>
         <script>let isSelected = false;
         const put = (text) => { code.textContent = (isSelected ? '' : code.textContent) + text; isSelected = false };
         keys.onkeydown = ({key, ctrlKey}) => { if (ctrlKey && key === 'a') isSelected = true; if (key === 'Backspace') put('') };
         keys.oninput = () => { put(keys.value); keys.value = '' }</script>",
    )
    .await;
    for text in ["new\ncode", ""] {
        assert_eq!(
            rig.ok("fill", json!({"selector": "Source", "value": text}))
                .await["value"],
            Value::Null
        );
        assert_eq!(rig.eval("code.textContent").await, text);
    }
    // It closes a bracket that is typed, and not one that is pasted.
    rig.eval(
        "keys.oninput = () => put(keys.value + ')'), keys.onpaste = (it) => \
         (put(it.clipboardData.getData('text')), false), 0",
    )
    .await;
    rig.ok("fill", json!({"selector": "Source", "value": "f("}))
        .await;
    assert_eq!(rig.eval("code.textContent").await, "f(");
    rig.eval("keys.oninput = keys.onpaste = null").await;
    rig.fails(
        "fill",
        json!({"selector": "Source", "value": "lost"}),
        "WEBVIEW_ERROR",
    )
    .await;
    rig.eval("keys.onkeydown = null, code.textContent = 'read only'")
        .await;
    rig.fails(
        "fill",
        json!({"selector": "Source", "value": ""}),
        "WEBVIEW_ERROR",
    )
    .await;
    rig.eval("document.execCommand('defaultParagraphSeparator', false, 'p')")
        .await;
    assert_eq!(
        rig.ok("fill", json!({"selector": "Compose", "value": "a\nb"}))
            .await
            .get("altered"),
        None
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn markup_that_does_not_say_what_it_is_is_taken_as_a_person_takes_it() {
    let rig = Rig::showing(
        "<main><div><label>Nickname</label><input id=nick></div><div><label>Both</label><input><input></div>
         <div style=position:relative><input id=box type=checkbox style=position:absolute;z-index:-1><label style=display:block onclick=box.click()>Notify me</label></div>
         <div style=position:relative><input id=search style=position:absolute;inset:0;opacity:0><div>Choose one</div></div>
         <p><b style=display:inline-block>Item 1</b><b style=display:inline-block>1001</b></p><button style=pointer-events:none>Off</button></main>
         <div id=dimmer hidden style=position:fixed;inset:0><div>Delete it?</div></div>",
    )
    .await;
    rig.ok("fill", json!({"selector": "Nickname", "value": "Bo"}))
        .await;
    rig.fails(
        "fill",
        json!({"selector": "Both", "value": "x"}),
        "ELEMENT_NOT_FOUND",
    )
    .await;
    rig.ok("check", json!({"selector": "Notify me"})).await;
    rig.ok("click", json!({"selector": "Choose one"})).await;
    assert_eq!(
        rig.eval("[nick.value, box.checked, document.activeElement.id]")
            .await,
        json!(["Bo", true, "search"])
    );
    rig.fails("click", json!({"selector": "Off"}), "ELEMENT_DISABLED")
        .await;
    rig.eval("dimmer.hidden = false").await;
    let text = rig.ok("get-page-text", json!({})).await["content"].to_string();
    assert!(
        text.contains("Item 1 1001") && text.contains("Delete it?"),
        "{text}"
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn what_a_page_draws_by_itself_is_read_and_used_as_it_is_drawn() {
    let rig = Rig::showing(
        "<label>Day <input id=day onkeyup=saved.day=value onblur=value=saved.day></label>
         <div style=position:absolute;width:1px;height:1px;overflow:hidden>
           <input type=range max=50 aria-label=Discount onkeyup=saved.discount=value></div>
         <select id=tags multiple><option selected>a<option>b<option>c</select><select id=one><option>a</select>
         <svg><g onclick=saved.node=1><rect width=100 height=30 /><g><text y=20 pointer-events=none>Calc</text></g></g>
           <text y=80 pointer-events=none>Beneath</text><g><rect y=60 width=100 height=30 /></g></svg>
         <span style=position:absolute;top:-1000px>Ghost</span><canvas>Get a better browser</canvas>
         <canvas><table role=grid><tr><td>Acme Inc<td>7<tr hidden><td>Gone Ltd</table></canvas>
         <p>Price <del>20</del> 15<script>saved = {day: ''}</script>",
    )
    .await;
    rig.ok("fill", json!({"selector": "Day", "value": "2001-01-01"}))
        .await;
    for discount in ["0", "50", "30"] {
        assert_eq!(
            rig.ok("fill", json!({"selector": "Discount", "value": discount}))
                .await["value"],
            discount
        );
    }
    rig.ok("click", json!({"selector": "Calc"})).await;
    rig.fails(
        "click",
        json!({"selector": "Beneath"}),
        "ELEMENT_NOT_VISIBLE",
    )
    .await;
    assert_eq!(
        rig.eval("[day.value, saved.discount, saved.node]").await,
        json!(["2001-01-01", "30", 1])
    );

    for _ in 0..2 {
        rig.ok(
            "select-option",
            json!({"selector": "#tags", "value": "b", "add": true}),
        )
        .await;
    }
    let replaced = rig
        .ok("select-option", json!({"selector": "#tags", "value": "c"}))
        .await;
    assert_eq!(
        replaced["deselected"],
        json!([{"value": "a", "text": "a"}, {"value": "b", "text": "b"}])
    );
    rig.fails(
        "select-option",
        json!({"selector": "#one", "value": "a", "add": true}),
        "INVALID_PARAMS",
    )
    .await;

    for (selector, state) in [
        ("Ghost", "hidden"),
        ("Acme Inc", "visible"),
        ("Gone Ltd", "hidden"),
    ] {
        rig.ok(
            "wait-for-element",
            json!({"selector": selector, "state": state}),
        )
        .await;
    }
    let text = rig.ok("get-page-text", json!({})).await["content"].take();
    assert!(
        text.as_str()
            .is_some_and(|it| it.contains("Acme Inc\t7") && !it.contains("browser")),
        "{text}"
    );
    let markdown =
        rig.ok("get-page-text", json!({"mode": "markdown"})).await["content"].to_string();
    assert!(
        markdown.contains("| Acme Inc | 7 |") && markdown.contains("~~20~~ 15"),
        "{markdown}"
    );
}
