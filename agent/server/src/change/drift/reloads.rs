//! Which services a change had load a file, so that putting the file back can do the same.
//!
//! These are kept apart from baselines, in `reloads/`, because they outlast a later `chmod` or
//! `--accept`.

use std::path::{Path, PathBuf};

use drover_host::private_file;
use drover_ops::change::ServiceVerb;
use drover_proto::v1::Problem;
use serde::{Deserialize, Serialize};

use crate::{files, task::Task};

const VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Reloads {
    /// Each service comes with `reload` or `restart`, in the order of the steps.
    services: Vec<(String, ServiceVerb)>,
}

fn folder(task: &Task) -> PathBuf {
    task.dir().join("reloads")
}

fn file_for(task: &Task, path: &Path) -> PathBuf {
    folder(task).join(files::digest(path.as_os_str().as_encoded_bytes()))
}

pub(crate) fn save(
    task: &Task,
    path: &Path,
    services: Vec<(String, ServiceVerb)>,
) -> Result<(), Problem> {
    let folder = folder(task);
    private_file::create_dir(&folder)
        .map_err(|error| files::io_problem("write to", &folder, error))?;
    private_file::write_json(&file_for(task, path), VERSION, &Reloads { services })?;
    Ok(())
}

/// Lists each service that is to load these paths once, with a restart if any of them needs that.
pub(crate) fn due_after(
    task: &Task,
    paths: impl Iterator<Item = PathBuf>,
) -> Result<Vec<(String, ServiceVerb)>, Problem> {
    let mut due: Vec<(String, ServiceVerb)> = Vec::new();
    for path in paths {
        let stored: Option<Reloads> = private_file::read_json(&file_for(task, &path), VERSION)?;
        let Some(stored) = stored else {
            continue;
        };
        for (name, verb) in stored.services {
            match due.iter_mut().find(|(other, _)| *other == name) {
                Some(earlier) if verb == ServiceVerb::Restart => earlier.1 = verb,
                Some(_) => {}
                None => due.push((name, verb)),
            }
        }
    }
    Ok(due)
}
