//! The sign-in page, and the codes that it gives.

use std::time::Duration;

use drover_identity::{
    Event, Scope,
    limits::{CODE_LIFETIME, MAX_FORM_BYTES, MAX_STATE_BYTES},
};
use serde_json::Value;

use crate::relay::{
    REDIRECT, Relay, VERIFIER, assert_invalid_grant, encode, location, redirected, request,
};

#[tokio::test]
async fn a_password_buys_a_code_and_the_code_a_sign_in() {
    let relay = Relay::start().await;
    for (redirect, asked, scope) in [
        (REDIRECT, "operator", Scope::Operator),
        ("http://[::1]:9/callback", "node", Scope::Node),
    ] {
        let reply = relay
            .submit(&[
                ("redirect_uri", redirect),
                ("scope", asked),
                ("user", " Owner "),
            ])
            .await;
        assert!(location(&reply).as_str().starts_with(redirect));
        assert_eq!(redirected(&reply, "state"), "the state");
        let grant = relay
            .redeem(&redirected(&reply, "code"), VERIFIER, redirect)
            .await
            .unwrap();
        let caller = relay
            .authority
            .authenticate(&grant.access_token)
            .await
            .unwrap();
        assert_eq!((caller.name.as_str(), caller.scope), ("owner", scope));
    }
    let who = |event| {
        if let Event::SignedIn { person, how, .. } = event {
            Some([person, how])
        } else {
            None
        }
    };
    assert_eq!(
        relay
            .events()
            .into_iter()
            .filter_map(who)
            .collect::<Vec<_>>(),
        [["owner", "a password"]; 2]
    );
}

#[tokio::test]
async fn a_wrong_verifier_or_redirect_address_burns_the_code() {
    let relay = Relay::start().await;
    let wrong = VERIFIER.replace('d', "e");
    for (verifier, redirect, cause) in [
        (wrong.as_str(), REDIRECT, "verifier"),
        ("", REDIRECT, "verifier"),
        (VERIFIER, "http://127.0.0.1:9/callback", "redirect"),
    ] {
        let code = relay.code(&[]).await;
        assert_invalid_grant(relay.redeem(&code, verifier, redirect).await, cause);
        assert_invalid_grant(
            relay.redeem(&code, VERIFIER, REDIRECT).await,
            "used already",
        );
    }
    assert_eq!(relay.events(), []);
}

#[tokio::test]
async fn a_replayed_code_ends_what_it_issued() {
    let relay = Relay::start().await;
    let code = relay.code(&[]).await;
    let grant = relay.redeem(&code, VERIFIER, REDIRECT).await.unwrap();
    assert_invalid_grant(
        relay.redeem(&code, VERIFIER, REDIRECT).await,
        "used already",
    );
    assert!(!relay.accepts(&grant.access_token).await);
    assert_invalid_grant(relay.refresh(&grant.refresh_token).await, "used twice");
    assert_eq!(relay.endings(), ["code_replayed"]);
}

#[tokio::test]
async fn a_code_expires() {
    let relay = Relay::start().await;
    let (early, late) = (relay.code(&[]).await, relay.code(&[]).await);
    relay.advance(CODE_LIFETIME - Duration::from_millis(1));
    relay.authority.prune().await.unwrap();
    assert!(relay.redeem(&early, VERIFIER, REDIRECT).await.is_ok());
    relay.advance(Duration::from_millis(1));
    assert_invalid_grant(relay.redeem(&late, VERIFIER, REDIRECT).await, "expired");
}

#[tokio::test]
async fn nothing_is_redirected_for_another_address_or_client() {
    let relay = Relay::start().await;
    let addresses = [
        "",
        "https://site.example/callback",
        "http://localhost:9/callback",
        "http://127.0.0.1.site.example:9/callback",
        "http://127.0.0.1:9@site.example/callback",
        "http://127.0.0.1:9/other/callback",
        "http://127.0.0.1:9/callback?next=x",
        "http://127.0.0.1:9/callback#x",
        "http://127.0.0.1:9/callback\r\nx: y",
        "http://127.0.0.1:+9/callback",
        "http://127.0.0.1:0/callback",
        "http://127.0.0.1:65536/callback",
    ];
    let long = "s".repeat(MAX_STATE_BYTES + 1);
    let others = [("client_id", "other"), ("state", long.as_str())];
    for change in addresses
        .map(|address| ("redirect_uri", address))
        .into_iter()
        .chain(others)
    {
        for reply in [
            relay
                .get(&format!("/oauth/authorize?{}", request(&[change])))
                .await,
            relay.submit(&[change]).await,
        ] {
            assert_eq!(reply.status(), 400, "{change:?}");
            assert!(
                !reply.headers().contains_key("location") && !reply.body().contains("<form"),
                "{change:?}"
            );
        }
    }
}

#[tokio::test]
async fn only_the_code_flow_with_s256_is_served() {
    let relay = Relay::start().await;
    for (change, error) in [
        (("response_type", "token"), "unsupported_response_type"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("code_challenge_method", ""), "invalid_request"),
        (("code_challenge", "short"), "invalid_request"),
        (("scope", "everything"), "invalid_scope"),
    ] {
        assert_eq!(
            redirected(
                &relay
                    .get(&format!("/oauth/authorize?{}", request(&[change])))
                    .await,
                "error"
            ),
            error
        );
        assert_eq!(relay.submit(&[change]).await.status(), 400);
    }
    assert!(
        relay
            .token(&[("grant_type", "password")])
            .await
            .err()
            .unwrap()
            .starts_with("unsupported_grant_type")
    );
}

#[tokio::test]
async fn markup_in_parameters_stays_text() {
    let relay = Relay::start().await;
    let markup = r#""><script>alert('x')</script>"#;
    let shown = relay
        .get(&format!(
            "/oauth/authorize?{}",
            request(&[("state", markup)])
        ))
        .await;
    for page in [shown, relay.submit(&[("user", markup)]).await] {
        assert!(
            page.body().contains("&quot;&gt;&lt;script&gt;") && !page.body().contains("<script")
        );
        let policy = page.headers()["content-security-policy"].to_str().unwrap();
        assert!(
            policy.starts_with("default-src 'none'") && policy.ends_with("frame-ancestors 'none'")
        );
    }
}

#[tokio::test]
async fn oversized_and_ambiguous_forms_are_refused() {
    let relay = Relay::start().await;
    for path in ["/oauth/authorize", "/oauth/token", "/oauth/revoke"] {
        assert_eq!(
            relay
                .post(path, encode(&[("token", &"a".repeat(MAX_FORM_BYTES))]))
                .await
                .status(),
            413
        );
        let twice = relay
            .post(path, format!("{}&client_id=drover", request(&[])))
            .await;
        assert!(twice.status() == 400 && twice.body().contains("each parameter once"));
    }
}

#[tokio::test]
async fn the_metadata_names_the_relay_as_it_was_dialled() {
    let relay = Relay::start().await;
    let metadata: Value = serde_json::from_str(
        relay
            .get("/.well-known/oauth-authorization-server")
            .await
            .body(),
    )
    .unwrap();
    assert_eq!(metadata["issuer"], relay.dialer.url.to_string());
    assert_eq!(
        metadata["token_endpoint"],
        format!("{}/oauth/token", relay.dialer.url)
    );
}
