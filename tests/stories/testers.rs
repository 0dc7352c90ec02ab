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
    let mine = fleet.drover_in("laptop", &["lease", "all", "--for", "10m"]).exits(0).stdout.trim().to_owned();
    fleet.relay.stop().exits(0);
    fleet.start_relay();
    let free = if mine == "a" { "b" } else { "a" };
    fleet.await_node(free, "state", "ready");
    fleet.await_node(&mine, "state", "busy");
    let other = |words: &[&str]| fleet.drover(&[&["--json"], words].concat());
    let holder = |words: &[&str]| fleet.drover_in("laptop", words);
    for _ in 0..3 {
        assert_eq!(holder(&["--json", "browser", "all", "--any", "get-tabs"]).outcomes(), format!("{mine}:succeeded"));
        assert_eq!(other(&["browser", "all", "--any", "get-tabs"]).outcomes(), format!("{free}:succeeded"));
    }
    assert_eq!(other(&["browser", &mine, "reload"]).verdict(), "refused:leased");
    other(&["release", &mine]).exits(4);
    assert_eq!(other(&["lease", "all", "--for", "1s"]).json()["nodes"][0]["name"], free);
    assert_eq!(holder(&["lease", "all"]).exits(0).stdout.trim(), free, "once the short lease has run out");
    holder(&["release"]).exits(0).says("Released");
    other(&["browser", "all", "get-tabs"]).exits(0);
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn secrets_cookies_and_sign_ins_reach_the_page_and_no_history() {
    const SECRETS: [&str; 3] = ["hunter-2-pw", "typed-cookie", "page-token"];
    let mut fleet = Fleet::start();
    let _devices = [fleet.join_device("a", &[]), fleet.join_device("b", &[])];
    let page = serve_page("<input id=pw><button onclick='localStorage.t = [`page`, `token`].join(`-`)'>In</button>");
    Process::feeding(&mut fleet.cli(&["secret", "set", "pw", "--nodes", "a"]), SECRETS[0]).wait().exits(0);
    browser(&fleet, "all", &["navigate", "--url", &page]).exits(0);
    let entered = browser(&fleet, "all", &["fill", "--selector", "#pw", "--value", "{{secret:pw}}"]);
    assert_eq!(entered.outcomes(), "a:succeeded b:refused");
    browser(&fleet, "a", &["type", "--text", "{{secret:pw}}", "--delay", "0"]).exits(0);
    let read = |selector, expression| {
        browser(&fleet, selector, &["evaluate", "--expression", expression]).result()["value"]["result"].take()
    };
    assert_eq!(read("a", "`${pw.value} ${pw.value.length}`"), "{{secret:pw}}{{secret:pw}} 22");
    assert_eq!(read("a", "({[pw.value]: pw.maxLength = 5})").to_string(), r#"{"{{secret:pw}}{{secret:pw}}":5}"#);
    let cut = browser(&fleet, "a", &["fill", "--selector", "#pw", "--value", "{{secret:pw}}"]).result()["value"].take();
    assert!(cut["value"].is_null() && cut["altered"] == true, "{cut}");
    browser(&fleet, "a", &["click", "--selector", "In"]).exits(0);
    browser(&fleet, "a", &["set-cookie", "--name", "sid", "--value", SECRETS[1], "--http-only"]).exits(0);

    fleet.drover(&["session", "all", "save", "shop", "--url", &page]).exits(2).says("one device");
    fleet.drover(&["session", "a", "save", "shop"]).exits(0).says("1 cookies and 1 stored items");
    fleet.drover(&["session", "b", "load", "nope"]).exits(1).says("no saved sign-in `nope`");
    fleet.drover(&["browser", "b", "session", "load", "shop"]).exits(0);
    assert_eq!(read("b", "localStorage.t.length"), SECRETS[2].len());
    let cookies = browser(&fleet, "b", &["get-cookies"]).exits(0).says(SECRETS[1]);
    assert_eq!(fleet.await_job(&cookies.job()).result()["value"]["valuesWithheld"], true);

    fleet.relay.stop().exits(0);
    let folders = ["home/relay", "a/device", "b/device"].map(|folder| std::fs::read_dir(fleet.path(folder)).unwrap());
    for file in folders.into_iter().flatten().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        let bytes = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
        assert!(!SECRETS.iter().any(|secret| bytes.contains(secret)), "{}", file.display());
    }
}
