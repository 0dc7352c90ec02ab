//! How Drover's binaries log, stop and report failure.

use std::{
    io::{self, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    sync::OnceLock,
};

use drover_proto::{
    ErrorCode,
    text::{inert, inert_json},
    v1::Problem,
};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

pub fn start_logging() -> Result<(), Problem> {
    start_logging_at(Level::INFO)
}

/// Logs to stderr. `DROVER_LOG` takes a level, or a list such as `drover=debug,quinn=info`.
pub fn start_logging_at(usual: Level) -> Result<(), Problem> {
    let targets = match std::env::var("DROVER_LOG") {
        Ok(text) => text
            .parse()
            .map_err(|error| Problem::invalid(format!("DROVER_LOG: {error}; try `debug`")))?,
        Err(_) => Targets::new()
            .with_target("drover", usual)
            .with_default(Level::ERROR),
    };
    // A log on a full disk must not take the process down.
    let plain = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false);
    let format = match std::env::var("DROVER_LOG_FORMAT")
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase()
        .as_str()
    {
        "" | "text" => plain.with_target(false).boxed(),
        "json" => plain
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
        _ => return Err(Problem::invalid("DROVER_LOG_FORMAT is text or json")),
    };
    tracing_subscriber::registry()
        .with(targets)
        .with(format)
        .init();
    crate::config::log_unused();
    Ok(())
}

/// The soft limit on open files that this process was started with, if it has raised it since.
static INHERITED_FILE_LIMIT: OnceLock<u64> = OnceLock::new();

/// Raises this process's limit on open files as far as it may, and returns that.
pub fn allow_many_files() -> u64 {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return 0;
    };
    INHERITED_FILE_LIMIT.get_or_init(|| soft);
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard)
}

/// The limit that commands should get back, since a program that uses `select` fails with a high
/// one.
pub fn inherited_file_limit() -> Option<u64> {
    INHERITED_FILE_LIMIT.get().copied()
}

/// Each QUIC socket has a buffer of 3 MB, which stays untouched in fresh pages. Left to itself,
/// glibc takes every one after the first from its heap and clears it, so that a node would grow by
/// that much when it links again.
pub fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code)]
    // SAFETY: it takes no pointer, and is called before there is a second thread.
    unsafe {
        use nix::libc::{M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, mallopt};
        mallopt(M_MMAP_THRESHOLD, 2 << 20);
        mallopt(M_TRIM_THRESHOLD, 4 << 20);
    }
}

/// Cancelled by SIGINT or SIGTERM.
pub fn shutdown_signal() -> io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let shutdown = CancellationToken::new();
    let guard = shutdown.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        drop(guard);
    });
    Ok(shutdown)
}

/// Tells systemd that the service has started, if it is waiting to hear that. See sd_notify(3).
pub fn notify_ready() -> io::Result<()> {
    let Some(name) = std::env::var_os("NOTIFY_SOCKET") else {
        return Ok(());
    };
    let address = match name.as_encoded_bytes() {
        [b'@', abstract_name @ ..] => SocketAddr::from_abstract_name(abstract_name),
        _ => SocketAddr::from_pathname(name),
    };
    UnixDatagram::unbound()?
        .send_to_addr(b"READY=1", &address?)
        .map(drop)
}

/// Prints one line of JSON on stdout.
pub fn print_json(document: &serde_json::Value) -> io::Result<()> {
    writeln!(io::stdout(), "{}", inert_json(&document.to_string()))
}

/// Any error as a code and a whole message.
pub fn problem_of(error: &anyhow::Error) -> Problem {
    Problem::new(
        error
            .downcast_ref::<Problem>()
            .map_or(ErrorCode::Failed, Problem::code),
        format!("{error:#}"),
    )
}

pub fn exit_code(problem: &Problem) -> u8 {
    match problem.code() {
        ErrorCode::Invalid | ErrorCode::ApprovalRequired => 2,
        ErrorCode::NoMatch => 3,
        ErrorCode::NotSignedIn
        | ErrorCode::NotAllowed
        | ErrorCode::BadToken
        | ErrorCode::Revoked
        | ErrorCode::Cloned => 4,
        ErrorCode::Unreachable | ErrorCode::UntrustedRelay | ErrorCode::WrongRelay => 5,
        _ => 1,
    }
}

/// Says what went wrong, and gives the exit code for it.
pub fn fail(error: &anyhow::Error, json: bool) -> u8 {
    let problem = problem_of(error);
    // Whoever closed the pipe, such as `head`, has all that it wanted.
    let unwanted = error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
    if json {
        drop(print_json(
            &serde_json::json!({ "error": { "code": problem.code, "message": problem.message } }),
        ));
    } else if !unwanted {
        drop(writeln!(io::stderr(), "error: {}", inert(&problem.message)));
    }
    exit_code(&problem)
}

/// Whether a flag is on the command line, for when that could not be parsed.
pub fn was_given(flag: &str) -> bool {
    std::env::args_os()
        .take_while(|word| word != "--")
        .any(|word| word == flag)
}

/// Prints help or a usage error, and gives the exit code. With `--json` the error is a document
/// like any other.
pub fn fail_usage(error: &clap::Error) -> u8 {
    if error.use_stderr() && (was_given("--json") || was_given("--jsonl")) {
        return fail(
            &Problem::invalid(
                error
                    .render()
                    .to_string()
                    .trim_start_matches("error: ")
                    .trim_end(),
            )
            .into(),
            true,
        );
    }
    drop(error.print());
    if error.use_stderr() { 2 } else { 0 }
}
