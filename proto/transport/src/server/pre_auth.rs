//! Bounds the connections that have not yet shown a credential, which also paces a fleet's return.
//!
//! A newcomer who finds no room is left unanswered and tries again, so those that are let in finish
//! in time.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::allowance::{Allowance, OpenBody};
use crate::interfaces::network_of;

const MAX_UNAUTHENTICATED: usize = 1024;
const MAX_FROM_ONE_ADDRESS: usize = 256;
/// Only a connection that has shown no credential for this long is closed to make room.
const GRACE: Duration = Duration::from_secs(10);

/// Counts one listener's unauthenticated connections. Clones share the count.
#[derive(Clone, Default)]
pub struct PreAuthLimiter(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    last_number: u64,
    /// The keys rise, so the oldest comes first.
    entries: BTreeMap<u64, Entry>,
    by_address: HashMap<IpAddr, usize>,
    turned_away: u64,
}

struct Entry {
    network: IpAddr,
    since: Instant,
    evicted: CancellationToken,
}

/// A connection's place in the limiter, until it shows a credential. Each request that came over
/// TLS has this among its extensions.
#[derive(Clone)]
pub struct Unauthenticated(Arc<Slot>);

struct Slot {
    limiter: PreAuthLimiter,
    number: u64,
    evicted: CancellationToken,
    allowance: Arc<Allowance>,
}

/// Keeps a WebSocket counted and limited, until it is dropped or its connection is authenticated.
pub struct UnauthenticatedSocket {
    _connection: Unauthenticated,
    _open: OpenBody,
}

impl Table {
    fn remove(&mut self, number: u64) -> Option<Entry> {
        let entry = self.entries.remove(&number)?;
        match self.by_address.get_mut(&entry.network) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                self.by_address.remove(&entry.network);
            }
        }
        Some(entry)
    }

    /// Closes the oldest connection that has had its grace, from `network` if that is given.
    /// Returns false if there is none.
    fn evict_overdue(&mut self, network: Option<IpAddr>) -> bool {
        let oldest = self
            .entries
            .iter()
            .take_while(|(_, entry)| entry.since.elapsed() >= GRACE)
            .find(|(_, entry)| network.is_none_or(|network| entry.network == network));
        let Some((&number, entry)) = oldest else {
            return false;
        };
        entry.evicted.cancel();
        self.remove(number);
        true
    }
}

impl PreAuthLimiter {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many connections are unauthenticated, and how many tries have found no room.
    pub fn counts(&self) -> (usize, u64) {
        let table = self.table();
        (table.entries.len(), table.turned_away)
    }

    /// From here on an address must be proved before it is counted, since one can be forged over
    /// UDP.
    pub(super) fn is_busy(&self) -> bool {
        self.table().entries.len() >= MAX_FROM_ONE_ADDRESS * 3 / 4
    }

    /// Counts a newcomer for whom the process has no file left, and frees a file that an
    /// unauthenticated connection has held too long.
    pub(super) fn turn_away(&self) {
        let mut table = self.table();
        table.turned_away += 1;
        table.evict_overdue(None);
    }

    /// Returns `None` if there is no room.
    pub(super) fn enter(&self, address: IpAddr) -> Option<Unauthenticated> {
        let network = network_of(address);
        let mut table = self.table();
        let from_network = table.by_address.get(&network);
        let is_network_full = from_network.is_some_and(|count| *count >= MAX_FROM_ONE_ADDRESS);
        let is_full = is_network_full || table.entries.len() >= MAX_UNAUTHENTICATED;
        // A network that is at its own limit can make room only at its own expense.
        if is_full && !table.evict_overdue(is_network_full.then_some(network)) {
            table.turned_away += 1;
            return None;
        }
        table.last_number += 1;
        let number = table.last_number;
        let evicted = CancellationToken::new();
        let entry = Entry {
            network,
            since: Instant::now(),
            evicted: evicted.clone(),
        };
        table.entries.insert(number, entry);
        *table.by_address.entry(network).or_default() += 1;
        Some(Unauthenticated(Arc::new(Slot {
            limiter: self.clone(),
            number,
            evicted,
            allowance: Allowance::new(),
        })))
    }
}

impl Unauthenticated {
    /// The connection has shown a credential, and is no longer counted, limited or closed.
    pub fn mark_authenticated(&self) {
        self.0.allowance.lift();
        self.0.limiter.table().remove(self.0.number);
    }

    /// Makes one that stands for a connection which another relay holds.
    pub fn elsewhere() -> Self {
        PreAuthLimiter::default()
            .enter([0; 4].into())
            .expect("an empty limiter has room")
    }

    pub fn is_authenticated(&self) -> bool {
        self.0.allowance.is_lifted()
    }

    /// A handler that upgrades to a WebSocket holds this, since the socket outlives its request and
    /// brings its credential only later.
    pub fn socket(&self) -> UnauthenticatedSocket {
        UnauthenticatedSocket {
            _connection: self.clone(),
            _open: self.0.allowance.open_body(),
        }
    }

    pub(super) fn allowance(&self) -> &Arc<Allowance> {
        &self.0.allowance
    }

    pub(super) async fn unless_evicted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.0.evicted.run_until_cancelled(work).await
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.limiter.table().remove(self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crowd_from_one_address_keeps_out_only_itself_and_only_for_a_while() {
        let limiter = PreAuthLimiter::default();
        let [crowd, neighbour, other] =
            ["2001:db8::1", "2001:db8::2", "192.0.2.1"].map(|it| it.parse().unwrap());
        let first = limiter.enter(other).unwrap();
        let mut slots: Vec<_> = std::iter::from_fn(|| limiter.enter(crowd)).collect();
        assert_eq!(slots.len(), MAX_FROM_ONE_ADDRESS);
        assert!(limiter.enter(neighbour).is_none() && limiter.enter(other).is_some());
        slots[0].mark_authenticated();
        slots.push(limiter.enter(crowd).unwrap());

        tokio::time::advance(GRACE).await;
        slots.push(limiter.enter(crowd).unwrap());
        let evicted =
            [&first, &slots[0], &slots[1], &slots[2]].map(|it| it.0.evicted.is_cancelled());
        assert_eq!(evicted, [false, false, true, false]);
        drop((first, slots));
        assert_eq!(
            (limiter.counts(), limiter.table().by_address.len()),
            ((0, 2), 0)
        );
    }

    #[test]
    fn many_addresses_together_are_bounded_too() {
        let limiter = PreAuthLimiter::default();
        let slots: Vec<_> = (0..5000)
            .filter_map(|n: u32| limiter.enter(n.to_be_bytes().into()))
            .collect();
        assert_eq!(slots.len(), MAX_UNAUTHENTICATED);
    }
}
