//! Linux keeps a user for each thread.

use nix::{errno::Errno, unistd, unistd::User};

/// Changes this thread alone, where libc's own functions would change the whole supervisor, which
/// must stay the agent's peer. The real user stays root, so the other cannot signal the thread.
#[allow(unsafe_code)]
pub(crate) fn set_for_thread(user: &User, groups: &[unistd::Gid]) -> Result<(), Errno> {
    let groups: Vec<libc::gid_t> = groups.iter().map(|gid| gid.as_raw()).collect();
    // SAFETY: `groups` outlives the call, and its length is given with it. The other calls take no
    // memory.
    unsafe {
        Errno::result(libc::syscall(
            libc::SYS_setgroups,
            groups.len(),
            groups.as_ptr(),
        ))?;
        Errno::result(libc::syscall(
            libc::SYS_setresgid,
            -1,
            user.gid.as_raw(),
            -1,
        ))?;
        Errno::result(libc::syscall(
            libc::SYS_setresuid,
            -1,
            user.uid.as_raw(),
            -1,
        ))?;
    }
    // On some 32-bit machines these calls take only 16 bits.
    let is_whole =
        size_of::<usize>() == 8 && (unistd::geteuid(), unistd::getegid()) == (user.uid, user.gid);
    if is_whole { Ok(()) } else { Err(Errno::ENOSYS) }
}
