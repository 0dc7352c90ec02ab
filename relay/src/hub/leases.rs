//! Devices that one sign-in holds for a run of commands.

use std::{collections::BTreeMap, time::Duration};

use drover_identity::Caller;
use drover_ops::{access::Permission, selector::Candidate};
use drover_proto::{
    ErrorCode, ids,
    time::rough,
    v1::{
        Kind, LeaseProfile, LeaseRequest, LeaseTerms, Outcome, PermissionClass, Problem, Report,
        relay_frame::Frame,
    },
};

use super::{Choice, State};
use crate::{
    gate::Operator,
    registry::{Lease, View},
};

/// A model's lease runs from its last job.
const MODEL_LEASE: Duration = Duration::from_secs(300);
const MODEL: &str = "model ";

fn is_same_person(lease: &Lease, name: &str) -> bool {
    lease.holder.split('/').next() == name.split('/').next()
}

/// A model and its person do not keep each other out.
fn admits(lease: &Lease, by: &Operator) -> bool {
    lease.sign_in == by.caller().sign_in
        || (lease.sign_in.starts_with(MODEL) || by.who().model.is_some())
            && is_same_person(lease, by.name())
}

/// What a lease is held by.
fn holder_key(by: &Operator) -> String {
    let sign_in = &by.caller().sign_in;
    by.who().model.as_ref().map_or(sign_in.clone(), |model| {
        format!("{MODEL}{sign_in} {:.64}", model.session)
    })
}

/// Whether the device takes away what the holder of a lease has left.
fn ends_leases(view: &View<'_>) -> bool {
    view.member.record.facts.revision > 0 && !view.member.record.is_kelpie_app()
}

fn gives_own_profile(view: &View<'_>) -> bool {
    ends_leases(view) && !view.member.record.facts.read_only
}

const NO_OWN_PROFILE: &str = "a Kelpie app or a read-only device gives a lease no profile of its \
                              own, and an older Drover needs `drover upgrade`";

/// A lease that has been given.
pub(crate) struct Granted {
    pub node: String,
    pub warnings: Vec<String>,
}

impl State {
    /// Keeps others off the devices on which a model browses.
    pub(crate) fn lease_for_model(&mut self, by: &Operator, ids: &[String]) {
        for id in ids {
            let Some(device) = self
                .registry
                .get(id)
                .filter(|member| member.record.kind == Kind::Device)
            else {
                continue;
            };
            match device.lease(self.now_ms) {
                Some(lease) if lease.sign_in.starts_with(MODEL) && admits(lease, by) => {}
                Some(_) => continue,
                None => self.audit(by.name(), "lease", id, "while it browses".to_owned()),
            }
            let until_ms = self.now_ms + drover_proto::time::millis(MODEL_LEASE);
            self.set_lease(
                id,
                Lease {
                    sign_in: holder_key(by),
                    holder: by.name().to_owned(),
                    until_ms,
                    ..Lease::default()
                },
            );
        }
    }

    /// For a model: the device that has its tabs, or else a free one, or else one that its person
    /// holds.
    pub(crate) fn device_for_model<'a>(
        &self,
        matches: &[View<'a>],
        by: &Operator,
    ) -> Option<View<'a>> {
        let (key, held) = (holder_key(by), || {
            matches
                .iter()
                .filter(|view| self.lease_of(view).is_some_and(|it| admits(it, by)))
        });
        let has_tabs = |view: &&View<'a>| {
            view.member.record.lease.sign_in == key && view.member.link.is_some()
        };
        let sandboxing: Vec<View<'a>> = matches
            .iter()
            .filter(|view| !view.member.record.is_kelpie_app())
            .copied()
            .collect();
        let free = || {
            self.pick_ready(&sandboxing, Kind::Device, true)
                .or_else(|| self.pick_ready(matches, Kind::Device, false))
        };
        matches
            .iter()
            .find(has_tabs)
            .copied()
            .or_else(free)
            .or_else(|| held().next().copied())
    }

    fn lease_of<'a>(&self, view: &View<'a>) -> Option<&'a Lease> {
        view.member.lease(self.now_ms)
    }

    /// The first of the matches that the caller holds, whatever its state: a run of commands must
    /// not stray to another.
    pub(crate) fn own_lease<'a>(&self, matches: &[View<'a>], caller: &Caller) -> Option<View<'a>> {
        matches
            .iter()
            .find(|view| {
                self.lease_of(view)
                    .is_some_and(|lease| lease.sign_in == caller.sign_in)
            })
            .copied()
    }

    /// The outcome for each of the nodes that somebody else holds.
    pub(crate) fn lease_refusals(
        &self,
        nodes: &[View<'_>],
        by: &Operator,
    ) -> Vec<(String, Report)> {
        let refusal = |view: &View<'_>| {
            let lease = self.lease_of(view).filter(|lease| !admits(lease, by))?;
            let left = rough(Duration::from_millis(lease.until_ms - self.now_ms));
            let why = format!(
                "{} has leased it for {left} more; take another, or `drover release {} --force`",
                lease.holder,
                view.name()
            );
            Some((
                view.id().to_owned(),
                Report::because(Outcome::Refused, ErrorCode::Leased, why),
            ))
        };
        nodes.iter().filter_map(refusal).collect()
    }

    /// By node, the ids of the leases under which the operator works there.
    pub(crate) fn leases_held(
        &self,
        nodes: &[View<'_>],
        by: &Operator,
    ) -> BTreeMap<String, String> {
        let held = |view: &View<'_>| {
            let lease = self
                .lease_of(view)
                .filter(|lease| !lease.id.is_empty() && admits(lease, by))?;
            Some((view.id().to_owned(), lease.id.clone()))
        };
        nodes.iter().filter_map(held).collect()
    }

    /// `None` if no match is free just now. The only match, if the caller holds it already, is held
    /// anew.
    pub(crate) fn lease(
        &mut self,
        caller: &Caller,
        choice: &Choice,
        request: &LeaseRequest,
    ) -> Result<Option<Granted>, Problem> {
        let (mut matches, _) =
            self.select_allowed(choice, &[Permission::of(PermissionClass::PageAct)])?;
        if matches
            .iter()
            .all(|view| view.member.record.kind != Kind::Device)
        {
            return Err(Problem::invalid(
                "only a device can be leased; `drover nodes kind=device` lists them",
            ));
        }
        let wanted = LeaseProfile::try_from(request.profile)
            .map_err(|_| Problem::invalid("this relay does not know that profile; upgrade it"))?;
        let renewed = self
            .own_lease(&matches, caller)
            .filter(|_| matches.len() == 1);
        if wanted == LeaseProfile::Clean {
            matches.retain(gives_own_profile);
            if matches.is_empty() {
                return Err(Problem::invalid(format!(
                    "no match can give a clean profile: {NO_OWN_PROFILE}"
                )));
            }
        }
        let Some(device) = renewed.or_else(|| self.pick_ready(&matches, Kind::Device, false))
        else {
            return Ok(None);
        };
        let (id, profile) = match self.lease_of(&device).filter(|_| renewed.is_some()) {
            Some(held) if wanted != LeaseProfile::Copy && wanted != held.profile => {
                let why = format!(
                    "you hold it with another profile; `drover release {}` first",
                    device.name()
                );
                return Err(Problem::invalid(why));
            }
            Some(held) => (held.id.clone(), held.profile),
            None => (
                if ends_leases(&device) {
                    ids::uuid()
                } else {
                    String::new()
                },
                if gives_own_profile(&device) {
                    wanted
                } else {
                    LeaseProfile::Shared
                },
            ),
        };
        let mut warnings = Vec::new();
        if wanted == LeaseProfile::Copy && !gives_own_profile(&device) {
            warnings.push(format!(
                "whatever is signed in on {} stays after the lease: {NO_OWN_PROFILE}",
                device.name()
            ));
        }
        let (node, until_ms) = (device.id().to_owned(), self.now_ms + request.duration_ms);
        self.audit(
            &caller.name,
            "lease",
            &node,
            format!("for {}", rough(Duration::from_millis(request.duration_ms))),
        );
        self.set_lease(
            &node,
            Lease {
                sign_in: caller.sign_in.clone(),
                holder: caller.name.clone(),
                until_ms,
                id,
                profile,
            },
        );
        Ok(Some(Granted { node, warnings }))
    }

    /// Returns the ids of the devices that were freed.
    pub(crate) fn release(
        &mut self,
        by: &Operator,
        choice: &Choice,
        force: bool,
    ) -> Result<Vec<String>, Problem> {
        let (matches, _) =
            self.select_allowed(choice, &[Permission::of(PermissionClass::PageAct)])?;
        let (is_person, force) = (by.who().model.is_none(), force && by.who().model.is_none());
        let is_own =
            |lease: &Lease| lease.sign_in == holder_key(by) || is_person && admits(lease, by);
        let may_free = |view: &&View<'_>| {
            self.lease_of(view)
                .is_some_and(|lease| force || is_own(lease))
        };
        let ids: Vec<String> = matches
            .iter()
            .filter(may_free)
            .map(|view| view.id().to_owned())
            .collect();
        if ids.is_empty() && is_person && !self.lease_refusals(&matches, by).is_empty() {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "another sign-in holds that lease; --force frees it all the same",
            ));
        }
        for id in &ids {
            self.audit(
                by.name(),
                "release",
                id,
                if force {
                    "by force".to_owned()
                } else {
                    String::new()
                },
            );
            // A model comes back to the device that has its tabs.
            self.set_lease(
                id,
                Lease {
                    sign_in: if is_person {
                        String::new()
                    } else {
                        holder_key(by)
                    },
                    ..Lease::default()
                },
            );
        }
        Ok(ids)
    }

    pub(super) fn set_lease(&mut self, node: &str, lease: Lease) {
        let Some(member) = self.registry.get_mut(node) else {
            return;
        };
        let concerns_device = !lease.id.is_empty() || !member.record.lease.id.is_empty();
        member.record.lease = lease;
        self.save_node(node);
        if concerns_device {
            self.announce_lease(node);
        }
    }

    /// Tells a device which lease it is under, or that there is none.
    pub(super) fn announce_lease(&mut self, node: &str) {
        let Some(member) = self.registry.get(node) else {
            return;
        };
        if member.record.kind != Kind::Device || member.record.facts.revision == 0 {
            return;
        }
        let terms = member
            .lease(self.now_ms)
            .map_or_else(LeaseTerms::default, |lease| LeaseTerms {
                id: lease.id.clone(),
                profile: lease.profile.into(),
                remaining_ms: lease.until_ms - self.now_ms,
            });
        self.send(node, Frame::Lease(terms));
    }

    /// A device ends a lease by its own clock, which runs a little behind. The next job must not
    /// get there first.
    pub(super) fn end_lease_that_ran_out(&mut self, node: &str) {
        if self.record(node).is_some_and(|record| {
            !record.lease.id.is_empty() && record.lease.until_ms <= self.now_ms
        }) {
            self.set_lease(node, Lease::default());
        }
    }
}
