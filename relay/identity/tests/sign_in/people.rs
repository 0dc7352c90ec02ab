//! What admins do to people, and what the rest of the relay hears of it.

use drover_identity::{Event, Grant};
use drover_proto::{
    ErrorCode,
    v1::{Empty, change_person_request::Act},
};

use crate::relay::{PASSWORD, REDIRECT, Relay, VERIFIER};

async fn sign_in(relay: &Relay, user: &str, scope: &str) -> Grant {
    relay
        .redeem(
            &relay.code(&[("user", user), ("scope", scope)]).await,
            VERIFIER,
            REDIRECT,
        )
        .await
        .unwrap()
}

#[tokio::test]
async fn disabling_ends_every_sign_in_and_code_and_enabling_revives_none() {
    let relay = Relay::start().await;
    relay
        .authority
        .add_person("owner", " Ada ", PASSWORD)
        .await
        .unwrap();
    let (laptop, node) = (
        sign_in(&relay, "ADA", "operator").await,
        sign_in(&relay, "ada", "node").await,
    );
    let pending = relay.code(&[("user", "ada")]).await;

    relay
        .authority
        .change_person("owner", "Ada", Act::Disable(Empty {}))
        .await
        .unwrap();
    assert_eq!(relay.endings(), ["disabled"; 2]);
    assert!(
        relay
            .submit(&[("user", "ada")])
            .await
            .body()
            .contains("has been disabled")
    );
    assert!(
        !relay
            .submit(&[("user", "ada"), ("password", "a guess")])
            .await
            .body()
            .contains("disabled")
    );

    relay
        .authority
        .change_person("owner", "ada", Act::Enable(Empty {}))
        .await
        .unwrap();
    assert!(
        !relay.accepts(&laptop.access_token).await
            && relay.refresh(&node.refresh_token).await.is_err()
    );
    assert!(relay.redeem(&pending, VERIFIER, REDIRECT).await.is_err());
    sign_in(&relay, "ada", "operator").await;
    let active = |event| {
        if let Event::PersonChanged(person) = event {
            Some(person.active)
        } else {
            None
        }
    };
    assert_eq!(
        relay
            .events()
            .into_iter()
            .filter_map(active)
            .collect::<Vec<_>>(),
        [true, false, true]
    );
}

#[tokio::test]
async fn a_name_is_free_after_its_person_is_removed_but_the_id_is_not() {
    let relay = Relay::start().await;
    let first = relay
        .authority
        .add_person("owner", "ada", PASSWORD)
        .await
        .unwrap();
    for name in ["ADA", "owner", "relay", "a b", "", &first.id] {
        assert_eq!(
            relay
                .authority
                .add_person("owner", name, PASSWORD)
                .await
                .unwrap_err()
                .code(),
            ErrorCode::Invalid
        );
    }
    let grant = sign_in(&relay, "ada", "operator").await;
    relay
        .authority
        .change_person("owner", &first.id, Act::Remove(Empty {}))
        .await
        .unwrap();
    assert!(
        matches!(relay.events().pop(), Some(Event::PersonRemoved(person)) if person.id == first.id)
    );
    assert_eq!(
        relay
            .submit(&[("user", &format!("~{}", first.id)), ("password", "")])
            .await
            .status(),
        400
    );

    assert_ne!(
        relay
            .authority
            .add_person("owner", "ada", PASSWORD)
            .await
            .unwrap()
            .id,
        first.id
    );
    assert!(
        relay
            .authority
            .authenticate(&grant.access_token)
            .await
            .unwrap_err()
            .message
            .contains("removed")
    );
    let revived = relay
        .authority
        .change_person("owner", &first.id, Act::Enable(Empty {}))
        .await;
    assert_eq!(revived.unwrap_err().code(), ErrorCode::NoMatch);
    assert_eq!(relay.authority.people().await.unwrap().len(), 2);
}

#[tokio::test]
async fn no_admin_can_remove_disable_or_take_over_the_owner() {
    let relay = Relay::start().await;
    let takeover = Act::ResetPassword("known to the admin".into());
    for act in [
        Act::Remove(Empty {}),
        Act::Disable(Empty {}),
        Act::ResetTotp(Empty {}),
        takeover,
    ] {
        assert!(
            relay
                .authority
                .change_person("ada", "Owner", act)
                .await
                .unwrap_err()
                .message
                .contains("recover-owner")
        );
    }
    assert_eq!(relay.events(), []);
    sign_in(&relay, "owner", "operator").await;
}
