//! What an install leaves behind once its packages are removed: configuration, data, accounts and
//! running units.
//!
//! Nobody can tell what has been put in those places since, so an undo deletes none of it and names
//! it instead.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use drover_ops::change::{Entry, ServiceVerb};
use drover_proto::v1::Problem;
use serde::{Deserialize, Serialize};

use super::{goal::Plan, run::ChangeRun};
use crate::{
    system::{
        inventory::{self, Inventory},
        systemd::{self, Unit},
    },
    task::Task,
};

const MAX_NAMED: usize = 200;

/// The node as it was before an install.
pub(super) struct Survey {
    paths: Inventory,
    accounts: BTreeSet<String>,
    pub active_units: BTreeSet<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Leftovers {
    /// The summary of the step that left them.
    cause: String,
    /// Each with its earlier signature, or none if it is new.
    paths: BTreeMap<PathBuf, Option<String>>,
    accounts: Vec<String>,
    units: Vec<String>,
}

impl Survey {
    pub(super) fn take(task: &Task) -> Result<Self, Problem> {
        Ok(Self {
            paths: Inventory::take(task.dir().parent().unwrap_or(task.dir())),
            accounts: inventory::accounts(),
            active_units: inventory::active_units()?,
        })
    }

    /// What has come since the survey was taken.
    pub(super) fn leftovers(&self, task: &Task, cause: &str) -> Result<Leftovers, Problem> {
        let now = Self::take(task)?;
        Ok(Leftovers {
            cause: cause.to_owned(),
            paths: self.paths.changes_in(&now.paths),
            accounts: now.accounts.difference(&self.accounts).cloned().collect(),
            units: now
                .active_units
                .difference(&self.active_units)
                .cloned()
                .collect(),
        })
    }
}

impl Leftovers {
    /// For units that systemd started along with another.
    pub(super) fn of_units(cause: String, units: Vec<String>) -> Self {
        Self {
            cause,
            units,
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.accounts.is_empty() && self.units.is_empty()
    }

    pub(super) fn outline(&self) -> Entry {
        Entry {
            summary: format!("list what stays of `{}`", self.cause),
            ..Entry::default()
        }
    }

    pub(super) fn plan(&self) -> Result<Plan<'_>, Problem> {
        Ok(Plan::to(self.outline(), String::new(), |change| {
            self.name_paths(change);
            let present = inventory::accounts();
            let accounts = self
                .accounts
                .iter()
                .filter(|account| present.contains(*account))
                .cloned()
                .collect();
            keep_all(change, "new accounts, which may own files", accounts);
            self.settle_units(change)
        }))
    }

    fn name_paths(&self, change: &mut ChangeRun<'_>) {
        let (mut new, mut altered) = (Vec::new(), Vec::new());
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

    /// A unit that runs on although its package has gone is stopped. Any other may be in use by
    /// now.
    fn settle_units(&self, change: &mut ChangeRun<'_>) -> Result<(), Problem> {
        let active = inventory::active_units()?;
        let running: Vec<&String> = self
            .units
            .iter()
            .filter(|name| active.contains(*name))
            .collect();
        if running.is_empty() {
            return Ok(());
        }
        systemd::reread_units()?;
        let mut kept = Vec::new();
        for name in running {
            if Unit::read(name)?.exists() {
                kept.push(name.clone());
            } else {
                change.enter_phase(&format!("stopping {name}"))?;
                systemd::order(ServiceVerb::Stop, name)?;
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
