//! Replaces the agent's program. The supervisor lays the new one ready, and the agent puts it on
//! [`trial`].

use std::{fs, os::unix::fs::PermissionsExt, path::Path, time::Duration};

use drover_host::private_file;
use drover_ops::change::{Entry, steps::Upgrade};
use drover_platform::poll;
use drover_proto::{
    ErrorCode, release,
    release::{AGENT, Program, Release},
    time::rough,
    v1::Problem,
};

use crate::{
    change::{
        context::{ChangeRun, Goal, Goals, Plan, Request, Scope, Step, StepExecutor},
        record::{AgentGoal, StoredGoal, UndoAction},
    },
    files,
    task::Task,
    trial,
};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(1800);
const CANCEL_POLL: Duration = Duration::from_millis(100);

impl StepExecutor for Upgrade {
    fn goals(&self, request: &Request<'_>, _step: &Step) -> Result<Goals, Problem> {
        let task = request.task;
        own_path(task)?;
        let key = drover_runtime::release_key(task.dir())
            .map_err(|error| Problem::new(ErrorCode::Unsupported, error))?;
        let program = Release::parse(self.release.as_bytes())?
            .verified(AGENT, &key)?
            .clone();
        Ok(vec![Box::new(AgentGoal {
            program,
            backup: None,
            timeout: request.change.revert_after(),
        })])
    }

    fn may_show_private(&self) -> bool {
        false
    }
}

impl Goal for AgentGoal {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let path = own_path(task)?;
        let mut entry = self.outline(task);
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

    fn outline(&self, _task: &Task) -> Entry {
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

    fn scope(&self) -> Scope {
        Scope::System
    }
}

impl AgentGoal {
    fn replace(
        &self,
        change: &mut ChangeRun<'_>,
        path: &Path,
        present: Program,
    ) -> Result<(), Problem> {
        change.enter_phase("fetching the agent")?;
        let contents = self.fetch(change.task)?;
        self.program.check(&contents)?;
        if !change.undoing {
            let old = fs::read(path).map_err(|error| files::io_problem("read", path, error))?;
            let backup = Some(change.back_up(&old)?);
            change.add_inverse(UndoAction::Restore(StoredGoal::Agent(Self {
                program: present,
                backup,
                timeout: self.timeout,
            })));
        }
        let candidate = trial::candidate(path);
        private_file::write(&candidate, &contents)
            .and_then(|()| fs::set_permissions(&candidate, fs::Permissions::from_mode(0o755)))
            .and_then(|()| trial::ask(change.task.dir(), self.timeout))
            .map_err(|error| files::io_problem("write", &candidate, error))?;
        let why_failed = self.await_trial(change, &candidate)?;
        match fs::File::open(path).and_then(Program::of) {
            Ok(now) if now.sha256 == self.program.sha256 => Ok(()),
            _ => Err(Problem::new(
                ErrorCode::UpgradeFailed,
                format!("the node keeps its old agent: {why_failed}"),
            )),
        }
    }

    /// Returns the reason to give if the old program turns out to be still in place.
    fn await_trial(&self, change: &mut ChangeRun<'_>, candidate: &Path) -> Result<String, Problem> {
        let dir = change.task.dir();
        let entered = change.enter_phase(trial::PHASE);
        let timeout = if entered.is_ok() {
            self.timeout
        } else {
            Duration::ZERO
        };
        let is_taken = poll(timeout, || trial::is_taken(dir).then_some(())).is_some();
        // An agent that is not there to take it up must not find the request later.
        let is_ignored = !is_taken && trial::withdraw(dir);
        let verdict = if is_ignored {
            Some("the agent was not running to try it".to_owned())
        } else {
            poll(Duration::MAX, || trial::verdict(dir))
        };
        // A candidate that has passed is gone already, under the old program's name.
        let _ = fs::remove_file(candidate);
        entered?;
        if !is_ignored {
            change.took_effect();
        }
        Ok(verdict.unwrap_or_default())
    }

    fn fetch(&self, task: &Task) -> Result<Vec<u8>, Problem> {
        if let Some(backup) = &self.backup {
            let path = task.dir().join(backup);
            return fs::read(&path).map_err(|error| files::io_problem("read", &path, error));
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(download_failed)?;
        runtime.block_on(self.download(task))
    }

    async fn download(&self, task: &Task) -> Result<Vec<u8>, Problem> {
        let name = release::file_name(AGENT);
        let fetching = drover_runtime::download(task.dir(), &name, self.program.bytes);
        let cancelled = async {
            loop {
                tokio::time::sleep(CANCEL_POLL).await;
                task.check_cancel()?;
            }
        };
        tokio::select! {
            fetched = fetching => fetched.map_err(download_failed),
            () = tokio::time::sleep(DOWNLOAD_TIMEOUT) => {
                Err(download_failed(format!("it took more than {}", rough(DOWNLOAD_TIMEOUT))))
            }
            cancelled = cancelled => cancelled,
        }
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

fn download_failed(why: impl std::fmt::Display) -> Problem {
    Problem::new(
        ErrorCode::DownloadFailed,
        format!("cannot fetch the agent from the relay: {why:#}"),
    )
}
