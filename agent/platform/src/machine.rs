//! The machine as a whole: what it is, and what runs and listens on it.

pub use crate::linux::{
    mounts::{Disk, disks},
    ports::{Port, ports},
    proc::{Process, processes},
    summary::{Summary, boot_id, summary},
};
