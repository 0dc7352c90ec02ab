//! What every part of the authority works with: the database, the clock and the keys.

use std::sync::Arc;

use drover_database::{Database, Transaction};
use drover_proto::{ErrorCode, v1::Problem};
use tokio::sync::Mutex;

use crate::{
    clock::Clock, errors::database_failed, events::Events, hashing::Hasher, sealing::SealingKeys,
    signing::KeyRing,
};

/// It holds no rules of its own. Clones share everything.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) database: Database,
    pub(crate) clock: Clock,
    pub(crate) events: Events,
    pub(crate) keys: Arc<KeyRing>,
    pub(crate) sealing: Arc<SealingKeys>,
    pub(crate) hasher: Hasher,
    /// This is held from reading a person to reporting them, so that no older state is reported
    /// after a newer one.
    pub(crate) reporting_person: Arc<Mutex<()>>,
    /// This is the issuer of the provider that the relay was started with, if it has one.
    pub(crate) provider_issuer: Option<Arc<str>>,
}

impl Context {
    pub(crate) async fn begin(&self) -> Result<Transaction, Problem> {
        self.database.begin().await.map_err(database_failed)
    }
}

/// Goes on with `work` even if the caller hangs up, so that what has been stored is also reported.
pub(crate) async fn run_to_completion<T: Send + 'static>(
    work: impl Future<Output = Result<T, Problem>> + Send + 'static,
) -> Result<T, Problem> {
    tokio::spawn(work)
        .await
        .map_err(|_| Problem::new(ErrorCode::Unreachable, "the relay is stopping; try again"))?
}
