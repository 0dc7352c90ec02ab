use std::fs;

use sqlx::{Connection, SqliteConnection};

use super::Team;
use crate::harness::{Process, until};

async fn tamper(team: &Team, statement: &'static str) {
    let mut db = SqliteConnection::connect(&team.path("home/relay/relay.db").display().to_string())
        .await
        .unwrap();
    sqlx::query(statement).execute(&mut db).await.unwrap();
}

#[test]
fn the_log_says_who_did_what() {
    let mut team = Team::start(&["ada operator", "vic viewer"]);
    let mut follower = team.spawn(&["--jsonl", "audit", "--follow", "--action", "refused,job"]);
    let token = team.token("ada", "--role operator --name ci");
    let job = team
        .by(&token, "run web-[1-2] -- 'echo \u{1b}[2J; exit 3'")
        .exits(1)
        .job();
    until("the follower has the job", || {
        follower.stdout().contains(&job)
    });
    team.servers.fleet.relay.kill();
    team.servers.fleet.start_relay();
    team.by("vic", "run web-1 -- id").exits(4);
    until("the follower has the refusal", || {
        follower.stdout().contains("`command` on web-1")
    });
    assert_eq!(follower.stop().stdout.lines().count(), 2);

    let actions = |filters: &str| {
        team.listed("home", &format!("audit {filters}"), "entries", "action")
            .join(" ")
    };
    assert_eq!(actions("--by Ada"), "sign_in create_token job job_end");
    assert_eq!(actions("--by ada/ci --limit 1"), "job_end");
    assert_eq!(actions("--about vic"), "add_person grant");
    assert_eq!(actions("--node WEB-2"), "enrol label job job_end");
    assert_eq!(actions(&format!("--job {job} --grep FAILED")), "job_end");
    assert_eq!(actions("--until 1h"), "");
    let shown = team
        .drover(&["audit", "--since", "1h"])
        .exits(0)
        .says("on web-[1-2]: failed: web-[1-2]");
    assert!(!shown.stdout.contains('\u{1b}'));
}

#[test]
fn a_flood_of_refusals_is_only_counted() {
    let team = Team::start(&["eve"]);
    (0..130).for_each(|_| drop(team.by("eve", "nodes").exits(4)));
    // The flood may span the turn of a minute.
    assert!(
        (60..130).contains(
            &team
                .listed(
                    "home",
                    "audit --action refused --limit 0",
                    "entries",
                    "actor"
                )
                .len()
        )
    );
}

#[tokio::test]
async fn verifying_finds_an_entry_that_was_changed_removed_or_chained_anew() {
    let mut team = Team::start(&["ada operator"]);
    let head = team.admin("audit --verify").exits(0).json()["head"]
        .as_str()
        .unwrap()
        .to_owned();
    let export = team.drover(&["--jsonl", "audit"]).exits(0).stdout;
    let verify = |text: &str| {
        fs::write(team.path("export"), text).unwrap();
        team.by("nobody", &format!("audit --verify export --expect {head}"))
    };
    verify(&format!("\u{feff}{}\r\n", export.replace('\n', "\r\n"))).exits(0);
    verify(&export.replace("\"ada\"", "\"bob\""))
        .exits(1)
        .says("has been changed");
    verify(export.split_once('\n').unwrap().1)
        .exits(1)
        .says("entry 1 is missing");
    verify(export.trim_end().rsplit_once('\n').unwrap().0)
        .exits(1)
        .says("should have at least");
    verify("{}").exits(2).says("line 1");

    tamper(&team, "UPDATE audit SET actor = 'bob' WHERE id = 3").await;
    team.admin("audit --verify").exits(1).says("entry 3");
    // The relay must not hash an edited log anew, which would pass wherever no earlier head is
    // remembered.
    team.servers.fleet.relay.stop();
    tamper(&team, "UPDATE audit SET hash = ''").await;
    team.servers.fleet.start_relay();
    fs::remove_file(team.path("home/audit-heads.json")).unwrap();
    team.admin("audit --verify")
        .exits(1)
        .says("entry 1 does not fit its hash");
}

#[test]
fn a_node_is_followed_by_its_id_whatever_it_was_called() {
    let team = Team::start(&["vic viewer"]);
    let first_id = team.node("web-1")["id"].as_str().unwrap().to_owned();
    team.by("vic", "run web-1 -- id").exits(4);
    team.admin("secret set tok --nodes env=prod --generate")
        .exits(0);
    team.admin("grant vic operator --nodes web-1").exits(0);
    let job = team.detach("web-1", &[], &team.gate());
    team.admin("rename web-1 old").exits(0);
    team.admin("rename web-2 web-1").exits(0);
    // The job ends after its node's name has passed to another.
    team.open_gate();
    team.await_job(&job).exits(0);
    team.by("vic", "run web-1 -- id").exits(4);
    team.admin("secret delete tok").exits(0);
    team.by("vic", "label old a=b").exits(4);

    let actions = |filters: &str| {
        team.listed("home", &format!("audit {filters}"), "entries", "action")
            .join(" ")
    };
    let of_first = "enrol label refused set_secret grant job rename job_end delete_secret refused";
    assert_eq!(actions("--node OLD"), of_first);
    assert_eq!(actions("--node web-1"), "enrol label rename refused");
    assert_eq!(actions("--node web-2"), "enrol label rename refused");
    team.admin("revoke old").exits(0);
    let _namesake = team.join("old", &[]);
    assert_eq!(
        actions(&format!("--node {first_id}")),
        format!("{of_first} revoke")
    );
    assert_eq!(actions("--node old"), "enrol");
}

#[test]
fn a_search_covers_every_column_in_any_case() {
    let team = Team::start(&["ada operator"]);
    let job = team
        .by(
            &team.token("ada", "--role operator --name nightly"),
            "run all -- 'echo Ärger'",
        )
        .exits(0)
        .job();
    let actions = |filters: &str| {
        team.listed("home", &format!("audit {filters}"), "entries", "action")
            .join(" ")
    };
    assert_eq!(actions("--grep äRGER"), "job");
    assert_eq!(actions("--grep ADA/Nightly"), "job job_end");
    assert_eq!(actions("--grep JOB_END"), "job_end");
    assert_eq!(
        actions(&format!("--grep {}", job.to_uppercase())),
        "job job_end"
    );
    assert_eq!(actions("--grep web-2 --by ada"), "job job_end");

    let at = team
        .listed("home", &format!("audit --job {job}"), "entries", "at")
        .remove(0);
    assert_eq!(
        actions(&format!("--job {job} --since {at} --until 2999-01-01")),
        "job job_end"
    );
    assert_eq!(actions(&format!("--job {job} --until {at}")), "");
    assert_eq!(
        actions(&format!("--action job --grep {}", &at[..10])),
        "job"
    );
}

#[test]
fn an_auditor_reads_the_log_and_nothing_else() {
    let team = Team::start(&["aud", "ada operator", "max admin --nodes env=prod"]);
    team.admin("role set auditor --allow audit --nodes env=prod")
        .exits(2)
        .says("every node");
    team.admin("role set auditor --allow audit").exits(0);
    team.admin("policy set reading --on audit").exits(2);
    team.admin("grant aud auditor --nodes env=prod")
        .exits(0)
        .says("does not allow reading the audit log");
    for who in [
        "aud",
        "ada",
        "max",
        &team.token("home", "--role auditor --for-model"),
    ] {
        team.by(who, "audit").exits(4);
    }

    team.admin("grant aud auditor").exits(0);
    team.by(&team.token("aud", "--role auditor"), "audit --verify")
        .exits(0);
    assert_eq!(
        team.listed("aud", "audit --node web-2", "entries", "action"),
        ["enrol", "label"]
    );
    assert_eq!(team.seen_by("aud"), "");
    for refused in ["invite", "grant aud admin", "audit --archive gone.jsonl"] {
        team.by("aud", refused).exits(4);
    }

    let mut follower = Process::spawn(&mut team.cli_in("aud", &["--jsonl", "audit", "--follow"]));
    until("the follower has the first entry", || {
        follower.stdout().contains("\"number\":1,")
    });
    team.admin("ungrant aud auditor --nodes all").exits(0);
    follower.wait().exits(4);
}

#[test]
fn a_log_that_is_archived_and_cut_still_verifies() {
    let mut team = Team::start(&["max admin"]);
    team.by("max", "audit --verify").exits(0);
    let job = team.admin("run web-1 -- true").exits(0).job();
    team.admin("rename web-1 old").exits(0);
    let whole = team.drover(&["--jsonl", "audit"]).exits(0).stdout;
    let job_ended = team
        .listed("home", &format!("audit --job {job}"), "entries", "at")
        .remove(1);

    assert_eq!(
        team.admin("audit --archive none.jsonl --until 2001-01-01")
            .exits(0)
            .json()["archived"],
        0
    );
    team.admin("audit --archive missing/first.jsonl")
        .exits(1)
        .says("the log was not cut");
    team.admin("audit --archive first.jsonl --by max").exits(2);
    let first = team
        .admin(&format!("audit --archive first.jsonl --until {job_ended}"))
        .exits(0)
        .json();
    team.admin("audit --archive first.jsonl")
        .exits(2)
        .says("exists");
    assert_eq!(
        team.listed("home", "audit --node old", "entries", "action"),
        ["job_end", "rename"]
    );
    assert_eq!(
        team.admin("audit --verify").exits(0).json()["archived"],
        first["archived"]
    );
    team.admin("audit --archive second.jsonl").exits(0);
    assert!((team.read("first.jsonl") + &team.read("second.jsonl")).starts_with(&whole));

    team.servers.fleet.relay.kill();
    team.servers.fleet.start_relay();
    team.admin("label old a=b").exits(0);
    assert_eq!(
        team.listed("home", "audit", "entries", "action"),
        ["cut_audit", "sign_in", "label"]
    );
    team.admin("audit --verify").exits(0);
    // He last verified an entry that is now in an archive.
    team.by("max", "audit --verify")
        .exits(1)
        .says("--with-archive");
    team.by("max", "audit --verify --with-archive first.jsonl")
        .exits(1)
        .says("is missing");
    team.by(
        "max",
        "audit --verify --with-archive first.jsonl --with-archive second.jsonl",
    )
    .exits(0);

    let export = team
        .drover(&["--jsonl", "audit"])
        .exits(0)
        .says("no longer in the relay's log")
        .stdout;
    let verify = |text: &str| {
        fs::write(team.path("export"), text).unwrap();
        team.by("nobody", "audit --verify export")
    };
    verify(&team.read("first.jsonl")).exits(0);
    verify(&export).exits(0);
    verify(&export.replacen("\"owner\"", "\"max\"", 1))
        .exits(1)
        .says("has been changed");
    verify(export.split_once('\n').unwrap().1)
        .exits(1)
        .says("no entry records a cut there");
}
