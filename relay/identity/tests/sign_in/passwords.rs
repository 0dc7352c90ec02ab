//! Wrong passwords, guessing, and changing a password.

use drover_identity::{
    Event,
    limits::{FREE_GUESSES, GUESS_INTERVAL, MAX_PASSWORD_CHARS},
};
use drover_proto::ErrorCode;

use crate::relay::{PASSWORD, REDIRECT, Relay, VERIFIER, assert_invalid_grant};

#[tokio::test]
async fn an_unknown_name_reads_like_a_wrong_password() {
    let relay = Relay::start().await;
    let wrong = relay.submit(&[("password", "not the password")]).await;
    let unknown = relay.submit(&[("user", "other")]).await;
    assert!(wrong.status() == 400 && wrong.body().contains("the password is wrong"));
    assert_eq!(
        (wrong.status(), wrong.headers()),
        (unknown.status(), unknown.headers())
    );
    assert_eq!(
        &wrong.body().replace(r#"value="owner""#, r#"value="other""#),
        unknown.body()
    );
    let refused = |name: &str| Event::SignInRefused {
        name: name.into(),
        why: "wrong name or password",
        from: "127.0.0.1".parse().ok(),
    };
    assert_eq!(relay.events(), ["owner", "other"].map(refused));
}

#[tokio::test]
async fn guessing_is_slowed_but_the_owner_gets_back_in() {
    let relay = Relay::start().await;
    for _ in 0..FREE_GUESSES {
        assert_eq!(relay.submit(&[("password", "a guess")]).await.status(), 400);
    }
    let refused = relay.submit(&[]).await;
    assert!(refused.status() == 429 && refused.body().contains("try again in 30s"));
    relay.advance(GUESS_INTERVAL);
    for _ in 0..2 {
        assert_eq!(
            relay.submit(&[]).await.status(),
            303,
            "a right password is not counted"
        );
    }
}

fn change_to(password: &str) -> drover_proto::v1::SetPasswordRequest {
    drover_proto::v1::SetPasswordRequest {
        password: password.into(),
        current: PASSWORD.into(),
        totp: String::new(),
    }
}

#[tokio::test]
async fn a_new_password_ends_other_operators_and_spares_nodes() {
    let relay = Relay::start().await;
    let (mine, other) = (
        relay.authority.sign_in_owner().await.unwrap(),
        relay.authority.sign_in_owner().await.unwrap(),
    );
    let node = relay
        .redeem(&relay.code(&[("scope", "node")]).await, VERIFIER, REDIRECT)
        .await
        .unwrap();
    let pending = relay.code(&[]).await;

    let as_node = relay
        .authority
        .authenticate(&node.access_token)
        .await
        .unwrap();
    assert_eq!(
        relay
            .authority
            .set_password(&as_node, &change_to("a new password"), None)
            .await
            .unwrap_err()
            .code(),
        ErrorCode::NotAllowed
    );
    let me = relay
        .authority
        .authenticate(&mine.access_token)
        .await
        .unwrap();
    relay
        .authority
        .set_password(&me, &change_to("a new password"), None)
        .await
        .unwrap();

    assert!(relay.accepts(&mine.access_token).await && relay.accepts(&node.access_token).await);
    assert!(
        relay
            .authority
            .authenticate(&other.access_token)
            .await
            .unwrap_err()
            .message
            .contains("change of password")
    );
    assert_invalid_grant(relay.redeem(&pending, VERIFIER, REDIRECT).await, "code");
    assert_eq!(relay.submit(&[]).await.status(), 400);
    assert_eq!(
        relay
            .submit(&[("password", "a new password")])
            .await
            .status(),
        303
    );
    assert_eq!(relay.endings(), ["password_changed"]);
}

#[tokio::test]
async fn unusable_passwords_and_a_second_owner_change_nothing() {
    let relay = Relay::start().await;
    let grant = relay.authority.sign_in_owner().await.unwrap();
    let me = relay
        .authority
        .authenticate(&grant.access_token)
        .await
        .unwrap();
    for password in [
        "",
        "ééééééé",
        "a password\n",
        &"a".repeat(MAX_PASSWORD_CHARS + 1),
    ] {
        assert_eq!(
            relay
                .authority
                .set_password(&me, &change_to(password), None)
                .await
                .unwrap_err()
                .code(),
            ErrorCode::Invalid
        );
    }
    assert_eq!(
        relay
            .authority
            .create_owner("another password")
            .await
            .unwrap_err()
            .code(),
        ErrorCode::Invalid
    );
    assert_eq!(relay.submit(&[]).await.status(), 303);
}

#[tokio::test]
async fn the_database_holds_no_password_code_or_refresh_token() {
    let relay = Relay::start().await;
    let code = relay.code(&[]).await;
    let first = relay
        .redeem(&code, VERIFIER, REDIRECT)
        .await
        .unwrap()
        .refresh_token;
    let second = relay.refresh(&first).await.unwrap().refresh_token;
    let files = std::fs::read_dir(relay.dir.path())
        .unwrap()
        .flat_map(|file| std::fs::read(file.unwrap().path()).unwrap());
    let stored = String::from_utf8_lossy(&files.collect::<Vec<_>>()).into_owned();
    assert!(stored.contains("$argon2id$"));
    for secret in first
        .split('.')
        .chain(second.split('.'))
        .chain([PASSWORD, &code])
    {
        assert!(!stored.contains(secret));
    }
}
