use std::fs;

use sqlx::{Connection, SqliteConnection};

use super::Team;
use crate::harness::until;

async fn tamper(team: &Team, statement: &'static str) {
    let mut db = SqliteConnection::connect(&team.path("home/relay/relay.db").display().to_string()).await.unwrap();
    sqlx::query(statement).execute(&mut db).await.unwrap();
}

#[test]
fn the_log_says_who_did_what() {
    let mut team = Team::start(&["ada operator", "vic viewer"]);
    let mut follower = team.spawn(&["--jsonl", "audit", "--follow", "--action", "refused,job"]);
    let token = team.token("ada", "--role operator --name ci");
    let job = team.by(&token, "run web-[1-2] -- 'echo \u{1b}[2J; exit 3'").exits(1).job();
    until("the follower has the job", || follower.stdout().contains(&job));
    team.servers.fleet.relay.kill();
    team.servers.fleet.start_relay();
    team.by("vic", "run web-1 -- id").exits(4);
    until("the follower has the refusal", || follower.stdout().contains("`command` on web-1"));
    assert_eq!(follower.stop().stdout.lines().count(), 2);

    let actions = |filters: &str| team.listed("home", &format!("audit {filters}"), "entries", "action").join(" ");
    assert_eq!(actions("--by Ada"), "sign_in create_token job job_end");
    assert_eq!(actions("--by ada/ci --limit 1"), "job_end");
    assert_eq!(actions("--about vic"), "add_person grant");
    assert_eq!(actions("--node WEB-2"), "enrol label job job_end");
    assert_eq!(actions(&format!("--job {job} --grep FAILED")), "job_end");
    assert_eq!(actions("--until 1h"), "");
    let shown = team.drover(&["audit", "--since", "1h"]).exits(0).says("on web-[1-2]: failed: web-[1-2]");
    assert!(!shown.stdout.contains('\u{1b}'));
}

#[test]
fn a_flood_of_refusals_is_only_counted() {
    let team = Team::start(&["eve"]);
    (0..130).for_each(|_| drop(team.by("eve", "nodes").exits(4)));
    // The flood may span the turn of a minute.
    assert!((60..130).contains(&team.listed("home", "audit --action refused --limit 0", "entries", "actor").len()));
}

#[tokio::test]
async fn verifying_finds_an_entry_that_was_changed_removed_or_chained_anew() {
    let mut team = Team::start(&["ada operator"]);
    let head = team.admin("audit --verify").exits(0).json()["head"].as_str().unwrap().to_owned();
    let export = team.drover(&["--jsonl", "audit"]).exits(0).stdout;
    let verify = |text: &str| {
        fs::write(team.path("export"), text).unwrap();
        team.by("nobody", &format!("audit --verify export --expect {head}"))
    };
    verify(&format!("\u{feff}{}\r\n", export.replace('\n', "\r\n"))).exits(0);
    verify(&export.replace("\"ada\"", "\"bob\"")).exits(1).says("has been changed");
    verify(export.split_once('\n').unwrap().1).exits(1).says("entry 1 is missing");
    verify(export.trim_end().rsplit_once('\n').unwrap().0).exits(1).says("should have at least");
    verify("{}").exits(2).says("line 1");

    tamper(&team, "UPDATE audit SET actor = 'bob' WHERE id = 3").await;
    team.admin("audit --verify").exits(1).says("entry 3");
    // The relay chains a log that has no hashes, as it must one from before there were any.
    team.servers.fleet.relay.stop();
    tamper(&team, "UPDATE audit SET hash = ''").await;
    team.servers.fleet.start_relay();
    team.admin("audit --verify").exits(1).says("rewritten");
    fs::remove_file(team.path("home/audit-heads.json")).unwrap();
    team.admin("audit --verify").exits(0);
}
