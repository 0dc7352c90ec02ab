//! What a process of the agent asks the kernel about itself.

use std::{
    ffi::CStr,
    io,
    os::{linux::net::SocketAddrExt, unix::net::SocketAddr},
    path::{Path, PathBuf},
};

use nix::sys::signal::Signal;

/// Sets the name that `ps` shows.
pub fn set_own_name(name: &CStr) -> io::Result<()> {
    Ok(nix::sys::prctl::set_name(name)?)
}

/// A path by which a child can run this very program, even after an upgrade has replaced its file.
pub fn own_program() -> &'static Path {
    Path::new("/proc/self/exe")
}

/// As [`own_program`], for another program to run. It is good while this process lives.
pub fn own_program_for_others() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}

/// The file from which this program was started. After an upgrade the new program is there.
pub fn own_program_file() -> io::Result<String> {
    let file = std::env::current_exe()?;
    Ok(file
        .to_string_lossy()
        .trim_end_matches(" (deleted)")
        .to_owned())
}

/// Has this process killed when its parent ends. It is safe to call between fork and exec.
pub fn die_with_parent() -> io::Result<()> {
    Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)
}

/// An address for a local socket that needs nothing of the disk. Any user can connect to it.
pub fn diskless_address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(name)
}
