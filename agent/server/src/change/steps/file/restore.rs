//! Puts a path back as it was before a change, from that change's backups.

use std::{collections::BTreeSet, path::Path};

use drover_ops::change::{Entry, steps::Restore};
use drover_proto::{ErrorCode, v1::Problem};

use super::target::{PathExecutor, Target};
use crate::{
    change::{
        context::{Request, Step},
        record::{PathGoal, PathVerb, Record},
    },
    files::PinnedPath,
};

impl PathExecutor for Restore {
    fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    fn verb(&self) -> PathVerb {
        PathVerb::Restore
    }

    fn goals(&self, target: Target<'_>) -> Result<Vec<PathGoal>, Problem> {
        // A link that a change made or removed is restored as the link.
        let names = [
            target.place.path.clone(),
            PinnedPath::resolve(target.asked, false)?.path,
        ];
        let job = self.job.as_deref();
        for record in Record::all(target.request.task.dir(), job.unwrap_or_default()) {
            if (job.is_some() || !record.undone)
                && let Some(old) = record.path_inverses().find(|old| names.contains(&old.path))
            {
                return goals_restoring(&target, &record, &old.path);
            }
        }
        let why = "has no such backup; `drover look SEL backups` lists them";
        Err(target.impossible(ErrorCode::NoBackup, why))
    }

    fn describe(
        &self,
        _request: &Request<'_>,
        _step: &Step,
        _entry: &mut Entry,
    ) -> Result<(), Problem> {
        Ok(())
    }
}

/// A folder comes back with what the change took from it, in the order of an undo.
fn goals_restoring(
    target: &Target<'_>,
    record: &Record,
    path: &Path,
) -> Result<Vec<PathGoal>, Problem> {
    let mut seen = BTreeSet::new();
    let within: Vec<&PathGoal> = record
        .path_inverses()
        .filter(|inverse| inverse.path.starts_with(path) && seen.insert(&inverse.path))
        .collect();
    let mut goals = Vec::new();
    for inverse in within.into_iter().rev() {
        let base = if inverse.path == path {
            PathGoal {
                notes: vec![format!("as it was before {}", record.job)],
                ..target.goal.clone()
            }
        } else {
            PathGoal::default()
        };
        let mut goal = PathGoal {
            path: inverse.path.clone(),
            want: inverse.want.clone(),
            owner: inverse.owner.clone(),
            backup: inverse.backup.clone(),
            was_written: inverse.was_written,
            expect: None,
            ..base
        };
        goal.follow_owner()?;
        goals.push(goal);
    }
    Ok(goals)
}
