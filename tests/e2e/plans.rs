//! Plans of several steps, and the export and report of past jobs.

use crate::harness::Servers;

#[test]
fn steps_run_in_order_with_labels_conditions_and_a_second_run_that_changes_nothing() {
    let mut servers = Servers::start(0);
    servers.add(&["--label", "role=blue"]);
    servers.add(&["--label", "role=green"]);
    std::fs::write(
        servers.fleet.path("template"),
        "role={{label:role}} {{ other.tool }}\n",
    )
    .unwrap();
    let plan = servers.fleet.plan(&format!(
        "nodes: web-*
steps:
  - folder: {app}
  - name: conf
    write: {app}/conf
    from: template
  - append: {app}/conf
    line: only blue
    when: role=blue
  - run: echo reloaded >>{app}/log
    if_changed: conf
",
        app = servers.each("app")
    ));
    let shown = servers.fleet.drover(&["apply", &plan, "--yes"]).exits(0);
    shown
        .says("(conditional on what it finds)")
        .says("(not for these nodes)")
        .says("cannot be undone: whatever the command does");
    assert_eq!(
        servers.contents("app/conf"),
        [
            "role=blue {{ other.tool }}\nonly blue\n",
            "role=green {{ other.tool }}\n"
        ]
    );
    assert_eq!(
        servers
            .fleet
            .drover(&["--json", "apply", "web-2", &plan])
            .exits(0)
            .verdict(),
        "unchanged"
    );
    assert_eq!(servers.contents("app/log"), ["reloaded\n"; 2]);

    let mistyped = servers.fleet.plan("- run: id\n  when: rol=blue\n");
    servers
        .fleet
        .drover(&["apply", "all", &mistyped])
        .says("step 1 fits no node")
        .says("no step's `when` matches");
    let broken = servers
        .fleet
        .plan("steps:\n  - write: /a\n    content: a\n    mode: rw\n");
    servers
        .fleet
        .drover(&["apply", "all", &broken])
        .exits(2)
        .says("plan.yaml, line 4: `mode`");
}

#[test]
fn the_preview_of_a_second_apply_says_that_what_waits_on_a_change_will_not_happen() {
    let servers = Servers::start(1);
    let [conf, log, spoil] = ["conf", "log", "spoil"].map(|name| servers.each(name));
    let plan = servers.fleet.plan(&format!(
        "- run: test ! -e {spoil} || echo spoilt >{conf}
- name: conf
  write: {conf}
  content: good
- run: echo reloaded >>{log}
  if_changed: conf
"
    ));
    let states = |flags: &[&str]| {
        let result = servers
            .fleet
            .change(&[&["apply", "all", &plan], flags].concat())
            .exits(0)
            .result();
        let steps = result["value"]["steps"].as_array().unwrap();
        steps
            .iter()
            .map(|step| step["state"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        [states(&["--dry-run"]), states(&[])],
        ["planned planned planned", "done done done"]
    );
    assert_eq!(
        [states(&["--dry-run"]), states(&[])],
        ["planned unchanged unchanged", "done unchanged unchanged"]
    );
    let shown = servers
        .fleet
        .drover(&["apply", "all", &plan, "--dry-run"])
        .exits(0);
    shown
        .says("(nothing to do, unless the steps before change that)")
        .says("only if `conf` changes something");

    servers.put("spoil", &[""]);
    assert_eq!(states(&[]), "done done done");
    assert_eq!(
        [servers.contents("conf"), servers.contents("log")],
        [["good"], ["reloaded\nreloaded\n"]]
    );
}

#[test]
fn a_step_below_a_link_that_an_earlier_step_moves_is_not_taken_for_done() {
    let servers = Servers::start(1);
    for version in ["v1", "v2"] {
        std::fs::create_dir(servers.file(1, version)).unwrap();
    }
    std::os::unix::fs::symlink("v1", servers.file(1, "current")).unwrap();
    servers.put("v1/conf", &["good"]);
    let current = servers.each("current");
    let plan = servers.fleet.plan(&format!(
        "- link: {current}\n  target: v2\n- write: {current}/conf\n  content: good\n"
    ));
    servers
        .fleet
        .drover(&["apply", "all", &plan, "--yes"])
        .exits(0)
        .says("(conditional on what it finds)");
    assert_eq!(servers.contents("v2/conf"), ["good"]);
}

#[test]
fn a_step_that_fails_undoes_the_earlier_ones_and_names_what_remains() {
    let servers = Servers::start(1);
    servers.put("a", &["old"]);
    let (a, mark) = (servers.each("a"), servers.each("mark"));
    let apply = |undo: &str| {
        let steps = format!(
            "- write: {a}\n  content: new\n- run: touch {mark}\n{undo}- edit: {a}\n  old: \
             absent\n  new: missing\n"
        );
        servers
            .fleet
            .change(&["apply", "all", &servers.fleet.plan(&steps)])
            .exits(1)
            .says("step 3: ")
    };
    assert_eq!(
        apply(&format!("  undo: rm {mark}\n")).verdict(),
        "rolled_back:text_not_found"
    );
    assert_eq!(servers.listing(""), ["a"]);
    assert_eq!(
        apply("")
            .says("this remains: whatever `run touch")
            .verdict(),
        "failed:text_not_found"
    );
    assert_eq!(
        (servers.listing(""), servers.contents("a")),
        (vec!["a".into(), "mark".into()], vec!["old".into()])
    );
}

#[test]
fn an_undo_that_must_fail_at_a_file_runs_none_of_its_commands() {
    let servers = Servers::start(1);
    let [conf, data] = ["conf", "data"].map(|name| servers.each(name));
    let apply = |plan: String| {
        servers
            .fleet
            .change(&["apply", "all", &servers.fleet.plan(&plan)])
            .exits(0)
            .job()
    };
    let job = apply(format!(
        "- write: {conf}\n  content: a\n- run: echo up >{data}\n  undo: rm {data}\n"
    ));
    servers.put("conf", &["b"]);
    servers.put("data", &["precious"]);
    assert_eq!(
        servers.fleet.change(&["job", &job, "--undo"]).verdict(),
        "failed:changed_since"
    );
    assert_eq!(
        [servers.contents("conf"), servers.contents("data")],
        [["b"], ["precious"]]
    );

    // What the change's own command did to the file is no such obstacle.
    let job = apply(format!(
        "- write: {conf}\n  content: c\n- run: printf d >{conf}\n  undo: printf c >{conf}\n"
    ));
    servers.fleet.change(&["job", &job, "--undo"]).exits(0);
    assert_eq!(servers.contents("conf"), ["b"]);
}

#[test]
fn a_preview_follows_a_link_to_where_an_earlier_step_points_it() {
    let servers = Servers::start(1);
    for (release, cached) in [("r1", "junk"), ("r2", "important")] {
        std::fs::create_dir_all(servers.file(1, &format!("{release}/cache"))).unwrap();
        servers.put(&format!("{release}/cache/{cached}"), &["x"]);
        servers.put(&format!("{release}/conf"), &[&format!("of {release}\n")]);
    }
    servers
        .change_file("link", "cur", &["--target", "r9"])
        .exits(0)
        .says("there is no r9 yet");
    servers
        .change_file("link", "cur", &["--target", "r1"])
        .exits(0);
    let cur = servers.each("cur");
    let preview = |plan: String| {
        let shown = servers
            .fleet
            .drover(&["apply", "all", &servers.fleet.plan(&plan), "--dry-run"])
            .exits(0);
        assert!(!shown.stdout.contains("r1/"), "{}", shown.stdout);
        shown
    };
    preview(format!(
        "- link: {cur}\n  target: r2\n- remove: {cur}/cache\n  recursive: true\n- write: \
         {cur}/conf\n  content: new\n"
    ))
    .says("r2/cache/important")
    .says("-of r2");
    preview(format!(
        "- remove: {cur}\n- folder: {cur}\n- write: {cur}/conf\n  content: new\n"
    ))
    .says("cur/conf");
}

#[test]
fn an_export_of_two_releases_passes_its_own_check() {
    let mut servers = Servers::start(1);
    for release in ["one", "two"] {
        let check = format!("grep {release} {}", servers.each("a"));
        servers
            .change_file("write", "a", &["--content", release, "--check", &check])
            .exits(0);
    }
    servers.add(&[]);
    let exported = servers
        .fleet
        .drover(&["export", "--since", "1h"])
        .exits(0)
        .says("replaces what it checked");
    servers
        .fleet
        .change(&["apply", "web-2", &servers.fleet.plan(&exported.stdout)])
        .exits(0)
        .says("grep two");
    assert_eq!(servers.contents("a"), ["two"; 2]);
}

#[test]
fn an_export_repeats_past_jobs_on_a_new_node() {
    let mut servers = Servers::start(1);
    servers
        .change_file(
            "write",
            "a",
            &[
                "--content",
                "one\n\ttwo: {{secret:pw}}\n",
                "--generate",
                "pw",
                "--mode",
                "0640",
            ],
        )
        .exits(0);
    servers
        .change_file("edit", "absent", &["--old", "a", "--new", "b"])
        .exits(1);
    let undone = servers
        .change_file("write", "regretted", &["--content", "x"])
        .exits(0)
        .job();
    servers.fleet.change(&["job", &undone, "--undo"]).exits(0);
    let script = "echo \"$0\" >$DROVER_NODE/ran";
    servers
        .fleet
        .drover(&[
            "run",
            "all",
            "--cwd",
            "disks",
            "--",
            "sh",
            "-c",
            script,
            "it's {{node}}",
        ])
        .exits(0);

    servers.add(&[]);
    for (format, outcome) in [(&[][..], "succeeded"), (&["--json"], "succeeded")] {
        let exported = servers
            .fleet
            .drover(&[&["export", "--since", "1h"], format].concat())
            .exits(0)
            .says("succeeded nowhere");
        assert_eq!(
            servers
                .fleet
                .change(&["apply", "web-2", &servers.fleet.plan(&exported.stdout)])
                .verdict(),
            outcome
        );
    }
    assert!(servers.contents("a")[1].starts_with("one\n\ttwo: "));
    assert_eq!(
        [servers.contents("ran"), servers.contents("regretted")],
        [["it's {{node}}\n"; 2], ["-"; 2]]
    );
}

#[test]
fn a_report_tells_of_changes_commands_secrets_and_what_is_open() {
    let servers = Servers::start(1);
    let job = servers
        .change_file(
            "write",
            "a",
            &["--content", "{{secret:pw}}", "--generate", "pw"],
        )
        .exits(0)
        .job();
    servers
        .fleet
        .run("all", &[], "printf '```\\n# <b>forged'; false")
        .exits(1);
    servers.put("a", &["drifted"]);
    let report = servers.fleet.drover(&["report", "--since", "1h"]).exits(0);
    let report = report
        .says("Approved by owner")
        .says("pw (generated) went to web-1")
        .says("is failed on web-1")
        .says("has drifted");
    let report = report
        .says("| NODE | PROTOCOL |")
        .says("````text\nweb-1 (1) failed, exit 1\n  ```\n  # <b>forged\n````");
    assert!(
        report
            .stdout
            .lines()
            .filter(|line| line.starts_with('#'))
            .all(|line| !line.contains("<b>"))
    );
    assert!(
        !servers
            .fleet
            .drover(&["report", &job, "--history-only"])
            .exits(0)
            .stdout
            .contains("forged")
    );
}

#[test]
fn a_node_that_a_plan_passes_over_says_so() {
    let servers = Servers::start(2);
    let plan = servers
        .fleet
        .plan("- run: 'true'\n  creates: /\n- run: 'true'\n  when: web-1\n");
    servers
        .fleet
        .drover(&["apply", "web-2", &plan, "--yes"])
        .exits(0)
        .says("`when` leaves out 1 of the steps");
}
