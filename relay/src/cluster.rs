//! What leading and following mean for this relay, when it is one of a cluster.

use std::{path::Path, time::Duration};

use drover_api::SharedVaultKeys;
use drover_cluster::{LocalRelay, MemoryMirror, Peers};
use drover_proto::v1::Problem;
use drover_store::{LeaderLease, Store, folder::key_file, last_mark};
use drover_transport::{Forwarder, RelayUrl};
use tokio::task::JoinSet;

use crate::{
    ingress::{Ingress, LeadershipRole},
    leader::{Leader, LeaderRequest},
};

impl LocalRelay for Ingress {
    fn relay_id(&self) -> &str {
        &self.context.tls.relay_id
    }

    fn public_url(&self) -> &RelayUrl {
        &self.context.tls.url
    }

    fn dir(&self) -> &Path {
        &self.context.dir
    }

    fn peers(&self) -> &Peers {
        &self.context.peers
    }

    async fn refresh(&self, relays: Vec<RelayUrl>, store: &Store) -> anyhow::Result<()> {
        let origins = relays.iter().flat_map(|url| url.to_string().parse());
        self.context.console.origins.set_peers(origins.collect());
        self.context
            .tls
            .change(|published| published.relays = relays);
        self.context.tls.follow_store(store).await
    }

    fn follow(&self, leader: RelayUrl) {
        change_role(self, LeadershipRole::Following(Forwarder::new(leader)));
    }

    async fn sync_with_leader(&self) {
        let mark = LeaderRequest::Testify(last_mark(self.dir(), self.relay_id()));
        // These fail while the leader is starting or gone, and are tried again within a second.
        let _ = tokio::join!(self.ask::<()>(&mark), inherit_keys(self));
    }

    async fn start_leading(
        &self,
        store: Store,
        lease: LeaderLease,
        memory: MemoryMirror,
    ) -> anyhow::Result<JoinSet<()>> {
        let (leader, tasks) = Leader::start(&self.context, store, Some(lease)).await?;
        leader.assistant.replicate_memory(memory);
        change_role(self, LeadershipRole::Leading(leader));
        Ok(tasks)
    }

    async fn finish_leading(&self) {
        if let Some(leader) = self.leader() {
            leader.finish().await;
        }
    }

    fn stand_by(&self) {
        change_role(self, LeadershipRole::Vacant);
    }
}

fn change_role(ingress: &Ingress, role: LeadershipRole) {
    match ingress.role.send_replace(role) {
        LeadershipRole::Following(old) => old.close(),
        LeadershipRole::Leading(old) => {
            ingress.context.vault_keys().key = old.state.close();
            tokio::spawn(async move { old.assistant.close(Duration::ZERO).await });
        }
        LeadershipRole::Vacant => {}
    }
}

/// Takes the leader's keys, so that this relay can open the vault, and sign people in, when it
/// leads.
pub(crate) async fn inherit_keys(ingress: &Ingress) -> Result<(), Problem> {
    let (share, context): (SharedVaultKeys, _) = (
        ingress.ask(&LeaderRequest::ShareVault).await?,
        &ingress.context,
    );
    let key_file = context.options.vault_key_file(&context.dir);
    if let Err(error) = context.vault_keys().take_in(share, &key_file) {
        tracing::debug!("cannot write {}: {error}", key_file.display());
    }
    key_file::adopt(
        &context.dir,
        ingress.ask(&LeaderRequest::ShareSignInKeys).await?,
    )
}
