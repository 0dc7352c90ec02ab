//! The open connections, and which of them speaks for each node.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use bytes::Bytes;
use drover_core::{
    CloseReason, LinkEvent,
    fleet::{ConnectionId, Heartbeat, LinkId, NodeClocks, revoked},
};
use drover_proto::{ids, ids::NodeId, time::millis, v1::relay_frame::Frame};
use drover_store::LinkSink;
use tokio::{
    sync::{Semaphore, oneshot},
    time::{Instant, timeout},
};
use tonic::{Code, Status};

use crate::outbox::Outbox;

/// How many large results one node may be sending at once.
const MAX_DELIVERIES: usize = 2;

/// The core's lock is never taken while one of these is held.
#[derive(Default)]
pub struct LinkTable {
    entries: Mutex<Entries>,
    /// The heartbeats that the core has yet to be given, and when each came.
    heartbeats: Mutex<Vec<(LinkId, NodeClocks, Instant)>>,
}

#[derive(Default)]
struct Entries {
    last_id: u64,
    /// These include the connections that are still being admitted.
    connections: HashMap<ConnectionId, Arc<Connection>>,
    /// The connection that the core has given each node's link to.
    current: HashMap<NodeId, ConnectionId>,
}

pub(crate) struct Connection {
    pub id: ConnectionId,
    pub outbox: Outbox,
    /// Only the node knows it, and shows it on the link's other streams.
    pub secret: String,
    pub deliveries: Arc<Semaphore>,
    /// Whoever waits for the answer to each probe, with its number.
    probes: Mutex<Vec<(u64, oneshot::Sender<()>)>>,
}

impl LinkTable {
    pub(crate) fn add(&self, outbox: Outbox) -> Arc<Connection> {
        let secret = ids::secret();
        let mut entries = lock(&self.entries);
        entries.last_id += 1;
        let connection = Arc::new(Connection {
            id: ConnectionId(entries.last_id),
            outbox,
            secret,
            deliveries: Arc::new(Semaphore::new(MAX_DELIVERIES)),
            probes: Mutex::default(),
        });
        entries
            .connections
            .insert(connection.id, connection.clone());
        connection
    }

    pub(crate) fn remove(&self, id: ConnectionId) {
        lock(&self.entries).connections.remove(&id);
    }

    pub(crate) fn get(&self, id: ConnectionId) -> Option<Arc<Connection>> {
        lock(&self.entries).connections.get(&id).cloned()
    }

    /// The live link whose `Welcome` gave this `link_key`.
    pub(crate) fn find_by_key(&self, link_key: &str) -> Option<(LinkId, Arc<Connection>)> {
        let (node, secret) = link_key.split_once('.')?;
        let entries = lock(&self.entries);
        let (node, id) = entries.current.get_key_value(node)?;
        let connection = entries.connections.get(id)?;
        verify_slices_are_equal(connection.secret.as_bytes(), secret.as_bytes()).ok()?;
        Some((
            LinkId {
                node: node.clone(),
                connection: *id,
            },
            connection.clone(),
        ))
    }

    pub(crate) fn add_heartbeat(&self, link: LinkId, clocks: NodeClocks) {
        lock(&self.heartbeats).push((link, clocks, Instant::now()));
    }

    pub(crate) fn take_heartbeats(&self) -> Vec<Heartbeat> {
        let waiting = std::mem::take(&mut *lock(&self.heartbeats));
        let now = Instant::now();
        waiting
            .into_iter()
            .map(|(link, clocks, came)| Heartbeat {
                link,
                clocks,
                age_ms: millis(now - came),
            })
            .collect()
    }

    fn close(&self, link: &LinkId, reason: CloseReason) {
        let mut entries = lock(&self.entries);
        if entries.current.get(&link.node) == Some(&link.connection) {
            entries.current.remove(&link.node);
        }
        let Some(Connection { outbox, .. }) =
            entries.connections.get(&link.connection).map(Arc::as_ref)
        else {
            return;
        };
        match reason {
            CloseReason::Superseded => outbox.ended.cancel(),
            // This code lets the node link again, and then hear for certain, from what has been
            // stored.
            CloseReason::Revoked => outbox.close(revoked().into_status(Code::Aborted)),
            CloseReason::OwnerRefused(why) => outbox.close(why.into()),
            CloseReason::SignInEnded => {
                outbox.close(Status::unauthenticated("the sign-in has ended"))
            }
        }
    }
}

impl LinkSink for LinkTable {
    fn send(&self, link: &LinkId, frame: Frame, mark: Bytes) {
        if let Some(connection) = self.get(link.connection) {
            connection.outbox.send_marked(frame, mark);
        }
    }

    fn handle(&self, event: LinkEvent) {
        match event {
            LinkEvent::Opened(link) => {
                lock(&self.entries)
                    .current
                    .insert(link.node, link.connection);
            }
            LinkEvent::Closed(link, reason) => self.close(&link, reason),
        }
    }

    fn close_all(&self) {
        let mut entries = lock(&self.entries);
        for id in std::mem::take(&mut entries.current).into_values() {
            if let Some(connection) = entries.connections.get(&id) {
                connection.outbox.ended.cancel();
            }
        }
    }
}

impl Connection {
    /// Whether the node answers a probe within `wait`.
    pub(crate) async fn answers_probe(&self, wait: Duration) -> bool {
        let number = u64::from_ne_bytes(ids::random());
        let (answer, answered) = oneshot::channel();
        {
            let mut probes = lock(&self.probes);
            probes.retain(|(_, waiting)| !waiting.is_closed());
            probes.push((number, answer));
        }
        self.outbox.send(Frame::Probe(number));
        let outcome = self
            .outbox
            .ended
            .run_until_cancelled(timeout(wait, answered))
            .await;
        matches!(outcome, Some(Ok(Ok(()))))
    }

    pub(crate) fn probe_answered(&self, number: u64) {
        for (_, waiting) in lock(&self.probes).extract_if(.., |(asked, _)| *asked == number) {
            // The applicant may have given up meanwhile.
            let _ = waiting.send(());
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use tokio_stream::StreamExt;

    use super::*;

    const WAIT: Duration = Duration::from_secs(3);

    fn open(table: &LinkTable, node: &str) -> (LinkId, Arc<Connection>, crate::OutgoingFrames) {
        let (outbox, frames) = Outbox::new();
        let connection = table.add(outbox);
        let link = LinkId {
            node: node.into(),
            connection: connection.id,
        };
        table.handle(LinkEvent::Opened(link.clone()));
        (link, connection, frames)
    }

    #[test]
    fn only_the_key_of_a_node_s_present_link_opens_its_streams() {
        let table = LinkTable::default();
        let (old_link, old, _old_frames) = open(&table, "a");
        let (new_link, new, _new_frames) = open(&table, "a");
        let (_, other, _other_frames) = open(&table, "b");
        table.handle(LinkEvent::Closed(old_link, CloseReason::Superseded));
        assert!(old.outbox.ended.is_cancelled() && !new.outbox.ended.is_cancelled());

        let find = |holder: &Connection| {
            table
                .find_by_key(&format!("a.{}", holder.secret))
                .map(|(link, _)| link)
        };
        assert_eq!(
            [find(&old), find(&new), find(&other)],
            [None, Some(new_link), None]
        );
        table.close_all();
        assert_eq!(find(&new), None);
        assert!(other.outbox.ended.is_cancelled());
    }

    #[tokio::test(start_paused = true)]
    async fn a_probe_counts_only_its_own_answer_and_ends_with_its_link() {
        let table = LinkTable::default();
        let (_, connection, mut frames) = open(&table, "a");
        for (offset, expected, waited) in [(0, true, Duration::ZERO), (1, false, WAIT)] {
            let begun = Instant::now();
            let answering = async {
                let Some(Frame::Probe(number)) = frames.next().await.unwrap().unwrap().frame else {
                    panic!("no probe was sent")
                };
                connection.probe_answered(number ^ offset);
            };
            let (answered, ()) = tokio::join!(connection.answers_probe(WAIT), answering);
            assert_eq!((answered, begun.elapsed()), (expected, waited));
        }

        let begun = Instant::now();
        let (answered, ()) =
            tokio::join!(connection.answers_probe(WAIT), async { table.close_all() });
        assert_eq!((answered, begun.elapsed()), (false, Duration::ZERO));
    }

    #[tokio::test(start_paused = true)]
    async fn heartbeats_are_handed_over_once_with_their_ages() {
        let table = LinkTable::default();
        let (link, ..) = open(&table, "a");
        for wait_ms in [200, 50] {
            table.add_heartbeat(link.clone(), NodeClocks::default());
            tokio::time::sleep(Duration::from_millis(wait_ms)).await;
        }
        let ages: Vec<u64> = table
            .take_heartbeats()
            .iter()
            .map(|heartbeat| heartbeat.age_ms)
            .collect();
        assert_eq!(ages, [250, 50]);
        assert!(table.take_heartbeats().is_empty());
    }
}
