//! A device with `--lan`, as Kelpie's CLI would meet it.

use std::{net::SocketAddr, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use super::http::{Message, exchange, request};
use crate::harness::{Fleet, Process, serve_page, until};

struct Kiosk<'a> {
    fleet: &'a Fleet,
    process: Process,
    address: SocketAddr,
}

impl<'a> Kiosk<'a> {
    fn start(fleet: &'a Fleet, flags: &[&str]) -> Self {
        let (process, address) = fleet.start_lan_device(
            "kiosk",
            &[&["--name", "kiosk", "--port", "0"], flags].concat(),
        );
        Self {
            fleet,
            process,
            address,
        }
    }

    fn post(&self, path: &str, token: &str, body: Value) -> Message {
        let accept = "Accept: application/json, text/event-stream\r\nSec-Fetch-Mode: cors";
        request(
            self.address,
            &format!("POST {path}"),
            &format!("Authorization: Bearer {token}\r\n{accept}\r\n"),
            &body.to_string(),
        )
    }

    /// Plain pairing, with the owner's answer.
    fn pair(&self, client: &str, answer: &str) -> Value {
        let asked = self.post(
            "/v1/pair",
            "",
            json!({"clientId": client, "clientName": format!("{client}\u{1b}[2J")}),
        );
        let poll = || {
            request(
                self.address,
                &format!(
                    "GET /v1/pair/status?requestId={}",
                    asked.body["requestId"].as_str().unwrap()
                ),
                "",
                "",
            )
            .body
        };
        assert_eq!(
            (asked.verdict(), &poll()["status"]),
            ("202".to_owned(), &json!("pending"))
        );
        assert!(
            !self
                .fleet
                .drover_in("kiosk", &["pairing"])
                .says(client)
                .stdout
                .contains('\u{1b}')
        );
        self.fleet.drover_in("kiosk", &["pairing", answer]).exits(0);
        poll()
    }

    fn token(&self, client: &str, answer: &str) -> String {
        self.pair(client, answer)["token"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn nobody_gets_in_unless_the_owner_says_so_and_for_as_long_as_they_say() {
    let fleet = Fleet::start();
    let mut kiosk = Kiosk::start(&fleet, &[]);
    let verdicts = |kiosk: &Kiosk<'_>, tokens: &[&str]| {
        tokens
            .iter()
            .map(|it| kiosk.post("/v1/get-tabs", it, json!({})).verdict())
            .collect::<Vec<_>>()
            .join(",")
    };
    let info = kiosk.post("/v1/get-device-info", "", json!({})).body;
    assert_eq!(
        (&info["name"], &info["requiresPairing"], &info["browser"]),
        (&json!("kiosk"), &json!(true), &Value::Null)
    );
    let readiness = fleet.path("kiosk/device/readiness.json");
    let launch: Value = fleet
        .await_line("kiosk/device/readiness.json")
        .parse()
        .unwrap();
    assert_eq!(
        (
            readiness.metadata().unwrap().permissions().mode() & 0o777,
            &launch["port"]
        ),
        (0o600, &json!(kiosk.address.port()))
    );
    let launch = launch["token"].as_str().unwrap();
    let [once, always, revoked, leaving] = [
        ("a", "once"),
        ("b", "always"),
        ("c", "always"),
        ("d", "always"),
    ]
    .map(|(id, answer)| kiosk.token(id, answer));
    assert_eq!(
        verdicts(&kiosk, &["", &once, &always, &revoked, launch]),
        "401 UNAUTHORIZED,200,200,200,200"
    );
    assert!(!fleet.read("kiosk/device/lan.json").contains(&always));

    fleet
        .drover_in("kiosk", &["pairing", "revoke", "c[2J"])
        .exits(0);
    assert_eq!(
        request(
            kiosk.address,
            "DELETE /v1/pair",
            &format!("Authorization: Bearer {leaving}\r\n"),
            ""
        )
        .verdict(),
        "200"
    );
    assert_eq!(kiosk.pair("e", "no")["status"], "denied");
    assert_eq!(
        kiosk
            .post("/v1/pair", "", json!({"clientId": "f"}))
            .verdict(),
        "403 DENIED"
    );
    fleet.drover_in("kiosk", &["pause"]).exits(0);
    assert_eq!(verdicts(&kiosk, &[&always]), "403 FORBIDDEN");
    fleet.drover_in("kiosk", &["resume"]).exits(0);

    kiosk.process.stop().exits(0);
    assert!(!readiness.exists());
    let kiosk = Kiosk::start(&fleet, &["--access", "read-only"]);
    assert_eq!(
        verdicts(&kiosk, &[&always, &once, &revoked, &leaving, launch]),
        format!("200{}", ",401 UNAUTHORIZED".repeat(4))
    );
    assert_eq!(
        kiosk.post("/v1/reload", &always, json!({})).verdict(),
        "403 FORBIDDEN"
    );
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn requests_meet_the_protocols_gates_statuses_and_spellings() {
    let fleet = Fleet::start();
    let kiosk = Kiosk::start(&fleet, &["--trust-loopback"]);
    let (address, page) = (kiosk.address, serve_page("<title>Hi</title><input id=a>"));
    let raw =
        |rest: &str| exchange(address, &format!("POST /v1/get-tabs HTTP/1.1\r\n{rest}")).verdict();
    let heads = [
        ("Host: localhost\r\nContent-Length: 0\r\n\r\n", "200"),
        (
            "Host: rebound.test\r\nContent-Length: 0\r\n\r\n",
            "403 FORBIDDEN",
        ),
        (
            "Host: localhost\r\nOrigin: null\r\nContent-Length: 0\r\n\r\n",
            "403 FORBIDDEN",
        ),
        (
            "Host: localhost\r\nSec-Fetch-Site: cross-site\r\nContent-Length: 0\r\n\r\n",
            "403 FORBIDDEN",
        ),
        ("Host: localhost\r\n\r\n", "411 LENGTH_REQUIRED"),
        (
            "Host: localhost\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            "400 BAD_REQUEST",
        ),
        (
            "Host: localhost\r\nAuthorization: a\r\nAuthorization: b\r\nContent-Length: 0\r\n\r\n",
            "400 BAD_REQUEST",
        ),
        (
            "Host: localhost\r\nContent-Length: 60000000\r\n\r\n",
            "413 PAYLOAD_TOO_LARGE",
        ),
        (
            "Host: localhost\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\n{}",
            "415 UNSUPPORTED_MEDIA_TYPE",
        ),
        (
            "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 1\r\n\r\n{",
            "400 INVALID_JSON",
        ),
    ];
    heads
        .iter()
        .for_each(|(head, verdict)| assert_eq!(raw(head), *verdict, "{head}"));
    let calls = [
        (
            "navigate",
            json!({"url": page, "unknown": 1, "tabId": null, "message": "Hello"}),
            "200",
        ),
        ("navigate", json!({}), "400 MISSING_PARAM"),
        ("navigate", json!({"url": true}), "400 INVALID_PARAMS"),
        (
            "navigate",
            json!({"url": format!("http://localhost:{}/health", address.port())}),
            "403 ACCESS_DENIED",
        ),
        (
            "click",
            json!({"selector": "#no", "timeout": 0}),
            "404 ELEMENT_NOT_FOUND",
        ),
        (
            "wait-for-element",
            json!({"selector": "#no", "timeout": 50}),
            "408 TIMEOUT",
        ),
        ("levitate", json!({}), "404 NOT_FOUND"),
        ("show-keyboard", json!({}), "501 PLATFORM_NOT_SUPPORTED"),
        ("get-web-sockets", json!({}), "200"),
        ("get-web-socket-messages", json!({}), "200"),
        ("snapshot3d-enter", json!({}), "200"),
        ("snapshot3d-status", json!({}), "200"),
        ("snapshot3d-set-mode", json!({"mode": "scroll"}), "200"),
        ("snapshot3d-zoom", json!({"direction": "in"}), "200"),
        ("snapshot3d-reset-view", json!({}), "200"),
        ("snapshot3d-exit", json!({}), "200"),
        ("set-cookie", json!({"name": "a", "value": "seen"}), "200"),
        (
            "browser-control",
            json!({"version": 1, "method": "tab.title"}),
            "200 TAB_REQUIRED",
        ),
    ];
    for (method, params, verdict) in calls {
        assert_eq!(
            kiosk.post(&format!("/v1/{method}"), "", params).verdict(),
            verdict,
            "{method}"
        );
    }
    assert_eq!(
        kiosk.post("/v1/get-cookies", "", json!({})).body["cookies"][0]["value"],
        "seen"
    );
    assert!(
        kiosk.post("/v1/screenshot", "", json!({})).body["image"]
            .as_str()
            .unwrap()
            .starts_with("iVBOR")
    );

    let rpc = |method: &str, params: Value| {
        kiosk
            .post(
                "/mcp",
                "",
                json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
            )
            .body
    };
    let tool = |name: &str, arguments: Value| {
        rpc("tools/call", json!({"name": name, "arguments": arguments}))
    };
    let text = |reply: Value| {
        reply["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .parse::<Value>()
            .unwrap()
    };
    assert_eq!(
        rpc("initialize", json!({}))["result"]["protocolVersion"],
        "2025-06-18"
    );
    assert_eq!(
        rpc("tools/list", json!({}))["result"]["tools"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    let title = json!({"request": {"version": 1, "method": "tab.title", "tabId": "active"}});
    assert_eq!(
        text(tool("kelpie_browser_control", title)),
        json!({"version": 1, "ok": true, "value": "Hi"})
    );
    assert!(
        text(tool("kelpie_extensions", json!({})))["value"]
            .as_array()
            .unwrap()
            .contains(&json!("kelpie_fill"))
    );
    let described = text(tool(
        "kelpie_extension_tools",
        json!({"names": ["kelpie_fill", "nope"]}),
    ));
    assert_eq!(
        described["value"][0]["inputSchema"]["required"],
        json!(["selector", "value"])
    );
    assert_eq!(
        text(tool(
            "kelpie_extension",
            json!({"name": "kelpie_fill", "arguments": {"selector": "#a", "value": "b"}})
        ))["value"]["value"],
        "b"
    );
    assert_eq!(
        tool("kelpie_screenshot", json!({}))["result"]["content"][0]["mimeType"],
        "image/png"
    );
    assert_eq!(
        [
            &tool("nope", json!({}))["error"]["code"],
            &tool(
                "kelpie_browser_control",
                json!({"request": {}, "device": "a"})
            )["error"]["code"]
        ],
        [-32601, -32602]
    );
    assert_eq!(
        kiosk
            .post(
                "/mcp",
                "",
                json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
            )
            .verdict(),
        "202"
    );
    assert_eq!(request(address, "GET /mcp", "", "").second_word(), "405");
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn kelpies_clients_keep_their_matching_and_drovers_own_gets_its_stricter_one() {
    let fleet = Fleet::start();
    let kiosk = Kiosk::start(&fleet, &["--trust-loopback"]);
    let page = serve_page("<a href=#ten>Book 10</a> <a href=#eleven>Book 11</a>");
    assert_eq!(
        kiosk
            .post("/v1/navigate", "", json!({"url": page}))
            .verdict(),
        "200"
    );
    assert_eq!(
        kiosk
            .post("/v1/click", "", json!({"selector": "book 1"}))
            .body["element"]["text"],
        "Book 10"
    );
    assert_eq!(
        kiosk
            .post("/v1/query-selector", "", json!({"selector": "Book"}))
            .body["found"],
        false
    );
    let steps = json!([{"action": "click", "selector": "Book 1"}]);
    assert_eq!(
        kiosk
            .post("/v1/play-script", "", json!({"actions": steps}))
            .body["success"],
        true
    );

    let mut pairing =
        Process::spawn(&mut fleet.cli_in("laptop", &["pair", &kiosk.address.to_string()]));
    until("it is asked", || {
        fleet.drover_in("kiosk", &["pairing", "always"]).code == 0
    });
    pairing.wait().exits(0);
    let steps = steps.to_string();
    for words in [
        ["click", "--selector", "Book 1"],
        ["play-script", "--actions", &steps],
    ] {
        let own = fleet.drover_in(
            "laptop",
            &[&["--json", "browser", "kiosk"], &words[..]].concat(),
        );
        own.exits(1).says("ELEMENT_NOT_FOUND");
    }
}
