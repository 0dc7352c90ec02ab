//! The connections to a supervisor: agents that wait for its report, readers, and streams.

use drover_proto::{
    limits::PIPE_WINDOW_BYTES,
    v1::{Empty, Offsets, PipeDown, PipeUp, pipe_down, pipe_up},
};
use drover_streams::Caller;
use tokio::{
    net::UnixListener,
    sync::{mpsc, watch},
    task::JoinSet,
};

use super::{Shared, State};
use crate::wire::{self, WireMessage, WireReader, WireWriter};

pub(super) async fn accept(listener: UnixListener, shared: Shared, calls: mpsc::Sender<Caller>) {
    let mut peers = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while peers.try_join_next().is_some() {}
        let Ok((mut incoming, outgoing)) = wire::split(stream) else {
            continue;
        };
        let (shared, calls) = (shared.clone(), calls.clone());
        peers.spawn(async move {
            match incoming.next().await {
                Some(WireMessage::Collect(_)) => serve_agent(incoming, outgoing, shared).await,
                Some(WireMessage::Up(PipeUp {
                    frame: Some(pipe_up::Frame::Have(from)),
                })) => serve_reader(incoming, outgoing, from, shared).await,
                Some(WireMessage::Flow(first)) => {
                    let ((heard, from), (to, said)) = (mpsc::channel(1), mpsc::channel(1));
                    if calls.send(Caller { first, from, to }).await.is_ok() {
                        wire::bridge(
                            (incoming, outgoing),
                            (said, WireMessage::Flow),
                            (heard, WireMessage::into_flow),
                        )
                        .await;
                    }
                }
                _ => {}
            }
        });
    }
}

/// The agent counts as present from this call on, not from the first poll.
pub(super) fn serve_agent(
    mut incoming: WireReader,
    mut outgoing: WireWriter,
    shared: Shared,
) -> impl Future<Output = ()> {
    shared.send_modify(|state| state.agents += 1);
    async move {
        let report = async {
            let (mut changes, mut phase, mut asked) = (shared.subscribe(), String::new(), false);
            loop {
                let is_news = |state: &State| {
                    state.report.is_some()
                        || state.signals.phase != phase
                        || state.signals.wants_link && !asked
                };
                let (report, signals) = changes
                    .wait_for(is_news)
                    .await
                    .map(|state| (state.report.clone(), state.signals.clone()))
                    .ok()?;
                if let Some(report) = report {
                    return outgoing
                        .send(WireMessage::Report(Box::new(report)))
                        .await
                        .ok();
                }
                phase = signals.phase;
                outgoing
                    .send(WireMessage::Phase(phase.clone()))
                    .await
                    .ok()?;
                if signals.wants_link && !std::mem::replace(&mut asked, true) {
                    outgoing.send(WireMessage::WantLink(Empty {})).await.ok()?;
                }
            }
        };
        let orders = async {
            while let Some(order) = incoming.next().await {
                shared.send_modify(|state| match order {
                    WireMessage::Cancel(_) => state.signals.cancelled = Some("it was cancelled"),
                    WireMessage::Linked(_) => state.signals.linked = true,
                    WireMessage::Release(_) => state.released = true,
                    _ => {}
                });
            }
            shared.send_modify(|state| state.agents -= 1);
        };
        tokio::join!(report, orders);
    }
}

async fn serve_reader(incoming: WireReader, outgoing: WireWriter, from: Offsets, shared: Shared) {
    shared.send_modify(|state| state.readers += 1);
    let (acknowledge, acknowledged) = watch::channel([from.stdout, from.stderr]);
    tokio::select! {
        _ = receive_from_reader(incoming, acknowledge, &shared) => {}
        _ = send_to_reader(outgoing, acknowledged, &shared) => {}
    }
    shared.send_modify(|state| state.readers -= 1);
}

async fn receive_from_reader(
    mut incoming: WireReader,
    acknowledge: watch::Sender<[u64; 2]>,
    shared: &Shared,
) -> Option<()> {
    let mut in_order = true;
    while in_order {
        let have = *acknowledge.borrow();
        shared.send_modify(|state| {
            state.read = [0, 1].map(|which| state.read[which].max(have[which]))
        });
        let WireMessage::Up(PipeUp { frame: Some(frame) }) = incoming.next().await? else {
            continue;
        };
        match frame {
            pipe_up::Frame::Have(have) => {
                acknowledge.send_replace([have.stdout, have.stderr]);
            }
            pipe_up::Frame::Stdin(data) => {
                shared.send_modify(|state| in_order = state.input.receive(&data))
            }
            pipe_up::Frame::StdinEnd(end) => {
                shared.send_modify(|state| state.input.end = Some(end))
            }
        }
    }
    None
}

async fn send_to_reader(
    mut outgoing: WireWriter,
    mut acknowledged: watch::Receiver<[u64; 2]>,
    shared: &Shared,
) -> Option<()> {
    let mut changes = shared.subscribe();
    let mut cursor = ReaderCursor {
        sent: *acknowledged.borrow(),
        stdin_taken: None,
        turn: 0,
        ended: false,
    };
    loop {
        let next = cursor.next(
            &changes.borrow_and_update(),
            *acknowledged.borrow_and_update(),
        );
        match next {
            Some(frame) => outgoing
                .send(WireMessage::Down(PipeDown { frame: Some(frame) }))
                .await
                .ok()?,
            None => tokio::select! {
                changed = changes.changed() => changed.ok()?,
                changed = acknowledged.changed() => changed.ok()?,
            },
        }
    }
}

/// What one reader has been told so far.
struct ReaderCursor {
    sent: [u64; 2],
    stdin_taken: Option<u64>,
    /// The stream to go first next time, so that neither starves the other.
    turn: usize,
    ended: bool,
}

impl ReaderCursor {
    fn next(&mut self, state: &State, acknowledged: [u64; 2]) -> Option<pipe_down::Frame> {
        if self.stdin_taken.replace(state.input.taken) != Some(state.input.taken) {
            return Some(pipe_down::Frame::StdinTaken(state.input.taken));
        }
        for which in [self.turn, 1 - self.turn] {
            let has_room =
                self.sent[which].saturating_sub(acknowledged[which]) < PIPE_WINDOW_BYTES as u64;
            if let Some(data) = has_room
                .then(|| state.outputs[which].piece(self.sent[which]))
                .flatten()
            {
                (self.sent[which], self.turn) = (data.offset + data.bytes.len() as u64, 1 - which);
                return Some([pipe_down::Frame::Stdout, pipe_down::Frame::Stderr][which](
                    data,
                ));
            }
        }
        let [stdout, stderr] = state.written();
        let at_end = state.report.is_some() && self.sent == [stdout, stderr];
        (at_end && !std::mem::replace(&mut self.ended, true))
            .then_some(pipe_down::Frame::End(Offsets { stdout, stderr }))
    }
}
