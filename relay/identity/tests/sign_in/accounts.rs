//! What the relay keeps and vouches for between a person's own machines.

use drover_identity::{Caller, limits::MAX_BOOKMARKS_BYTES};
use drover_proto::{
    ErrorCode,
    limits::TICKET_LIFETIME,
    v1::{AccountPairing, Bookmarks},
};

use crate::relay::{PASSWORD, REDIRECT, Relay, VERIFIER};

async fn sign_in(relay: &Relay, user: &str) -> (Caller, String) {
    let token = relay
        .redeem(&relay.code(&[("user", user)]).await, VERIFIER, REDIRECT)
        .await
        .unwrap()
        .access_token;
    (relay.authority.authenticate(&token).await.unwrap(), token)
}

#[tokio::test]
async fn of_two_writes_from_one_version_only_one_is_stored() {
    let relay = Relay::start().await;
    relay
        .authority
        .add_person("owner", "ada", PASSWORD)
        .await
        .unwrap();
    let ((me, _), (ada, _)) = (sign_in(&relay, "owner").await, sign_in(&relay, "ada").await);
    for round in ["[1]", "[2]"] {
        let next = Bookmarks {
            list: round.to_owned(),
            ..relay.authority.bookmarks(&me).await.unwrap()
        };
        let (first, second) = tokio::join!(
            relay.authority.replace_bookmarks(&me, &next),
            relay.authority.replace_bookmarks(&me, &next)
        );
        assert!(first.is_ok() != second.is_ok() && first.and(second).unwrap_err().code == "stale");
    }
    for list in [
        "{}".to_owned(),
        format!("[\"{}\"]", "a".repeat(MAX_BOOKMARKS_BYTES)),
    ] {
        let next = Bookmarks {
            list,
            ..relay.authority.bookmarks(&me).await.unwrap()
        };
        assert_eq!(
            relay
                .authority
                .replace_bookmarks(&me, &next)
                .await
                .unwrap_err()
                .code(),
            ErrorCode::Invalid
        );
    }
    assert_eq!(relay.authority.bookmarks(&me).await.unwrap().list, "[2]");
    assert_eq!(relay.authority.bookmarks(&ada).await.unwrap().list, "[]");
}

#[tokio::test]
async fn a_pairing_ticket_fits_one_challenge_client_and_person_and_is_no_other_token() {
    let relay = Relay::start().await;
    relay
        .authority
        .add_person("owner", "ada", PASSWORD)
        .await
        .unwrap();
    let ((laptop, access_token), (device, _), (other, _)) = (
        sign_in(&relay, "owner").await,
        sign_in(&relay, "owner").await,
        sign_in(&relay, "ada").await,
    );
    let mut pairing = AccountPairing {
        challenge: "c".repeat(43),
        client_id: "laptop".into(),
        ticket: String::new(),
    };
    pairing.ticket = relay
        .authority
        .issue_pairing_ticket(&laptop, &pairing)
        .await
        .unwrap();
    let holds = async |asker, pairing| {
        relay
            .authority
            .check_pairing_ticket(asker, &pairing)
            .await
            .unwrap()
            .remaining_ms
            > 0
    };
    assert!(holds(&device, pairing.clone()).await && !holds(&other, pairing.clone()).await);
    for wrong in [
        AccountPairing {
            challenge: "d".repeat(43),
            ..pairing.clone()
        },
        AccountPairing {
            client_id: "other".into(),
            ..pairing.clone()
        },
        AccountPairing {
            ticket: access_token,
            ..pairing.clone()
        },
        AccountPairing {
            ticket: relay.authority.issue_ticket(&laptop, &[7; 32]).unwrap(),
            ..pairing.clone()
        },
    ] {
        assert!(!holds(&device, wrong).await);
    }
    assert!(
        !relay.accepts(&pairing.ticket).await
            && relay
                .authority
                .check_ticket(&pairing.ticket, &[7; 32])
                .await
                .is_err()
    );
    relay.advance(TICKET_LIFETIME);
    assert!(!holds(&device, pairing).await);
}
