//! Which services a change had load a file, so that putting the file back can do the same.
//!
//! These are kept apart from baselines, in `reloads/`, because they outlast a later `chmod` or
//! `--accept`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use drover_host::private_file;
use drover_ops::change::{Action, ServiceVerb, Step};
use drover_proto::v1::Problem;
use serde::{Deserialize, Serialize};

use crate::{
    change::{expand::Steps, file, goal::Goal, service::ServiceGoal},
    files,
    task::Task,
};

const VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Reloads {
    /// Each unit with `reload` or `restart`, in the order of the steps.
    services: Vec<(String, ServiceVerb)>,
}

fn folder(task: &Task) -> PathBuf {
    task.dir().join("reloads")
}

fn file_for(task: &Task, path: &Path) -> PathBuf {
    folder(task).join(files::digest(path.as_os_str().as_encoded_bytes()))
}

/// A reload goes with the steps that its `if_changed` names, or with all before it if it has none.
fn goes_with(reload: &Step, earlier: &Step) -> bool {
    reload.if_changed.is_empty()
        || earlier
            .name
            .as_ref()
            .is_some_and(|name| reload.if_changed.contains(name))
}

/// Whether the path is the unit's own file, or one of its drop-ins.
fn defines(path: &Path, unit: &str) -> bool {
    path.ends_with(unit)
        || path
            .parent()
            .is_some_and(|folder| folder.ends_with(format!("{unit}.d")))
}

/// For those of a change's paths that `counts` picks. One for which it reloads nothing keeps what
/// it had.
pub(crate) fn remember(steps: &Steps<'_>, counts: impl Fn(&Path) -> bool) -> Result<(), Problem> {
    let taken: Vec<&Step> = steps.steps.iter().flatten().collect();
    let mut by_path: BTreeMap<PathBuf, Reloads> = BTreeMap::new();
    for (index, step) in taken.iter().enumerate() {
        let Action::Service {
            service,
            action: verb,
        } = &step.action
        else {
            continue;
        };
        let unit = steps.task.services.main_name(service);
        for path in taken[..index]
            .iter()
            .filter(|earlier| goes_with(step, earlier))
            .filter_map(|it| file::real_path(it))
        {
            let repeat = match verb {
                ServiceVerb::Reload | ServiceVerb::Restart => *verb,
                ServiceVerb::Start if defines(&path, &unit) => ServiceVerb::Restart,
                _ => continue,
            };
            by_path
                .entry(path)
                .or_default()
                .services
                .push((unit.clone(), repeat));
        }
    }
    for (path, reloads) in by_path.into_iter().filter(|(path, _)| counts(path)) {
        let folder = folder(steps.task);
        private_file::create_dir(&folder)
            .map_err(|error| files::io_problem("write to", &folder, error))?;
        private_file::write_json(&file_for(steps.task, &path), VERSION, &reloads)?;
    }
    Ok(())
}

/// Each service once. One that is not running will read its files when it starts.
pub(crate) fn goals_after(
    task: &Task,
    paths: impl Iterator<Item = PathBuf>,
) -> Result<Vec<Goal>, Problem> {
    let mut due: Vec<(String, ServiceVerb)> = Vec::new();
    for path in paths {
        let stored: Option<Reloads> = private_file::read_json(&file_for(task, &path), VERSION)?;
        for (unit, verb) in stored.into_iter().flat_map(|stored| stored.services) {
            match due.iter_mut().find(|(other, _)| *other == unit) {
                Some(earlier) if verb == ServiceVerb::Restart => earlier.1 = verb,
                Some(_) => {}
                None => due.push((unit, verb)),
            }
        }
    }
    let mut goals = Vec::new();
    for (unit, verb) in due {
        if task.services.read(&unit)?.is_running() {
            goals.push(Goal::Service(ServiceGoal::new(&unit, verb)));
        }
    }
    Ok(goals)
}
