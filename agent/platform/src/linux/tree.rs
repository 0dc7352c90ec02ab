//! A command's whole process tree.
//!
//! The supervisor is a subreaper, so whatever the command starts stays its descendant, even a
//! daemon. A cgroup, where one can be made, also ends a tree that forks faster than it can be
//! listed.

use std::{
    collections::BTreeSet,
    fs,
    fs::File,
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    sys::{
        signal::{Signal, kill},
        wait::WaitPidFlag,
    },
    unistd,
    unistd::{ForkResult, Pid},
};

use super::proc;
use crate::processes::{Exit, ProcessTree, TreeSpawner};

const PREFIX: &str = "drover-command-";

/// From `linux/sched.h`; libc's constant is too narrow to hold it.
const CLONE_INTO_CGROUP: u64 = 0x2_0000_0000;

/// The version 2 cgroup beneath which commands get theirs.
pub(crate) struct Cgroups(Option<PathBuf>);

impl Cgroups {
    /// Also clears away the empty cgroups of supervisors that were killed.
    pub(crate) fn find() -> Self {
        let base = own_cgroup();
        if let Some(base) = &base {
            remove_abandoned(base);
        }
        Self(base)
    }

    fn create(&self) -> Option<PathBuf> {
        let path = self
            .0
            .as_ref()?
            .join(format!("{PREFIX}{}", std::process::id()));
        fs::create_dir(&path).is_ok().then_some(path)
    }
}

fn own_cgroup() -> Option<PathBuf> {
    let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
    let mount = mounts
        .into_iter()
        .find(|mount| mount.join("cgroup.controllers").exists())?;
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = membership
        .lines()
        .find_map(|line| line.strip_prefix("0::/"))?;
    Some(mount.join(own))
}

fn remove_abandoned(base: &Path) {
    let Ok(entries) = fs::read_dir(base) else {
        return;
    };
    for entry in entries.flatten() {
        let name = entry.file_name();
        let supervisor = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
        if supervisor.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
            // One that still has processes cannot be removed, and is meant to stay.
            let _ = fs::remove_dir(entry.path());
        }
    }
}

impl TreeSpawner for Cgroups {
    #[allow(unsafe_code)]
    fn spawn(&self, child: Box<dyn FnOnce() -> i32 + '_>) -> io::Result<Box<dyn ProcessTree>> {
        nix::sys::prctl::set_child_subreaper(true)?;
        let mut tree = Tree {
            leader: Pid::this(),
            cgroup: self.create(),
            exit: None,
            is_gone: false,
        };
        let forked = match tree.cgroup.as_deref().map(fork_into) {
            Some(Ok(forked)) => forked,
            // SAFETY: the process has one thread.
            _ => unsafe { unistd::fork() }?,
        };
        match forked {
            ForkResult::Parent { child } => tree.leader = child,
            // SAFETY: `_exit` runs none of the parent's destructors, which is why it is used.
            ForkResult::Child => unsafe { libc::_exit(child()) },
        }
        Ok(Box::new(tree))
    }
}

struct Tree {
    leader: Pid,
    cgroup: Option<PathBuf>,
    exit: Option<Exit>,
    is_gone: bool,
}

impl ProcessTree for Tree {
    #[allow(unsafe_code)]
    fn reap(&mut self) {
        loop {
            let mut status = 0;
            // SAFETY: `status` is a valid place to write. nix's wrapper would reap a process
            // that died of a real-time signal and then return an error in place of it.
            let reaped = Errno::result(unsafe {
                libc::waitpid(-1, &mut status, WaitPidFlag::WNOHANG.bits())
            });
            match reaped {
                Ok(pid) if pid == self.leader.as_raw() && self.exit.is_none() => {
                    let killed = libc::WIFSIGNALED(status);
                    self.exit = Some(if killed {
                        Exit::Signal(libc::WTERMSIG(status))
                    } else {
                        Exit::Code(libc::WEXITSTATUS(status))
                    });
                }
                Ok(1..) | Err(Errno::EINTR) => {}
                Ok(_) | Err(_) => return self.is_gone = reaped == Err(Errno::ECHILD),
            }
        }
    }

    fn exit(&self) -> Option<Exit> {
        self.exit
    }

    fn is_gone(&self) -> bool {
        self.is_gone
    }

    fn names(&self) -> BTreeSet<String> {
        proc::descendants_of(std::process::id())
            .into_iter()
            .filter_map(proc::name_if_alive)
            .collect()
    }

    fn terminate(&mut self) {
        signal_descendants(Signal::SIGTERM);
        // A stopped process would not act on the first signal.
        signal_descendants(Signal::SIGCONT);
    }

    fn kill(&mut self) {
        if let Some(cgroup) = &self.cgroup {
            // Older kernels lack this file, and the signals below must do there.
            let _ = fs::write(cgroup.join("cgroup.kill"), "1");
        }
        signal_descendants(Signal::SIGKILL);
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if let Some(cgroup) = &self.cgroup {
            // If processes remain in it, the next launcher removes it once they have ended.
            let _ = fs::remove_dir(cgroup);
        }
    }
}

fn signal_descendants(signal: Signal) {
    for pid in proc::descendants_of(std::process::id()) {
        // It may have ended just now. One that may not be signalled shows as a tree that is not
        // gone.
        let _ = kill(Pid::from_raw(pid as i32), signal);
    }
}

/// Moving a process into a cgroup waits for an RCU grace period, which takes longer than
/// a whole short command. Starting it there does not.
#[allow(unsafe_code)]
fn fork_into(cgroup: &Path) -> io::Result<ForkResult> {
    let dir = File::open(cgroup)?;
    // `struct clone_args`: flags first, exit_signal fifth, cgroup last.
    let mut args = [0u64; 11];
    args[0] = CLONE_INTO_CGROUP;
    args[4] = libc::SIGCHLD as u64;
    args[10] = dir.as_raw_fd() as u64;
    // SAFETY: with no stack and no sharing flags this is a fork, and the process has one thread.
    match Errno::result(unsafe {
        libc::syscall(libc::SYS_clone3, args.as_ptr(), size_of_val(&args))
    })? {
        0 => Ok(ForkResult::Child),
        pid => Ok(ForkResult::Parent {
            child: Pid::from_raw(pid as i32),
        }),
    }
}
