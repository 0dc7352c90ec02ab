//! Copies, both ways. The nodes and the CLI share one folder, which is also each one's home.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
};

use nix::sys::signal::Signal;
use serde_json::json;

use super::{audited, latest_job, noise, sha256};
use crate::harness::{Fleet, Flow, Output, PASSWORD, Process, Wire, command, until};

const LARGE: usize = 16 << 20;

fn cp(fleet: &Fleet, args: &[&str]) -> Output {
    fleet.drover(&[&["--json", "cp"], args].concat())
}

fn sh(fleet: &Fleet, script: &str) -> String {
    Process::spawn(
        command("sh")
            .args(["-ec", script])
            .current_dir(fleet.path("")),
    )
    .wait()
    .exits(0)
    .stdout
}

fn write(fleet: &Fleet, name: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(fleet.path(name).parent().unwrap()).unwrap();
    fs::write(fleet.path(name), content).unwrap();
}

fn mode(fleet: &Fleet, name: &str) -> u32 {
    fs::metadata(fleet.path(name)).unwrap().mode() & 0o7777
}

/// Every name beneath a folder, hidden ones too.
fn tree(fleet: &Fleet, folder: &str) -> String {
    sh(
        fleet,
        &format!("cd {folder}; echo $(find . -mindepth 1 -printf '%P\\n' | LC_ALL=C sort)"),
    )
    .trim()
    .to_owned()
}

#[test]
fn a_file_goes_up_and_comes_back_with_its_checksum_and_a_repeat_changes_nothing() {
    let fleet = Fleet::start();
    let (_agent, content) = (fleet.join("web", &[]), noise(700_000));
    write(&fleet, "here/app", &content);
    sh(
        &fleet,
        "chmod 4750 here/app; touch -d @1000000000 here/app; mkdir there back",
    );
    let sent = cp(&fleet, &["here/app", "web:there"]).exits(0);
    let path = fleet.path("there/app").canonicalize().unwrap();
    let value = json!({"path": path, "files": 1, "bytes": 700_000, "sent_bytes": 700_000, "sha256": sha256(&content)});
    assert_eq!(
        (sent.verdict(), &sent.result()["value"]),
        ("succeeded".to_owned(), &value)
    );
    assert_eq!(
        (
            mode(&fleet, "there/app"),
            fs::metadata(&path).unwrap().mtime()
        ),
        (0o750, 1_000_000_000)
    );
    assert!(audited(&fleet, "detach", &sent.job())[0].starts_with("on web: 700"));
    assert_eq!(
        cp(&fleet, &["here/app", "web:~/there/app"])
            .exits(0)
            .verdict(),
        "unchanged"
    );

    fleet
        .drover(&["cp", "web:there/app", "back/copy"])
        .exits(0)
        .says(&sha256(&content));
    assert!(fs::read(fleet.path("back/copy")).unwrap() == content);
    assert_eq!(
        [tree(&fleet, "there"), tree(&fleet, "back")],
        ["app", "copy"]
    );

    write(&fleet, "here/app", "");
    fs::set_permissions(&path, Permissions::from_mode(0o604)).unwrap();
    symlink("app", fleet.path("there/link")).unwrap();
    cp(&fleet, &["here/app", "web:there/link"]).exits(0);
    assert_eq!(
        (fleet.read("there/app"), mode(&fleet, "there/app")),
        (String::new(), 0o604)
    );
    assert!(fleet.path("there/link").is_symlink());
}

#[test]
fn a_folder_goes_to_and_comes_from_many_nodes_and_each_gets_its_own_outcome() {
    let fleet = Fleet::start();
    let at_home = |name: &str, flags: &[&str]| {
        fs::create_dir(fleet.path(&format!("{name}-files"))).unwrap();
        let mut agent = fleet.agent(
            name,
            &[&["--join", &fleet.invite(&[]), "--name", name], flags].concat(),
        );
        let mut agent = Process::spawn(agent.env("HOME", fleet.path(&format!("{name}-files"))));
        agent.ready();
        agent
    };
    let _agents = [
        at_home("a", &[]),
        at_home("b", &[]),
        at_home("c", &["--access", "read-only"]),
    ];
    at_home("d", &[]).stop();
    write(&fleet, "site/deep/er/page", noise(300_000));
    sh(
        &fleet,
        r#"cd site; mkdir empty; echo odd >"$(printf 'a b\377\033[2J')"; ln -s ../empty deep/link"#,
    );
    let sent = cp(&fleet, &["site", "all:", "--concurrency", "1"]).exits(1);
    assert_eq!(
        sent.outcomes(),
        "a:succeeded b:succeeded c:refused d:undelivered"
    );
    sh(
        &fleet,
        "diff -r --no-dereference site a-files/site; echo new >site/deep/new; echo own \
         >b-files/site/own",
    );
    assert_eq!(
        cp(&fleet, &["site/.", "b:site"]).exits(0).result()["value"]["sent_bytes"],
        4
    );

    write(&fleet, "c-files/site", "a file");
    let fetched = fleet.drover(&["--jsonl", "cp", "all:site", "got"]).exits(1);
    assert_eq!(
        fetched.stdout.matches(r#""outcome":"succeeded""#).count(),
        3,
        "{}",
        fetched.stdout
    );
    sh(
        &fleet,
        "for node in a b c; do diff -r --no-dereference $node-files got/$node; done",
    );
    assert_eq!(sh(&fleet, "ls -A got"), "a\nb\nc\n");
    assert_eq!(
        [
            fleet.read("got/b/site/own"),
            fleet.read("got/b/site/deep/new")
        ],
        ["own\n", "new\n"]
    );
}

#[test]
fn several_sources_homes_and_wildcards_work_as_in_scp() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    sh(
        &fleet,
        "mkdir -p repo pack/sub got; echo a >a.deb; echo b >b.deb; echo c >pack/sub/c; echo old \
         >repo/kept",
    );
    assert_eq!(
        cp(&fleet, &["a.deb", "b.deb", "pack", "web:repo/"])
            .exits(0)
            .result()["value"]["files"],
        3
    );
    assert_eq!(
        tree(&fleet, "repo"),
        "a.deb b.deb kept pack pack/sub pack/sub/c"
    );
    assert_eq!(
        cp(&fleet, &["a.deb", "b.deb", "web:repo"])
            .exits(0)
            .verdict(),
        "unchanged"
    );
    cp(&fleet, &["web:a.deb", "web:pack", "got"]).exits(0);
    assert_eq!(tree(&fleet, "got"), "a.deb pack pack/sub pack/sub/c");

    sh(
        &fleet,
        "mkdir -p logs/old all one; cd logs; for n in a.log b.log .c.log d.txt old/e.log 'f[1]'; \
         do echo $n >$n; done",
    );
    cp(&fleet, &["web:logs/*.log", "all"]).exits(0);
    cp(&fleet, &["web:lo?s/*/[e-f].log", "web:logs/f[1]", "all/"]).exits(0);
    assert_eq!(tree(&fleet, "all"), "a.log b.log e.log f[1]");
    cp(&fleet, &["web:logs/*.txt", "one/renamed"]).exits(0);
    cp(&fleet, &["all:logs/*.log", "each"]).exits(0);
    assert_eq!(
        [fleet.read("one/renamed"), tree(&fleet, "each")],
        ["d.txt\n", "web web/a.log web/b.log"]
    );

    // The way from a real home to this test's folder, so that nothing is written in that home.
    let user = nix::unistd::User::from_uid(nix::unistd::geteuid())
        .unwrap()
        .unwrap();
    let climb = "/..".repeat(user.dir.canonicalize().unwrap().iter().count());
    let by_home = format!(
        "web:~{}{climb}{}",
        user.name,
        fleet.path("one/by-home").display()
    );
    cp(&fleet, &["a.deb", &by_home]).exits(0);
    cp(&fleet, &[&by_home, "got"]).exits(0);
    assert_eq!(
        [fleet.read("one/by-home"), fleet.read("got/by-home")],
        ["a\n", "a\n"]
    );

    write(&fleet, "logs/key.log", "-----BEGIN RSA PRIVATE KEY-----");
    assert_eq!(
        cp(&fleet, &["web:logs/*.log", "one"]).exits(1).verdict(),
        "failed:incomplete"
    );
    assert_eq!(tree(&fleet, "one"), "a.log b.log by-home renamed");
    for (args, code, why) in [
        (&["a.deb", "b.deb", "web:nowhere"][..], 1, "no folder"),
        (&["a.deb", "missing", "web:repo"], 2, "cannot read missing"),
        (&["a.deb", "repo/a.deb", "web:got"], 2, "have the same name"),
        (&["a.deb", "web:b.deb", "got"], 2, "SEL:PATH"),
        (&["web:a.deb", "other:b.deb", "got"], 2, "the same nodes"),
        (
            &["web:a.deb", "web:b.deb", "nowhere"],
            2,
            "no folder nowhere",
        ),
        (&["web:logs/*.log", "nowhere"], 1, "3 paths match"),
        (&["web:logs/*.gz", "got"], 1, "nothing matches"),
        (&["web:web/server/*", "got"], 1, "nothing matches"),
        (&["web:~no-such/x", "got"], 1, "no user"),
    ] {
        fleet
            .drover(&[&["cp"], args].concat())
            .exits(code)
            .says(why);
    }
}

#[test]
fn a_tree_keeps_its_links_modes_and_times() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    sh(
        &fleet,
        "mkdir -p site/fixed site/drop site/private; cd site; echo a >fixed/page; echo b >run; ln -s fixed/page link
         chmod 444 fixed/page; chmod 750 run; chmod 1755 drop; chmod 700 private; chmod 555 fixed
         touch -h -d @1000000000.123456789 link fixed/page fixed drop private .; touch -d @-86400 run",
    );
    let describe = |folder: &str| {
        sh(
            &fleet,
            &format!("cd {folder}; find . -printf '%p %y %m %n %T@ %l\\n' | sort"),
        )
    };
    cp(&fleet, &["site", "web:up"]).exits(0);
    cp(&fleet, &["web:site", "down"]).exits(0);
    assert_eq!(
        [describe("up"), describe("down")],
        [describe("site"), describe("site")]
    );

    sh(
        &fleet,
        "mkdir twins; echo same >twins/one; ln twins/one twins/two",
    );
    cp(&fleet, &["twins", "web:twins-up"]).exits(0);
    assert_eq!(describe("twins-up"), describe("twins"));

    sh(
        &fleet,
        r#"mkdir -p conf/on conf/all; echo x >conf/all/site; ln -s "$PWD/conf/all/site" conf/on/site"#,
    );
    cp(&fleet, &["web:conf", "conf-down"]).exits(0);
    assert_eq!(
        sh(
            &fleet,
            "readlink conf-down/on/site; chmod -R u+w site up down"
        ),
        "../all/site\n"
    );
}

#[test]
fn secret_files_and_links_that_lead_out_are_left_behind_and_named_harmlessly() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    Process::feeding(
        &mut fleet.cli(&["secret", "set", "pw", "--nodes", "web"]),
        "s3cr3t-v4lue",
    )
    .wait()
    .exits(0);
    write(&fleet, "app/fine", "fine");
    let conf = fleet.path("app/conf").display().to_string();
    fleet
        .drover(&[
            "file",
            "web",
            "write",
            &conf,
            "--content",
            "pw={{secret:pw}}",
            "--yes",
        ])
        .exits(0);
    write(&fleet, "app/.ENV", "A=1");
    // Where two reads of the file meet.
    write(
        &fleet,
        "app/dump",
        [
            &vec![b'x'; (256 << 10) - 9][..],
            b"-----BEGIN RSA PRIVATE KEY-----",
        ]
        .concat(),
    );
    sh(
        &fleet,
        r#"cd app; mkfifo pipe; ln -s /etc "$(printf 'out\033[2J')"; ln -s ../home up; ln -s fine in; ln -s .ENV alias; echo >one; ln one two"#,
    );
    for name in ["conf", ".ENV", "dump", "alias", "two"] {
        assert_eq!(
            cp(&fleet, &[&format!("web:app/{name}"), "got"])
                .exits(1)
                .verdict(),
            "failed:secret_file",
            "{name}"
        );
    }
    assert_eq!(
        cp(&fleet, &["web:web/server/node.json", "got"]).verdict(),
        "failed:own_data"
    );
    assert_eq!(
        cp(&fleet, &["web:/proc/version", "got"]).verdict(),
        "failed:not_a_file"
    );
    assert!(!fleet.path("got").exists());

    let shown = fleet
        .drover(&["cp", "web:app", "got"])
        .exits(1)
        .says("8 left out")
        .says("out\\x1b[2J is a link to /etc");
    assert!(!shown.stdout.contains('\x1b'));
    assert_eq!(tree(&fleet, "got"), "alias fine in");
}

#[test]
fn an_upload_keeps_off_protected_files_without_consent_and_off_the_agents_home_always() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    write(&fleet, "keys/a", "plain");
    write(&fleet, "keys/authorized_keys", "key");
    write(&fleet, "keys/z.key", "secret");
    sh(
        &fleet,
        "chmod 644 keys/*; mkdir user; echo old >user/authorized_keys; ln -s user/authorized_keys \
         innocent",
    );
    for args in [["keys/.", "web:user"], ["keys/a", "web:innocent"]] {
        assert_eq!(
            cp(&fleet, &args)
                .exits(1)
                .says("--allow-protected")
                .verdict(),
            "refused:protected"
        );
    }
    assert_eq!(
        (tree(&fleet, "user"), fleet.read("user/authorized_keys")),
        ("authorized_keys".into(), "old\n".into())
    );
    cp(&fleet, &["keys/.", "web:user", "--allow-protected"]).exits(0);
    assert_eq!(fleet.read("user/authorized_keys"), "key");
    assert_eq!(mode(&fleet, "user/z.key"), 0o600);
    assert_eq!(
        cp(&fleet, &["keys/a", "web:web/server", "--allow-protected"]).verdict(),
        "failed:own_data"
    );

    sh(
        &fleet,
        "mkdir -p trap elsewhere; ln -s ../elsewhere trap/keys; mkdir pack; cp -r keys pack",
    );
    assert_eq!(
        cp(&fleet, &["pack/.", "web:trap", "--allow-protected"]).verdict(),
        "failed:in_the_way"
    );
    assert_eq!(tree(&fleet, "elsewhere"), "");
}

#[test]
fn a_copy_carries_on_by_itself_through_a_killed_relay_and_agent() {
    let mut fleet = Fleet::start();
    let (mut agent, wire, content) = (
        fleet.join("web", &[]),
        Wire::to(fleet.address),
        noise(LARGE),
    );
    fleet.login("laptop", &wire.url, PASSWORD).exits(0);
    write(&fleet, "large", &content);
    for (from, to, copy) in [("large", "web:up", "up"), ("web:large", "down", "down")] {
        wire.cut_after(LARGE / 3);
        let mut cli = Process::spawn(&mut fleet.cli_in("laptop", &["--json", "cp", from, to]));
        until("a part has passed", || wire.is_used_up());
        assert!(!fleet.path(copy).exists());
        fleet.relay.kill();
        agent.kill();
        fleet.start_relay();
        agent = fleet.start_agent("web", &[]);
        wire.cut(&[]);
        assert_eq!(cli.wait().exits(0).verdict(), "succeeded");
        assert!(fs::read(fleet.path(copy)).unwrap() == content);
    }
}

#[test]
fn a_copy_that_was_killed_leaves_the_old_file_and_resumes_when_it_is_run_again() {
    let fleet = Fleet::start();
    let (_agent, wire, content) = (
        fleet.join("web", &[]),
        Wire::to(fleet.address),
        noise(LARGE),
    );
    fleet.login("laptop", &wire.url, PASSWORD).exits(0);
    write(&fleet, "large", &content);
    for (from, to, folder) in [
        ("large", "web:up/file", "up"),
        ("web:large", "down/file", "down"),
    ] {
        write(&fleet, &format!("{folder}/file"), "old");
        wire.cut_after(LARGE / 2);
        let mut cli = Process::spawn(&mut fleet.cli_in("laptop", &["cp", from, to]));
        until("a part has arrived", || {
            !sh(&fleet, &format!("find {folder} -type f -size +2M")).is_empty()
        });
        cli.kill();
        let killed = latest_job(&fleet);
        assert_eq!(fleet.read(&format!("{folder}/file")), "old");

        let sent = cp(&fleet, &[from, to]).exits(0).result()["value"]["sent_bytes"]
            .as_u64()
            .unwrap();
        assert!(sent <= LARGE as u64 - (2 << 20), "{sent}");
        assert!(fs::read(fleet.path(folder).join("file")).unwrap() == content);
        assert_eq!(tree(&fleet, folder), "file");
        if folder == "up" {
            assert_eq!(fleet.await_job(&killed).verdict(), "failed:superseded");
        }
    }
}

#[test]
fn ctrl_c_cancels_a_copy_and_a_source_that_changes_meanwhile_fails_it() {
    let fleet = Fleet::start();
    let wire = Wire::to(fleet.address);
    wire.cut(Flow::UDP);
    let _agent = fleet.join("web", &["--relay", &wire.url]);
    write(&fleet, "large", noise(LARGE));
    let midway = || {
        wire.cut_after(1 << 20);
        let cli = fleet.spawn(&["--json", "cp", "large", "web:copy"]);
        until("a part has passed", || wire.is_used_up());
        cli
    };
    let mut cli = midway();
    cli.signal(Signal::SIGINT);
    until("it is cancelled", || {
        fleet.drover(&["--json", "jobs"]).json()["jobs"][0]["cancelled"] == true
    });
    wire.cut(Flow::UDP);
    assert_eq!(cli.wait().exits(1).verdict(), "cancelled:cancelled");

    let mut cli = midway();
    sh(
        &fleet,
        "printf changed | dd of=large conv=notrunc status=none",
    );
    wire.cut(Flow::UDP);
    assert_eq!(cli.wait().exits(1).verdict(), "failed:changed_meanwhile");
    assert!(!fleet.path("copy").exists());
}

#[test]
fn a_copy_that_cannot_be_made_says_why() {
    let fleet = Fleet::start();
    let _agent = fleet.join("web", &[]);
    write(&fleet, "file", "x");
    for (args, code, why) in [
        (&["file", "other"][..], 2, "SEL:PATH"),
        (&["web:a", "web:b"], 2, "SEL:PATH"),
        (&["file", ":a"], 2, "selector"),
        (&["", "web:a"], 2, "empty"),
        (&["missing", "web:a"], 2, "cannot read missing"),
        (&["file", "web:a", "--detach"], 2, "--detach"),
        (&["file", "nobody:a"], 3, "no server matches"),
        (&["file", "web:no/folder/"], 1, "no folder"),
        (&["file", "web:a", "--user", "no-such"], 1, "no user"),
        (&["web:missing", "."], 1, "cannot read"),
        (&["web:file", "no/where"], 1, "cannot write no/where"),
    ] {
        fleet
            .drover(&[&["cp"], args].concat())
            .exits(code)
            .says(why);
    }
}
