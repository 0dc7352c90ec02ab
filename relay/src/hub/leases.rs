//! Devices that one sign-in holds for a run of commands.

use std::time::Duration;

use drover_identity::Caller;
use drover_proto::{
    access::Need,
    code,
    selector::Candidate,
    time::rough,
    v1::{Class, Kind, Outcome, Problem, Report},
};

use super::{Choice, State};
use crate::registry::{Lease, View};

impl State {
    fn lease_of<'a>(&self, view: &View<'a>) -> Option<&'a Lease> {
        view.member.lease(self.now_ms)
    }

    /// The first of the matches that the caller holds, whatever its state: a run of commands must not stray to another.
    pub(crate) fn own_lease<'a>(&self, matches: &[View<'a>], caller: &Caller) -> Option<View<'a>> {
        matches.iter().find(|view| self.lease_of(view).is_some_and(|lease| lease.sign_in == caller.sign_in)).copied()
    }

    /// The outcome for each of the nodes that somebody else holds.
    pub(crate) fn lease_refusals(&self, nodes: &[View<'_>], caller: &Caller) -> Vec<(String, Report)> {
        let refusal = |view: &View<'_>| {
            let lease = self.lease_of(view).filter(|lease| lease.sign_in != caller.sign_in)?;
            let left = rough(Duration::from_millis(lease.until_ms - self.now_ms));
            let why = format!(
                "{} has leased it for {left} more; take another, or `drover release {} --force`",
                lease.holder,
                view.name()
            );
            Some((view.id().to_owned(), Report::because(Outcome::Refused, "leased", why)))
        };
        nodes.iter().filter_map(refusal).collect()
    }

    /// `None` if no match is free just now. The only match, if the caller holds it already, is held anew.
    pub(crate) fn lease(
        &mut self,
        caller: &Caller,
        choice: &Choice,
        duration_ms: u64,
    ) -> Result<Option<String>, Problem> {
        let (matches, _) = self.select_allowed(choice, &[Need::of(Class::PageAct)])?;
        if matches.iter().all(|view| view.member.record.kind != Kind::Device) {
            return Err(Problem::invalid("only a device can be leased; `drover nodes kind=device` lists them"));
        }
        let renewed = self.own_lease(&matches, caller).filter(|_| matches.len() == 1);
        let Some(id) =
            renewed.or_else(|| self.pick_ready(&matches, Kind::Device, false)).map(|view| view.id().to_owned())
        else {
            return Ok(None);
        };
        let lease =
            Lease { sign_in: caller.sign_in.clone(), holder: caller.name.clone(), until_ms: self.now_ms + duration_ms };
        self.audit(&caller.name, "lease", &id, format!("for {}", rough(Duration::from_millis(duration_ms))));
        self.set_lease(&id, lease);
        Ok(Some(id))
    }

    /// Returns the ids of the devices that were freed.
    pub(crate) fn release(&mut self, caller: &Caller, choice: &Choice, force: bool) -> Result<Vec<String>, Problem> {
        let (matches, _) = self.select_allowed(choice, &[Need::of(Class::PageAct)])?;
        let may_free =
            |view: &&View<'_>| self.lease_of(view).is_some_and(|lease| force || lease.sign_in == caller.sign_in);
        let ids: Vec<String> = matches.iter().filter(may_free).map(|view| view.id().to_owned()).collect();
        if ids.is_empty() && !self.lease_refusals(&matches, caller).is_empty() {
            return Err(Problem::new(
                code::NOT_ALLOWED,
                "another sign-in holds that lease; --force frees it all the same",
            ));
        }
        for id in &ids {
            self.audit(&caller.name, "release", id, if force { "by force".to_owned() } else { String::new() });
            self.set_lease(id, Lease::default());
        }
        Ok(ids)
    }

    fn set_lease(&mut self, id: &str, lease: Lease) {
        if let Some(member) = self.registry.get_mut(id) {
            member.record.lease = lease;
        }
        self.save_node(id);
    }
}
