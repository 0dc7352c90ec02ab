//! Tells an open page what has changed.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use drover_proto::{
    names::sort_key,
    v1::{FleetUpdate, Node, Problem},
};
use futures_util::stream;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tonic::{Status, codegen::BoxStream};

use super::Api;
use crate::{access::Who, gate::Operator, hub::Hub};

const NODES_IN_PIECE: usize = 500;
const MIN_REST: Duration = Duration::from_millis(300);
/// A follower rests this many times as long as its last look took, so a large fleet is looked at
/// less often.
const REST_FACTOR: u32 = 50;
/// A node that pauses changes nothing that is stored.
const POLL: Duration = Duration::from_millis(700);

struct Follower {
    hub: Hub,
    who: Who,
    stored: watch::Receiver<()>,
    /// By id.
    told: BTreeMap<String, Node>,
    due: VecDeque<FleetUpdate>,
    /// `None` before the first look.
    rest: Option<Duration>,
}

impl Api {
    pub(super) fn news(&self, operator: &Operator) -> Result<BoxStream<FleetUpdate>, Problem> {
        self.hub
            .with(|state| operator.while_allowed(state, |_, _| true))??;
        let (hub, who, stored) = (
            self.hub.clone(),
            operator.who().clone(),
            self.hub.watch_store(),
        );
        let follower = Follower {
            hub,
            who,
            stored,
            told: BTreeMap::new(),
            due: VecDeque::new(),
            rest: None,
        };
        Ok(Box::pin(stream::try_unfold(
            follower,
            async |mut follower| Ok::<_, Status>(Some((follower.next().await?, follower))),
        )))
    }
}

impl Follower {
    async fn next(&mut self) -> Result<FleetUpdate, Problem> {
        loop {
            if let Some(news) = self.due.pop_front() {
                return Ok(news);
            }
            let stored = match self.rest {
                Some(rest) => {
                    sleep(rest).await;
                    timeout(POLL, self.stored.changed()).await.is_ok()
                }
                None => true,
            };
            let begun = Instant::now();
            self.look(stored)?;
            self.rest = Some(MIN_REST.max(begun.elapsed() * REST_FACTOR));
        }
    }

    fn look(&mut self, stored: bool) -> Result<(), Problem> {
        let now: BTreeMap<String, Node> = self.hub.with(|state| {
            let rights = state.rights(&self.who)?;
            let seen = state
                .registry
                .members()
                .filter(|member| rights.sees(&member.record));
            let describe = |member| state.describe_node(member);
            Ok::<_, Problem>(
                seen.map(describe)
                    .map(|node| (node.id.clone(), node))
                    .collect(),
            )
        })??;
        let mut changed: Vec<&Node> = now
            .values()
            .filter(|node| self.told.get(&node.id) != Some(node))
            .collect();
        changed.sort_by_cached_key(|node| sort_key(&node.name));
        let gone: Vec<String> = self
            .told
            .keys()
            .filter(|id| !now.contains_key(*id))
            .cloned()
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
        self.told = now;
        Ok(())
    }
}
