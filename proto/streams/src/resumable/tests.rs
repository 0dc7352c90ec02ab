use std::collections::VecDeque;

use drover_proto::ErrorCode;
use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use proptest::{prelude::*, test_runner::RngSeed};
use tokio::time::{Instant, sleep};

use super::{state::PART_OVERHEAD, *};

const WINDOW_PARTS: u64 = 5;

/// One end, with the frames that have left it and not yet arrived.
struct End {
    stream: ResumableStream,
    carrier: Carrier,
    frames: BoxStream<'static, Flow>,
    wire: VecDeque<Flow>,
    sent: u64,
    taken: u64,
}

impl End {
    fn new() -> Self {
        let stream = ResumableStream::new(WINDOW_PARTS as usize * PART_OVERHEAD);
        let carrier = stream.carrier();
        Self {
            frames: carrier.frames(1).boxed(),
            carrier,
            stream,
            wire: VecDeque::new(),
            sent: 0,
            taken: 0,
        }
    }

    fn send(&mut self) {
        if self.stream.has_room() {
            self.stream.push(Part::Begin(self.sent));
            self.sent += 1;
        }
    }

    fn transmit(&mut self) {
        self.wire
            .extend(self.frames.next().now_or_never().flatten());
    }

    fn deliver_to(&mut self, other: &Self) {
        if let Some(frame) = self.wire.pop_front() {
            other.carrier.receive(frame).unwrap();
        }
    }

    fn take(&mut self) {
        if let Some(part) = self.stream.try_take() {
            assert_eq!(part, Part::Begin(self.taken));
            self.taken += 1;
        }
    }

    /// Whatever is on the wire is lost.
    fn reconnect(&mut self) {
        self.wire.clear();
        self.carrier = self.stream.carrier();
        self.frames = self.carrier.frames(1).boxed();
    }
}

/// Lets everything arrive and be taken.
fn drain([a, b]: &mut [End; 2]) {
    for _ in 0..200 {
        a.transmit();
        a.deliver_to(b);
        b.take();
        std::mem::swap(a, b);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn parts_arrive_once_in_order_and_within_the_window_wherever_the_connection_is_cut(
        steps in prop::collection::vec((any::<bool>(), 0..14u8), 0..300),
    ) {
        let mut ends = [End::new(), End::new()];
        for (swap, step) in steps {
            if swap {
                ends.reverse();
            }
            let [near, far] = &mut ends;
            match step {
                0..3 => near.send(),
                3..7 => near.transmit(),
                7..11 => near.deliver_to(far),
                11..13 => near.take(),
                _ => {
                    near.reconnect();
                    far.reconnect();
                }
            }
            prop_assert!(near.sent - far.taken <= WINDOW_PARTS);
        }
        drain(&mut ends);
        prop_assert_eq!([ends[0].taken, ends[1].taken], [ends[1].sent, ends[0].sent]);
        prop_assert!(ends.iter().all(|end| end.stream.has_room()));
    }
}

#[test]
fn the_window_opens_when_parts_are_taken_and_not_when_they_arrive() {
    let mut ends = [End::new(), End::new()];
    let [near, far] = &mut ends;
    for _ in 0..4 * WINDOW_PARTS {
        near.send();
        near.transmit();
        near.deliver_to(far);
        far.transmit();
        far.deliver_to(near);
    }
    assert_eq!(near.sent, WINDOW_PARTS);
    assert!(near.stream.send(Part::Begin(0)).now_or_never().is_none());
    drain(&mut ends);
    assert_eq!(ends[0].stream.room().now_or_never(), Some(Ok(())));
}

#[test]
fn a_new_carrier_ends_the_old_one_whose_drop_then_changes_nothing() {
    let mut end = End::new();
    let newer = end.stream.carrier();
    assert_eq!(end.frames.next().now_or_never(), Some(None));
    drop(end.carrier);
    assert!(end.stream.is_carried());
    drop(newer);
    assert!(!end.stream.is_carried());
}

#[test]
fn a_gap_or_a_claim_to_have_taken_too_much_closes_it() {
    let gap = Flow {
        number: 1,
        part: Some(Part::Begin(0)),
        ..Flow::default()
    };
    let too_much = Flow {
        taken: 1,
        ..Flow::default()
    };
    for frame in [gap, too_much] {
        let end = End::new();
        assert!(end.carrier.receive(frame).is_err());
        assert_eq!(end.stream.check().unwrap_err().code(), ErrorCode::BadStream);
    }
}

#[tokio::test(start_paused = true)]
async fn each_reconnect_starts_the_grace_afresh() {
    const GRACE: Duration = Duration::from_secs(10);
    let stream = ResumableStream::new(1);
    let started = Instant::now();
    let reconnecting = async {
        sleep(GRACE - Duration::from_secs(1)).await;
        let _carrier = stream.carrier();
        sleep(5 * GRACE).await;
    };
    let waiting = async {
        stream.abandoned(GRACE).await;
        started.elapsed()
    };
    let (waited, ()) = tokio::join!(waiting, reconnecting);
    assert_eq!(waited, Duration::from_secs(69));
}
