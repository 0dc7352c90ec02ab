//! The CLI with devices that it knows by address. Those that mDNS finds are in `root::lan`.

use super::phone::Phone;
use crate::harness::{Fleet, Process, serve_page, until};

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn one_command_takes_the_relay_or_the_lan_and_never_both() {
    let mut fleet = Fleet::start();
    let (_desk, address) = fleet.start_lan_device(
        "desk",
        &[
            "--port",
            "0",
            "--name",
            "desk",
            "--join",
            &fleet.invite(&[]),
        ],
    );
    let mut pairing = fleet.spawn(&["pair", &address.to_string()]);
    until("it is asked", || {
        fleet.drover_in("desk", &["pairing", "always"]).code == 0
    });
    pairing.wait().exits(0);
    let count = [
        "--json",
        "browser",
        "desk",
        "evaluate",
        "--expression",
        "window.n = (window.n ?? 0) + 1",
    ];
    let page = serve_page("<title>Shop</title>");
    let opened = fleet
        .drover(&["browser", "desk", "navigate", "--url", &page])
        .exits(0);
    assert_eq!(
        opened.stdout + &opened.stderr,
        format!("{page} \"Shop\" (status 200)\n")
    );
    assert_eq!(fleet.drover(&count).exits(0).json()["via"], "relay");

    let slow = "window.n++, new Promise((done) => window.finish = done)";
    let mut cut_off = fleet.spawn(&[
        "--json",
        "browser",
        "desk",
        "evaluate",
        "--expression",
        slow,
        "--timeout",
        "3000",
    ]);
    until("it runs", || {
        fleet
            .drover_in("desk", &["status"])
            .stdout
            .contains("1 running")
    });
    fleet.relay.kill();
    let direct = fleet.drover(&count).exits(0);
    assert_eq!(
        (&direct.json()["via"], &direct.result()["value"]["result"]),
        (&"lan".into(), &3.into())
    );
    fleet
        .drover(&["browser", "desk", "get-tabs"])
        .exits(0)
        .says("cannot be reached")
        .says("Over the LAN");
    fleet
        .drover(&["browser", "desk", "get-tabs", "--via", "relay"])
        .exits(5);
    for group in ["desk,remote-2", "kind=device", "all", "d*"] {
        fleet
            .drover(&["browser", group, "reload"])
            .exits(5)
            .says("Nothing was sent; with --via lan");
    }
    let near = fleet
        .drover(&[
            "--json",
            "browser",
            "desk,remote-2",
            "get-tabs",
            "--via",
            "lan",
        ])
        .exits(1);
    assert_eq!(near.outcomes(), "desk:succeeded remote-2:undelivered");
    fleet
        .drover(&["browser", "all,!env=prod", "reload", "--via", "lan"])
        .exits(2)
        .says("only the relay knows the label `env`");
    fleet
        .drover(&[
            "browser",
            "desk",
            "fill",
            "--selector",
            "a",
            "--value",
            "{{secret:pw}}",
        ])
        .exits(2)
        .says("nothing was sent");

    fleet.start_relay();
    let cut_off = cut_off.wait().exits(1);
    assert_eq!(
        (&cut_off.json()["via"], cut_off.outcomes().as_str()),
        (&"relay".into(), "desk:timed_out")
    );
    assert_eq!(fleet.drover(&count).result()["value"]["result"], 4);
}

fn pair(fleet: &Fleet, phone: &Phone) {
    let mut pairing =
        Process::spawn(&mut fleet.cli_in("laptop", &["pair", &phone.address.to_string()]));
    phone.approve_when_asked();
    pairing.wait().exits(0);
}

#[test]
fn a_group_of_phones_says_who_found_it_who_did_not_and_who_failed() {
    let fleet = Fleet::start();
    let phones = [
        Phone::start("Ada's iPhone", "ios"),
        Phone::start("Pixel", "android"),
        Phone::start("Tab", "android"),
    ];
    phones.iter().for_each(|phone| pair(&fleet, phone));
    phones[0].state().button = "Login";
    let group = |words: &[&str]| {
        fleet.drover_in(
            "laptop",
            &[&["browser", "ada-s-iphone,pixel,tab"], words].concat(),
        )
    };
    group(&[
        "screenshot",
        "--out",
        "shots/",
        "--json",
        "--platform",
        "android",
        "--exclude",
        "TA",
    ])
    .exits(0)
    .result();
    assert_eq!(
        phones.each_ref().map(|phone| phone.count("screenshot")),
        [0, 1, 0]
    );
    let sheet = group(&["screenshot", "--out", "shots/", "--json"])
        .exits(0)
        .json()["contact_sheet"]
        .take();
    let sheet = image::open(fleet.path(sheet.as_str().unwrap()))
        .unwrap()
        .to_rgb8();
    let count = |colour: [u8; 3]| sheet.pixels().filter(|pixel| pixel.0 == colour).count();
    assert!(
        count([0, 200, 0]) > 2 * 200 * 400 && count([255, 255, 255]) > 300,
        "three pictures, and their labels"
    );

    assert_eq!(
        group(&["click", "--selector", "#no", "--json", "--include", "pix"]).verdict(),
        "failed:ELEMENT_NOT_FOUND"
    );
    assert_eq!(
        group(&[
            "click",
            "--selector",
            "a",
            "--tab",
            "back",
            "--json",
            "--include",
            "pix"
        ])
        .verdict(),
        "refused:unsupported"
    );
    assert_eq!(
        group(&["get-links", "--json", "--include", "pix"]).verdict(),
        "refused:unsupported"
    );
    phones[2].state().paired = false;
    let found = group(&[
        "find-button",
        "--text",
        "Login",
        "--json",
        "--allow-partial",
    ])
    .exits(0)
    .json();
    assert_eq!(
        [
            &found["found"][0],
            &found["not_found"][0],
            &found["failed"][0]
        ],
        ["Ada-s-iPhone", "Pixel", "Tab"]
    );
    assert_eq!(found["results"][2]["error"]["code"], "needs_pairing");
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_named_local_browser_keeps_its_tabs_across_a_stop() {
    struct Launched<'a>(&'a Fleet);
    impl Drop for Launched<'_> {
        fn drop(&mut self) {
            self.0.drover(&["local", "remove", "shop"]);
        }
    }
    let fleet = Fleet::start();
    let _launched = Launched(&fleet);
    fleet.drover(&["local", "launch", "shop"]).exits(0);
    std::fs::write(fleet.path("a b.txt"), "hello").unwrap();
    let lines = format!(
        "\u{feff}# A comment\r\nnew-tab --name form --url {}\r\n\r\nset-input-files --selector \
         '#f' --file 'a b.txt'\r\n{}\r\nclick --selector #f\r\nreload\r\n",
        serve_page("<title>Form</title><input id=f type=file>"),
        r#"{"method": "evaluate", "params": {"expression": "f.files[0].text()"}}"#
    );
    Process::feeding(&mut fleet.cli(&["browser", "shop", "batch"]), &lines)
        .wait()
        .exits(2)
        .says("text/plain\nhello\n")
        .says("line 6: put quotes");

    fleet.drover(&["local", "stop", "shop"]).exits(0);
    fleet
        .drover(&["browser", "shop", "get-tabs"])
        .exits(1)
        .says("drover local launch shop");
    fleet.drover(&["local", "launch", "SHOP"]).exits(0);
    fleet.drover(&["local", "list"]).says("running");
    fleet
        .drover(&[
            "browser",
            "shop",
            "wait-for-element",
            "--selector",
            "#f",
            "--tab",
            "form",
            "--timeout",
            "30000",
        ])
        .exits(0);
}
