//! A change that has been taken back says so wherever it is shown.

use crate::harness::Servers;

#[test]
fn an_undone_change_names_its_undo_until_that_is_undone_too() {
    let servers = Servers::start(2);
    let fleet = &servers.fleet;
    let job = servers
        .change_file("write", "a", &["--content", "new"])
        .exits(0)
        .job();
    fleet.change(&["job", &job, "--undo", "--dry-run"]).exits(0);
    assert_eq!(
        fleet.drover(&["--json", "job", &job]).json()["results"][0].get("undone_by"),
        None
    );

    let undo = fleet.change(&["job", &job, "--undo"]).exits(0).job();
    let undone = format!("undone by {undo}");
    for command in [
        &["job", &job][..],
        &["jobs"],
        &["report", &job, "--history-only"],
    ] {
        fleet.drover(command).exits(0).says(&undone);
    }
    assert_eq!(
        fleet.drover(&["--json", "job", &job]).json()["results"][1]["undone_by"],
        undo.as_str()
    );
    assert_eq!(
        fleet
            .drover(&["export", &job])
            .exits(3)
            .says(&undone)
            .stdout,
        ""
    );

    fleet.change(&["job", &undo, "--undo"]).exits(0);
    assert!(
        !fleet
            .drover(&["job", &job])
            .exits(0)
            .stdout
            .contains("undone")
    );
    fleet
        .drover(&["export", &job])
        .exits(0)
        .says("content: new");
}

#[test]
fn a_change_that_was_undone_on_some_nodes_is_exported_for_the_others() {
    let servers = Servers::start(2);
    let job = servers
        .change_file("write", "a", &["--content", "new"])
        .exits(0)
        .job();
    let plan = servers.fleet.plan(&format!("steps:\n  - revert: {job}\n"));
    let undo = servers
        .fleet
        .change(&["apply", "web-1", &plan])
        .exits(0)
        .job();
    servers
        .fleet
        .drover(&["jobs"])
        .says(&format!("undone by {undo} on 1 of 2"));
    let exported = servers.fleet.drover(&["export", &job]).exits(0).stdout;
    assert!(
        exported.contains("nodes: web-2") && !exported.contains("web-1"),
        "{exported}"
    );
}

#[test]
fn a_run_that_found_a_change_done_does_not_bring_it_back_into_an_export() {
    let servers = Servers::start(2);
    let (fleet, [a, b]) = (&servers.fleet, ["a", "b"].map(|name| servers.each(name)));
    let write = |name: &str, path: &str| {
        format!("  - name: {name}\n    write: \"{path}\"\n    content: {name}\n")
    };
    let apply = |nodes: &str, steps: &str| {
        fleet
            .change(&["apply", nodes, &fleet.plan(&format!("steps:\n{steps}"))])
            .exits(0)
            .job()
    };
    let job = apply("all", &write("gone", &a));
    let steps =
        write("gone", &a) + &write("kept", &b) + "  - run: echo\n    if_changed: [gone, kept]\n";
    apply(
        "all",
        &(steps + "  - run: echo never\n    if_changed: gone\n"),
    );

    apply("web-1", &format!("  - revert: {job}\n"));
    let exported = fleet
        .drover(&["export", "--since", "1h"])
        .exits(0)
        .says("on web-1, where it found work")
        .stdout;
    fleet.change(&["apply", &fleet.plan(&exported)]).exits(0);
    assert_eq!(servers.contents("a"), ["-", "gone"]);

    apply("web-2", &format!("  - revert: {job}\n"));
    let exported = fleet.drover(&["export", "--since", "1h"]).exits(0).stdout;
    assert!(
        exported.contains("content: kept")
            && !exported.contains("gone")
            && !exported.contains("never"),
        "{exported}"
    );
    fleet.change(&["apply", &fleet.plan(&exported)]).exits(0);
}

#[test]
fn an_export_names_the_nodes_on_which_a_change_did_not_succeed() {
    let servers = Servers::start(2);
    let job = servers
        .change_file(
            "write",
            "a",
            &["--content", "new", "--check", "test {{node}} = web-1"],
        )
        .exits(1)
        .job();
    servers
        .fleet
        .drover(&["export", &job])
        .exits(0)
        .says("did not succeed on web-2");
}

#[test]
fn the_undo_of_what_was_taken_back_by_hand_accepts_that() {
    let servers = Servers::start(1);
    let job = servers
        .change_file("write", "a", &["--content", "new"])
        .exits(0)
        .job();
    std::fs::remove_file(servers.file(1, "a")).unwrap();
    let undo = servers
        .fleet
        .change(&["job", &job, "--undo"])
        .exits(0)
        .says("accept ")
        .job();
    servers
        .fleet
        .drover(&["drift", "all", "--exit-code"])
        .exits(0);
    servers
        .fleet
        .drover(&["export", &job])
        .exits(3)
        .says(&format!("undone by {undo}"));
    assert_eq!(
        servers.fleet.change(&["job", &job, "--undo"]).verdict(),
        "unchanged"
    );
}
