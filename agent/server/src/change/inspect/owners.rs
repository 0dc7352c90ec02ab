//! The numbers behind the names of a file's owner and group.

use std::os::unix::fs::MetadataExt;

use drover_platform::users;
use drover_proto::{ErrorCode, v1::Problem};

use crate::{
    change::record::PathGoal,
    files::{Shape, Stamp},
};

/// Names the owner as `USER:GROUP`, or not at all if nothing is there.
pub(crate) fn names(stamp: &Stamp) -> String {
    if stamp.shape == Shape::Absent {
        String::new()
    } else {
        stamp.owner()
    }
}

/// Gives an old stamp the numbers that its owner's `names` have now, where they still have one. A
/// purged package's account comes back under another number, if a new account has taken the old one
/// meanwhile.
pub(crate) fn renumber(stamp: &mut Stamp, names: &str) {
    if let Some((user, group)) = names.split_once(':') {
        stamp.uid = user_id(user).unwrap_or(stamp.uid);
        stamp.gid = group_id(group).unwrap_or(stamp.gid);
    }
}

impl PathGoal {
    /// Refuses to give the path to whoever has taken the number of an owner that is gone.
    pub(crate) fn follow_owner(&mut self) -> Result<(), Problem> {
        renumber(&mut self.want, &self.owner);
        let Some((user, group)) = self.owner.split_once(':') else {
            return Ok(());
        };
        let Stamp { uid, gid, .. } = self.want;
        let now = self.path.symlink_metadata().ok();
        // A number that the path has already may have been renamed. One that no account has gives
        // nobody access.
        let is_user_safe = || {
            user_id(user).is_ok()
                || now.as_ref().is_some_and(|now| now.uid() == uid)
                || users::user_name(uid) == uid.to_string()
        };
        let is_group_safe = || {
            group_id(group).is_ok()
                || now.as_ref().is_some_and(|now| now.gid() == gid)
                || users::group_name(gid) == gid.to_string()
        };
        if is_user_safe() && is_group_safe() {
            return Ok(());
        }
        let why = format!(
            "{} belonged to {}, whose number is now that of {}; make that account again first",
            self.path.display(),
            self.owner,
            self.want.owner()
        );
        Err(Problem::new(ErrorCode::NoSuchUser, why))
    }

    /// As [`Self::follow_owner`], where an earlier goal may yet make the account.
    pub(crate) fn await_owner(&mut self) {
        self.awaits_owner = self.follow_owner().is_err();
    }

    /// Says how the path is to differ from `found`, in all but content.
    pub(crate) fn differences(&self, found: &Stamp) -> Vec<String> {
        let by_name = |phrase: String| phrase.replace(&self.want.owner(), &self.owner);
        let phrases = found.differences(&self.want);
        if self.awaits_owner {
            phrases.into_iter().map(by_name).collect()
        } else {
            phrases
        }
    }
}

pub(crate) fn user_id(name: &str) -> Result<u32, Problem> {
    let known = users::user(name).map(|user| user.uid.as_raw());
    id_or_number(known, "user", name)
}

pub(crate) fn group_id(name: &str) -> Result<u32, Problem> {
    id_or_number(users::group_id(name), "group", name)
}

/// To `chown`, the largest number means "leave it as it is".
fn id_or_number(known: Option<u32>, what: &str, name: &str) -> Result<u32, Problem> {
    let id = known.or(name.parse().ok()).filter(|id| *id != u32::MAX);
    id.ok_or_else(|| {
        Problem::new(
            ErrorCode::NoSuchUser,
            format!("there is no {what} {name:?} on this node"),
        )
    })
}
