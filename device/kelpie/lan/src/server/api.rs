//! What every handler of a request shares, and who the caller is.

use std::{net::IpAddr, sync::Arc};

use drover_client::sign_in::Account;
use drover_host::mutex::lock;
use drover_runtime::NodeHandle;
use http::request::Parts;

use super::{pairing::digest, requests, state::State};

pub struct Api<E> {
    pub state: Arc<State>,
    pub node: NodeHandle,
    /// This is set if the device links by a person's sign-in.
    pub account: Option<Account>,
    pub executor: Arc<E>,
}

impl<E> Api<E> {
    /// What to call whoever sent the request, if they may come in.
    pub async fn authenticate(&self, head: &Parts, peer: IpAddr) -> Option<String> {
        let mut has_launch_token = false;
        if let Some(token) = requests::bearer(&head.headers) {
            let paired = lock(&self.state.pairings).holder(token);
            let name = match paired {
                Some(name) => Some(name),
                None => self.account_holder(token).await,
            };
            if let Some(name) = name {
                return Some(format!("{name} at {peer}"));
            }
            // Digests are compared, so that the time taken says nothing of the token.
            has_launch_token = digest(token) == digest(&self.state.launch_token);
        }
        let is_local = peer.is_loopback() && (self.state.trusts_loopback || has_launch_token);
        is_local.then(|| "a program on this machine".to_owned())
    }

    /// This fails closed while the relay cannot be asked. The grant may be revoked meanwhile, so it
    /// is looked up twice.
    async fn account_holder(&self, token: &str) -> Option<String> {
        let account = self.account.as_ref()?;
        let grant = self.state.with_accounts(|accounts| accounts.grant(token))?;
        let verdict = account.check_pairing(grant.pairing).await.ok()?;
        let grant = self.state.with_accounts(|accounts| accounts.grant(token))?;
        grant.is_upheld_by(&verdict).then_some(grant.name)
    }
}
