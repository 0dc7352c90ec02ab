//! The node's end of a stream: each connection from the relay is joined to it.

use std::{convert::Infallible, pin::pin, time::Duration};

use drover_proto::{
    ErrorCode,
    limits::STREAM_GRACE,
    time::rough,
    v1::{Flow, Problem},
};
use futures_util::StreamExt;
use tokio::{sync::mpsc, time::timeout};

use crate::resumable::{Carrier, ResumableStream};

/// How long the operator's end is given to read that it has been refused.
const REFUSAL_WAIT: Duration = Duration::from_secs(5);

/// One stream from the relay, whose first frame has been read.
pub struct IncomingStream {
    pub first: Flow,
    pub from: mpsc::Receiver<Flow>,
    pub to: mpsc::Sender<Flow>,
}

impl IncomingStream {
    /// Carries `stream` until this connection breaks or another takes its place.
    /// The stream counts as carried from this call on, not from the first poll.
    pub fn carry(mut self, stream: &ResumableStream) -> impl Future<Output = ()> + Send + use<> {
        let carrier = stream.carrier();
        let stream = stream.clone();
        async move {
            tokio::select! {
                () = receive_all(&carrier, std::mem::take(&mut self.first), &mut self.from) => {}
                () = send_all(&carrier, &self.to) => {}
                _ = stream.closed() => {}
            }
            drop(carrier);
            if let Err(problem) = stream.check() {
                self.refuse(problem);
            }
        }
    }

    /// The refusal is sent by a task that nobody holds, since it must outlive the work that
    /// refuses. It ends with the connection, or after a few seconds.
    pub fn refuse(mut self, why: Problem) {
        let refusal = Flow {
            refusal: Some(why),
            ..Flow::default()
        };
        tokio::spawn(timeout(REFUSAL_WAIT, async move {
            // If the connection has gone, there is nobody to tell.
            let _ = self.to.send(refusal).await;
            while self.from.recv().await.is_some() {}
        }));
    }
}

async fn receive_all(carrier: &Carrier, first: Flow, from: &mut mpsc::Receiver<Flow>) {
    let mut frame = first;
    while carrier.receive(frame).is_ok() {
        match from.recv().await {
            Some(next) => frame = next,
            None => return,
        }
    }
}

async fn send_all(carrier: &Carrier, to: &mpsc::Sender<Flow>) {
    let mut frames = pin!(carrier.frames(0));
    while let Some(frame) = frames.next().await {
        if to.send(frame).await.is_err() {
            return;
        }
    }
}

/// Serves the first session that connects, and closes the stream if that stays away.
pub async fn serve_first_session(
    stream: &ResumableStream,
    mut connections: mpsc::Receiver<IncomingStream>,
) -> Infallible {
    let mut session = None;
    let accepting = async {
        while let Some(incoming) = connections.recv().await {
            let greeting = &incoming.first;
            if greeting.recorder || *session.get_or_insert(greeting.session) != greeting.session {
                incoming.refuse(Problem::new(
                    ErrorCode::Taken,
                    "another command is serving this job; start a new one",
                ));
            } else {
                // The task belongs to its connection, and not to this future: the last parts and
                // the reason for closing are sent after the work has ended.
                tokio::spawn(incoming.carry(stream));
            }
        }
    };
    let giving_up = async {
        stream.abandoned(STREAM_GRACE).await;
        let why = format!(
            "it was ended after {} without the command that started it",
            rough(STREAM_GRACE)
        );
        stream.close(Problem::new(ErrorCode::ReaderLost, why));
    };
    tokio::join!(accepting, giving_up);
    std::future::pending().await
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::flow::Part;
    use tokio::time::Instant;

    use super::*;

    /// Returns the operator's ends of a new connection.
    async fn connect(
        node: &mpsc::Sender<IncomingStream>,
        session: u64,
    ) -> (mpsc::Sender<Flow>, mpsc::Receiver<Flow>) {
        let (to_node, from) = mpsc::channel(8);
        let (to, from_node) = mpsc::channel(8);
        let first = Flow {
            session,
            ..Flow::default()
        };
        assert!(node.send(IncomingStream { first, from, to }).await.is_ok());
        (to_node, from_node)
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_first_session_may_return_and_it_is_awaited_for_the_grace() {
        let stream = ResumableStream::new(1 << 20);
        stream.push(Part::Begin(7));
        let (node, connections) = mpsc::channel(1);
        let operating = async {
            for _ in 0..2 {
                let (_to_node, mut from_node) = connect(&node, 1).await;
                assert_eq!(from_node.recv().await.unwrap().part, None);
                assert_eq!(from_node.recv().await.unwrap().part, Some(Part::Begin(7)));
            }
            let left = Instant::now();
            let (_to_node, mut from_node) = connect(&node, 2).await;
            let refusal = from_node.recv().await.unwrap().refusal.unwrap();
            assert_eq!(refusal.code(), ErrorCode::Taken);
            assert_eq!(stream.closed().await.code(), ErrorCode::ReaderLost);
            assert_eq!(left.elapsed(), STREAM_GRACE);
        };
        tokio::select! {
            () = operating => {}
            never = serve_first_session(&stream, connections) => match never {},
        }
    }
}
