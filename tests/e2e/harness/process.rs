//! A process that a test has started, and that ends with the test.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    process::{Child, Command, Stdio},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

use super::{TIMEOUT, until, within};

/// A command with none of the developer's proxies, homes or displays.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .stdin(Stdio::null());
    command
}

pub struct Process {
    pub child: Child,
    /// Holds `stdout` and `stderr`.
    dir: TempDir,
    name: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with(command, None)
    }

    /// Without `stdout`, it goes to a file.
    pub fn spawn_with(command: &mut Command, stdout: Option<Stdio>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let [file, stderr] =
            ["stdout", "stderr"].map(|name| File::create(dir.path().join(name)).unwrap());
        let child = command
            .stdout(stdout.unwrap_or(file.into()))
            .stderr(stderr)
            .spawn();
        let child = child
            .unwrap_or_else(|error| panic!("this test needs {:?}: {error}", command.get_program()));
        Self {
            child,
            dir,
            name: format!("{:?}", command.get_args().collect::<Vec<_>>()),
        }
    }

    pub fn feeding(command: &mut Command, input: &str) -> Self {
        let mut process = Self::spawn(command.stdin(Stdio::piped()));
        drop(
            process
                .child
                .stdin
                .take()
                .unwrap()
                .write_all(input.as_bytes()),
        );
        process
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.dir.path().join(name)).unwrap()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.bytes("stdout")).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.bytes("stderr")).into_owned()
    }

    /// Waits for the line that `--json` prints once ready.
    #[track_caller]
    pub fn ready(&mut self) -> Value {
        until("it is ready", || {
            self.stdout().ends_with('\n') || !self.is_running()
        });
        let line: Value = self.stdout().parse().unwrap_or_default();
        assert!(
            line["relay"].is_string() || line["lan"].is_string(),
            "it did not start: {}",
            self.stdout()
        );
        line
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
        }
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.child.wait().unwrap();
    }

    /// Asks it to exit, as a service manager would.
    pub fn stop(&mut self) -> Output {
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Output {
        self.wait_for(TIMEOUT)
    }

    #[track_caller]
    pub fn wait_for(&mut self, timeout: Duration) -> Output {
        let status = within(timeout, &format!("{} exits", self.name), || {
            self.child.try_wait().unwrap()
        });
        Output {
            code: status.code().unwrap_or(-1),
            bytes: self.bytes("stdout"),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "--- {:.200}\n{:.2000}{:.6000}",
                self.name,
                self.stdout(),
                self.stderr()
            );
        }
        self.kill();
    }
}

pub struct Output {
    pub code: i32,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout: {:.2000}\nstderr: {:.2000}",
            self.stdout, self.stderr
        );
        self
    }

    /// Checks that stdout or stderr has the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in {:.2000}{:.2000}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.stdout
            .parse()
            .unwrap_or_else(|error| panic!("{error}: {:.2000}{:.2000}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn job(&self) -> String {
        self.json()["job"]
            .as_str()
            .unwrap_or_else(|| panic!("{}", self.stdout))
            .to_owned()
    }

    /// Such as `failed:text_not_found`, for a job with one node.
    #[track_caller]
    pub fn verdict(&self) -> String {
        let result = self.result();
        [&result["outcome"], &result["error"]["code"]]
            .iter()
            .filter_map(|word| word.as_str())
            .collect::<Vec<_>>()
            .join(":")
    }

    /// The only result of a job.
    #[track_caller]
    pub fn result(&self) -> Value {
        let document = self.json();
        assert_eq!(
            document["results"].as_array().map(Vec::len),
            Some(1),
            "{document}"
        );
        document["results"][0].clone()
    }

    /// Such as `web-1:succeeded web-2:failed`.
    #[track_caller]
    pub fn outcomes(&self) -> String {
        let document = self.json();
        let results = document["results"]
            .as_array()
            .unwrap_or_else(|| panic!("{document}"))
            .iter();
        results
            .map(|result| {
                format!(
                    "{}:{}",
                    result["node"].as_str().unwrap(),
                    result["outcome"].as_str().unwrap()
                )
            })
            .collect::<Vec<_>>()
            .join(" ")
    }
}
