//! What an agent needs from its operating system, in terms that fit any system.
//!
//! The public modules say what is needed. Start with their three traits:
//! [`processes::ProcessTree`], [`services::ServiceManager`] and [`packages::PackageManager`]. The
//! private modules provide it, one for each system: `linux`, `systemd`, `apt` and so on. To support
//! another system, add a module and choose it in [`current`].
//!
//! This crate may use `proto`, `proto/ops` and `lib/host`. It knows nothing of jobs, changes or the
//! node's folder. Its calls block, so they belong on a supervisor's thread.

pub mod current;
pub mod filesystem;
pub mod init;
pub mod log;
pub mod machine;
pub mod nftables;
pub mod packages;
pub mod processes;
pub mod program;
pub mod services;
pub mod users;

mod apk;
mod apt;
mod linux;
mod openrc;
mod pacman;
mod rpm;
mod systemd;
mod wait;

pub use wait::poll;
