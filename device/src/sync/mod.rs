//! Keeps the bookmarks of a signed-in device the same as its person's.

mod merge;

use std::{collections::BTreeSet, convert::Infallible, future::pending};

use drover_client::sign_in::Account;
use drover_proto::{
    ErrorCode,
    v1::{Bookmarks, Problem},
};
use drover_runtime::NodeHandle;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    browser::{SavedPage, SyncBase, UserData},
    limits::{MAX_SYNC_TRIES, SYNC_EVERY, SYNC_RETRY},
};

pub async fn run(user_data: &UserData, mut node: NodeHandle) -> Infallible {
    if !node.status().personal {
        return pending().await;
    }
    let mut wanted = user_data.sync.subscribe();
    loop {
        let number = *wanted.borrow_and_update();
        // A link proves that whoever is signed in is the device's owner.
        let is_linked = node.status().transport.is_some();
        let failure = match node.account().filter(|_| is_linked) {
            Some(account) => sync(user_data, &account)
                .await
                .err()
                .map(|problem| problem.message),
            None => Some("the device is not linked to its relay".to_owned()),
        };
        let earlier = user_data.sync.answer(number, failure.clone());
        if let Some(why) = failure.as_ref().filter(|_| is_linked && failure != earlier) {
            tracing::warn!(
                "the bookmarks are not synced: {}",
                drover_proto::text::inert_line(why)
            );
        }
        let pause = if failure.is_some() {
            SYNC_RETRY
        } else {
            SYNC_EVERY
        };
        let link_change = async {
            while node.status().transport.is_some() == is_linked {
                node.changed().await;
            }
        };
        tokio::select! {
            _ = wanted.changed() => {}
            () = sleep(pause) => {}
            () = link_change => {}
        }
    }
}

async fn sync(user_data: &UserData, account: &Account) -> Result<(), Problem> {
    for _ in 0..MAX_SYNC_TRIES {
        let remote = account.bookmarks().await?;
        let list: Vec<Value> = serde_json::from_str(&remote.list).map_err(|_| {
            Problem::invalid("the account's bookmarks are not a list, so they are left as they are")
        })?;
        let (before, base) = {
            let saved = user_data.read();
            (saved.bookmarks.clone(), saved.synced.clone())
        };
        let (local, shared) = common_ground(&base, &remote, before.clone());
        let merged = merge::merge(&local, &shared, list.clone());
        let next = || Bookmarks {
            list: Value::from(&merged[..]).to_string(),
            ..remote.clone()
        };
        if merged == list || account.replace_bookmarks(next()).await? {
            let shown = merge::shown(&merged, &local);
            let synced = SyncBase {
                person_id: remote.person_id,
                keeper: remote.keeper,
                ids: merge::ids_of(&shown),
            };
            return if shown == before && synced == base {
                Ok(())
            } else {
                save_merged(user_data, &before, &shown, synced).await
            };
        }
    }
    Err(Problem::new(
        ErrorCode::Stale,
        "other devices keep changing the bookmarks; the next sync will try again",
    ))
}

async fn save_merged(
    user_data: &UserData,
    before: &[SavedPage],
    shown: &[SavedPage],
    base: SyncBase,
) -> Result<(), Problem> {
    let changing = user_data.change(|saved| {
        saved.bookmarks = merge::catch_up(shown, before, &saved.bookmarks);
        saved.synced = base.clone();
    });
    changing
        .await
        .map_err(|error| Problem::new(ErrorCode::Failed, error))
}

/// Returns the device's bookmarks that concern this account, and the ids that it shares with it.
/// Another person's are dropped rather than handed on; a new keeper of the same person's is given
/// them all.
fn common_ground(
    base: &SyncBase,
    remote: &Bookmarks,
    mut local: Vec<SavedPage>,
) -> (Vec<SavedPage>, BTreeSet<String>) {
    let is_same_person = base.person_id == remote.person_id;
    local.retain(|page| is_same_person || !base.ids.contains(&page.id));
    let shared = if is_same_person && base.keeper == remote.keeper {
        base.ids.clone()
    } else {
        BTreeSet::new()
    };
    (local, shared)
}
