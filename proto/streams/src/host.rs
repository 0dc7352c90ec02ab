//! The node's end of a stream: whoever calls is joined to its tether.

use std::{convert::Infallible, pin::pin, time::Duration};

use drover_proto::{
    ErrorCode,
    limits::STREAM_GRACE,
    time::rough,
    v1::{Flow, Problem},
};
use futures_util::StreamExt;
use tokio::{sync::mpsc, time::timeout};

use crate::Tether;

/// How long a caller is given to read that it has been refused.
const REFUSAL_WAIT: Duration = Duration::from_secs(5);

/// One stream from the relay, whose first frame has been read.
pub struct Caller {
    pub first: Flow,
    pub from: mpsc::Receiver<Flow>,
    pub to: mpsc::Sender<Flow>,
}

impl Caller {
    /// Carries the tether until the stream breaks or another caller takes its place.
    /// The tether counts as carried from this call on, not from the first poll.
    pub fn carry(mut self, tether: &Tether) -> impl Future<Output = ()> + Send + use<> {
        let (carrier, tether) = (tether.carrier(), tether.clone());
        async move {
            let hearing = async {
                carrier.hear(std::mem::take(&mut self.first)).ok()?;
                loop {
                    carrier.hear(self.from.recv().await?).ok()?;
                }
            };
            let telling = async {
                let mut frames = pin!(carrier.frames(0));
                loop {
                    self.to.send(frames.next().await?).await.ok()?;
                }
            };
            let _: Option<()> = tokio::select! {
                ended = hearing => ended,
                ended = telling => ended,
                _ = tether.closed() => None,
            };
            drop(carrier);
            if let Err(problem) = tether.check() {
                self.refuse(problem);
            }
        }
    }

    pub fn refuse(mut self, why: Problem) {
        tokio::spawn(timeout(REFUSAL_WAIT, async move {
            drop(
                self.to
                    .send(Flow {
                        refusal: Some(why),
                        ..Flow::default()
                    })
                    .await,
            );
            while self.from.recv().await.is_some() {}
        }));
    }
}

/// Serves the first session that calls, and closes the tether if that stays away.
pub async fn host(tether: &Tether, mut callers: mpsc::Receiver<Caller>) -> Infallible {
    let mut session = None;
    let answering = async {
        while let Some(caller) = callers.recv().await {
            if caller.first.recorder
                || *session.get_or_insert(caller.first.session) != caller.first.session
            {
                caller.refuse(Problem::new(
                    ErrorCode::Taken,
                    "another command is serving this job; start a new one",
                ));
            } else {
                tokio::spawn(caller.carry(tether));
            }
        }
    };
    let giving_up = async {
        tether.abandoned(STREAM_GRACE).await;
        let why = format!(
            "it was ended after {} without the command that started it",
            rough(STREAM_GRACE)
        );
        tether.close(Problem::new(ErrorCode::ReaderLost, why));
    };
    tokio::join!(answering, giving_up);
    std::future::pending().await
}
