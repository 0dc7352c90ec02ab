//! Runs a script for a change, just as `drover run` would run it.
//!
//! A change is served on a thread, where forking is not safe, and its supervisor has other
//! children. So each script gets a small supervisor of its own: this program again, which reads a
//! [`Spec`] and writes a [`Report`].

use std::{
    fs::File,
    io,
    io::{Read, Write},
    os::unix::process::CommandExt,
    process,
    process::{Child, Stdio},
    thread,
    time::Duration,
};

use drover_ops::operations::command::Command;
use drover_platform::{current, poll, processes};
use drover_proto::{
    ErrorCode,
    limits::DEFAULT_COMMAND_TIMEOUT,
    time::rough,
    v1::{Outcome, Problem, Report},
};
use nix::{
    sys::signal::{Signal, kill, raise},
    unistd,
    unistd::Pid,
};
use prost::Message;

use super::{
    running::{Purpose, Running},
    state::{Shared, watch_for_termination},
};
use crate::{task::Task, wire::Spec};

/// The only argument of a binary that is to supervise one script.
pub(crate) const ARGUMENT: &str = "supervise-step";

pub(crate) struct ScriptResult {
    /// This has its stdout and stderr together.
    pub output: String,
    /// How it failed, such as `exit status: 1`.
    pub failure: Option<String>,
    /// Why it was ended early. It may have done part of its work.
    pub cut_short: Option<Problem>,
    /// What became of the processes that it left running.
    pub note: Option<String>,
}

/// Runs the command to its end, or until `cancel` gives an error. Without a folder of its own it
/// starts in `/`.
pub(crate) fn run(
    task: &Task,
    mut command: Command,
    cancel: &dyn Fn() -> Result<(), Problem>,
) -> Result<ScriptResult, Problem> {
    cancel()?;
    let cwd = command.cwd.as_deref().unwrap_or_default();
    command.cwd = Some(format!("/{}", cwd.trim_start_matches('/')));
    let mut child = start(task, &command).map_err(|error| {
        Problem::new(
            ErrorCode::ProgramFailed,
            format!("cannot start a process: {error}"),
        )
    })?;
    let (report, cancelled) = await_report(&mut child, cancel);
    // It stays for as long as the children that it keeps.
    thread::spawn(move || child.wait());
    if let Some(report) = report.filter(|report| report.outcome() != Outcome::Unspecified) {
        return Ok(interpret(&command, report, cancelled));
    }
    if let Some(cancelled) = cancelled {
        // It was ended before it could catch the signal, and so before it had started anything.
        return Err(cancelled);
    }
    // The script may still be running, so neither going on nor undoing is safe. This is what the
    // death of the change's own supervisor means too, and the agent finds out from the record how
    // far it had come. A process may always signal itself.
    let _ = raise(Signal::SIGKILL);
    Err(Problem::new(
        ErrorCode::SupervisorLost,
        "its supervisor was killed",
    ))
}

/// Returns the report, unless the script's supervisor died, and the reason if the script was
/// cancelled.
fn await_report(
    child: &mut Child,
    cancel: &dyn Fn() -> Result<(), Problem>,
) -> (Option<Report>, Option<Problem>) {
    let pid = Pid::from_raw(child.id() as i32);
    let stdout = child.stdout.take();
    let mut cancelled = None;
    let report = thread::scope(|scope| {
        let reading = scope.spawn(|| read_message::<Report>(stdout?).ok());
        poll(Duration::MAX, || {
            if cancelled.is_none()
                && let Err(why) = cancel()
            {
                // It has not been waited for, so the id is still its own, and this cannot fail.
                let _ = kill(pid, Signal::SIGTERM);
                cancelled = Some(why);
            }
            reading.is_finished().then_some(())
        });
        reading.join().ok().flatten()
    });
    (report, cancelled)
}

fn start(task: &Task, command: &Command) -> io::Result<Child> {
    let spec = Spec {
        params: serde_json::to_string(command)?,
        job: task.spec.job.clone(),
        node: task.spec.node.clone(),
        settings: task.spec.settings.clone(),
        ..Spec::default()
    };
    let mut supervisor = process::Command::new(processes::own_program());
    supervisor
        .arg(ARGUMENT)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = supervisor.spawn()?;
    child
        .stdin
        .take()
        .ok_or(io::ErrorKind::BrokenPipe)?
        .write_all(&spec.encode_length_delimited_to_vec())?;
    Ok(child)
}

/// The length in front tells a whole message from one whose writer died.
fn read_message<M: Message + Default>(mut pipe: impl Read) -> io::Result<M> {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes)?;
    Ok(M::decode_length_delimited(bytes.as_slice())?)
}

fn interpret(command: &Command, report: Report, cancelled: Option<Problem>) -> ScriptResult {
    let captured = report.stdout.clone().unwrap_or_default();
    let gap = if captured.omitted > 0 { "\n…\n" } else { "" };
    let output =
        String::from_utf8_lossy(&[&captured.head[..], gap.as_bytes(), &captured.tail[..]].concat())
            .into_owned();
    let mut result = ScriptResult {
        output,
        failure: None,
        cut_short: None,
        note: None,
    };
    let outcome = report.outcome();
    let problem = report.error;
    match (outcome, report.exit_code, report.signal) {
        (Outcome::Succeeded, ..) => result.note = problem.map(|problem| problem.message),
        (Outcome::Failed, Some(code), _) => {
            result.failure = Some(format!("exit status: {code}"));
            result.note = problem.map(|problem| problem.message);
        }
        (Outcome::Failed, None, Some(signal)) => {
            result.failure = Some(format!("signal: {signal}"));
            result.note = problem.map(|problem| problem.message);
        }
        (Outcome::TimedOut, ..) => {
            let limit = command
                .timeout_ms
                .map_or(DEFAULT_COMMAND_TIMEOUT, Duration::from_millis);
            result.cut_short = Some(Problem::new(
                ErrorCode::TimedOut,
                format!("the command was ended after {}", rough(limit)),
            ));
        }
        _ => {
            result.cut_short = Some(
                cancelled
                    .or(problem)
                    .unwrap_or_else(|| Problem::new(ErrorCode::Cancelled, "it was ended")),
            )
        }
    }
    result
}

/// The whole life of a script's supervisor. The runtime starts no thread, which keeps forking safe.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn supervise() -> io::Result<()> {
    processes::set_own_name(c"drover-step")?;
    let shared = Shared::default();
    watch_for_termination(shared.clone())?;
    let spec: Spec = read_message(io::stdin())?;
    // The script must not inherit the pipe, whose end tells the change that the report is whole.
    let mut to_change = File::from(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?);
    unistd::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    let command: Command = serde_json::from_str(&spec.params)?;
    let mut running = Running::start(
        command,
        Purpose::Step,
        &spec,
        &*current::tree_spawner(),
        &shared,
    );
    let report = match &mut running {
        Ok(running) => running.finish().await,
        Err(error) => Report::because(
            Outcome::Refused,
            ErrorCode::CannotStart,
            format!("cannot start a process: {error}"),
        ),
    };
    // Kept children still need their reader if the change's supervisor has gone.
    let written = to_change.write_all(&report.encode_length_delimited_to_vec());
    drop(to_change);
    shared.send_modify(|state| state.outputs = Default::default());
    if let Ok(running) = running {
        running.outlast_children().await;
    }
    written
}
