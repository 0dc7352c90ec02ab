//! What an install leaves behind once its packages are removed: configuration, data, accounts and
//! running services.
//!
//! Nobody can tell what has been put in those places since, so an undo deletes none of it and names
//! it instead.

use std::collections::BTreeSet;

use drover_ops::change::{Entry, ServiceVerb};
use drover_platform::users;
use drover_proto::v1::Problem;

use crate::{
    change::{
        context::{ChangeRun, Goal, Plan, Scope},
        inspect::{inventory, inventory::Inventory},
        record::Leftovers,
    },
    task::Task,
};

const MAX_NAMED: usize = 200;

/// The node as it was before an install.
pub(crate) struct Survey {
    paths: Inventory,
    accounts: BTreeSet<String>,
    pub active_services: BTreeSet<String>,
}

impl Survey {
    pub(crate) fn take(task: &Task) -> Result<Self, Problem> {
        Ok(Self {
            paths: Inventory::take(task.dir().parent().unwrap_or(task.dir()), task.packages),
            accounts: users::local_accounts(),
            active_services: task.services.active()?,
        })
    }

    /// Finds what has come since the survey was taken.
    pub(crate) fn leftovers(&self, task: &Task, cause: &str) -> Result<Leftovers, Problem> {
        let now = Self::take(task)?;
        Ok(Leftovers {
            cause: cause.to_owned(),
            paths: self.paths.changes_in(&now.paths),
            accounts: now.accounts.difference(&self.accounts).cloned().collect(),
            services: now
                .active_services
                .difference(&self.active_services)
                .cloned()
                .collect(),
        })
    }
}

impl Goal for Leftovers {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        Ok(Plan::to(self.outline(task), String::new(), |change| {
            self.name_paths(change);
            let present = users::local_accounts();
            let accounts = self
                .accounts
                .iter()
                .filter(|account| present.contains(*account))
                .cloned()
                .collect();
            keep_all(change, "new accounts, which may own files", accounts);
            self.settle_services(change)
        }))
    }

    fn outline(&self, _task: &Task) -> Entry {
        Entry {
            summary: format!("list what stays of `{}`", self.cause),
            ..Entry::default()
        }
    }

    fn scope(&self) -> Scope {
        Scope::System
    }
}

impl Leftovers {
    /// Lists services that the manager started along with another.
    pub(crate) fn of_services(cause: String, services: Vec<String>) -> Self {
        Self {
            cause,
            services,
            ..Self::default()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.accounts.is_empty() && self.services.is_empty()
    }

    fn name_paths(&self, change: &mut ChangeRun<'_>) {
        let mut new = Vec::new();
        let mut altered = Vec::new();
        for (path, was) in &self.paths {
            match (was, inventory::signature(path)) {
                (None, Some(_)) => new.push(path.display().to_string()),
                (Some(was), Some(now)) if *was != now => altered.push(path.display().to_string()),
                _ => {}
            }
        }
        keep_all(change, &format!("what appeared with `{}`", self.cause), new);
        keep_all(
            change,
            &format!("what was altered during `{}`", self.cause),
            altered,
        );
    }

    /// A service that runs on although its package has gone is stopped. Any other may be in use by
    /// now.
    fn settle_services(&self, change: &mut ChangeRun<'_>) -> Result<(), Problem> {
        let services = change.task.services;
        let active = services.active()?;
        let running: Vec<&String> = self
            .services
            .iter()
            .filter(|name| active.contains(*name))
            .collect();
        if running.is_empty() {
            return Ok(());
        }
        services.reread_definitions()?;
        let mut kept = Vec::new();
        for name in running {
            if services.read(name)?.exists {
                kept.push(name.clone());
            } else {
                change.enter_phase(&format!("stopping {name}"))?;
                services.act(ServiceVerb::Stop, name)?;
            }
        }
        keep_all(
            change,
            &format!("units that started with `{}` and still run", self.cause),
            kept,
        );
        Ok(())
    }
}

fn keep_all(change: &mut ChangeRun<'_>, what: &str, mut names: Vec<String>) {
    if names.len() > MAX_NAMED {
        let more = names.len() - MAX_NAMED;
        names.truncate(MAX_NAMED);
        names.push(format!("and {more} more"));
    }
    if !names.is_empty() {
        change.report_kept(&format!("{what}: {}", names.join(", ")));
    }
}
