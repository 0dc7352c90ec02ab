//! Keeps the bookmarks of a signed-in device the same as its person's.

mod merge;

use std::{collections::BTreeSet, convert::Infallible, future::pending};

use drover_client::Account;
use drover_proto::{
    ErrorCode,
    v1::{Bookmarks, Problem},
};
use drover_runtime::Desk;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    browser::{SavedPage, UserData},
    limits::{MAX_SYNC_TRIES, SYNC_EVERY, SYNC_RETRY, SYNC_TIMEOUT},
};

/// The bookmarks that the device and the account both had after the last sync.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SyncBase {
    person_id: String,
    keeper: String,
    ids: BTreeSet<String>,
}

/// Each request for a sync takes the next number.
#[derive(Default)]
pub struct SyncRequests {
    wanted: watch::Sender<u64>,
    /// The last request made before a sync that has ended, and why that failed.
    served: watch::Sender<(u64, Option<String>)>,
}

impl SyncRequests {
    /// `None` if the device is nobody's. A sync that is not waited for to its end goes on.
    pub async fn now(&self) -> Option<Result<(), String>> {
        if self.wanted.is_closed() {
            return None;
        }
        let (mut number, mut served) = (0, self.served.subscribe());
        self.wanted
            .send_modify(|wanted| (*wanted, number) = (*wanted + 1, *wanted + 1));
        Some(
            match timeout(SYNC_TIMEOUT, served.wait_for(|(last, _)| *last >= number)).await {
                Ok(Ok(ended)) => ended.1.clone().map_or(Ok(()), Err),
                _ => Err("the relay has not answered yet".to_owned()),
            },
        )
    }
}

pub async fn attend(user_data: &UserData, mut desk: Desk) -> Infallible {
    if !desk.status().personal {
        return pending().await;
    }
    let mut wanted = user_data.sync.wanted.subscribe();
    loop {
        let number = *wanted.borrow_and_update();
        // A link proves that whoever is signed in is the device's owner.
        let is_linked = desk.status().transport.is_some();
        let failure = match desk.account().filter(|_| is_linked) {
            Some(account) => sync(user_data, &account)
                .await
                .err()
                .map(|problem| problem.message),
            None => Some("the device is not linked to its relay".to_owned()),
        };
        let (_, earlier) = user_data
            .sync
            .served
            .send_replace((number, failure.clone()));
        if let Some(why) = failure.as_ref().filter(|_| is_linked && failure != earlier) {
            tracing::warn!(
                "the bookmarks are not synced: {}",
                drover_proto::text::inert_line(why)
            );
        }
        tokio::select! {
            _ = wanted.changed() => {}
            () = sleep(if failure.is_some() { SYNC_RETRY } else { SYNC_EVERY }) => {}
            () = async { while desk.status().transport.is_some() == is_linked { desk.changed().await } } => {}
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
        let (local, shared) = base.towards(&remote, before.clone());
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
        (saved.bookmarks, saved.synced) = (
            merge::catch_up(shown, before, &saved.bookmarks),
            base.clone(),
        );
    });
    changing
        .await
        .map_err(|error| Problem::new(ErrorCode::Failed, error))
}

impl SyncBase {
    /// The device's bookmarks that concern this account, and the ids that it shares with it.
    /// Another person's are dropped rather than handed on; a new keeper of the same person's is
    /// given them all.
    fn towards(
        &self,
        remote: &Bookmarks,
        mut local: Vec<SavedPage>,
    ) -> (Vec<SavedPage>, BTreeSet<String>) {
        let is_same_person = self.person_id == remote.person_id;
        local.retain(|place| is_same_person || !self.ids.contains(&place.id));
        (
            local,
            if is_same_person && self.keeper == remote.keeper {
                self.ids.clone()
            } else {
                BTreeSet::new()
            },
        )
    }
}
