//! A command's whole process tree.
//!
//! The supervisor is a subreaper, so whatever the command starts stays its descendant, even
//! a daemon. A cgroup, where one can be made, also ends a tree that forks faster than it
//! can be listed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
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
    unistd::{self, ForkResult, Pid},
};

const PREFIX: &str = "drover-command-";
/// From `linux/sched.h`; libc's constant is too narrow to hold it.
const CLONE_INTO_CGROUP: u64 = 0x2_0000_0000;

/// The version 2 cgroup beneath which commands get theirs.
pub(crate) struct Cgroups(Option<PathBuf>);

impl Cgroups {
    /// Also clears away the empty cgroups of supervisors that were killed.
    pub(crate) fn find() -> Self {
        let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
        let mount = mounts
            .into_iter()
            .find(|mount| mount.join("cgroup.controllers").exists());
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let own = membership
            .lines()
            .find_map(|line| line.strip_prefix("0::/"));
        let base = mount.zip(own).map(|(mount, own)| mount.join(own));
        for entry in base.iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name();
            let supervisor = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
            if supervisor.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
                drop(fs::remove_dir(entry.path()));
            }
        }
        Self(base)
    }
}

/// How the command's first process ended.
#[derive(Debug, Clone, Copy)]
pub(super) enum Exit {
    Code(i32),
    Signal(i32),
}

pub(super) struct Tree {
    leader: Pid,
    cgroup: Option<PathBuf>,
    pub exit: Option<Exit>,
    /// No process of the tree is left.
    pub gone: bool,
}

impl Tree {
    /// Runs `child` in a new process, which exits with the code that it returns.
    /// The calling process must have one thread.
    #[allow(unsafe_code)]
    pub(super) fn spawn(cgroups: &Cgroups, child: impl FnOnce() -> i32) -> io::Result<Self> {
        nix::sys::prctl::set_child_subreaper(true)?;
        let cgroup = cgroups
            .0
            .as_ref()
            .map(|base| base.join(format!("{PREFIX}{}", std::process::id())));
        let mut tree = Self {
            leader: Pid::this(),
            cgroup: cgroup.filter(|path| fs::create_dir(path).is_ok()),
            exit: None,
            gone: false,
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
        Ok(tree)
    }

    /// Collects whichever processes have ended.
    #[allow(unsafe_code)]
    pub(super) fn reap(&mut self) {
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
                Ok(_) | Err(_) => return self.gone = reaped == Err(Errno::ECHILD),
            }
        }
    }

    /// The names of its processes, as `ps` shows them.
    pub(super) fn names(&self) -> BTreeSet<String> {
        let name = |pid: Pid| fs::read(format!("/proc/{pid}/comm")).ok();
        descendants()
            .into_iter()
            .filter_map(name)
            .map(|name| String::from_utf8_lossy(name.trim_ascii()).into_owned())
            .collect()
    }

    pub(super) fn signal(&self, signal: Signal) {
        if let (Some(cgroup), Signal::SIGKILL) = (&self.cgroup, signal) {
            drop(fs::write(cgroup.join("cgroup.kill"), "1"));
        }
        for pid in descendants() {
            let _ = kill(pid, signal);
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        drop(self.cgroup.as_ref().map(fs::remove_dir));
    }
}

/// Moving a process into a cgroup waits for an RCU grace period, which takes longer than
/// a whole short command. Starting it there does not.
#[allow(unsafe_code)]
fn fork_into(cgroup: &Path) -> io::Result<ForkResult> {
    let dir = File::open(cgroup)?;
    // `struct clone_args`: flags first, exit_signal fifth, cgroup last.
    let mut args = [0u64; 11];
    (args[0], args[4], args[10]) = (
        CLONE_INTO_CGROUP,
        libc::SIGCHLD as u64,
        dir.as_raw_fd() as u64,
    );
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

/// Parents first, so that a shell does not run on for a line after its child has been ended.
fn descendants() -> Vec<Pid> {
    let mut children: BTreeMap<i32, Vec<i32>> = BTreeMap::new();
    for (pid, parent) in fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| parentage(&entry))
    {
        children.entry(parent).or_default().push(pid);
    }
    let mut found = children.remove(&Pid::this().as_raw()).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found.into_iter().map(Pid::from_raw).collect()
}

/// `/proc/PID/stat` reads `PID (NAME) STATE PARENT …`, and the name may hold any bytes.
fn parentage(entry: &fs::DirEntry) -> Option<(i32, i32)> {
    let pid = entry.file_name().to_str()?.parse().ok()?;
    let stat = fs::read(entry.path().join("stat")).ok()?;
    let parent = String::from_utf8_lossy(&stat)
        .rsplit_once(") ")?
        .1
        .split(' ')
        .nth(1)?
        .parse()
        .ok()?;
    Some((pid, parent))
}
