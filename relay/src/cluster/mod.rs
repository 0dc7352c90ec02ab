//! Several relays on one PostgreSQL. Each holds connections; one, the leader, has the core, and the
//! others pass their requests on to it.

mod bell;
mod memory;
mod nats;
mod peers;
mod roll;

use std::{sync::Arc, time::Duration};

use bell::Bell;
use drover_database as sql;
use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::{Forwarder, RelayUrl};
use memory::Mirror;
pub(crate) use peers::Peers;
use roll::{Roll, TERM};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    core::{Core, Errand},
    front::{Front, Seat},
    hub::last_mark,
    people,
    store::Store,
    vault::Share,
};

const TICK: Duration = Duration::from_secs(1);
/// A leader gives up this long before the others may take over.
const MARGIN: Duration = Duration::from_secs(1);
/// For one question to the database or the leader.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args, Debug, Clone)]
#[group(id = "cluster_options")]
pub struct Options {
    /// Keep the fleet in this PostgreSQL database, which other relays may share [default: SQLite,
    /// in the home]
    #[arg(long, value_name = "URL", value_parser = crate::options::Private::<sql::Address>::PARSER)]
    pub database: Option<sql::Address>,

    #[command(flatten)]
    nats: nats::Options,

    /// Where the other relays reach this one, over TCP [default: the address that it listens on]
    #[arg(long, value_name = "URL", requires = "database")]
    pub cluster_url: Option<RelayUrl>,
}

pub(crate) struct Member {
    front: Arc<Front>,
    store: Store,
    roll: Roll,
    bell: Bell,
    /// The epoch of the leader that it follows.
    followed: i64,
}

impl Member {
    pub(crate) async fn join(
        front: Arc<Front>,
        store: Store,
        peer_url: RelayUrl,
    ) -> anyhow::Result<Self> {
        let face = &front.common.face;
        let roll = Roll::new(
            store.database().clone(),
            front.common.peers.own_id(),
            &face.url,
            &peer_url,
        );
        let bell = Bell::connect(&front.common.options.cluster.nats, &face.relay_id).await?;
        roll.answer().await?;
        bell.ring().await;
        Ok(Self {
            front,
            store,
            roll,
            bell,
            followed: 0,
        })
    }

    /// Leads or follows until `leaving`. An error is one that another try would not cure.
    pub(crate) async fn run(mut self, leaving: CancellationToken) -> anyhow::Result<()> {
        let mut trouble = None;
        while !leaving.is_cancelled() {
            let asked = Instant::now();
            let outcome = match self.look().await {
                Ok(Some(epoch)) => self.lead(epoch, asked, &leaving).await,
                other => other.map(drop),
            };
            match outcome {
                Err(error) if !may_pass(&error) => return self.leave().await.and(Err(error)),
                outcome => {
                    let now = outcome.err().map(|error| format!("{error:#}"));
                    now.as_ref()
                        .filter(|_| now != trouble)
                        .inspect(|why| tracing::warn!("trying again: {why}"));
                    trouble = now;
                }
            }
            leaving
                .run_until_cancelled(timeout(TICK, self.bell.heard()))
                .await;
        }
        self.leave().await
    }

    async fn leave(&self) -> anyhow::Result<()> {
        drop(timeout(PATIENCE, self.roll.leave()).await);
        self.bell.ring().await;
        Ok(())
    }

    /// Returns the new epoch if this relay is now to lead.
    async fn look(&mut self) -> anyhow::Result<Option<i64>> {
        timeout(PATIENCE, self.keep_up()).await??;
        let (won, leader) = timeout(PATIENCE, async {
            anyhow::Ok((self.roll.claim().await?, self.roll.leader().await?))
        })
        .await??;
        match leader.filter(|_| won.is_none()) {
            Some((epoch, url)) if epoch != self.followed => {
                tracing::info!("following the relay at {url}");
                self.followed = epoch;
                self.take_seat(Seat::Following(Forwarder::new(url)));
            }
            Some(_) => {}
            None => {
                self.followed = 0;
                self.take_seat(Seat::Vacant);
                return Ok(won);
            }
        }
        // These fail while the leader is starting or gone, which the next look will show.
        let common = &self.front.common;
        let testimony = Errand::Testify(last_mark(&common.dir, &common.face.relay_id));
        drop(
            timeout(TICK, async {
                tokio::join!(self.front.ask::<()>(&testimony), inherit_keys(&self.front))
            })
            .await,
        );
        Ok(None)
    }

    fn take_seat(&self, seat: Seat) {
        match self.front.seat.send_replace(seat) {
            Seat::Following(old) => old.end(),
            Seat::Leading(old) => {
                self.front.common.heritage().key = old.hub.close();
                tokio::spawn(async move { old.assistant.close(Duration::ZERO).await });
            }
            Seat::Vacant => {}
        }
    }

    /// Says that this relay is there, and learns of the others and of new keys.
    async fn keep_up(&self) -> anyhow::Result<()> {
        let (relays, common) = (self.roll.answer().await?, &self.front.common);
        common.console.origins.set_peers(
            relays
                .iter()
                .flat_map(|url| url.to_string().parse())
                .collect(),
        );
        common.face.change(|known| known.relays = relays);
        common.face.follow_store(&self.store).await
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
            let store = Store::new(
                fenced
                    .insert(self.store.database().fenced(epoch).await?)
                    .clone(),
            );
            let mirror = Mirror::take_over(store.clone(), self.front.common.dir.clone()).await?;
            let (core, mut tasks) =
                Core::start(&self.front.common, store, Some(lease.subscribe())).await?;
            core.assistant.replicate_memory(mirror.clone());
            self.take_seat(Seat::Leading(core.clone()));
            self.bell.ring().await;
            tokio::select! {
                _ = tasks.join_next() => return Err(Problem::new(ErrorCode::Unreachable, "this relay has given up the lead").into()),
                () = mirror.keep() => {}
                () = leaving.cancelled() => core.finish().await,
            }
            drop(timeout(PATIENCE, mirror.save()).await);
            Ok(())
        };
        let ended = tokio::select! {
            ended = serving => ended,
            () = self.renew(epoch, &lease) => Err(Problem::new(ErrorCode::Unreachable, "this relay has lost the lead").into()),
        };
        self.take_seat(Seat::Vacant);
        fenced.map(|database| tokio::spawn(async move { database.close().await }));
        ended
    }

    /// Returns when the lease has run out, or another relay has it.
    async fn renew(&self, epoch: i64, lease: &watch::Sender<Instant>) {
        loop {
            let (asked, until) = (Instant::now(), *lease.borrow());
            match tokio::time::timeout_at(until.min(asked + PATIENCE), self.roll.renew(epoch)).await
            {
                Ok(Ok(false)) => return,
                _ if Instant::now() >= until => return,
                Ok(Ok(true)) => {
                    lease.send_replace(asked + TERM - MARGIN);
                    drop(timeout(TICK, self.keep_up()).await);
                    drop(timeout(TICK, self.bell.heard()).await);
                }
                _ => sleep(TICK / 4).await,
            }
        }
    }
}

/// So that this relay can open the vault, and sign people in, when it leads.
pub(crate) async fn inherit_keys(front: &Front) -> Result<(), Problem> {
    let (share, common): (Share, _) = (front.ask(&Errand::ShareVault).await?, &front.common);
    let key_file = common.options.vault_key_file(&common.dir);
    if let Err(error) = common.heritage().take_in(share, &key_file) {
        tracing::debug!("cannot write {}: {error}", key_file.display());
    }
    people::key_file::adopt(&common.dir, front.ask(&Errand::ShareSignInKeys).await?)
}

fn may_pass(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        cause.is::<sql::Error>()
            || cause.is::<tokio::time::error::Elapsed>()
            || cause
                .downcast_ref::<Problem>()
                .is_some_and(|problem| problem.code() == ErrorCode::Unreachable)
    })
}
