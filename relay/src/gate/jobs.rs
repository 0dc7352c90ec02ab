//! The one place where jobs are authorised and audited.

use data_encoding::HEXLOWER;
use drover_ops::{
    access,
    access::Permission,
    operations::{Call, browser::secrets},
    revision,
    selector::{Candidate, fold_names},
};
use drover_proto::{
    ErrorCode, ids,
    v1::{AttemptId, Kind, NodeContext, Outcome, PermissionClass, Problem, Review, SubmitRequest},
};
use prost::Message;

use super::{Operator, models::Course};
use crate::{
    access::{JobAuthorization, OpenJob, Rights},
    dispatch::Order,
    hub::State,
    registry::View,
    store::NewJob,
};

/// Proof that a job has passed through [`Operator::authorise`].
pub(crate) struct AuthorisedJob {
    job: NewJob,
    nodes: Vec<(String, String)>,
    /// For the audit log.
    account: String,
}

impl Operator {
    /// `verifiers` are the ids of the devices that a change will use. They have been chosen within
    /// the operator's rights.
    pub(crate) fn authorise(
        &self,
        state: &State,
        (request, call): (&SubmitRequest, &Call),
        needs: &[Permission],
        nodes: &[View<'_>],
        verifiers: Vec<String>,
    ) -> Result<AuthorisedJob, Problem> {
        let rights = state.rights(&self.who)?;
        needs
            .iter()
            .try_for_each(|need| require(&rights, need, nodes))?;
        let Course { asks, sandbox } = self.course((request, call), needs, nodes)?;
        let public_only = !self.may_read_private(state, &rights, call, needs, nodes);
        let mut needs = needs.to_vec();
        if !public_only
            && !call.is_change()
            && !needs.contains(&Permission::of(PermissionClass::LookPrivate))
        {
            needs.push(Permission::of(PermissionClass::LookPrivate));
        }
        let (sandboxed, fleet_only) = (
            sandbox.is_some(),
            nodes.iter().all(|node| node.member.record.owner.is_none()),
        );
        // A model's own tabs outlast its person's lease.
        let leases = if sandboxed {
            Default::default()
        } else {
            state.leases_held(nodes, self)
        };
        let mut order = Order {
            id: AttemptId {
                job: request.job.clone(),
                step: 0,
            },
            body: request.body.clone(),
            node_context: secrets::node_context(call, self.name()).map(|node_context| {
                NodeContext {
                    sandbox: sandbox.clone(),
                    ..node_context
                }
            }),
            pace: request.pace.unwrap_or_default(),
            nodes: nodes.len() as u32,
            created_ms: state.now_ms,
            wait_online_ms: request.wait_online_ms,
            ..Order::default()
        };
        let nodes: Vec<_> = nodes
            .iter()
            .map(|node| (node.id().to_owned(), node.name().to_owned()))
            .collect();
        let body_sha256 = ids::sha256(&order.body);
        let mut authorization = JobAuthorization {
            who: self.who.clone(),
            needs,
            public_only,
            revision: if sandboxed {
                revision::needed_in_sandbox(call)
            } else {
                revision::needed(call, public_only)
            },
            leases,
            verifiers,
            sandboxed,
            sandbox,
            fleet_only,
            interactive: access::is_interactive(call),
            digest: digest(body_sha256, &order, &nodes),
            body_sha256: body_sha256.into(),
            ..JobAuthorization::default()
        };
        let consent = request.consent.unwrap_or_default();
        if !consent.dry_run {
            authorization.review = state.review_for(&authorization, nodes.iter().map(|(id, _)| id));
            authorization
                .review
                .iter_mut()
                .for_each(|review| review.requested = consent.approve || !call.is_change());
            // A model cannot be the first of the two people whom a policy wants, whatever it may do
            // unasked.
            if asks || (self.who.model.is_some() && authorization.review.is_some()) {
                let review = authorization
                    .review
                    .take()
                    .unwrap_or_else(|| state.review_by(&authorization, Vec::new()));
                let signed_in_tabs = call.operation.kind == Kind::Device && !sandboxed;
                authorization.review = Some(Review {
                    proposed: true,
                    requested: false,
                    signed_in_tabs,
                    ..review
                });
            }
            order.paused = authorization.review.is_some() && !call.is_change();
        }
        let account = account(call, &authorization, consent.dry_run);
        let (operator, selector) = (self.name().to_owned(), request.selector.clone());
        Ok(AuthorisedJob {
            job: NewJob {
                order,
                operator,
                selector,
                summary: call.summary(),
                authorization,
                undoes: Vec::new(),
            },
            nodes,
            account,
        })
    }
}

/// A job is refused whole: to leave out the nodes that are not allowed would look like success.
fn require(rights: &Rights<'_>, need: &Permission, nodes: &[View<'_>]) -> Result<(), Problem> {
    let barred: Vec<&View<'_>> = nodes
        .iter()
        .filter(|node| !rights.allows(&node.member.record, need))
        .collect();
    let Some(first) = barred.first() else {
        return Ok(());
    };
    let advice = match rights
        .users_for(&first.member.record, need.class())
        .join(" or --user ")
    {
        users if !users.is_empty() => format!("add --user {users}"),
        _ if barred.len() < nodes.len() => {
            "leave those out of the selector, or ask an admin".to_owned()
        }
        _ => "`drover whoami` shows your roles".to_owned(),
    };
    let (what, names) = (
        need.describe(),
        fold_names(barred.iter().map(|node| node.name())),
    );
    let why = format!(
        "your roles do not allow `{what}` on {names:.400}, so nothing was started; {advice}"
    );
    Err(Problem::new(ErrorCode::NotAllowed, why))
}

fn digest(body_sha256: [u8; 32], order: &Order, nodes: &[(String, String)]) -> String {
    let ids: String = nodes.iter().map(|(id, _)| id.as_str()).collect();
    let parts = [
        body_sha256,
        ids::sha256(&order.pace.encode_to_vec()),
        ids::sha256(ids.as_bytes()),
    ];
    HEXLOWER.encode(&ids::sha256(parts.as_flattened()))
}

fn account(call: &Call, authorization: &JobAuthorization, dry_run: bool) -> String {
    let needs: Vec<String> = authorization
        .needs
        .iter()
        .map(Permission::describe)
        .collect();
    let preview = if dry_run { "dry run; " } else { "" };
    format!(
        "{} ({preview}{}; digest {:.16})",
        call.account(),
        needs.join(", "),
        authorization.digest
    )
}

impl AuthorisedJob {
    pub(crate) fn authorization(&self) -> &JobAuthorization {
        &self.job.authorization
    }

    /// Gives the job up for dispatch. Its audit entry is stored in the same transaction as itself.
    pub(crate) fn audit(self, state: &mut State) -> (NewJob, Vec<(String, String)>) {
        let Self {
            mut job,
            nodes,
            account,
        } = self;
        // The audit log can never be altered, and the summary goes to webhooks.
        let account = state.mask_summary(&account);
        job.summary = state.mask_summary(&job.summary);
        let open = OpenJob {
            authorization: job.authorization.clone(),
            operator: job.operator.clone(),
            summary: job.summary.clone(),
            nodes: nodes
                .iter()
                .map(|(id, name)| (id.clone(), (name.clone(), Outcome::Waiting)))
                .collect(),
            announcing: false,
            is_damaged: false,
        };
        state.open_jobs.insert(job.order.id.job.clone(), open);
        state.audit(&job.operator, "job", &job.order.id.job, account);
        if let Some(review) = job
            .authorization
            .open_review()
            .filter(|review| review.requested)
        {
            let detail = format!("under {}", review.policies.join(", "));
            state.audit(&job.operator, "request_approval", &job.order.id.job, detail);
        }
        (job, nodes)
    }
}
