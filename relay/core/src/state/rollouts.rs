//! Turns an operator's change into a rollout for these very nodes.

use std::collections::{BTreeMap, BTreeSet};

use drover_ops::{
    access::Permission,
    change::{Change, placeholders, placeholders::Placeholder, placeholders_of},
    selector::{Candidate, Selector},
};
use drover_proto::{
    ErrorCode,
    ids::NodeId,
    v1::{Kind, NodeContext, NodeState, Pace, PermissionClass, Problem, Rollout, SubmitRequest},
};

use super::{Core, authorise::AuthorisedJob};
use crate::{
    fleet::{NodeView, revoked},
    rollout::Target,
    selection::Selection,
};

/// What one step needs to know of a node.
struct StepInputs<'a> {
    when: Option<Selector>,
    placeholders: BTreeSet<Placeholder<'a>>,
}

impl Core {
    /// Checks what must hold before a change is accepted, and fixes the devices that will verify
    /// it.
    pub(super) fn plan_rollout(
        &self,
        request: &SubmitRequest,
        change: &Change,
        devices: &Selection,
        warnings: &mut Vec<String>,
    ) -> Result<Rollout, Problem> {
        let rights = self.rights(&devices.principal)?;
        let seen = || {
            self.registry
                .members()
                .filter(|member| rights.sees(&member.record))
        };
        for (number, step) in (1..).zip(&change.steps) {
            let when = step
                .get("when")
                .and_then(|when| when.as_str()?.parse::<Selector>().ok());
            if when.is_some_and(|when| !seen().any(|member| when.matches(&self.view(member)))) {
                warnings.push(format!(
                    "the `when` of step {number} fits no node in the fleet"
                ));
            }
        }
        let pace = Some(request.pace.unwrap_or(Pace::CAREFUL));
        let mut rollout = Rollout {
            consent: request.consent,
            pace,
            rolls_back: change.rollback,
            ..Rollout::default()
        };
        if change.verify_url.is_some() {
            rollout.devices = self.verifiers(devices, change.verify_from.is_some(), warnings)?;
        }
        Ok(rollout)
    }

    fn verifiers(
        &self,
        selection: &Selection,
        every: bool,
        warnings: &mut Vec<String>,
    ) -> Result<BTreeMap<String, String>, Problem> {
        let none = || {
            let why = "no device is ready to verify the change, so nothing was started; `drover \
                       nodes kind=device` lists them";
            Problem::new(ErrorCode::NoMatch, why)
        };
        let (matches, idle) = self
            .select_allowed(selection, &[Permission::of(PermissionClass::PageAct)])
            .map_err(|problem| {
                if problem.code() == ErrorCode::NoMatch {
                    none()
                } else {
                    problem
                }
            })?;
        let (mut able, unable): (Vec<NodeView<'_>>, _) = matches.into_iter().partition(|view| {
            let record = &view.member.record;
            matches!(view.state, NodeState::Ready | NodeState::Busy)
                && record.kind == Kind::Device
                && !record.facts.read_only
                && !record.is_kelpie_app()
        });
        if every {
            warnings.extend(idle);
            warnings.extend(unable.iter().map(|view| {
                format!(
                    "{} is not a ready device of Drover's own, and will not verify",
                    view.name()
                )
            }));
        } else {
            able = self
                .pick_ready(&able, Kind::Device, true)
                .or(able.first().copied())
                .into_iter()
                .collect();
        }
        if able.is_empty() {
            return Err(none());
        }
        Ok(able
            .iter()
            .map(|view| (view.id().to_owned(), view.name().to_owned()))
            .collect())
    }

    pub(super) fn start_rollout(
        &mut self,
        authorised: AuthorisedJob,
        change: &Change,
        mut rollout: Rollout,
    ) -> Result<(), Problem> {
        let needs = change.steps.iter().map(|step| {
            let when = step
                .get("when")
                .and_then(|when| when.as_str())
                .map(str::parse)
                .transpose()?;
            Ok(StepInputs {
                when,
                placeholders: placeholders_of(step),
            })
        });
        let needs: Vec<StepInputs<'_>> = needs.collect::<Result<_, Problem>>()?;
        let (mut job, nodes) = self.open_job_record(authorised);
        if !rollout.consent.is_some_and(|consent| consent.dry_run) {
            let reverts = change
                .steps
                .iter()
                .filter(|step| step.get("step").is_some_and(|kind| kind == "revert"));
            job.undoes = reverts
                .filter_map(|step| Some(step.get("job")?.as_str()?.into()))
                .collect();
        }
        if rollout
            .consent
            .is_some_and(|consent| consent.approve && !consent.dry_run)
        {
            rollout.approver = job.operator.clone();
        }
        let mut targets = Vec::new();
        for (node, name) in nodes {
            let particulars = self.prepare_node(&job.operator, &node, change, &needs);
            targets.push(Target {
                node,
                name,
                particulars,
            });
        }
        self.rollouts
            .start(job.spec.clone(), rollout, targets, &mut self.dispatcher);
        self.effects.writes.jobs.push(job);
        Ok(())
    }

    /// Works out what differs for one node, and makes up the secrets that the change generates for
    /// it.
    fn prepare_node(
        &mut self,
        actor: &str,
        node: &NodeId,
        change: &Change,
        needs: &[StepInputs<'_>],
    ) -> Result<(NodeContext, String), Problem> {
        let member = self.registry.get(node).ok_or_else(revoked)?;
        let (node_context, url) = particulars(&self.view(member), change, needs)?;
        for secret in &change.generate {
            if node_context.secrets.contains_key(secret) {
                self.generate_secret(actor, secret, node)?;
            }
        }
        Ok((node_context, url))
    }
}

fn particulars(
    view: &NodeView<'_>,
    change: &Change,
    needs: &[StepInputs<'_>],
) -> Result<(NodeContext, String), Problem> {
    let label = |key: &str| {
        view.label(&key.to_ascii_lowercase())
            .map(str::to_owned)
            .ok_or_else(|| placeholders::no_such_label(key))
    };
    let mut node_context = NodeContext {
        node: view.name().to_owned(),
        ..NodeContext::default()
    };
    let mut used: BTreeSet<Placeholder<'_>> = change
        .check
        .iter()
        .flat_map(|check| placeholders::find(check))
        .collect();
    for (index, step) in (0..).zip(needs) {
        if step.when.as_ref().is_none_or(|when| when.matches(view)) {
            used.extend(&step.placeholders);
        } else {
            node_context.skipped.push(index);
        }
    }
    for placeholder in used {
        match placeholder {
            Placeholder::Node => {}
            Placeholder::Label(key) => {
                node_context.labels.insert(key.to_owned(), label(key)?);
            }
            Placeholder::Secret(name) => {
                node_context.secrets.insert(name.to_owned(), String::new());
            }
        }
    }
    let url = placeholders::fill_url(
        change.verify_url.as_deref().unwrap_or_default(),
        &|placeholder| match placeholder {
            Placeholder::Node => Ok(view.name().to_owned()),
            Placeholder::Label(key) | Placeholder::Secret(key) => label(key),
        },
    )?;
    Ok((node_context, url))
}
