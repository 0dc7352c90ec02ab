//! Races QUIC against TCP, and the relays of a cluster against each other.

use std::{pin::pin, time::Duration};

use futures_util::{
    StreamExt,
    future::{Either, select},
    stream::FuturesUnordered,
};
use tokio::time::{sleep, timeout};

use super::error::ConnectError;
use crate::{Transport, tuning::HANDSHAKE_TIMEOUT};

/// How long the preferred transport runs alone.
const HEAD_START: Duration = Duration::from_millis(250);
/// UDP fails by silence. Once TCP has been turned away, the relay is most likely down,
/// and QUIC gets only this much longer.
const LAST_CHANCE: Duration = Duration::from_secs(2);
/// How long each relay of a cluster is tried before the next is too.
const NEXT_RELAY: Duration = Duration::from_millis(600);

/// Dials over `first`, and over the other transport too once that has failed or had its head start.
/// The error gives both causes, in the order in which they came.
pub(super) async fn transports<T, F: Future<Output = Result<T, String>>>(
    first: Transport,
    dial: impl Fn(Transport) -> F,
) -> Result<T, String> {
    let second = match first {
        Transport::Quic => Transport::Tcp,
        Transport::Tcp => Transport::Quic,
    };
    let mut leader = pin!(dial(first));
    let follower = pin!(dial(second));
    let (cause, rest, remaining) = match select(leader.as_mut(), pin!(sleep(HEAD_START))).await {
        Either::Left((Ok(connection), _)) => return Ok(connection),
        Either::Left((Err(cause), _)) => (cause, follower, second),
        Either::Right(_) => match select(leader, follower).await {
            Either::Left((Ok(connection), _)) | Either::Right((Ok(connection), _)) => {
                return Ok(connection);
            }
            Either::Left((Err(cause), follower)) => (cause, follower, second),
            Either::Right((Err(cause), leader)) => (cause, leader, first),
        },
    };
    let limit = match remaining {
        Transport::Quic => LAST_CHANCE,
        Transport::Tcp => HANDSHAKE_TIMEOUT,
    };
    match timeout(limit, rest).await {
        Ok(Ok(connection)) => Ok(connection),
        Ok(Err(last)) => Err(format!("{cause}; {last}")),
        Err(_) => Err(format!("{cause}; {}", no_answer(remaining))),
    }
}

/// Starts the tries one after another, and keeps the first that works. The error is that of a relay
/// with no room, or else of the first to fail. There must be at least one try.
pub(super) async fn relays<T>(
    tries: Vec<impl Future<Output = Result<T, ConnectError>>>,
) -> Result<T, ConnectError> {
    let mut running = FuturesUnordered::new();
    for (turn, connecting) in (0..).zip(tries) {
        running.push(async move {
            sleep(NEXT_RELAY * turn).await;
            connecting.await
        });
    }
    let mut reported = None;
    while let Some(tried) = running.next().await {
        match tried {
            Ok(connection) => return Ok(connection),
            Err(full @ ConnectError::Full { .. }) => reported = Some(full),
            Err(error) => reported = reported.or(Some(error)),
        }
    }
    Err(reported.expect("at least one was tried"))
}

pub(super) fn no_answer(transport: Transport) -> String {
    format!("{}: no answer", transport.name())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::Instant;

    use super::*;
    use crate::{
        NoRoom,
        Transport::{Quic, Tcp},
    };

    /// What a dial does, and after how many milliseconds.
    #[derive(Clone, Copy)]
    enum Dial {
        Works(u64),
        Fails(u64),
        Hangs,
    }
    use Dial::{Fails, Hangs, Works};

    /// Returns the winner, the milliseconds that the race took, and how many dials began.
    async fn race(
        first: Transport,
        quic: Dial,
        tcp: Dial,
    ) -> (Result<Transport, String>, u128, u32) {
        let started = Instant::now();
        let dials = &Cell::new(0);
        let winner = transports(first, |transport| async move {
            dials.set(dials.get() + 1);
            let (ms, result) = match if transport == Quic { quic } else { tcp } {
                Works(ms) => (ms, Ok(transport)),
                Fails(ms) => (ms, Err(format!("{}: refused", transport.name()))),
                Hangs => std::future::pending().await,
            };
            sleep(Duration::from_millis(ms)).await;
            result
        })
        .await;
        (winner, started.elapsed().as_millis(), dials.get())
    }

    #[tokio::test(start_paused = true)]
    async fn a_quick_first_transport_keeps_the_second_from_being_dialled() {
        assert_eq!(race(Quic, Works(249), Works(1)).await, (Ok(Quic), 249, 1));
        assert_eq!(race(Tcp, Works(1), Works(249)).await, (Ok(Tcp), 249, 1));
    }

    #[tokio::test(start_paused = true)]
    async fn the_second_starts_after_the_head_start_or_as_soon_as_the_first_fails() {
        assert_eq!(race(Quic, Hangs, Works(20)).await, (Ok(Tcp), 270, 2));
        assert_eq!(race(Quic, Fails(5), Works(20)).await, (Ok(Tcp), 25, 2));
        assert_eq!(race(Quic, Works(260), Works(20)).await, (Ok(Quic), 260, 2));
    }

    #[tokio::test(start_paused = true)]
    async fn quic_gets_only_a_last_chance_after_tcp_is_refused_but_tcp_gets_its_full_time() {
        assert_eq!(
            race(Quic, Works(2000), Fails(10)).await,
            (Ok(Quic), 2000, 2)
        );
        let causes = "tcp: refused; quic: no answer".to_owned();
        assert_eq!(race(Quic, Hangs, Fails(10)).await, (Err(causes), 2260, 2));
        let causes = "quic: refused; tcp: no answer".to_owned();
        assert_eq!(race(Quic, Fails(10), Hangs).await, (Err(causes), 10_010, 2));
    }

    #[tokio::test(start_paused = true)]
    async fn relays_are_tried_in_turn_and_one_with_no_room_gives_the_error() {
        let down = || Err(ConnectError::Certificate("down".into()));
        let full = || {
            Err(ConnectError::Full {
                url: "relay".parse().unwrap(),
                reason: NoRoom::Crowded,
            })
        };
        let race =
            |results: [Result<u8, ConnectError>; 3]| relays(results.map(std::future::ready).into());
        let started = Instant::now();
        assert_eq!(race([down(), Ok(2), Ok(3)]).await.unwrap(), 2);
        assert_eq!(started.elapsed(), NEXT_RELAY);
        let failed = race([down(), full(), down()]).await;
        assert!(matches!(failed, Err(ConnectError::Full { .. })));
    }
}
