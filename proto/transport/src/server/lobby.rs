//! Bounds the connections that have not yet shown a credential, which also paces a fleet's return.
//!
//! A newcomer who finds no room is left unanswered and tries again, so those that are let in finish
//! in time.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

use super::{
    allowance::{Allowance, OpenBody},
    network_of,
};

const MAX_STRANGERS: usize = 1024;
const MAX_FROM_ONE_ADDRESS: usize = 256;
/// Only one that has stayed a stranger this long is closed to make room.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Lobby(Arc<Mutex<Room>>);

#[derive(Default)]
struct Room {
    last_number: u64,
    /// By number, and so oldest first.
    seats: BTreeMap<u64, (IpAddr, Instant, CancellationToken)>,
    by_address: HashMap<IpAddr, usize>,
    turned_away: u64,
}

/// In the extensions of each request that came over TLS.
#[derive(Clone)]
pub struct Stranger(Arc<Seat>);

struct Seat {
    lobby: Lobby,
    number: u64,
    evicted: CancellationToken,
    allowance: Arc<Allowance>,
}

/// Keeps a WebSocket counted and limited as a stranger, until it is dropped or the stranger is
/// recognised.
pub struct UnprovenSocket {
    _stranger: Stranger,
    _open: OpenBody,
}

impl Room {
    fn vacate(&mut self, number: u64) -> Option<CancellationToken> {
        let (address, _, evicted) = self.seats.remove(&number)?;
        match self.by_address.get_mut(&address) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.by_address.remove(&address)),
        }
        Some(evicted)
    }
}

impl Lobby {
    fn room(&self) -> MutexGuard<'_, Room> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many are waiting, and how many tries have found no room.
    pub fn counts(&self) -> (usize, u64) {
        let room = self.room();
        (room.seats.len(), room.turned_away)
    }

    /// From here on an address must be proved before it takes a seat, since one can be forged over
    /// UDP.
    pub(super) fn is_busy(&self) -> bool {
        self.counts().0 >= MAX_FROM_ONE_ADDRESS * 3 / 4
    }

    /// Counts a newcomer for whom the process has no file left, and frees one that a stranger has
    /// held too long.
    pub(super) fn turn_away(&self) {
        let mut room = self.room();
        room.turned_away += 1;
        let overdue = room
            .seats
            .first_key_value()
            .filter(|(_, (_, since, _))| since.elapsed() >= GRACE);
        if let Some(number) = overdue.map(|(number, _)| *number)
            && let Some(evicted) = room.vacate(number)
        {
            evicted.cancel();
        }
    }

    pub(super) fn enter(&self, address: IpAddr) -> Option<Stranger> {
        let address = network_of(address);
        let mut room = self.room();
        let is_crowd = room
            .by_address
            .get(&address)
            .is_some_and(|count| *count >= MAX_FROM_ONE_ADDRESS);
        if is_crowd || room.seats.len() >= MAX_STRANGERS {
            let mut overdue = room
                .seats
                .iter()
                .take_while(|(_, (_, since, _))| since.elapsed() >= GRACE);
            let oldest = overdue
                .find(|(_, (from, ..))| !is_crowd || *from == address)
                .map(|(number, _)| *number);
            let Some(evicted) = oldest.and_then(|number| room.vacate(number)) else {
                room.turned_away += 1;
                return None;
            };
            evicted.cancel();
        }
        room.last_number += 1;
        let (number, evicted) = (room.last_number, CancellationToken::new());
        room.seats
            .insert(number, (address, Instant::now(), evicted.clone()));
        *room.by_address.entry(address).or_default() += 1;
        Some(Stranger(Arc::new(Seat {
            lobby: self.clone(),
            number,
            evicted,
            allowance: Allowance::new(),
        })))
    }
}

impl Stranger {
    /// The connection has shown a credential, and is no longer counted, limited or closed.
    pub fn recognise(&self) {
        self.0.allowance.lift();
        self.0.lobby.room().vacate(self.0.number);
    }

    /// Stands for a connection that another relay holds.
    pub fn elsewhere() -> Self {
        Lobby::default()
            .enter([0; 4].into())
            .expect("an empty lobby has room")
    }

    pub fn is_recognised(&self) -> bool {
        self.0.allowance.is_lifted()
    }

    /// For a handler that upgrades to a WebSocket, which outlives its request, and gets a
    /// credential only on it.
    pub fn unproven_socket(&self) -> UnprovenSocket {
        UnprovenSocket {
            _stranger: self.clone(),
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

impl Drop for Seat {
    fn drop(&mut self) {
        self.lobby.room().vacate(self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_from_one_address_keeps_out_only_itself_and_only_for_a_while() {
        let (lobby, [crowd, neighbour, other]) = (
            Lobby::default(),
            ["2001:db8::1", "2001:db8::2", "192.0.2.1"].map(|it| it.parse().unwrap()),
        );
        let first = lobby.enter(other).unwrap();
        let mut seats: Vec<_> = std::iter::from_fn(|| lobby.enter(crowd)).collect();
        assert_eq!(seats.len(), MAX_FROM_ONE_ADDRESS);
        assert!(lobby.enter(neighbour).is_none() && lobby.enter(other).is_some());
        seats[0].recognise();
        seats.push(lobby.enter(crowd).unwrap());

        lobby
            .room()
            .seats
            .values_mut()
            .for_each(|(_, since, _)| *since -= GRACE);
        seats.push(lobby.enter(crowd).unwrap());
        let evicted =
            [&first, &seats[0], &seats[1], &seats[2]].map(|it| it.0.evicted.is_cancelled());
        assert_eq!(evicted, [false, false, true, false]);
        drop((first, seats));
        assert_eq!((lobby.counts(), lobby.room().by_address.len()), ((0, 2), 0));
    }

    #[test]
    fn many_addresses_together_are_bounded_too() {
        let lobby = Lobby::default();
        let seats: Vec<_> = (0..5000)
            .filter_map(|n: u32| lobby.enter(n.to_be_bytes().into()))
            .collect();
        assert_eq!(seats.len(), MAX_STRANGERS);
    }
}
