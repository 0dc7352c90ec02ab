//! What the modes in `/proc` do not tell of who may read it.

use std::path::Path;

/// What the kernel tells anybody about a process. It guards the rest by who asks, whatever the mode
/// says.
const PUBLIC_OF_PROCESS: [&str; 8] = [
    "cgroup",
    "comm",
    "limits",
    "mountinfo",
    "mounts",
    "net",
    "statm",
    "status",
];

/// Anybody may read these, but only root is given the addresses in them.
const FULLER_FOR_ROOT: [&str; 4] = ["kallsyms", "modules", "iomem", "ioports"];

fn is_process(path: &Path) -> bool {
    let first = path
        .strip_prefix("/proc")
        .ok()
        .and_then(|within| within.iter().next());
    first.is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
}

/// Whether the kernel shows less of this path to some users than its mode says. `path` has its
/// links resolved.
pub fn depends_on_reader(path: &Path) -> bool {
    let Ok(within) = path.strip_prefix("/proc") else {
        return false;
    };
    if is_process(path) {
        return within
            .iter()
            .nth(1)
            .is_some_and(|name| PUBLIC_OF_PROCESS.iter().all(|public| name != *public));
    }
    FULLER_FOR_ROOT.iter().any(|name| within == Path::new(name))
}

/// Whether this folder lists what the kernel knows of one process, not all of which is public.
pub fn is_process_folder(path: &Path) -> bool {
    path.parent() == Some(Path::new("/proc")) && is_process(path)
}

/// Whether this is a process's environment or command line, which hold whatever it was given.
pub fn holds_process_secrets(path: &str) -> bool {
    path.starts_with("/proc/") && (path.ends_with("/environ") || path.ends_with("/cmdline"))
}
