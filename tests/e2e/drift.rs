//! Drift in files. Services and packages drift in the tests that have a host.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use crate::harness::{Process, Servers};

#[test]
fn drift_is_found_across_the_fleet_and_put_back_or_accepted() {
    let servers = Servers::start(4);
    servers
        .change_file("write", "a", &["--content", "ours\n"])
        .exits(0);
    servers.put("a", &["theirs\n"]);
    fs::set_permissions(servers.file(2, "a"), Permissions::from_mode(0o666)).unwrap();
    fs::remove_file(servers.file(3, "a")).unwrap();
    let drift = || servers.fleet.drover(&["drift", "all"]).exits(0);
    drift()
        .says("+theirs")
        .says("mode 0644 → 0666")
        .says("the file is gone")
        .says("web-4 (1) no drift");
    servers
        .fleet
        .change(&[
            "file",
            "web-1",
            "chmod",
            &servers.each("a"),
            "--mode",
            "600",
            "--dry-run",
        ])
        .says("it has drifted");
    assert_eq!(servers.contents("a"), ["theirs\n", "ours\n", "-", "ours\n"]);
    servers
        .fleet
        .drover(&["drift", "all", "--exit-code"])
        .exits(1)
        .says("+theirs");
    servers
        .fleet
        .drover(&["--json", "drift", "web-3", "--exit-code"])
        .exits(1)
        .says("the file is gone");
    servers
        .fleet
        .drover(&["drift", "web-4", "--exit-code"])
        .exits(0)
        .says("no drift");
    servers
        .fleet
        .drover(&["drift", "absent", "--exit-code"])
        .exits(3);
    servers
        .fleet
        .drover(&["drift", "all", "--exit-code", "--detach"])
        .exits(2);

    servers
        .fleet
        .change(&["drift", "web-1", "--accept", &servers.each("b")])
        .exits(1)
        .says("not_watched");
    servers
        .fleet
        .change(&["drift", "web-1", "--accept", &servers.each("a")])
        .exits(0);
    let put_back = servers
        .fleet
        .change(&["drift", "all", "--put-back"])
        .exits(0);
    assert_eq!(
        put_back.outcomes(),
        "web-1:unchanged web-2:succeeded web-3:succeeded web-4:unchanged"
    );
    assert_eq!(
        servers.contents("a"),
        ["theirs\n", "ours\n", "ours\n", "ours\n"]
    );
    assert_eq!(drift().stdout, "web-[1-4] (4) no drift\n");
}

#[test]
fn an_undone_change_is_no_drift_and_a_secret_file_drifts_without_a_diff() {
    let servers = Servers::start(1);
    servers.put("a", &["before"]);
    let job = servers
        .change_file("write", "a", &["--content", "after"])
        .exits(0)
        .job();
    servers.fleet.change(&["job", &job, "--undo"]).exits(0);
    servers
        .change_file("write", ".env", &["--content", "A=1"])
        .exits(0);
    servers.put(".env", &["A=hidden"]);
    let found = servers.fleet.drover(&["--json", "drift", "all"]).exits(0);
    assert!(
        found.result()["value"]["drift"].as_array().unwrap().len() == 1
            && !found.stdout.contains("hidden"),
        "{}",
        found.stdout
    );
    assert_eq!(
        servers
            .fleet
            .change(&["drift", "all", "--put-back"])
            .verdict(),
        "failed:no_copy"
    );
}

#[test]
fn what_is_already_as_asked_is_watched_and_hides_no_drift() {
    let servers = Servers::start(1);
    let drift = || {
        servers
            .fleet
            .drover(&["--json", "drift", "all"])
            .exits(0)
            .result()["value"]
            .clone()
    };
    servers.put("a", &["one\n"]);
    servers
        .change_file("append", "a", &["--line", "one", "--dry-run"])
        .exits(0);
    assert_eq!(drift()["watched"], 0);
    assert_eq!(
        servers
            .change_file("append", "a", &["--line", "one"])
            .verdict(),
        "unchanged"
    );

    servers.put("a", &["one\nby hand\n"]);
    assert_eq!(
        servers
            .change_file("append", "a", &["--line", "one"])
            .says("counts as drift")
            .verdict(),
        "unchanged"
    );
    let steps = serde_json::json!([{"append": servers.each("a"), "line": "one"}, {"folder": servers.each("b")}]);
    assert_eq!(
        servers
            .fleet
            .change(&["apply", "all", &servers.fleet.plan(&steps.to_string())])
            .verdict(),
        "succeeded"
    );
    assert!(
        drift()["drift"][0]["diff"]
            .as_str()
            .unwrap()
            .contains("+by hand")
    );
    servers
        .fleet
        .change(&["drift", "all", "--put-back"])
        .exits(0);
    assert_eq!(servers.contents("a"), ["one\n"]);
}

#[test]
fn an_undo_brings_back_the_drift_that_its_change_had_found() {
    let servers = Servers::start(1);
    let (fleet, path) = (&servers.fleet, servers.each("a"));
    servers
        .change_file("write", "a", &["--content", "ours\n"])
        .exits(0);
    servers.put("a", &["by hand\n"]);
    for change in [
        &["drift", "all", "--put-back"][..],
        &["file", "all", "append", &path, "--line", "more"],
    ] {
        let job = fleet.change(change).exits(0).job();
        fleet.drover(&["drift", "all", "--exit-code"]).exits(0);
        fleet.change(&["job", &job, "--undo"]).exits(0);
        fleet
            .drover(&["drift", "all", "--exit-code"])
            .exits(1)
            .says("-ours")
            .says("+by hand");
    }
}

#[test]
fn a_baseline_from_a_newer_drover_is_refused_and_left_as_it_is() {
    let servers = Servers::start(1);
    servers
        .change_file("write", "motd", &["--content", "one"])
        .exits(0);
    let folder = fs::read_dir(servers.fleet.path("web-1/server/baselines")).unwrap();
    let file = folder.last().unwrap().unwrap().path();
    let stored = fs::read_to_string(&file).unwrap();
    let newer = stored.replace(r#""version":1"#, r#""version":99"#);
    fs::write(&file, &newer).unwrap();

    servers
        .fleet
        .drover(&["drift", "all"])
        .exits(1)
        .says("newer version of Drover");
    servers
        .change_file("write", "motd", &["--content", "two"])
        .says("newer version of Drover");
    assert_eq!(fs::read_to_string(&file).unwrap(), newer);
}

#[test]
fn an_acceptance_is_undone_and_redone() {
    let servers = Servers::start(1);
    servers
        .change_file("write", "a", &["--content", "ours\n"])
        .exits(0);
    servers.put("a", &["by hand\n"]);
    let mut job = servers
        .fleet
        .change(&["drift", "all", "--accept"])
        .exits(0)
        .job();
    for code in [1, 0, 1] {
        job = servers
            .fleet
            .change(&["job", &job, "--undo"])
            .exits(0)
            .job();
        servers
            .fleet
            .drover(&["drift", "all", "--exit-code"])
            .exits(code);
    }
    assert_eq!(servers.contents("a"), ["by hand\n"]);
}

#[test]
fn a_password_that_was_set_by_hand_is_in_no_diff() {
    let servers = Servers::start(1);
    let (fleet, path) = (&servers.fleet, servers.each("redis.conf"));
    servers
        .change_file(
            "write",
            "redis.conf",
            &["--content", "port 1\nmasterauth typed\n"],
        )
        .says("+masterauth typed");
    servers.put("redis.conf", &["port 1\nrequirepass hunter2\n"]);
    let mut shown = vec![
        fleet
            .drover(&["drift", "all"])
            .says("+requirepass ********"),
    ];
    shown.push(
        fleet
            .change(&["drift", "all", "--accept", "--dry-run"])
            .says("+requirepass ********"),
    );
    let put_back = fleet.change(&["drift", "all", "--put-back"]).exits(0);
    shown.push(fleet.change(&["job", &put_back.job(), "--undo"]).exits(0));
    let edit = || {
        fleet
            .change(&[
                "file",
                "all",
                "edit",
                &path,
                "--old",
                "requirepass",
                "--new",
                "masterauth",
            ])
            .exits(0)
    };
    shown.extend([
        edit(),
        edit(),
        fleet
            .drover(&["report", &put_back.job()])
            .says("requirepass"),
        put_back,
    ]);
    shown
        .iter()
        .for_each(|output| assert!(!output.stdout.contains("hunter2"), "{}", output.stdout));
    assert_eq!(
        servers.contents("redis.conf"),
        ["port 1\nmasterauth hunter2\n"]
    );
}

#[test]
fn a_rollback_accepts_no_edit_that_stood_in_its_way() {
    let servers = Servers::start(2);
    servers.put("a", &["old"; 2]);
    let check = format!(
        "test {{{{node}}}} = web-1 || {{ echo by hand >{}; false; }}",
        servers.file(1, "a").display()
    );
    let ended = servers.change_file(
        "write",
        "a",
        &["--content", "new", "--check", &check, "--rollback"],
    );
    assert_eq!(ended.outcomes(), "web-1:failed web-2:rolled_back");
    servers
        .fleet
        .drover(&["drift", "web-1", "--exit-code"])
        .exits(1)
        .says("+by hand");

    servers.put("a", &["new"]);
    servers
        .fleet
        .change(&["job", &ended.job(), "--undo"])
        .exits(0);
    assert_eq!(servers.contents("a"), ["old"; 2]);
    servers
        .fleet
        .drover(&["drift", "all", "--exit-code"])
        .exits(0);
}

#[test]
fn a_file_that_is_edited_after_the_preview_is_not_overwritten_though_its_step_is_conditional() {
    let servers = Servers::start(1);
    servers.put("a", &["old"]);
    let steps =
        serde_json::json!([{"run": "true"}, {"write": servers.each("a"), "content": "new"}]);
    let job = servers
        .fleet
        .drover(&[
            "--json",
            "apply",
            "all",
            &servers.fleet.plan(&steps.to_string()),
        ])
        .job();
    servers.put("a", &["by hand"]);
    assert_eq!(
        servers.fleet.drover(&["--json", "approve", &job]).verdict(),
        "refused:stale_preview"
    );
    assert_eq!(servers.contents("a"), ["by hand"]);
}

#[test]
fn no_word_of_a_secret_that_its_node_was_never_given_is_in_a_diff() {
    let servers = Servers::start(1);
    Process::feeding(
        &mut servers
            .fleet
            .cli(&["secret", "set", "pw", "--nodes", "all"]),
        "horse battery staple",
    )
    .wait()
    .exits(0);
    servers
        .change_file("write", "app", &["--content", "PORT=1\n"])
        .exits(0);
    servers.put("app", &["PORT=1\nDB_PASSWORD=horse battery staple\n"]);
    servers
        .fleet
        .drover(&["drift", "all"])
        .says("+DB_PASSWORD={{secret:pw}}\n");
}
