//! Runs one command to its end and says how that was.

use std::{
    collections::BTreeSet,
    io::{self, PipeReader, PipeWriter},
    os::fd::OwnedFd,
    process::Stdio,
    time::Duration,
};

use drover_ops::{change::placeholders, mask, operations::command::Command};
use drover_proto::{
    ErrorCode,
    limits::{DEFAULT_COMMAND_TIMEOUT, LIVE_OUTPUT_BYTES, PIECE_BYTES, RAW_READER_GRACE},
    time::{millis, rough},
    v1::{Outcome, Problem, Report},
};
use nix::sys::{
    signal::Signal,
    stat::{Mode, fchmod},
};
use tokio::{
    net::unix::pipe,
    signal::unix::{self, SignalKind},
    time::{Instant, sleep, timeout},
};

use super::{
    Cgroups, Shared,
    exec::{self, StartFailure},
    input, output,
    tree::{Exit, Tree},
};
use crate::{
    masks::{LatestMasks, Masks},
    wire::Spec,
};

/// Lets a `tee` at the end of the command finish its last write.
const CHILDREN_LINGER: Duration = Duration::from_millis(100);
/// From SIGTERM to SIGKILL, for a command that is cut short and for what a finished one left
/// behind.
pub(super) const TERM_GRACE: Duration = Duration::from_secs(3);
const LEFTOVER_GRACE: Duration = Duration::from_millis(500);
/// A process that outlasts this many SIGKILLs is stuck in the kernel, or is another user's.
pub(super) const KILL_ROUNDS: u32 = 50;
pub(super) const KILL_ROUND: Duration = Duration::from_millis(100);
/// The most that a pipe can still hold when its command ends: the default `pipe-max-size`.
const PIPE_MAX_BYTES: usize = 1 << 20;

/// So that a command which leaves a great many programs behind still gets a short message.
const MAX_NAMED_CHILDREN: usize = 10;

/// Who runs the command.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// It is a job of its own.
    Job,
    /// It is part of a change, which keeps one output with both streams in it.
    Step,
}

pub(super) struct Running {
    purpose: Purpose,
    command: Command,
    tree: Tree,
    child_signals: unix::Signal,
    /// Stdout and stderr, until each ends.
    outputs: [Option<pipe::Receiver>; 2],
    masks: LatestMasks,
    maskers: [mask::Stream; 2],
    /// The names of the processes that it left running, and that were then ended.
    ended_children: BTreeSet<String>,
    failure: StartFailure,
    started: Instant,
}

impl Running {
    pub(super) fn start(
        mut command: Command,
        purpose: Purpose,
        spec: &Spec,
        cgroups: &Cgroups,
        shared: &Shared,
    ) -> io::Result<Self> {
        fill_secrets(&mut command, spec)?;
        let masks = LatestMasks::load(spec.settings.dir())?;
        let child_signals = unix::signal(SignalKind::child())?;
        let ((stdout, to_stdout), (stderr, to_stderr), (failure, to_failure)) =
            (from_child()?, from_child()?, StartFailure::pipe()?);
        let to_stderr = if purpose == Purpose::Step {
            to_stdout.try_clone()?
        } else {
            to_stderr
        };
        let stdin = if command.raw {
            let (read, write) = command_pipe()?;
            tokio::spawn(input::feed(
                pipe::Sender::from_owned_fd(write.into())?,
                shared.clone(),
            ));
            read.into()
        } else {
            Stdio::null()
        };
        let tree = Tree::spawn(cgroups, || {
            StartFailure::tell(
                to_failure,
                exec::become_command(
                    &command,
                    spec,
                    [stdin, to_stdout.into(), to_stderr.into()],
                    None,
                ),
            )
        })?;
        Ok(Self {
            purpose,
            command,
            tree,
            child_signals,
            outputs: [Some(stdout), Some(stderr)],
            masks,
            maskers: Default::default(),
            ended_children: BTreeSet::new(),
            failure,
            started: Instant::now(),
        })
    }

    pub(super) async fn finish(&mut self, shared: &Shared) -> Report {
        let cut_short = self.wait_for_exit(shared).await;
        let duration_ms = millis(self.started.elapsed());
        if cut_short.is_some() {
            self.end_tree(shared, TERM_GRACE).await;
        } else if !self.command.keep_children && !self.gone_within(shared, CHILDREN_LINGER).await {
            self.ended_children = self.tree.names();
            self.end_tree(shared, LEFTOVER_GRACE).await;
        }
        for which in [0, 1] {
            let enough = shared.borrow().outputs[which].written() + PIPE_MAX_BYTES as u64;
            while shared.borrow().outputs[which].written() < enough && self.drain(which, shared) {}
            let held_back = self.maskers[which].finish(self.masks.get());
            if !self.command.raw {
                shared.send_modify(|state| state.outputs[which].push(&held_back));
            }
        }
        let [stdout, stderr] = output::for_history(&shared.borrow().outputs).map(Some);
        let report = Report {
            stdout,
            stderr,
            duration_ms,
            ..self.verdict(cut_short)
        };
        if self.command.raw && self.maskers.iter().any(mask::Stream::has_masked) {
            report.without_bulk()
        } else {
            report
        }
    }

    /// Returns the reason if the command must be ended instead.
    async fn wait_for_exit(&mut self, shared: &Shared) -> Option<Report> {
        let (limit, raw) = (
            self.command
                .timeout_ms
                .map_or(DEFAULT_COMMAND_TIMEOUT, Duration::from_millis),
            self.command.raw,
        );
        let reason = tokio::select! {
            () = self.pump_until(shared, |tree| tree.exit.is_some()) => return None,
            () = sleep(limit) => {
                Report::because(Outcome::TimedOut, ErrorCode::TimedOut, format!("it was ended after {}; allow more with --timeout", rough(limit)))
            }
            why = super::cancelled(shared) => Report::because(Outcome::Cancelled, ErrorCode::Cancelled, why),
            () = super::unread_for(shared, RAW_READER_GRACE), if raw => {
                Report::because(Outcome::Cancelled, ErrorCode::ReaderLost, "it was ended because its reader went away; its input was not closed first")
            }
        };
        // A command that has just ended by itself keeps its own outcome.
        self.tree.reap();
        self.tree.exit.is_none().then_some(reason)
    }

    async fn end_tree(&mut self, shared: &Shared, grace: Duration) {
        self.tree.signal(Signal::SIGTERM);
        self.tree.signal(Signal::SIGCONT);
        let mut wait = grace;
        for _ in 0..KILL_ROUNDS {
            if self.gone_within(shared, wait).await {
                return;
            }
            self.tree.signal(Signal::SIGKILL);
            wait = KILL_ROUND;
        }
    }

    async fn gone_within(&mut self, shared: &Shared, wait: Duration) -> bool {
        timeout(wait, self.pump_until(shared, |tree| tree.gone))
            .await
            .is_ok()
    }

    /// Reads output and reaps processes until `done`.
    async fn pump_until(&mut self, shared: &Shared, done: impl Fn(&Tree) -> bool) {
        let mut changes = shared.subscribe();
        let mut buffer = Vec::with_capacity(PIECE_BYTES);
        while !done(&self.tree) {
            // Raw output waits for its reader, leaving room for what is in the pipe at the end.
            let has_room = [0, 1].map(|which| {
                let state = changes.borrow_and_update();
                let unread = state.outputs[which]
                    .written()
                    .saturating_sub(state.read[which]);
                !self.command.raw || unread < (LIVE_OUTPUT_BYTES - 2 * PIPE_MAX_BYTES) as u64
            });
            let which = tokio::select! {
                _ = self.child_signals.recv() => {
                    self.tree.reap();
                    continue;
                }
                _ = changes.changed(), if has_room != [true; 2] => continue,
                Some(()) = readable(&self.outputs[0]), if has_room[0] => 0,
                Some(()) = readable(&self.outputs[1]), if has_room[1] => 1,
            };
            buffer.clear();
            match self.outputs[which]
                .as_ref()
                .map(|pipe| pipe.try_read_buf(&mut buffer))
            {
                Some(Ok(1..)) => self.take(which, &buffer, shared),
                Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => self.outputs[which] = None,
            }
            // A command that never stops writing must not starve readers and timers.
            tokio::task::consume_budget().await;
        }
    }

    /// Reads past the runtime, whose idea of readiness may be a moment old. False if there was
    /// nothing.
    fn drain(&mut self, which: usize, shared: &Shared) -> bool {
        let mut buffer = [0; 4096];
        let length = self.outputs[which]
            .as_ref()
            .and_then(|pipe| nix::unistd::read(pipe, &mut buffer).ok())
            .unwrap_or(0);
        self.take(which, &buffer[..length], shared);
        length > 0
    }

    /// Raw output is a copy of data, which a mask would corrupt. It is only kept out of history.
    fn take(&mut self, which: usize, bytes: &[u8], shared: &Shared) {
        let masked = self.maskers[which].push(self.masks.get(), bytes);
        let pieces = if self.command.raw { bytes } else { &masked }.chunks(PIECE_BYTES);
        shared.send_modify(|state| pieces.for_each(|piece| state.outputs[which].push(piece)));
    }

    fn verdict(&self, cut_short: Option<Report>) -> Report {
        if let Some(report) = self.failure.report() {
            return report;
        }
        let (exit_code, signal) = match self.tree.exit {
            Some(Exit::Code(code)) => (Some(code), None),
            Some(Exit::Signal(signal)) => (None, Some(signal)),
            None => {
                return Report::uncertain(
                    "ending",
                    ErrorCode::Unkillable,
                    "it did not end when killed, and may still be running; look for it with ps",
                );
            }
        };
        let spared = self.command.keep_children && cut_short.is_none();
        let mut report = cut_short.unwrap_or_else(|| {
            Report::of(if exit_code == Some(0) {
                Outcome::Succeeded
            } else {
                Outcome::Failed
            })
        });
        if !self.tree.gone && !spared {
            report.error = Some(Problem::new(
                ErrorCode::ChildrenRemain,
                "some of its child processes did not end when killed; look for them with ps",
            ));
        } else if !self.ended_children.is_empty() {
            report.error = Some(Problem::new(
                ErrorCode::ChildrenEnded,
                self.describe_ended_children(),
            ));
        }
        Report {
            exit_code,
            signal,
            ..report
        }
    }

    /// It gives no process ids, so that equal results of many nodes still fold into one.
    fn describe_ended_children(&self) -> String {
        let mut names: Vec<&str> = self
            .ended_children
            .iter()
            .map(String::as_str)
            .take(MAX_NAMED_CHILDREN)
            .collect();
        if self.ended_children.len() > MAX_NAMED_CHILDREN {
            names.push("and others");
        }
        let advice = match self.purpose {
            Purpose::Job => "add --keep-children",
            Purpose::Step => "start it in a `run` step with `keep_children: true`",
        };
        format!(
            "what it left running was ended ({}); to keep that, {advice}, or make it a service",
            names.join(", ")
        )
    }

    /// Stays for spared children, which would die of SIGPIPE if nobody read their output.
    pub(super) async fn outlast_children(mut self) {
        for mut pipe in self
            .outputs
            .iter_mut()
            .filter_map(Option::take)
            .filter(|_| !self.tree.gone)
        {
            tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
        }
        while !self.tree.gone && self.child_signals.recv().await.is_some() {
            self.tree.reap();
        }
    }
}

/// Puts the secrets that the relay has sent into the command's environment. The node stores them
/// for masking first.
fn fill_secrets(command: &mut Command, spec: &Spec) -> io::Result<()> {
    let Some(node_context) = spec
        .node_context
        .as_ref()
        .filter(|node_context| !node_context.secrets.is_empty())
    else {
        return Ok(());
    };
    let mut masks = Masks::default();
    masks.learn(&node_context.secrets);
    masks.save(spec.settings.dir())?;
    for pair in &mut command.env {
        *pair = placeholders::fill_secrets(pair, &node_context.secrets);
    }
    Ok(())
}

/// `/dev/stdout` opens a pipe anew, which a command under `--user` may do only if the mode allows.
/// The pipe has no name, so nobody reaches it who may not already inspect the command.
fn command_pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (read, write) = io::pipe()?;
    fchmod(&read, Mode::from_bits_truncate(0o666))?;
    Ok((read, write))
}

fn from_child() -> io::Result<(pipe::Receiver, PipeWriter)> {
    let (read, write) = command_pipe()?;
    Ok((pipe::Receiver::from_owned_fd(OwnedFd::from(read))?, write))
}

async fn readable(pipe: &Option<pipe::Receiver>) -> Option<()> {
    pipe.as_ref()?.readable().await.ok()
}
