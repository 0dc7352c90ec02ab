//! `look logs` on a plain file.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::symlink,
};

use nix::sys::signal::Signal;

use crate::harness::{Output, Process, Servers, until};

fn logs(servers: &Servers, name: &str, flags: &[&str]) -> Output {
    let path = servers.file(1, name).display().to_string();
    servers
        .fleet
        .drover(&[&["look", "web-1", "logs", &path], flags].concat())
}

#[test]
fn the_last_matching_lines_of_a_large_file_are_shown_as_text() {
    let servers = Servers::start(1);
    let lines: String = (1..=100_000)
        .map(|number| format!("line {number}\n"))
        .collect();
    servers.put("big", &[&format!("Error early\n{lines}")]);
    let shown = logs(&servers, "big", &[]).exits(0).stdout;
    assert!(shown.starts_with("line 99901\n") && shown.ends_with("line 100000\n"));
    assert_eq!(
        logs(
            &servers,
            "big",
            &["--grep", "error|line 5000.$", "-n", "11"]
        )
        .stdout
        .lines()
        .next(),
        Some("Error early")
    );

    servers.put("odd", &["\0\0\u{feff}one\r\n\na\tb\x1b[2J\nno newline"]);
    assert_eq!(
        logs(&servers, "odd", &[]).stdout,
        "one\n\na\tb\\x1b[2J\nno newline\n"
    );
    servers.put("empty", &[""]);
    logs(&servers, "empty", &[]).exits(0).says("Nothing found");
    logs(&servers, "odd", &["--since", "1h"])
        .exits(2)
        .says("no time");
    let relative = servers.fleet.drover(&["look", "all", "logs", "log/syslog"]);
    relative.exits(2).says("absolute path");
}

#[test]
fn it_shows_nothing_that_a_look_at_the_file_would_refuse() {
    let servers = Servers::start(1);
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n".repeat(100);
    servers.put("notes", &[&format!("-----BEGIN PRIVATE KEY-----\n{body}")]);
    servers.put(".env", &["A=b\n"]);
    servers.put("linked", &["a\n"]);
    servers.put("old.gz", &["\x1f\x08\0\0abc"]);
    symlink(".env", servers.file(1, "harmless")).unwrap();
    fs::hard_link(servers.file(1, "linked"), servers.file(1, "other")).unwrap();
    nix::unistd::mkfifo(&servers.file(1, "pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for (name, verdict) in [
        ("notes", "refused:secret_file"),
        ("harmless", "refused:secret_file"),
        ("linked", "refused:secret_file"),
        ("../../web-1/server/node.json", "refused:own_data"),
        ("old.gz", "failed:not_text"),
        ("pipe", "failed:not_a_file"),
        ("absent", "failed:not_found"),
    ] {
        assert_eq!(
            logs(&servers, name, &["--json", "-n", "2"]).verdict(),
            verdict,
            "{name}"
        );
    }

    let fleet = &servers.fleet;
    let set = ["secret", "set", "db", "--nodes", "all"];
    Process::feeding(&mut fleet.cli(&set), "hunter-2-hunter")
        .wait()
        .exits(0);
    let app = servers.file(1, "app").display().to_string();
    let script = format!("echo \"login $PW\" >{app}");
    fleet
        .run("all", &["--env", "PW={{secret:db}}"], &script)
        .exits(0);
    assert_eq!(logs(&servers, "app", &[]).stdout, "login {{secret:db}}\n");
    assert_eq!(
        logs(&servers, "app", &["--grep", "hunt"]).exits(0).stdout,
        ""
    );

    fleet.add_person("ada");
    fleet.drover(&["grant", "ada", "viewer"]).exits(0);
    fleet
        .drover_in("ada", &["look", "all", "logs", &app])
        .exits(4);
}

#[test]
fn a_followed_file_loses_no_line_when_it_is_rotated_in_either_way() {
    let servers = Servers::start(1);
    let path = servers.file(1, "app.log");
    let open = || {
        File::options()
            .create(true)
            .append(true)
            .open(&path)
            .unwrap()
    };
    let mut log = open();
    write!(log, "old\nlast\nhalf").unwrap();
    let words = [
        "look",
        "all",
        "logs",
        path.to_str().unwrap(),
        "-n",
        "1",
        "--follow",
    ];
    let mut follower = servers.fleet.spawn(&words);
    let mut expected = String::new();
    let mut shows = |more: &str| {
        expected += more;
        until(&format!("it shows {expected:?}"), || {
            follower.stdout() == expected
        });
    };
    shows("last\n");
    writeln!(log, " and half").unwrap();
    shows("half and half\n");

    // As logrotate does by default: the program goes on with the old file until it is told.
    fs::rename(&path, servers.file(1, "app.log.1")).unwrap();
    let mut reopened = open();
    writeln!(log, "before the signal").unwrap();
    shows("before the signal\n");
    writeln!(log, "just before").unwrap();
    writeln!(reopened, "after").unwrap();
    shows("just before\nafter\n");

    // As with its `copytruncate`.
    reopened.set_len(0).unwrap();
    writeln!(reopened, "longer than what was there").unwrap();
    shows("longer than what was there\n");

    follower.signal(Signal::SIGINT);
    assert_eq!(follower.wait().exits(0).stdout, expected);
}
