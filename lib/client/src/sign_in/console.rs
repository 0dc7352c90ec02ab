//! Talking to the person who signs in. Everything is said on stderr.

use std::{
    env,
    io::{self, BufRead, IsTerminal, Write},
    os::fd::AsFd,
    process::Stdio,
    time::Duration,
};

use drover_proto::v1::Problem;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Far above the longest password that a relay takes.
const MAX_LINE_BYTES: u64 = 4096;
const TYPING_POLL: Duration = Duration::from_millis(25);
const OPENER: &str = if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

/// The person's side of a login: a terminal, or a device's window.
pub trait Console: Sync {
    fn is_terminal(&self) -> bool;
    fn has_display(&self) -> bool;
    fn say(&self, text: &str);
    fn open(&self, address: &str);
    /// The next line typed, trimmed; `None` at the end of input. Dropping the future leaves no
    /// reader behind.
    fn line(&self) -> impl Future<Output = Option<String>> + Send;
    fn password(
        &self,
        from_stdin: bool,
        prompt: String,
    ) -> impl Future<Output = Result<String, Problem>> + Send;
}

/// This process's terminal and desktop.
pub struct SystemConsole;

impl Console for SystemConsole {
    fn is_terminal(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    fn has_display(&self) -> bool {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        is_set("DISPLAY")
            || is_set("WAYLAND_DISPLAY")
            || (cfg!(target_os = "macos") && !is_set("SSH_CONNECTION"))
    }

    fn say(&self, text: &str) {
        // A closed stderr is no reason to give up a sign-in.
        let _ = io::stderr().write_all(text.as_bytes());
    }

    fn open(&self, address: &str) {
        let mut opener = tokio::process::Command::new(OPENER);
        // In a group of its own, so that Ctrl-C here does not close the browser.
        opener
            .arg(address)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        if let Err(error) = opener.spawn() {
            self.say(&format!(
                "Cannot run {OPENER} ({error}); open the address yourself.\n"
            ));
        }
    }

    async fn line(&self) -> Option<String> {
        // A terminal is readable only once it holds a whole line, so the read does not block.
        while !stdin_is_readable() {
            tokio::time::sleep(TYPING_POLL).await;
        }
        let mut line = String::new();
        let length = io::stdin().read_line(&mut line).ok()?;
        (length > 0).then(|| line.trim().to_owned())
    }

    async fn password(&self, from_stdin: bool, prompt: String) -> Result<String, Problem> {
        tokio::task::spawn_blocking(move || read_password(from_stdin, &prompt))
            .await
            .map_err(Problem::invalid)?
    }
}

fn stdin_is_readable() -> bool {
    poll(
        &mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)],
        PollTimeout::ZERO,
    )
    .is_ok_and(|ready| ready > 0)
}

/// One line from stdin, or else typed unseen at the terminal after `prompt`. It blocks.
pub fn read_password(from_stdin: bool, prompt: &str) -> Result<String, Problem> {
    if from_stdin {
        return first_line(io::stdin().lock());
    }
    rpassword::prompt_password(prompt).map_err(|error| {
        Problem::invalid(format!(
            "cannot read a password from the terminal ({error}); pipe it in with --password-stdin"
        ))
    })
}

/// Spaces may belong to a password. A byte-order mark and a line ending are an editor's.
fn first_line(input: impl BufRead) -> Result<String, Problem> {
    let unusable = |why: String| {
        Problem::invalid(format!(
            "{why}; give the password as the first line of stdin"
        ))
    };
    let mut line = String::new();
    let length = input
        .take(MAX_LINE_BYTES)
        .read_line(&mut line)
        .map_err(|error| unusable(format!("cannot read stdin ({error})")))?;
    if length as u64 == MAX_LINE_BYTES {
        return Err(unusable(format!(
            "the line on stdin has {MAX_LINE_BYTES} bytes or more"
        )));
    }
    match line
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n'])
    {
        "" => Err(unusable("stdin has no password".to_owned())),
        password => Ok(password.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piped_password_loses_only_what_an_editor_added() {
        for input in [
            " pass word ",
            " pass word \n",
            "\u{feff} pass word \r\nmore\r\n",
        ] {
            assert_eq!(first_line(input.as_bytes()).unwrap(), " pass word ");
        }
        for input in [&b""[..], b"\n", b"\xff\xfep\0", &[b'a'; 5000]] {
            assert!(
                first_line(input)
                    .unwrap_err()
                    .message
                    .contains("first line of stdin")
            );
        }
    }
}
