//! The connections to a supervisor: agents that wait for its report, readers, and streams.

use std::io;

use drover_proto::{
    limits::PIPE_WINDOW_BYTES,
    v1::{Empty, Offsets, PipeDown, PipeUp, pipe_down, pipe_up},
};
use drover_streams::IncomingStream;
use tokio::{
    net::UnixListener,
    sync::{mpsc, watch},
    task::JoinSet,
};

use crate::{
    command::state::{Shared, State, until},
    wire,
    wire::{WireMessage, WireReader, WireWriter},
};

pub(super) async fn accept(
    listener: UnixListener,
    shared: Shared,
    calls: mpsc::Sender<IncomingStream>,
) {
    let mut peers = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while peers.try_join_next().is_some() {}
        if let Ok((incoming, outgoing)) = wire::split(stream) {
            peers.spawn(serve_peer(
                incoming,
                outgoing,
                shared.clone(),
                calls.clone(),
            ));
        }
    }
}

/// A connection's first message says what it is for.
async fn serve_peer(
    mut incoming: WireReader,
    outgoing: WireWriter,
    shared: Shared,
    calls: mpsc::Sender<IncomingStream>,
) {
    match incoming.next().await {
        Some(WireMessage::Collect(_)) => serve_agent(incoming, outgoing, shared).await,
        Some(WireMessage::Up(PipeUp {
            frame: Some(pipe_up::Frame::Have(from)),
        })) => serve_reader(incoming, outgoing, from, shared).await,
        Some(WireMessage::Flow(first)) => {
            let (received, from) = mpsc::channel(1);
            let (to, to_send) = mpsc::channel(1);
            if calls.send(IncomingStream { first, from, to }).await.is_ok() {
                wire::bridge(incoming, outgoing, to_send, received).await;
            }
        }
        _ => {}
    }
}

/// The agent counts as present from this call on, not from the first poll.
pub(super) fn serve_agent(
    incoming: WireReader,
    outgoing: WireWriter,
    shared: Shared,
) -> impl Future<Output = ()> {
    shared.send_modify(|state| state.agents += 1);
    async move {
        // Sending fails when the agent has gone, which the receiving side notices too.
        let _ = tokio::join!(
            send_to_agent(outgoing, &shared),
            receive_from_agent(incoming, &shared)
        );
    }
}

/// Tells the agent of each phase, and ends with the report.
async fn send_to_agent(mut outgoing: WireWriter, shared: &Shared) -> io::Result<()> {
    let mut phase = String::new();
    let mut has_asked_for_link = false;
    loop {
        until(shared, |state| {
            state.report.is_some()
                || state.signals.phase != phase
                || state.signals.wants_link && !has_asked_for_link
        })
        .await;
        let report = shared.borrow().report.clone();
        if let Some(report) = report {
            return outgoing.send(WireMessage::Report(Box::new(report))).await;
        }
        let signals = shared.borrow().signals.clone();
        phase = signals.phase;
        outgoing.send(WireMessage::Phase(phase.clone())).await?;
        if signals.wants_link && !has_asked_for_link {
            has_asked_for_link = true;
            outgoing.send(WireMessage::WantLink(Empty {})).await?;
        }
    }
}

async fn receive_from_agent(mut incoming: WireReader, shared: &Shared) {
    while let Some(message) = incoming.next().await {
        shared.send_modify(|state| match message {
            WireMessage::Cancel(_) => state.signals.cancelled = Some("it was cancelled"),
            WireMessage::Linked(_) => state.signals.linked = true,
            WireMessage::Release(_) => state.released = true,
            _ => {}
        });
    }
    shared.send_modify(|state| state.agents -= 1);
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
        if self.stdin_taken.replace(state.input.taken()) != Some(state.input.taken()) {
            return Some(pipe_down::Frame::StdinTaken(state.input.taken()));
        }
        for which in [self.turn, 1 - self.turn] {
            let has_room =
                self.sent[which].saturating_sub(acknowledged[which]) < PIPE_WINDOW_BYTES as u64;
            if has_room && let Some(data) = state.outputs[which].piece(self.sent[which]) {
                self.sent[which] = data.offset + data.bytes.len() as u64;
                self.turn = 1 - which;
                return Some(if which == 0 {
                    pipe_down::Frame::Stdout(data)
                } else {
                    pipe_down::Frame::Stderr(data)
                });
            }
        }
        let [stdout, stderr] = state.written();
        let at_end = state.report.is_some() && self.sent == [stdout, stderr];
        if !at_end || self.ended {
            return None;
        }
        self.ended = true;
        Some(pipe_down::Frame::End(Offsets { stdout, stderr }))
    }
}
