//! The numbers behind the names of a file's owner and group.

use drover_proto::v1::Problem;
use nix::unistd::Group;

use super::PathGoal;
use crate::{
    files::{Shape, Stamp},
    system::{accounts, program::Program},
};

/// As `USER:GROUP`. Empty if nothing is there.
pub(in crate::change) fn names(stamp: &Stamp) -> String {
    if stamp.shape == Shape::Absent { String::new() } else { stamp.owner() }
}

impl PathGoal {
    /// Gives it the numbers that its owner's names have now. A purged package's account comes back under another
    /// number, if a new account has taken the old one meanwhile.
    pub(in crate::change) fn follow_owner(&mut self) -> Result<(), Problem> {
        let stays = self.expect.as_ref().is_some_and(|now| (now.uid, now.gid) == (self.want.uid, self.want.gid));
        let Some((user, group)) = self.owner.split_once(':').filter(|_| !stays) else { return Ok(()) };
        // A number that no account has gives nobody access.
        let or_old = |found: Result<u32, Problem>, old: u32, name_of: fn(u32) -> String| match found {
            Err(_) if name_of(old) == old.to_string() => Ok(old),
            found => found,
        };
        self.want.uid = or_old(user_id(user), self.want.uid, accounts::user_name)?;
        self.want.gid = or_old(group_id(group), self.want.gid, accounts::group_name)?;
        Ok(())
    }

    /// For one whose owner may come with an earlier goal.
    pub(in crate::change) fn await_owner(&mut self) {
        if self.follow_owner().is_err() {
            self.notes.push(format!("it goes to {}, if that account is back by then", self.owner));
        }
    }
}

pub(super) fn user_id(name: &str) -> Result<u32, Problem> {
    let known = accounts::user(name).map(|user| user.uid.as_raw());
    id_or_number(known, "user", name)
}

pub(super) fn group_id(name: &str) -> Result<u32, Problem> {
    let known = Group::from_name(name).ok().flatten().map(|group| group.gid.as_raw());
    id_or_number(known.or_else(|| group_id_from_directory(name)), "group", name)
}

/// The agent's own C library knows no group from LDAP or SSSD.
fn group_id_from_directory(name: &str) -> Option<u32> {
    let entry = Program::new("getent", ["group", "--", name]).output().ok()?;
    entry.split(':').nth(2)?.parse().ok()
}

/// To `chown`, the largest number means "leave it as it is".
fn id_or_number(known: Option<u32>, what: &str, name: &str) -> Result<u32, Problem> {
    let id = known.or(name.parse().ok()).filter(|id| *id != u32::MAX);
    id.ok_or_else(|| Problem::new("no_such_user", format!("there is no {what} {name:?} on this node")))
}
