//! What the standard library does not tell of files and the file systems that they are on.

pub use crate::linux::{
    files::{
        belongs_to_kernel, check_unlocked, is_mounted_read_only, memory_file, path_of_open, umask,
    },
    mounts::is_mount_point,
    proc_privacy::{depends_on_reader, holds_process_secrets, is_process_folder},
    selinux::apply_default_label,
};
