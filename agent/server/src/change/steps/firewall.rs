//! Puts the kernel's firewall rules back. To put their file back is not enough, since a command may
//! have loaded it.

use std::collections::BTreeSet;

use drover_ops::change::Entry;
use drover_platform::{
    machine, nftables,
    nftables::{Ruleset, Table},
};
use drover_proto::{ErrorCode, v1::Problem};

use crate::{
    change::{
        context::{ChangeRun, Goal, Plan, Scope},
        record::Firewall,
    },
    task::Task,
};

impl Goal for Firewall {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let Some(now) = nftables::ruleset() else {
            let why = "nft cannot list the firewall's rules; run it on the node";
            return Err(Problem::new(ErrorCode::FirewallFailed, why));
        };
        let names: BTreeSet<&String> = self.before.keys().chain(now.keys()).collect();
        let mut restored = Vec::new();
        let mut changed_since = Vec::new();
        for name in names
            .into_iter()
            .filter(|name| now.get(*name) != self.before.get(*name))
        {
            if self.may_restore(task, name, &now) {
                restored.push(name.clone());
            } else if self.step_changed(name) {
                changed_since.push(name.clone());
            }
        }
        if restored.is_empty() && changed_since.is_empty() && !self.undo_flushes {
            return Ok(Plan::reached(self.outline(task).summary));
        }
        let notes = restored
            .iter()
            .map(|name| format!("table {name}"))
            .collect();
        Ok(Plan::to(
            Entry {
                notes,
                ..self.outline(task)
            },
            format!("{restored:?}"),
            move |change| {
                for name in &changed_since {
                    change.report_kept(&format!(
                        "the firewall's table {name}, because it has been changed since"
                    ));
                }
                change.enter_phase("putting back the firewall's rules")?;
                self.restore_tables(change, &restored, &now)
            },
        ))
    }

    fn outline(&self, _task: &Task) -> Entry {
        Entry {
            summary: "put back the firewall's rules in the kernel".to_owned(),
            protected: true,
            ..Entry::default()
        }
    }

    fn scope(&self) -> Scope {
        Scope::System
    }
}

impl Firewall {
    pub(crate) fn before_step(task: &Task, undo_flushes: bool) -> Option<Self> {
        let before = nftables::ruleset()?;
        Some(Self {
            job: task.spec.job.clone(),
            boot: machine::boot_id(),
            before,
            after: None,
            undo_flushes,
        })
    }

    /// Returns whether the step has changed any rule.
    pub(crate) fn after_step(&mut self) -> bool {
        self.after = nftables::ruleset();
        self.after.as_ref() != Some(&self.before)
    }

    /// Every table is tried, since any one of them may be what cuts the node off.
    fn restore_tables(
        &self,
        change: &ChangeRun<'_>,
        names: &[String],
        now: &Ruleset,
    ) -> Result<(), Problem> {
        let mut failures = Vec::new();
        for name in names {
            failures.extend(restore(name, self.before.get(name)).err());
        }
        for (name, table) in &change.flushed_tables {
            if self.came_later(change.task, name, now) {
                failures.extend(restore(name, Some(table)).err());
            }
        }
        if !failures.is_empty() {
            return Err(Problem::new(ErrorCode::FirewallFailed, failures.join("; ")));
        }
        Ok(())
    }

    /// Whether another program made the table after the step, and it is gone now.
    fn came_later(&self, task: &Task, name: &str, now: &Ruleset) -> bool {
        // After a boot within the change, a new table may have come from the change's own files.
        let may_be_own = task.spec.job == self.job && machine::boot_id() != self.boot;
        let is_later = self
            .after
            .as_ref()
            .is_some_and(|after| !after.contains_key(name));
        is_later && !may_be_own && !self.before.contains_key(name) && !now.contains_key(name)
    }

    fn step_changed(&self, name: &str) -> bool {
        self.after
            .as_ref()
            .is_none_or(|after| after.get(name) != self.before.get(name))
    }

    /// Other programs, such as Docker and fail2ban, keep tables too, and those are left to them.
    fn may_restore(&self, task: &Task, name: &str, now: &Ruleset) -> bool {
        let is_rollback = task.spec.job == self.job;
        let has_rebooted = machine::boot_id() != self.boot;
        let is_gone = !now.contains_key(name);
        if has_rebooted && is_rollback {
            // The boot has loaded the change's files, and programs have made their iptables rules
            // anew.
            return !now
                .get(name)
                .or(self.before.get(name))
                .is_some_and(|table| table.belongs_to_iptables);
        }
        if self.step_changed(name) {
            return is_rollback
                || is_gone
                || self
                    .after
                    .as_ref()
                    .is_some_and(|after| after.get(name) == now.get(name));
        }
        is_gone && self.undo_flushes && !has_rebooted
    }
}

fn restore(name: &str, table: Option<&Table>) -> Result<(), String> {
    if table.is_some_and(|table| table.belongs_to_iptables) {
        return Err(format!(
            "iptables made the table {name}, so restart the program that set its rules"
        ));
    }
    nftables::replace(name, table).map_err(|problem| format!("table {name}: {problem}"))
}
