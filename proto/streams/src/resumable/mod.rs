//! One end of a stream that outlasts the connections which carry it. The rules are in `state`, and
//! this adds the waiting.

mod state;
#[cfg(test)]
mod tests;

use std::time::Duration;

use drover_proto::v1::{Flow, Problem, flow::Part};
use futures_util::{Stream, stream};
use state::{Cursor, State};
use tokio::{sync::watch, time::timeout};

/// Clones are the same end of the same stream.
#[derive(Clone)]
pub struct ResumableStream(watch::Sender<State>);

impl ResumableStream {
    /// `window` is how much may be on its way, at most
    /// [`STREAM_WINDOW_BYTES`](drover_proto::limits::STREAM_WINDOW_BYTES).
    pub fn new(window: usize) -> Self {
        Self(watch::Sender::new(State::new(window)))
    }

    /// Waits until `holds`, and fails if the stream is closed first.
    async fn until(&self, holds: impl Fn(&State) -> bool) -> Result<(), Problem> {
        let mut changes = self.0.subscribe();
        let state = changes
            .wait_for(|state| state.closed.is_some() || holds(state))
            .await
            .expect("`self` holds the sender");
        state.closed.clone().map_or(Ok(()), Err)
    }

    pub fn has_room(&self) -> bool {
        self.0.borrow().has_room()
    }

    pub async fn room(&self) -> Result<(), Problem> {
        self.until(State::has_room).await
    }

    /// Resolves once fewer than `count` parts are on their way.
    pub async fn keeps_fewer_than(&self, count: usize) -> Result<(), Problem> {
        self.until(|state| state.parts_in_flight() < count).await
    }

    pub async fn send(&self, part: Part) -> Result<(), Problem> {
        self.room().await?;
        self.push(part);
        Ok(())
    }

    /// Sends without waiting for room, so the caller must have seen that there is some, or have
    /// little to say.
    pub fn push(&self, part: Part) {
        self.0.send_modify(|state| state.push(part));
    }

    /// Resolves once the other end has taken everything. Call it only after a part that ends a
    /// conversation, since the other end does not confirm every part.
    pub async fn delivered(&self) -> Result<(), Problem> {
        self.until(|state| state.parts_in_flight() == 0).await
    }

    /// Waits for the next part. Dropping the future loses nothing.
    pub async fn take(&self) -> Result<Part, Problem> {
        loop {
            self.until(State::has_arrivals).await?;
            if let Some(part) = self.try_take() {
                return Ok(part);
            }
        }
    }

    pub fn try_take(&self) -> Option<Part> {
        let mut part = None;
        self.0.send_if_modified(|state| {
            let Some(frame) = state.take() else {
                return false;
            };
            part = frame.part;
            // The carrier is woken only if it now has something to say.
            frame.confirm
        });
        part
    }

    /// Fails every wait at this end, now and later. The first reason stays.
    pub fn close(&self, why: Problem) {
        self.0.send_modify(|state| {
            state.closed.get_or_insert(why);
        });
    }

    pub async fn closed(&self) -> Problem {
        let ended = self.until(|_| false).await;
        ended.expect_err("only closing ends this wait")
    }

    /// Fails if the stream has been closed.
    pub fn check(&self) -> Result<(), Problem> {
        self.0.borrow().closed.clone().map_or(Ok(()), Err)
    }

    pub fn is_carried(&self) -> bool {
        self.0.borrow().is_carried
    }

    /// Resolves once it is carried, or is not, as asked.
    pub async fn until_carried(&self, carried: bool) {
        let mut changes = self.0.subscribe();
        // The wait cannot fail, since `self` holds the sender.
        let _ = changes.wait_for(|state| state.is_carried == carried).await;
    }

    /// Resolves once nothing has carried it for `grace` on end.
    pub async fn abandoned(&self, grace: Duration) {
        loop {
            self.until_carried(false).await;
            if timeout(grace, self.until_carried(true)).await.is_err() {
                return;
            }
        }
    }

    /// Makes a carrier, which takes the place of any earlier one.
    pub fn carrier(&self) -> Carrier {
        let mut number = 0;
        self.0.send_modify(|state| number = state.attach());
        Carrier {
            stream: self.clone(),
            number,
        }
    }
}

/// One connection's turn at carrying a stream. Dropping it ends its outgoing frames.
pub struct Carrier {
    stream: ResumableStream,
    number: u64,
}

impl Carrier {
    /// A frame that cannot be right, or a refusal, closes the stream.
    pub fn receive(&self, frame: Flow) -> Result<(), Problem> {
        let mut received = Ok(());
        self.stream
            .0
            .send_modify(|state| received = state.receive(frame));
        if let Err(problem) = &received {
            self.stream.close(problem.clone());
        }
        received
    }

    /// Yields a greeting that names `session`, all that is still unacknowledged, and then whatever
    /// is sent.
    pub fn frames(&self, session: u64) -> impl Stream<Item = Flow> + Send + use<> {
        let outgoing = Outgoing {
            changes: self.stream.0.subscribe(),
            cursor: Cursor::new(self.number, session),
        };
        stream::unfold(outgoing, |mut outgoing| async move {
            let frame = outgoing.next().await?;
            Some((frame, outgoing))
        })
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        self.stream.0.send_modify(|state| state.detach(self.number));
    }
}

struct Outgoing {
    changes: watch::Receiver<State>,
    cursor: Cursor,
}

impl Outgoing {
    /// Returns `None` once the carrier's turn is over.
    async fn next(&mut self) -> Option<Flow> {
        loop {
            {
                let state = self.changes.borrow_and_update();
                if !state.is_current(&self.cursor) {
                    return None;
                }
                if let Some(frame) = state.next_frame(&mut self.cursor) {
                    return Some(frame);
                }
            }
            self.changes.changed().await.ok()?;
        }
    }
}
