//! A shell's terminal.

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
use drover_platform::processes::TreeSpawner;
use drover_proto::v1::Window;
use drover_streams::Tty;
use nix::{
    fcntl::OFlag,
    pty::{grantpt, posix_openpt, ptsname_r, unlockpt},
    sys::{
        signal::{Signal, killpg},
        termios,
        termios::{InputFlags, SetArg},
    },
};

use crate::{
    command::{exec, tree::WatchedTree},
    wire::Spec,
};

/// Dropping it hangs the terminal up.
pub(super) struct Pty {
    pub tty: Tty,
    name: String,
    /// This is kept open, so that the terminal never reads as ended while its shell lives.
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

    /// Starts the shell on this terminal.
    pub(super) fn start(
        &self,
        shell: &Shell,
        spec: &Spec,
        spawner: &dyn TreeSpawner,
    ) -> io::Result<WatchedTree> {
        let command = Command {
            argv: shell.argv.clone(),
            user: shell.user.clone(),
            env: vec![format!("TERM={}", shell.term.as_deref().unwrap_or("dumb"))],
            ..Command::default()
        };
        let stdio = [
            self.slave.try_clone()?,
            self.slave.try_clone()?,
            self.slave.try_clone()?,
        ]
        .map(Stdio::from);
        WatchedTree::spawn(spawner, || {
            exec::become_command(&command, spec, stdio, Some(&self.name))
        })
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
            // The program may have ended just now, and needs no redraw then.
            let _ = killpg(group, Signal::SIGWINCH);
        }
    }
}
