//! A shell on a terminal of its own, which one operator at a time is attached to.

mod attachments;
mod processes;
mod recorder;
mod screen;

use std::{io, time::Duration};

use attachments::{AttachEvent, Attachments};
use bytes::{Buf, Bytes};
use drover_ops::operations::{Call, streams::Shell};
use drover_proto::{
    ErrorCode,
    limits::{DEFAULT_SHELL_LINGER, RAW_READER_GRACE, STREAM_GRACE},
    time::rough,
    v1::{Empty, Outcome, Problem, Report, Window, flow::Part},
};
use drover_streams::{Caller, cut_short};
pub(super) use processes::Processes;
use processes::Pty;
use recorder::Recorder;
use screen::Screen;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};

use super::{Cgroups, Shared, cancelled};
use crate::wire::Spec;

/// How long the end of a recording waits for a relay that is away.
const RECORDER_TIMEOUT: Duration = Duration::from_secs(86_400);
/// The same when the machine is shutting down, and for the last output of a shell that was cut
/// short.
const BRIEF_WAIT: Duration = Duration::from_secs(1);
/// Pieces that a terminal can still hold when its shell ends, with room to spare.
const LAST_READS: usize = 64;

/// What the operator's terminal shows.
#[derive(PartialEq)]
enum View {
    Live,
    /// It has missed output, and is to be painted anew.
    Behind,
    /// The same, once it has said how large it is.
    New,
}

struct Session<'a> {
    attachments: &'a mut Attachments,
    pty: Pty,
    screen: Screen,
    recorder: Recorder,
    view: View,
    /// Typed, and not yet taken by the terminal.
    input: Bytes,
}

/// Also returns what the shell may have left running.
pub(super) async fn serve(
    call: &Call,
    spec: &Spec,
    callers: mpsc::Receiver<Caller>,
    shared: &Shared,
    cgroups: &Cgroups,
) -> (Report, Option<Processes>) {
    let mut attachments = Attachments::new(callers);
    // Nothing runs until somebody is there to see it, who may have left during a long wait for
    // approval.
    let started = async {
        let (shell, window) = (
            call.parse::<Shell>()?,
            first_window(&mut attachments, shared).await?,
        );
        let start = || -> io::Result<_> {
            let (recorder, pty) = (
                Recorder::new(attachments.recorder.clone(), spec.settings.dir(), window)?,
                Pty::open(window)?,
            );
            Ok((
                Processes::start(&shell, spec, &pty, cgroups)?,
                pty,
                recorder,
            ))
        };
        let parts = start().map_err(|error| {
            Problem::new(
                ErrorCode::CannotStart,
                format!("the node could not open a terminal: {error}"),
            )
        })?;
        Ok((
            shell
                .linger_ms
                .map_or(DEFAULT_SHELL_LINGER, Duration::from_millis),
            window,
            parts,
        ))
    };
    let (linger, window, (mut processes, pty, recorder)) = match started.await {
        Ok(started) => started,
        Err(problem) => return (cut_short(problem), None),
    };
    let mut session = Session {
        attachments: &mut attachments,
        pty,
        screen: Screen::new(window),
        recorder,
        view: View::Live,
        input: Bytes::new(),
    };
    let ended = session.run(&mut processes, linger, shared).await;
    session.finish();
    let limit = if ended.is_ok() {
        RAW_READER_GRACE
    } else {
        BRIEF_WAIT
    };
    let report = processes.end(ended).await;
    await_delivery(&mut attachments, spec, shared, limit).await;
    (report, Some(processes))
}

async fn first_window(attachments: &mut Attachments, shared: &Shared) -> Result<Window, Problem> {
    loop {
        tokio::select! {
            event = attachments.next(true, STREAM_GRACE) => match event {
                AttachEvent::Part(Part::Window(window)) => return Ok(screen::within_bounds(window)),
                AttachEvent::Part(Part::End(_)) => return Err(hung_up()),
                AttachEvent::Abandoned => return Err(Problem::new(ErrorCode::ReaderLost, "nobody attached to it, so it never started")),
                _ => {}
            },
            why = cancelled(shared) => return Err(Problem::new(ErrorCode::Cancelled, why)),
        }
    }
}

fn hung_up() -> Problem {
    Problem::new(ErrorCode::HungUp, "its operator hung up")
}

impl Session<'_> {
    /// Returns when the shell has ended, or with the reason for which it must.
    async fn run(
        &mut self,
        processes: &mut Processes,
        linger: Duration,
        shared: &Shared,
    ) -> Result<(), Problem> {
        let mut cancel = std::pin::pin!(cancelled(shared));
        loop {
            let viewer = self.attachments.viewer.clone();
            // A slow operator holds the shell up, and an absent one does not. Nothing goes
            // unrecorded.
            let waits_for_viewer = viewer.is_carried() && !viewer.has_room();
            let waits_for_recorder = !self.attachments.recorder.has_room();
            if self.view == View::Behind && viewer.is_carried() && viewer.has_room() {
                self.screen
                    .paint()
                    .for_each(|piece| viewer.push(Part::Bytes(piece)));
                self.view = View::Live;
            }
            tokio::select! {
                event = self.attachments.next(self.input.is_empty(), linger) => self.receive(event, linger)?,
                written = self.pty.tty.write(&self.input), if !self.input.is_empty() => {
                    self.input.advance(written.unwrap_or(self.input.len()));
                }
                output = self.pty.tty.read(), if !waits_for_viewer && !waits_for_recorder => {
                    let output = output.map_err(|error| Problem::new(ErrorCode::TerminalFailed, format!("its terminal failed: {error}")))?;
                    self.show(output, viewer.has_room());
                }
                _ = viewer.room(), if waits_for_viewer => {}
                room = self.recorder.room(), if waits_for_recorder => room?,
                () = sleep_until(self.recorder.due.unwrap_or_else(Instant::now)), if self.recorder.due.is_some() => self.recorder.flush(),
                () = processes.exit() => return Ok(()),
                why = &mut cancel => return Err(Problem::new(ErrorCode::Cancelled, why)),
            }
        }
    }

    fn receive(&mut self, event: AttachEvent, linger: Duration) -> Result<(), Problem> {
        match event {
            AttachEvent::Part(Part::Bytes(input)) => self.input = input,
            AttachEvent::Part(Part::Window(window)) => self.resize(screen::within_bounds(window)),
            AttachEvent::Part(Part::End(_)) => return Err(hung_up()),
            AttachEvent::RecordingFull(why) => return Err(why),
            AttachEvent::TakenOver => self.view = View::New,
            AttachEvent::Abandoned => {
                return Err(Problem::new(
                    ErrorCode::ReaderLost,
                    format!("it was ended after {} with nobody attached", rough(linger)),
                ));
            }
            AttachEvent::Part(_) | AttachEvent::PresenceChanged => {}
        }
        Ok(())
    }

    fn resize(&mut self, window: Window) {
        if self.screen.resize(window) {
            self.pty.resize(window);
            self.recorder.resize(window);
        } else if self.view == View::New {
            self.pty.ask_for_redraw();
        }
        if self.view == View::New {
            self.view = View::Behind;
        }
    }

    fn show(&mut self, output: Bytes, has_room: bool) {
        match self.view {
            View::Live if has_room => self.attachments.viewer.push(Part::Bytes(output.clone())),
            View::Live => self.view = View::Behind,
            View::Behind | View::New => {}
        }
        self.screen.show(&output);
        self.recorder.output(output);
    }

    /// Passes on the last output, and hangs the terminal up.
    fn finish(mut self) {
        for _ in 0..LAST_READS {
            let Ok(output) = self.pty.tty.read_now() else {
                break;
            };
            self.show(output, true);
        }
        if self.view != View::Live {
            self.screen
                .paint()
                .for_each(|piece| self.attachments.viewer.push(Part::Bytes(piece)));
        }
        self.attachments.viewer.push(Part::End(Empty {}));
        self.recorder.finish();
    }
}

/// Holds the report back until the relay has the whole recording, and the operator the last output.
async fn await_delivery(
    attachments: &mut Attachments,
    spec: &Spec,
    shared: &Shared,
    limit: Duration,
) {
    let (recorder, viewer) = (attachments.recorder.clone(), attachments.viewer.clone());
    let recorded = async {
        let started = Instant::now();
        loop {
            sleep(BRIEF_WAIT).await;
            // Without its folder the node itself is gone, and no relay will come.
            if shared.borrow().signals.terminated
                || !spec.settings.dir().exists()
                || started.elapsed() > RECORDER_TIMEOUT
            {
                return;
            }
        }
    };
    let delivering = async {
        tokio::select! {
            _ = recorder.delivered() => {}
            () = recorded => return,
        }
        drop(tokio::time::timeout(limit, viewer.delivered()).await);
    };
    tokio::select! {
        () = delivering => {}
        () = async { loop { attachments.next(true, Duration::MAX).await; } } => {}
    }
}

/// The report of a shell that ended by itself.
fn report_exit(exit_code: Option<i32>, signal: Option<i32>) -> Report {
    Report {
        exit_code,
        signal,
        ..Report::of(if exit_code == Some(0) {
            Outcome::Succeeded
        } else {
            Outcome::Failed
        })
    }
}
