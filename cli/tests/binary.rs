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
fn completions_know_commands_and_browser_methods() {
    let (code, script) = drover(&["completions", "bash"]);
    assert_eq!(code, 0);
    let asked = "COMP_WORDS=(drover inv); COMP_CWORD=1; _drover drover inv drover; echo $COMPREPLY";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{script}\n{asked}")).unwrap();
    assert_eq!(
        Command::new("bash")
            .arg(file.path())
            .output()
            .unwrap()
            .stdout,
        b"invite\n"
    );
    assert!(script.contains("get-page-text"));
}
