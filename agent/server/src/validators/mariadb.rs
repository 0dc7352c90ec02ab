//! Why MariaDB or MySQL would pass over a file of server settings. The server starts all the same.

use std::path::Path;

use drover_platform::users;

use crate::files::{Stamp, acl::ACL_ATTRIBUTE};

const INCLUDED_FOLDERS: &[&str] = &[
    "/etc/mysql/conf.d",
    "/etc/mysql/mariadb.conf.d",
    "/etc/mysql/mysql.conf.d",
    "/etc/my.cnf.d",
];
pub(super) const SERVER_GROUPS: &[&str] = &[
    "[mysqld]",
    "[server]",
    "[mariadb]",
    "[mariadbd]",
    "[galera]",
];

/// An error says what is wrong with the file, if it is one of the server's.
pub(crate) fn check(path: &Path, stamp: &Stamp, content: &[u8]) -> Result<(), String> {
    if !path
        .parent()
        .and_then(Path::to_str)
        .is_some_and(|folder| INCLUDED_FOLDERS.contains(&folder))
    {
        return Ok(());
    }
    // A file for clients alone may well be kept from the server.
    let is_server_group = |line: &str| {
        SERVER_GROUPS
            .iter()
            .any(|group| line.trim().eq_ignore_ascii_case(group))
    };
    if !String::from_utf8_lossy(content)
        .lines()
        .any(is_server_group)
    {
        return Ok(());
    }
    if path.extension().is_none_or(|ending| ending != "cnf") {
        return Err("its name does not end in .cnf".to_owned());
    }
    if stamp.mode & 0o002 != 0 {
        return Err("every user may write to it".to_owned());
    }
    if !can_server_read(stamp) {
        return Err(
            "the user mysql cannot read it, so give it group mysql and mode 0640".to_owned(),
        );
    }
    Ok(())
}

fn can_server_read(stamp: &Stamp) -> bool {
    let has_acl = stamp
        .attributes
        .iter()
        .flatten()
        .any(|(name, _)| name == ACL_ATTRIBUTE);
    if stamp.mode & 0o004 != 0 || has_acl && stamp.mode & 0o040 != 0 {
        return true;
    }
    // Until the server is installed, its user owns no file.
    let Some(user) = users::user("mysql") else {
        return false;
    };
    let is_in_group = users::groups_of(&user)
        .is_ok_and(|groups| groups.iter().any(|gid| gid.as_raw() == stamp.gid));
    user.uid.as_raw() == stamp.uid && stamp.mode & 0o400 != 0
        || is_in_group && stamp.mode & 0o040 != 0
}
