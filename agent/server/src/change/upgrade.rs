//! Replaces the agent's program. The supervisor lays the new one ready, and the agent puts it on
//! [`trial`].

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use drover_host::private_file;
use drover_ops::change::{Change, Entry};
use drover_platform::poll;
use drover_proto::{
    ErrorCode, release,
    release::{AGENT, Program, Release},
    time::rough,
    v1::Problem,
};
use serde::{Deserialize, Serialize};

use super::{
    goal::{Goal, Plan},
    record::UndoAction,
    run::ChangeRun,
};
use crate::{files, task::Task, trial};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(1800);
const CANCEL_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AgentGoal {
    program: Program,
    /// Within the node's folder. Without one, the program comes from the relay.
    backup: Option<PathBuf>,
    /// How long the new program has to link.
    #[serde(rename = "patience")]
    timeout: Duration,
}

impl AgentGoal {
    pub(crate) fn new(task: &Task, change: &Change, release: &str) -> Result<Self, Problem> {
        own_path(task)?;
        let key = drover_runtime::release_key(task.dir())
            .map_err(|error| Problem::new(ErrorCode::Unsupported, error))?;
        let program = Release::parse(release.as_bytes())?
            .verified(AGENT, &key)?
            .clone();
        Ok(Self {
            program,
            backup: None,
            timeout: change.revert_after(),
        })
    }

    pub(crate) fn outline(&self) -> Entry {
        let verb = if self.backup.is_some() {
            "put back the agent"
        } else {
            "upgrade the agent to"
        };
        Entry {
            summary: format!("{verb} {:.12}", self.program.sha256),
            ..Entry::default()
        }
    }

    pub(crate) fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let (path, mut entry) = (own_path(task)?, self.outline());
        let present = std::fs::File::open(path)
            .and_then(Program::of)
            .map_err(|error| files::io_problem("read", path, error))?;
        if present.sha256 == self.program.sha256 {
            return Ok(Plan::reached(entry.summary));
        }
        let folder = path.parent().unwrap_or(path);
        nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK)
            .map_err(|error| files::io_problem("write to", folder, error.into()))?;
        entry.notes.push(format!(
            "{} is {:.12} now, and stays so unless the new one links within {}",
            path.display(),
            present.sha256,
            rough(self.timeout)
        ));
        Ok(Plan::to(
            entry,
            format!("{} {}", present.sha256, self.program.sha256),
            move |change| self.replace(change, path, present),
        ))
    }

    fn replace(
        &self,
        change: &mut ChangeRun<'_>,
        path: &Path,
        present: Program,
    ) -> Result<(), Problem> {
        change.enter_phase("fetching the agent")?;
        let contents = self.fetch(change)?;
        self.program.check(&contents)?;
        if !change.undoing {
            let backup = Some(change.back_up(
                &fs::read(path).map_err(|error| files::io_problem("read", path, error))?,
            )?);
            change.add_inverse(UndoAction::Restore(Goal::Agent(Self {
                program: present,
                backup,
                timeout: self.timeout,
            })));
        }
        let (candidate, dir) = (trial::candidate(path), change.task.dir());
        let laid = private_file::write(&candidate, &contents)
            .and_then(|()| fs::set_permissions(&candidate, fs::Permissions::from_mode(0o755)));
        laid.and_then(|()| trial::ask(dir, self.timeout))
            .map_err(|error| files::io_problem("write", &candidate, error))?;

        let entered = change.enter_phase(trial::PHASE);
        // An agent that is not there to take it up must not find the request later.
        let is_ignored = poll(
            if entered.is_ok() {
                self.timeout
            } else {
                Duration::ZERO
            },
            || trial::is_taken(dir).then_some(()),
        )
        .is_none()
            && trial::withdraw(dir);
        let verdict = if is_ignored {
            Some("the agent was not running to try it".to_owned())
        } else {
            poll(Duration::MAX, || trial::verdict(dir))
        };
        drop(fs::remove_file(&candidate));
        entered?;
        if !is_ignored {
            change.took_effect();
        }
        match std::fs::File::open(path).and_then(Program::of) {
            Ok(now) if now.sha256 == self.program.sha256 => Ok(()),
            _ => Err(Problem::new(
                ErrorCode::UpgradeFailed,
                format!(
                    "the node keeps its old agent: {}",
                    verdict.unwrap_or_default()
                ),
            )),
        }
    }

    fn fetch(&self, change: &ChangeRun<'_>) -> Result<Vec<u8>, Problem> {
        let dir = change.task.dir();
        if let Some(backup) = &self.backup {
            return fs::read(dir.join(backup))
                .map_err(|error| files::io_problem("read", &dir.join(backup), error));
        }
        let failed = |why: &dyn std::fmt::Display| {
            Problem::new(
                ErrorCode::DownloadFailed,
                format!("cannot fetch the agent from the relay: {why:#}"),
            )
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| failed(&error))?;
        runtime.block_on(async {
            let (name, cancelled) = (release::file_name(AGENT), async {
                loop {
                    tokio::time::sleep(CANCEL_POLL).await;
                    change.task.check_cancel()?;
                }
            });
            tokio::select! {
                fetched = drover_runtime::download(dir, &name, self.program.bytes) => fetched.map_err(|error| failed(&error)),
                () = tokio::time::sleep(DOWNLOAD_TIMEOUT) => Err(failed(&format!("it took more than {}", rough(DOWNLOAD_TIMEOUT)))),
                cancelled = cancelled => cancelled,
            }
        })
    }
}

fn own_path(task: &Task) -> Result<&Path, Problem> {
    let why = "this node is run by `drover`, and not by `drover-agent`; use `drover update` \
               there, and restart it";
    task.spec
        .settings
        .program
        .as_deref()
        .map(Path::new)
        .ok_or_else(|| Problem::new(ErrorCode::Unsupported, why))
}
