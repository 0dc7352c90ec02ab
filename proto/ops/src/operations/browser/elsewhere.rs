//! Methods that Chromium cannot honour. They are declared so that they can be sent to Kelpie's
//! apps.

use super::{Group, Param, act, choice, flag, read, text};

const ENABLED: &[Param] = &[flag("enabled", "True unless given")];
const KEYBOARDS: &[&str] = &["default", "email", "number", "phone", "url"];
const PANELS: &[&str] = &[
    "history",
    "bookmarks",
    "network-inspector",
    "settings",
    "ai",
];

pub static GROUP: Group = Group {
    title: "Only on Kelpie's apps",
    methods: &[
        act(
            "show-keyboard",
            "Raise a phone's keyboard",
            &[
                text("selector", "For this field"),
                choice("keyboardType", KEYBOARDS, "Which one"),
            ],
            "keyboardVisible, keyboardHeight, visibleViewport",
        ),
        act(
            "hide-keyboard",
            "Lower a phone's keyboard",
            &[],
            "keyboardVisible, visibleViewport",
        ),
        read(
            "get-keyboard-state",
            "Describe a phone's keyboard",
            &[],
            "visible, height, type, focusedElement",
        ),
        read(
            "get-renderer",
            "Name a Mac's engine",
            &[],
            "engine, available",
        ),
        act(
            "set-renderer",
            "Switch a Mac's engine",
            &[choice("engine", &["webkit", "chromium"], "To this").needed()],
            "engine, changed",
        ),
        act(
            "safari-auth",
            "Sign in through the system's browser",
            &[text("url", "The page's unless given")],
            "completed, url",
        ),
        act(
            "show-panel",
            "Open one of a phone's panels",
            &[choice("panel", PANELS, "Which").needed()],
            "panel",
        ),
        read(
            "get-cookie-sync-status",
            "Describe the vendor's cookie sync",
            &[],
            "supported, signedIn, peers",
        ),
        read(
            "debug-screens",
            "Describe an iPhone's screens",
            &[],
            "screenCount, screens",
        ),
        act(
            "set-debug-overlay",
            "Switch an iPhone's debug overlay",
            ENABLED,
            "enabled",
        ),
        read("get-debug-overlay", "Say whether it is on", &[], "enabled"),
        act(
            "debug-attach-local-tv",
            "Attach a pretend TV to an iPhone",
            &[],
            "connected, attachPath, port",
        ),
        act("debug-detach-tv", "Detach it", &[], "connected"),
        act(
            "set-tv-sync",
            "Make a TV follow the phone",
            ENABLED,
            "enabled, connected",
        ),
        read(
            "get-tv-sync",
            "Say whether it does",
            &[],
            "enabled, connected, attachPath",
        ),
    ],
};
