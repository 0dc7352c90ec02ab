//! A tab's console and its traffic.

use super::{Group, ONLY_TAB, Param, TAB, act, choice, integer, objects, read, text};

const SINCE: Param = text(
    "since",
    "Only from this time on: ISO 8601, or Unix milliseconds",
);
const LIMIT: Param = integer(
    "limit",
    1,
    100_000,
    "At most this many, the newest; 100 unless given",
);
const URL_PATTERN: Param = text("urlPattern", "Part of the address");
const DETAIL: &str = "id, method, url, statusCode, category, requestHeaders, responseHeaders, \
                      requestBody, responseBody";
const TYPES: &[&str] = &[
    "document",
    "script",
    "stylesheet",
    "image",
    "font",
    "xhr",
    "fetch",
    "websocket",
    "other",
];

pub static CONSOLE: Group = Group {
    title: "Console",
    methods: &[
        read(
            "get-console-messages",
            "Read what the tab's pages have logged",
            &[
                choice(
                    "level",
                    &["log", "warn", "error", "info", "debug"],
                    "Only of this level",
                ),
                SINCE,
                LIMIT,
                TAB,
            ],
            "messages[{level, text, source, line, column, timestamp, stackTrace}], count, hasMore",
        ),
        read(
            "get-js-errors",
            "Read the errors that no script caught",
            &[TAB],
            "errors[{type, text, source, line, column, timestamp, stackTrace}], count",
        ),
        act("clear-console", "Forget both", &[TAB], "cleared"),
    ],
};

pub static NETWORK: Group = Group {
    title: "Network",
    methods: &[
        read(
            "get-network-log",
            "List the tab's requests, with their timing",
            &[
                choice("type", TYPES, "Only of this type"),
                choice(
                    "status",
                    &["success", "error", "pending"],
                    "Only in this state",
                ),
                SINCE,
                integer(
                    "limit",
                    1,
                    100_000,
                    "At most this many, the newest; 200 unless given",
                ),
                TAB,
            ],
            "entries[{url, type, method, status, mimeType, size, transferSize, timing}], count, \
             hasMore, summary",
        ),
        act(
            "clear-network-log",
            "Forget the tab's requests",
            &[TAB],
            "cleared",
        ),
        read(
            "get-resource-timeline",
            "Show when each part of the page loaded",
            in_page![],
            "pageUrl, navigationStart, domContentLoaded, domComplete, loadEvent, resources[{url, \
             type, start, end, status}]",
        ),
        read(
            "network-list",
            "List the tab's requests for the inspector",
            &[
                text("method", "Such as POST"),
                text("category", "HTML, JSON, JS, CSS, Image, Font, XML or Other"),
                text("statusRange", "Such as 404 or 200-299"),
                URL_PATTERN,
                TAB,
            ],
            "entries[{index, method, url, statusCode, contentType, category, duration, size}], \
             total",
        ),
        read(
            "network-detail",
            "Show one request with its headers and bodies",
            &[
                integer("index", 0, i64::MAX, "From network-list").needed(),
                TAB,
            ],
            DETAIL,
        ),
        read(
            "network-select",
            "Pick a request, and show it",
            &[
                integer("index", 0, i64::MAX, "From network-list"),
                URL_PATTERN,
                TAB,
            ],
            DETAIL,
        ),
        read(
            "network-current",
            "Show the request that was picked",
            &[TAB],
            DETAIL,
        ),
        act(
            "network-clear",
            "Forget the tab's requests",
            &[TAB],
            "cleared",
        ),
        read(
            "get-websockets",
            "List the tab's WebSockets",
            &[TAB],
            "connections[{url, readyState, protocol, messagesSent, messagesReceived, createdAt}], \
             count",
        ),
        read(
            "get-websocket-messages",
            "Read what went over them",
            &[
                integer("connectionIndex", 0, i64::MAX, "Only of this one"),
                integer(
                    "limit",
                    1,
                    500,
                    "At most this many, the newest; 100 unless given",
                ),
                TAB,
            ],
            "messages[{connectionIndex, direction, data, timestamp}], count",
        ),
        act(
            "set-request-interception",
            "Block or answer requests; the first rule that fits decides",
            &[
                objects(
                    "rules",
                    200,
                    "Each with pattern (a glob), action (block, mock or allow) and mockResponse",
                )
                .needed(),
                ONLY_TAB,
            ],
            "activeRules",
        ),
        read(
            "get-intercepted-requests",
            "List the tab's requests that were blocked or answered",
            &[SINCE, LIMIT, TAB],
            "requests[{url, method, action, rule, timestamp}], count",
        ),
        act(
            "clear-request-interception",
            "Drop the rules",
            &[ONLY_TAB],
            "cleared",
        ),
    ],
};
