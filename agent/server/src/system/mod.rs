//! All that is particular to Linux, systemd, apt and MariaDB. Looks and changes reach the system
//! only through here.

pub(crate) mod accounts;
pub(crate) mod apt;
pub(crate) mod floor;
mod init_script;
pub(crate) mod inventory;
pub(crate) mod journal;
pub(crate) mod lookups;
pub(crate) mod mariadb;
pub(crate) mod memory;
pub(crate) mod nftables;
pub(crate) mod openrc;
pub(crate) mod power;
pub(crate) mod proc;
pub(crate) mod program;
pub(crate) mod software;
pub(crate) mod systemd;
pub(crate) mod validators;
