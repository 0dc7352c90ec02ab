//! A person at a windowed device, played with xdotool on a display of the test's own.

use crate::harness::{Fleet, Output, PASSWORD, Process, command, eventually, serve_page, until};

struct Display {
    name: String,
    _server: Process,
}

impl Display {
    fn start() -> Self {
        let server = Process::spawn(command("Xvfb").args([
            "-displayfd",
            "1",
            "-screen",
            "0",
            "1400x1000x24",
            "-nolisten",
            "tcp",
            "-terminate",
            "60",
        ]));
        until("the display is up", || server.stdout().ends_with('\n'));
        Self {
            name: format!(":{}", server.stdout().trim()),
            _server: server,
        }
    }

    fn xdotool(&self, words: &[&str]) -> Output {
        Process::spawn(
            command("xdotool")
                .env("DISPLAY", &self.name)
                .env("LC_ALL", "C.UTF-8")
                .args(words),
        )
        .wait()
    }

    /// Waits for a window with this in its title.
    #[track_caller]
    fn window(&self, title: &str) -> String {
        eventually(&format!("a window shows {title:?}"), || {
            self.xdotool(&["search", "--onlyvisible", "--name", title])
                .stdout
                .lines()
                .next()
                .map(str::to_owned)
        })
    }

    #[track_caller]
    fn act(&self, title: &str, words: &[&str]) {
        let window = self.window(title);
        self.xdotool(
            &[
                &[
                    "windowraise",
                    &window,
                    "windowfocus",
                    "--sync",
                    &window,
                    "sleep",
                    "0.5",
                ],
                words,
            ]
            .concat(),
        )
        .exits(0);
    }
}

#[test]
#[ignore = "needs Chromium, Xvfb and xdotool; run ./tests/run"]
fn the_person_at_the_window_signs_in_pauses_stops_and_takes_the_browser_back() {
    let (fleet, display) = (Fleet::start(), Display::start());
    let flags = [
        "--name",
        "desk",
        "--sign-in",
        &fleet.url(),
        "--ca-fingerprint",
        fleet.fingerprint(),
        "--lan",
        "--lan-address",
        "127.0.0.1",
        "--port",
        "0",
    ];
    let mut device = Process::spawn(
        fleet
            .cli_in("desk", &["--json", "device"])
            .args(flags)
            .env("DISPLAY", &display.name),
    );
    let lan = device.ready()["lan"]
        .as_str()
        .unwrap()
        .replace("http://", "");
    let sign_in = || {
        display.act("Signed out", &["key", "alt+g"]);
        display.act("signing in", &["key", "Return"]);
        display.act("signing in", &["type", &format!("{PASSWORD}\n")]);
        display.window("Signed in as owner");
        fleet.await_node("desk", "state", "ready");
    };
    sign_in();
    let browser = |words: &[&str]| fleet.drover(&[&["--json", "browser", "desk"], words].concat());
    browser(&[
        "new-tab",
        "--url",
        &serve_page("<title>Remote work</title>"),
    ])
    .exits(0);
    let tabs = browser(&["get-tabs"]).result()["value"].take();
    assert!(
        tabs["count"] == 2 && !tabs.to_string().contains("Drover"),
        "{tabs}"
    );
    browser(&["press-key", "--key", "Alt+p"]).exits(0);
    browser(&[
        "switch-tab",
        "--tab",
        tabs["tabs"][0]["id"].as_str().unwrap(),
    ])
    .exits(0);
    browser(&[
        "switch-tab",
        "--tab",
        tabs["tabs"][1]["id"].as_str().unwrap(),
    ])
    .exits(0);

    for (key, state) in [
        ("alt+p", "paused"),
        ("alt+r", "ready"),
        ("alt+s", "offline"),
        ("alt+r", "ready"),
    ] {
        display.act("Drover desk", &["key", key]);
        fleet.await_node("desk", "state", state);
    }
    for keys in ["ctrl+Tab", "ctrl+w"] {
        browser(&["new-tab", "--url", &serve_page("<title>Controlled</title>")]).exits(0);
        display.act("Controlled", &["sleep", "1", "key", keys]);
        display.window("desk: paused");
        assert_eq!(browser(&["reload"]).verdict(), "refused:paused", "{keys}");
        display.act("desk: paused", &["key", "alt+r"]);
        fleet.await_node("desk", "state", "ready");
    }

    let mut pairing = Process::spawn(&mut fleet.cli_in("laptop", &["pair", &lan]));
    display.act("a request to pair", &["key", "alt+a"]);
    pairing.wait().exits(0);
    display.act("Drover desk", &["key", "alt+u"]);
    fleet.await_node("desk", "state", "offline");
    fleet
        .drover_in("laptop", &["browser", "desk", "get-tabs"])
        .exits(0);
    sign_in();
    device.stop().exits(0);
}
