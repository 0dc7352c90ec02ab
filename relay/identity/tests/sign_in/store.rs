//! The client's store, refreshing against the real authority.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use drover_client::sign_in::{Store, logout};
use drover_host::private_file;
use drover_identity::limits::{ACCESS_TOKEN_LIFETIME, REPEAT_WINDOW};
use drover_proto::{ErrorCode, v1::Problem};
use tokio::task::JoinSet;

use crate::relay::Relay;

const EXPIRED: Duration = Duration::ZERO;

pub fn home(relay: &Relay) -> PathBuf {
    relay.dir.path().join("home")
}

pub async fn token(relay: &Relay, store: &Store) -> Result<String, Problem> {
    store
        .access_token(&store.current()?, &relay.connection)
        .await
}

async fn signed_in(relay: &Relay, expires_in: Duration) -> Store {
    let (store, grant) = (
        Store::new(&home(relay)),
        relay.authority.sign_in_owner().await.unwrap(),
    );
    let (url, trust) = (relay.dialer.url.clone(), relay.dialer.trust.clone());
    store
        .adopt(
            url,
            trust,
            grant.access_token,
            grant.refresh_token,
            expires_in,
        )
        .await
        .unwrap();
    store
}

/// A store that cannot be written while the flag is set, as it is at first.
async fn on_a_full_disk(relay: &Relay) -> (Store, Arc<AtomicBool>) {
    let full = Arc::new(AtomicBool::new(true));
    let is_full = full.clone();
    let store = signed_in(relay, EXPIRED)
        .await
        .with_writer(move |path, bytes| {
            if is_full.load(SeqCst) {
                Err(io::ErrorKind::StorageFull.into())
            } else {
                private_file::write(path, bytes)
            }
        });
    (store, full)
}

#[tokio::test]
async fn eight_at_once_share_one_refresh() {
    let relay = Relay::start().await;
    let stale = signed_in(&relay, EXPIRED).await.current().unwrap();
    // Stores that are not clones share only the files, as processes do.
    let commands = (0..8).map(|_| {
        let (store, stale, connection) = (
            Store::new(&home(&relay)),
            stale.clone(),
            relay.connection.clone(),
        );
        async move { store.access_token(&stale, &connection).await.unwrap() }
    });
    let tokens = BTreeSet::from_iter(JoinSet::from_iter(commands).join_all().await);
    assert_eq!((tokens.len(), relay.token_requests()), (1, 1));
    assert!(relay.accepts(tokens.first().unwrap()).await);
}

#[tokio::test]
async fn a_fresh_token_needs_neither_disk_nor_relay() {
    let relay = Relay::start().await;
    let store = signed_in(&relay, ACCESS_TOKEN_LIFETIME).await;
    let sign_in = store.current().unwrap();
    fs::remove_dir_all(home(&relay)).unwrap();
    assert!(
        relay
            .accepts(
                &store
                    .access_token(&sign_in, &relay.connection)
                    .await
                    .unwrap()
            )
            .await
    );
    assert!(relay.token_requests() == 0 && !home(&relay).exists());
}

#[tokio::test]
async fn a_rejected_token_is_replaced_once() {
    let relay = Relay::start().await;
    let store = signed_in(&relay, ACCESS_TOKEN_LIFETIME).await;
    relay.advance(ACCESS_TOKEN_LIFETIME);
    let rejected = token(&relay, &store).await.unwrap();
    assert!(!relay.accepts(&rejected).await);
    for store in [store, Store::new(&home(&relay))] {
        assert!(
            relay
                .accepts(
                    &store
                        .replace_rejected(&relay.dialer.url, &rejected, &relay.connection)
                        .await
                        .unwrap()
                )
                .await
        );
    }
    assert_eq!(relay.token_requests(), 1);
}

#[tokio::test]
async fn a_broken_connection_or_database_keeps_the_sign_in() {
    let relay = Relay::start().await;
    let store = signed_in(&relay, EXPIRED).await;
    let closed = relay.dialer.connect().await.unwrap();
    closed.close().await;
    assert_eq!(
        store
            .access_token(&store.current().unwrap(), &closed)
            .await
            .unwrap_err()
            .code(),
        ErrorCode::Unreachable
    );

    drover_database::query("ALTER TABLE sign_ins RENAME TO away")
        .execute(&relay.database)
        .await
        .unwrap();
    assert_eq!(
        token(&relay, &store).await.unwrap_err().code(),
        ErrorCode::Unreachable
    );
    drover_database::query("ALTER TABLE away RENAME TO sign_ins")
        .execute(&relay.database)
        .await
        .unwrap();
    assert!(relay.accepts(&token(&relay, &store).await.unwrap()).await);
}

#[tokio::test]
async fn a_client_that_lost_a_refresh_for_too_long_is_told_to_sign_in_again() {
    let relay = Relay::start().await;
    let store = signed_in(&relay, EXPIRED).await;
    let file = home(&relay).join("sign-ins.json");
    let before = fs::read(&file).unwrap();
    token(&relay, &store).await.unwrap();
    fs::write(&file, before).unwrap();
    relay.advance(REPEAT_WINDOW * 2);

    let problem = token(&relay, &store).await.unwrap_err();
    assert!(
        problem.code() == ErrorCode::NotSignedIn && problem.message.contains("sign in again"),
        "{problem}"
    );
    assert!(
        store
            .current()
            .unwrap_err()
            .message
            .contains(&format!("`drover login {}`", relay.dialer.url))
    );
}

#[tokio::test]
async fn a_full_disk_does_not_burn_the_refresh_token() {
    let relay = Relay::start().await;
    let (store, full) = on_a_full_disk(&relay).await;
    let mut newest = token(&relay, &store).await.unwrap();
    for _ in 0..2 {
        relay.advance(ACCESS_TOKEN_LIFETIME);
        newest = store
            .clone()
            .replace_rejected(&relay.dialer.url, &newest, &relay.connection)
            .await
            .unwrap();
    }
    full.store(false, SeqCst);
    assert_eq!(token(&relay, &store).await.unwrap(), newest);
    assert_eq!(
        token(&relay, &Store::new(&home(&relay))).await.unwrap(),
        newest
    );
    assert!(relay.accepts(&newest).await);
    assert_eq!(relay.token_requests(), 3);
}

#[tokio::test]
async fn tokens_kept_in_memory_yield_to_a_later_login() {
    let relay = Relay::start().await;
    let (store, full) = on_a_full_disk(&relay).await;
    token(&relay, &store).await.unwrap();
    full.store(false, SeqCst);
    let later = token(&relay, &signed_in(&relay, ACCESS_TOKEN_LIFETIME).await)
        .await
        .unwrap();
    assert_eq!(token(&relay, &store).await.unwrap(), later);
}

#[tokio::test]
async fn logout_ends_the_sign_in_and_remembers_the_relay() {
    let relay = Relay::start().await;
    let store = signed_in(&relay, ACCESS_TOKEN_LIFETIME).await;
    let access_token = token(&relay, &store).await.unwrap();
    assert_eq!(
        logout(&store).await.unwrap(),
        Some(relay.dialer.url.clone())
    );
    assert!(!relay.accepts(&access_token).await);
    assert_eq!(store.current().unwrap_err().code(), ErrorCode::NotSignedIn);
    assert_eq!(store.last_relay().unwrap(), Some(relay.dialer.url.clone()));
    assert_eq!(logout(&store).await.unwrap(), None);
}

#[tokio::test]
async fn logout_forgets_the_tokens_even_if_the_relay_is_down() {
    let mut relay = Relay::start().await;
    let store = signed_in(&relay, ACCESS_TOKEN_LIFETIME).await;
    relay.stop().await;
    let problem = logout(&store).await.unwrap_err();
    assert!(
        problem.code() == ErrorCode::Unreachable
            && problem.message.contains("signed out on this machine"),
        "{problem}"
    );
    assert!(
        !fs::read_to_string(home(&relay).join("sign-ins.json"))
            .unwrap()
            .contains("refresh_token")
    );
}

#[tokio::test]
async fn a_relay_that_moved_port_leaves_no_entry_behind() {
    let relay = Relay::start().await;
    let store = signed_in(&relay, EXPIRED).await;
    let adopt = async |url: &str, trust| {
        store
            .adopt(url.parse().unwrap(), trust, "a".into(), "r".into(), EXPIRED)
            .await
    };
    adopt("one.example", Default::default()).await.unwrap();
    adopt("two.example", Default::default()).await.unwrap();
    adopt("moved.example", relay.dialer.trust.clone())
        .await
        .unwrap();
    assert!(store.get(&relay.dialer.url).unwrap().is_none());
    assert!(
        store
            .get(&"one.example".parse().unwrap())
            .unwrap()
            .is_some()
    );
    assert_eq!(store.current().unwrap().url.host(), "moved.example");
}

#[tokio::test]
async fn the_files_are_the_owners_alone() {
    let relay = Relay::start().await;
    token(&relay, &signed_in(&relay, EXPIRED).await)
        .await
        .unwrap();
    let mode = |name| {
        fs::metadata(home(&relay).join(name))
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    assert_eq!(
        [".", "sign-ins.json", "sign-ins.lock"].map(mode),
        [0o700, 0o600, 0o600]
    );
}

#[tokio::test]
async fn a_newer_or_damaged_file_is_refused_untouched() {
    let home = tempfile::tempdir().unwrap();
    let (store, file) = (Store::new(home.path()), home.path().join("sign-ins.json"));
    for (text, advice) in [
        (r#"{"version": 2, "relays": 7}"#, "newer Drover"),
        (r#"{"version": 1, "rel"#, "delete it"),
    ] {
        fs::write(&file, text).unwrap();
        assert!(store.current().unwrap_err().message.contains(advice));
        let adopted = store.adopt(
            "relay.example".parse().unwrap(),
            Default::default(),
            "a".into(),
            "r".into(),
            EXPIRED,
        );
        assert!(adopted.await.unwrap_err().message.contains(advice));
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
}
