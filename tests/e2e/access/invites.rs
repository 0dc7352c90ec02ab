use serde_json::{Value, json};

use super::Team;
use crate::harness::{Process, until};

struct Invite {
    id: String,
    token: String,
}

fn invite(team: &Team, who: &str) -> Invite {
    let made: Value = team
        .by(who, "invite --uses 5 --expires 365d --label env=new")
        .exits(0)
        .json();
    Invite {
        id: made["id"].as_str().unwrap().to_owned(),
        token: made["token"].as_str().unwrap().to_owned(),
    }
}

#[track_caller]
fn assert_refused(team: &Team, invite: &Invite, why: &str) {
    let mut agent = team.agent(&invite.id, &["--join", &invite.token, "--name", "late"]);
    Process::spawn(&mut agent).wait().exits(4).says(why);
}

fn open_invites(team: &Team) -> Vec<String> {
    team.listed("home", "invites", "invites", "id")
}

#[test]
fn an_invite_is_listed_and_can_be_revoked() {
    let mut team = Team::start(&["ada operator"]);
    let (leaked, found, kept) = (
        invite(&team, "home"),
        invite(&team, "home"),
        invite(&team, "home"),
    );
    let _early = team.start_agent("early", &["--join", &leaked.token, "--name", "early"]);
    let listing = team.admin("invites").exits(0);
    let first = &listing.json()["invites"][0];
    assert_eq!(
        json!([
            first["id"],
            first["by"],
            first["uses_left"],
            first["labels"]
        ]),
        json!([leaked.id, "owner", 4, {"env": "new"}])
    );
    assert!(!listing.stdout.contains(&leaked.token));
    team.drover(&["invites"])
        .exits(0)
        .says(&kept.id)
        .says("env=new");

    team.by("ada", &format!("invites revoke {}", leaked.id))
        .exits(4);
    team.admin(&format!("invites revoke {}", leaked.id))
        .exits(0);
    team.admin(&format!("invites revoke {}", found.token))
        .exits(0)
        .says(&found.id);
    team.admin(&format!("invites revoke {}", leaked.id))
        .exits(3)
        .says("ended already");
    team.servers.fleet.relay.kill();
    team.servers.fleet.start_relay();

    assert_refused(&team, &leaked, "revoked");
    assert_eq!(open_invites(&team), [kept.id]);
    team.await_node("early", "state", "ready");
    let joined = format!("audit --action enrol --grep {}", leaked.id);
    assert_eq!(team.listed("home", &joined, "entries", "nodes"), ["early"]);
}

#[test]
fn an_invite_ends_with_the_credential_that_made_it() {
    let team = Team::start(&["ada admin", "bob admin"]);
    let brief = invite(&team, &team.token("home", "--role admin --expires 5s"));
    let by_token = invite(&team, &team.token("home", "--role admin --name ci"));
    let by_bobs_token = invite(&team, &team.token("bob", "--role admin"));
    let (by_ada, by_bob, by_owner) = (
        invite(&team, "ada"),
        invite(&team, "bob"),
        invite(&team, "home"),
    );

    for order in [
        "token revoke ci",
        "people disable ada",
        "people enable ada",
        "ungrant bob",
        "grant bob admin",
    ] {
        team.admin(order).exits(0);
    }
    for ended in [by_token, by_bobs_token, by_ada, by_bob] {
        assert_refused(&team, &ended, "revoked");
    }
    until("the brief token has expired", || {
        open_invites(&team) == [by_owner.id.as_str()]
    });
    assert_refused(&team, &brief, "expired");
    team.start_agent("new", &["--join", &by_owner.token, "--name", "new"]);
}
