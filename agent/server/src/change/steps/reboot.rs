//! Reboots the node. The agent that comes up afterwards finishes the change from its record.

use drover_ops::change::{Entry, steps::Reboot};
use drover_platform::{current, machine};
use drover_proto::v1::Problem;

use crate::{
    change::{
        context::{Goal, GoalKind, Goals, Plan, Request, Scope, Step, StepExecutor, entry_of},
        record::REBOOTING,
    },
    task::Task,
};

impl StepExecutor for Reboot {
    fn goals(&self, _request: &Request<'_>, _step: &Step) -> Result<Goals, Problem> {
        Ok(vec![Box::new(self.clone())])
    }

    fn may_show_private(&self) -> bool {
        false
    }
}

impl Goal for Reboot {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let init = current::init();
        init.check_may_reboot()?;
        let entry = Entry {
            irreversible: Some("the reboot itself".to_owned()),
            ..self.outline(task)
        };
        // A node that has rebooted since the preview need not do so again.
        Ok(Plan::to(entry, machine::boot_id(), |change| {
            change.enter_phase(REBOOTING)?;
            match init.reboot() {
                // The shutdown may end the program that asks for it before that has heard the
                // answer.
                Err(_) if task.agent.signals().terminated || init.is_shutting_down() => Ok(()),
                asked => asked,
            }
        }))
    }

    fn outline(&self, _task: &Task) -> Entry {
        entry_of("reboot")
    }

    fn scope(&self) -> Scope {
        Scope::Everything
    }

    fn depends_on(&self) -> Option<Scope> {
        None
    }

    fn kind(&self) -> GoalKind<'_> {
        GoalKind::Reboot
    }
}
