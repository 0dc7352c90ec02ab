//! The browser's process group.

use std::{collections::VecDeque, ffi::OsString, io, path::Path, process::Stdio};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    limits::{EXIT_GRACE, KEPT_LOG_LINES},
    text::excerpt,
};

/// Chromium reads commands from descriptor 3 and answers on 4. A shell moves our pipes
/// there, which Rust could do only in unsafe code.
const WITH_PIPES: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;

/// Dropping it kills the browser with all of its helpers.
pub struct ProcessGroup {
    child: Child,
    log: AbortOnDropHandle<VecDeque<String>>,
}

pub struct Pipes {
    pub to_browser: ChildStdin,
    pub from_browser: ChildStdout,
}

impl ProcessGroup {
    pub fn spawn(program: &Path, flags: &[OsString]) -> io::Result<(Self, Pipes)> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WITH_PIPES]).arg(program).args(flags);
        // The browser has no use for the device's tokens.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"DROVER_"))
        {
            command.env_remove(name);
        }
        // In a group of its own, a terminal's Ctrl-C reaches only Drover, which then closes it in
        // good order.
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let (Some(to_browser), Some(from_browser), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let log = AbortOnDropHandle::new(tokio::spawn(follow_log(stderr)));
        Ok((
            Self { child, log },
            Pipes {
                to_browser,
                from_browser,
            },
        ))
    }

    /// Gives a browser that is on its way out the time to get there.
    pub async fn await_exit(&mut self) {
        // Whoever waits goes on to kill what is left.
        let _ = timeout(EXIT_GRACE, self.child.wait()).await;
    }

    /// Kills the browser, and returns the last lines that it wrote.
    pub async fn end(mut self) -> String {
        self.kill();
        self.await_exit().await;
        match timeout(EXIT_GRACE, &mut self.log).await {
            Ok(Ok(lines)) => Vec::from(lines).join("\n"),
            // A helper that has left the group may hold stderr open.
            _ => String::new(),
        }
    }

    /// The child has an id only until it is reaped, so the group cannot be a stranger's.
    fn kill(&self) {
        if let Some(id) = self.child.id() {
            // It fails only if the group has already gone.
            let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}

async fn follow_log(stderr: ChildStderr) -> VecDeque<String> {
    let mut lines = BufReader::new(stderr).split(b'\n');
    let mut last = VecDeque::new();
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = drover_proto::text::inert_line(&excerpt(&String::from_utf8_lossy(&line)));
        tracing::trace!("chromium: {line}");
        if last.len() == KEPT_LOG_LINES {
            last.pop_front();
        }
        last.push_back(line);
    }
    last
}
