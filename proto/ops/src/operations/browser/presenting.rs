//! Showing a page to people: overlays, the 3D inspector, and scripts that can be filmed.

use super::{
    Group, NTH, PARTIAL, Param, SELECTOR, TAB, act, choice, flag, integer, number, object, objects,
    read, text,
};

const RUN: Param = text("runId", "Which run; the latest unless given");

pub static OVERLAYS: Group = Group {
    title: "Overlays and the 3D inspector",
    methods: &[
        act(
            "toast",
            "Show a message for 3 s",
            in_page![text("message", "Its text").needed()],
            "message",
        ),
        act(
            "show-commentary",
            "Show a caption",
            in_page![
                text("text", "Its text").needed(),
                choice(
                    "position",
                    &["top", "center", "bottom"],
                    "bottom unless given"
                ),
                integer(
                    "durationMs",
                    0,
                    3_600_000,
                    "For how long; 3000 unless given, and 0 keeps it"
                ),
            ],
            "text, position, durationMs",
        ),
        act("hide-commentary", "Remove the caption", in_page![], ""),
        act(
            "highlight",
            "Draw a box around an element",
            in_page![
                SELECTOR,
                NTH,
                PARTIAL,
                text("color", "A CSS colour; #EF4444 unless given"),
                integer("thickness", 1, 100, "Of the line; 2 unless given"),
                integer("padding", 0, 1000, "Around the element; 4 unless given"),
                choice("animation", &["appear", "draw"], "appear unless given"),
                integer(
                    "durationMs",
                    0,
                    3_600_000,
                    "For how long; 2000 unless given, and 0 keeps it"
                ),
            ],
            "selector, rect, color",
        ),
        act("hide-highlight", "Remove the box", in_page![], ""),
        act(
            "snapshot-3d-enter",
            "Show the page's elements as a stack of layers",
            in_page![],
            "elements",
        ),
        act("snapshot-3d-exit", "Go back to the page", in_page![], ""),
        read(
            "snapshot-3d-status",
            "Say whether the layers are shown",
            in_page![],
            "active",
        ),
        act(
            "snapshot-3d-set-mode",
            "Choose what dragging does",
            in_page![text("mode", "rotate or scroll").needed()],
            "mode",
        ),
        act(
            "snapshot-3d-zoom",
            "Zoom the layers",
            in_page![
                number("delta", -10.0, 10.0, "Positive zooms in"),
                text("direction", "Or in or out")
            ],
            "delta",
        ),
        act(
            "snapshot-3d-reset-view",
            "Undo all turning and zooming",
            in_page![],
            "",
        ),
    ],
};

pub static SCRIPTS: Group = Group {
    title: "Scripts",
    methods: &[
        act(
            "play-script",
            "Run many methods in one job, and film it if asked",
            &[
                objects(
                    "actions",
                    1000,
                    r#"Steps such as {"action":"click","selector":"a"}"#,
                )
                .needed(),
                flag("video", "Film the tab, and answer with the MP4"),
                integer(
                    "defaultWaitBetweenActions",
                    0,
                    30_000,
                    "Milliseconds between steps",
                ),
                flag("continueOnError", "Go on after a step that fails"),
                text(
                    "overlayColor",
                    "Of the mark that shows each click; #3B82F6 unless given",
                ),
                integer(
                    "version",
                    0,
                    1000,
                    "1 for Kelpie's strict scripts, which take the following too",
                ),
                text("name", "What to call the run"),
                text("sessionId", "Not supported; see `drover session`"),
                object("inputs", "What the client has filled in"),
                object(
                    "capture",
                    "formats (video, gif, screenshots), fps, maxWidth, maxDurationMs, maxBytes",
                ),
                object("tapIndicator", "color, radius and durationMs of the mark"),
                object(
                    "pointer",
                    "With enabled, the mark glides from click to click in durationMs",
                ),
                TAB,
            ],
            "runId, actionsExecuted, actionsSucceeded, totalDurationMs, errors, screenshots, \
             outputs, artifacts, video",
        ),
        act(
            "abort-script",
            "Stop a script, and say how far it got",
            &[RUN],
            "as play-script, with aborted",
        ),
        read(
            "get-script-status",
            "Say how a script is doing",
            &[RUN],
            "playing, state, runId, currentAction, currentActionName, totalActions, elapsedMs, \
             artifacts",
        ),
        read(
            "get-script-artifact",
            "Read part of a run's film or screenshot",
            &[
                text("runId", "From play-script").needed(),
                text("artifactId", "From its artifacts").needed(),
                integer("offset", 0, i64::MAX, "From this byte"),
                integer(
                    "length",
                    1,
                    1_048_576,
                    "This many bytes; 262144 unless given",
                ),
            ],
            "data, offset, nextOffset, eof, mimeType, byteLength, sha256",
        ),
    ],
};
