//! The browser's side of syncing bookmarks: what it keeps for that, and how a job asks for a sync.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::timeout};

use crate::limits::SYNC_TIMEOUT;

/// The bookmarks that the device and the account both had after the last sync.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SyncBase {
    pub person_id: String,
    pub keeper: String,
    pub ids: BTreeSet<String>,
}

/// Each request for a sync takes the next number.
#[derive(Default)]
pub struct SyncRequests {
    requested: watch::Sender<u64>,
    last_sync: watch::Sender<EndedSync>,
}

#[derive(Default)]
struct EndedSync {
    /// This is the last request that was made before the sync began.
    request: u64,
    failure: Option<String>,
}

impl SyncRequests {
    /// Asks for a sync, and waits a while for it. There is no result if the device is nobody's. A
    /// sync that is not waited for to its end goes on.
    pub async fn now(&self) -> Option<Result<(), String>> {
        if self.requested.is_closed() {
            return None;
        }
        let mut syncs = self.last_sync.subscribe();
        let mut request = 0;
        self.requested.send_modify(|latest| {
            *latest += 1;
            request = *latest;
        });
        let ended = timeout(SYNC_TIMEOUT, syncs.wait_for(|sync| sync.request >= request)).await;
        Some(match ended {
            Ok(Ok(sync)) => sync.failure.clone().map_or(Ok(()), Err),
            _ => Err("the relay has not answered yet".to_owned()),
        })
    }

    /// Whoever syncs holds this for as long as it does. It has the number of the latest request.
    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.requested.subscribe()
    }

    /// Answers every request up to this one, and returns the failure of the sync before.
    pub fn answer(&self, request: u64, failure: Option<String>) -> Option<String> {
        self.last_sync
            .send_replace(EndedSync { request, failure })
            .failure
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_device_that_nobody_syncs_has_no_result() {
        assert_eq!(SyncRequests::default().now().await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_is_not_answered_by_a_sync_that_began_before_it() {
        let requests = SyncRequests::default();
        let mut latest = requests.subscribe();
        let earlier = *latest.borrow_and_update();
        let (result, _) = tokio::join!(requests.now(), async { requests.answer(earlier, None) });
        assert!(matches!(result, Some(Err(_))));

        let answering = async {
            tokio::task::yield_now().await;
            requests.answer(*latest.borrow(), None)
        };
        let (result, _) = tokio::join!(requests.now(), answering);
        assert_eq!(result, Some(Ok(())));
    }
}
