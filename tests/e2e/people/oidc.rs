//! Signing in with a real OpenID Connect provider, through real Chromium.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

use super::{audited, expire, person};
use crate::harness::{Fleet, PASSWORD, Process, Provider, Visit, until};

/// An HTTP proxy that tunnels only to these addresses. Returns its URL, and each tunnel's target.
fn start_proxy(allowed: [SocketAddr; 2]) -> (String, Arc<Mutex<Vec<SocketAddr>>>) {
    let (listener, targets) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::<Mutex<Vec<_>>>::default(),
    );
    let (url, seen) = (
        format!("http://{}", listener.local_addr().unwrap()),
        targets.clone(),
    );
    let tunnel = move |mut client: TcpStream| {
        let head: Vec<_> = BufReader::new(&client)
            .lines()
            .map_while(Result::ok)
            .take_while(|it| !it.is_empty())
            .collect();
        let target = head
            .first()?
            .split(' ')
            .nth(1)?
            .parse()
            .ok()
            .filter(|target| allowed.contains(target))?;
        seen.lock().unwrap().push(target);
        let server = TcpStream::connect(target).ok()?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
        for (mut from, mut to) in [
            (client.try_clone().ok()?, server.try_clone().ok()?),
            (server, client),
        ] {
            thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
        }
        Some(())
    };
    thread::spawn(move || {
        for (client, tunnel) in listener.incoming().flatten().zip(std::iter::repeat(tunnel)) {
            thread::spawn(move || tunnel(client));
        }
    });
    (url, targets)
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn a_person_is_their_subject_whatever_they_are_called_also_behind_a_proxy_and_after_a_new_key() {
    let (provider, fleet) = Provider::with_fleet(&[]);
    let claims = |name: &str| json!({"preferred_username": name, "email": "ada@example.test", "groups": ["ops", "dev"]});
    provider.change(|settings| {
        settings["accounts"] = json!({"u1": claims("Ada"), "u2": claims("owner")})
    });
    let (proxy, tunnels) = start_proxy([fleet.address, provider.address]);
    let prefix = ["env".to_owned(), format!("HTTPS_PROXY={proxy}")];
    let mut login = fleet.program(&prefix, "drover", "ada");
    login.args([
        "login",
        &fleet.url(),
        "--ca-fingerprint",
        fleet.fingerprint(),
        "--browser",
    ]);
    Visit {
        prefix: &prefix,
        ..Visit::by("u1")
    }
    .finish(&mut login)
    .exits(0)
    .says("as ada, over tcp");
    assert!(tunnels.lock().unwrap().contains(&provider.address));
    let ada = person(&fleet, "ada");
    assert_eq!(
        [&ada["issuer"], &ada["subject"], &ada["groups"]],
        [
            &json!(provider.issuer()),
            &json!("u1"),
            &json!(["dev", "ops"])
        ]
    );
    audited(
        &fleet,
        &format!("ada sign_in % by {} from %", provider.issuer()),
    );
    Process::feeding(
        &mut fleet.cli_in("ada", &["passwd", "--password-stdin"]),
        &format!("{PASSWORD}\n{PASSWORD}"),
    )
    .wait()
    .exits(2)
    .says("signs in at");
    fleet.login_as("other", "ada", PASSWORD, &[]).exits(4);
    fleet.drover_in("ada", &["jobs"]).exits(4);

    provider.change(|settings| {
        (settings["key"], settings["accounts"]["u1"]) = ("second".into(), claims("Countess"))
    });
    Visit::by("u2")
        .login(&fleet, "namesake", &[])
        .exits(0)
        .says("as owner-");
    Visit::by("u1")
        .login(&fleet, "remote", &[])
        .exits(0)
        .says("enter the code")
        .says("as ada,");
    assert_eq!(person(&fleet, "ada")["sign_ins"], 2);
    fleet
        .login("rescue", &fleet.url(), PASSWORD)
        .exits(0)
        .says("as owner,");
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn the_terminal_hears_of_each_way_in_which_a_sign_in_is_turned_down() {
    let (provider, fleet) = Provider::with_fleet(&[]);
    provider.set_account("ada", &[]);
    let mut login = Process::spawn(&mut fleet.cli_in(
        "x",
        &[
            "login",
            &fleet.url(),
            "--ca-fingerprint",
            fleet.fingerprint(),
        ],
    ));
    assert!(
        Visit::by("stranger")
            .answer(&mut login)
            .contains("no <b>such</b> account")
    );
    login.wait().exits(4).says("said no");
    Visit {
        refuses: true,
        ..Visit::by("ada")
    }
    .login(&fleet, "x", &["--browser"])
    .exits(4)
    .says("refused in the browser");
    assert_eq!(person(&fleet, "ada")["sign_ins"], 0);
    fleet.drover(&["people", "disable", "ada"]).exits(0);
    Visit::by("ada")
        .login(&fleet, "x", &["--browser"])
        .exits(4)
        .says("disabled");
    audited(&fleet, "relay refuse_sign_in ada disabled from %");

    provider.change(|settings| settings["forgery"] = json!({"claims": {"nonce": "another"}}));
    Visit::by("ada")
        .login(&fleet, "x", &["--browser"])
        .exits(5)
        .says("from another sign-in");
}

fn whoami_after_refresh(fleet: &Fleet) -> crate::harness::Output {
    expire(fleet, "ada");
    fleet.drover_in("ada", &["whoami"])
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn groups_and_the_account_follow_the_provider_and_its_faults_sign_nobody_out() {
    let (provider, mut fleet) = Provider::with_fleet(&["--recheck-every", "300ms"]);
    provider.set_account("ada", &["ops"]);
    Visit::by("ada").login(&fleet, "ada", &[]).exits(0);
    fleet.drover(&["grant", "group:ops", "viewer"]).exits(0);
    fleet.drover_in("ada", &["jobs"]).exits(0);
    provider.set_account("ada", &["dev"]);
    until("her groups follow, with no command of hers", || {
        person(&fleet, "ada")["groups"] == json!(["dev"])
    });
    until("her role has gone with the group", || {
        fleet.drover_in("ada", &["jobs"]).code == 4
    });

    let faults = [
        ("down", json!(true), "gave no tokens"),
        ("secret", json!("a new one"), "invalid_client"),
        (
            "refusal",
            json!([400, "temporarily_unavailable"]),
            "temporarily_unavailable",
        ),
        ("refusal", json!([401, "access_denied"]), "access_denied"),
        (
            "refusal",
            json!([500, "invalid_request"]),
            "invalid_request",
        ),
        (
            "forgery",
            json!({"claims": {"aud": "another-client"}}),
            "Invalid audiences",
        ),
        (
            "forgery",
            json!({"claims": {"iss": "https://another.test"}}),
            "Invalid issuer",
        ),
        ("forgery", json!({"claims": {"exp": 1}}), "Expired"),
        (
            "forgery",
            json!({"header": {"alg": "none"}}),
            "No signature",
        ),
        (
            "forgery",
            json!({"header": {"alg": "HS256"}}),
            "symmetric signatures",
        ),
        (
            "forgery",
            json!({"header": {"typ": "at+jwt"}}),
            "unsupported JWT type",
        ),
        (
            "forgery",
            json!({"header": {"kid": "unknown"}}),
            "No matching key",
        ),
    ];
    for (setting, mut value, complaint) in faults {
        if setting == "forgery" {
            value["claims"]["groups"] = json!(["admins"]);
        }
        provider.change(|settings| std::mem::swap(&mut settings[setting], &mut value));
        until(complaint, || fleet.log().contains(complaint));
        whoami_after_refresh(&fleet).exits(0);
        assert_eq!(
            person(&fleet, "ada")["groups"],
            json!(["dev"]),
            "{complaint}"
        );
        provider.change(|settings| settings[setting] = value);
    }

    provider.change(|settings| settings["accounts"]["ada"] = Value::Null);
    until("she has lost her sign-in and her groups", || {
        person(&fleet, "ada")["groups"] == json!([])
    });
    fleet
        .drover_in("ada", &["whoami"])
        .exits(4)
        .says("provider no longer accepts");
    audited(&fleet, "ada sign_out % provider_refused");

    provider.change(|settings| settings["down"] = true.into());
    fleet.relay.stop();
    fleet.start_relay();
    until("the log says why nobody can sign in", || {
        fleet.log().contains("cannot be discovered")
    });
    fleet
        .drover(&["status"])
        .exits(0)
        .says("warning: signing in may fail");
    Visit::by("ada")
        .login(&fleet, "ada", &["--browser"])
        .exits(5)
        .says("cannot be discovered");
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn only_an_allowed_account_becomes_a_person_and_any_refusal_of_its_token_signs_it_out() {
    let rules = [
        "--oidc-allow-domain",
        "Example.test",
        "--oidc-allow-group",
        "ops",
        "--recheck-every",
        "300ms",
    ];
    let (provider, fleet) = Provider::with_fleet(&rules);
    provider.change(|settings| {
        settings["accounts"] = json!({
            "stranger": {"email": "ada@anywhere.test", "email_verified": true},
            "pretender": {"email": "ada@example.test", "email_verified": false},
            "ada": {"email": "ada@example.test", "email_verified": true},
            "u4": {"email": "bo@example.test", "email_verified": false, "groups": ["ops"]},
        });
    });
    for account in ["stranger", "pretender"] {
        Visit::by(account)
            .login(&fleet, account, &["--browser"])
            .exits(4)
            .says("no verified address");
    }
    assert_eq!(person(&fleet, "ada"), Value::Null);
    Visit::by("ada")
        .login(&fleet, "ada", &["--browser"])
        .exits(0)
        .says("as ada,");
    Visit::by("u4")
        .login(&fleet, "u4", &["--browser"])
        .exits(0)
        .says("as u4,");

    until("her token has been used", || provider.refreshes() > 2);
    let stored = fleet.query(
        "SELECT voucher FROM sign_ins WHERE voucher IS NOT NULL",
        &[],
    );
    assert!(
        stored.len() == 2 && !format!("{stored:?}").contains("refresh_token"),
        "{stored:?}"
    );

    provider.change(|settings| settings["accounts"]["u4"]["groups"] = json!(["dev"]));
    audited(&fleet, "u4 sign_out % no_longer_allowed");
    fleet
        .drover_in("u4", &["whoami"])
        .exits(4)
        .says("left the allowed domains and groups");

    // This is how Dex answers a token that has been revoked.
    provider.change(|settings| settings["refusal"] = json!([400, "invalid_request"]));
    audited(&fleet, "ada sign_out % provider_refused");
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn eight_commands_at_once_cost_the_provider_s_single_use_token_nothing() {
    let (provider, fleet) = Provider::with_fleet(&["--recheck-every", "1s"]);
    provider.set_account("ada", &[]);
    Visit::by("ada").login(&fleet, "ada", &[]).exits(0);
    for round in 1..=3 {
        until("the provider has been asked again", || {
            provider.refreshes() >= round
        });
        expire(&fleet, "ada");
        let clis: Vec<_> = (0..8)
            .map(|_| Process::spawn(&mut fleet.cli_in("ada", &["whoami"])))
            .collect();
        clis.into_iter()
            .for_each(|mut cli| drop(cli.wait().exits(0)));
    }
    let before = provider.refreshes();
    until("its newest token still works", || {
        provider.refreshes() > before
    });
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn a_sign_in_that_cannot_be_checked_again_runs_out() {
    let (provider, fleet) = Provider::with_fleet(&[
        "--sign-in-lifetime",
        "3s",
        "--oidc-groups-claim",
        "realm.roles",
    ]);
    provider.change(|settings| {
        settings["accounts"]["u1"] =
            json!({"email": "Ada@example.test", "realm": {"roles": ["ops"]}});
        (settings["noRefresh"], settings["claimsInToken"]) = (true.into(), true.into());
    });
    Visit::by("u1").login(&fleet, "ada", &["--browser"]);
    audited(&fleet, "relay set_groups ada ops");
    audited(&fleet, "ada sign_out % unconfirmed");
    fleet.drover_in("ada", &["whoami"]).exits(4);
    until("her groups have lapsed", || {
        person(&fleet, "ada")["groups"] == json!([])
    });
}

#[test]
fn a_provider_that_could_be_overheard_or_is_half_named_is_refused_at_the_start() {
    let fleet = Fleet::start();
    let relay = |flags: &[&str]| {
        fleet.drover_in(
            "other",
            &[&["relay", "--listen", "127.0.0.1:0"], flags].concat(),
        )
    };
    relay(&[
        "--oidc-issuer",
        "http://id.test",
        "--oidc-client-id",
        "drover",
    ])
    .exits(2)
    .says("must start with https://");
    relay(&["--oidc-issuer", "id.test", "--oidc-client-id", "drover"])
        .exits(2)
        .says("not a URL");
    relay(&["--oidc-issuer", "https://id.test"])
        .exits(2)
        .says("--oidc-client-id");
    relay(&["--oidc-secret", "unused"])
        .exits(2)
        .says("no --oidc-issuer");
}
