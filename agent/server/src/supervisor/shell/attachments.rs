//! Who is attached to a shell: the latest session to come, and the relay's recorder.

use std::{collections::VecDeque, time::Duration};

use drover_proto::{
    ErrorCode,
    limits::STREAM_WINDOW_BYTES,
    v1::{Problem, flow::Part},
};
use drover_streams::{IncomingStream, ResumableStream};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

/// This is small, so that little is still on its way when Ctrl-C stops a flood.
const OUTPUT_WINDOW_BYTES: usize = 256 << 10;
const MAX_DISPLACED: usize = 64;

pub(super) struct Attachments {
    callers: mpsc::Receiver<IncomingStream>,
    pub recorder: ResumableStream,
    /// Each session has its own.
    pub viewer: ResumableStream,
    session: Option<u64>,
    /// Sessions that must not take the shell back when their connections return.
    displaced: VecDeque<u64>,
    alone_since: Option<Instant>,
}

pub(super) enum AttachEvent {
    Part(Part),
    /// A new session has taken the shell over.
    TakenOver,
    /// Somebody has come back, or has gone.
    PresenceChanged,
    Abandoned,
    /// The relay wants the shell ended, because it cannot go on recording it.
    RecordingFull(Problem),
}

impl Attachments {
    pub(super) fn new(callers: mpsc::Receiver<IncomingStream>) -> Self {
        Self {
            callers,
            recorder: ResumableStream::new(STREAM_WINDOW_BYTES),
            viewer: ResumableStream::new(OUTPUT_WINDOW_BYTES),
            session: None,
            displaced: VecDeque::new(),
            alone_since: Some(Instant::now()),
        }
    }

    /// This loses nothing if it is dropped.
    pub(super) async fn next(&mut self, takes_parts: bool, linger: Duration) -> AttachEvent {
        let alone_for = self.alone_since.map(|since| since.elapsed());
        let time_left = linger.saturating_sub(alone_for.unwrap_or_default());
        tokio::select! {
            biased;
            Some(caller) = self.callers.recv() => self.admit(caller),
            Ok(Part::Failure(why)) = self.recorder.take() => AttachEvent::RecordingFull(why),
            part = self.viewer.take(), if takes_parts => match part {
                Ok(part) => AttachEvent::Part(part),
                Err(problem) => self.displace(problem),
            },
            () = self.viewer.until_carried(false), if alone_for.is_none() => {
                self.alone_since = Some(Instant::now());
                AttachEvent::PresenceChanged
            }
            () = sleep(time_left), if alone_for.is_some() => AttachEvent::Abandoned,
        }
    }

    fn admit(&mut self, caller: IncomingStream) -> AttachEvent {
        let session = caller.first.session;
        let taken_over = Problem::new(
            ErrorCode::Taken,
            "another terminal has attached to the shell",
        );
        if caller.first.recorder {
            tokio::spawn(caller.carry(&self.recorder));
            return AttachEvent::PresenceChanged;
        }
        if self.displaced.contains(&session) {
            caller.refuse(taken_over);
            return AttachEvent::PresenceChanged;
        }
        let event = if self.session == Some(session) {
            AttachEvent::PresenceChanged
        } else {
            self.displace(taken_over)
        };
        self.session = Some(session);
        self.alone_since = None;
        tokio::spawn(caller.carry(&self.viewer));
        event
    }

    fn displace(&mut self, why: Problem) -> AttachEvent {
        std::mem::replace(&mut self.viewer, ResumableStream::new(OUTPUT_WINDOW_BYTES)).close(why);
        if let Some(session) = self.session.take() {
            self.displaced.push_front(session);
        }
        self.displaced.truncate(MAX_DISPLACED);
        AttachEvent::TakenOver
    }
}
