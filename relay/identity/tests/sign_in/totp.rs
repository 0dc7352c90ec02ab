//! The second factor.

use std::time::Duration;

use aws_lc_rs::hmac;
use drover_identity::{
    Caller, Recovery,
    limits::{FREE_TOTP_GUESSES, TOTP_GUESS_INTERVAL},
};

use crate::relay::{PASSWORD, Relay};

const STEP: Duration = Duration::from_secs(30);

/// What an authenticator app shows now.
pub fn shown(relay: &Relay, secret: &str) -> String {
    let secret = data_encoding::BASE32_NOPAD
        .decode(secret.as_bytes())
        .unwrap();
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &secret);
    let tag = hmac::sign(&key, &(relay.now_ms() / 30_000).to_be_bytes())
        .as_ref()
        .to_vec();
    let word = u32::from_be_bytes(tag[usize::from(tag[19] % 16)..][..4].try_into().unwrap());
    format!("{:06}", word % (1 << 31) % 1_000_000)
}

pub async fn enrol_owner(relay: &Relay) -> (Caller, String) {
    let me = relay
        .authority
        .authenticate(&relay.authority.sign_in_owner().await.unwrap().access_token)
        .await
        .unwrap();
    let secret = relay.authority.enrol_totp(&me).await.unwrap().secret;
    assert_eq!(
        relay.submit(&[]).await.status(),
        303,
        "a key that is not confirmed is not asked for"
    );
    relay
        .authority
        .confirm_totp(&me, &shown(relay, &secret))
        .await
        .unwrap();
    (me, secret)
}

#[tokio::test]
async fn a_code_is_needed_and_works_once_even_when_sent_together() {
    let relay = Relay::start().await;
    let (me, secret) = enrol_owner(&relay).await;
    assert!(
        relay
            .submit(&[])
            .await
            .body()
            .contains("also needs the code")
    );
    assert!(
        relay
            .submit(&[("totp", &shown(&relay, &secret))])
            .await
            .body()
            .contains("has been used")
    );
    assert!(
        relay.authority.enrol_totp(&me).await.is_err(),
        "a sign-in alone replaces the key"
    );

    relay.advance(STEP);
    let code = shown(&relay, &secret);
    assert_eq!(
        relay
            .submit(&[("totp", &code), ("password", "a guess")])
            .await
            .status(),
        400
    );
    let fields = [("totp", code.as_str())];
    let (first, second) = tokio::join!(relay.submit(&fields), relay.submit(&fields));
    assert_eq!(
        [first, second]
            .iter()
            .filter(|reply| reply.status() == 303)
            .count(),
        1
    );

    assert!(relay.authority.remove_totp(&me, &code).await.is_err());
    relay.advance(STEP);
    relay
        .authority
        .remove_totp(&me, &shown(&relay, &secret))
        .await
        .unwrap();
    assert_eq!(relay.submit(&[]).await.status(), 303);
}

#[tokio::test]
async fn guessing_codes_is_slowed_and_recovery_removes_the_key() {
    let relay = Relay::start().await;
    let (_, secret) = enrol_owner(&relay).await;
    relay.advance(STEP);
    for _ in 0..FREE_TOTP_GUESSES {
        assert_eq!(relay.submit(&[("totp", "guess")]).await.status(), 400);
    }
    assert_eq!(
        relay
            .submit(&[("totp", &shown(&relay, &secret))])
            .await
            .status(),
        429
    );
    relay.advance(TOTP_GUESS_INTERVAL);
    assert_eq!(
        relay
            .submit(&[("totp", &shown(&relay, &secret))])
            .await
            .status(),
        303
    );

    relay
        .authority
        .recover_owner(&Recovery::new(PASSWORD).await.unwrap())
        .await
        .unwrap();
    assert_eq!(relay.submit(&[]).await.status(), 303);
    assert_eq!(relay.endings(), ["password_changed"]);
}

#[tokio::test]
async fn keys_that_the_first_format_stored_in_the_clear_are_sealed_and_still_work() {
    let mut relay = Relay::start().await;
    let (_, secret) = enrol_owner(&relay).await;
    let clear = data_encoding::BASE32_NOPAD
        .decode(secret.as_bytes())
        .unwrap();
    let stored = || drover_database::query_scalar::<Vec<u8>>("SELECT secret FROM totp_keys");
    let holds_key = |bytes: Vec<u8>| bytes.windows(clear.len()).any(|window| window == clear);
    assert!(!holds_key(
        stored().fetch_one(&relay.database).await.unwrap()
    ));

    let update = drover_database::query("UPDATE totp_keys SET secret = $1").bind(&clear[..]);
    update.execute(&relay.database).await.unwrap();
    for statement in [
        "UPDATE authority_secret SET secret = 'signing-secret'",
        r#"UPDATE sign_ins SET voucher = '{"refresh_token":"providers-token"}'"#,
    ] {
        drover_database::query(statement)
            .execute(&relay.database)
            .await
            .unwrap();
    }
    relay.restart().await;

    assert!(!holds_key(
        stored().fetch_one(&relay.database).await.unwrap()
    ));
    let texts = drover_database::query_scalar::<String>(
        "SELECT voucher || secret FROM sign_ins, authority_secret",
    );
    let texts = texts.fetch_one(&relay.database).await.unwrap();
    assert!(
        texts.contains(r#""renewable":true"#)
            && !texts.contains("providers-token")
            && !texts.contains("signing-")
    );
    for file in std::fs::read_dir(relay.dir.path()).unwrap().flatten() {
        assert!(
            !holds_key(std::fs::read(file.path()).unwrap()),
            "{file:?} still has the key"
        );
    }
    relay.advance(STEP);
    assert_eq!(
        relay
            .submit(&[("totp", &shown(&relay, &secret))])
            .await
            .status(),
        303
    );
}
