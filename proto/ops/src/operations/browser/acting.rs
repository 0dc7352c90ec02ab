//! Navigation, input and scrolling.

use super::{
    ASK_FIRST, DOCUMENT, Group, MAX_TIMEOUT_MS, NTH, PARTIAL, Param, SELECTOR, Shape, TAB, act,
    choice, flag, integer, object, objects, pixels, read, text,
};

const SCROLLED: &str = "scrollX, scrollY, maxScrollY, moved, within";
const LOADED: &str = "url, title, loadTime, status";
const COLOR: Param = text("color", "Mark the spot on the page in this CSS colour");
const DELAY: Param = integer(
    "delay",
    0,
    1000,
    "Milliseconds between keys when typing; 50 unless given",
);

pub static NAVIGATION: Group = Group {
    title: "Navigation",
    methods: &[
        act(
            "navigate",
            "Open an address and wait for the page to load",
            in_page![
                text("url", "The whole address, such as https://example.com/").needed(),
                ASK_FIRST
            ],
            LOADED,
        ),
        act("back", "Go back one page", in_page![ASK_FIRST], LOADED),
        act(
            "forward",
            "Go forward one page",
            in_page![ASK_FIRST],
            LOADED,
        ),
        act("reload", "Load the page again", in_page![ASK_FIRST], LOADED),
        read(
            "get-current-url",
            "Show the tab's address and title",
            &[TAB, DOCUMENT],
            "url, title",
        ),
        read(
            "wait-for-navigation",
            "Wait for the page that the last action led to, or else for the next",
            in_page![],
            LOADED,
        ),
        read(
            "wait-for-element",
            "Wait for an element to appear or to go",
            &[
                SELECTOR,
                NTH,
                PARTIAL,
                choice(
                    "state",
                    &["attached", "visible", "hidden"],
                    "What to wait for; visible unless given",
                ),
                integer(
                    "timeout",
                    1,
                    MAX_TIMEOUT_MS,
                    "Give up after this many milliseconds; 5000 unless given",
                ),
                TAB,
                DOCUMENT,
            ],
            "element{tag, classes, visible}, waitTime",
        ),
    ],
};

pub static INTERACTION: Group = Group {
    title: "Interaction",
    methods: &[
        act(
            "click",
            "Click an element once it is visible, still and uncovered",
            on_element![SELECTOR, NTH, PARTIAL, COLOR],
            "element{tag, role, name, selector, text}, matches, newTabs[{id, url}]",
        ),
        act(
            "tap",
            "Click at a point, whatever is there",
            in_page![
                pixels("x", "From the left").needed(),
                pixels("y", "From the top").needed(),
                choice(
                    "coordinateSpace",
                    &["viewport", "screenshot"],
                    "CSS pixels, or those of the last screenshot"
                ),
                COLOR,
            ],
            "x, y, appliedX, appliedY, offsetX, offsetY, diagnostics",
        ),
        act(
            "fill",
            "Replace the text of a field, as a person would",
            on_element![
                SELECTOR,
                NTH,
                PARTIAL,
                text(
                    "value",
                    "The new text, which may hold {{secret:NAME}}; empty clears the field"
                )
                .needed(),
                choice(
                    "mode",
                    &["instant", "typing"],
                    "Enter the text at once (the default) or key by key"
                ),
                DELAY,
            ],
            "selector, value, altered, element, matches",
        ),
        act(
            "type",
            "Type text key by key, adding to what is there",
            on_element![
                text("selector", "The field; otherwise whatever has the focus"),
                NTH,
                PARTIAL,
                text("text", "The text, which may hold {{secret:NAME}}").needed(),
                DELAY,
            ],
            "typed, element, matches",
        ),
        act(
            "select-option",
            "Choose an option of a select element",
            on_element![
                SELECTOR,
                NTH,
                PARTIAL,
                text("value", "The option's value or, failing that, its text").needed(),
                flag(
                    "add",
                    "In a list of several choices, keep those that are chosen"
                )
            ],
            "selected{value, text}, deselected, element, matches",
        ),
        act(
            "check",
            "Tick a checkbox or a radio button",
            on_element![SELECTOR, NTH, PARTIAL],
            "checked, element, matches",
        ),
        act(
            "uncheck",
            "Untick a checkbox",
            on_element![SELECTOR, NTH, PARTIAL],
            "checked, element, matches",
        ),
        act(
            "press-key",
            "Press a key",
            in_page![
                text("key", "A character or a name, such as Enter or Control+a").needed(),
                text("code", "The physical key to report, such as NumpadEnter"),
                Param::optional(
                    "modifiers",
                    Shape::TextList,
                    "Keys to hold: Alt, Control, Meta, Shift"
                ),
            ],
            "key",
        ),
        act(
            "swipe",
            "Draw a finger across the page",
            in_page![
                object("from", r#"Where to start, as {"x":…,"y":…}"#).needed(),
                object("to", "Where to end").needed(),
                integer(
                    "durationMs",
                    0,
                    10_000,
                    "How long it takes; 400 unless given"
                ),
                integer("steps", 1, 500, "In how many moves; 20 unless given"),
                COLOR,
            ],
            "from, to, durationMs, steps, direction",
        ),
        act(
            "set-input-files",
            "Give files to a file input",
            on_element![
                SELECTOR,
                NTH,
                PARTIAL,
                objects(
                    "files",
                    100,
                    "Each with name, data in base64 and optionally mimeType; none clears it"
                )
                .needed(),
            ],
            "files[{name, size, type}], matches",
        ),
        read(
            "get-tap-calibration",
            "Show the offset that is added to each tap",
            &[],
            "offsetX, offsetY",
        ),
        act(
            "set-tap-calibration",
            "Set the offset that is added to each tap",
            &[
                pixels("offsetX", "To the right").needed(),
                pixels("offsetY", "Downwards").needed(),
            ],
            "offsetX, offsetY",
        ),
        act(
            "coordinate-diagnostics",
            "Say what lies at points, and what taps, swipes and scrolls there set off",
            in_page![
                objects(
                    "points",
                    100,
                    "Each with x, y and optionally label and expectedSelector"
                ),
                objects(
                    "actions",
                    100,
                    "Each with a type of tap, swipe or scroll, and that method's parameters"
                ),
                text("setupExpression", "JavaScript to run first"),
                text("exportExpression", "JavaScript to run last"),
                flag("captureScreenshot", "Add a screenshot"),
                choice("screenshotFormat", &["png", "jpeg"], "Its format"),
                choice(
                    "screenshotResolution",
                    &["native", "viewport"],
                    "Its resolution"
                ),
            ],
            "viewport, points, actions, eventLog, setupResult, exportResult, screenshot, \
             classification{status, reason}",
        ),
    ],
};

pub static SCROLLING: Group = Group {
    title: "Scrolling",
    methods: &[
        act(
            "scroll",
            "Scroll the page by so many pixels",
            in_page![
                pixels("deltaX", "To the right"),
                pixels("deltaY", "Downwards")
            ],
            SCROLLED,
        ),
        act(
            "scroll2",
            "Scroll an element into view, paging down until it exists",
            in_page![
                SELECTOR,
                NTH,
                PARTIAL,
                choice(
                    "position",
                    &["top", "center", "bottom"],
                    "Where it should end up; center unless given"
                ),
                integer(
                    "maxScrolls",
                    0,
                    50,
                    "How many pages to go down in search of it; 10 unless given"
                ),
            ],
            "element{tag, visible, rect}, scrollsPerformed, viewport",
        ),
        act("scroll-to-top", "Scroll to the top", in_page![], SCROLLED),
        act(
            "scroll-to-bottom",
            "Scroll to the bottom",
            in_page![],
            SCROLLED,
        ),
        act(
            "scroll-to-y",
            "Scroll to a position",
            in_page![
                pixels("y", "From the top").needed(),
                pixels("x", "From the left")
            ],
            SCROLLED,
        ),
    ],
};
