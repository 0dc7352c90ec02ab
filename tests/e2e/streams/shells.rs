//! Shells, and their recordings.

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{audited, latest_job, sha256};
use crate::harness::{Fleet, Flow, PASSWORD, Process, Terminal, Wire, is_alive, until};

/// A line whose answer differs from its echo.
const SUM: &str = "echo $((6 * 7))!";

/// The recording's header and events.
fn recording(fleet: &Fleet, job: &str) -> Vec<Value> {
    fleet
        .drover(&["replay", job, "--cast", "saved.cast"])
        .exits(0);
    fleet
        .read("saved.cast")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect()
}

fn recorded_output(fleet: &Fleet, job: &str) -> String {
    recording(fleet, job)
        .iter()
        .filter(|event| event[1] == "o")
        .map(|event| event[2].as_str().unwrap())
        .collect()
}

#[test]
fn a_shell_has_a_real_terminal_that_resizes_and_interrupts_and_its_exit_code_is_ours() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut terminal = Terminal::shell(&fleet, "home", &["web"]);
    terminal.ask(
        "echo $TERM $(stty size </dev/tty) ${0%%[a-z]*}login",
        "xterm 24 80 -login",
    );
    terminal.resize(100, 30);
    terminal.ask(
        "until [ \"$(stty size)\" = '30 100' ]; do sleep 0.05; done; echo re''sized",
        "resized",
    );
    terminal.ask("sh -c 'echo sle\"\"eping; exec sleep 600'", "sleeping");
    terminal.press("\x03");
    terminal.ask("echo status $?", "status 130");
    terminal.press("~?");
    terminal.shows("~. hangs up");
    terminal.press("exit 7\r");
    terminal.exits(7);
    let result = fleet.await_job(&latest_job(&fleet));
    assert_eq!(result.verdict(), "failed");
}

#[test]
fn a_line_that_starts_with_a_tilde_arrives_whole_whether_it_is_typed_or_pasted() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut terminal = Terminal::shell(
        &fleet,
        "home",
        &["web", "--", "echo ready; head -n 8 >heard"],
    );
    terminal.shows("ready");
    // Each echo shows that the keys before it were read by themselves.
    terminal.press("~d");
    terminal.press("e");
    terminal.shows("~de");
    terminal.ask("ploy/typed", "~deploy/typed\r\n");
    terminal.ask("~deploy/pasted\r~.\r~d\r~~\r~?", "~?\r\n");
    terminal.ask("\x1b[200~marked", "marked\r\n");
    terminal.press("~.");
    terminal.shows("marked\r\n~.");
    terminal.press("\x1b[201~\r");
    terminal.exits(0);
    assert_eq!(
        fleet.read("heard"),
        "~deploy/typed\n~deploy/pasted\n~.\n~d\n~~\n~?\n\x1b[200~marked\n~.\x1b[201~\n"
    );
}

#[test]
fn a_shell_whose_recording_is_full_is_ended_and_all_that_it_showed_is_recorded() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    // A control character takes six bytes in a recording, so this fills it sooner.
    let script =
        r"for n in $(seq 1000); do head -c 100000 /dev/zero | tr '\0' '\1'; echo round $n.; done";
    let mut terminal = Terminal::shell(&fleet, "home", &["web", "--", script]);
    terminal.exits(255);
    terminal.shows("its recording has reached 64 MiB");
    let job = latest_job(&fleet);
    assert_eq!(fleet.await_job(&job).verdict(), "cancelled:recording_full");

    let shown = terminal.shown();
    let last_round = shown
        .rmatch_indices("round ")
        .find_map(|(at, _)| shown[at..].split_once(".\r\n"))
        .unwrap()
        .0;
    assert!(
        recorded_output(&fleet, &job).contains(&format!("{last_round}.")),
        "{last_round}"
    );
    assert!(fleet.path("saved.cast").metadata().unwrap().len() > 64 << 20);
    assert!(audited(&fleet, "recording", &job)[0].ends_with(" bytes"));
}

#[test]
fn a_recording_hides_a_secret_that_its_node_was_never_sent_though_the_relay_restarts_in_the_middle_of_it()
 {
    let mut fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    Process::feeding(
        &mut fleet.cli(&["secret", "set", "pw", "--nodes", "web"]),
        "s3cr3t-v4lue",
    )
    .wait()
    .exits(0);
    let script =
        "stty -echo; echo one; read p; printf s3c; printf r3t; read p; printf -- '-v4''lue, s3'";
    let mut terminal = Terminal::shell(&fleet, "home", &["web", "--", script]);
    terminal.shows("one");
    let job = latest_job(&fleet);
    until("the first line is recorded", || {
        recorded_output(&fleet, &job) == "one\r\n"
    });
    terminal.ask("", "s3cr3t");
    fleet.relay.kill();
    fleet.start_relay();
    terminal.ask("", "-v4lue, s3");
    terminal.exits(0);
    assert_eq!(recorded_output(&fleet, &job), "one\r\n************, s3");
}

#[test]
fn a_replay_hides_what_has_become_a_secret_since_though_grep_has_coloured_it() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let script = "printf 'pw=s3cr3t-%s\\n' v4lue | grep --color=always r3t";
    Terminal::open(&fleet, "home", &["shell", "web", "--", script]).exits(0);
    let job = latest_job(&fleet);
    until("the recording has its hash", || {
        !audited(&fleet, "recording", &job).is_empty()
    });
    let before = recorded_output(&fleet, &job);
    assert!(before.contains("pw=s3c\x1b["), "{before:?}");

    Process::feeding(
        &mut fleet.cli(&["secret", "set", "pw", "--nodes", "web"]),
        "s3cr3t-v4lue",
    )
    .wait()
    .exits(0);
    let masked = before
        .replace("s3c", "***")
        .replace("r3t", "***")
        .replace("-v4lue", "******");
    assert_eq!(recorded_output(&fleet, &job), masked);
    fleet
        .drover(&["replay", &job])
        .exits(0)
        .says("a secret that was set later is masked");
}

#[test]
fn a_recording_hides_a_secret_that_bash_wraps_at_the_edge_of_the_terminal() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    Process::feeding(
        &mut fleet.cli(&["secret", "set", "pw", "--nodes", "web"]),
        "s3cr3t-v4lue",
    )
    .wait()
    .exits(0);
    let mut terminal = Terminal::shell(
        &fleet,
        "home",
        &["web", "--", "PS1='ready ' TERM=xterm bash --norc"],
    );
    terminal.shows("ready");
    // The sixth character of the secret is in the last column.
    terminal.press(&format!(": {} s3cr3t", "x".repeat(65)));
    terminal.shows("s3cr3t");
    terminal.ask("-v4lue; echo $((6 * 7)); exit", "42");
    terminal.exits(0);
    let job = latest_job(&fleet);
    until("the recording has its hash", || {
        !audited(&fleet, "recording", &job).is_empty()
    });
    let output = recorded_output(&fleet, &job);
    assert!(output.contains("x *******\r******; echo"), "{output:?}");
}

#[test]
fn a_recording_hides_a_secret_that_is_corrected_as_it_is_typed() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    Process::feeding(
        &mut fleet.cli(&["secret", "set", "pw", "--nodes", "web"]),
        "s3cr3t-v4lue",
    )
    .wait()
    .exits(0);
    let mut terminal = Terminal::shell(
        &fleet,
        "home",
        &["web", "--", "PS1='ready ' TERM=xterm bash --norc"],
    );
    terminal.shows("ready");
    for (keys, echo) in [(": s3cr3tZ", "s3cr3tZ"), ("\x7f-v4", "-v4")] {
        terminal.press(keys);
        terminal.shows(echo);
    }
    terminal.ask("lue; echo $((6 * 7)); exit", "42");
    terminal.exits(0);
    let job = latest_job(&fleet);
    until("the recording has its hash", || {
        !audited(&fleet, "recording", &job).is_empty()
    });
    let output = recorded_output(&fleet, &job);
    assert!(
        output.contains(": *******\x08") && output.contains("******; echo"),
        "{output:?}"
    );
}

#[test]
fn a_recording_has_output_and_resizes_but_no_keys_or_secrets_and_its_hash_is_audited() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    Process::feeding(
        &mut fleet.cli(&["secret", "set", "pw", "--nodes", "web"]),
        "s3cr3t-v4lue",
    )
    .wait()
    .exits(0);
    let conf = fleet.path("conf").display().to_string();
    fleet
        .drover(&[
            "file",
            "web",
            "write",
            &conf,
            "--content",
            "pw={{secret:pw}}",
            "--yes",
        ])
        .exits(0);
    let script = r"stty -echo; echo Password:; read p; stty size; cat conf; printf '\033]52;c;aWQK\007\033[31mé%s' ${#p}";
    let mut terminal = Terminal::shell(&fleet, "home", &["web", "--", script]);
    terminal.shows("Password:");
    terminal.resize(90, 24);
    let job = latest_job(&fleet);
    until("the resize is recorded", || {
        recording(&fleet, &job)
            .iter()
            .any(|event| event[1] == "r" && event[2] == "90x24")
    });
    fleet
        .drover(&["replay", &job])
        .exits(0)
        .says("still being recorded");
    terminal.ask("hunter2", "pw=s3cr3t-v4lue");
    terminal.exits(0);

    let header = &recording(&fleet, &job)[0];
    assert_eq!(
        [&header["version"], &header["width"], &header["height"]],
        [2, 80, 24]
    );
    assert_eq!(
        recorded_output(&fleet, &job),
        "Password:\r\n24 90\r\npw=************\x1b]52;c;aWQK\x07\x1b[31mé7"
    );
    let cast = fleet.read("saved.cast");
    assert_eq!(
        audited(&fleet, "recording", &job),
        [format!(
            "sha256 {}, {} bytes",
            sha256(cast.as_bytes()),
            cast.len()
        )]
    );
    assert_eq!(audited(&fleet, "attach", &job), ["on web"]);
    let played = fleet.drover(&["replay", &job, "--speed", "100"]).exits(0);
    assert_eq!(
        (played.stdout.as_str(), played.stderr.as_str()),
        ("Password:\r\n24 90\r\npw=************\x1b[31mé7", "")
    );
    fleet
        .drover(&["replay", &fleet.detach("web", &[], "true")])
        .exits(3)
        .says("no recording");
}

#[test]
fn a_shell_and_its_recording_lose_nothing_to_a_killed_relay_or_agent() {
    let mut fleet = Fleet::start();
    let mut agent = fleet.join("web", &[]);
    let script = "stty -echo; echo ready; for n in 1 2 3; do read word; seq ${n}00000 ${n}30000; \
                  echo got $word; done";
    let mut terminal = Terminal::shell(&fleet, "home", &["web", "--", script]);
    terminal.shows("ready");
    terminal.ask("one", "100001");
    fleet.relay.kill();
    terminal.press("two\r");
    terminal.shows("reconnecting");
    fleet.start_relay();
    terminal.shows("got two");
    agent.kill();
    terminal.press("three\r");
    let _agent = fleet.start_agent("web", &[]);
    terminal.exits(0);

    let lines = |(n, word)| {
        (0..=30_000)
            .map(move |line| format!("{}\r\n", n * 100_000 + line))
            .chain([format!("got {word}\r\n")])
    };
    let expected: String = ["ready\r\n".to_owned()]
        .into_iter()
        .chain((1..).zip(["one", "two", "three"]).flat_map(lines))
        .collect();
    assert!(recorded_output(&fleet, &latest_job(&fleet)) == expected);
    terminal.shows("got three");
    let titles = [
        "\x1b[22;2t\x1b]2;drover: reconnecting; Enter ~ . gives up\x07",
        "\x1b]2;\x07\x1b[23;2t",
    ];
    assert!(
        titles
            .iter()
            .fold(terminal.shown(), |shown, title| shown.replace(title, ""))
            == expected
    );
}

#[test]
fn a_shell_carries_on_over_tcp_when_udp_vanishes_and_a_dead_one_can_be_left() {
    let fleet = Fleet::start();
    let (_agent, wire) = (fleet.join("web", &[]), Wire::to(fleet.address));
    wire.cut(Flow::TCP);
    fleet.login("laptop", &wire.url, PASSWORD).exits(0);
    let mut terminal = Terminal::shell(&fleet, "laptop", &["web", "--", "sh", "-i"]);
    terminal.ask("kept=yes; echo $kept!", "yes!");
    wire.cut(Flow::UDP);
    terminal.ask("echo still $kept", "still yes");
    wire.cut(Flow::ALL);
    terminal.press("~.");
    terminal.exits(255);
    terminal.shows(&format!("drover job {}", latest_job(&fleet)));
}

#[test]
fn another_terminal_takes_a_shell_up_with_its_screen_and_the_first_is_told() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut first = Terminal::shell(&fleet, "home", &["web", "--", "sh", "-i"]);
    first.ask("printf 'lost\\033[2J\\033[H%s\\n' on''screen", "onscreen");
    let job = latest_job(&fleet);
    let mut second = Terminal::shell(&fleet, "home", &["--attach", &job]);
    second.shows("onscreen");
    assert!(!second.shown().contains("lost"));
    first.exits(255);
    first.shows("another terminal");

    // Far more than a window, with nobody there to take it.
    second.ask(
        &format!("echo wai''ting; {}; seq 100000; echo >done", fleet.gate()),
        "waiting",
    );
    second.press("~d\r");
    second.exits(0);
    second.shows(&format!("--attach {job}"));
    fleet.open_gate();
    fleet.await_line("done");
    let mut third = Terminal::shell(&fleet, "home", &["--attach", &job]);
    third.shows("99999\r\n100000");
    third.signal(Signal::SIGTERM);
    third.exits(0);
    let mut last = Terminal::shell(&fleet, "home", &["--attach", &job]);
    last.ask(SUM, "42!");
    last.press("exit 3\r");
    last.exits(3);
    assert!(
        recorded_output(&fleet, &job).contains(
            &(1..=100_000)
                .map(|n| format!("{n}\r\n"))
                .collect::<String>()
        )
    );
    let mut late = Terminal::open(&fleet, "home", &["shell", "--attach", &job]);
    late.exits(255);
    late.shows("has ended");
}

#[test]
fn a_shell_that_nobody_is_attached_to_ends_and_spares_only_what_was_meant_to_outlive_it() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let script = format!(
        "(trap '' HUP; sh -c 'echo $$ >spared; {}') & echo $$ >shell; exec sleep 600",
        fleet.gate()
    );
    let terminal = Terminal::shell(&fleet, "home", &["web", "--linger", "1s", "--", &script]);
    let (shell, spared) = (fleet.await_line("shell"), fleet.await_line("spared"));
    terminal.signal(Signal::SIGTERM);
    assert_eq!(
        fleet
            .await_job(&latest_job(&fleet))
            .says("1s with nobody")
            .verdict(),
        "cancelled:reader_lost"
    );
    assert!(!is_alive(&shell) && is_alive(&spared));
}

#[test]
fn a_hang_up_ends_a_shell_and_the_owners_stop_ends_all_that_it_started() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut terminal = Terminal::shell(
        &fleet,
        "home",
        &["web", "--", r"printf '\033[?1049hediting'; exec sleep 600"],
    );
    terminal.shows("editing");
    terminal.press("~.");
    terminal.exits(255);
    terminal.shows("\x1b[?1049l");
    assert_eq!(
        fleet.await_job(&latest_job(&fleet)).verdict(),
        "cancelled:hung_up"
    );

    let mut terminal = Terminal::shell(
        &fleet,
        "home",
        &["web", "--", "trap '' HUP; sleep 600 & echo $! >child; wait"],
    );
    let child = fleet.await_line("child");
    fleet.drover_in("web", &["stop"]).exits(0);
    terminal.exits(255);
    terminal.shows("cancelled");
    assert!(!is_alive(&child));
}

#[test]
fn a_shell_whose_supervisor_is_killed_is_uncertain_and_its_recording_says_so() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    Process::feeding(
        &mut fleet.cli(&["secret", "set", "pw", "--nodes", "web"]),
        "s3cr3t-v4lue",
    )
    .wait()
    .exits(0);
    // The node passes its output on five times a second, and nothing shows when the relay has it.
    let script = "printf 'Wipe the disk? s3c''r3t'; sleep 2; kill -9 $PPID";
    let mut terminal = Terminal::shell(&fleet, "home", &["web", "--", script]);
    let job = latest_job(&fleet);
    terminal.exits(255);
    terminal.shows("uncertain");
    until("the recording has its hash", || {
        !audited(&fleet, "recording", &job).is_empty()
    });
    assert!(audited(&fleet, "recording", &job)[0].contains("never sent its end"));
    assert_eq!(recorded_output(&fleet, &job), "Wipe the disk? ******");
}

#[test]
fn a_shell_that_cannot_start_says_why_and_one_that_waits_is_cancelled_by_ctrl_c() {
    let fleet = Fleet::start();
    let _agents = [
        fleet.join("web", &["--max-commands", "1"]),
        fleet.join("vault", &["--access", "read-only"]),
    ];
    fleet
        .drover(&["shell", "web"])
        .exits(255)
        .says("drover run --raw");
    for (args, why) in [
        (&["all"][..], "serves one node"),
        (&["vault"], "read-only"),
        (&["web", "--user", "no-such"], "no user"),
    ] {
        let mut terminal = Terminal::open(&fleet, "home", &[&["shell"], args].concat());
        terminal.exits(255);
        terminal.shows(why);
    }
    fleet.detach("web", &[], &fleet.gate());
    let mut terminal = Terminal::open(&fleet, "home", &["shell", "web"]);
    terminal.shows("Waiting for web");
    terminal.press("\x03");
    terminal.exits(255);
    assert_eq!(
        fleet.await_job(&latest_job(&fleet)).verdict(),
        "undelivered:cancelled"
    );
}

#[test]
fn a_recording_goes_with_its_job() {
    let fleet = Fleet::start_with(&["relay", "--keep-history", "2s"]);
    let _agent = fleet.join("web", &[]);
    let mut terminal = Terminal::shell(&fleet, "home", &["web", "--", "sh", "-i"]);
    terminal.ask(SUM, "42!");
    let job = latest_job(&fleet);
    terminal.press("exit\r");
    terminal.exits(0);
    until("the recording is let go", || {
        fleet.drover(&["--json", "replay", &job]).code == 3
    });
    assert!(
        fleet
            .query("SELECT job FROM recording_pieces", &[])
            .is_empty()
    );
}
