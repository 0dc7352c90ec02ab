//! Tells an open page what has changed.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use drover_core::{CallCondition, Principal};
use drover_proto::{
    ids::NodeId,
    names::sort_key,
    v1::{FleetUpdate, Node, Problem},
};
use drover_store::SharedState;
use futures_util::stream;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tonic::{Status, codegen::BoxStream};

use crate::{auth::Authenticated, services::Api};

const NODES_IN_PIECE: usize = 500;
const MIN_REST: Duration = Duration::from_millis(300);
/// A follower rests this many times as long as its last look took, so a large fleet is looked at
/// less often.
const REST_FACTOR: u32 = 50;
/// A node that pauses changes nothing that is stored.
const POLL: Duration = Duration::from_millis(700);

struct FleetFollower {
    state: SharedState,
    principal: Principal,
    stored: watch::Receiver<()>,
    /// Each node as the page last heard of it.
    sent: BTreeMap<NodeId, Arc<Node>>,
    due: VecDeque<FleetUpdate>,
    /// There is no rest before the first look.
    rest: Option<Duration>,
}

impl Api {
    pub(crate) fn fleet_updates(
        &self,
        operator: &Authenticated,
    ) -> Result<BoxStream<FleetUpdate>, Problem> {
        operator.while_allowed(&self.state, CallCondition::HasRole)?;
        let state = self.state.clone();
        let principal = operator.principal().clone();
        let stored = self.state.watch_store();
        let follower = FleetFollower {
            state,
            principal,
            stored,
            sent: BTreeMap::new(),
            due: VecDeque::new(),
            rest: None,
        };
        Ok(Box::pin(stream::try_unfold(
            follower,
            async |mut follower| Ok::<_, Status>(Some((follower.next().await?, follower))),
        )))
    }
}

impl FleetFollower {
    async fn next(&mut self) -> Result<FleetUpdate, Problem> {
        loop {
            if let Some(update) = self.due.pop_front() {
                return Ok(update);
            }
            let stored = match self.rest {
                Some(rest) => {
                    sleep(rest).await;
                    timeout(POLL, self.stored.changed()).await.is_ok()
                }
                None => true,
            };
            let begun = Instant::now();
            self.collect_updates(stored)?;
            self.rest = Some(MIN_REST.max(begun.elapsed() * REST_FACTOR));
        }
    }

    fn collect_updates(&mut self, stored: bool) -> Result<(), Problem> {
        let now = self.state.snapshot()?.seen_by(&self.principal)?;
        let mut changed: Vec<&Node> = now
            .iter()
            .filter(|(id, node)| self.sent.get(*id) != Some(node))
            .map(|(_, node)| &**node)
            .collect();
        changed.sort_by_cached_key(|node| sort_key(&node.name));
        let gone: Vec<String> = self
            .sent
            .keys()
            .filter(|id| !now.contains_key(*id))
            .map(NodeId::to_string)
            .collect();
        let pieces = changed
            .chunks(NODES_IN_PIECE)
            .map(|nodes| nodes.iter().copied().cloned().collect());
        self.due.extend(pieces.map(|nodes| FleetUpdate {
            nodes,
            ..FleetUpdate::default()
        }));
        if stored || !gone.is_empty() || !self.due.is_empty() {
            self.due.push_back(FleetUpdate {
                gone,
                stored,
                complete: true,
                ..FleetUpdate::default()
            });
        }
        self.sent = now;
        Ok(())
    }
}
