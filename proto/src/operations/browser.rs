//! The operations that a device serves, under Kelpie's method and parameter names.

use serde_json::Value;

use super::{Operation, Param, Params, Shape};
use crate::v1::Kind;

/// The longest `timeout` of a browser method.
pub const MAX_TIMEOUT_MS: i64 = 120_000;

/// The browser-control methods that change nothing. Any other name counts as a mutation.
const CONTROL_READS: &[&str] =
    &["capabilities", "documentation", "tabs.list", "tab.url", "tab.title", "tab.snapshot", "tab.screenshot"];

const TAB: Param = Param::optional("tabId", Shape::Text, "Act on this tab instead of the active one");
const DOCUMENT: Param = Param::optional(
    "document",
    Shape::Text,
    "Act only on this document, as named by an earlier reply; refuse if it is gone",
);
const TIMEOUT: Param = Param::optional(
    "timeout",
    Shape::Integer { min: 1, max: MAX_TIMEOUT_MS },
    "Give up after this many milliseconds; 10000 unless given",
);
const ELEMENT_TIMEOUT: Param = Param::optional(
    "timeout",
    Shape::Integer { min: 0, max: MAX_TIMEOUT_MS },
    "Wait this many milliseconds for the element to be there and usable; 2000 unless given",
);

/// Drover's own, and no method of Kelpie's: it is how a rollout sees a site.
pub static VERIFY: Operation = Operation {
    name: "verify",
    kind: Kind::Device,
    mutates: |_| true,
    help: "Load a page afresh in a tab of its own, and fail unless it answers well",
    params: &[
        Param::required("url", Shape::Text, "The whole address"),
        Param::optional("text", Shape::Text, "Text that the page must show"),
    ],
};

pub static OPERATIONS: &[Operation] = &[
    Operation {
        name: "navigate",
        kind: Kind::Device,
        mutates: |_| true,
        help: "Open an address and wait for the page to load",
        params: &[
            Param::required("url", Shape::Text, "The whole address, such as https://example.com/"),
            TIMEOUT,
            TAB,
            DOCUMENT,
        ],
    },
    Operation {
        name: "click",
        kind: Kind::Device,
        mutates: |_| true,
        help: "Click an element with the mouse, unless something covers it",
        params: &[
            Param::required("selector", Shape::Text, "A CSS selector or, failing that, the element's visible text"),
            ELEMENT_TIMEOUT,
            TAB,
            DOCUMENT,
        ],
    },
    Operation {
        name: "fill",
        kind: Kind::Device,
        mutates: |_| true,
        help: "Replace the text of a field, as a person would",
        params: &[
            Param::required("selector", Shape::Text, "A CSS selector for the field or its label"),
            Param::required("value", Shape::Text, "The new text; empty clears the field"),
            Param::optional(
                "mode",
                Shape::Choice(&["instant", "typing"]),
                "Enter the text at once (instant, the default) or key by key (typing)",
            ),
            Param::optional(
                "delay",
                Shape::Integer { min: 0, max: 1000 },
                "Milliseconds between keys when typing; 50 unless given",
            ),
            ELEMENT_TIMEOUT,
            TAB,
            DOCUMENT,
        ],
    },
    Operation {
        name: "evaluate",
        kind: Kind::Device,
        mutates: |_| true,
        help: "Run JavaScript in the page and return its value as JSON",
        params: &[
            Param::required("expression", Shape::Text, "The script; if its value is a promise, that is awaited"),
            TIMEOUT,
            TAB,
            DOCUMENT,
        ],
    },
    Operation {
        name: "get-page-text",
        kind: Kind::Device,
        mutates: |_| false,
        help: "Read the text of the page",
        params: &[
            Param::optional(
                "mode",
                Shape::Choice(&["readable", "full", "markdown"]),
                "The main content (readable, the default), all visible text (full), or the main content as markdown",
            ),
            Param::optional("selector", Shape::Text, "Read only the element that this CSS selector matches"),
            TIMEOUT,
            TAB,
            DOCUMENT,
        ],
    },
    Operation {
        name: "screenshot",
        kind: Kind::Device,
        mutates: |_| false,
        help: "Take a picture of the page",
        params: &[
            Param::optional("fullPage", Shape::Flag, "Capture the whole page, not only the part in view"),
            Param::optional("format", Shape::Choice(&["png", "jpeg"]), "The image format; png unless given"),
            Param::optional("quality", Shape::Integer { min: 1, max: 100 }, "The quality of a jpeg; 80 unless given"),
            Param::optional(
                "resolution",
                Shape::Choice(&["native", "viewport"]),
                "One image pixel for each screen pixel (native, the default) or each CSS pixel (viewport)",
            ),
            Param::optional(
                "maxWidth",
                Shape::Integer { min: 1, max: 16_384 },
                "Scale the image down to at most this many pixels across",
            ),
            TIMEOUT,
            TAB,
            DOCUMENT,
        ],
    },
    Operation {
        name: "get-dialog",
        kind: Kind::Device,
        mutates: |_| false,
        help: "Show the alert, confirm or prompt dialog that the page has open, if any",
        params: &[TAB, DOCUMENT],
    },
    Operation {
        name: "handle-dialog",
        kind: Kind::Device,
        mutates: |_| true,
        help: "Accept or dismiss the dialog that the page has open",
        params: &[
            Param::optional("action", Shape::Choice(&["accept", "dismiss"]), "How to answer; accept unless given"),
            Param::optional("promptText", Shape::Text, "The answer to a prompt, instead of the one it suggests"),
            TAB,
            DOCUMENT,
        ],
    },
    Operation {
        name: "control",
        kind: Kind::Device,
        mutates: control_mutates,
        help: "Send one browser-control v1 request: tabs, history, snapshots, keys and scrolling",
        params: &[
            Param::required(
                "request",
                Shape::Object,
                r#"The request, such as {"version":1,"method":"tabs.list"}; the method `documentation` explains the rest"#,
            ),
            DOCUMENT,
        ],
    },
];

fn control_mutates(params: &Params) -> bool {
    let method = params.get("request").and_then(|request| request.get("method")).and_then(Value::as_str);
    !method.is_some_and(|method| CONTROL_READS.contains(&method))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn control_mutates_unless_its_method_is_a_known_read() {
        let mutates = |request| control_mutates(json!({"request": request}).as_object().unwrap());
        assert!(!mutates(json!({"method": "tab.snapshot"})));
        assert!(mutates(json!({"method": "tab.click"})));
        assert!(mutates(json!({"method": "tab.levitate"})));
        assert!(mutates(json!({})));
    }
}
