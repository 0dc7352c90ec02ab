//! A service's run state and boot state.

mod action;
mod obstacles;
mod reload;
pub(crate) mod unmanaged;
pub(crate) mod watch;

use action::{ServiceAction, report_kept_stopped};
use drover_ops::change::{Entry, ServiceVerb, steps::Service as ServiceStep};
use drover_platform::services::{Service, ServiceManager};
use drover_proto::v1::Problem;

use crate::{
    change::{
        context::{ChangeRun, Goal, GoalKind, Goals, Plan, Request, Scope, Step, StepExecutor},
        inspect::members::Members,
        record::{Inverse, ServiceGoal, StoredGoal, Subject, UndoAction},
    },
    protected,
    task::Task,
    validators,
};

impl StepExecutor for ServiceStep {
    fn goals(&self, _request: &Request<'_>, _step: &Step) -> Result<Goals, Problem> {
        Ok(vec![Box::new(ServiceGoal::new(&self.service, self.action))])
    }

    fn may_show_private(&self) -> bool {
        false
    }
}

impl Goal for ServiceGoal {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let services = task.services;
        let service = self.read(services)?;
        // An earlier act of the undo may have started one on the files that are now back.
        let is_stopped = |name: &&String| services.read(name).is_ok_and(|now| now.is_stopped());
        let spared: Vec<String> = self
            .stopped_since
            .iter()
            .filter(is_stopped)
            .cloned()
            .collect();
        if spared.contains(&self.name) {
            return Ok(Plan::to(self.outline(task), String::new(), |change| {
                report_kept_stopped(change, &self.name);
                Ok(())
            }));
        }
        let action = self.action(services, service, spared)?;
        let verb = action.verb;
        let service = &action.before;
        let members = &action.members;
        let mut entry = self.entry(task, verb, &service.all_names);

        let repeats = matches!(verb, ServiceVerb::Restart | ServiceVerb::Reload);
        let lacks_links =
            verb == ServiceVerb::Enable && !self.is_undo && services.is_partly_enabled(service)?;
        let clears_crash = !self.is_undo && action.crashes_to_clear().next().is_some();
        let has_work = repeats || lacks_links || clears_crash || !members.out_of_state().is_empty();
        if !service.exists || !has_work && watch::is_reached(verb, service) {
            if verb == ServiceVerb::Disable && !self.is_undo {
                obstacles::check_truly_disabled(service)?;
            }
            return Ok(Plan::reached(entry.summary));
        }

        entry.notes = self.notes_on_state(&action, lacks_links);
        entry
            .notes
            .extend(obstacles::check(services, verb, service, members)?);
        entry.irreversible = action.irreversible_part();
        let observed = format!(
            "{} {} {} {:?}",
            service.name,
            service.is_running(),
            service.boot_state,
            members.states()
        );
        Ok(Plan::to(entry, observed, move |change| {
            action.carry_out(change)
        }))
    }

    fn outline(&self, task: &Task) -> Entry {
        if self.stopped_since.contains(&self.name) {
            return Entry {
                summary: format!("leave {} stopped", self.name),
                ..Entry::default()
            };
        }
        let names = task
            .services
            .read(&self.name)
            .map_or_else(|_| vec![self.name.clone()], |service| service.all_names);
        self.entry(task, self.verb, &names)
    }

    fn scope(&self) -> Scope {
        Scope::System
    }

    fn subjects(&self, task: &Task) -> Vec<Subject> {
        // Drift goes on showing that somebody has stopped it.
        if !self.stopped_since.is_empty() {
            return Vec::new();
        }
        vec![Subject::Service(task.services.main_name(&self.name))]
    }

    fn kind(&self) -> GoalKind<'_> {
        GoalKind::Service(self)
    }
}

impl ServiceGoal {
    fn read(&self, services: &dyn ServiceManager) -> Result<Service, Problem> {
        let service = if self.is_undo {
            services.read(&self.name)?
        } else {
            services.existing(&self.name)?
        };
        Ok(if self.had_daemon {
            service.expecting_daemon()
        } else {
            service
        })
    }

    fn action(
        &self,
        services: &'static dyn ServiceManager,
        before: Service,
        spared: Vec<String>,
    ) -> Result<ServiceAction, Problem> {
        let verb = if self.is_undo && self.verb == ServiceVerb::Reload && !before.is_running() {
            ServiceVerb::Start
        } else {
            self.verb
        };
        let mut ran = self.members.clone();
        ran.extend(spared.iter().map(|name| (name.clone(), false)));
        let members = Members::of(services, &before, verb, self.is_undo.then_some(&ran))?;
        if !self.is_undo {
            unmanaged::check_none(services, verb, &before, &members)?;
        }
        Ok(ServiceAction {
            services,
            verb,
            before,
            members,
            spared,
        })
    }

    fn notes_on_state(&self, action: &ServiceAction, lacks_links: bool) -> Vec<String> {
        let found = if lacks_links {
            "found enabled, but not for all that it names in WantedBy".to_owned()
        } else if self.sets_boot_state() {
            format!("found {}", action.before.boot_state)
        } else {
            format!("found {}", action.before.run_state())
        };
        let mut notes = vec![found];
        for member in action.members.services() {
            notes.push(format!(
                "with {}, found {}",
                member.name,
                member.run_state()
            ));
        }
        notes
    }

    fn entry(&self, task: &Task, verb: ServiceVerb, names: &[String]) -> Entry {
        let agent = task.spec.settings.service.as_deref();
        Entry {
            summary: format!("{} {}", verb.name(), self.name),
            protected: protected::is_protected_service(names, verb, agent),
            ..Entry::default()
        }
    }
}

/// A command may well be `nginx -s reload`. An undo would then put the file back and leave the
/// server running on the other.
pub(crate) fn prepare_reloads(change: &mut ChangeRun<'_>) {
    for Inverse { entry, action, .. } in change.record.inverses.clone() {
        if let UndoAction::Restore(StoredGoal::Path(file)) = action
            && let Some(reader) = validators::reader_of(&file.path)
            && let Ok(service) = change.task.services.read(&reader)
            && service.is_running()
            && !change.record.repeats_action_on(&service.name)
        {
            let reload = ServiceGoal::undoing(&service.name, ServiceVerb::Reload);
            change.record.inverses.push(Inverse::new(
                entry,
                UndoAction::Repeat(StoredGoal::Service(reload)),
            ));
        }
    }
}
