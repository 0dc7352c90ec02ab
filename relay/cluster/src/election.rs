//! Takes part in the election, and has this relay lead or follow accordingly.

use std::{path::Path, sync::Arc, time::Duration};

use drover_database as sql;
use drover_proto::{ErrorCode, v1::Problem};
use drover_store::{LeaderLease, Store};
use drover_transport::RelayUrl;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{
    membership::{Membership, TERM},
    memory::MemoryMirror,
    notifier::Notifier,
    options::Options,
    peers::Peers,
};

const TICK: Duration = Duration::from_secs(1);
/// A leader gives up this long before the others may take over.
const MARGIN: Duration = Duration::from_secs(1);
/// How long one question to the database may take.
const QUERY_TIMEOUT: Duration = Duration::from_secs(3);

/// The relay that this process runs, as the election sees it.
pub trait LocalRelay: Send + Sync {
    fn relay_id(&self) -> &str;

    fn public_url(&self) -> &RelayUrl;

    /// The relay's folder.
    fn dir(&self) -> &Path;

    fn peers(&self) -> &Peers;

    /// Takes in the public addresses of all relays, and any new keys in the store.
    fn refresh(
        &self,
        relays: Vec<RelayUrl>,
        store: &Store,
    ) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Passes requests on to the relay at this address from now on.
    fn follow(&self, leader: RelayUrl);

    /// Exchanges with the leader what a follower must know or tell.
    fn sync_with_leader(&self) -> impl Future<Output = ()> + Send;

    /// Starts the core on a store that is fenced for this term. The term is over if one of the
    /// tasks ends.
    fn start_leading(
        &self,
        store: Store,
        lease: LeaderLease,
        memory: MemoryMirror,
    ) -> impl Future<Output = anyhow::Result<JoinSet<()>>> + Send;

    /// Lets the last work of the term end, and stores what is pending.
    fn finish_leading(&self) -> impl Future<Output = ()> + Send;

    /// Neither leads nor follows from now on.
    fn stand_by(&self);
}

pub struct ClusterMember<R> {
    relay: Arc<R>,
    store: Store,
    membership: Membership,
    notifier: Notifier,
    /// The epoch of the leader that it follows.
    followed: Option<i64>,
}

impl<R: LocalRelay> ClusterMember<R> {
    /// `peer_url` is where the other relays reach this one.
    pub async fn join(
        relay: Arc<R>,
        store: Store,
        options: &Options,
        peer_url: RelayUrl,
    ) -> anyhow::Result<Self> {
        let membership = Membership::new(
            store.database().clone(),
            relay.peers().own_id(),
            relay.public_url(),
            &peer_url,
        );
        let notifier = Notifier::connect(&options.nats, relay.relay_id()).await?;
        membership.check_in().await?;
        notifier.notify().await;
        Ok(Self {
            relay,
            store,
            membership,
            notifier,
            followed: None,
        })
    }

    /// Leads or follows until `leaving`. An error is one that another try would not cure.
    pub async fn run(mut self, leaving: CancellationToken) -> anyhow::Result<()> {
        let mut last_failure = None;
        while !leaving.is_cancelled() {
            match self.take_turn(&leaving).await {
                Ok(()) => last_failure = None,
                Err(error) if is_transient(&error) => {
                    let why = format!("{error:#}");
                    if last_failure.as_ref() != Some(&why) {
                        tracing::warn!("trying again: {why}");
                    }
                    last_failure = Some(why);
                }
                Err(error) => {
                    self.leave().await;
                    return Err(error);
                }
            }
            leaving
                .run_until_cancelled(timeout(TICK, self.notifier.notified()))
                .await;
        }
        self.leave().await;
        Ok(())
    }

    /// Looks once at who leads, and serves a whole term if that is now this relay.
    async fn take_turn(&mut self, leaving: &CancellationToken) -> anyhow::Result<()> {
        let asked = Instant::now();
        match self.claim_or_follow().await? {
            Some(epoch) => self.lead(epoch, asked, leaving).await,
            None => Ok(()),
        }
    }

    async fn leave(&self) {
        // If this fails, the others take over when the term runs out.
        let _ = timeout(QUERY_TIMEOUT, self.membership.leave()).await;
        self.notifier.notify().await;
    }

    /// Returns the new epoch if this relay is now to lead.
    async fn claim_or_follow(&mut self) -> anyhow::Result<Option<i64>> {
        timeout(QUERY_TIMEOUT, self.refresh()).await??;
        let asking = async {
            anyhow::Ok((
                self.membership.claim().await?,
                self.membership.leader().await?,
            ))
        };
        let (won, leader) = timeout(QUERY_TIMEOUT, asking).await??;
        let (None, Some((epoch, url))) = (won, leader) else {
            self.followed = None;
            self.relay.stand_by();
            return Ok(won);
        };
        if self.followed != Some(epoch) {
            tracing::info!("following the relay at {url}");
            self.followed = Some(epoch);
            self.relay.follow(url);
        }
        // This stalls while the leader is starting or gone, which the next turn will show.
        let _ = timeout(TICK, self.relay.sync_with_leader()).await;
        Ok(None)
    }

    /// Says that this relay is there, and learns of the others and of new keys.
    async fn refresh(&self) -> anyhow::Result<()> {
        let relays = self.membership.check_in().await?;
        self.relay.refresh(relays, &self.store).await
    }

    /// Returns when the term is over. `claimed` is no later than when the database began it.
    async fn lead(
        &self,
        epoch: i64,
        claimed: Instant,
        leaving: &CancellationToken,
    ) -> anyhow::Result<()> {
        tracing::info!("this relay leads now, in epoch {epoch}");
        let lease = watch::Sender::new(claimed + TERM - MARGIN);
        let mut fenced = None;
        let serving = async {
            let database = fenced.insert(self.store.database().fenced(epoch).await?);
            self.serve_term(Store::new(database.clone()), lease.subscribe(), leaving)
                .await
        };
        let ended = tokio::select! {
            ended = serving => ended,
            () = self.renew(epoch, &lease) => Err(term_over("this relay has lost the lead")),
        };
        self.relay.stand_by();
        if let Some(database) = fenced {
            tokio::spawn(async move { database.close().await });
        }
        ended
    }

    async fn serve_term(
        &self,
        store: Store,
        lease: LeaderLease,
        leaving: &CancellationToken,
    ) -> anyhow::Result<()> {
        let mirror = MemoryMirror::take_over(store.clone(), self.relay.dir().to_owned()).await?;
        let mut tasks = self
            .relay
            .start_leading(store, lease, mirror.clone())
            .await?;
        self.notifier.notify().await;
        tokio::select! {
            _ = tasks.join_next() => return Err(term_over("this relay has given up the lead")),
            () = mirror.sweep_for_ever() => {}
            () = leaving.cancelled() => self.relay.finish_leading().await,
        }
        // Only an edit by hand in the last second can be lost here, and the relay must stop anyway.
        let _ = timeout(QUERY_TIMEOUT, mirror.save()).await;
        Ok(())
    }

    /// Returns when the lease has run out, or another relay has it.
    async fn renew(&self, epoch: i64, lease: &watch::Sender<Instant>) {
        loop {
            let asked = Instant::now();
            let until = *lease.borrow();
            match timeout_at(
                until.min(asked + QUERY_TIMEOUT),
                self.membership.renew(epoch),
            )
            .await
            {
                Ok(Ok(false)) => return,
                _ if Instant::now() >= until => return,
                Ok(Ok(true)) => {
                    lease.send_replace(asked + TERM - MARGIN);
                    // Neither may hold up the next renewal, and both come round again with it.
                    let _ = timeout(TICK, self.refresh()).await;
                    let _ = timeout(TICK, self.notifier.notified()).await;
                }
                _ => sleep(TICK / 4).await,
            }
        }
    }
}

fn term_over(why: &str) -> anyhow::Error {
    Problem::new(ErrorCode::Unreachable, why).into()
}

fn is_transient(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        cause.is::<sql::Error>()
            || cause.is::<tokio::time::error::Elapsed>()
            || cause
                .downcast_ref::<Problem>()
                .is_some_and(|problem| problem.code() == ErrorCode::Unreachable)
    })
}
