//! What a step on a path implements, and what it is given: that path as it is now.

use std::path::{Path, PathBuf};

use drover_ops::change::{Entry, Ownership, parse_mode};
use drover_proto::{ErrorCode, limits::MAX_FILE_BYTES, v1::Problem};

use super::{fresh, text};
use crate::{
    change::{
        context::{Goal, Goals, Request, Step},
        inspect::owners::{group_id, user_id},
        record::{PathGoal, PathVerb, Validation},
    },
    files,
    files::{PathState, PinnedPath, Shape, Stamp, private, public},
};

/// A digest or a signature of the content, which other content must not inherit.
const IMA: &str = "security.ima";

/// Carries out one kind of step that acts on a path.
pub(crate) trait PathExecutor {
    /// Gives the path as it was typed.
    fn path(&self) -> &Path;

    fn verb(&self) -> PathVerb;

    /// Says what is wanted at the path, and below or above it, given what is there now.
    fn goals(&self, target: Target<'_>) -> Result<Vec<PathGoal>, Problem>;

    /// Adds what the step's arguments alone tell an approver. It must not read the path.
    fn describe(
        &self,
        request: &Request<'_>,
        step: &Step,
        entry: &mut Entry,
    ) -> Result<(), Problem>;

    /// Gives the mode and the owner that the step names, if its kind has any.
    fn ownership(&self) -> Option<&Ownership> {
        None
    }
}

impl dyn PathExecutor + '_ {
    pub(crate) fn resolve(&self) -> Result<PinnedPath, Problem> {
        PinnedPath::resolve(self.path(), self.verb().follows_link())
    }

    /// Gives the path with its links resolved, or as it was typed if they cannot be.
    pub(crate) fn real_path(&self) -> PathBuf {
        self.resolve()
            .map_or_else(|_| self.path().to_owned(), |place| place.path)
    }

    /// Fails unless the owner and the group that the step names are known here.
    pub(crate) fn check_owner(&self) -> Result<(), Problem> {
        let Some(ownership) = self.ownership() else {
            return Ok(());
        };
        if let Some(owner) = &ownership.owner {
            user_id(owner)?;
        }
        if let Some(group) = &ownership.group {
            group_id(group)?;
        }
        Ok(())
    }

    /// Previews the step from its arguments alone. `path` is where its path leads.
    pub(crate) fn outline_at(
        &self,
        request: &Request<'_>,
        step: &Step,
        path: &Path,
    ) -> Result<Entry, Problem> {
        let mut entry = self.bare_goal(path).outline(request.task);
        self.describe(request, step, &mut entry)?;
        if let Some(Ownership { mode, owner, group }) = self.ownership() {
            for (what, value) in [("mode", mode), ("owner", owner), ("group", group)] {
                if let Some(value) = value {
                    entry.notes.push(format!("{what} {value}"));
                }
            }
        }
        Ok(entry)
    }

    /// `place` is where the step's path leads.
    pub(crate) fn goals_at(
        &self,
        request: &Request<'_>,
        step: &Step,
        place: PinnedPath,
    ) -> Result<Goals, Problem> {
        files::refuse_own_data(request.task, &place.path)?;
        let found = place.find(MAX_FILE_BYTES)?;
        let goal = PathGoal {
            expect: Some(found.stamp.clone()),
            validation: Validation::asked(step.validate.as_deref()),
            ..self.bare_goal(&place.path)
        };
        let target = Target {
            request,
            step,
            asked: self.path(),
            place,
            found,
            goal,
        };
        let mut goals = Goals::new();
        for goal in self.goals(target)? {
            goals.push(Box::new(goal));
        }
        Ok(goals)
    }

    fn bare_goal(&self, path: &Path) -> PathGoal {
        PathGoal {
            path: path.to_owned(),
            asked: Some(self.path().to_owned()),
            verb: Some(self.verb()),
            ..PathGoal::default()
        }
    }
}

/// A step's path, and what is there now.
pub(crate) struct Target<'a> {
    pub request: &'a Request<'a>,
    pub step: &'a Step,
    /// This is the path as it was typed.
    pub asked: &'a Path,
    pub place: PinnedPath,
    pub found: PathState,
    /// This is filled in but for what is wanted.
    pub goal: PathGoal,
}

impl Target<'_> {
    pub(super) fn fill(&self, text: &str) -> Result<String, Problem> {
        self.request.fill(self.step, text)
    }

    pub(super) fn is_secret(&self) -> bool {
        files::is_secret(self.request.task, self.asked, &self.place, &self.found)
    }

    pub(super) fn impossible(&self, code: ErrorCode, why: impl std::fmt::Display) -> Problem {
        Problem::new(code, format!("{} {why}", self.place.path.display()))
    }

    /// Fails unless one of `nouns` is there.
    pub(super) fn require(&self, nouns: &[&str]) -> Result<(), Problem> {
        match self.found.stamp.shape.noun() {
            "nothing" if !nouns.contains(&"nothing") => {
                Err(self.impossible(ErrorCode::NotFound, "does not exist; check the path"))
            }
            "nothing" if !self.place.has_folder() => Err(self.impossible(
                ErrorCode::NoSuchFolder,
                "is in a folder that does not exist; make that first",
            )),
            noun if !nouns.contains(&noun) => Err(self.impossible(
                ErrorCode::WrongKind,
                format!("is a {noun}, not a {}; check the path", nouns[0]),
            )),
            _ => Ok(()),
        }
    }

    /// Refuses a file that is neither what the new content was made from, nor that content already.
    pub(super) fn require_base(&self, sha256: &str, content: &[u8]) -> Result<(), Problem> {
        // Otherwise a checksum would test a guess at what the job may not read.
        let task = self.request.task;
        let is_public = public::can_reach(self.asked) && public::is_public(&self.place.path);
        if !is_public && !task.may_read_private() {
            return Err(private::refusal(self.asked.display()));
        }
        if self.is_secret() {
            return Err(self.impossible(
                ErrorCode::SecretFile,
                "holds secrets, so it is not compared; leave out `if_sha256`",
            ));
        }
        match &self.found.stamp.shape {
            Shape::File { sha256: now }
                if now.eq_ignore_ascii_case(sha256) || self.found.content == content =>
            {
                Ok(())
            }
            _ => Err(self.impossible(
                ErrorCode::ChangedSince,
                "has changed since this edit began, so it is left alone; start again from what it \
                 holds now",
            )),
        }
    }

    /// What is there keeps all that the step does not name.
    pub(super) fn stamp(
        &self,
        shape: Shape,
        mode: u32,
        ownership: &Ownership,
    ) -> Result<Stamp, Problem> {
        let base = if self.found.stamp.shape == Shape::Absent {
            fresh::stamp(&self.place.path, shape.clone(), mode)
        } else {
            self.found.stamp.clone()
        };
        let mut attributes = base.attributes;
        if shape != base.shape
            && let Some(attributes) = &mut attributes
        {
            attributes.retain(|(name, _)| name != IMA);
        }
        Ok(Stamp {
            shape,
            mode: ownership
                .mode
                .as_deref()
                .map_or(Ok(base.mode), parse_mode)
                .map_err(Problem::invalid)?,
            uid: ownership.owner.as_deref().map_or(Ok(base.uid), user_id)?,
            gid: ownership.group.as_deref().map_or(Ok(base.gid), group_id)?,
            attributes,
        })
    }

    pub(super) fn write(
        mut self,
        content: Vec<u8>,
        ownership: &Ownership,
    ) -> Result<Vec<PathGoal>, Problem> {
        self.require(&["file", "nothing"])?;
        if content.len() > MAX_FILE_BYTES {
            return Err(self.impossible(
                ErrorCode::TooLarge,
                format!("would be larger than {} MiB", MAX_FILE_BYTES >> 20),
            ));
        }
        // A diff does not show line ends.
        if files::is_text(&content)
            && files::is_text(&self.found.content)
            && let Some(old) = text::line_ends(&self.found.content)
            && let Some(new) = text::line_ends(&content)
            && old != new
        {
            self.goal.notes.push(format!("line ends {old} → {new}"));
        }
        let mode = if files::is_secret_content(self.request.task, &self.place.path, &content) {
            0o600
        } else {
            0o644
        };
        let want = self.stamp(
            Shape::File {
                sha256: files::digest(&content),
            },
            mode,
            ownership,
        )?;
        let goal = PathGoal {
            want,
            content,
            ..self.goal
        };
        goal.validation.refuse_ignored(&goal)?;
        Ok(vec![goal])
    }
}
