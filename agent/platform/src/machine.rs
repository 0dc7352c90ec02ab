//! The machine as a whole: what it is, and what runs and listens on it.

pub use crate::linux::{
    mounts::{Disk, disks},
    ports::{Port, ports},
    proc::{Process, processes},
    reboot::is_reboot_required,
    summary::{Summary, boot_id, facts, os_id, summary},
};
