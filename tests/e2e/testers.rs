//! What a tester does day to day: leases, secrets in forms, and sign-ins carried between devices.

use crate::harness::{Fleet, Output, PASSWORD, Process, serve_page};

fn browser(fleet: &Fleet, selector: &str, words: &[&str]) -> Output {
    fleet.drover(&[&["--json", "browser", selector], words].concat())
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_lease_keeps_other_sign_ins_off_a_device_even_across_a_restart() {
    let mut fleet = Fleet::start();
    let _devices = [fleet.join_device("a", &[]), fleet.join_device("b", &[])];
    fleet.login("laptop", &fleet.url(), PASSWORD).exits(0);
    let mine = fleet
        .drover_in("laptop", &["lease", "all", "--for", "10m"])
        .exits(0)
        .stdout
        .trim()
        .to_owned();
    fleet.relay.stop().exits(0);
    fleet.start_relay();
    let free = if mine == "a" { "b" } else { "a" };
    fleet.await_node(free, "state", "ready");
    fleet.await_node(&mine, "state", "busy");
    let other = |words: &[&str]| fleet.drover(&[&["--json"], words].concat());
    let holder = |words: &[&str]| fleet.drover_in("laptop", words);
    for _ in 0..3 {
        assert_eq!(
            holder(&["--json", "browser", "all", "--any", "get-tabs"]).outcomes(),
            format!("{mine}:succeeded")
        );
        assert_eq!(
            other(&["browser", "all", "--any", "get-tabs"]).outcomes(),
            format!("{free}:succeeded")
        );
    }
    assert_eq!(
        other(&["browser", &mine, "reload"]).verdict(),
        "refused:leased"
    );
    other(&["release", &mine]).exits(4);
    assert_eq!(
        other(&["lease", "all", "--for", "1s"]).json()["nodes"][0]["name"],
        free
    );
    assert_eq!(
        holder(&["lease", "all"]).exits(0).stdout.trim(),
        free,
        "once the short lease has run out"
    );
    holder(&["release"]).exits(0).says("Released");
    other(&["browser", "all", "get-tabs"]).exits(0);
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn secrets_cookies_and_sign_ins_reach_the_page_and_no_history() {
    const SECRETS: [&str; 3] = ["hunter-2-pw", "typed-cookie", "page-token"];
    let mut fleet = Fleet::start();
    let _devices = [fleet.join_device("a", &[]), fleet.join_device("b", &[])];
    let page = serve_page(
        "<input id=pw><button onclick='localStorage.t = [`page`, `token`].join(`-`)'>In</button>",
    );
    Process::feeding(
        &mut fleet.cli(&["secret", "set", "pw", "--nodes", "a"]),
        SECRETS[0],
    )
    .wait()
    .exits(0);
    browser(&fleet, "all", &["navigate", "--url", &page]).exits(0);
    let entered = browser(
        &fleet,
        "all",
        &["fill", "--selector", "#pw", "--value", "{{secret:pw}}"],
    );
    assert_eq!(entered.outcomes(), "a:succeeded b:refused");
    browser(
        &fleet,
        "a",
        &["type", "--text", "{{secret:pw}}", "--delay", "0"],
    )
    .exits(0);
    let read = |selector, expression| {
        browser(&fleet, selector, &["evaluate", "--expression", expression]).result()["value"]
            ["result"]
            .take()
    };
    assert_eq!(
        read("a", "`${pw.value} ${pw.value.length}`"),
        "{{secret:pw}}{{secret:pw}} 22"
    );
    assert_eq!(
        read("a", "({[pw.value]: pw.maxLength = 5})").to_string(),
        r#"{"{{secret:pw}}{{secret:pw}}":5}"#
    );
    let cut = browser(
        &fleet,
        "a",
        &["fill", "--selector", "#pw", "--value", "{{secret:pw}}"],
    )
    .result()["value"]
        .take();
    assert!(cut["value"].is_null() && cut["altered"] == true, "{cut}");
    browser(&fleet, "a", &["click", "--selector", "In"]).exits(0);
    browser(
        &fleet,
        "a",
        &[
            "set-cookie",
            "--name",
            "sid",
            "--value",
            SECRETS[1],
            "--http-only",
        ],
    )
    .exits(0);

    fleet
        .drover(&["session", "all", "save", "shop", "--url", &page])
        .exits(2)
        .says("one device");
    fleet
        .drover(&["session", "a", "save", "shop"])
        .exits(0)
        .says("1 cookies and 1 stored items");
    fleet
        .drover(&["session", "b", "load", "nope"])
        .exits(1)
        .says("no saved sign-in `nope`");
    fleet
        .drover(&["browser", "b", "session", "load", "shop"])
        .exits(0);
    assert_eq!(read("b", "localStorage.t.length"), SECRETS[2].len());
    let cookies = browser(&fleet, "b", &["get-cookies"])
        .exits(0)
        .says(SECRETS[1]);
    assert_eq!(
        fleet.await_job(&cookies.job()).result()["value"]["valuesWithheld"],
        true
    );

    let stranger = serve_page("<input id=card>");
    browser(
        &fleet,
        "a",
        &[
            "evaluate",
            "--expression",
            &format!("document.body.innerHTML = '<iframe src={stranger}>'"),
        ],
    )
    .exits(0);
    let pay = |selector| {
        browser(
            &fleet,
            "a",
            &[
                "fill",
                "--selector",
                selector,
                "--value",
                "{{secret:pw}}",
                "--timeout",
                "20000",
            ],
        )
    };
    assert_eq!(
        pay("#card").says("a frame of another origin").outcomes(),
        "a:refused"
    );
    pay("iframe >>> #card").exits(0);

    fleet.relay.stop().exits(0);
    assert_not_stored(&fleet, &["home/relay", "a/device", "b/device"], &SECRETS);
}

#[track_caller]
fn assert_not_stored(fleet: &Fleet, folders: &[&str], secrets: &[&str]) {
    for file in folders
        .iter()
        .flat_map(|folder| std::fs::read_dir(fleet.path(folder)).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
    {
        let bytes = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
        let found = secrets.iter().find(|secret| bytes.contains(**secret));
        assert_eq!(found, None, "{}", file.display());
    }
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_typed_password_reaches_its_field_even_after_a_restart_and_is_stored_nowhere() {
    const TYPED: &str = "plain-hunter";
    let mut fleet = Fleet::start();
    let mut device = fleet.join_device("a", &[]);
    let page = serve_page(
        "<input id=user><input id=pw type=password>\
         <input id=pin style='-webkit-text-security: disc'>",
    );
    let url = page.replace("//", &format!("//ada:{TYPED}@"));
    let opened = browser(&fleet, "a", &["navigate", "--url", &url]).exits(0);
    assert!(!opened.stdout.contains(TYPED), "{}", opened.stdout);
    browser(&fleet, "a", &["bookmarks-add", "--url", &url]).exits(0);
    let closed = format!("{}/", crate::harness::own_address());
    for url in [
        format!("http://ada:{TYPED}@{closed}"),
        format!("http://ada:{TYPED}/2@{closed}"),
        format!("ada:{TYPED}@{closed}"),
    ] {
        let script = serde_json::json!([{"action": "navigate", "url": url}]).to_string();
        for words in [
            ["navigate", "--url", &url],
            ["play-script", "--actions", &script],
        ] {
            let failed = browser(&fleet, "a", &words).exits(1);
            assert!(!failed.stdout.contains(TYPED), "{}", failed.stdout);
        }
    }
    browser(&fleet, "a", &["navigate", "--url", &page]).exits(0);
    let fill = |fleet: &Fleet, field, text| {
        browser(fleet, "a", &["fill", "--selector", field, "--value", text])
    };
    let user = fill(&fleet, "#user", "ada-lovelace").exits(0);
    assert_eq!(
        fleet.await_job(&user.job()).result()["value"]["value"],
        "ada-lovelace"
    );
    for field in ["#pw", "#pin"] {
        assert_eq!(
            fill(&fleet, field, TYPED).result()["value"]["value"],
            "••••"
        );
    }
    let typed = browser(&fleet, "a", &["type", "--text", TYPED, "--delay", "0"]);
    assert_eq!(typed.result()["value"]["typed"], "••••");
    let missed = [
        "fill",
        "--selector",
        "#no",
        "--value",
        TYPED,
        "--timeout",
        "1",
    ];
    browser(&fleet, "a", &missed).exits(1);

    // The page sends it on, and only the command that waits is shown that.
    let post = "fetch('/login', {method: 'POST', body: 'pw=' + pw.value}).then(() => 1)";
    browser(&fleet, "a", &["evaluate", "--expression", post]).exits(0);
    let select = ["network-select", "--urlPattern", "/login"];
    let script = r#"[{"action": "network-select", "urlPattern": "/login"}]"#;
    for words in [select, ["play-script", "--actions", script]] {
        let sent = browser(&fleet, "a", &words)
            .exits(0)
            .says(&format!("pw={TYPED}"));
        assert!(!fleet.job(&sent.job()).exits(0).stdout.contains(TYPED));
    }

    // A job waits for the device, and the relay is killed meanwhile.
    let mut fill_across_restart = |fleet: &mut Fleet, text: &str| {
        device.stop();
        fleet.await_node("a", "state", "offline");
        let words = ["fill", "--selector", "#pw", "--value", text];
        let flags = ["--detach", "--wait-online", "5m"];
        let queued = browser(fleet, "a", &[&words[..], &flags].concat()).exits(0);
        fleet.relay.kill();
        assert_not_stored(fleet, &["home/relay"], &[TYPED]);
        fleet.start_relay();
        device = fleet.join_device("a", &[]);
        fleet.await_job(&queued.job())
    };
    fill_across_restart(&mut fleet, &format!("{TYPED}-2")).exits(0);
    let length = ["evaluate", "--expression", "pw.value.length"];
    let held = browser(&fleet, "a", &length).result()["value"]["result"].take();
    assert_eq!(held, TYPED.len() + 2);

    Process::feeding(
        &mut fleet.cli(&["vault", "add", "passphrase"]),
        "long enough to pass",
    )
    .wait()
    .exits(0);
    fleet.drover(&["vault", "remove", "key-file"]).exits(0);
    let locked = fill_across_restart(&mut fleet, TYPED).says("run the job again");
    assert_eq!(locked.outcomes(), "a:refused");

    fleet.relay.stop().exits(0);
    assert_not_stored(&fleet, &["home/relay", "a/device"], &[TYPED]);
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn what_the_holder_of_a_lease_leaves_ends_with_it_and_the_devices_own_state_stays() {
    const STATE: &str = "fetch('/api').then((it) => [document.cookie, localStorage.who, \
                         innerWidth, it.status].join())";
    let mut fleet = Fleet::start();
    let _device = fleet.join_device("a", &[]);
    let page = serve_page("<p>Shop");
    let evaluate = |fleet: &Fleet, home: &str, expression: &str| {
        let words = [
            "--json",
            "browser",
            "a",
            "evaluate",
            "--expression",
            expression,
        ];
        fleet.drover_in(home, &words).exits(0).result()["value"]["result"].take()
    };
    let sign_in = |fleet: &Fleet, home: &str, who: &str| {
        evaluate(
            fleet,
            home,
            &format!("document.cookie = 'who={who}'; localStorage.who = '{who}'"),
        );
    };
    let leave_traces = |fleet: &Fleet| {
        sign_in(fleet, "laptop", "ada");
        let rules = r#"[{"pattern": "*/api", "action": "mock", "mockResponse": {"status": 418}}]"#;
        fleet
            .drover_in(
                "laptop",
                &["browser", "a", "set-request-interception", "--rules", rules],
            )
            .exits(0);
        fleet
            .drover_in(
                "laptop",
                &["browser", "a", "resize-viewport", "--width", "333"],
            )
            .exits(0);
        fleet
            .drover_in("laptop", &["browser", "a", "set-dialog-auto-handler"])
            .exits(0);
        assert_eq!(evaluate(fleet, "laptop", STATE), "who=ada,ada,333,418");
    };
    browser(&fleet, "a", &["navigate", "--url", &page]).exits(0);
    browser(&fleet, "a", &["resize-viewport", "--width", "900"]).exits(0);
    sign_in(&fleet, "home", "owner");
    let owners = "who=owner,owner,900,200";
    fleet.login("laptop", &fleet.url(), PASSWORD).exits(0);

    // By default it starts where the device is. It outlasts a renewal, a restart of the relay and
    // its last tab.
    fleet.drover_in("laptop", &["lease", "a"]).exits(0);
    fleet
        .drover_in(
            "laptop",
            &["browser", "a", "wait-for-element", "--selector", "p"],
        )
        .exits(0);
    assert_eq!(evaluate(&fleet, "laptop", STATE), owners);
    leave_traces(&fleet);
    fleet
        .drover_in("laptop", &["lease", "a", "--profile", "clean"])
        .exits(2)
        .says("release");
    fleet.drover_in("laptop", &["lease", "a"]).exits(0);
    fleet.relay.stop().exits(0);
    fleet.start_relay();
    fleet.await_node("a", "state", "busy");
    fleet
        .drover_in("laptop", &["browser", "a", "close-tab", "--tab", "active"])
        .exits(0);
    fleet
        .drover_in("laptop", &["browser", "a", "navigate", "--url", &page])
        .exits(0);
    assert_eq!(evaluate(&fleet, "laptop", STATE), "who=ada,ada,333,418");
    fleet.drover_in("laptop", &["release"]).exits(0);
    fleet.drover(&["lease", "a"]).exits(0);
    browser(&fleet, "a", &["navigate", "--url", &page]).exits(0);
    assert_eq!(evaluate(&fleet, "home", STATE), owners);
    fleet.drover(&["release"]).exits(0);

    // A clean one, which runs out.
    fleet
        .drover_in("laptop", &["lease", "a", "--profile", "clean"])
        .exits(0);
    fleet
        .drover_in("laptop", &["browser", "a", "navigate", "--url", &page])
        .exits(0);
    assert_eq!(evaluate(&fleet, "laptop", STATE), ",,1280,200");
    leave_traces(&fleet);
    fleet
        .drover_in("laptop", &["lease", "a", "--for", "1ms"])
        .exits(0);
    fleet.await_node("a", "state", "ready");
    assert_eq!(evaluate(&fleet, "home", STATE), owners);
    assert_eq!(
        browser(&fleet, "a", &["get-tabs"]).result()["value"]["count"],
        1
    );

    // A shared one, which ends with its sign-in, leaves only what it has stored.
    fleet
        .drover_in("laptop", &["lease", "a", "--profile", "shared"])
        .exits(0);
    leave_traces(&fleet);
    fleet.drover_in("laptop", &["logout"]).exits(0);
    fleet.await_node("a", "state", "ready");
    assert_eq!(evaluate(&fleet, "home", STATE), "who=ada,ada,900,200");
    assert_eq!(
        browser(&fleet, "a", &["evaluate", "--expression", "confirm()"]).verdict(),
        "uncertain:DIALOG_OPEN"
    );
}
