//! `drover-agent` with no relay. Having this test also makes `cargo test` build the binary for the
//! end-to-end tests.
#![allow(clippy::unwrap_used)]

use std::process::Command;

#[test]
fn without_a_token_it_says_how_to_enrol() {
    let home = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_drover-agent"))
        .env_clear()
        .arg("--home")
        .arg(home.path())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("drover invite"));
}
