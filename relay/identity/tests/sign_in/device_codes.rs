//! The device code flow, with plain requests.

use drover_identity::{
    Grant, Scope,
    limits::{FREE_GUESSES, FREE_STARTS, GUESS_INTERVAL, POLL_INTERVAL, WAITING_LIFETIME},
};
use drover_proto::v1::{Empty, change_person_request::Act};
use serde_json::Value;

use crate::{
    relay::{Fields, PASSWORD, Relay, Reply, encode},
    totp::{enrol_owner, shown},
};

async fn apply(relay: &Relay) -> Reply {
    relay
        .post(
            "/oauth/device",
            encode(&[("client_id", "drover"), ("scope", "node")]),
        )
        .await
}

/// Returns the user code and the device code.
async fn start(relay: &Relay) -> [String; 2] {
    let reply: Value = apply(relay).await.body().parse().unwrap();
    ["user_code", "device_code"].map(|name| reply[name].as_str().unwrap().to_owned())
}

pub async fn answer(relay: &Relay, user_code: &str, more: Fields<'_>) -> Reply {
    let mut fields = std::collections::BTreeMap::from([
        ("user_code", user_code),
        ("user", "owner"),
        ("password", PASSWORD),
    ]);
    fields.extend(more.iter().copied());
    relay.post("/device", encode(&Vec::from_iter(fields))).await
}

/// A refusal is given as its `error` alone.
async fn poll(relay: &Relay, device_code: &str) -> Result<Grant, String> {
    let fields = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:device_code"),
        ("device_code", device_code),
    ];
    relay
        .token(&fields)
        .await
        .map_err(|refusal| refusal.split(':').next().unwrap().to_owned())
}

#[tokio::test]
async fn only_the_machine_that_asked_gets_the_sign_in_and_only_once() {
    let relay = Relay::start().await;
    let (_, secret) = enrol_owner(&relay).await;
    let [user_code, device_code] = start(&relay).await;
    assert_eq!(
        poll(&relay, &device_code).await.err().unwrap(),
        "authorization_pending"
    );
    assert_eq!(poll(&relay, &device_code).await.err().unwrap(), "slow_down");
    assert_eq!(
        answer(&relay, &user_code, &[("password", "a guess")])
            .await
            .status(),
        400
    );
    assert!(
        answer(&relay, &user_code, &[])
            .await
            .body()
            .contains("also needs the code")
    );
    relay.advance(POLL_INTERVAL * 15);
    assert_eq!(
        poll(&relay, &device_code).await.err().unwrap(),
        "authorization_pending"
    );

    let typed = format!(" {} ", user_code.to_lowercase().replace('-', " "));
    assert!(
        answer(&relay, &typed, &[("totp", &shown(&relay, &secret))])
            .await
            .body()
            .contains("Approved")
    );
    assert_eq!(
        answer(&relay, &user_code, &[("deny", "yes")])
            .await
            .status(),
        400
    );
    assert_eq!(
        poll(&relay, &format!("{user_code}.{}", "x".repeat(43)))
            .await
            .err()
            .unwrap(),
        "expired_token"
    );
    let grant = poll(&relay, &device_code).await.unwrap();
    assert_eq!(
        relay
            .authority
            .authenticate(&grant.access_token)
            .await
            .unwrap()
            .scope,
        Scope::Node
    );
    assert_eq!(
        poll(&relay, &device_code).await.err().unwrap(),
        "expired_token"
    );
}

#[tokio::test]
async fn a_code_that_is_refused_late_or_approved_by_somebody_since_disabled_gives_nothing() {
    let relay = Relay::start().await;
    let (refused, late, disabled) = (
        start(&relay).await,
        start(&relay).await,
        start(&relay).await,
    );
    answer(&relay, &refused[0], &[("deny", "yes"), ("password", "")]).await;
    assert_eq!(
        poll(&relay, &refused[1]).await.err().unwrap(),
        "access_denied"
    );

    relay
        .authority
        .add_person("owner", "ada", PASSWORD)
        .await
        .unwrap();
    assert_eq!(
        answer(&relay, &disabled[0], &[("user", "ada")])
            .await
            .status(),
        200
    );
    relay
        .authority
        .change_person("owner", "ada", Act::Disable(Empty {}))
        .await
        .unwrap();
    assert_eq!(
        poll(&relay, &disabled[1]).await.err().unwrap(),
        "invalid_grant"
    );

    relay.advance(WAITING_LIFETIME);
    assert_eq!(answer(&relay, &late[0], &[]).await.status(), 400);
    assert_eq!(poll(&relay, &late[1]).await.err().unwrap(), "expired_token");
}

#[tokio::test]
async fn codes_can_be_neither_guessed_nor_hoarded_and_stay_text() {
    let relay = Relay::start().await;
    let [user_code, _] = start(&relay).await;
    for _ in 0..FREE_GUESSES {
        let page = relay.get("/device?user_code=%22%3E%3Cb%3E%C3%A9").await;
        assert!(page.status() == 400 && !page.body().contains("<b>"));
    }
    assert_eq!(answer(&relay, &user_code, &[]).await.status(), 429);
    for _ in 1..FREE_STARTS {
        start(&relay).await;
    }
    assert_eq!(apply(&relay).await.status(), 429);
    relay.advance(GUESS_INTERVAL);
    assert!(
        relay
            .get(&format!("/device?user_code={user_code}"))
            .await
            .body()
            .contains("127.0.0.1")
    );
}
