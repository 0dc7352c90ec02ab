//! The CLI on a real terminal, as a person has it.

use std::{
    fs::File,
    io::{Read, Write},
    os::{fd::OwnedFd, unix::fs::OpenOptionsExt},
    process::{Child, Command},
    sync::{Arc, Mutex},
    thread,
};

use nix::{
    fcntl::OFlag,
    pty::{grantpt, posix_openpt, ptsname_r, unlockpt},
    sys::{
        signal::{Signal, kill},
        termios::{LocalFlags, tcgetattr},
    },
    unistd::Pid,
};

use super::{Fleet, Process, command, eventually, until};

pub struct Terminal {
    child: Child,
    master: File,
    slave: File,
    shown: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn open(fleet: &Fleet, home: &str, args: &[&str]) -> Self {
        Self::after(&[], fleet, home, args)
    }

    /// With words before the CLI, which put it on another machine.
    pub fn after(prefix: &[String], fleet: &Fleet, home: &str, args: &[&str]) -> Self {
        let prefix = [prefix, &["setsid", "--ctty"].map(String::from)].concat();
        Self::start(fleet.program(&prefix, "drover", home).args(args), 80, 24)
    }

    /// The command must go through `setsid --ctty`, so that Ctrl-C reaches it.
    pub fn start(command: &mut Command, columns: u16, rows: u16) -> Self {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let mut options = File::options();
        let slave = options
            .read(true)
            .write(true)
            .custom_flags(OFlag::O_NOCTTY.bits())
            .open(ptsname_r(&master).unwrap())
            .unwrap();
        resize(&slave, columns, rows);
        let end = || slave.try_clone().unwrap();
        let child = command
            .env("TERM", "xterm")
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn();
        let (master, shown) = (
            File::from(OwnedFd::from(master)),
            Arc::<Mutex<Vec<u8>>>::default(),
        );
        let (mut screen, seen) = (master.try_clone().unwrap(), shown.clone());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut buffer) {
                seen.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self {
            child: child.expect("this test needs setsid"),
            master,
            slave,
            shown,
        }
    }

    /// `drover shell` with these words, once it has the terminal.
    pub fn shell(fleet: &Fleet, home: &str, args: &[&str]) -> Self {
        let terminal = Self::open(fleet, home, &[&["shell"], args].concat());
        until("the terminal is raw", || terminal.is_raw());
        terminal
    }

    pub fn is_raw(&self) -> bool {
        !tcgetattr(&self.slave)
            .unwrap()
            .local_flags
            .intersects(LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG)
    }

    pub fn press(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        resize(&self.slave, columns, rows);
    }

    pub fn shown(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        until(&format!("the terminal shows {text:?}"), || {
            self.shown().contains(text)
        });
    }

    /// Types a line, and waits for the answer.
    #[track_caller]
    pub fn ask(&self, line: &str, answer: &str) {
        self.press(&format!("{line}\r"));
        self.shows(answer);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Also checks that the terminal is as it was.
    #[track_caller]
    pub fn exits(&mut self, code: i32) {
        assert_eq!(
            eventually("the CLI exits", || self.child.try_wait().unwrap()).code(),
            Some(code)
        );
        assert!(!self.is_raw());
    }
}

fn resize(terminal: &File, columns: u16, rows: u16) {
    let size = [
        "cols".to_owned(),
        columns.to_string(),
        "rows".to_owned(),
        rows.to_string(),
    ];
    Process::spawn(
        command("stty")
            .args(size)
            .stdin(terminal.try_clone().unwrap()),
    )
    .wait()
    .exits(0);
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!(
                "--- the terminal\n{:.4000}",
                self.shown().escape_debug().to_string()
            );
        }
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
