//! systemd, as the service manager, the init system and the keeper of the log.

mod boot;
mod init_script;
mod journal;
mod manager;
mod obstacles;
mod systemctl;
mod unit;
mod unit_files;

pub(crate) use journal::Journal;
pub(crate) use systemctl::Systemd;
