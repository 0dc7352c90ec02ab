//! A shell on a terminal of its own, which one operator at a time is attached to.

mod attachments;
mod pty;
mod recorder;
mod screen;

use std::{io, time::Duration};

use attachments::{AttachEvent, Attachments};
use bytes::{Buf, Bytes};
use drover_ops::operations::streams::Shell;
use drover_platform::processes::TreeSpawner;
use drover_proto::{
    ErrorCode,
    limits::{DEFAULT_SHELL_LINGER, RAW_READER_GRACE, STREAM_GRACE},
    time::rough,
    v1::{Empty, Outcome, Problem, Report, Window, flow::Part},
};
use drover_streams::{IncomingStream, cut_short};
use pty::Pty;
use recorder::Recorder;
use screen::Screen;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    command::{
        state::{Shared, cancelled},
        tree::{TERM_GRACE, TreeOwner, WatchedTree, report_exit},
    },
    wire::Spec,
};

/// How long the end of a recording waits for a relay that is away.
const RECORDER_TIMEOUT: Duration = Duration::from_secs(86_400);
/// How long it waits when the machine is shutting down. So does the last output of a shell that was
/// cut short.
const BRIEF_WAIT: Duration = Duration::from_secs(1);
/// This is how many pieces a terminal can still hold when its shell ends, with room to spare.
const LAST_READS: usize = 64;

/// What the operator's terminal shows.
#[derive(PartialEq)]
enum View {
    Live,
    /// It has missed output, and is to be painted anew.
    Behind,
    /// It is to be painted once it has said how large it is.
    New,
}

struct Session<'a> {
    attachments: &'a mut Attachments,
    pty: Pty,
    screen: Screen,
    recorder: Recorder,
    view: View,
    /// This has been typed, and the terminal has yet to take it.
    input: Bytes,
}

/// Also returns what the shell may have left running.
pub(super) async fn serve(
    shell: &Shell,
    spec: &Spec,
    callers: mpsc::Receiver<IncomingStream>,
    shared: &Shared,
    spawner: &dyn TreeSpawner,
) -> (Report, Option<WatchedTree>) {
    let mut attachments = Attachments::new(callers);
    // Nothing runs until somebody is there to see it, who may have left during a long wait for
    // approval.
    let window = match first_window(&mut attachments, shared).await {
        Ok(window) => window,
        Err(problem) => return (cut_short(problem), None),
    };
    let started = Session::open(&mut attachments, spec, window)
        .and_then(|session| Ok((session.pty.start(shell, spec, spawner)?, session)));
    let (mut processes, mut session) = match started {
        Ok(started) => started,
        Err(error) => {
            let why = format!("the node could not open a terminal: {error}");
            return (cut_short(Problem::new(ErrorCode::CannotStart, why)), None);
        }
    };
    let linger = shell
        .linger_ms
        .map_or(DEFAULT_SHELL_LINGER, Duration::from_millis);
    let ended = session.run(&mut processes, linger, shared).await;
    session.finish();
    let limit = if ended.is_ok() {
        RAW_READER_GRACE
    } else {
        BRIEF_WAIT
    };
    let report = end_processes(&mut processes, ended).await;
    await_delivery(&mut attachments, spec, shared, limit).await;
    (report, Some(processes))
}

/// Call it once the terminal is hung up. As with ssh, that spares what was started to outlive it,
/// such as tmux. A cancel spares nothing, and nor does a shell that will not go.
async fn end_processes(processes: &mut WatchedTree, ended: Result<(), Problem>) -> Report {
    let is_cancel = ended
        .as_ref()
        .is_err_and(|why| why.code() == ErrorCode::Cancelled);
    if is_cancel || timeout(TERM_GRACE, processes.until_exit()).await.is_err() {
        processes.end_tree(TERM_GRACE).await;
    }
    if let Some(report) = processes.start_failure() {
        return report;
    }
    let Some(exit) = processes.tree.exit() else {
        return Report::uncertain(
            "ending",
            ErrorCode::Unkillable,
            "it did not end when killed; look for it with ps",
        );
    };
    match ended {
        Ok(()) => report_exit(exit),
        Err(why) => Report::with_problem(Outcome::Cancelled, why),
    }
}

async fn first_window(attachments: &mut Attachments, shared: &Shared) -> Result<Window, Problem> {
    loop {
        let event = tokio::select! {
            event = attachments.next(true, STREAM_GRACE) => event,
            why = cancelled(shared) => return Err(Problem::new(ErrorCode::Cancelled, why)),
        };
        match event {
            AttachEvent::Part(Part::Window(window)) => return Ok(screen::within_bounds(window)),
            AttachEvent::Part(Part::End(_)) => return Err(hung_up()),
            AttachEvent::Abandoned => {
                return Err(Problem::new(
                    ErrorCode::ReaderLost,
                    "nobody attached to it, so it never started",
                ));
            }
            _ => {}
        }
    }
}

fn terminal_failed(error: io::Error) -> Problem {
    Problem::new(
        ErrorCode::TerminalFailed,
        format!("its terminal failed: {error}"),
    )
}

fn hung_up() -> Problem {
    Problem::new(ErrorCode::HungUp, "its operator hung up")
}

impl<'a> Session<'a> {
    fn open(attachments: &'a mut Attachments, spec: &Spec, window: Window) -> io::Result<Self> {
        Ok(Self {
            recorder: Recorder::new(attachments.recorder.clone(), spec.settings.dir(), window)?,
            pty: Pty::open(window)?,
            attachments,
            screen: Screen::new(window),
            view: View::Live,
            input: Bytes::new(),
        })
    }

    fn repaint(&mut self) {
        for piece in self.screen.paint() {
            self.attachments.viewer.push(Part::Bytes(piece));
        }
    }

    /// Returns when the shell has ended, or with the reason for which it must.
    async fn run(
        &mut self,
        processes: &mut WatchedTree,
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
                self.repaint();
                self.view = View::Live;
            }
            let flush_at = self.recorder.due.unwrap_or_else(Instant::now);
            tokio::select! {
                event = self.attachments.next(self.input.is_empty(), linger) => {
                    self.receive(event, linger)?;
                }
                written = self.pty.tty.write(&self.input), if !self.input.is_empty() => {
                    self.input.advance(written.unwrap_or(self.input.len()));
                }
                output = self.pty.tty.read(), if !waits_for_viewer && !waits_for_recorder => {
                    let output = output.map_err(terminal_failed)?;
                    self.show(output, viewer.has_room());
                }
                _ = viewer.room(), if waits_for_viewer => {}
                room = self.recorder.room(), if waits_for_recorder => room?,
                () = sleep_until(flush_at), if self.recorder.due.is_some() => self.recorder.flush(),
                () = processes.until_exit() => return Ok(()),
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
            self.repaint();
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
    let recorder = attachments.recorder.clone();
    let viewer = attachments.viewer.clone();
    let gave_up = async {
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
            () = gave_up => return,
        }
        // An operator who is away misses the last output, and the report goes all the same.
        let _ = timeout(limit, viewer.delivered()).await;
    };
    tokio::select! {
        () = delivering => {}
        () = async { loop { attachments.next(true, Duration::MAX).await; } } => {}
    }
}
