//! Signing in with UOA, of which only a fake can run here.

use drover_transport::{Dialer, Trust};
use serde_json::{Value, json};

use super::{audited, expire, person};
use crate::{
    harness::{Fleet, Process, Visit, eventually, own_address, until},
    kelpie::{
        app::App,
        uoa::{SECRET, Uoa},
    },
};

pub(super) fn start(flags: &[&str]) -> (Uoa, Fleet) {
    let address = own_address();
    let uoa = Uoa::start(address);
    let fleet = Fleet::start_at(
        &[],
        address,
        &[&["relay", "--uoa-sign-in", "--uoa-url", &uoa.url], flags].concat(),
    );
    (uoa, fleet)
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn a_native_app_s_sign_in_outlasts_faults_and_forgeries_and_ends_with_the_epoch() {
    let (uoa, fleet) = start(&[
        "--uoa-app-id",
        "test.example.drover",
        "--recheck-every",
        "200ms",
    ]);
    Visit::by("ada")
        .login(&fleet, "ada", &["--browser"])
        .exits(0)
        .says("as ada");
    let is_confirmed_again = || {
        let before = uoa.count("GET /oauth/me 200");
        until("UOA has confirmed the sign-in again", || {
            uoa.count("GET /oauth/me 200") > before
        });
    };
    let mut state = uoa.state();
    (state.loses_a_reply, state.key) = (true, None);
    state.access_tokens.clear();
    drop(state);
    is_confirmed_again();
    assert_eq!(
        (
            uoa.count("POST /oauth/token 200"),
            uoa.state().epochs["ada"]
        ),
        (3, 0)
    );

    for (status, complaint) in [
        (404, "switched off"),
        (429, "slow down"),
        (503, "status 503"),
    ] {
        uoa.state().outage = Some(status);
        until(complaint, || fleet.log().contains(complaint));
        expire(&fleet, "ada");
        fleet.drover_in("ada", &["whoami"]).exits(0);
    }
    uoa.state().outage = None;
    for (forgery, complaint) in [
        (
            json!({"claims": {"aud": "https://relay.test"}}),
            "its audience is",
        ),
        (json!({"claims": {"aud": [uoa.url]}}), "expected a string"),
        (
            json!({"claims": {"iss": "https://other.test"}}),
            "its issuer is",
        ),
        (
            json!({"claims": {"token_use": "kelpie_connect"}}),
            "its class is",
        ),
        (
            json!({"claims": {"client_id": "mcp_other"}}),
            "another client",
        ),
        (json!({"claims": {"exp": 1}}), "ExpiredSignature"),
        (json!({"header": {"alg": "HS256"}}), "InvalidAlgorithm"),
        (json!({"header": {"typ": "JWT"}}), "another type"),
        (json!({"header": {"kid": "other"}}), "InvalidSignature"),
    ] {
        let mut state = uoa.state();
        state.forgery = forgery;
        state.access_tokens.clear();
        drop(state);
        until(complaint, || fleet.log().contains(complaint));
    }
    uoa.state().forgery = Value::Null;
    is_confirmed_again();

    uoa.state().epochs.insert("ada".to_owned(), 1);
    audited(&fleet, "ada sign_out % provider_refused");
    fleet
        .drover_in("ada", &["whoami"])
        .exits(4)
        .says("provider no longer accepts");
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn a_plain_client_is_registered_once_until_it_is_voided_and_a_logout_stays_at_the_relay() {
    let (uoa, mut fleet) = start(&[]);
    Visit::by("ada")
        .login(&fleet, "ada", &[])
        .exits(0)
        .says("enter the code");
    fleet.relay.stop();
    fleet.start_relay();
    expire(&fleet, "ada");
    fleet.drover_in("ada", &["whoami"]).exits(0);
    fleet.drover_in("ada", &["logout"]).exits(0);
    Visit::by("ada")
        .login(&fleet, "ada", &["--browser"])
        .exits(0);
    assert_eq!(
        (uoa.count("/oauth/register"), uoa.count("/oauth/revoke")),
        (1, 0)
    );

    uoa.state().clients.clear();
    Visit::by("bo")
        .login(&fleet, "bo", &["--browser"])
        .exits(0)
        .says("as bo");
    assert_eq!(
        (
            uoa.count("/oauth/register 201"),
            &person(&fleet, "bo")["issuer"]
        ),
        (2, &json!(uoa.url))
    );

    fleet.relay.stop();
    let mut without = fleet.spawn(&["--json", "relay", "--listen", &fleet.address.to_string()]);
    without.ready();
    fleet
        .drover_in("bo", &["whoami"])
        .exits(4)
        .says("no longer takes sign-ins from");
    without.stop();
    fleet.start_relay();
    fleet.drover_in("bo", &["whoami"]).exits(0);
}

#[test]
#[ignore = "needs Chromium and `npm ci`; run ./tests/run"]
fn the_gateway_admits_the_apps_of_those_who_have_a_role_until_they_are_disabled() {
    let ((_uoa, fleet), app) = (start(&["--uoa-secret", SECRET]), App::default());
    assert_eq!(app.connect(&fleet, "ada"), None);
    Visit::by("ada")
        .login(&fleet, "ada", &["--browser"])
        .exits(0);
    assert_eq!(app.connect(&fleet, "ada"), None, "she has no role");
    fleet.drover(&["grant", "ada", "viewer"]).exits(0);
    let device = app.connect(&fleet, "ada").unwrap();
    fleet
        .drover_in(
            "ada",
            &["browser", "Ada-s-desk", "click", "--selector", "a"],
        )
        .exits(0);
    audited(&fleet, "ada enrol n_% Ada-s-desk from %");

    fleet.drover(&["people", "disable", "ada"]).exits(0);
    until("the link is gone", || !app.state().linked);
    assert!(
        !fleet.log().contains("who is disabled"),
        "it was cut only by the next check of its ticket"
    );
    assert_eq!(app.connect(&fleet, "ada"), None);
    fleet.drover(&["people", "enable", "ada"]).exits(0);
    assert_eq!(app.connect(&fleet, "ada"), Some(device));
}

#[test]
fn an_app_that_uoa_does_not_know_is_explained_in_the_terminal() {
    let (_uoa, fleet) = start(&["--uoa-app-id", "test.example.unknown"]);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let mut login = Process::spawn(&mut fleet.cli_in(
        "ada",
        &[
            "login",
            &fleet.url(),
            "--ca-fingerprint",
            fleet.fingerprint(),
        ],
    ));
    let code = eventually("it prints a code", || {
        Some(
            login
                .stderr()
                .split_once("the code ")?
                .1
                .get(..9)?
                .to_owned(),
        )
    });
    runtime.block_on(async {
        let trust = Trust {
            pins: vec![fleet.fingerprint().parse().unwrap()],
        };
        let connection = Dialer::new(fleet.address.into(), trust)
            .connect()
            .await
            .unwrap();
        let request = http::Request::get(format!("/oauth/provider/start?user_code={code}"))
            .body(Vec::new())
            .unwrap();
        assert_eq!(connection.fetch(request).await.unwrap().status(), 503);
        let stray = http::Request::get("/oauth/provider/callback?state=x&code=y")
            .body(Vec::new())
            .unwrap();
        assert!(
            String::from_utf8(connection.fetch(stray).await.unwrap().into_body())
                .unwrap()
                .contains("another browser")
        );
    });
    login.wait().exits(4).says("its app must allow");
}
