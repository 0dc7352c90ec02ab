//! Reading a page: its DOM, its meaning and its looks.

use super::{Group, NTH, PARTIAL, Param, SELECTOR, act, choice, flag, integer, read, text};

const FOUND: &str = "found, element{tag, text, selector, rect}";
const WORDS: Param = text("text", "Part of its text or name, in any case").needed();
const WATCH: Param = text("watchId", "From watch-mutations").needed();
const INDEX: Param = integer(
    "index",
    0,
    100_000,
    "Its number in the last screenshot-annotated",
)
.needed();
const FULL_PAGE: Param = flag(
    "fullPage",
    "Capture the whole page, not only the part in view",
);
const FORMAT: Param = choice(
    "format",
    &["png", "jpeg"],
    "The image format; png unless given",
);
const QUALITY: Param = integer("quality", 1, 100, "The quality of a jpeg; 80 unless given");
const RESOLUTION: Param = choice(
    "resolution",
    &["native", "viewport"],
    "One image pixel for each screen pixel (native) or each CSS pixel (viewport)",
);
const MAX_WIDTH: Param = integer(
    "maxWidth",
    1,
    16_384,
    "Scale the image down to at most this many pixels across",
);

pub static DOM: Group = Group {
    title: "DOM and scripts",
    methods: &[
        read(
            "get-dom",
            "Read HTML",
            in_page![
                text("selector", "Of this element; html unless given"),
                NTH,
                PARTIAL,
                integer(
                    "depth",
                    0,
                    1000,
                    "Leave out elements more than this many levels down"
                ),
            ],
            "html, nodeCount",
        ),
        read(
            "query-selector",
            "Describe the first visible match of a selector",
            in_page![SELECTOR, NTH, PARTIAL],
            "found, element{tag, id, text, classes, rect, visible, attributes}",
        ),
        read(
            "query-selector-all",
            "Count the matches of a selector, and describe the first 100",
            in_page![SELECTOR, PARTIAL],
            "count, elements[{tag, id, text, rect}]",
        ),
        read(
            "get-element-text",
            "Read an element's text",
            in_page![SELECTOR, NTH, PARTIAL],
            "text",
        ),
        read(
            "get-attributes",
            "Read an element's attributes",
            in_page![SELECTOR, NTH, PARTIAL],
            "attributes",
        ),
        read(
            "is-element-obscured",
            "Say whether a phone's keyboard hides an element; Chromium has no such keyboard",
            in_page![SELECTOR, NTH, PARTIAL],
            "element, obscured, reason, keyboardOverlap, suggestion",
        ),
        act(
            "evaluate",
            "Run JavaScript in the page and return its value as JSON",
            in_page![
                text(
                    "expression",
                    "The script; if its value is a promise, that is awaited"
                )
                .needed()
            ],
            "result, type",
        ),
        read(
            "query-shadow-dom",
            "Find an element inside a shadow root",
            in_page![
                text("hostSelector", "The element that has the shadow root").needed(),
                text(
                    "shadowSelector",
                    "What to find there; anything unless given"
                ),
                flag(
                    "pierce",
                    "Also look in shadow roots within it; true unless given"
                ),
            ],
            "found, element{tag, text, selector, shadowHost, rect, visible, interactable}",
        ),
        read(
            "get-shadow-roots",
            "List the open shadow roots",
            in_page![],
            "hosts[{selector, tag, mode, childCount}], count",
        ),
        read(
            "watch-mutations",
            "Start to record changes to the DOM, for as long as the document lasts",
            in_page![
                text("selector", "Within this element; body unless given"),
                NTH,
                PARTIAL,
                flag("attributes", "Record attributes; true unless given"),
                flag(
                    "childList",
                    "Record added and removed nodes; true unless given"
                ),
                flag("subtree", "Include descendants; true unless given"),
                flag("characterData", "Record changes to text"),
            ],
            "watchId, watching",
        ),
        read(
            "get-mutations",
            "Read what a watch has recorded",
            in_page![WATCH, flag("clear", "Forget it; true unless given")],
            "mutations[{type, target, timestamp, added, removed, attribute, oldValue, newValue}], \
             count, hasMore",
        ),
        read(
            "stop-watching",
            "End a watch",
            in_page![WATCH],
            "totalMutations",
        ),
    ],
};

pub static SEMANTIC: Group = Group {
    title: "Finding and reading",
    methods: &[
        read(
            "find-element",
            "Find a visible element by its text",
            in_page![
                WORDS,
                text("role", "Only with this role"),
                text("selector", "Only among these")
            ],
            FOUND,
        ),
        read(
            "find-button",
            "Find a visible button by its text",
            in_page![WORDS],
            FOUND,
        ),
        read(
            "find-link",
            "Find a visible link by its text",
            in_page![WORDS],
            FOUND,
        ),
        read(
            "find-input",
            "Find a visible field",
            in_page![
                text("label", "Part of its label"),
                text("placeholder", "Part of its placeholder"),
                text("name", "Its name attribute"),
            ],
            "found, element{tag, type, name, selector, rect}",
        ),
        read(
            "get-accessibility-tree",
            "Read the page as roles and names",
            in_page![
                text("root", "From this element; body unless given"),
                NTH,
                PARTIAL,
                integer(
                    "maxDepth",
                    0,
                    100,
                    "How many levels of roles; 5 unless given"
                ),
                flag("interactableOnly", "Only what can be clicked or filled"),
            ],
            "tree{role, name, value, level, checked, pressed, selected, expanded, disabled, \
             required, focused, children}, nodeCount",
        ),
        read(
            "get-visible-elements",
            "List up to 200 elements that are in view",
            in_page![
                flag("interactableOnly", "Only what can be clicked or filled"),
                flag("includeText", "Include their text; true unless given"),
            ],
            "viewport, elements[{tag, selector, text, rect, role, interactable, type, name, \
             placeholder, value}], count",
        ),
        read(
            "get-page-text",
            "Read the text of the page",
            in_page![
                choice(
                    "mode",
                    &["readable", "full", "markdown"],
                    "The main content (the default), all text, or markdown"
                ),
                text("selector", "Read only this element"),
                NTH,
                PARTIAL,
            ],
            "title, byline, content, wordCount, language, excerpt",
        ),
        read(
            "get-form-state",
            "Read forms, their fields and whether they are valid",
            in_page![
                text("selector", "Only the forms in, at or around this element"),
                NTH,
                PARTIAL,
            ],
            "forms[{selector, action, method, fields, isValid, emptyRequired, submitButton}], \
             formCount",
        ),
        read(
            "get-links",
            "List up to 200 links",
            in_page![],
            "links[{href, text}], count",
        ),
    ],
};

pub static SCREENSHOTS: Group = Group {
    title: "Screenshots",
    methods: &[
        read(
            "screenshot",
            "Take a picture of the page",
            in_page![FULL_PAGE, FORMAT, QUALITY, RESOLUTION, MAX_WIDTH],
            "image, width, height, format, resolution, viewportWidth, viewportHeight, \
             imageScaleX, imageScaleY",
        ),
        read(
            "screenshot-annotated",
            "Take a picture with a number on each element",
            in_page![
                FULL_PAGE,
                FORMAT,
                QUALITY,
                RESOLUTION,
                MAX_WIDTH,
                flag(
                    "interactableOnly",
                    "Number only what can be clicked or filled; true unless given"
                ),
                choice(
                    "labelStyle",
                    &["numbered", "badge"],
                    "A box with a number (the default), or the number alone"
                ),
            ],
            "as screenshot, and annotations[{index, role, name, selector, rect}], \
             annotationSessionId, validUntil",
        ),
        act(
            "click-annotation",
            "Click a numbered element",
            on_element![INDEX],
            "element{role, name, selector}",
        ),
        act(
            "fill-annotation",
            "Fill a numbered field",
            on_element![INDEX, text("value", "The new text").needed()],
            "element, value",
        ),
    ],
};
