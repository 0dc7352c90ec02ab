//! Changes to files, on one node.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
};

use crate::harness::{Process, Servers};

fn mode(servers: &Servers, name: &str) -> u32 {
    servers.file(1, name).metadata().unwrap().mode() & 0o7777
}

#[test]
fn an_edit_keeps_the_mode_and_line_ends_adds_no_entry_and_is_done_once() {
    let servers = Servers::start(1);
    servers.put("site", &["a=1\r\nb=2\r\n"]);
    fs::set_permissions(servers.file(1, "site"), Permissions::from_mode(0o604)).unwrap();
    for verdict in ["succeeded", "unchanged"] {
        assert_eq!(
            servers
                .change_file("edit", "site", &["--old", "a=1\nb", "--new", "a=3\nc"])
                .exits(0)
                .verdict(),
            verdict
        );
    }
    assert_eq!(
        (servers.contents("site"), mode(&servers, "site")),
        (vec!["a=3\r\nc=2\r\n".to_owned()], 0o604)
    );
    servers
        .change_file("write", "site", &["--content", "x\ny\n"])
        .exits(0);
    assert_eq!(
        (servers.contents("site"), mode(&servers, "site")),
        (vec!["x\ny\n".to_owned()], 0o604)
    );
    assert_eq!(servers.listing(""), ["site"]);
}

#[test]
fn a_whole_write_gives_exactly_its_sources_bytes() {
    let servers = Servers::start(1);
    let (broken, script) = ("#!/bin/sh\r\necho hi\r\n", "#!/bin/sh\necho hi\n");
    servers.put("script", &[broken]);
    for (source, note) in [
        (script, "line ends CRLF → LF"),
        (broken, "line ends LF → CRLF"),
    ] {
        fs::write(servers.fleet.path("local"), source).unwrap();
        assert_eq!(
            servers
                .change_file("write", "script", &["--from", "local"])
                .says(note)
                .verdict(),
            "succeeded"
        );
        assert_eq!(servers.contents("script"), [source]);
        assert_eq!(
            servers
                .change_file("write", "script", &["--from", "local"])
                .verdict(),
            "unchanged"
        );
    }
}

#[test]
fn a_misspelt_placeholder_is_an_error_and_another_programs_template_is_left_alone() {
    let servers = Servers::start(1);
    for (typed, meant) in [
        ("{{secrets:pw}}", "{{secret:pw}}"),
        ("{{lable:env}}", "{{label:env}}"),
        ("{{ Secet: pw }}", "{{secret:pw}}"),
        ("{{label=env}}", "{{label:env}}"),
        ("{{ndoe}}", "{{node}}"),
    ] {
        let advice = format!("did you mean {meant}?");
        servers
            .change_file("write", "a", &["--content", &format!("key={typed}")])
            .exits(2)
            .says(&advice);
        servers
            .change_file("write", typed, &["--content", "a"])
            .exits(2)
            .says(&advice);
        servers
            .change_file("write", "a", &["--content", "a", "--check", typed])
            .exits(2)
            .says(&advice);
    }
    assert!(servers.listing("").is_empty());

    let template = "{{ .Values.x }} ${{ secrets.TOKEN }} {{ secret \"a\" }} {{mode}} {{nodes}} \
                    {{level:1}} {{ labels }}";
    servers
        .change_file("write", "a", &["--content", template])
        .exits(0);
    assert_eq!(servers.contents("a"), [template]);
    let path = servers.file(1, "a").display().to_string();
    servers
        .fleet
        .change(&[
            "file",
            "all",
            "write",
            &path,
            "--content",
            "{{lable:env}}",
            "--literal",
        ])
        .exits(0);
    assert_eq!(servers.contents("a"), ["{{lable:env}}"]);
}

#[test]
fn a_line_added_to_a_file_with_no_final_newline_is_a_line_of_its_own() {
    let servers = Servers::start(1);
    servers.put("a", &["a=1"]);
    for verdict in ["succeeded", "unchanged"] {
        assert_eq!(
            servers
                .change_file("append", "a", &["--line", "b=2"])
                .verdict(),
            verdict
        );
    }
    assert_eq!(servers.contents("a"), ["a=1\nb=2\n"]);
}

#[test]
fn a_symbolic_link_survives_and_a_hard_link_is_warned_of() {
    let servers = Servers::start(1);
    servers.put("real.conf", &["old"]);
    symlink("real.conf", servers.file(1, "app.conf")).unwrap();
    fs::hard_link(servers.file(1, "real.conf"), servers.file(1, "twin")).unwrap();
    let edit = [
        "file",
        "all",
        "edit",
        &servers.each("app.conf"),
        "--old",
        "old",
        "--new",
        "new",
        "--yes",
    ];
    servers
        .fleet
        .drover(&edit)
        .exits(0)
        .says("real.conf")
        .says("2 hard links, which will part");
    assert!(servers.file(1, "app.conf").is_symlink());
    assert_eq!(
        [servers.contents("real.conf"), servers.contents("twin")],
        [["new"], ["old"]]
    );
}

#[test]
fn a_link_swapped_in_after_the_preview_redirects_nothing() {
    let servers = Servers::start(1);
    for folder in ["meant", "other"] {
        fs::create_dir(servers.file(1, folder)).unwrap();
        servers.put(&format!("{folder}/a"), &["old"]);
    }
    let job = servers
        .fleet
        .drover(&[
            "--json",
            "file",
            "all",
            "write",
            &servers.each("meant/a"),
            "--content",
            "new",
        ])
        .exits(2)
        .job();
    fs::remove_dir_all(servers.file(1, "meant")).unwrap();
    symlink("other", servers.file(1, "meant")).unwrap();
    assert_eq!(
        servers
            .fleet
            .drover(&["--json", "approve", &job])
            .exits(1)
            .verdict(),
        "refused:stale_preview"
    );
    assert_eq!(servers.contents("other/a"), ["old"]);
}

#[test]
fn what_is_unclear_or_impossible_fails_in_words_and_changes_nothing() {
    let servers = Servers::start(1);
    servers.put("twice", &["a a"]);
    servers.put("a.json", &["{}"]);
    servers.put(".env", &["A=1"]);
    fs::create_dir_all(servers.file(1, "full/sub")).unwrap();
    nix::unistd::mkfifo(&servers.file(1, "pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let before = servers.listing("");
    for (action, name, flags, verdict) in [
        (
            "edit",
            "twice",
            &["--old", "a", "--new", "b"][..],
            "failed:text_ambiguous",
        ),
        (
            "edit",
            "twice",
            &["--old", "x", "--new", "y"],
            "failed:text_not_found",
        ),
        (
            "edit",
            "absent",
            &["--old", "a", "--new", "b"],
            "failed:not_found",
        ),
        (
            "edit",
            ".env",
            &["--old", "1", "--new", "2"],
            "refused:secret_file",
        ),
        (
            "write",
            "no/a",
            &["--content", "a"],
            "failed:no_such_folder",
        ),
        ("write", "full", &["--content", "a"], "failed:wrong_kind"),
        ("write", "pipe", &["--content", "a"], "failed:wrong_kind"),
        (
            "write",
            "a.json",
            &["--content", "{,}"],
            "failed:validation_failed",
        ),
        (
            "write",
            "new",
            &["--content", "a", "--owner", "no-such-user"],
            "failed:no_such_user",
        ),
        (
            "write",
            "new",
            &["--content", "{{label:absent}}"],
            "refused:no_such_label",
        ),
        (
            "write",
            "../../web-1/server/x",
            &["--content", "a"],
            "refused:own_data",
        ),
        ("remove", "full", &[], "failed:not_empty"),
        ("restore", "twice", &[], "refused:no_backup"),
    ] {
        assert_eq!(
            servers.change_file(action, name, flags).exits(1).verdict(),
            verdict,
            "{action} {name}"
        );
    }
    assert_eq!(
        (
            servers.listing(""),
            servers.contents("twice"),
            servers.contents("a.json")
        ),
        (before, vec!["a a".into()], vec!["{}".into()])
    );
}

#[test]
fn a_validator_sees_the_file_at_its_real_path_and_an_old_failure_is_not_the_changes() {
    let servers = Servers::start(1);
    servers.put("fragment", &["good\n"]);
    let validate = format!("! grep -h bad '{}'/*", servers.file(1, "").display());
    let write = |content| {
        servers.change_file(
            "write",
            "fragment",
            &["--content", content, "--validate", &validate],
        )
    };
    assert_eq!(
        write("bad one\n").exits(1).says("bad one").verdict(),
        "rolled_back:validation_failed"
    );
    assert_eq!(servers.contents("fragment"), ["good\n"]);

    servers.put("neighbour", &["bad already\n"]);
    write("better\n")
        .exits(0)
        .says("fails just as it did before");
    assert_eq!(
        write("bad too\n").verdict(),
        "rolled_back:validation_failed"
    );
    assert_eq!(servers.contents("fragment"), ["better\n"]);
}

#[test]
fn the_largest_binary_file_arrives_whole_and_a_larger_one_is_refused() {
    let servers = Servers::start(1);
    let (mut rng, local) = (fastrand::Rng::with_seed(1), servers.fleet.path("local"));
    let mut bytes: Vec<u8> = std::iter::repeat_with(|| rng.u8(..))
        .take(1 << 20)
        .collect::<Vec<_>>()
        .repeat(20);
    fs::write(&local, &bytes).unwrap();
    // Unoptimised, each pass over this much JSON takes seconds.
    let args = [
        "--json",
        "file",
        "all",
        "write",
        &servers.each("big"),
        "--from",
        "local",
        "--mode",
        "755",
        "--yes",
    ];
    servers
        .fleet
        .spawn(&args)
        .wait_for(6 * crate::harness::TIMEOUT)
        .exits(0)
        .says("20971520 bytes");
    assert!(fs::read(servers.file(1, "big")).unwrap() == bytes && mode(&servers, "big") == 0o755);
    bytes.push(0);
    fs::write(&local, &bytes).unwrap();
    servers
        .change_file("write", "big", &["--from", "local"])
        .exits(2)
        .says("20 MiB");
}

#[test]
fn replacing_the_largest_file_takes_a_small_multiple_of_its_size_in_memory() {
    let servers = Servers::start(1);
    let peak_mib = |mib: usize| {
        fs::write(servers.file(1, "big"), vec![0_u8; mib << 20]).unwrap();
        fs::write(servers.fleet.path("local"), [0_u8, 255].repeat(mib << 19)).unwrap();
        // A validator's parent is the process that makes the change, and its last run comes after
        // the write.
        let measure = format!(
            "grep VmHWM /proc/$PPID/status >'{}'",
            servers.fleet.path("peak").display()
        );
        let args = [
            "file",
            "all",
            "write",
            &servers.each("big"),
            "--from",
            "local",
            "--validate",
            &measure,
            "--yes",
        ];
        servers
            .fleet
            .spawn(&args)
            .wait_for(6 * crate::harness::TIMEOUT)
            .exits(0);
        servers
            .fleet
            .read("peak")
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
            >> 10
    };
    let (small, large) = (peak_mib(1), peak_mib(20));
    assert!(
        (small + 20..small + 8 * 20).contains(&large),
        "{small} MiB for a file of 1 MiB, and {large} for one of 20"
    );
}

#[test]
fn a_file_that_holds_a_secret_gets_a_real_diff_with_the_secret_masked() {
    let servers = Servers::start(1);
    let set = |value: &str| {
        Process::feeding(
            &mut servers
                .fleet
                .cli(&["secret", "set", "pw", "--nodes", "all"]),
            value,
        )
        .wait()
        .exits(0);
    };
    let step_of = |args: &[&str]| {
        let changed = servers.fleet.change(args).exits(0);
        assert!(!changed.stdout.contains("hidden-"), "{}", changed.stdout);
        (changed.result()["value"]["steps"][0].clone(), changed.job())
    };
    let write = |name: &str, pool: u32| {
        let content = format!("password: {{{{secret:pw}}}}\npool: {pool}\n");
        step_of(&[
            "file",
            "all",
            "write",
            &servers.each(name),
            "--content",
            &content,
        ])
    };
    let is_hidden = |step: serde_json::Value| {
        step["notes"]
            .to_string()
            .contains("its old content is secret")
    };

    // No mask knows the value that the first delivery replaces.
    set("hidden-first");
    servers.put("database.yml", &["password: hidden-by-hand\npool: 5\n"]);
    assert!(is_hidden(write("database.yml", 5).0));

    let (step, job) = write("database.yml", 50);
    assert_eq!(
        step["diff"],
        "@@ -1,2 +1,2 @@\n password: {{secret:pw}}\n-pool: 5\n+pool: 50\n"
    );
    let (undo, _) = step_of(&["job", &job, "--undo"]);
    assert_eq!(
        undo["diff"],
        "@@ -1,2 +1,2 @@\n password: {{secret:pw}}\n-pool: 50\n+pool: 5\n"
    );

    set("hidden-second");
    let (step, job) = write("database.yml", 5);
    assert!(
        step["notes"]
            .to_string()
            .contains("{{secret:pw}} gets a new value")
    );
    assert_eq!(
        servers.contents("database.yml"),
        ["password: hidden-second\npool: 5\n"]
    );
    let (undo, _) = step_of(&["job", &job, "--undo"]);
    assert!(
        undo["notes"]
            .to_string()
            .contains("{{secret:pw}} gets an earlier value back"),
        "{undo}"
    );

    // No mask knows what has been added by hand, when it goes or when it comes back.
    servers.put(
        "database.yml",
        &["password: hidden-first\npool: 5\nsmtp: hidden-by-hand\n"],
    );
    let (step, job) = write("database.yml", 5);
    assert!(is_hidden(step));
    step_of(&["job", &job, "--undo"]);
    write("database.yml", 5);
    step_of(&["file", "all", "restore", &servers.each("database.yml")]);

    // A file that is secret by its name may hold others, which were added by hand.
    servers.put(
        ".env",
        &["password: hidden-second\ntoken: hidden-by-hand\n"],
    );
    assert!(is_hidden(write(".env", 5).0));
}

#[test]
fn folders_links_and_modes_are_made_and_a_removed_tree_comes_back_whole() {
    let servers = Servers::start(1);
    servers
        .change_file("folder", "a/b", &["--mode", "0750"])
        .exits(0);
    servers
        .change_file("write", "a/b/f", &["--content", "kept"])
        .exits(0);
    servers
        .change_file("permissions", "a/b/f", &["--mode", "600"])
        .exits(0);
    servers
        .change_file("link", "a/l", &["--target", "b/f"])
        .exits(0);
    servers
        .change_file("remove", "a", &["--recursive"])
        .exits(0);
    assert!(servers.listing("").is_empty());
    assert_eq!(
        servers.change_file("remove", "a", &[]).verdict(),
        "unchanged"
    );

    servers.change_file("restore", "a", &[]).exits(0);
    assert_eq!(servers.contents("a/l"), ["kept"]);
    let removal = servers
        .change_file("remove", "a", &["--recursive"])
        .exits(0)
        .job();
    for verdict in ["succeeded", "unchanged"] {
        assert_eq!(
            servers.fleet.change(&["job", &removal, "--undo"]).verdict(),
            verdict
        );
    }
    assert_eq!(
        (
            servers.contents("a/l"),
            mode(&servers, "a/b"),
            mode(&servers, "a/b/f")
        ),
        (vec!["kept".into()], 0o750, 0o600)
    );
}

#[test]
fn any_kept_backup_can_be_restored_and_an_undo_spares_later_work() {
    let servers = Servers::start(1);
    servers.put("a", &["0"]);
    let jobs = ["1", "2", "3"].map(|content| {
        servers
            .change_file("write", "a", &["--content", content])
            .exits(0)
            .job()
    });
    assert_eq!(
        servers.fleet.change(&["job", &jobs[0], "--undo"]).verdict(),
        "failed:changed_since"
    );
    servers
        .fleet
        .drover(&[
            "look",
            "all",
            "backups",
            &servers.file(1, "a").display().to_string(),
        ])
        .says(&jobs[1]);
    for (flags, expected) in [
        (&["--job", &jobs[0]][..], "0"),
        (&[], "3"),
        (&["--job", &jobs[2]], "2"),
    ] {
        servers.change_file("restore", "a", flags).exits(0);
        assert_eq!(servers.contents("a"), [expected]);
    }
}

#[test]
fn an_undo_does_not_remove_what_a_later_change_has_linked_to() {
    let servers = Servers::start(1);
    let [release, page] =
        ["r4", "r4/index"].map(|name| servers.file(1, name).display().to_string());
    let plan = servers.fleet.plan(&format!(
        "- folder: {release}\n- write: {page}\n  content: live\n"
    ));
    let made = servers
        .fleet
        .change(&["apply", "all", &plan])
        .exits(0)
        .job();
    let linked = servers
        .change_file("link", "current", &["--target", "r4"])
        .exits(0)
        .job();
    assert_eq!(
        servers
            .fleet
            .change(&["job", &made, "--undo"])
            .says(&linked)
            .verdict(),
        "failed:in_use"
    );
    assert_eq!(servers.contents("current/index"), ["live"]);
    servers.fleet.change(&["job", &linked, "--undo"]).exits(0);
    assert!(
        !servers
            .fleet
            .change(&["job", &made, "--undo"])
            .exits(0)
            .stdout
            .contains("it stays")
    );
    assert!(!servers.file(1, "r4").exists());
}

#[test]
fn an_undo_spares_a_later_mode_of_a_folder() {
    let servers = Servers::start(1);
    servers
        .change_file("folder", "a", &["--mode", "0755"])
        .exits(0);
    let [first, second] = ["0775", "0700"].map(|mode| {
        servers
            .change_file("permissions", "a", &["--mode", mode])
            .exits(0)
            .job()
    });
    assert_eq!(
        servers.fleet.change(&["job", &first, "--undo"]).verdict(),
        "failed:changed_since"
    );
    assert_eq!(mode(&servers, "a"), 0o700);
    for (job, expected) in [(second, 0o775), (first, 0o755)] {
        servers.fleet.change(&["job", &job, "--undo"]).exits(0);
        assert_eq!(mode(&servers, "a"), expected);
    }
}

#[test]
fn an_undo_can_be_undone_and_then_done_again() {
    let servers = Servers::start(1);
    servers.put("a", &["old"]);
    let job = servers
        .change_file("write", "a", &["--content", "new"])
        .exits(0)
        .job();
    let undo = |job: &str| servers.fleet.change(&["job", job, "--undo"]).exits(0).job();
    undo(&undo(&job));
    assert_eq!(servers.contents("a"), ["new"]);
    servers
        .fleet
        .drover(&["export", "--since", "1h"])
        .exits(0)
        .says("content: new");
    undo(&job);
    assert_eq!(servers.contents("a"), ["old"]);
}

#[test]
fn an_edit_counts_as_done_only_where_its_new_text_is_in_force() {
    let servers = Servers::start(4);
    let files = [
        "#AllowGuests no\nAllowGuests\tyes\n",
        "#AllowGuests no\n",
        "AllowGuests none\n",
        "AllowGuests no # since May\n",
    ];
    servers.put("a", &files);
    let edit = servers
        .change_file(
            "edit",
            "a",
            &["--old", "AllowGuests yes", "--new", "AllowGuests no"],
        )
        .exits(1);
    assert_eq!(
        edit.outcomes(),
        "web-1:failed web-2:failed web-3:failed web-4:unchanged"
    );
    edit.says("only with other spaces, tabs")
        .says("has the new only in a comment")
        .says("the new text is in the line: AllowGuests no # since May");
    assert_eq!(servers.contents("a"), files);
}

#[test]
fn new_text_within_a_longer_word_is_a_done_edit_only_on_the_node_that_made_it() {
    let servers = Servers::start(2);
    servers.put("a", &["host db1-spare\n", "host db2-spare\n"]);
    let edit =
        |old: &str, new: &str| servers.change_file("edit", "a", &["--old", old, "--new", new]);
    assert_eq!(
        edit("host db1", "host db2").says("only within").outcomes(),
        "web-1:succeeded web-2:failed"
    );
    assert_eq!(
        edit("host db1", "host db2").outcomes(),
        "web-1:unchanged web-2:failed"
    );
    assert_eq!(
        edit("db1-spare", "db2-spare").outcomes(),
        "web-1:unchanged web-2:unchanged"
    );
    servers.put("a", &["host db2-other\n"]);
    assert_eq!(
        edit("host db1", "host db2").outcomes(),
        "web-1:failed web-2:failed"
    );

    servers.put("a", &["# debug\ndebug\n", "# debug\n"]);
    assert_eq!(
        edit("debug", "").says("only in a comment").outcomes(),
        "web-1:succeeded web-2:failed"
    );
    assert_eq!(edit("debug", "").outcomes(), "web-1:unchanged web-2:failed");
}

#[test]
fn the_oldest_backups_go_when_there_are_too_many() {
    let mut servers = Servers::start(0);
    servers.add(&["--keep-backups-mib", "1"]);
    let jobs = ["a", "b", "c", "d"].map(|letter| {
        fs::write(
            servers.fleet.path("local"),
            format!("{letter}\0").repeat(200_000),
        )
        .unwrap();
        servers
            .change_file("write", "f", &["--from", "local"])
            .exits(0)
            .job()
    });
    assert_eq!(
        servers
            .change_file("restore", "f", &["--job", &jobs[1]])
            .verdict(),
        "refused:no_backup"
    );
    servers
        .change_file("restore", "f", &["--job", &jobs[2]])
        .exits(0);
    assert!(servers.contents("f")[0].starts_with('b'));
}

#[test]
fn a_secret_file_is_written_whole_with_its_old_content_hidden() {
    let servers = Servers::start(1);
    servers
        .change_file("write", ".env", &["--content", "A=first"])
        .exits(0);
    assert_eq!(mode(&servers, ".env"), 0o600);
    servers.put(".env", &["A=by-hand"]);
    let shown = [
        servers.change_file("write", ".env", &["--content", "A=next"]),
        servers.change_file("restore", ".env", &[]),
    ];
    assert!(
        shown
            .iter()
            .all(|output| output.code == 0 && !output.stdout.contains("by-hand"))
    );
    assert_eq!(servers.contents(".env"), ["A=by-hand"]);
}

#[test]
fn a_read_only_node_refuses_even_a_preview() {
    let mut servers = Servers::start(0);
    servers.add(&["--access", "read-only"]);
    assert_eq!(
        servers
            .change_file("write", "a", &["--content", "a"])
            .verdict(),
        "refused:read_only"
    );
    servers.fleet.drover(&["drift", "all"]).exits(0);
}
