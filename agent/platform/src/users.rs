//! Users and groups, as `id` finds them.
//!
//! The agent's own C library reads only `/etc/passwd` and `/etc/group`: see
//! [`use_built_in_lookups`]. Accounts from LDAP, SSSD and the like are asked of the machine's own
//! programs, which can load its NSS modules.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::CString,
    fs,
    sync::Mutex,
};

use drover_proto::{ErrorCode, v1::Problem};
use nix::{
    errno::Errno,
    unistd,
    unistd::{Gid, Group, Uid, User},
};

pub use crate::linux::lookups::use_built_in_lookups;
use crate::{
    linux::credentials,
    program::{Program, is_installed},
};

/// Finds a user by name, or else by number.
pub fn user(name: &str) -> Option<User> {
    let by_number = || User::from_uid(Uid::from_raw(name.parse().ok()?)).ok()?;
    User::from_name(name)
        .ok()
        .flatten()
        .or_else(by_number)
        .or_else(|| user_from_directory(name))
}

pub fn require_user(name: &str) -> Result<User, Problem> {
    user(name).ok_or_else(|| {
        Problem::new(
            ErrorCode::NoSuchUser,
            format!("there is no user {name:?} on this node; check --user"),
        )
    })
}

/// The user as whom this process runs.
pub fn own_user() -> Option<User> {
    let uid = unistd::geteuid();
    User::from_uid(uid)
        .ok()
        .flatten()
        .or_else(|| user_from_directory(&uid.to_string()))
}

/// All of a user's groups. Even a local user may be in groups that only a directory knows.
pub fn groups_of(user: &User) -> Result<Vec<Gid>, Problem> {
    let failed = |why: &dyn std::fmt::Display| {
        Problem::new(
            ErrorCode::CannotSwitchUser,
            format!("cannot find the groups of {:?}: {why}", user.name),
        )
    };
    if !is_installed("id") {
        let name = CString::new(user.name.as_str()).map_err(|error| failed(&error))?;
        return unistd::getgrouplist(&name, user.gid).map_err(|error| failed(&error));
    }
    let listed = Program::new("id", ["-G", "--", &user.name])
        .output()
        .map_err(|problem| failed(&problem))?;
    listed
        .split_whitespace()
        .map(|gid| {
            gid.parse()
                .map(Gid::from_raw)
                .map_err(|error| failed(&error))
        })
        .collect()
}

pub fn group_id(name: &str) -> Option<u32> {
    let local = Group::from_name(name)
        .ok()
        .flatten()
        .map(|group| group.gid.as_raw());
    local.or_else(|| getent("group", name)?.get(2)?.parse().ok())
}

/// Gives the number itself if no user has it.
pub fn user_name(uid: u32) -> String {
    let local = User::from_uid(Uid::from_raw(uid))
        .ok()
        .flatten()
        .map(|user| user.name);
    local.unwrap_or_else(|| name_from_directory("passwd", uid))
}

/// Gives the number itself if no group has it.
pub fn group_name(gid: u32) -> String {
    let local = Group::from_gid(Gid::from_raw(gid))
        .ok()
        .flatten()
        .map(|group| group.name);
    local.unwrap_or_else(|| name_from_directory("group", gid))
}

/// A folder's listing asks for one owner hundreds of times. The answers last only as long as one
/// job's supervisor.
fn name_from_directory(database: &'static str, id: u32) -> String {
    static KNOWN: Mutex<BTreeMap<(&str, u32), String>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    let ask = || getent(database, &id.to_string()).and_then(|fields| fields.into_iter().next());
    known
        .entry((database, id))
        .or_insert_with(|| ask().unwrap_or_else(|| id.to_string()))
        .clone()
}

fn user_from_directory(key: &str) -> Option<User> {
    let fields = getent("passwd", key)?;
    // A comment from a directory may itself hold a colon.
    let [name, _password, uid, gid, _comment @ .., home, shell] = fields.as_slice() else {
        return None;
    };
    Some(User {
        name: name.clone(),
        passwd: CString::default(),
        uid: Uid::from_raw(uid.parse().ok()?),
        gid: Gid::from_raw(gid.parse().ok()?),
        gecos: CString::default(),
        dir: home.into(),
        shell: shell.into(),
    })
}

/// The fields of one entry. It does not use [`Program::new`], which itself asks for the agent's own
/// user.
fn getent(database: &str, key: &str) -> Option<Vec<String>> {
    if key.is_empty() || key.starts_with('-') {
        return None;
    }
    let entry = Program::without_home("getent", [database, key])
        .output()
        .ok()?;
    Some(
        entry
            .lines()
            .next()?
            .split(':')
            .map(str::to_owned)
            .collect(),
    )
}

/// The local accounts, each as `user NAME` or `group NAME`.
pub fn local_accounts() -> BTreeSet<String> {
    let mut accounts = BTreeSet::new();
    for (kind, file) in [("user", "/etc/passwd"), ("group", "/etc/group")] {
        let Ok(text) = fs::read_to_string(file) else {
            continue;
        };
        let names = text.lines().filter_map(|line| line.split_once(':'));
        accounts.extend(names.map(|(name, _)| format!("{kind} {name}")));
    }
    accounts
}

/// Finds the user whom an operator has named, unless this process is that user already.
pub fn other_user(name: Option<&str>) -> Result<Option<User>, Problem> {
    let Some(name) = name else { return Ok(None) };
    let user = require_user(name)?;
    Ok((user.uid != unistd::geteuid()).then_some(user))
}

/// Makes the whole process this user, for good.
pub fn switch_process_to(user: &User) -> Result<(), Problem> {
    unistd::setgroups(&groups_of(user)?)
        .and_then(|()| unistd::setgid(user.gid))
        .and_then(|()| unistd::setuid(user.uid))
        .map_err(|error| cannot_switch(user, error))
}

/// Makes the calling thread this user, for good, and leaves the other threads as they are.
pub fn switch_thread_to(user: &User) -> Result<(), Problem> {
    credentials::set_for_thread(user, &groups_of(user)?).map_err(|error| cannot_switch(user, error))
}

fn cannot_switch(user: &User, error: Errno) -> Problem {
    let why = format!(
        "cannot become {:?} ({}); only an agent that runs as root can",
        user.name,
        error.desc()
    );
    Problem::new(ErrorCode::CannotSwitchUser, why)
}

pub fn is_root() -> bool {
    unistd::geteuid().is_root()
}

pub fn own_user_name() -> String {
    user_name(unistd::geteuid().as_raw())
}
