//! What a new process does to become the command. All that may block, such as looking up
//! a user or entering a folder, happens here, where the timeout applies.

use std::{
    convert::Infallible,
    fs::File,
    io,
    io::{PipeWriter, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process,
    process::Stdio,
};

use drover_ops::operations::command::Command;
use drover_platform::{
    filesystem,
    program::{PATH, shell},
    users,
};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
use nix::{
    sys::signal::{SigHandler, Signal},
    unistd,
    unistd::User,
};
use prost::Message;
use tokio::net::unix::pipe;

use crate::wire::Spec;

/// Where a new process says why it could not become the command.
pub(crate) struct StartFailure(pipe::Receiver);

impl StartFailure {
    pub(crate) fn pipe() -> io::Result<(Self, PipeWriter)> {
        let (read, write) = io::pipe()?;
        Ok((Self(pipe::Receiver::from_owned_fd(read.into())?), write))
    }

    /// Gives the code to exit with.
    pub(crate) fn tell(mut pipe: PipeWriter, Err(problem): Result<Infallible, Problem>) -> i32 {
        let message = problem.message.chars().take(1000).collect();
        // If the supervisor is gone, there is nobody to tell.
        let _ = pipe.write_all(&Problem { message, ..problem }.encode_to_vec());
        127
    }

    pub(crate) fn report(&self) -> Option<Report> {
        let mut buffer = [0; 8192];
        let length = unistd::read(&self.0, &mut buffer)
            .ok()
            .filter(|length| *length > 0)?;
        let problem = Problem::decode(&buffer[..length]).unwrap_or_else(|error| {
            Problem::new(
                ErrorCode::CannotStart,
                format!("it did not start, for a reason that cannot be read: {error}"),
            )
        });
        // These are the codes that a shell would give.
        let exit_code = match problem.code() {
            ErrorCode::CommandNotFound => Some(127),
            ErrorCode::NotExecutable => Some(126),
            _ => None,
        };
        Some(Report {
            exit_code,
            error: Some(problem),
            ..Report::of(Outcome::Failed)
        })
    }
}

/// Returns only if the command could not be started. On a `terminal`, an empty command is the login
/// shell.
pub(crate) fn become_command(
    command: &Command,
    spec: &Spec,
    [stdin, stdout, stderr]: [Stdio; 3],
    terminal: Option<&str>,
) -> Result<Infallible, Problem> {
    // This fails only for the leader of a group, which a new process is not.
    let _ = unistd::setsid();
    restore_signals();
    let user = users::other_user(command.user.as_deref())?;
    if let Some(name) = terminal {
        take_terminal(name, user.as_ref())?;
    }
    if let Some(user) = &user {
        users::switch_process_to(user)?;
    }
    let is_login = terminal.is_some() && command.argv.is_empty();
    let argv = if is_login {
        vec![login_shell(user.as_ref())]
    } else {
        argv(command).map_err(|error| {
            Problem::new(
                ErrorCode::ScriptFailed,
                format!("cannot hold the script in memory: {error}"),
            )
        })?
    };
    let mut process = process::Command::new(&argv[0]);
    if is_login {
        process.arg0(format!(
            "-{}",
            argv[0].rsplit('/').next().unwrap_or_default()
        ));
    }
    process
        .args(&argv[1..])
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    let home = set_environment(&mut process, user);
    enter(command.cwd.as_deref(), &home)?;
    process
        .env("DROVER_JOB", &spec.job)
        .env("DROVER_NODE", &spec.node);
    process.envs(command.env.iter().filter_map(|pair| pair.split_once('=')));

    Err(explain_exec_error(&argv[0], &process.exec()))
}

fn explain_exec_error(program: &str, error: &io::Error) -> Problem {
    match error.kind() {
        io::ErrorKind::NotFound if program.contains(' ') => Problem::new(
            ErrorCode::CommandNotFound,
            format!(
                "there is no program {program:?}; several words are not read by a shell, so quote \
                 the whole command as one"
            ),
        ),
        io::ErrorKind::NotFound => Problem::new(
            ErrorCode::CommandNotFound,
            format!("there is no program {program:?} on this node; check its name and PATH"),
        ),
        _ => Problem::new(
            ErrorCode::NotExecutable,
            format!("cannot run {program:?}: {error}"),
        ),
    }
}

/// An agent started by `nohup` or with `&` ignores these, and a command would inherit that.
#[allow(unsafe_code)]
fn restore_signals() {
    for signal in [
        Signal::SIGHUP,
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGTERM,
        Signal::SIGTSTP,
    ] {
        // SAFETY: no handler is installed. It fails only for a signal that does not exist.
        let _ = unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) };
    }
}

/// The first terminal that a session's leader opens becomes its controlling one.
fn take_terminal(name: &str, other: Option<&User>) -> Result<(), Problem> {
    let terminal = File::options().read(true).write(true).open(name);
    let terminal = terminal.map_err(|error| {
        Problem::new(
            ErrorCode::TerminalFailed,
            format!("cannot open {name}: {error}"),
        )
    })?;
    // Where this fails so does becoming the user, which says why.
    let _ = unistd::fchown(&terminal, other.map(|user| user.uid), None);
    Ok(())
}

/// A service's account has no shell to log in with, yet is often just whom an admin wants to be.
fn login_shell(other: Option<&User>) -> String {
    let own = || {
        std::env::var_os("SHELL")
            .map(PathBuf::from)
            .or_else(|| Some(users::own_user()?.shell))
    };
    let works =
        |path: &PathBuf| path.is_file() && !path.ends_with("nologin") && !path.ends_with("false");
    let chosen = other
        .map(|user| user.shell.clone())
        .or_else(own)
        .filter(works);
    chosen
        .and_then(|path| path.into_os_string().into_string().ok())
        .unwrap_or_else(|| shell().to_owned())
}

/// Another user gets none of the agent's environment. Returns the user's home.
fn set_environment(process: &mut process::Command, other: Option<User>) -> PathBuf {
    if other.is_some() {
        process
            .env_clear()
            .envs(std::env::var_os("LANG").map(|language| ("LANG", language)));
    }
    if other.is_some() || std::env::var_os("PATH").is_none() {
        process.env("PATH", PATH);
    }
    // A service has no HOME unless its unit names a user.
    let own_home = std::env::var_os("HOME").filter(|_| other.is_none());
    let Some(user) = other.or_else(|| own_home.is_none().then(users::own_user)?) else {
        return own_home.unwrap_or_default().into();
    };
    process
        .env("HOME", &user.dir)
        .env("USER", &user.name)
        .env("LOGNAME", &user.name)
        .env("SHELL", &user.shell);
    user.dir
}

/// A relative folder starts from the home. A user without a usable home starts in `/`.
fn enter(cwd: Option<&str>, home: &Path) -> Result<(), Problem> {
    let Some(cwd) = cwd else {
        // The process is in `/` already, and stays there if this fails.
        let _ = std::env::set_current_dir(home);
        return Ok(());
    };
    let folder = home.join(Path::new(cwd).strip_prefix("~").unwrap_or(Path::new(cwd)));
    std::env::set_current_dir(&folder).map_err(|error| {
        Problem::new(
            ErrorCode::BadFolder,
            format!("cannot enter {folder:?}: {error}; check --cwd"),
        )
    })
}

fn argv(command: &Command) -> io::Result<Vec<String>> {
    match (&command.script, command.argv.as_slice()) {
        (None, [script]) => Ok([shell(), "-c", script].map(String::from).into()),
        (None, words) => Ok(words.to_vec()),
        (Some(script), words) => {
            // It is kept in memory, since the disk may be full. The descriptor stays open for the
            // interpreter.
            let mut file = filesystem::memory_file("script", true)?;
            file.write_all(script.as_bytes())?;
            let interpreter = interpreter(script)
                .unwrap_or_else(|| vec![shell()])
                .into_iter()
                .map(String::from);
            let path = filesystem::path_of_open(&file).display().to_string();
            std::mem::forget(file);
            Ok(interpreter
                .chain([path])
                .chain(words.iter().cloned())
                .collect())
        }
    }
}

/// Reads a `#!` line as Linux does: a program, and the rest as one argument.
fn interpreter(script: &str) -> Option<Vec<&str>> {
    let line = script.strip_prefix("#!")?.lines().next()?.trim();
    (!line.is_empty()).then(|| line.splitn(2, [' ', '\t']).map(str::trim).collect())
}
