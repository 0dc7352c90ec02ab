//! Sign-ins through a provider. Its people are known by its issuer and their subject, and by
//! nothing else.
//!
//! `people` admits them, `recheck` asks the provider about them again, and `account` acts for them
//! at UOA.

mod account;
mod people;
mod policy;
mod recheck;
mod sign_in;

pub(crate) use account::ask_uoa;
use drover_proto::{ids, v1::Problem};
use drover_transport::RelayUrl;
pub(crate) use people::person_at;
pub use policy::RecheckPolicy;
use tokio::sync::{Mutex, MutexGuard, watch};
use url::Url;

use crate::providers::{Provider, ProviderError};

/// At most so many sign-ins use their provider's tokens at once.
const TOKEN_LOCKS: usize = 64;

pub(crate) struct Federation {
    pub(crate) provider: Provider,
    /// This is the relay's address as the provider knows it.
    pub(crate) public_url: Url,
    policy: RecheckPolicy,
    /// A provider's refresh token works once, so each sign-in's is used under one of these.
    token_locks: [Mutex<()>; TOKEN_LOCKS],
    /// This holds what was wrong when the provider was last asked, if anything was.
    last_outage: watch::Sender<Option<String>>,
}

impl Federation {
    pub(crate) fn new(
        provider: Provider,
        public_url: &RelayUrl,
        policy: RecheckPolicy,
    ) -> Result<Self, Problem> {
        Ok(Self {
            provider,
            public_url: Url::parse(&public_url.to_string()).map_err(Problem::invalid)?,
            policy,
            token_locks: std::array::from_fn(|_| Mutex::default()),
            last_outage: watch::Sender::default(),
        })
    }

    /// Returns the address of one of the relay's paths, as the provider knows it.
    pub(crate) fn public_address(&self, path: &str) -> Url {
        let mut address = self.public_url.clone();
        address.set_path(path);
        address
    }

    pub(crate) async fn probe(&self) {
        let probed = self.provider.probe().await;
        self.note_answer(probed.as_ref().err());
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let outage = self.last_outage.borrow().clone()?;
        Some(format!(
            "signing in may fail: when it was last asked, {outage}"
        ))
    }

    /// A refusal is an answer too, so it counts as no outage.
    fn note_answer(&self, error: Option<&ProviderError>) {
        let outage = error.filter(|error| matches!(error, ProviderError::Unavailable(_)));
        self.last_outage
            .send_replace(outage.map(ToString::to_string));
    }

    async fn lock_tokens(&self, sign_in: &str) -> MutexGuard<'_, ()> {
        let index = usize::from(ids::sha256(sign_in.as_bytes())[0]) % TOKEN_LOCKS;
        self.token_locks[index].lock().await
    }
}
