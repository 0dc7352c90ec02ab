//! One home, several relays.

use crate::harness::{Fleet, PASSWORD, Process};

#[test]
fn a_context_picks_a_relay_for_one_command_and_only_use_changes_the_current_one() {
    let (prod, staging) = (Fleet::start(), Fleet::start());
    let laptop = |args: &[&str]| prod.drover_in("laptop", args);
    let relay = |flags: &[&str]| {
        laptop(&[&["--json", "whoami"], flags].concat())
            .exits(0)
            .json()["relay"]
            .take()
    };
    let login = |fleet: &Fleet, name: &str| {
        let args = [
            "login",
            &fleet.url(),
            "--ca-fingerprint",
            fleet.fingerprint(),
            "--password-stdin",
            "--context",
            name,
        ];
        Process::feeding(&mut prod.cli_in("laptop", &args), PASSWORD).wait()
    };
    prod.login("laptop", &prod.url(), PASSWORD).exits(0);
    laptop(&["context", "rename", &prod.address.ip().to_string(), "prod"]).exits(0);
    login(&staging, "Prod").exits(2).says("choose another name");
    login(&staging, "a b").exits(2).says("not a valid name");
    login(&staging, "staging").exits(0).says("still go to prod");
    assert_eq!(
        [relay(&[]), relay(&["--context", "STAGING"])],
        [prod.url(), staging.url()]
    );
    for (name, fleet) in [("staging", &staging), ("", &prod)] {
        Process::spawn(
            prod.cli_in("laptop", &["whoami"])
                .env("DROVER_CONTEXT", name),
        )
        .wait()
        .exits(0)
        .says(&fleet.url());
    }
    laptop(&["nodes", "--context", "stagin"])
        .exits(2)
        .says("no context `stagin`");

    laptop(&["context", "use", "staging"]).exits(0);
    laptop(&["logout", "--context", "prod"])
        .exits(0)
        .says(&prod.url());
    laptop(&["nodes", "--context", "prod"]).exits(4);
    prod.login("laptop", &prod.url(), PASSWORD).exits(0);
    assert_eq!(relay(&["--context", "prod"]), relay(&[]));

    laptop(&["context", "remove", "prod"]).exits(0);
    laptop(&["whoami"]).exits(4);
    let left = laptop(&["--json", "context"]).json()["contexts"].take();
    assert_eq!(
        left,
        serde_json::json!([{"name": "staging", "relay": staging.url(), "current": false, "state": "operator"}])
    );
    assert_eq!(super::person(&prod, "owner")["sign_ins"], 1);
}
