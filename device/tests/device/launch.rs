//! Starting and ending the browser.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Stdio,
};

use drover_device::Options;
use drover_runtime::Executor;
use nix::{
    sys::signal::{Signal, kill},
    unistd::getpgid,
};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    control::scroll_and_capture_behind_another_tab,
    rig::{Rig, browser_of, command_line, headless, inner_run, open_device, passes, rerun},
    site::Site,
};

fn write_script(path: &Path, body: &str) {
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[tokio::test]
async fn a_browser_that_is_missing_or_will_not_start_is_explained() {
    let (dir, relay) = (
        tempfile::tempdir().unwrap(),
        Site::start("127.0.0.1:0").await,
    );
    let program = dir.path().join("browser");
    let complaint = async || {
        let options = Options {
            chromium: Some(program.clone()),
            ..headless()
        };
        format!(
            "{:#}",
            open_device(options, dir.path(), relay.address.port())
                .await
                .err()
                .unwrap()
        )
    };
    assert!(
        complaint()
            .await
            .contains("is not a program; give Chromium's path in --chromium")
    );
    write_script(&program, "echo 'a library is missing' >&2");
    let said = complaint().await;
    assert!(
        said.contains("a library is missing") && said.contains("--chromium"),
        "{said}"
    );
    write_script(
        &program,
        "# Ubuntu's own would run /snap/bin/chromium, which ends like this.\nexit 21",
    );
    let said = complaint().await;
    assert!(
        said.contains("is a snap") && said.contains("google-chrome-stable_current_amd64.deb"),
        "{said}"
    );
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn closing_ends_the_browser_and_keeps_its_profile() {
    let rig = Rig::showing("<body>").await;
    rig.eval("localStorage.kept = 'yes'").await;
    let browser = browser_of(rig.dir.path());
    assert_eq!(getpgid(Some(browser)), Ok(browser));
    assert!(!command_line(browser).contains("--remote-debugging-port"));
    rig.device.close().await;
    assert_eq!(command_line(browser), "");

    let rig = rig.reopened().await;
    rig.show("<body>").await;
    assert_eq!(rig.eval("localStorage.kept").await, "yes");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn after_a_kill_the_device_replaces_its_own_browser_and_no_other() {
    if let Some(dir) = inner_run() {
        let relay = Site::start("127.0.0.1:0").await;
        let _device = open_device(headless(), Path::new(&dir), relay.address.port())
            .await
            .unwrap();
        println!("opened");
        return std::future::pending().await;
    }
    let bystander = Rig::showing("<title>Bystander</title>").await;
    let dir = tempfile::tempdir().unwrap();
    let mut first = rerun(&["env"], dir.path().to_str().unwrap())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(first.stdout.take().unwrap()).lines();
    while !lines
        .next_line()
        .await
        .unwrap()
        .expect("the first device did not open")
        .ends_with("opened")
    {}
    // A healthy browser exits when its pipe closes. This one cannot, and holds on to the profile.
    let left = browser_of(dir.path());
    let _keeps_the_group_from_a_hangup = tokio::process::Command::new("sleep")
        .arg("600")
        .process_group(left.as_raw())
        .kill_on_drop(true)
        .spawn();
    kill(left, Signal::SIGSTOP).unwrap();
    first.kill().await.unwrap();
    assert_ne!(command_line(left), "");

    let second = Rig::with(headless(), dir, "127.0.0.1:0").await;
    assert_eq!(second.show("<title>Back</title>").await["title"], "Back");
    assert_eq!(command_line(left), "");
    drop(second);

    // As after a reboot under a new name, with the lock's process id reused by another browser.
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("chromium")).unwrap();
    let lock = format!("old-name-{}", browser_of(bystander.dir.path()));
    symlink(lock, dir.path().join("chromium/SingletonLock")).unwrap();
    let third = Rig::with(headless(), dir, "127.0.0.1:0").await;
    assert_eq!(third.show("<title>Back</title>").await["title"], "Back");
    assert_eq!(bystander.eval("document.title").await, "Bystander");
}

#[tokio::test]
#[ignore = "needs Chromium; run ./tests/run"]
async fn with_a_display_the_browser_has_a_window() {
    if inner_run().is_none() {
        let mut on_display = rerun(&["xvfb-run", "--auto-servernum"], "on a display");
        return passes(
            on_display.env_remove("WAYLAND_DISPLAY"),
            "Chromium, xvfb and xauth",
        )
        .await;
    }
    let rig = Rig::with(
        Options {
            headless: false,
            ..headless()
        },
        tempfile::tempdir().unwrap(),
        "127.0.0.1:0",
    )
    .await;
    assert!(!command_line(browser_of(rig.dir.path())).contains("--headless"));
    assert_eq!(
        rig.show("<script>alert('Hi')</script><input>").await["dialog"]["message"],
        "Hi"
    );
    rig.ok("handle-dialog", json!({})).await;
    rig.ok("fill", json!({"selector": "input", "value": "seen"}))
        .await;
    assert_eq!(
        rig.eval("document.querySelector('input').value").await,
        "seen"
    );
    rig.control_ok("tabs.close", &rig.tab().await, json!({}))
        .await;
    scroll_and_capture_behind_another_tab(&rig).await;
}
