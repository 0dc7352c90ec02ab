//! Finds conversations, and sees to it that each is in memory only once.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use drover_proto::{ErrorCode, v1::Problem};
use tokio::sync::Mutex;

use crate::{conversation::LiveConversation, host::Actor, store::Store};

pub(crate) struct Conversations {
    store: Store,
    /// A conversation stays in memory for as long as it is being answered or followed.
    loaded: Mutex<BTreeMap<String, Weak<LiveConversation>>>,
}

impl Conversations {
    pub(crate) fn new(store: Store) -> Self {
        Self {
            store,
            loaded: Mutex::default(),
        }
    }

    pub(crate) async fn load(&self, id: &str) -> Result<Option<Arc<LiveConversation>>, Problem> {
        let mut loaded = self.loaded.lock().await;
        loaded.retain(|_, live| live.strong_count() > 0);
        if let Some(live) = loaded.get(id).and_then(Weak::upgrade) {
            return Ok(Some(live));
        }
        let Some(stored) = self.store.conversation(id).await? else {
            return Ok(None);
        };
        let live = Arc::new(LiveConversation::new(self.store.clone(), stored));
        loaded.insert(id.to_owned(), Arc::downgrade(&live));
        Ok(Some(live))
    }

    /// Somebody else's conversation gets the same error as one that does not exist.
    pub(crate) async fn owned_by(
        &self,
        actor: &Actor,
        id: &str,
    ) -> Result<Arc<LiveConversation>, Problem> {
        match self.load(&id.trim().to_ascii_lowercase()).await? {
            Some(live) if live.belongs_to(actor) => Ok(live),
            _ => Err(Problem::new(
                ErrorCode::NoMatch,
                format!("you have no conversation `{id:.40}`; `drover chat --list` shows yours"),
            )),
        }
    }

    pub(crate) async fn delete(&self, live: &LiveConversation) -> Result<(), Problem> {
        live.mark_deleted()?;
        self.store.delete(&live.id).await?;
        self.loaded.lock().await.remove(&live.id);
        Ok(())
    }
}
