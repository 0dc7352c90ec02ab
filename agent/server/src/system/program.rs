//! Runs one of the system's programs to its end.

use std::{
    fs::File,
    io::{self, Seek, Write},
    os::unix::{fs::FileExt, process::CommandExt},
    path::Path,
    process::{Command, ExitStatus},
    time::Duration,
};

use drover_proto::{ErrorCode, time::rough, v1::Problem};
use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::{
        memfd::{MFdFlags, memfd_create},
        signal::{Signal, killpg},
    },
    unistd::Pid,
};

use super::accounts;
use crate::task::poll;

pub(crate) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// A program that writes more loses what it has written so far.
const MAX_OUTPUT_BYTES: u64 = 32 << 20;
const TERM_GRACE: Duration = Duration::from_secs(3);

pub(crate) fn shell() -> &'static str {
    if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "/bin/sh"
    }
}

pub(crate) fn is_installed(name: &str) -> bool {
    PATH.split(':')
        .any(|folder| Path::new(folder).join(name).exists())
}

pub(crate) struct Program<'a> {
    pub command: Command,
    input: Vec<u8>,
    timeout: Duration,
    merged: bool,
    cancel: &'a dyn Fn() -> Result<(), Problem>,
}

pub(crate) struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Program<'a> {
    /// Its messages are in English, since some are read here.
    pub(crate) fn new(
        name: &str,
        arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>,
    ) -> Self {
        Self::without_home(name, arguments).with_home()
    }

    /// A service has no HOME unless its unit names a user, and a client such as MariaDB's looks for
    /// its settings there.
    fn with_home(mut self) -> Self {
        if std::env::var_os("HOME").is_none()
            && let Some(user) = accounts::own_user()
        {
            self.command
                .env("HOME", &user.dir)
                .env("USER", &user.name)
                .env("LOGNAME", &user.name);
        }
        self
    }

    pub(super) fn without_home(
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

    /// A person's script, with the agent's own environment.
    pub(crate) fn script(script: &str, user: Option<&str>) -> Self {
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

    pub(crate) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: input.into(),
            ..self
        }
    }

    pub(crate) fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Stderr goes to stdout.
    pub(crate) fn merged(self) -> Self {
        Self {
            merged: true,
            ..self
        }
    }

    pub(crate) fn cancel_when(self, cancel: &'a dyn Fn() -> Result<(), Problem>) -> Self {
        Self { cancel, ..self }
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Output goes to files in memory, so that the program outlives a supervisor that is killed.
    pub(crate) fn run(mut self) -> Result<Finished, Problem> {
        let name = self.command.get_program().to_string_lossy().into_owned();
        let cannot = |error: io::Error| {
            Problem::new(
                ErrorCode::ProgramFailed,
                format!("cannot run {name}: {error}"),
            )
        };
        let outputs = self.connect().map_err(cannot)?;
        let mut child = self.command.process_group(0).spawn().map_err(cannot)?;
        let group = Pid::from_raw(child.id() as i32);
        let ended = poll(self.timeout, || {
            let overlong = outputs.iter().filter(|file| {
                file.metadata()
                    .is_ok_and(|file| file.len() > MAX_OUTPUT_BYTES)
            });
            overlong.for_each(|file| drop(file.set_len(0)));
            child
                .try_wait()
                .map_err(cannot)
                .transpose()
                .or_else(|| (self.cancel)().err().map(Err))
        });
        if !matches!(ended, Some(Ok(_))) {
            let _ = killpg(group, Signal::SIGTERM);
            poll(TERM_GRACE, || child.try_wait().ok().flatten());
        }
        // Lasting programs must be services.
        let _ = killpg(group, Signal::SIGKILL);
        let late = || {
            Problem::new(
                ErrorCode::TimedOut,
                format!("{name} was ended after {}", rough(self.timeout)),
            )
        };
        let [stdout, stderr] = outputs.map(|file| read(&file).unwrap_or_default());
        Ok(Finished {
            status: ended.ok_or_else(late)??,
            stdout,
            stderr,
        })
    }

    /// Its stdout, if it succeeds.
    pub(crate) fn output(self) -> Result<String, Problem> {
        let name = self.command.get_program().to_string_lossy().into_owned();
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
        let in_memory = || memfd_create("output", MFdFlags::MFD_CLOEXEC).map(File::from);
        let (mut input, outputs) = (in_memory()?, [in_memory()?, in_memory()?]);
        input.write_all(&self.input)?;
        input.rewind()?;
        outputs
            .iter()
            .try_for_each(|file| fcntl(file, FcntlArg::F_SETFL(OFlag::O_APPEND)).map(drop))?;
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
    /// Why it failed, in its own last words.
    pub(crate) fn error_summary(&self) -> String {
        let said = if self.stderr.trim().is_empty() {
            &self.stdout
        } else {
            &self.stderr
        };
        let lines: Vec<&str> = said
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
