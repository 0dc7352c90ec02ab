//! The numbers behind the names of a file's owner and group.

use std::os::unix::fs::MetadataExt;

use drover_platform::users;
use drover_proto::{ErrorCode, v1::Problem};

use super::PathGoal;
use crate::files::{Shape, Stamp};

/// As `USER:GROUP`. Empty if nothing is there.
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
        let (Stamp { uid, gid, .. }, now) = (&self.want, self.path.symlink_metadata().ok());
        // A number that no account has gives nobody access. One that the path has already may have
        // been renamed.
        let is_safe = |id: u32, present: Option<u32>, name: String| {
            present == Some(id) || name == id.to_string()
        };
        if (user_id(user).is_ok()
            || is_safe(
                *uid,
                now.as_ref().map(MetadataExt::uid),
                users::user_name(*uid),
            ))
            && (group_id(group).is_ok()
                || is_safe(
                    *gid,
                    now.as_ref().map(MetadataExt::gid),
                    users::group_name(*gid),
                ))
        {
            return Ok(());
        }
        let (path, owner, heir) = (self.path.display(), &self.owner, self.want.owner());
        let why = format!(
            "{path} belonged to {owner}, whose number is now that of {heir}; make that account \
             again first"
        );
        Err(Problem::new(ErrorCode::NoSuchUser, why))
    }

    /// For one whose owner may come with an earlier goal.
    pub(crate) fn await_owner(&mut self) {
        self.awaits_owner = self.follow_owner().is_err();
    }

    /// How the path is to differ from `found`, in all but content.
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
