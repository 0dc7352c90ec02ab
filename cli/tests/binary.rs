//! `drover` with no relay. Having this test also makes `cargo test` build the binary for the
//! end-to-end tests.
#![allow(clippy::unwrap_used)]

use std::process::Command;

fn drover(args: &[&str]) -> (i32, String) {
    let home = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_drover"))
        .env_clear()
        .env("DROVER_HOME", home.path())
        .args(args)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn without_a_sign_in_it_says_how_to_get_one() {
    let (code, text) = drover(&["nodes"]);
    assert_eq!(code, 4);
    assert!(text.contains("drover login"), "{text}");
    assert_eq!(drover(&["run", "all", "--raw", "--", "true"]).0, 255);
}

#[test]
fn a_usage_error_is_json_when_json_is_asked_for() {
    let (code, text) = drover(&["--json", "run", "all", "--timeout", "soon", "--", "true"]);
    let error = &text.parse::<serde_json::Value>().unwrap()["error"];
    assert_eq!((code, &error["code"]), (2, &"invalid".into()));
    assert!(error["message"].as_str().unwrap().contains("30s"));
}

#[test]
fn the_help_is_short_and_leads_to_everything_else() {
    let (code, help) = drover(&["--help"]);
    assert!(code == 0 && help.lines().count() <= 60, "{help}");
    assert!(help.lines().all(|line| line.chars().count() <= 100));
    assert_eq!(drover(&["help"]).1, help);
    for (words, expected) in [
        (&["help", "all"][..], "move-database"),
        (&["help", "Selectors"], "role=web|db"),
        (&["help", "access"], "ungrant"),
        (&["help", "cli"], "--context"),
        (&["help", "token", "create"], "--expires"),
        (&["explain", "agent_too_old"], "drover upgrade"),
    ] {
        let (code, text) = drover(words);
        assert!(code == 0 && text.contains(expected), "{words:?}: {text}");
    }
    assert_eq!(drover(&["help", "nothing"]).0, 2);
}

#[test]
fn what_people_type_by_habit_is_answered_with_the_command_that_they_meant() {
    for (typed, meant) in [
        ("ssh web-1", "shell web-1"),
        ("ssh ada@web-1 df -h", "run web-1 --user ada -- df -h"),
        ("ssh -p 2222 web-1", "shell NODE"),
        ("exec web-* -- uptime", "run 'web-*' -- uptime"),
        ("exec -it web-1 -- bash", "shell web-1 -- bash"),
        ("--context staging ls -l", "--context staging nodes"),
        (
            "logs -f web-1 -u nginx -n 5",
            "look web-1 logs nginx --follow --lines 5",
        ),
        ("logs j_4x9k2m7qv1tb", "job j_4x9k2m7qv1tb"),
        ("get nodes", "nodes"),
        ("ping all", "run all -- true"),
        ("rollback", "job JOB --undo"),
        ("rollback j_4x9k2m7qv1tb", "job j_4x9k2m7qv1tb --undo"),
    ] {
        let (code, text) = drover(&typed.split(' ').collect::<Vec<_>>());
        assert!(
            code == 2 && text.ends_with(&format!("\n  drover {meant}\n")),
            "{typed}: {text}"
        );
    }
    assert!(!drover(&["secret", "ls"]).1.contains("drover nodes"));
    assert!(drover(&["nodse"]).1.contains("nodes"));
}
