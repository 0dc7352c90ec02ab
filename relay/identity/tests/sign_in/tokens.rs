//! Access tokens and tickets: expired, forged and revoked.

use std::time::Duration;

use data_encoding::BASE64URL_NOPAD;
use drover_identity::limits::ACCESS_TOKEN_LIFETIME;
use drover_proto::{ErrorCode, limits::TICKET_LIFETIME};
use jsonwebtoken::{EncodingKey, Header};
use serde_json::Value;

use crate::relay::{Relay, assert_invalid_grant, encode};

const NODE_KEY: &[u8] = &[7; 32];
const MOMENT: Duration = Duration::from_millis(1);

async fn access_token_and_ticket(relay: &Relay) -> (String, String) {
    let token = relay.authority.sign_in_owner().await.unwrap().access_token;
    let caller = relay.authority.authenticate(&token).await.unwrap();
    (
        token,
        relay.authority.issue_ticket(&caller, NODE_KEY).unwrap(),
    )
}

fn forgeries(token: &str) -> Vec<String> {
    let [header, body, signature] = token.split('.').collect::<Vec<_>>()[..] else {
        panic!("not a JWT")
    };
    let mut claims: Value =
        serde_json::from_slice(&BASE64URL_NOPAD.decode(body.as_bytes()).unwrap()).unwrap();
    let other_key = jsonwebtoken::encode(
        &Header::default(),
        &claims,
        &EncodingKey::from_secret(&[1; 32]).unwrap(),
    );
    let no_algorithm = BASE64URL_NOPAD.encode(br#"{"typ":"JWT","alg":"none"}"#);
    claims["exp"] = u32::MAX.into();
    let prolonged = BASE64URL_NOPAD.encode(claims.to_string().as_bytes());
    vec![
        other_key.unwrap(),
        format!("{no_algorithm}.{body}."),
        format!("{header}.{body}."),
        format!("{header}.{prolonged}.{signature}"),
        String::new(),
    ]
}

#[tokio::test]
async fn they_expire_by_the_relays_clock_with_no_leeway() {
    let relay = Relay::start().await;
    let (token, ticket) = access_token_and_ticket(&relay).await;
    assert_eq!(
        relay
            .authority
            .check_ticket(&ticket, NODE_KEY)
            .await
            .unwrap()
            .remaining,
        TICKET_LIFETIME
    );
    relay.advance(TICKET_LIFETIME - MOMENT);
    assert_eq!(
        relay
            .authority
            .check_ticket(&ticket, NODE_KEY)
            .await
            .unwrap()
            .remaining,
        MOMENT
    );
    relay.advance(MOMENT);
    assert!(
        relay
            .authority
            .check_ticket(&ticket, NODE_KEY)
            .await
            .unwrap_err()
            .message
            .contains("expired")
    );

    relay.advance(ACCESS_TOKEN_LIFETIME - TICKET_LIFETIME - MOMENT);
    assert!(relay.accepts(&token).await);
    relay.advance(MOMENT);
    assert!(
        relay
            .authority
            .authenticate(&token)
            .await
            .unwrap_err()
            .message
            .contains("expired")
    );
}

#[tokio::test]
async fn forgeries_and_the_other_class_are_refused() {
    let relay = Relay::start().await;
    let (token, ticket) = access_token_and_ticket(&relay).await;
    for forged in forgeries(&token).iter().chain([&ticket]) {
        assert_eq!(
            relay
                .authority
                .authenticate(forged)
                .await
                .unwrap_err()
                .code(),
            ErrorCode::NotSignedIn
        );
    }
    for forged in forgeries(&ticket).iter().chain([&token]) {
        assert_eq!(
            relay
                .authority
                .check_ticket(forged, NODE_KEY)
                .await
                .unwrap_err()
                .code(),
            ErrorCode::NotSignedIn
        );
    }
    assert_invalid_grant(relay.refresh(&token).await, "another relay");
}

#[tokio::test]
async fn they_outlive_a_restart_but_fit_no_other_relay_or_node() {
    let mut relay = Relay::start().await;
    let (token, ticket) = access_token_and_ticket(&relay).await;
    relay.restart().await;
    assert!(
        relay.accepts(&token).await
            && relay
                .authority
                .check_ticket(&ticket, NODE_KEY)
                .await
                .is_ok()
    );
    assert!(
        relay
            .authority
            .check_ticket(&ticket, &[8; 32])
            .await
            .is_err()
    );

    let same_key_other_relay = relay.reopen_as("r_ba9876543210").await;
    assert!(same_key_other_relay.authenticate(&token).await.is_err());
    assert!(
        same_key_other_relay
            .check_ticket(&ticket, NODE_KEY)
            .await
            .is_err()
    );
}

#[tokio::test]
async fn they_end_with_their_sign_in_and_no_other() {
    let relay = Relay::start().await;
    let (token, ticket) = access_token_and_ticket(&relay).await;
    let (bystander, bystanders_ticket) = access_token_and_ticket(&relay).await;
    for revoked in ["not a token", &bystanders_ticket, &token, &token] {
        assert_eq!(
            relay
                .post(
                    "/oauth/revoke",
                    encode(&[("client_id", "drover"), ("token", revoked)])
                )
                .await
                .status(),
            200
        );
    }
    assert!(!relay.accepts(&token).await && relay.accepts(&bystander).await);
    assert!(
        relay
            .authority
            .check_ticket(&ticket, NODE_KEY)
            .await
            .unwrap_err()
            .message
            .contains("logout")
    );
    assert_eq!(relay.endings(), ["logout"]);
}
