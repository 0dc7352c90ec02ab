//! Devices that one sign-in holds for a run of commands.

use std::{collections::BTreeMap, time::Duration};

use drover_ops::{access::Permission, selector::Candidate};
use drover_proto::{
    ErrorCode, ids,
    ids::NodeId,
    time::rough,
    v1::{
        Kind, LeaseProfile, LeaseRequest, LeaseTerms, NodeList, Outcome, PermissionClass, Problem,
        Report, relay_frame::Frame,
    },
};

use super::Core;
use crate::{
    fleet::{Lease, NodeView},
    operator::Operator,
    selection::Selection,
};

/// A model's lease runs from its last job.
const MODEL_LEASE: Duration = Duration::from_secs(300);
const MODEL: &str = "model ";

fn is_same_person(lease: &Lease, name: &str) -> bool {
    lease.holder.split('/').next() == name.split('/').next()
}

/// A model and its person do not keep each other out.
fn admits(lease: &Lease, by: &Operator) -> bool {
    lease.sign_in == by.sign_in()
        || (lease.sign_in.starts_with(MODEL) || by.principal().model.is_some())
            && is_same_person(lease, by.name())
}

/// What a lease is held by.
fn holder_key(by: &Operator) -> String {
    let sign_in = by.sign_in();
    by.principal()
        .model
        .as_ref()
        .map_or(sign_in.to_owned(), |model| {
            format!("{MODEL}{sign_in} {:.64}", model.session)
        })
}

/// Whether the device takes away what the holder of a lease has left.
fn ends_leases(view: &NodeView<'_>) -> bool {
    view.member.record.facts.revision > 0 && !view.member.record.is_kelpie_app()
}

fn gives_own_profile(view: &NodeView<'_>) -> bool {
    ends_leases(view) && !view.member.record.facts.read_only
}

const NO_OWN_PROFILE: &str = "a Kelpie app or a read-only device gives a lease no profile of its \
                              own, and an older Drover needs `drover upgrade`";

/// A lease that has been given.
pub struct GrantedLease {
    pub node: NodeId,
    pub warnings: Vec<String>,
}

impl Core {
    /// Keeps others off the devices on which a model browses.
    pub(super) fn lease_for_model(&mut self, by: &Operator, ids: &[NodeId]) {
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

    /// Picks for a model the device that has its tabs, or else a free one, or else one that its
    /// person holds.
    pub(super) fn device_for_model<'a>(
        &self,
        matches: &[NodeView<'a>],
        by: &Operator,
    ) -> Option<NodeView<'a>> {
        let key = holder_key(by);
        let held = || {
            matches
                .iter()
                .filter(|view| self.lease_of(view).is_some_and(|it| admits(it, by)))
        };
        let has_tabs = |view: &&NodeView<'a>| {
            view.member.record.lease.sign_in == key && view.member.link.is_some()
        };
        let sandboxing: Vec<NodeView<'a>> = matches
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

    fn lease_of<'a>(&self, view: &NodeView<'a>) -> Option<&'a Lease> {
        view.member.lease(self.now_ms)
    }

    /// The first of the matches that the caller holds, whatever its state: a run of commands must
    /// not stray to another.
    pub(super) fn own_lease<'a>(
        &self,
        matches: &[NodeView<'a>],
        by: &Operator,
    ) -> Option<NodeView<'a>> {
        matches
            .iter()
            .find(|view| {
                self.lease_of(view)
                    .is_some_and(|lease| lease.sign_in == by.sign_in())
            })
            .copied()
    }

    /// The outcome for each of the nodes that somebody else holds.
    pub(super) fn lease_refusals(
        &self,
        nodes: &[NodeView<'_>],
        by: &Operator,
    ) -> Vec<(NodeId, Report)> {
        let refusal = |view: &NodeView<'_>| {
            let lease = self.lease_of(view).filter(|lease| !admits(lease, by))?;
            let left = rough(Duration::from_millis(lease.until_ms - self.now_ms));
            let why = format!(
                "{} has leased it for {left} more; take another, or `drover release {} --force`",
                lease.holder,
                view.name()
            );
            Some((
                view.node_id().clone(),
                Report::because(Outcome::Refused, ErrorCode::Leased, why),
            ))
        };
        nodes.iter().filter_map(refusal).collect()
    }

    /// The id of the lease under which the operator works on each node, where there is one.
    pub(super) fn leases_held(
        &self,
        nodes: &[NodeView<'_>],
        by: &Operator,
    ) -> BTreeMap<String, String> {
        let held = |view: &NodeView<'_>| {
            let lease = self.lease_of(view).filter(|lease| admits(lease, by))?;
            Some((view.id().to_owned(), lease.id.clone()?))
        };
        nodes.iter().filter_map(held).collect()
    }

    /// Returns `None` if no match is free just now. The only match, if the caller holds it already,
    /// is held anew.
    pub(super) fn lease(
        &mut self,
        by: &Operator,
        selection: &Selection,
        request: &LeaseRequest,
    ) -> Result<Option<GrantedLease>, Problem> {
        let (mut matches, _) =
            self.select_allowed(selection, &[Permission::of(PermissionClass::PageAct)])?;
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
        let renewed = self.own_lease(&matches, by).filter(|_| matches.len() == 1);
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
        let held = renewed.and_then(|device| self.lease_of(&device));
        let lease = Lease {
            sign_in: by.sign_in().to_owned(),
            holder: by.name().to_owned(),
            until_ms: self.now_ms + request.duration_ms,
            ..lease_terms(&device, held, wanted)?
        };
        let mut warnings = Vec::new();
        if wanted == LeaseProfile::Copy && !gives_own_profile(&device) {
            warnings.push(format!(
                "whatever is signed in on {} stays after the lease: {NO_OWN_PROFILE}",
                device.name()
            ));
        }
        let node = device.node_id().clone();
        let detail = format!("for {}", rough(Duration::from_millis(request.duration_ms)));
        self.audit(by.name(), "lease", &node, detail);
        self.set_lease(&node, lease);
        Ok(Some(GrantedLease { node, warnings }))
    }

    /// Lists the devices that were freed. A model frees only its own, and never by force.
    pub(super) fn release(
        &mut self,
        by: &Operator,
        selection: &Selection,
        force: bool,
    ) -> Result<NodeList, Problem> {
        let (matches, _) =
            self.select_allowed(selection, &[Permission::of(PermissionClass::PageAct)])?;
        let is_person = by.principal().model.is_none();
        let force = force && is_person;
        let may_free = |lease: &Lease| {
            force || lease.sign_in == holder_key(by) || is_person && admits(lease, by)
        };
        let ids: Vec<NodeId> = matches
            .iter()
            .filter(|view| self.lease_of(view).is_some_and(may_free))
            .map(|view| view.node_id().clone())
            .collect();
        if ids.is_empty() && is_person && !self.lease_refusals(&matches, by).is_empty() {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "another sign-in holds that lease; --force frees it all the same",
            ));
        }
        let detail = if force { "by force" } else { "" };
        let mut ended = Lease::default();
        if !is_person {
            // A model comes back to the device that has its tabs.
            ended.sign_in = holder_key(by);
        }
        for id in &ids {
            self.audit(by.name(), "release", id, detail.to_owned());
            self.set_lease(id, ended.clone());
        }
        Ok(self.describe_nodes(&ids, Vec::new()))
    }

    pub(super) fn set_lease(&mut self, node: &NodeId, lease: Lease) {
        let Some(member) = self.registry.get_mut(node) else {
            return;
        };
        let concerns_device = lease.id.is_some() || member.record.lease.id.is_some();
        member.record.lease = lease;
        self.save_node(node);
        if concerns_device {
            self.announce_lease(node);
        }
    }

    /// Tells a device which lease it is under, or that there is none.
    pub(super) fn announce_lease(&mut self, node: &NodeId) {
        let Some(member) = self.registry.get(node) else {
            return;
        };
        if member.record.kind != Kind::Device || member.record.facts.revision == 0 {
            return;
        }
        let terms = member
            .lease(self.now_ms)
            .map_or_else(LeaseTerms::default, |lease| LeaseTerms {
                id: lease.id.clone().unwrap_or_default(),
                profile: lease.profile.into(),
                remaining_ms: lease.until_ms - self.now_ms,
            });
        self.send(node, Frame::Lease(terms));
    }

    /// A device ends a lease by its own clock, which runs a little behind. The next job must not
    /// get there first.
    pub(super) fn end_lease_that_ran_out(&mut self, node: &NodeId) {
        if self
            .record(node)
            .is_some_and(|record| record.lease.id.is_some() && record.lease.until_ms <= self.now_ms)
        {
            self.set_lease(node, Lease::default());
        }
    }
}

/// A lease that has only its id and its profile. One that is `held` already keeps both.
fn lease_terms(
    device: &NodeView<'_>,
    held: Option<&Lease>,
    wanted: LeaseProfile,
) -> Result<Lease, Problem> {
    match held {
        Some(held) if wanted != LeaseProfile::Copy && wanted != held.profile => {
            Err(Problem::invalid(format!(
                "you hold it with another profile; `drover release {}` first",
                device.name()
            )))
        }
        Some(held) => Ok(held.clone()),
        None => {
            let profile = if gives_own_profile(device) {
                wanted
            } else {
                LeaseProfile::Shared
            };
            Ok(Lease {
                id: ends_leases(device).then(ids::uuid),
                profile,
                ..Lease::default()
            })
        }
    }
}
