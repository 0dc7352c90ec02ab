//! The launcher: one small, single-threaded process that forks a supervisor for each command.
//!
//! Leaving the agent's service costs a round trip to systemd and an exec. The launcher pays
//! that once, at the first command, and each later one costs only a fork.

use std::{
    ffi::OsStr,
    io,
    io::{IoSlice, IoSliceMut},
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
        unix::{ffi::OsStrExt, net::UnixListener},
    },
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use drover_platform::{current, processes};
use nix::{
    sys::{
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigHandler, Signal},
        socket,
        socket::{
            AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType,
        },
    },
    unistd,
    unistd::ForkResult,
};
use tokio::{io::Interest, net::UnixDatagram, process::Command, sync::Mutex, time::timeout};

use crate::supervisor;

/// The only argument of a binary that is to become the launcher.
pub(crate) const ARGUMENT: &str = "supervise-commands";
const START_TIMEOUT: Duration = Duration::from_secs(10);
const STDIN: RawFd = 0;

/// The agent's handle. The launcher exits when this closes; its supervisors carry on.
#[derive(Default)]
pub(crate) struct Launcher(Mutex<Option<UnixDatagram>>);

impl Launcher {
    /// Has a supervisor forked that serves `listener`.
    pub(crate) async fn launch(
        &self,
        listener: UnixListener,
        report_path: &Path,
    ) -> io::Result<()> {
        let mut running = self.0.lock().await;
        if let Some(socket) = &*running
            && hand_over(socket, &listener, report_path).await.is_ok()
        {
            return Ok(());
        }
        hand_over(running.insert(start().await?), &listener, report_path).await
    }
}

async fn hand_over(
    socket: &UnixDatagram,
    listener: &UnixListener,
    report_path: &Path,
) -> io::Result<()> {
    let path = [IoSlice::new(report_path.as_os_str().as_bytes())];
    let fds = [listener.as_raw_fd()];
    let send = || {
        socket::sendmsg::<()>(
            socket.as_raw_fd(),
            &path,
            &[ControlMessage::ScmRights(&fds)],
            MsgFlags::MSG_NOSIGNAL,
            None,
        )
    };
    socket.async_io(Interest::WRITABLE, || Ok(send()?)).await?;
    Ok(())
}

async fn start() -> io::Result<UnixDatagram> {
    let program = processes::own_program_for_others();
    if let Some(scope) = current::init().outside_own_service() {
        let mut scope = Command::from(scope);
        scope.arg(&program);
        match spawn(scope).await {
            Ok(socket) => return Ok(socket),
            Err(error) => tracing::warn!(
                "systemd gave commands no scope of their own ({error}); if this agent is a \
                 service, set KillMode=process in it so that they outlive its restarts"
            ),
        }
    }
    spawn(Command::new(program)).await
}

async fn spawn(mut command: Command) -> io::Result<UnixDatagram> {
    let (ours, theirs) = socket::socketpair(
        AddressFamily::Unix,
        SockType::SeqPacket,
        None,
        SockFlag::SOCK_CLOEXEC,
    )?;
    // Commands inherit the agent's environment, less what is meant for the agent alone.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"DROVER_"))
    {
        command.env_remove(name);
    }
    command
        .env_remove("NOTIFY_SOCKET")
        .env_remove("JOURNAL_STREAM");
    command
        .arg(ARGUMENT)
        .args(drover_host::resources::inherited_file_limit().map(|limit| limit.to_string()));
    command
        .current_dir("/")
        .stdin(theirs)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut child = command.spawn()?;
    // The command holds the launcher's end of the socket, which must close when the launcher exits.
    drop(command);
    tracing::debug!(pid = child.id(), "started the launcher");
    // The launcher outlives the attempt that needed it first, so this task is outside that span.
    tokio::spawn(async move { child.wait().await });

    let ours = std::os::unix::net::UnixDatagram::from(ours);
    ours.set_nonblocking(true)?;
    let socket = UnixDatagram::from_std(ours)?;
    match timeout(START_TIMEOUT, socket.recv(&mut [0])).await?? {
        0 => Err(io::Error::other("it exited at once")),
        _ => Ok(socket),
    }
}

/// This is the whole life of the launcher's process, and of each supervisor that it forks.
#[allow(unsafe_code)]
pub(crate) fn serve() -> io::Result<()> {
    // This takes it out of reach of the Ctrl-C that ends an agent in a terminal. It fails only for
    // the leader of a group, which is out of reach already.
    let _ = unistd::setsid();
    processes::set_own_name(c"drover-launch")?;
    restore_file_limit()?;
    // SAFETY: no handler is installed. Ignoring SIGCHLD has the kernel reap the supervisors.
    unsafe { nix::sys::signal::signal(Signal::SIGCHLD, SigHandler::SigIgn) }?;
    let spawner = current::tree_spawner();
    socket::send(STDIN, &[1], MsgFlags::empty())?;
    while let Some((listener, report_path)) = next_request()? {
        // SAFETY: this process has one thread, so the child may do anything that it could.
        if let Ok(ForkResult::Child) = unsafe { unistd::fork() } {
            unistd::dup2_stdin(std::fs::File::open("/dev/null")?)?;
            // SAFETY: no handler is installed.
            unsafe { nix::sys::signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
            return supervisor::run(listener, &report_path, &*spawner);
        }
    }
    Ok(())
}

/// In one process with a relay, the agent has a raised limit on open files, and names the earlier
/// one as an argument.
fn restore_file_limit() -> io::Result<()> {
    let Some(argument) = std::env::args().nth(2) else {
        return Ok(());
    };
    let soft: u64 = argument.parse().map_err(io::Error::other)?;
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, soft.min(hard), hard)?)
}

#[allow(unsafe_code)]
fn next_request() -> io::Result<Option<(UnixListener, PathBuf)>> {
    let mut path = [0; libc::PATH_MAX as usize];
    let mut control = nix::cmsg_space!(RawFd);
    let mut buffers = [IoSliceMut::new(&mut path)];
    let message = socket::recvmsg::<()>(
        STDIN,
        &mut buffers,
        Some(&mut control),
        MsgFlags::MSG_CMSG_CLOEXEC,
    )?;
    let length = message.bytes;
    let Some(ControlMessageOwned::ScmRights(fds)) = message.cmsgs()?.next() else {
        return Ok(None);
    };
    // SAFETY: the kernel has just made this descriptor for us, and nothing else knows it.
    let listener = fds.first().map(|&fd| unsafe { OwnedFd::from_raw_fd(fd) });
    Ok(listener.map(|listener| (listener.into(), OsStr::from_bytes(&path[..length]).into())))
}
