use std::fs;

use super::Team;
use crate::harness::{Fleet, Process, until};

#[test]
fn an_account_gives_nothing_until_it_has_a_role() {
    let team = Team::start(&["ada"]);
    team.by("ada", "nodes")
        .exits(4)
        .says("drover grant ada ROLE");
    assert_eq!(
        team.by("ada", "whoami").exits(0).json()["roles"],
        serde_json::json!([])
    );
    let mut laptop =
        Process::spawn(&mut team.agent("ada", &["--sign-in", &team.url(), "--name", "laptop"]));
    until("her node is refused", || {
        laptop.stderr().contains("has no role")
    });

    team.admin("grant ADA Viewer").exits(0);
    laptop.ready();
    assert_eq!(team.seen_by("ada"), "laptop web-1 web-2");
    team.by("ada", "look all system").exits(0);
    for refused in [
        "run web-1 -- touch ran",
        "service web-1 restart x --dry-run",
        "invite",
        "secret list",
        "audit",
    ] {
        team.by("ada", refused).exits(4);
    }
    assert!(!team.path("ran").exists());

    team.admin("ungrant ada ''").exits(2);
    team.admin("ungrant ada").exits(0);
    team.by("ada", "look all system").exits(4);
    team.await_node("laptop", "state", "offline");
}

#[test]
fn nodes_jobs_and_output_outside_ones_rights_are_invisible() {
    let team = Team::start(&["ada operator --nodes env=staging", "vic viewer"]);
    let both = team.admin("run all -- echo private").exits(0).job();
    let prod = team.admin("run web-1 -- true").exits(0).job();

    assert_eq!(team.seen_by("ada"), "web-2");
    assert_eq!(
        team.by("ada", "run all -- true").exits(0).outcomes(),
        "web-2:succeeded"
    );
    let (hidden, absent) = (
        team.by("ada", "run web-1 -- true").exits(3),
        team.by("ada", "run web-9 -- true").exits(3),
    );
    assert_eq!(hidden.stdout.replace("web-1", "web-9"), absent.stdout);
    assert_eq!(
        team.by("ada", &format!("job {both}")).exits(0).outcomes(),
        "web-2:succeeded"
    );
    for line in [
        format!("job {prod}"),
        format!("job {prod} --cancel"),
        format!("nodes job={prod}"),
    ] {
        team.by("ada", &line).exits(3).says("there is no job");
    }
    assert_eq!(
        team.listed("ada", "jobs", "jobs", "selector"),
        ["all", "(in part)"]
    );

    // A viewer sees the nodes, but not what commands printed there.
    team.by("vic", &format!("job {both}")).exits(3);
    let look = team.admin("look web-1 system").exits(0).job();
    (0..3).for_each(|_| drop(team.admin("run web-1 -- true")));
    assert_eq!(team.listed("vic", "jobs --limit 1", "jobs", "job"), [look]);
}

#[test]
fn a_job_is_refused_whole_if_any_node_or_class_is_not_allowed() {
    let team = Team::start(&["ada viewer"]);
    team.admin("role set editor --allow change --nodes env=staging")
        .exits(0);
    team.admin("grant ada editor").exits(0);
    fs::write(team.path("new"), "text").unwrap();
    let write = |nodes: &str, flags: &str| {
        team.by(
            "ada",
            &format!(
                "file {nodes} write {} --from new --yes {flags}",
                team.servers.each("a")
            ),
        )
    };
    write("all", "").exits(4).says("`change` on web-1");
    write("web-2", "--check true").exits(4).says("`command`");
    write("web-2", "--allow-protected")
        .exits(4)
        .says("`protected`");
    write("web-2", "--generate pw").exits(4).says("`secrets`");
    assert_eq!(team.servers.contents("a"), ["-", "-"]);
    let own = write("all", "--any").exits(0).job();
    assert_eq!(team.servers.contents("a"), ["-", "text"]);
    team.by("ada", &format!("job {own} --undo --yes")).exits(0);

    // Undoing a plan would run its commands.
    let plan = team.plan("steps:\n  - run: 'true'\n    undo: 'true'\n");
    let job = team
        .admin(&format!("apply web-2 {plan} --yes"))
        .exits(0)
        .job();
    let revert = team.plan(&format!("steps:\n  - revert: {job}\n"));
    team.by("ada", &format!("apply web-2 {revert} --yes"))
        .exits(4)
        .says("`command`");
}

#[test]
fn a_role_can_name_the_system_users() {
    let team = Team::start(&["ada"]);
    let me = nix::unistd::User::from_uid(nix::unistd::getuid())
        .unwrap()
        .unwrap()
        .name;
    team.admin("role set app --allow change --as app")
        .exits(2)
        .says("agent's own user");
    team.admin(&format!("role set app --allow command --as {me}"))
        .exits(0);
    team.admin("grant ada app").exits(0);
    team.by("ada", "run web-1 -- true")
        .exits(4)
        .says(&format!("add --user {me}"));
    team.by("ada", "run web-1 --user daemon -- true").exits(4);
    team.by("ada", &format!("run web-1 --user {me} -- true"))
        .exits(0);
    team.admin("role delete app").exits(1).says("still held");
}

#[test]
fn a_node_cannot_choose_its_own_rights() {
    let mut team = Team::start(&["ada", "bob"]);
    team.servers.add(&["--label", "env=staging"]);
    team.admin("grant ada viewer --nodes env=staging")
        .exits(0)
        .says("does not cover web-3");
    assert_eq!(team.seen_by("ada"), "web-2");
    team.admin("grant ada viewer --nodes os=debian")
        .exits(2)
        .says("for a node to say");
    team.admin("grant ada viewer --nodes ''").exits(2);

    team.admin("grant bob viewer --nodes web-1").exits(0);
    team.admin("rename web-1 old").exits(0);
    team.admin("rename web-3 web-1").exits(0);
    assert_eq!(team.seen_by("bob"), "old");
}

#[test]
fn a_signed_in_node_is_private_until_it_is_shared() {
    let team = Team::start(&["ada viewer", "bob operator", "eve"]);
    let _laptop = team.bring("ada", "laptop");
    let job = team.by("ada", "run laptop -- echo mine").exits(0).job();
    assert_eq!(team.seen_by("bob"), "web-1 web-2");
    assert_eq!(team.seen_by("home"), "laptop web-1 web-2");
    assert_eq!(
        team.admin("run all -- true").exits(0).outcomes(),
        "web-1:succeeded web-2:succeeded"
    );
    team.admin("look laptop system").exits(4);
    team.admin(&format!("job {job}")).exits(3);
    team.admin("share laptop --with owner").exits(4);

    team.by("ada", "share laptop --with everyone").exits(0);
    team.by("bob", "look laptop system").exits(0);
    team.by("bob", "run laptop -- true").exits(4);
    team.by("eve", "look laptop system").exits(4);
    team.by("ada", "unshare laptop").exits(0);
    team.by("bob", "look laptop system").exits(3);

    // She could read whatever her node is sent.
    Process::feeding(
        &mut team.command("home", "secret set pw --nodes all"),
        "hunter22",
    )
    .wait()
    .exits(0);
    team.by("ada", "share laptop --with owner --role admin")
        .exits(0);
    let plan = team.plan(&format!(
        "steps:\n  - write: {}/x\n    content: '{{{{secret:pw}}}}'\n",
        team.path("").display()
    ));
    for who in ["ada", "home"] {
        team.by(who, &format!("apply laptop {plan} --yes"))
            .exits(4)
            .says("`secrets`");
    }
}

#[test]
fn only_admins_use_the_server_beside_the_relay() {
    let fleet = Fleet::start_with(&["up", "--no-device"]);
    fleet.add_person("ada");
    fleet.drover(&["grant", "ada", "operator"]).exits(0);
    fleet
        .drover_in("ada", &["look", "local", "system"])
        .exits(3);
    fleet.drover(&["grant", "ada", "admin"]).exits(0);
    fleet
        .drover_in("ada", &["look", "local", "system"])
        .exits(0);
}

#[test]
fn secrets_are_kept_within_ones_nodes() {
    let team = Team::start(&["ada admin --nodes env=staging"]);
    let set = |who, line| {
        Process::feeding(&mut team.command(who, line), "hunter22")
            .wait()
            .exits(0)
    };
    set("home", "secret set prod --nodes env=prod");
    set("home", "secret set both --nodes all");
    assert_eq!(
        set("ada", "secret set hers --nodes all").json()["secrets"][0]["nodes"],
        serde_json::json!(["web-2"])
    );
    assert_eq!(
        team.listed("ada", "secret list", "secrets", "name"),
        ["both", "hers"]
    );
    team.by("ada", "secret reveal prod").exits(3);
    team.by("ada", "secret reveal both")
        .exits(0)
        .says("hunter22");
    team.by("ada", "secret delete both").exits(4);
    team.by("ada", "secret delete hers").exits(0);
    team.by("ada", "invite").exits(4);
}

#[test]
fn rights_are_checked_again_before_each_node_and_survive_a_restart() {
    let mut team = Team::start(&["ada operator"]);
    let script = format!("'echo >> ran; {}'", team.gate());
    let command = team
        .by("ada", &format!("run all --batch 1 --detach -- {script}"))
        .exits(0)
        .job();
    team.await_line("ran");
    let plan = team.plan(&format!(
        "steps:\n  - run: {}\n",
        script.replace("ran", team.path("applied").to_str().unwrap())
    ));
    let change = team
        .by("ada", &format!("apply all {plan} --yes --detach"))
        .exits(0)
        .job();
    team.await_line("applied");
    team.servers.fleet.relay.kill();
    team.servers.fleet.start_relay();
    assert_eq!(team.seen_by("ada"), "web-1 web-2");

    let mut watcher = team.begins("ada", &format!("job {command} --wait"));
    team.admin("grant ada viewer").exits(0);
    team.admin("ungrant ada operator").exits(0);
    until("her watch ends", || !watcher.is_running());
    team.open_gate();
    assert_eq!(
        team.await_job(&command).says("lost the right").outcomes(),
        "web-1:succeeded web-2:undelivered"
    );
    assert_eq!(
        team.await_job(&change).says("lost the right").outcomes(),
        "web-1:succeeded web-2:skipped"
    );
    assert_eq!(
        (team.read("ran"), team.read("applied")),
        ("\n".into(), "\n".into())
    );
}

#[test]
fn listings_give_the_names_that_nodes_have_today() {
    let team = Team::start(&["bob viewer --nodes web-1"]);
    team.admin("role set one --allow look --nodes web-1,env=prod")
        .exits(0);
    team.admin("policy set others --nodes 'all,!web-1'")
        .exits(0);
    team.token("home", "--role viewer --nodes 'web-*'");
    team.admin("secret set tok --nodes web-1 --generate")
        .exits(0);
    assert_eq!(
        team.listed("home", "token list", "tokens", "nodes"),
        ["web-*"]
    );
    team.admin("rename web-1 old").exits(0);
    team.admin("rename web-2 web-1").exits(0);

    assert_eq!(team.listed("home", "grants", "grants", "nodes"), ["old"]);
    assert_eq!(
        team.listed("home", "token list", "tokens", "nodes"),
        ["old,web-1"]
    );
    assert_eq!(
        team.listed("home", "policy list", "policies", "nodes"),
        ["all,!old"]
    );
    assert_eq!(
        team.listed("home", "secret list", "secrets", "selector"),
        ["old"]
    );
    team.admin("role list").exits(0).says("old,env=prod");
    team.by("bob", "whoami").exits(0).says("viewer on old");

    team.admin("ungrant bob --nodes web-1").exits(3);
    team.admin("grant bob viewer --nodes web-1").exits(0);
    team.admin("grant bob viewer --nodes OLD").exits(0);
    assert_eq!(team.listed("home", "grants", "grants", "nodes").len(), 2);
    assert_eq!(team.seen_by("bob"), "old web-1");
    team.admin("ungrant bob --nodes old").exits(0);
    assert_eq!(team.seen_by("bob"), "web-1");

    // A node that has left is not confused with the next one of its name.
    let id = team.node("web-1")["id"].as_str().unwrap().to_owned();
    team.admin("revoke web-1").exits(0);
    assert_eq!(
        team.listed("home", "grants", "grants", "nodes"),
        [id.as_str()]
    );
    team.admin(&format!("ungrant bob --nodes {id}")).exits(0);
}

#[test]
fn each_value_of_a_secret_is_listed_replaced_and_deleted_openly() {
    let team = Team::start(&[]);
    let set = |nodes: &str, value: &str| {
        Process::feeding(
            &mut team.command("home", &format!("secret set tok --nodes {nodes}")),
            value,
        )
        .wait()
    };
    let in_use = || team.admin("secret reveal tok --node web-1").exits(0).json()["value"].take();
    set("web-1", "").exits(2);
    assert_eq!(
        set("web-1", "first-value").exits(0).json()["replaced"],
        serde_json::json!([])
    );
    let again = set("WEB-1", "for-the-node")
        .exits(0)
        .says("Replaced the value of tok for web-1")
        .json();
    assert_eq!(again["replaced"][0]["set_by"], "owner");
    for nodes in ["web-1", "env=prod", "all"] {
        team.admin(&format!("secret set tok --nodes {nodes} --generate"))
            .exits(1)
            .says("--replace");
    }
    assert_eq!(in_use(), "for-the-node");

    let of_label = set("env=prod", "for-the-label")
        .exits(0)
        .says("on web-1 it replaces another value")
        .json();
    assert_eq!(of_label["secrets"][0]["fallback_nodes"][0], "web-1");
    assert_eq!(
        team.listed("home", "secret list", "secrets", "selector"),
        ["WEB-1", "env=prod"]
    );
    let delete = |reply: &serde_json::Value| {
        team.drover(&[
            "secret",
            "delete",
            "tok",
            "--id",
            &reply["secrets"][0]["id"].to_string(),
        ])
        .exits(0)
    };
    delete(&of_label).says("on web-1 an older value of `tok` is in use again");
    assert_eq!(in_use(), "for-the-node");

    // A value that no node is given any more can still be deleted, and is still under its nodes'
    // policy.
    let generated = team
        .admin("secret set tok --nodes all --generate --replace")
        .exits(0)
        .json();
    team.admin("policy set vault --on secrets --nodes web-1")
        .exits(0);
    team.admin(&format!(
        "secret reveal tok --id {}",
        again["secrets"][0]["id"]
    ))
    .exits(4);
    assert!(!delete(&again).stdout.contains("No value is left"));
    delete(&generated).says("No value is left for web-[1-2]");
}

#[test]
fn setting_a_role_or_a_policy_again_says_what_it_replaced() {
    let team = Team::start(&[]);
    assert!(
        team.admin("role set web --allow look --nodes web-1")
            .exits(0)
            .json()["replaced"]
            .is_null()
    );
    assert!(
        team.admin("role set web --add --allow shell")
            .exits(0)
            .json()["replaced"]
            .is_null()
    );
    let role = team
        .admin("role set web --allow command")
        .exits(0)
        .says("which allowed look on web-1; shell on all");
    assert_eq!(role.json()["replaced"]["rules"][0]["nodes"], "web-1");

    assert!(
        team.admin("policy set prod --nodes env=prod")
            .exits(0)
            .json()["replaced"]
            .is_null()
    );
    let policy = team
        .admin("policy set PROD --on forward")
        .exits(0)
        .says("which covered change on env=prod");
    assert_eq!(policy.json()["replaced"]["classes"][0], "change");
}
