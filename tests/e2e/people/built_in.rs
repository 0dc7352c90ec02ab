//! People with passwords.

use aws_lc_rs::hmac;
use drover_proto::time::unix_ms;

use super::audited;
use crate::harness::{Fleet, PASSWORD, Process, Visit};

/// What an authenticator app shows, this many steps from now.
fn shown(secret: &str, ahead: u64) -> String {
    let secret = data_encoding::BASE32_NOPAD
        .decode(secret.as_bytes())
        .unwrap();
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &secret);
    let tag = hmac::sign(&key, &(unix_ms() / 30_000 + ahead).to_be_bytes())
        .as_ref()
        .to_vec();
    let word = u32::from_be_bytes(tag[usize::from(tag[19] % 16)..][..4].try_into().unwrap());
    format!("{:06}", word % (1 << 31) % 1_000_000)
}

#[test]
fn an_admin_adds_resets_signs_out_disables_and_removes_a_person() {
    let fleet = Fleet::start();
    fleet.add_person("ada");
    fleet.drover_in("ada", &["whoami"]).exits(0).says("as ada");
    fleet
        .drover(&["people", "add", "Ada"])
        .exits(2)
        .says("already named");
    fleet
        .drover(&["people", "disable", "bo"])
        .exits(3)
        .says("drover people");

    let reset = fleet
        .drover(&["--json", "people", "reset-password", "ada"])
        .exits(0)
        .json();
    let password = reset["password"].as_str().unwrap();
    fleet
        .drover_in("ada", &["whoami"])
        .exits(4)
        .says("change of password");
    fleet.login_as("ada", "ada", PASSWORD, &[]).exits(4);
    fleet.login_as("ada", "ada", password, &[]).exits(0);
    fleet.drover(&["people", "sign-out", "ada"]).exits(0);
    fleet
        .drover_in("ada", &["whoami"])
        .exits(4)
        .says("by an admin");

    fleet.drover(&["grant", "ada", "viewer"]).exits(0);
    let flags = [
        "--sign-in",
        &fleet.url(),
        "--user",
        "ada",
        "--password-stdin",
    ];
    let mut agent = Process::feeding(&mut fleet.agent("ada", &flags), password);
    agent.ready();
    fleet.drover(&["people", "disable", "ada"]).exits(0);
    agent.wait().exits(4);
    fleet.drover(&["people"]).exits(0).says("disabled");
    fleet.drover(&["people", "remove", "ada"]).exits(0);
    assert_eq!(
        fleet.drover(&["--json", "people", "list"]).json()["people"][0]["name"],
        "owner"
    );
    for action in [
        "add_person",
        "reset_password",
        "end_sign_ins",
        "disable_person",
        "remove_person",
    ] {
        audited(&fleet, &format!("owner {action} ada p_%"));
    }
    audited(
        &fleet,
        "ada sign_in s_% by a password from 127.%, for a node",
    );
    audited(
        &fleet,
        "relay refuse_sign_in ada wrong name or password from 127.%",
    );
}

#[test]
fn a_second_factor_is_asked_for_until_an_admin_resets_it() {
    let fleet = Fleet::start();
    fleet.add_person("ada");
    let key = fleet
        .drover_in("ada", &["--json", "totp", "enrol"])
        .exits(0)
        .json();
    let secret = key["secret"].as_str().unwrap();
    fleet
        .drover_in("ada", &["totp", "confirm", "12345"])
        .exits(4)
        .says("wrong");
    fleet
        .drover_in("ada", &["totp", "confirm", &shown(secret, 0)])
        .exits(0);

    let code = shown(secret, 1);
    fleet
        .login_as("other", "ada", PASSWORD, &[])
        .exits(4)
        .says("--totp");
    fleet
        .login_as("other", "ada", PASSWORD, &["--totp", &code])
        .exits(0);
    fleet
        .login_as("thief", "ada", PASSWORD, &["--totp", &code])
        .exits(4)
        .says("has been used");
    fleet.drover(&["people", "reset-totp", "ada"]).exits(0);
    fleet.login_as("other", "ada", PASSWORD, &[]).exits(0);
    audited(
        &fleet,
        "ada sign_in % by a password and a one-time code from %",
    );
}

#[test]
fn a_sign_in_alone_cannot_change_the_password_and_ending_sign_ins_offers_to_end_tokens() {
    let fleet = Fleet::start();
    fleet.add_person("ada");
    fleet.drover(&["grant", "ada", "viewer"]).exits(0);
    fleet
        .drover(&["token", "create", "--role", "viewer", "--name", "owners"])
        .exits(0);
    fleet
        .drover_in(
            "ada",
            &["token", "create", "--role", "viewer", "--name", "ci"],
        )
        .exits(0);
    let key = fleet
        .drover_in("ada", &["--json", "totp", "enrol"])
        .exits(0)
        .json();
    let secret = key["secret"].as_str().unwrap();
    fleet
        .drover_in("ada", &["totp", "confirm", &shown(secret, 0)])
        .exits(0);

    let passwd = |flags: &[&str]| {
        let mut command = fleet.cli_in("ada", &[&["passwd", "--password-stdin"], flags].concat());
        Process::feeding(&mut command, &format!("{PASSWORD}\na new password\n")).wait()
    };
    passwd(&[]).exits(1).says("--totp");
    passwd(&["--totp", "12345"]).exits(4).says("wrong");
    passwd(&["--totp", &shown(secret, 1)])
        .exits(0)
        .says("still work: ada/ci;");

    fleet
        .drover(&["people", "sign-out", "ada"])
        .exits(0)
        .says("still work: ada/ci;");
    let ended = fleet
        .drover(&["--json", "people", "sign-out", "Ada", "--revoke-tokens"])
        .exits(0)
        .json();
    assert_eq!(ended["revoked_tokens"], serde_json::json!(["ada/ci"]));
    let left = fleet.drover(&["--json", "token", "list"]).json()["tokens"].take();
    assert_eq!(
        (left.as_array().unwrap().len(), &left[0]["name"]),
        (1, &"owners".into())
    );
}

#[test]
fn a_second_factor_needs_the_key_file_and_no_vault_and_a_backup_has_that_file() {
    let mut fleet = Fleet::start();
    fleet.add_person("ada");
    let key = fleet
        .drover_in("ada", &["--json", "totp", "enrol"])
        .exits(0)
        .json();
    let secret = key["secret"].as_str().unwrap();
    fleet
        .drover_in("ada", &["totp", "confirm", &shown(secret, 0)])
        .exits(0);
    fleet
        .drover(&["backup", "relay.backup", "--without-vault-key"])
        .exits(0);

    fleet.relay.stop();
    for file in ["sign-in.key", "vault.key"] {
        std::fs::remove_file(fleet.path("home/relay").join(file)).unwrap();
    }
    fleet.start_relay();
    fleet
        .login_as("other", "ada", PASSWORD, &["--totp", &shown(secret, 1)])
        .exits(4)
        .says("sign-in.key");
    fleet.drover_in("ada", &["whoami"]).exits(0);

    fleet.drover(&["restore", "relay.backup", "--yes"]).exits(0);
    fleet
        .login_as("other", "ada", PASSWORD, &["--totp", &shown(secret, 1)])
        .exits(0);
}

#[test]
fn the_owner_is_recovered_on_the_host_whether_the_relay_runs_or_not() {
    let mut fleet = Fleet::start();
    let recover = |fleet: &Fleet, home: &str, password: &str| {
        Process::feeding(
            &mut fleet.cli_in(home, &["--json", "recover-owner", "--password-stdin"]),
            password,
        )
        .wait()
    };
    fleet.login("laptop", &fleet.url(), PASSWORD).exits(0);
    recover(&fleet, "laptop", "a new password")
        .exits(2)
        .says("holds no relay");
    recover(&fleet, "home", "short").exits(2).says("8 to 256");
    fleet.drover_in("laptop", &["whoami"]).exits(0);

    assert_eq!(
        recover(&fleet, "home", "a new password").exits(0).json()["recovered"],
        true
    );
    fleet.drover_in("laptop", &["whoami"]).exits(4);
    fleet
        .login("laptop", &fleet.url(), "a new password")
        .exits(0);
    audited(&fleet, "relay recover_owner owner %");

    fleet.relay.stop();
    assert_eq!(
        recover(&fleet, "home", "a third password").exits(0).json()["at_next_start"],
        true
    );
    fleet.start_relay();
    fleet.drover(&["whoami"]).exits(0);
    fleet.drover_in("laptop", &["whoami"]).exits(4);
    fleet
        .login("laptop", &fleet.url(), "a third password")
        .exits(0);
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn a_shell_without_a_browser_prints_an_address_and_a_code() {
    let fleet = Fleet::start();
    let owner = Visit {
        password: Some(PASSWORD),
        ..Visit::by("owner")
    };
    Visit {
        refuses: true,
        ..owner
    }
    .login(&fleet, "remote", &[])
    .exits(4)
    .says("refused in the browser");
    owner
        .login(&fleet, "remote", &[])
        .exits(0)
        .says(&format!("{}/device", fleet.url()))
        .says("as owner");
    audited(
        &fleet,
        "owner sign_in % by a device code, approved from 127.% by a password from 127.%",
    );

    let mut agent = Process::spawn(&mut fleet.agent(
        "mine",
        &[
            "--sign-in",
            &fleet.url(),
            "--ca-fingerprint",
            fleet.fingerprint(),
        ],
    ));
    assert!(
        owner
            .answer(&mut agent)
            .contains("will be linked as a node")
    );
    agent.ready();
    fleet.drover_in("mine", &["nodes"]).exits(4);
}
