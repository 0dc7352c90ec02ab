//! Takes back a folder that a change made, but never what has been put in it since.

use std::fs;

use drover_ops::change::Entry;
use drover_proto::v1::Problem;

use crate::{
    change::{
        context::{Goal, GoalKind, Plan, Scope},
        record::{MadeFolder, Subject},
    },
    files,
    task::Task,
};

const MAX_NAMED: usize = 5;

impl Goal for MadeFolder {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let Some(reason) = self.reason_to_stay()? else {
            let plan = self.0.plan(task)?;
            return Ok(Plan {
                entry: Entry {
                    summary: self.outline(task).summary,
                    ..plan.entry
                },
                ..plan
            });
        };
        let entry = Entry {
            notes: vec![format!("it stays, because {reason}")],
            ..self.outline(task)
        };
        Ok(Plan::to(entry, "it stays".to_owned(), move |change| {
            change.report_kept(&format!("{}, because {reason}", self.0.path.display()));
            Ok(())
        }))
    }

    fn outline(&self, task: &Task) -> Entry {
        Entry {
            summary: format!("remove {} if it is empty", self.0.path.display()),
            ..self.0.outline(task)
        }
    }

    fn scope(&self) -> Scope {
        self.0.scope()
    }

    fn subjects(&self, task: &Task) -> Vec<Subject> {
        self.0.subjects(task)
    }

    fn kind(&self) -> GoalKind<'_> {
        GoalKind::MadeFolder
    }
}

impl MadeFolder {
    fn reason_to_stay(&self) -> Result<Option<String>, Problem> {
        let path = &self.0.path;
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {}
            Ok(_) => {
                return Ok(Some(
                    "something else has taken the place of the folder".to_owned(),
                ));
            }
            Err(_) => return Ok(None),
        }
        let entries = fs::read_dir(path)
            .map_err(|error| files::io_problem("list", path, error))?
            .flatten();
        let mut names: Vec<String> = entries
            .take(MAX_NAMED + 1)
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        if let Some(last) = names.get_mut(MAX_NAMED) {
            "and more".clone_into(last);
        }
        Ok((!names.is_empty()).then(|| {
            format!(
                "a command or another program has filled it: {}",
                names.join(", ")
            )
        }))
    }
}
