//! Live output, large output, and `--raw`.

use std::{
    fs,
    io::{Read, Write},
    process::Stdio,
};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Fleet, Process, is_alive, peak_memory_mib, until};

const GIB: u64 = 1 << 30;
/// Far below what is printed, and above every window and buffer on the way.
const MAX_GROWTH_MIB: u64 = 48;

fn counting(to: u32) -> String {
    (1..=to).map(|number| format!("{number}\n")).collect()
}

#[test]
fn output_is_live_and_whole_beyond_what_history_keeps() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut cli = fleet.spawn(&[
        "run",
        "web",
        "--",
        &format!("echo early; echo warning >&2; {}; seq 300000", fleet.gate()),
    ]);
    until("both streams show before the end", || {
        cli.stdout() == "early\n" && cli.stderr().contains("warning\n")
    });
    fleet.open_gate();
    assert!(cli.wait().exits(0).stdout == format!("early\n{}", counting(300_000)));
}

#[test]
fn history_keeps_head_and_tail_and_measures_the_cut() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let output = fleet
        .run("web", &[], "seq 50000000; echo oops >&2; exit 7")
        .exits(1);
    let (result, kept) = (output.result(), 256 * 1024 - "oops\n".len());
    let stdout = result["stdout"].as_str().unwrap();
    assert!(
        stdout.starts_with("1\n2\n")
            && stdout.ends_with("49999999\n50000000\n")
            && stdout.len() == kept
    );
    assert_eq!(
        (
            &result["exit_code"],
            &result["truncated"],
            &result["stderr"]
        ),
        (&json!(7), &json!(true), &json!("oops\n"))
    );
    assert_eq!(result["stdout_cut"]["bytes"], 438_888_897 - kept);
    fleet
        .drover(&["job", output.json()["job"].as_str().unwrap()])
        .exits(1)
        .says(&format!("{} bytes cut here", 438_888_897 - kept));
}

#[test]
fn a_gibibyte_and_a_reader_that_has_stopped_cost_no_memory_and_delay_no_other_job() {
    for transport in ["quic", "tcp"] {
        let fleet = Fleet::start();
        let agent = fleet.join("web", &["--transport", transport]);
        fleet.run("web", &[], "true").exits(0);
        let before = [fleet.relay.pid(), agent.pid()].map(peak_memory_mib);

        let flood = |name: &str| {
            format!(
                "echo $PPID >{name}; yes | head -c {GIB}; echo >{name}-done; {}",
                fleet.gate()
            )
        };
        let unread = |args: &[&str]| {
            Process::spawn_with(
                fleet.cli(args).env("DROVER_TRANSPORT", transport),
                Some(Stdio::piped()),
            )
        };
        let raw = unread(&["run", "web", "--raw", "--", &flood("raw")]);
        let plain = unread(&["run", "web", "--", &flood("plain")]);
        fleet.await_line("plain-done");
        assert_eq!(
            fleet.run("web", &[], "echo meanwhile").exits(0).result()["stdout"],
            "meanwhile\n"
        );
        assert_eq!(
            fleet.read("raw-done"),
            "",
            "a raw command waits for its reader"
        );

        for (pid, before) in [fleet.relay.pid(), agent.pid()].into_iter().zip(before) {
            assert!(peak_memory_mib(pid) < before + MAX_GROWTH_MIB);
        }
        let others = [
            raw.pid().to_string(),
            plain.pid().to_string(),
            fleet.await_line("raw"),
            fleet.await_line("plain"),
        ];
        assert!(
            others
                .iter()
                .all(|pid| peak_memory_mib(pid.trim()) < before[1] + MAX_GROWTH_MIB)
        );
        // Ends both commands.
        fleet.drover_in("web", &["stop"]).exits(0);
        until("the commands are over", || {
            fleet.node("web")["state"] == "offline"
        });
    }
}

#[test]
fn raw_passes_every_byte_both_ways_and_the_exit_code() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut bytes = vec![0; 12 << 20];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    fs::write(fleet.path("input"), &bytes).unwrap();
    let mut cli = fleet.cli(&[
        "run",
        "web",
        "--raw",
        "--",
        "cat; printf '\\033e' >&2; exit 42",
    ]);
    let output = Process::spawn(cli.stdin(fs::File::open(fleet.path("input")).unwrap()))
        .wait()
        .exits(42);
    assert!(output.bytes == bytes);
    assert_eq!(output.stderr, "\x1be");
}

#[test]
fn raw_keeps_255_for_its_own_failures() {
    let fleet = Fleet::start();
    let _agents = [fleet.join("web-1", &[]), fleet.join("web-2", &[])];
    fleet
        .drover(&["run", "web-*", "--raw", "--", "touch ran"])
        .exits(255)
        .says("one node");
    fleet
        .drover(&["run", "db", "--raw", "--", "true"])
        .exits(255)
        .says("no server matches");
    fleet
        .drover(&["run", "web-1", "--raw", "--timeout", "1", "--", "sleep 600"])
        .exits(255)
        .says("timed_out");
    fleet
        .drover(&["run", "web-1", "--raw", "--", "kill $$"])
        .exits(143);
    assert!(!fleet.path("ran").exists());
}

#[test]
fn raw_loses_and_repeats_nothing_when_the_agent_and_the_relay_are_killed() {
    let mut fleet = Fleet::start();
    let mut agent = fleet.join("web", &[]);
    let mut cli = Process::spawn(
        fleet
            .cli(&["run", "web", "--raw", "--", "cat"])
            .stdin(Stdio::piped()),
    );
    let (mut stdin, text) = (cli.child.stdin.take().unwrap(), counting(150_000));
    let (first, rest) = text.split_at(text.len() / 3);
    let (second, third) = rest.split_at(rest.len() / 2);

    stdin.write_all(first.as_bytes()).unwrap();
    until("the first part is back", || cli.stdout() == first);
    stdin.write_all(second.as_bytes()).unwrap();
    agent.kill();
    let _agent = fleet.start_agent("web", &[]);
    stdin.write_all(third.as_bytes()).unwrap();
    fleet.relay.kill();
    drop(stdin);
    fleet.start_relay();
    assert!(cli.wait().exits(0).stdout == text);
}

#[test]
fn a_raw_command_whose_reader_vanishes_is_cancelled_and_sees_no_end_of_input() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut cli = fleet.cli(&[
        "run",
        "web",
        "--raw",
        "--",
        "echo $DROVER_JOB >job; cat >part && touch complete",
    ]);
    let mut cli = Process::spawn(cli.env("DROVER_TRANSPORT", "tcp").stdin(Stdio::piped()));
    let mut stdin = cli.child.stdin.take().unwrap();
    stdin.write_all(b"half\n").unwrap();
    fleet.await_line("part");
    cli.kill();
    let result = fleet.await_job(fleet.read("job").trim()).exits(1).result();
    assert_eq!(
        (&result["outcome"], &result["error"]["code"]),
        (&json!("cancelled"), &json!("reader_lost"))
    );
    assert!(!fleet.path("complete").exists());
}

#[test]
fn a_raw_command_is_cancelled_when_its_output_is_no_longer_wanted() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut cli = Process::spawn_with(
        &mut fleet.cli(&[
            "run",
            "web",
            "--raw",
            "--",
            "echo $DROVER_JOB >job; exec yes",
        ]),
        Some(Stdio::piped()),
    );
    cli.child
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 10])
        .unwrap();
    cli.wait().exits(255);
    assert_eq!(
        fleet.await_job(fleet.read("job").trim()).result()["error"]["code"],
        "cancelled"
    );
}

#[test]
fn a_cli_that_vanishes_leaves_the_job_running_for_another_to_follow() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    let mut cli = fleet.spawn(&[
        "run",
        "web",
        "--",
        &format!(
            "echo one; echo $DROVER_JOB $$ >job; {}; echo two",
            fleet.gate()
        ),
    ]);
    let line = fleet.await_line("job");
    let (job, shell) = line.split_once(' ').unwrap();
    cli.kill();

    let mut impatient = fleet.spawn(&["job", job, "--wait"]);
    until("the output so far is shown", || {
        impatient.stdout() == "one\n"
    });
    impatient.signal(Signal::SIGINT);
    impatient.wait().exits(1).says("--cancel ends it");
    assert!(is_alive(shell));
    let mut follower = fleet.spawn(&["job", job, "--wait"]);
    fleet.open_gate();
    assert_eq!(follower.wait().exits(0).stdout, "one\ntwo\n");
}
