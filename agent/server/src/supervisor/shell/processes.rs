//! A shell's terminal, and the processes on it.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::OpenOptionsExt,
    },
    process::Stdio,
};

use drover_ops::operations::{command::Command, streams::Shell};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report, Window},
};
use drover_streams::Tty;
use nix::{
    fcntl::OFlag,
    pty::{grantpt, posix_openpt, ptsname_r, unlockpt},
    sys::{
        signal::{Signal, killpg},
        termios::{self, InputFlags, SetArg},
    },
};
use tokio::{
    signal::unix::{self, SignalKind},
    time::timeout,
};

use super::report_exit;
use crate::{
    supervisor::{
        Cgroups, Shared,
        command::{KILL_ROUND, KILL_ROUNDS, TERM_GRACE},
        exec::{self, StartFailure},
        tree::{Exit, Tree},
    },
    wire::Spec,
};

/// Dropping it hangs the terminal up.
pub(super) struct Pty {
    pub tty: Tty,
    name: String,
    /// Kept open, so that the terminal never reads as ended while its shell lives.
    slave: File,
}

impl Pty {
    pub(super) fn open(window: Window) -> io::Result<Self> {
        let master =
            posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)?;
        grantpt(&master).and_then(|()| unlockpt(&master))?;
        let name = ptsname_r(&master)?;
        let slave = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(&name)?;
        let mut modes = termios::tcgetattr(&slave)?;
        modes.input_flags.insert(InputFlags::IUTF8);
        termios::tcsetattr(&slave, SetArg::TCSANOW, &modes)?;
        let pty = Self {
            tty: Tty::new(OwnedFd::from(master).into())?,
            name,
            slave,
        };
        pty.resize(window);
        Ok(pty)
    }

    #[allow(unsafe_code)]
    pub(super) fn resize(&self, window: Window) {
        let size = libc::winsize {
            ws_row: window.rows as u16,
            ws_col: window.columns as u16,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        // SAFETY: this request reads one `winsize`, which outlives the call.
        unsafe { libc::ioctl(self.tty.file().as_raw_fd(), libc::TIOCSWINSZ, &size) };
    }

    /// A program that fills the screen knows more of the terminal's state than can be painted.
    pub(super) fn ask_for_redraw(&self) {
        if let Some(group) = nix::unistd::tcgetpgrp(self.tty.file())
            .ok()
            .filter(|group| group.as_raw() > 1)
        {
            let _ = killpg(group, Signal::SIGWINCH);
        }
    }
}

pub(crate) struct Processes {
    tree: Tree,
    child_signals: unix::Signal,
    failure: StartFailure,
}

impl Processes {
    pub(super) fn start(
        shell: &Shell,
        spec: &Spec,
        pty: &Pty,
        cgroups: &Cgroups,
    ) -> io::Result<Self> {
        let command = Command {
            argv: shell.argv.clone(),
            user: shell.user.clone(),
            env: vec![format!("TERM={}", shell.term.as_deref().unwrap_or("dumb"))],
            ..Command::default()
        };
        let (child_signals, (failure, to_failure)) =
            (unix::signal(SignalKind::child())?, StartFailure::pipe()?);
        let stdio = [
            pty.slave.try_clone()?,
            pty.slave.try_clone()?,
            pty.slave.try_clone()?,
        ]
        .map(Stdio::from);
        let tree = Tree::spawn(cgroups, || {
            StartFailure::tell(
                to_failure,
                exec::become_command(&command, spec, stdio, Some(&pty.name)),
            )
        })?;
        Ok(Self {
            tree,
            child_signals,
            failure,
        })
    }

    async fn reap_until(&mut self, done: impl Fn(&Tree) -> bool) {
        while !done(&self.tree) && self.child_signals.recv().await.is_some() {
            self.tree.reap();
        }
    }

    pub(super) async fn exit(&mut self) {
        self.reap_until(|tree| tree.exit.is_some()).await;
    }

    /// Call it once the terminal is hung up. As with ssh, that spares what was started to outlive
    /// it, such as tmux. A cancel spares nothing, and nor does a shell that will not go.
    pub(super) async fn end(&mut self, ended: Result<(), Problem>) -> Report {
        let is_cancel = ended
            .as_ref()
            .is_err_and(|why| why.code() == ErrorCode::Cancelled);
        if is_cancel || timeout(TERM_GRACE, self.exit()).await.is_err() {
            [Signal::SIGTERM, Signal::SIGCONT]
                .into_iter()
                .for_each(|signal| self.tree.signal(signal));
            for wait in [TERM_GRACE]
                .into_iter()
                .chain([KILL_ROUND; KILL_ROUNDS as usize])
            {
                if timeout(wait, self.reap_until(|tree| tree.gone))
                    .await
                    .is_ok()
                {
                    break;
                }
                self.tree.signal(Signal::SIGKILL);
            }
        }
        self.failure
            .report()
            .unwrap_or_else(|| match (self.tree.exit, ended) {
                (None, _) => Report::uncertain(
                    "ending",
                    ErrorCode::Unkillable,
                    "it did not end when killed; look for it with ps",
                ),
                (_, Err(why)) => Report::with_problem(Outcome::Cancelled, why),
                (Some(Exit::Code(code)), Ok(())) => report_exit(Some(code), None),
                (Some(Exit::Signal(signal)), Ok(())) => report_exit(None, Some(signal)),
            })
    }

    /// Stays as the parent of what was spared, so that its cgroup goes when that does.
    pub(in crate::supervisor) async fn outlast(mut self, shared: &Shared) {
        let mut changes = shared.subscribe();
        tokio::select! {
            () = self.reap_until(|tree| tree.gone) => {}
            _ = changes.wait_for(|state| state.signals.terminated) => {}
        }
    }
}
