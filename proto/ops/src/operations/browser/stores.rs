//! What a browser keeps: cookies, storage, the clipboard, downloads, bookmarks and history.

use super::{Group, Param, TAB, TIMEOUT, act, choice, flag, integer, object, objects, read, text};

const PARTITION: Param = text(
    "partition",
    "In this partition's store, instead of the tab's",
);
const AREA: Param = choice(
    "type",
    &["local", "session"],
    "Which storage; local unless given",
);
const BOOKMARKS: &str = "bookmarks[{id, title, url, createdAt}]";
const DOWNLOAD: &str = "download{id, url, filename, state, bytes, startedAt}, data";

pub static COOKIES: Group = Group {
    title: "Cookies and sign-ins",
    methods: &[
        read(
            "get-cookies",
            "Read cookies; history keeps none of their values",
            &[
                text("url", "Those sent to this address; the page's unless given"),
                text("name", "Only with this name"),
                flag("all", "Of every site"),
                text("domain", "Of this domain and those under it"),
                PARTITION,
                TAB,
            ],
            "cookies[{name, value, domain, path, expires, httpOnly, secure, sameSite}], count",
        ),
        act(
            "set-cookie",
            "Set a cookie; history does not keep its value",
            &[
                text("name", "Its name").needed(),
                text("value", "Its value, which may hold {{secret:NAME}}").needed(),
                text(
                    "domain",
                    "The page's host unless given; a leading dot includes subdomains",
                ),
                text("path", "/ unless given"),
                text(
                    "expires",
                    "Such as 2030-01-31T12:00:00Z; otherwise it ends with the browser",
                ),
                flag("httpOnly", "Hide it from scripts"),
                flag("secure", "Send it only over HTTPS"),
                text("sameSite", "Strict, Lax or None"),
                PARTITION,
                TAB,
            ],
            "",
        ),
        act(
            "set-cookies",
            "Set many cookies",
            &[
                objects("cookies", 500, "As get-cookies gives them").needed(),
                PARTITION,
                TAB,
            ],
            "set, failed[{index, name, domain, error}]",
        ),
        act(
            "delete-cookies",
            "Delete the cookies that match",
            &[
                text("name", "With this name"),
                text("domain", "Of exactly this domain"),
                text("url", "Only among those sent to this address"),
                flag("deleteAll", "Whatever their name and domain"),
                PARTITION,
                TAB,
            ],
            "deleted",
        ),
        act(
            "clear-cookies",
            "Delete all cookies",
            &[PARTITION, TAB],
            "deleted",
        ),
        act(
            "copy-cookies",
            "Copy cookies between partitions",
            &[
                object(
                    "from",
                    r#"{"partition":…}, {"tabId":…}, or {} for the default store"#,
                )
                .needed(),
                object("to", "The same").needed(),
                text("domain", "Only those of this domain and those under it"),
            ],
            "copied, failed[{name, domain, error}]",
        ),
        read(
            "save-session",
            "Read a site's cookies and local storage, for `drover session`",
            &[
                text("url", "The site; the page's unless given"),
                flag(
                    "all",
                    "Take the cookies of every site, for a sign-in that spans several",
                ),
                TIMEOUT,
                TAB,
            ],
            "origin, cookies, items, session",
        ),
        act(
            "load-session",
            "Put back what save-session read, for `drover session`",
            &[
                text("session", "As save-session gave it").needed(),
                TIMEOUT,
                TAB,
            ],
            "origin, cookies, items",
        ),
    ],
};

pub static STORAGE: Group = Group {
    title: "Storage, clipboard and downloads",
    methods: &[
        read(
            "get-storage",
            "Read the page's storage",
            in_page![AREA, text("key", "Only this entry")],
            "type, entries, count",
        ),
        act(
            "set-storage",
            "Write to the page's storage",
            in_page![
                text("key", "The entry's name").needed(),
                text("value", "Its text").needed(),
                AREA
            ],
            "",
        ),
        act(
            "clear-storage",
            "Empty the page's storage",
            in_page![choice(
                "type",
                &["local", "session", "both"],
                "Which storage; both unless given"
            )],
            "cleared",
        ),
        read(
            "get-clipboard",
            "Read the clipboard",
            &[TAB],
            "text, hasImage",
        ),
        act(
            "set-clipboard",
            "Put text on the clipboard",
            &[text("text", "Empty unless given"), TAB],
            "",
        ),
        act(
            "download",
            "Fetch a file with the tab's cookies",
            &[text("url", "Its whole address").needed(), TIMEOUT, TAB],
            DOWNLOAD,
        ),
        read(
            "get-downloads",
            "List what has been downloaded, or fetch one file once it is complete",
            &[text("id", "The one to fetch"), TIMEOUT],
            "downloads, count; with an id, as download",
        ),
    ],
};

pub static PLACES: Group = Group {
    title: "Bookmarks, history and home",
    methods: &[
        read("bookmarks-list", "List the bookmarks", &[], BOOKMARKS),
        act(
            "bookmarks-add",
            "Add a bookmark",
            &[
                text("url", "Its address").needed(),
                text("title", "The address unless given"),
            ],
            BOOKMARKS,
        ),
        act(
            "bookmarks-remove",
            "Remove a bookmark",
            &[text("id", "From bookmarks-list").needed()],
            BOOKMARKS,
        ),
        act("bookmarks-clear", "Remove all bookmarks", &[], "cleared"),
        read(
            "history-list",
            "List the pages visited, newest first",
            &[integer("limit", 1, 100_000, "How many; 100 unless given")],
            "entries[{id, url, title, timestamp}], total",
        ),
        act("history-clear", "Forget the pages visited", &[], "cleared"),
        act(
            "set-home",
            "Set the page that new tabs open",
            &[text("url", "Its address; kelpie://start is the start page").needed()],
            "url",
        ),
        read("get-home", "Show the page that new tabs open", &[], "url"),
    ],
};
