//! The Linux kernel and glibc. They are asked directly, so that no tool need be installed.

pub(crate) mod credentials;
pub(crate) mod files;
pub(crate) mod lookups;
pub(crate) mod memory;
pub(crate) mod mounts;
pub(crate) mod own_process;
pub(crate) mod ports;
pub(crate) mod proc;
pub(crate) mod proc_privacy;
pub(crate) mod reboot;
pub(crate) mod selinux;
pub(crate) mod summary;
pub(crate) mod tree;
