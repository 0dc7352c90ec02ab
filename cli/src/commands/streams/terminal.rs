//! The operator's own terminal, while a shell has it.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
};

use drover_proto::v1::Window;
use drover_streams::Tty;
use nix::{
    fcntl::OFlag,
    sys::termios::{self, SetArg, Termios},
};

use crate::show;

/// Undoes what a program that was cut off may have left: a sequence half written, the alternate
/// screen, a scrolling region, colours, and its modes for the cursor, the keys, the mouse and
/// pasting.
pub(super) const RESET: &str = "\x18\x1b7\x1b[?1049l\x1b7\x1b[r\x1b8\x1b[m\x1b(B\x1b[4l\x1b[?7;\
                                25h\x1b>\x1b[?1;1000;1002;1003;1004;1006;2004l\r\n";
const SAVE_TITLE: &str = "\x1b[22;2t";
const RESTORE_TITLE: &str = "\x1b[23;2t";

/// The terminal is in raw mode until this is dropped.
pub(super) struct Terminal {
    pub tty: Tty,
    saved_mode: Termios,
    /// The shell ended by itself, and so left the terminal as it meant to.
    pub is_clean: std::cell::Cell<bool>,
    has_title: std::cell::Cell<bool>,
}

impl Terminal {
    pub(super) fn take() -> io::Result<Self> {
        // It is opened anew, since the parent shares stdin's flags and expects it to block. After
        // `su` only /dev/tty can be.
        let flags = (OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits();
        let open = |path| {
            File::options()
                .read(true)
                .write(true)
                .custom_flags(flags)
                .open(path)
        };
        let tty = Tty::new(open("/proc/self/fd/0").or_else(|_| open("/dev/tty"))?)?;
        let saved_mode = termios::tcgetattr(tty.file())?;
        let mut raw = saved_mode.clone();
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(tty.file(), SetArg::TCSADRAIN, &raw)?;
        show::silence_notes(true);
        Ok(Self {
            tty,
            saved_mode,
            is_clean: false.into(),
            has_title: false.into(),
        })
    }

    pub(super) fn window() -> Window {
        let (rows, columns) = console::Term::stdout().size();
        Window {
            columns: columns.into(),
            rows: rows.into(),
        }
    }

    /// Says something where it does not disturb the screen; `None` takes it back.
    pub(super) fn set_title(&self, title: Option<&str>) {
        let sequence = match (self.has_title.replace(title.is_some()), title) {
            (false, Some(title)) => format!("{SAVE_TITLE}\x1b]2;{title}\x07"),
            (true, None) => format!("\x1b]2;\x07{RESTORE_TITLE}"),
            _ => return,
        };
        // The title is only a hint, and a terminal that has gone is noticed by its reader.
        let _ = self.tty.file().write_all(sequence.as_bytes());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.set_title(None);
        // These fail only if the terminal has gone, and then there is nothing to restore.
        let _ = termios::tcsetattr(self.tty.file(), SetArg::TCSANOW, &self.saved_mode);
        if !self.is_clean.get() {
            let _ = io::stdout().write_all(RESET.as_bytes());
            let _ = io::stdout().flush();
        }
        show::silence_notes(false);
    }
}
