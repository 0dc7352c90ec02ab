//! The browser around its pages: tabs, frames, dialogs, the viewport and the device itself.

use super::{
    ASK_FIRST, DOCUMENT, Group, NTH, ONLY_TAB, PARTIAL, Param, TAB, act, choice, control, flag,
    integer, method, number, object, read, text,
};

const THIS_TAB: Param = text("tabId", "The tab's id, its name, or `active`").needed();
const RESIZED: &str = "viewport, activePresetId";

pub static TABS: Group = Group {
    title: "Tabs and partitions",
    methods: &[
        read(
            "get-tabs",
            "List the tabs",
            &[],
            "windowId, tabs[{id, url, title, active, isLoading, document, name, partition, \
             persistent}], count, activeTab",
        ),
        act(
            "new-tab",
            "Open a tab and make it the active one",
            &[
                text("url", "The address to open; the home page unless given"),
                text("name", "A name by which --tab finds it"),
                text(
                    "partition",
                    "Give it the cookies and storage of this partition, made if need be",
                ),
                flag(
                    "persistent",
                    "Keep the partition after its last tab, and across restarts; true for a new \
                     one",
                ),
                super::TIMEOUT,
            ],
            "tabId, tab, tabCount, windowId",
        ),
        act(
            "switch-tab",
            "Make a tab the active one",
            &[THIS_TAB],
            "tab, windowId",
        ),
        act(
            "close-tab",
            "Close a tab; the last one is replaced by a blank one",
            &[THIS_TAB, ASK_FIRST],
            "closed, tabCount, windowId",
        ),
        read(
            "get-partitions",
            "List the partitions",
            &[],
            "partitions[{id, tabCount, persistent}]",
        ),
        act(
            "delete-partition",
            "Close a partition's tabs and wipe its storage",
            &[text("id", "Its id").needed()],
            "deleted, tabsClosed, existed",
        ),
    ],
};

pub static FRAMES_AND_DIALOGS: Group = Group {
    title: "Frames and dialogs",
    methods: &[
        read(
            "get-iframes",
            "List the frames of the current frame",
            in_page![],
            "iframes[{id, src, name, selector, rect, visible, crossOrigin}], count",
        ),
        act(
            "switch-to-iframe",
            "Make later methods on this tab work inside a frame, of any origin",
            in_page![
                integer("iframeId", 0, 10_000, "Its id in get-iframes"),
                text("selector", "Or a selector for it"),
                NTH,
                PARTIAL,
            ],
            "iframe{id, src}, context",
        ),
        act("switch-to-main", "Leave all frames", &[TAB], "context"),
        read(
            "get-iframe-context",
            "Say which frame methods work in",
            &[TAB],
            "context, iframe",
        ),
        read(
            "get-dialog",
            "Show the alert, confirm or prompt dialog that the page has open, if any",
            &[TAB, DOCUMENT],
            "showing, dialog{type, message, defaultValue}",
        ),
        act(
            "handle-dialog",
            "Accept or dismiss the dialog that the page has open",
            &[
                choice(
                    "action",
                    &["accept", "dismiss"],
                    "How to answer; accept unless given",
                ),
                text(
                    "promptText",
                    "The answer to a prompt, instead of the one it suggests",
                ),
                TAB,
                DOCUMENT,
            ],
            "action, dialogType",
        ),
        act(
            "set-dialog-auto-handler",
            "Answer dialogs as they open",
            &[
                flag("enabled", "True unless given"),
                choice(
                    "defaultAction",
                    &["accept", "dismiss", "queue"],
                    "accept unless given; queue leaves them open",
                ),
                text("promptText", "The answer to prompts"),
                ONLY_TAB,
            ],
            "enabled",
        ),
    ],
};

pub static VIEWPORT: Group = Group {
    title: "Viewport and location",
    methods: &[
        read(
            "get-viewport",
            "Measure the viewport",
            in_page![],
            "width, height, devicePixelRatio, platform, deviceName, orientation",
        ),
        act(
            "resize-viewport",
            "Give the viewport a size",
            &[
                integer("width", 50, 8192, "In CSS pixels; as it is unless given"),
                integer("height", 50, 8192, "The same"),
                ONLY_TAB,
            ],
            "viewport, originalViewport, activePresetId",
        ),
        act(
            "reset-viewport",
            "Let the viewport fill the window again",
            &[ONLY_TAB],
            RESIZED,
        ),
        read(
            "get-viewport-presets",
            "List the sizes of common phones, tablets and laptops",
            &[TAB],
            "supportsViewportPresets, presets[{id, name, viewport}], availablePresetIds, \
             activePresetId",
        ),
        act(
            "set-viewport-preset",
            "Give the viewport one of those sizes",
            &[text("presetId", "Such as compact-base").needed(), ONLY_TAB],
            "activePresetId, preset, viewport",
        ),
        read(
            "get-orientation",
            "Say which way the viewport lies",
            in_page![],
            "orientation, locked",
        ),
        act(
            "set-orientation",
            "Turn the viewport",
            &[
                choice(
                    "orientation",
                    &["portrait", "landscape", "auto"],
                    "auto undoes the turn",
                )
                .needed(),
                ONLY_TAB,
            ],
            "orientation, locked, activePresetId, viewport",
        ),
        act(
            "set-fullscreen",
            "Let the window fill the screen",
            &[flag("enabled", "True unless given"), TAB],
            "enabled",
        ),
        read(
            "get-fullscreen",
            "Say whether the window fills the screen",
            &[TAB],
            "enabled",
        ),
        act(
            "set-geolocation",
            "Give pages a position, and the permission to read it",
            &[
                number("latitude", -90.0, 90.0, "In degrees").needed(),
                number("longitude", -180.0, 180.0, "In degrees").needed(),
                number("accuracy", 0.0, 10_000_000.0, "In metres; 10 unless given"),
                ONLY_TAB,
            ],
            "geolocation{latitude, longitude, accuracy}",
        ),
        act(
            "clear-geolocation",
            "Take the position away again",
            &[ONLY_TAB],
            "",
        ),
    ],
};

pub static DEVICE: Group = Group {
    title: "The device",
    methods: &[
        method(
            "control",
            control::mutates,
            "Send one browser-control v1 request: snapshots, references and locators",
            &[
                object(
                    "request",
                    r#"Such as {"version":1,"method":"tabs.list"}; its method `documentation` has the rest"#,
                )
                .needed(),
                text("tabId", "In place of the request's own: a tab's id, its name, or `active`"),
                DOCUMENT,
            ],
            "the protocol's own envelope",
        ),
        read("get-device-info", "Describe the device", &[], "name, platform, version, device, display, browser, app"),
        read(
            "get-capabilities",
            "List the methods that the device serves",
            &[],
            "version, platform, supported, partial, unsupported",
        ),
        act("present", "Bring the browser to the front", &[TAB], "presented"),
        act(
            "report-issue",
            "Leave a report of a problem in the device's folder",
            &[
                text("category", "What kind of problem").needed(),
                text("command", "The method that had it").needed(),
                text("error", "What that said"),
                text("context", "What was being done"),
                text("url", "On which page"),
                object("params", "With which parameters"),
                object("diagnostics", "Any other facts"),
                text("screenshotBase64", "A picture"),
            ],
            "reportId, storedAt, platform, deviceId",
        ),
        act(
            "close-browser",
            "Close the browser; the next job opens it again, unless the device has no relay",
            &[],
            "accepted",
        ),
    ],
};
