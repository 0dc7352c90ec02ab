//! Runs one command to its end and says how that was.

use std::{
    collections::BTreeSet,
    io,
    io::{PipeReader, PipeWriter},
    os::fd::OwnedFd,
    process::Stdio,
    time::Duration,
};

use drover_ops::{change::placeholders, mask, operations::command::Command};
use drover_platform::processes::{ProcessTree, TreeSpawner};
use drover_proto::{
    ErrorCode,
    limits::{DEFAULT_COMMAND_TIMEOUT, LIVE_OUTPUT_BYTES, PIECE_BYTES, RAW_READER_GRACE},
    time::{millis, rough},
    v1::{Outcome, Problem, Report},
};
use nix::sys::stat::{Mode, fchmod};
use tokio::{
    io::AsyncWriteExt,
    net::unix::pipe,
    time::{Instant, sleep},
};

use super::{
    exec,
    state::{Shared, cancelled, terminated, unread_for, until},
    tree::{TERM_GRACE, TreeOwner, WatchedTree, report_exit},
};
use crate::{
    masks::{LatestMasks, Masks},
    wire::Spec,
};

/// This lets a `tee` at the end of the command finish its last write.
const CHILDREN_LINGER: Duration = Duration::from_millis(100);
/// How long what a finished command has left running has to end by itself.
const LEFTOVER_GRACE: Duration = Duration::from_millis(500);
/// The most that a pipe can still hold when its command ends: the default `pipe-max-size`.
const PIPE_MAX_BYTES: usize = 1 << 20;

/// With this, a command that leaves a great many programs behind still gets a short message.
const MAX_NAMED_CHILDREN: usize = 10;

/// Who runs the command.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// It is a job of its own.
    Job,
    /// It is part of a change, which keeps one output with both streams in it.
    Step,
}

pub(crate) struct Running {
    purpose: Purpose,
    command: Command,
    shared: Shared,
    processes: WatchedTree,
    /// Stdout comes first, and then stderr. Each is dropped when it ends.
    outputs: [Option<pipe::Receiver>; 2],
    masks: LatestMasks,
    maskers: [mask::Stream; 2],
    /// The names of the processes that it left running, and that were then ended.
    ended_children: BTreeSet<String>,

    started: Instant,
}

impl Running {
    pub(crate) fn start(
        mut command: Command,
        purpose: Purpose,
        spec: &Spec,
        spawner: &dyn TreeSpawner,
        shared: &Shared,
    ) -> io::Result<Self> {
        fill_secrets(&mut command, spec)?;
        let masks = LatestMasks::load(spec.settings.dir())?;
        let (stdout, to_stdout) = from_child()?;
        let (stderr, to_stderr) = from_child()?;
        let to_stderr = match purpose {
            Purpose::Step => to_stdout.try_clone()?,
            Purpose::Job => to_stderr,
        };
        let stdin = if command.raw {
            let (read, write) = command_pipe()?;
            tokio::spawn(feed_input(
                pipe::Sender::from_owned_fd(write.into())?,
                shared.clone(),
            ));
            read.into()
        } else {
            Stdio::null()
        };
        let processes = WatchedTree::spawn(spawner, || {
            let stdio = [stdin, to_stdout.into(), to_stderr.into()];
            exec::become_command(&command, spec, stdio, None)
        })?;
        Ok(Self {
            purpose,
            command,
            shared: shared.clone(),
            processes,
            outputs: [Some(stdout), Some(stderr)],
            masks,
            maskers: Default::default(),
            ended_children: BTreeSet::new(),
            started: Instant::now(),
        })
    }

    pub(crate) async fn finish(&mut self) -> Report {
        let cut_short = self.wait_for_exit().await;
        let duration_ms = millis(self.started.elapsed());
        if cut_short.is_some() {
            self.end_tree(TERM_GRACE).await;
        } else if !self.command.keep_children && !self.is_gone_within(CHILDREN_LINGER).await {
            self.ended_children = self.processes.tree.names();
            self.end_tree(LEFTOVER_GRACE).await;
        }
        for which in [0, 1] {
            self.take_last_output(which);
        }
        let [stdout, stderr] =
            drover_streams::pipe::for_history(&self.shared.borrow().outputs).map(Some);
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

    /// Takes no more than the pipe can have held, since a child that was spared may write on.
    fn take_last_output(&mut self, which: usize) {
        let written = |shared: &Shared| shared.borrow().outputs[which].written();
        let enough = written(&self.shared) + PIPE_MAX_BYTES as u64;
        while written(&self.shared) < enough && self.drain(which) {}
        let held_back = self.maskers[which].finish(self.masks.get());
        if !self.command.raw {
            self.shared
                .send_modify(|state| state.outputs[which].push(&held_back));
        }
    }

    /// Returns the reason if the command must be ended instead.
    async fn wait_for_exit(&mut self) -> Option<Report> {
        let limit = self
            .command
            .timeout_ms
            .map_or(DEFAULT_COMMAND_TIMEOUT, Duration::from_millis);
        let is_raw = self.command.raw;
        let shared = self.shared.clone();
        let reason = tokio::select! {
            () = self.pump_until(|tree| tree.exit().is_some()) => return None,
            () = sleep(limit) => {
                let why = format!("it was ended after {}; allow more with --timeout", rough(limit));
                Report::because(Outcome::TimedOut, ErrorCode::TimedOut, why)
            }
            why = cancelled(&shared) => {
                Report::because(Outcome::Cancelled, ErrorCode::Cancelled, why)
            }
            () = unread_for(&shared, RAW_READER_GRACE), if is_raw => {
                let why =
                    "it was ended because its reader went away; its input was not closed first";
                Report::because(Outcome::Cancelled, ErrorCode::ReaderLost, why)
            }
        };
        // A command that has just ended by itself keeps its own outcome.
        self.processes.tree.reap();
        self.processes.tree.exit().is_none().then_some(reason)
    }

    /// Reads output and reaps processes until `done`.
    async fn pump_until(&mut self, done: impl Fn(&dyn ProcessTree) -> bool) {
        let mut changes = self.shared.subscribe();
        let mut buffer = Vec::with_capacity(PIECE_BYTES);
        while !done(&*self.processes.tree) {
            // Raw output waits for its reader, leaving room for what is in the pipe at the end.
            let has_room = [0, 1].map(|which| {
                let state = changes.borrow_and_update();
                let unread = state.outputs[which]
                    .written()
                    .saturating_sub(state.read[which]);
                !self.command.raw || unread < (LIVE_OUTPUT_BYTES - 2 * PIPE_MAX_BYTES) as u64
            });
            let which = tokio::select! {
                _ = self.processes.reap_next() => continue,
                _ = changes.changed(), if has_room != [true; 2] => continue,
                Some(()) = readable(&self.outputs[0]), if has_room[0] => 0,
                Some(()) = readable(&self.outputs[1]), if has_room[1] => 1,
            };
            buffer.clear();
            match self.outputs[which]
                .as_ref()
                .map(|pipe| pipe.try_read_buf(&mut buffer))
            {
                Some(Ok(1..)) => self.take(which, &buffer),
                Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => self.outputs[which] = None,
            }
            // A command that never stops writing must not starve readers and timers.
            tokio::task::consume_budget().await;
        }
    }

    /// Reads past the runtime, whose idea of readiness may be a moment old. Returns false if there
    /// was nothing.
    fn drain(&mut self, which: usize) -> bool {
        let mut buffer = [0; 4096];
        let length = self.outputs[which]
            .as_ref()
            .and_then(|pipe| nix::unistd::read(pipe, &mut buffer).ok())
            .unwrap_or(0);
        self.take(which, &buffer[..length]);
        length > 0
    }

    /// Raw output is a copy of data, which a mask would corrupt. It is only kept out of history.
    fn take(&mut self, which: usize, bytes: &[u8]) {
        let masked = self.maskers[which].push(self.masks.get(), bytes);
        let pieces = if self.command.raw { bytes } else { &masked }.chunks(PIECE_BYTES);
        self.shared.send_modify(|state| {
            for piece in pieces {
                state.outputs[which].push(piece);
            }
        });
    }

    fn verdict(&self, cut_short: Option<Report>) -> Report {
        if let Some(report) = self.processes.start_failure() {
            return report;
        }
        let Some(exit) = self.processes.tree.exit() else {
            let why = "it did not end when killed, and may still be running; look for it with ps";
            return Report::uncertain("ending", ErrorCode::Unkillable, why);
        };
        let spares_children = self.command.keep_children && cut_short.is_none();
        let mut report = report_exit(exit);
        if let Some(reason) = cut_short {
            report = Report {
                exit_code: report.exit_code,
                signal: report.signal,
                ..reason
            };
        }
        if !self.processes.tree.is_gone() && !spares_children {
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
        report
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

    /// Stays for spared children, which would die of SIGPIPE if nobody read their output, until
    /// they end or the machine wants this process gone.
    pub(crate) async fn outlast_children(mut self) {
        for mut pipe in self.outputs.iter_mut().filter_map(Option::take) {
            if !self.processes.tree.is_gone() {
                tokio::spawn(
                    async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await },
                );
            }
        }
        tokio::select! {
            () = self.processes.until_gone() => {}
            () = terminated(&self.shared) => {}
        }
    }
}

impl TreeOwner for Running {
    fn tree(&mut self) -> &mut dyn ProcessTree {
        self.processes.tree()
    }

    /// Goes on reading, so that no process is kept from ending by a full pipe.
    async fn until_gone(&mut self) {
        self.pump_until(|tree| tree.is_gone()).await;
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

/// Closes the command's input only at the end that the reader has declared.
async fn feed_input(mut stdin: pipe::Sender, shared: Shared) {
    loop {
        until(&shared, |state| {
            state.input.next().is_some() || state.input.is_at_end()
        })
        .await;
        let Some(piece) = shared.borrow().input.next().cloned() else {
            return;
        };
        if stdin.write_all(&piece).await.is_err() {
            return;
        }
        shared.send_modify(|state| state.input.advance());
    }
}
