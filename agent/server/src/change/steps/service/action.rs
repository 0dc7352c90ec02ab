//! Carries out one action on a service, and sees that it has worked.

use std::path::Path;

use drover_ops::change::ServiceVerb;
use drover_platform::{
    current, nftables,
    services::{Service, ServiceKind, ServiceManager},
};
use drover_proto::{ErrorCode, v1::Problem};

use super::{obstacles, reload::Reload, watch, watch::ServiceFailure};
use crate::{
    change::{
        context::ChangeRun,
        inspect::members::Members,
        record::{ServiceGoal, StoredGoal, UndoAction},
    },
    validators,
};

/// How much of a failed service's log is shown.
const LOG_LINES: usize = 20;

/// An action, and the state in which its service was found.
pub(crate) struct ServiceAction {
    pub services: &'static dyn ServiceManager,
    pub verb: ServiceVerb,
    pub before: Service,
    pub members: Members,
    /// Somebody has stopped these members since the change that is being undone, and they stay
    /// stopped.
    pub spared: Vec<String>,
}

impl ServiceAction {
    /// The members come first, and then the service itself.
    fn all(&self) -> impl Iterator<Item = &Service> {
        self.members.services().chain([&self.before])
    }

    fn starts(&self) -> bool {
        matches!(self.verb, ServiceVerb::Start | ServiceVerb::Restart)
    }

    /// A stop clears the failure of these. An undo or a put-back would otherwise start them, since
    /// nothing says that they are to rest.
    pub(crate) fn crashes_to_clear(&self) -> impl Iterator<Item = &Service> {
        self.all()
            .filter(|service| self.verb == ServiceVerb::Stop && service.has_crashed())
    }

    pub(crate) fn irreversible_part(&self) -> Option<String> {
        (self.starts() && self.before.only_runs_once())
            .then(|| format!("whatever {} does", self.before.name))
    }

    pub(crate) fn carry_out(&self, change: &mut ChangeRun<'_>) -> Result<(), Problem> {
        let Self { services, verb, .. } = *self;
        let name = &self.before.name;
        self.prepare(change)?;
        let failed_before = services.failed()?;
        let inverse = self.inverse()?;
        let is_reversible = matches!(inverse, UndoAction::Restore(_));
        // To enable it again would add links that it never had. Those that it had come back from
        // their backup.
        if !(verb == ServiceVerb::Disable && services.is_partly_enabled(&self.before)?) {
            change.add_inverse(inverse);
        }
        change.enter_phase(&format!("{} {name}", participle(verb)))?;
        if self.before.is_stale {
            services.reread_definitions()?;
        }
        let _kept_loaded = if self.starts() && self.before.only_runs_once() {
            Some(services.keep_loaded(name)?)
        } else {
            None
        };

        let acted = self.act_and_verify(change);
        let culprit = acted.as_ref().err().map(|failure| &failure.service);
        for other in services.failed()?.difference(&failed_before) {
            if Some(other) != culprit {
                change.record.account.notes.push(format!(
                    "{other} has failed since the {} of {name} began.",
                    verb.name()
                ));
            }
        }
        acted.map_err(|failure| self.explain(change, failure))?;
        if verb == ServiceVerb::Stop {
            self.finish_stop(change)?;
        }
        if is_reversible {
            change.took_effect();
        }
        Ok(())
    }

    fn prepare(&self, change: &mut ChangeRun<'_>) -> Result<(), Problem> {
        if self.verb == ServiceVerb::Reload && !self.members.is_undo {
            self.validate_before_reload(change)?;
        }
        if self.members.is_undo
            && self.before.name == nftables::SERVICE
            && let Some(tables) = nftables::ruleset()
        {
            change.flushed_tables.extend(tables);
        }
        for name in &self.spared {
            report_kept_stopped(change, name);
        }
        Ok(())
    }

    fn validate_before_reload(&self, change: &mut ChangeRun<'_>) -> Result<(), Problem> {
        for service in self.all().filter(|service| service.is_running()) {
            if let Some(validator) = validators::before_reload(&service.name)
                && let Some(output) = validator.failure(change.task, Path::new(""))?
            {
                change.show_error_output(&output);
                let why = format!(
                    "{} would reject its files and keep the old settings, so it was not reloaded",
                    service.name
                );
                return Err(Problem::new(ErrorCode::ValidationFailed, why));
            }
        }
        Ok(())
    }

    fn inverse(&self) -> Result<UndoAction, Problem> {
        let before = &self.before;
        let mut ran = self.members.states();
        if self.starts() && !before.is_running() {
            // What a socket or a timer starts from now on is the change's doing, and stops with it.
            for name in &before.relations.triggers {
                if self.services.read(name)?.is_stopped() {
                    ran.insert(name.clone(), false);
                }
            }
        }
        if let Some(what) = self.irreversible_part() {
            return Ok(UndoAction::Impossible(what));
        }
        let goal = |verb| {
            StoredGoal::Service(ServiceGoal {
                members: ran,
                had_daemon: before.has_daemon(),
                ..ServiceGoal::undoing(&before.name, verb)
            })
        };
        // It may be in the asked state already, with only its members in another.
        let was_stopped = before.is_stopped()
            || before.has_lost_daemon()
            || self.verb != ServiceVerb::Stop && !before.is_running();
        Ok(match self.verb {
            ServiceVerb::Restart | ServiceVerb::Reload if before.is_running() => {
                UndoAction::Repeat(goal(self.verb))
            }
            ServiceVerb::Enable => UndoAction::Restore(goal(ServiceVerb::Disable)),
            ServiceVerb::Disable => UndoAction::Restore(goal(ServiceVerb::Enable)),
            _ if was_stopped => UndoAction::Restore(goal(ServiceVerb::Stop)),
            _ => UndoAction::Restore(goal(ServiceVerb::Start)),
        })
    }

    fn act_and_verify(&self, change: &mut ChangeRun<'_>) -> Result<(), ServiceFailure> {
        if self.starts() {
            for service in self.all() {
                if self.verb == ServiceVerb::Restart || !service.is_running() {
                    self.services.clear_failure(&service.name);
                }
            }
        }
        let reloads: Vec<Reload> = match self.verb {
            ServiceVerb::Reload => self.all().filter_map(Reload::begin).collect(),
            _ => Vec::new(),
        };
        self.act()
            .map_err(|problem| ServiceFailure::of(&self.before.name, &problem.message))?;
        if self.members.is_undo {
            self.restore_members()?;
        }
        watch::until_reached(self.services, self.verb, &self.before, &self.members)?;
        for reload in reloads {
            reload.verify(change)?;
        }
        Ok(())
    }

    fn act(&self) -> Result<(), Problem> {
        let services = self.services;
        let name = &self.before.name;
        // A start would do nothing, since the manager holds the service to be active.
        let verb = if self.verb == ServiceVerb::Start && self.before.has_lost_daemon() {
            ServiceVerb::Restart
        } else {
            self.verb
        };
        if verb == ServiceVerb::Restart && !self.spared.is_empty() {
            let running = self.members.services().filter(|member| member.is_running());
            let names: Vec<&str> = running
                .chain([&self.before])
                .map(|service| service.name.as_str())
                .collect();
            return services.restart_only(&names);
        }
        let Some(other) = obstacles::service_in_the_way(services, verb, &self.before)? else {
            return services.act(verb, name);
        };
        // Only an undo gets here. The socket's service stops while the socket starts.
        services.act(ServiceVerb::Stop, &other)?;
        let acted = services.act(verb, name);
        services.act(ServiceVerb::Start, &other).and(acted)
    }

    /// Starts or stops each member that was in another state before the change that is being
    /// undone.
    fn restore_members(&self) -> Result<(), ServiceFailure> {
        let services = self.services;
        for member in self.members.iter() {
            let name = &member.service.name;
            let act = |verb| {
                services
                    .act(verb, name)
                    .map_err(|problem| ServiceFailure::of(name, &problem.message))
            };
            match member.is_to_run {
                Some(true) => {
                    if !member.service.is_running() {
                        services.clear_failure(name);
                    }
                    // A start would replace an action that the manager has passed on to it and not
                    // yet done.
                    watch::until_idle(services, name)?;
                    act(ServiceVerb::Start)?;
                }
                Some(false) => {
                    act(ServiceVerb::Stop)?;
                    // A task that is stopped halfway counts as failed.
                    if !member.service.is_stopped() {
                        services.clear_failure(name);
                    }
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Clears failures, and names what a stopped socket or timer leaves behind.
    fn finish_stop(&self, change: &mut ChangeRun<'_>) -> Result<(), Problem> {
        let name = &self.before.name;
        if !change.undoing {
            for service in self.crashes_to_clear() {
                self.services.clear_failure(&service.name);
            }
        }
        for member in self.members.services() {
            if member.only_runs_once() && self.before.relations.triggers.contains(&member.name) {
                change.report_kept(&format!(
                    "whatever {} has done, if {name} has started it",
                    member.name
                ));
            }
        }
        if self.before.kind == ServiceKind::SocketPerConnection {
            // Each connection runs on without its socket, and may be somebody's ssh session.
            let instance = format!("{}@", name.trim_end_matches(".socket"));
            let open: Vec<String> = self
                .services
                .active()?
                .into_iter()
                .filter(|other| other.starts_with(&instance))
                .collect();
            if !open.is_empty() {
                change.report_kept(&format!(
                    "the connections that {name} had accepted: {}",
                    open.join(", ")
                ));
            }
        }
        Ok(())
    }

    /// Shows the last words of the service that failed, which may be a member of the one that was
    /// named.
    fn explain(&self, change: &mut ChangeRun<'_>, failure: ServiceFailure) -> Problem {
        let name = &self.before.name;
        let failed = &failure.service;
        let log: Vec<String> = current::system_log()
            .last_of(failed, LOG_LINES)
            .iter()
            .map(|entry| format!("{}: {}", entry.source, entry.message))
            .collect();
        change.show_error_output(&log.join("\n"));
        let now = self.services.read(failed).ok();
        let state = now
            .as_ref()
            .map_or_else(|| "in an unknown state".to_owned(), Service::run_state);
        let subject = if failed == name {
            "it".to_owned()
        } else {
            format!("{failed}, which belongs to it,")
        };
        let mut why = format!(
            "the {} of {name} failed, and {subject} is {state}",
            self.verb.name()
        );
        if !failure.detail.is_empty() {
            why += &format!(": {}", failure.detail);
        } else if now.is_some_and(|now| now.has_lost_daemon()) {
            why += ": if it is meant to have none, use a `run` step";
        }
        Problem::new(ErrorCode::ServiceFailed, why)
    }
}

pub(crate) fn report_kept_stopped(change: &mut ChangeRun<'_>, name: &str) {
    change.report_kept(&format!(
        "{name} stopped, as it was found; it loads the old files when it is started"
    ));
}

fn participle(verb: ServiceVerb) -> &'static str {
    match verb {
        ServiceVerb::Start => "starting",
        ServiceVerb::Stop => "stopping",
        ServiceVerb::Restart => "restarting",
        ServiceVerb::Reload => "reloading",
        ServiceVerb::Enable => "enabling",
        ServiceVerb::Disable => "disabling",
    }
}
