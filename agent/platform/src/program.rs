//! Runs one of the system's programs to its end.

use std::{
    fs::File,
    io,
    io::{Seek, Write},
    os::unix::{fs::FileExt, process::CommandExt},
    path::Path,
    process::{Child, Command, ExitStatus},
    time::Duration,
};

use drover_proto::{ErrorCode, time::rough, v1::Problem};
use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

use crate::{linux::files::memory_file, users, wait::poll};

pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// A program that writes more loses what it has written so far.
const MAX_OUTPUT_BYTES: u64 = 32 << 20;
const TERM_GRACE: Duration = Duration::from_secs(3);

pub fn shell() -> &'static str {
    if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "/bin/sh"
    }
}

pub fn is_installed(name: &str) -> bool {
    PATH.split(':')
        .any(|folder| Path::new(folder).join(name).exists())
}

pub struct Program<'a> {
    pub(crate) command: Command,
    input: Vec<u8>,
    timeout: Duration,
    merged: bool,
    cancel: &'a dyn Fn() -> Result<(), Problem>,
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Program<'a> {
    /// Its messages are in English, since some are read here.
    pub fn new(
        name: &str,
        arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>,
    ) -> Self {
        Self::without_home(name, arguments).with_home()
    }

    /// A service has no HOME unless its unit names a user, and a client such as MariaDB's looks for
    /// its settings there.
    fn with_home(mut self) -> Self {
        if std::env::var_os("HOME").is_none()
            && let Some(user) = users::own_user()
        {
            self.command
                .env("HOME", &user.dir)
                .env("USER", &user.name)
                .env("LOGNAME", &user.name);
        }
        self
    }

    pub(crate) fn without_home(
        name: &str,
        arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>,
    ) -> Self {
        let mut command = Command::new(name);
        command
            .args(arguments)
            .env("PATH", PATH)
            .env("LC_ALL", "C.UTF-8")
            .env_remove("LANGUAGE")
            .current_dir("/");
        Self {
            command,
            input: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            merged: false,
            cancel: &|| Ok(()),
        }
    }

    /// Prepares a person's script, which gets the agent's own environment.
    pub fn script(script: &str, user: Option<&str>) -> Self {
        let words: Vec<&str> = user
            .into_iter()
            .flat_map(|user| ["runuser", "-u", user, "--"])
            .chain([shell(), "-c", script])
            .collect();
        let mut command = Command::new(words[0]);
        let path = std::env::var("PATH").map_or(PATH.to_owned(), |own| format!("{own}:{PATH}"));
        command.args(&words[1..]).env("PATH", path).current_dir("/");
        Self {
            command,
            merged: true,
            ..Self::without_home("", [""; 0])
        }
        .with_home()
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: input.into(),
            ..self
        }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends its stderr to its stdout.
    pub fn merged(self) -> Self {
        Self {
            merged: true,
            ..self
        }
    }

    pub fn cancel_when(self, cancel: &'a dyn Fn() -> Result<(), Problem>) -> Self {
        Self { cancel, ..self }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Output goes to files in memory, so that the program outlives a supervisor that is killed.
    pub fn run(mut self) -> Result<Finished, Problem> {
        let name = self.name();
        let outputs = self.connect().map_err(|error| cannot_run(&name, error))?;
        let mut child = self
            .command
            .process_group(0)
            .spawn()
            .map_err(|error| cannot_run(&name, error))?;
        let ended = self.wait(&mut child, &outputs);

        // A signal fails only if the group has gone already, which is what it is sent for.
        let group = Pid::from_raw(child.id() as i32);
        if ended.is_err() {
            let _ = killpg(group, Signal::SIGTERM);
            poll(TERM_GRACE, || child.try_wait().ok().flatten());
        }
        // Whatever it has left running ends too, since lasting programs must be services.
        let _ = killpg(group, Signal::SIGKILL);

        let [stdout, stderr] = outputs.map(|file| read(&file).unwrap_or_default());
        Ok(Finished {
            status: ended?,
            stdout,
            stderr,
        })
    }

    fn name(&self) -> String {
        self.command.get_program().to_string_lossy().into_owned()
    }

    /// Fails if the program is cancelled or runs out of time, and leaves it running then.
    fn wait(&self, child: &mut Child, outputs: &[File]) -> Result<ExitStatus, Problem> {
        let ended = poll(self.timeout, || {
            for file in outputs {
                if file
                    .metadata()
                    .is_ok_and(|file| file.len() > MAX_OUTPUT_BYTES)
                {
                    // If this fails, the next round tries again.
                    let _ = file.set_len(0);
                }
            }
            match child.try_wait() {
                Ok(Some(status)) => Some(Ok(status)),
                Ok(None) => (self.cancel)().err().map(Err),
                Err(error) => Some(Err(cannot_run(&self.name(), error))),
            }
        });
        ended.unwrap_or_else(|| {
            let why = format!("{} was ended after {}", self.name(), rough(self.timeout));
            Err(Problem::new(ErrorCode::TimedOut, why))
        })
    }

    /// Runs it, and returns its stdout if it succeeds.
    pub fn output(self) -> Result<String, Problem> {
        let name = self.name();
        let ran = self.run()?;
        if ran.status.success() {
            Ok(ran.stdout)
        } else {
            Err(Problem::new(
                ErrorCode::ProgramFailed,
                format!("{name}: {}", ran.error_summary()),
            ))
        }
    }

    fn connect(&mut self) -> io::Result<[File; 2]> {
        let in_memory = || memory_file("output", false);
        let mut input = in_memory()?;
        input.write_all(&self.input)?;
        input.rewind()?;
        let outputs = [in_memory()?, in_memory()?];
        for file in &outputs {
            fcntl(file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
        }
        self.command
            .stdin(input)
            .stdout(outputs[0].try_clone()?)
            .stderr(outputs[usize::from(!self.merged)].try_clone()?);
        Ok(outputs)
    }
}

fn read(file: &File) -> io::Result<String> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Finished {
    /// The last lines that it printed, which most often say why it failed.
    pub fn error_summary(&self) -> String {
        let printed = if self.stderr.trim().is_empty() {
            &self.stdout
        } else {
            &self.stderr
        };
        let lines: Vec<&str> = printed
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        match &lines[lines.len().saturating_sub(3)..] {
            [] => self.status.to_string(),
            last => last.join("; "),
        }
    }
}

fn cannot_run(name: &str, error: io::Error) -> Problem {
    Problem::new(
        ErrorCode::ProgramFailed,
        format!("cannot run {name}: {error}"),
    )
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_failure_is_told_by_the_last_lines_of_stderr() {
        let script = "echo ignored; printf 'a\\nb\\n\\nc\\nd\\n' >&2; exit 1";
        let problem = Program::new("sh", ["-c", script]).output().unwrap_err();
        assert_eq!(problem.message, "sh: b; c; d");
    }

    #[test]
    fn a_program_ends_when_it_is_late_or_cancelled() {
        let late = Program::new("sleep", ["60"]).timeout(Duration::from_millis(10));
        assert_eq!(late.output().unwrap_err().code(), ErrorCode::TimedOut);

        let cancel = || Err(Problem::new(ErrorCode::Cancelled, "it was cancelled"));
        let cancelled = Program::new("sleep", ["60"]).cancel_when(&cancel);
        assert_eq!(cancelled.output().unwrap_err().code(), ErrorCode::Cancelled);
    }
}
