//! This process's limit on open files, and its allocator.

use std::sync::OnceLock;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The soft limit on open files that this process was started with, if it has raised it since.
static INHERITED_FILE_LIMIT: OnceLock<u64> = OnceLock::new();

/// Raises this process's limit on open files as far as it may, and returns that.
pub fn allow_many_files() -> u64 {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return 0;
    };
    INHERITED_FILE_LIMIT.get_or_init(|| soft);
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard)
}

/// The limit that commands should get back, since a program that uses `select` fails with a high
/// one.
pub fn inherited_file_limit() -> Option<u64> {
    INHERITED_FILE_LIMIT.get().copied()
}

/// Each QUIC socket has a buffer of 3 MB, which stays untouched in fresh pages. Left to itself,
/// glibc takes every one after the first from its heap and clears it, so that a node would grow by
/// that much when it links again.
pub fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code)]
    // SAFETY: it takes no pointer, and is called before there is a second thread.
    unsafe {
        use nix::libc::{M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, mallopt};
        mallopt(M_MMAP_THRESHOLD, 2 << 20);
        mallopt(M_TRIM_THRESHOLD, 4 << 20);
    }
}
