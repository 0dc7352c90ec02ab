//! What a new process does to become the command. All that may block, such as looking up
//! a user or entering a folder, happens here, where the timeout applies.

use std::{
    convert::Infallible,
    fs::File,
    io::{self, PipeWriter, Write},
    os::{fd::IntoRawFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::{self, Stdio},
};

use drover_ops::operations::command::Command;
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
use nix::{
    sys::{
        memfd::{MFdFlags, memfd_create},
        signal::{SigHandler, Signal},
    },
    unistd::{self, User},
};
use prost::Message;
use tokio::net::unix::pipe;

use crate::{
    system::{
        accounts,
        program::{PATH, shell},
    },
    wire::Spec,
};

/// Where a new process says why it could not become the command.
pub(super) struct StartFailure(pipe::Receiver);

impl StartFailure {
    pub(super) fn pipe() -> io::Result<(Self, PipeWriter)> {
        let (read, write) = io::pipe()?;
        Ok((Self(pipe::Receiver::from_owned_fd(read.into())?), write))
    }

    /// Gives the code to exit with.
    pub(super) fn tell(mut pipe: PipeWriter, Err(problem): Result<Infallible, Problem>) -> i32 {
        let message = problem.message.chars().take(1000).collect();
        drop(pipe.write_all(&Problem { message, ..problem }.encode_to_vec()));
        127
    }

    pub(super) fn report(&self) -> Option<Report> {
        let mut buffer = [0; 8192];
        let length = unistd::read(&self.0, &mut buffer)
            .ok()
            .filter(|length| *length > 0)?;
        let problem = Problem::decode(&buffer[..length]).unwrap_or_default();
        let exit_code = [
            (ErrorCode::CommandNotFound, 127),
            (ErrorCode::NotExecutable, 126),
        ]
        .into_iter()
        .find(|(code, _)| *code == problem.code());
        Some(Report {
            exit_code: exit_code.map(|(_, number)| number),
            error: Some(problem),
            ..Report::of(Outcome::Failed)
        })
    }
}

/// Returns only if the command could not be started. On a `terminal`, an empty command is the login
/// shell.
pub(super) fn become_command(
    command: &Command,
    spec: &Spec,
    [stdin, stdout, stderr]: [Stdio; 3],
    terminal: Option<&str>,
) -> Result<Infallible, Problem> {
    let _ = unistd::setsid();
    restore_signals();
    let user = command
        .user
        .as_deref()
        .map(accounts::require_user)
        .transpose()?
        .filter(|user| user.uid != unistd::geteuid());
    terminal
        .map(|name| take_terminal(name, user.as_ref()))
        .transpose()?;
    user.as_ref().map(switch_to).transpose()?;
    let is_login = terminal.is_some() && command.argv.is_empty();
    let argv = if is_login {
        Ok(vec![login_shell(user.as_ref())])
    } else {
        argv(command)
    }
    .map_err(|error| {
        Problem::new(
            ErrorCode::ScriptFailed,
            format!("cannot hold the script in memory: {error}"),
        )
    })?;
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

    let error = process.exec();
    Err(match error.kind() {
        io::ErrorKind::NotFound if argv[0].contains(' ') => Problem::new(
            ErrorCode::CommandNotFound,
            format!(
                "there is no program {:?}; several words are not read by a shell, so quote the \
                 whole command as one",
                argv[0]
            ),
        ),
        io::ErrorKind::NotFound => Problem::new(
            ErrorCode::CommandNotFound,
            format!(
                "there is no program {:?} on this node; check its name and PATH",
                argv[0]
            ),
        ),
        _ => Problem::new(
            ErrorCode::NotExecutable,
            format!("cannot run {:?}: {error}", argv[0]),
        ),
    })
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
        // SAFETY: no handler is installed.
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
            .or_else(|| Some(accounts::own_user()?.shell))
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

fn switch_to(user: &User) -> Result<(), Problem> {
    unistd::setgroups(&accounts::groups_of(user)?)
        .and_then(|()| unistd::setgid(user.gid))
        .and_then(|()| unistd::setuid(user.uid))
        .map_err(|error| {
            Problem::new(
                ErrorCode::CannotSwitchUser,
                format!(
                    "cannot become {:?} ({}); only an agent that runs as root can",
                    user.name,
                    error.desc()
                ),
            )
        })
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
    let Some(user) = other.or_else(|| own_home.is_none().then(accounts::own_user)?) else {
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
        drop(std::env::set_current_dir(home));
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
            // In memory, since the disk may be full. The descriptor stays open for the interpreter.
            let mut file = File::from(memfd_create("script", MFdFlags::empty())?);
            file.write_all(script.as_bytes())?;
            let interpreter = interpreter(script)
                .unwrap_or_else(|| vec![shell()])
                .into_iter()
                .map(String::from);
            Ok(interpreter
                .chain([format!("/proc/self/fd/{}", file.into_raw_fd())])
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
