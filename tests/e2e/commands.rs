//! What a command is given, and what comes back.

use std::fs;

use data_encoding::BASE64;
use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Fleet, Process, is_alive, until};

fn one_server(flags: &[&str]) -> (Process, Fleet) {
    let fleet = Fleet::start();
    (fleet.join("web", flags), fleet)
}

#[test]
fn output_exit_code_and_signal_come_back() {
    let (_agent, fleet) = one_server(&[]);
    let result = fleet
        .run("web", &[], "echo out; echo err >&2; exit 3")
        .exits(1)
        .result();
    for (field, value) in [
        ("outcome", json!("failed")),
        ("exit_code", json!(3)),
        ("stdout", json!("out\n")),
        ("stderr", json!("err\n")),
        ("truncated", json!(false)),
    ] {
        assert_eq!(result[field], value, "{field}");
    }
    for signal in [9, 40] {
        let killed = fleet
            .run("web", &[], &format!("kill -{signal} $$"))
            .exits(1)
            .result();
        assert_eq!(
            (&killed["signal"], &killed["exit_code"]),
            (&json!(signal), &json!(null))
        );
    }
    let shown = fleet
        .drover(&["run", "web", "--", "echo out; echo err >&2"])
        .exits(0);
    assert_eq!(
        (shown.stdout.as_str(), shown.stderr.as_str()),
        ("out\n", "err\n")
    );
}

#[test]
fn one_word_is_a_script_and_several_meet_no_shell() {
    let (_agent, fleet) = one_server(&[]);
    assert_eq!(
        fleet
            .drover(&["run", "web", "--", "echo $((1 + 2)) | cat"])
            .stdout,
        "3\n"
    );
    assert_eq!(
        fleet
            .drover(&[
                "run",
                "web",
                "--",
                "printf",
                "%s|",
                "$HOME; id",
                "",
                "--json"
            ])
            .stdout,
        "$HOME; id||--json|"
    );
    fleet
        .drover(&["run", "web", "--", "no-such-program", "x"])
        .exits(1)
        .says("exit 127")
        .says("no-such-program");
    fleet
        .drover(&["run", "web", "--", ""])
        .exits(2)
        .says("empty");
}

#[test]
fn folder_and_environment_are_as_asked_and_the_token_stays_with_the_agent() {
    let fleet = Fleet::start();
    let mut agent = Process::spawn(
        fleet
            .agent("web", &["--name", "web"])
            .env("DROVER_JOIN", fleet.invite(&[])),
    );
    agent.ready();
    let shown = fleet.run(
        "web",
        &["--cwd", "/usr", "--env", "A=b=c d"],
        "echo $PWD $A $DROVER_NODE ${DROVER_JOIN:-unset}; cat",
    );
    assert_eq!(shown.result()["stdout"], "/usr b=c d web unset\n");
    assert_eq!(
        fleet
            .run("web", &["--cwd", "/no/such"], "touch ran")
            .exits(1)
            .result()["error"]["code"],
        "bad_folder"
    );
    assert_eq!(
        fleet
            .run("web", &["--user", "no-such-user"], "touch ran")
            .exits(1)
            .result()["error"]["code"],
        "no_such_user"
    );
    fleet
        .run("web", &["--env", "A"], "touch ran")
        .exits(2)
        .says("NAME=VALUE");
    assert!(!fleet.path("ran").exists());
}

#[test]
fn a_script_runs_by_its_first_line_however_it_was_saved() {
    let (_agent, fleet) = one_server(&[]);
    let run = |saved: &[u8]| {
        fs::write(fleet.path("script"), saved).unwrap();
        fleet.drover(&["run", "web", "--script", "script", "--", "a b", "c"])
    };
    assert_eq!(run(b"echo $# $1\n").exits(0).stdout, "2 a b\n");
    assert_eq!(
        run(b"\xef\xbb\xbf#!/bin/sh -e\r\necho $2\r\nfalse\r\necho after\r\n")
            .exits(1)
            .stdout,
        "c\n"
    );
    run(b"\xff\xfee\0c\0").exits(2).says("UTF-8");
    run(&vec![b'#'; 300_000]).exits(2).says("256 KiB");
}

#[test]
fn a_child_that_keeps_stdout_open_is_ended_with_the_command() {
    let (_agent, fleet) = one_server(&[]);
    let script = "sleep 600 & echo $! >child; setsid sh -c 'trap \"\" TERM; echo $$ >daemon; exec \
                  sleep 600' & until [ -s daemon ]; do :; done; echo up";
    let ran = fleet
        .run("web", &[], script)
        .exits(0)
        .says("was ended (sleep)")
        .says("--keep-children");
    assert_eq!(
        (ran.verdict().as_str(), &ran.result()["stdout"]),
        ("succeeded:children_ended", &json!("up\n"))
    );
    assert!(!is_alive(&fleet.await_line("child")) && !is_alive(&fleet.await_line("daemon")));
}

#[test]
fn kept_children_live_on_and_may_still_write() {
    let (_agent, fleet) = one_server(&[]);
    fleet
        .run(
            "web",
            &["--keep-children"],
            &format!("({}; seq 100000 && echo survived >child) &", fleet.gate()),
        )
        .exits(0);
    fleet.open_gate();
    assert_eq!(fleet.await_line("child"), "survived\n");
}

#[test]
fn a_plans_command_ends_or_keeps_its_children_as_a_free_command_does() {
    let (_agent, fleet) = one_server(&[]);
    let daemon =
        "setsid sh -c 'echo $$ >~/daemon; exec sleep 600' & until [ -s ~/daemon ]; do :; done";
    let kept = format!("({}; seq 100000 && echo survived >~/kept) &", fleet.gate());
    let steps = json!([{"run": kept, "keep_children": true}, {"run": daemon}, {"run": "echo a; echo b >&2; echo c"}]);
    let applied = fleet
        .change(&["apply", "web", &fleet.plan(&steps.to_string())])
        .exits(0)
        .result();
    let entries = &applied["value"]["steps"];
    let notes = entries[1]["notes"].to_string();
    assert!(
        notes.contains("was ended (sleep)") && notes.contains("keep_children"),
        "{notes}"
    );
    assert_eq!(entries[2]["output"], "a\nb\nc");
    assert!(!is_alive(&fleet.await_line("daemon")));
    fleet.open_gate();
    assert_eq!(fleet.await_line("kept"), "survived\n");

    let slow =
        json!([{"run": "echo begun; setsid sleep 600 & echo $! >~/late; wait", "timeout": "1s"}]);
    fleet
        .change(&["apply", "web", &fleet.plan(&slow.to_string())])
        .exits(1)
        .says("ended after 1")
        .says(r#""begun""#);
    assert!(!is_alive(&fleet.await_line("late")));
    let lost = json!([{"run": "kill -9 $PPID"}]);
    assert_eq!(
        fleet
            .change(&["apply", "web", &fleet.plan(&lost.to_string())])
            .result()["outcome"],
        "uncertain"
    );
}

#[test]
fn a_join_token_leaves_the_command_line_and_is_not_passed_on() {
    let fleet = Fleet::start();
    let token = fleet.invite(&["--uses", "2"]);
    let small = fleet.start_agent("a", &["--join", &token, "--name", "a"]);
    let mut large = Process::spawn(&mut fleet.cli_in(
        "b",
        &["--json", "agent", &format!("--join={token}"), "--name", "b"],
    ));
    large.ready();
    for agent in [&small, &large] {
        let shown = fs::read_to_string(format!("/proc/{}/cmdline", agent.pid())).unwrap();
        assert!(
            shown.contains("--name") && !shown.contains(&token),
            "{shown}"
        );
    }
    assert!(
        !fleet
            .run("all", &[], "env")
            .exits(0)
            .stdout
            .contains(&token)
    );
    // It is an ordinary word in a command.
    assert_eq!(
        fleet
            .drover(&["run", "a", "echo", "--join", "x"])
            .exits(0)
            .stdout,
        "--join x\n"
    );
}

#[test]
fn a_timeout_ends_the_whole_tree_and_keeps_the_output_so_far() {
    let (_agent, fleet) = one_server(&[]);
    let script =
        "echo begun; sleep 600 & echo $! >first; trap '' TERM; sleep 600 & echo $! >second; wait";
    let result = fleet
        .run("web", &["--timeout", "2", "--keep-children"], script)
        .exits(1)
        .result();
    assert_eq!(
        (&result["outcome"], &result["stdout"]),
        (&json!("timed_out"), &json!("begun\n"))
    );
    assert!(!is_alive(&fleet.await_line("first")) && !is_alive(&fleet.await_line("second")));
}

#[test]
fn ctrl_c_cancels_and_reports() {
    let (_agent, fleet) = one_server(&[]);
    let mut cli = fleet.spawn(&[
        "--json",
        "run",
        "web",
        "--",
        "echo begun; sleep 600 & echo $! >child; wait",
    ]);
    let child = fleet.await_line("child");
    cli.signal(Signal::SIGINT);
    let result = cli.wait().exits(1).result();
    assert_eq!(
        (&result["outcome"], &result["stdout"]),
        (&json!("cancelled"), &json!("begun\n"))
    );
    assert!(!is_alive(&child));
}

#[test]
fn bytes_that_are_not_text_can_be_recovered_and_cannot_act() {
    let (_agent, fleet) = one_server(&[]);
    let script = r"printf '\377\376ok\033[2J\302\233\n'";
    let output = fleet.run("web", &[], script).exits(0);
    assert_eq!(
        BASE64
            .decode(
                output.result()["stdout_base64"]
                    .as_str()
                    .unwrap()
                    .as_bytes()
            )
            .unwrap(),
        b"\xff\xfeok\x1b[2J\xc2\x9b\n"
    );
    assert!(!output.stdout.contains(['\x1b', '\u{9b}']));
    assert_eq!(
        fleet.drover(&["run", "web", "--", script]).stdout,
        "\\xff\\xfeok\\x1b[2J\\u{9b}\n"
    );
    assert!(
        !fleet
            .drover(&["run", "web", "--", "echo", "\x1b[2J"])
            .stdout
            .contains('\x1b')
    );
    assert!(!fleet.drover(&["jobs"]).says("echo").stdout.contains('\x1b'));
}

#[test]
fn a_read_only_node_refuses_commands_and_remembers_that_it_is_one() {
    let (mut agent, fleet) = one_server(&["--access", "read-only"]);
    agent.stop();
    let _agent = fleet.start_agent("web", &[]);
    let result = fleet.run("web", &[], "touch ran").exits(1).result();
    assert_eq!(
        (&result["outcome"], &result["error"]["code"]),
        (&json!("refused"), &json!("read_only"))
    );
    assert!(!fleet.path("ran").exists());
}

#[test]
fn commands_past_a_node_s_limit_wait_their_turn() {
    let (_agent, fleet) = one_server(&["--max-commands", "1"]);
    fleet.detach("web", &[], &format!("{}; echo first >>order", fleet.gate()));
    let second = fleet.detach("web", &[], "echo second >>order");
    assert_eq!(fleet.node("web")["state"], "busy");
    assert_eq!(
        fleet
            .drover(&["--json", "job", &second])
            .exits(1)
            .outcomes(),
        "web:waiting"
    );
    fleet.open_gate();
    fleet.await_job(&second).exits(0);
    assert_eq!(fleet.read("order"), "first\nsecond\n");
}

#[test]
fn a_killed_supervisor_leaves_the_outcome_uncertain() {
    let (_agent, fleet) = one_server(&[]);
    let result = fleet
        .run("web", &[], "echo once >>lines; kill -9 $PPID")
        .exits(1)
        .result();
    assert_eq!(
        (&result["outcome"], &result["phase"]),
        (&json!("uncertain"), &json!("running"))
    );
    assert_eq!(fleet.read("lines"), "once\n");
}

#[test]
fn a_killed_launcher_is_replaced() {
    let (_agent, fleet) = one_server(&[]);
    fleet
        .run(
            "web",
            &[],
            "cut -d' ' -f4 /proc/$PPID/stat >launcher; kill -9 $(cat launcher)",
        )
        .exits(0);
    until("the launcher is gone", || {
        !is_alive(&fleet.read("launcher"))
    });
    fleet.run("web", &[], "true").exits(0);
}
