//! Secrets: who gets them, where they never appear, and how the vault opens.

use std::{fs, path::Path};

use crate::harness::{Fleet, Output, Process, Servers, command, until};

const VALUE: &str = "s3cr3t-v4lue";

fn feed(fleet: &Fleet, args: &[&str], input: &str) -> Output {
    Process::feeding(&mut fleet.cli(args), input).wait()
}

fn set(fleet: &Fleet, nodes: &str, value: &str) {
    feed(fleet, &["secret", "set", "pw", "--nodes", nodes], value).exits(0);
}

fn deliver(servers: &Servers) -> Output {
    servers.change_file("write", "conf", &["--content", "pw={{secret:pw}}"])
}

fn holders(folder: &Path, value: &str) -> String {
    Process::spawn(command("grep").args(["-rlF", value]).arg(folder))
        .wait()
        .stdout
}

#[test]
fn a_value_reaches_its_file_and_no_output_log_or_store() {
    let mut servers = Servers::start(1);
    set(&servers.fleet, "all", &format!("\u{feff}{VALUE}\r\n"));
    let file = servers.file(1, "conf").display().to_string();
    let early = servers
        .fleet
        .detach("all", &[], &format!("{}; cat {file}", servers.fleet.gate()));
    let written = servers
        .change_file(
            "write",
            "conf",
            &[
                "--content",
                "pw={{secret:pw}}",
                "--check",
                &format!("cat {file}"),
            ],
        )
        .exits(0);
    assert_eq!(servers.contents("conf"), [format!("pw={VALUE}")]);
    servers.fleet.open_gate();
    assert_eq!(
        servers.fleet.await_job(&early).result()["stdout"],
        "pw={{secret:pw}}"
    );

    servers.fleet.drover(&["secret", "delete", "pw"]).exits(0);
    servers.agents[0].stop();
    servers.agents[0] = servers.fleet.start_agent("web-1", &[]);
    let split =
        format!("head -c 8 {file}; sleep 0.2; tail -c +9 {file}; cat {file} >&2; printf s3c");
    let ran = servers.fleet.drover(&["run", "all", "--", &split]).exits(0);
    assert_eq!(
        (ran.stdout.trim_end(), ran.stderr.trim_end()),
        ("pw={{secret:pw}}s3c", "pw={{secret:pw}}")
    );
    assert_eq!(
        servers
            .fleet
            .drover(&["--json", "look", "all", "file", &file])
            .verdict(),
        "refused:secret_file"
    );
    // A copy of data must be exact, so it is kept out of history instead.
    assert_eq!(
        servers
            .fleet
            .drover(&["run", "all", "--raw", "--", "cat", &file])
            .exits(0)
            .stdout,
        format!("pw={VALUE}")
    );

    let told = [
        written.stdout,
        servers
            .fleet
            .drover(&["report", "--since", "1h"])
            .exits(0)
            .stdout,
        servers.fleet.log(),
        servers.agents[0].stderr(),
    ];
    assert!(told.iter().all(|text| !text.contains(VALUE)));
    assert_eq!(holders(&servers.fleet.path(""), VALUE).lines().count(), 1);
}

#[test]
fn a_value_of_several_lines_is_masked_with_any_line_ends_and_the_one_it_replaces_is_hidden() {
    let servers = Servers::start(1);
    set(&servers.fleet, "all", "hidden-one\nhidden-two\n");
    servers.put("conf", &["pw=hidden-before\r\n"]);
    let file = servers.file(1, "conf").display().to_string();
    let written = deliver(&servers).exits(0).says("every user can read");
    assert_eq!(servers.contents("conf"), ["pw=hidden-one\nhidden-two\n"]);
    servers
        .fleet
        .run(
            "all",
            &[],
            &format!("cat {file}; tail -n1 {file}; sed 's/$/\\r/' {file}"),
        )
        .exits(0);
    servers
        .fleet
        .change(&["job", &written.job(), "--undo"])
        .exits(0);
    assert_eq!(holders(&servers.fleet.path("home"), "hidden-"), "");
}

#[test]
fn a_node_cannot_label_or_name_itself_into_a_secrets_scope() {
    let mut servers = Servers::start(2);
    set(&servers.fleet, "web-*,!web-2", "by-its-name");
    servers.add(&["--label", "env=prod"]);
    set(&servers.fleet, "env=prod", "by-a-label");
    servers
        .fleet
        .drover(&["label", "web-2", "env=prod"])
        .exits(0);
    assert_eq!(
        deliver(&servers)
            .says("no secret `pw` for this node")
            .outcomes(),
        "web-1:succeeded web-2:succeeded web-3:failed"
    );
    assert_eq!(
        servers.contents("conf"),
        ["pw=by-its-name", "pw=by-a-label", "-"]
    );
    servers
        .fleet
        .drover(&["secret", "reveal", "pw"])
        .exits(2)
        .says("--node");
    assert_eq!(
        servers
            .fleet
            .drover(&["secret", "reveal", "pw", "--node", "web-2"])
            .stdout,
        "by-a-label\n"
    );
    feed(
        &servers.fleet,
        &["secret", "set", "pw", "--nodes", "all"],
        "short",
    )
    .exits(2);
}

#[test]
fn a_generated_secret_differs_by_node_and_survives_a_restart() {
    let mut servers = Servers::start(2);
    let flags = ["--content", "{{secret:db}}", "--generate", "db"];
    servers.change_file("write", "conf", &flags).exits(0);
    let values = servers.contents("conf");
    assert!(
        values[0] != values[1]
            && values
                .iter()
                .all(|value| value.len() == 32 && value.chars().all(char::is_alphanumeric))
    );
    servers.fleet.relay.kill();
    servers.fleet.start_relay();
    assert_eq!(
        servers.change_file("write", "conf", &flags).outcomes(),
        "web-1:unchanged web-2:unchanged"
    );
}

#[test]
fn a_passphrase_can_replace_the_key_file_but_the_last_method_stays() {
    let mut servers = Servers::start(1);
    set(&servers.fleet, "all", VALUE);
    servers
        .fleet
        .drover(&["vault", "remove", "key-file"])
        .exits(2)
        .says("only way");
    feed(&servers.fleet, &["vault", "add", "passphrase"], "too short").exits(2);
    feed(
        &servers.fleet,
        &["vault", "add", "passphrase"],
        "long enough to pass",
    )
    .exits(0);
    servers
        .fleet
        .drover(&["vault", "remove", "key-file"])
        .exits(0);
    assert!(!servers.fleet.path("home/relay/vault.key").exists());

    servers.fleet.relay.kill();
    servers.fleet.start_relay();
    deliver(&servers).exits(1).says("vault is locked");
    feed(&servers.fleet, &["vault", "unlock"], "long enough to fail").exits(4);
    feed(
        &servers.fleet,
        &["vault", "unlock"],
        "long enough to pass\n",
    )
    .exits(0);
    deliver(&servers).exits(0);
}

#[test]
#[ignore = "needs OpenSSH's client; run ./tests/run"]
fn a_key_in_the_ssh_agent_opens_the_vault_at_start() {
    for kind in ["ed25519", "rsa"] {
        let dir = tempfile::tempdir().unwrap();
        let socket = dir.path().join("agent");
        let _agent = Process::spawn(command("ssh-agent").args(["-D", "-a"]).arg(&socket));
        until("the SSH agent listens", || socket.exists());
        let sh = |script: &str| {
            Process::spawn(
                command("sh")
                    .args(["-ec", script])
                    .env("SSH_AUTH_SOCK", &socket)
                    .current_dir(&dir),
            )
            .wait()
            .exits(0)
        };
        sh(&format!(
            "ssh-keygen -q -t {kind} -N '' -f key; ssh-add key"
        ));
        let prefix = ["env", &format!("SSH_AUTH_SOCK={}", socket.display())];
        let mut fleet = Fleet::start_at(&prefix, crate::harness::own_address(), &["relay"]);
        set(&fleet, "all", VALUE);
        fleet
            .drover(&["vault", "add", "ssh-key"])
            .exits(0)
            .says("ssh-key:SHA256:");
        fs::remove_file(fleet.path("home/relay/vault.key")).unwrap();
        for (script, shown) in [("true", VALUE), ("ssh-add -D", "vault is locked")] {
            sh(script);
            fleet.relay.kill();
            fleet.start_relay();
            fleet.drover(&["secret", "reveal", "pw"]).says(shown);
        }
    }
}

const AWKWARD: &str = "p@ss w0rd!#9x\"é";

#[test]
#[ignore = "needs Python and Node.js; run ./tests/run"]
fn a_command_gets_a_secret_in_its_environment_and_cannot_print_it_in_a_common_encoding() {
    let servers = Servers::start(2);
    let fleet = &servers.fleet;
    set(fleet, "web-1", AWKWARD);
    let run = |nodes: &str, script: &str| fleet.run(nodes, &["--env", "PW={{secret:pw}}"], script);
    let given =
        run("all", "printf %s \"$PW\" >\"$DROVER_NODE.pw\"").says("no secret `pw` for this node");
    assert_eq!(given.outcomes(), "web-1:succeeded web-2:refused");
    assert_eq!(fleet.read("web-1.pw"), AWKWARD);
    fs::remove_file(fleet.path("web-1.pw")).unwrap();

    let encoders = r#"
        echo "$PW"; printf %s "$PW" | base64
        python3 -c 'import os, urllib.parse as u; print(u.quote(os.environ["PW"])); print(u.quote_plus(os.environ["PW"]))'
        python3 -c 'import os, json; print(json.dumps(os.environ["PW"])[1:-1])'
        node -p 'const pw = process.env.PW;
            [encodeURIComponent(pw), encodeURI(pw), `${new URLSearchParams({a: pw})}`.slice(2), JSON.stringify(pw).slice(1, -1)].join("\n")'
    "#;
    assert_eq!(
        run("web-1", encoders).exits(0).result()["stdout"],
        "{{secret:pw}}\n".repeat(9)
    );
    // Each width puts it at another place in base64's groups of three, and most put a line end in
    // it.
    let shifted = run(
        "web-1",
        r#"for width in $(seq 38 58); do printf "%${width}s%s." "" "$PW" | base64; done"#,
    );
    assert_eq!(
        shifted.exits(0).result()["stdout"]
            .as_str()
            .unwrap()
            .matches("{{secret:pw}}")
            .count(),
        21
    );
    assert_eq!(holders(&fleet.path(""), "w0rd"), "");

    fleet.add_person("ada");
    fleet.drover(&["grant", "ada", "operator"]).exits(0);
    fleet
        .drover_in(
            "ada",
            &["run", "web-1", "--env", "PW={{secret:pw}}", "--", "true"],
        )
        .exits(4)
        .says("`secrets`");
    fleet.drover(&["run", "--help"]).says("PW={{secret:NAME}}");
}

/// Both have it in `conf`, though it is meant for the first alone.
fn servers_with_a_secret_in_a_file() -> Servers {
    let servers = Servers::start(2);
    set(&servers.fleet, "web-1", VALUE);
    let content = format!("pw={VALUE}\npool=5\n");
    servers.put("conf", &[&content, &content]);
    servers
}

fn preview_over_it(servers: &Servers) -> Output {
    servers.change_file("write", "conf", &["--content", "pool=50\n", "--dry-run"])
}

#[test]
fn a_secret_that_a_node_was_never_sent_is_masked_in_its_diffs_and_is_still_not_sent() {
    let servers = servers_with_a_secret_in_a_file();
    assert_eq!(
        preview_over_it(&servers)
            .exits(0)
            .stdout
            .matches("-pw={{secret:pw}}")
            .count(),
        2
    );
    let path = servers.file(2, "conf").display().to_string();
    servers
        .fleet
        .drover(&["look", "web-2", "file", &path])
        .exits(0)
        .says("pw={{secret:pw}}");
    assert!(!servers.fleet.path("web-2/server/secrets/masks").exists());
    assert_eq!(holders(&servers.fleet.path("home"), VALUE), "");
}

#[test]
fn a_secret_that_a_node_was_never_sent_is_masked_in_a_commands_output_and_its_history() {
    let servers = servers_with_a_secret_in_a_file();
    let (fleet, file) = (
        &servers.fleet,
        servers.file(2, "conf").display().to_string(),
    );
    let masked = "pw=************\npool=5\n";
    assert_eq!(
        fleet
            .run("web-2", &[], &format!("cat {file}"))
            .exits(0)
            .result()["stdout"],
        masked
    );

    // The value comes in two pieces, and the command ends on what might have been its start.
    let script = format!(
        "head -c 8 {file}; {}; tail -c +9 {file}; cat {file} >&2; head -c 5 {file}",
        fleet.gate()
    );
    let mut live = fleet.spawn(&["run", "web-2", "--", &script]);
    until("the output starts", || live.stdout() == "pw=");
    fleet.open_gate();
    let live = live.wait().exits(0);
    assert_eq!(live.stdout, format!("{masked}pw=s3"));
    assert!(live.stderr.starts_with(masked), "{}", live.stderr);

    // History cuts this output through one copy of the value at the end of its head, and one at the
    // start of its tail.
    let zeros = "head -c 131062 /dev/zero | tr '\\0' 0";
    let script =
        format!("{zeros}; cat {file} {file} {file}; head -c 131056 /dev/zero | tr '\\0' 0");
    let long = fleet.drover(&["run", "web-2", "--", &script]).exits(0);
    assert_eq!(long.stdout.replace('0', ""), masked.repeat(3));
    let kept = fleet.run("web-2", &[], &script).exits(0).stdout;
    assert!(kept.contains("pw=*******") && !kept.contains("s3cr") && !kept.contains("4lue"));

    let raw = fleet
        .drover(&["run", "web-2", "--raw", "--", "cat", &file])
        .exits(0);
    assert_eq!(raw.stdout, format!("pw={VALUE}\npool=5\n"));
    assert_eq!(
        [
            holders(&fleet.path("home"), "s3cr3t"),
            holders(&fleet.path("home"), "v4lue")
        ],
        ["", ""]
    );
}

#[test]
fn a_value_is_masked_in_earlier_results_and_where_a_steps_output_is_cut() {
    let servers = Servers::start(1);
    let (fleet, file) = (
        &servers.fleet,
        servers.file(1, "conf").display().to_string(),
    );
    servers.put("conf", &[VALUE]);
    let earlier = fleet
        .run("all", &[], &format!("cat {file}"))
        .exits(0)
        .says(VALUE)
        .job();
    set(fleet, "all", VALUE);
    assert_eq!(fleet.await_job(&earlier).result()["stdout"], "************");

    let plan = fleet.plan(&format!(
        "- run: cat {file}; head -c 8181 /dev/zero | tr '\\0' 0\n"
    ));
    fleet
        .change(&["apply", "all", &plan])
        .exits(0)
        .says("…***********000");
}

#[test]
fn a_value_that_was_typed_into_a_job_is_masked_where_the_job_is_shown() {
    let servers = Servers::start(1);
    let fleet = &servers.fleet;
    fleet.run("all", &[], &format!("echo {VALUE}")).exits(0);
    servers
        .change_file("write", "conf", &["--content", &format!("pw={VALUE}")])
        .exits(0);
    servers
        .change_file("write", "plain", &["--content", "host=localhost"])
        .exits(0);
    set(fleet, "all", "host=localhost\npassword=other");
    set(fleet, "all", VALUE);
    fleet.detach("all", &[], &format!("{}; : {VALUE}", fleet.gate()));
    fleet
        .drover(&[
            "file",
            "all",
            "write",
            &servers.each("pending"),
            "--content",
            VALUE,
        ])
        .exits(2);
    for padding in [0, drover_ops::operations::MAX_SUMMARY_CHARS - 16] {
        fleet
            .run("all", &[], &format!(": {} {VALUE}", "x".repeat(padding)))
            .exits(0);
    }
    let export = fleet
        .drover(&["export", "--since", "1h"])
        .says("host=localhost")
        .says("was typed into it");
    let report = fleet
        .drover(&["report", "--since", "1h", "--history-only"])
        .says("echo {{secret:pw}}");
    for shown in [
        export,
        report,
        fleet.drover(&["--json", "jobs"]),
        fleet
            .drover(&["audit", "--grep", "run : "])
            .says("{{secret:pw}}"),
    ] {
        assert!(!shown.stdout.contains(&VALUE[..5]), "{}", shown.stdout);
    }
}

#[test]
fn a_value_that_was_put_in_the_place_of_a_secret_by_hand_is_not_in_a_preview() {
    let servers = Servers::start(1);
    set(&servers.fleet, "all", VALUE);
    deliver(&servers).exits(0);
    servers.put("conf", &["pw=typed-by-hand"]);
    servers
        .change_file("permissions", "conf", &["--mode", "640"])
        .exits(0);
    let file = servers.each("conf");
    for change in [
        &["write", &file, "--content", "none"][..],
        &["edit", &file, "--old", "pw", "--new", "key"],
        &["append", &file, "--line", "a"],
        &["remove", &file],
        &["permissions", &file, "--mode", "400"],
    ] {
        let preview = servers
            .fleet
            .drover(&[&["file", "all"], change, &["--dry-run"]].concat())
            .says("would change");
        assert!(
            !preview.stdout.contains("typed-by-hand"),
            "{}",
            preview.stdout
        );
    }
    servers
        .change_file("write", "conf", &["--content", "plain"])
        .exits(0);
    servers
        .change_file("write", "conf", &["--content", "other"])
        .says("-plain");
}

#[test]
fn no_diff_shows_a_secret_while_the_vault_is_locked() {
    let mut servers = servers_with_a_secret_in_a_file();
    feed(
        &servers.fleet,
        &["vault", "add", "passphrase"],
        "long enough to pass",
    )
    .exits(0);
    servers
        .fleet
        .drover(&["vault", "remove", "key-file"])
        .exits(0);
    servers.fleet.relay.kill();
    servers.fleet.start_relay();
    servers
        .fleet
        .drover(&["run", "all", "--wait-online", "30s", "--", "true"])
        .exits(0);
    servers
        .fleet
        .drover(&["status"])
        .exits(0)
        .says("warning: the vault is locked")
        .says("drover vault unlock");
    assert!(
        !preview_over_it(&servers)
            .exits(0)
            .says("the vault is locked")
            .stdout
            .contains(VALUE)
    );
    assert_eq!(holders(&servers.fleet.path("home"), VALUE), "");
}

#[test]
#[ignore = "needs Chromium; run ./tests/run"]
fn a_secret_is_masked_in_the_body_of_a_form_that_a_page_submits() {
    let fleet = Fleet::start();
    let _device = fleet.join_device("a", &[]);
    set(&fleet, "a", AWKWARD);
    let page = crate::harness::serve_page(
        "<meta charset=utf-8><form method=post><input name=pw><button>In</button></form>",
    );
    let browser = |words: &[&str]| {
        fleet
            .drover(&[&["--json", "browser", "a"], words].concat())
            .exits(0)
            .result()["value"]
            .take()
    };
    browser(&["navigate", "--url", &page]);
    browser(&["fill", "--selector", "input", "--value", "{{secret:pw}}"]);
    browser(&["click", "--selector", "button"]);
    let posted = || browser(&["network-list", "--method", "POST"])["entries"][0]["index"].as_u64();
    let index = crate::harness::eventually("the form is sent", posted);
    assert_eq!(
        browser(&["network-detail", "--index", &index.to_string()])["requestBody"],
        "pw={{secret:pw}}"
    );
    assert_eq!(holders(&fleet.path("home"), "w0rd"), "");
}

#[test]
fn a_report_says_where_commands_and_undone_changes_took_a_secret() {
    let servers = Servers::start(2);
    set(&servers.fleet, "all", "hidden-value");
    let jobs = [
        servers
            .fleet
            .run("web-1", &["--env", "K={{secret:pw}}"], "true")
            .exits(0)
            .job(),
        servers
            .fleet
            .run("web-1", &[], ": hidden-value")
            .exits(0)
            .job(),
        servers
            .change_file(
                "write",
                "a",
                &["--content", "{{secret:pw}}", "--check", "false"],
            )
            .exits(1)
            .job(),
    ];
    for job in jobs {
        let report = servers
            .fleet
            .drover(&["report", &job, "--history-only"])
            .exits(0)
            .says("pw went to web-1, by");
        assert!(!report.stdout.contains("hidden-value"), "{}", report.stdout);
    }
}

#[test]
fn a_secret_is_masked_as_a_shell_quotes_it_and_its_command_is_left_out_of_an_export() {
    let servers = Servers::start(1);
    set(&servers.fleet, "all", "it's$hidden\\99 (\"ä\")");
    let script = "set -x; : \"$K\"; export -p | grep ' K='; set | grep ^K=; printf %q \"$K\"; sh \
                  -c 'set | grep ^K='; LC_ALL=C; printf %q \"$K\"; declare -p K";
    let ran = servers
        .fleet
        .run("all", &["--env", "K={{secret:pw}}"], script)
        .exits(0)
        .says("{{secret:pw}}");
    assert!(!ran.stdout.contains("hidden"), "{}", ran.stdout);

    servers
        .change_file("write", "a", &["--content", "kept"])
        .exits(0);
    servers
        .fleet
        .drover(&["export", "--since", "1h"])
        .exits(0)
        .says("content: kept")
        .says("a plan cannot say it");
}
