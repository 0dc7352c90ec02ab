//! The one place where jobs are authorised and audited.

use std::collections::BTreeMap;

use data_encoding::HEXLOWER;
use drover_ops::{
    access,
    access::Permission,
    operations::{Call, Operation, browser::secrets},
    revision,
    selector::{Candidate, fold_names},
};
use drover_proto::{
    ErrorCode, ids,
    ids::{JobId, NodeId},
    v1::{Kind, NodeContext, Outcome, PermissionClass, Problem, Review, Sandbox},
};
use prost::Message;

use super::{
    Core,
    models::{ModelDecision, decide_for_model},
};
use crate::{
    access::{JobAuthorization, OpenJob, Rights},
    dispatch::{StepId, StepSpec},
    fleet::NodeView,
    masking::mask_summary,
    stored::NewJob,
    submission::Submission,
};

/// Proof that a job has passed through [`Core::authorise`]. Nothing else can be dispatched.
pub(super) struct AuthorisedJob {
    job: NewJob,
    /// The id and the name of each node.
    nodes: Vec<(NodeId, String)>,
    operation: &'static Operation,
    audit_detail: String,
}

impl Core {
    /// `verifiers` are the ids of the devices that a change will use. They have been chosen within
    /// the operator's rights.
    pub(super) fn authorise(
        &self,
        id: &JobId,
        submission: &Submission<'_>,
        nodes: &[NodeView<'_>],
        verifiers: Vec<String>,
    ) -> Result<AuthorisedJob, Problem> {
        let Submission {
            by, request, call, ..
        } = *submission;
        let rights = self.rights(by.principal())?;
        for need in submission.needs {
            require(&rights, need, nodes)?;
        }
        let ModelDecision { asks, sandbox } = decide_for_model(submission, nodes)?;
        let public_only = !self.may_read_private(submission, &rights, nodes);

        let mut spec = StepSpec {
            body: request.body.clone(),
            node_context: secrets::node_context(call, by.name()).map(|context| NodeContext {
                sandbox: sandbox.clone(),
                ..context
            }),
            pace: request.pace.unwrap_or_default(),
            nodes: nodes.len() as u32,
            created_ms: self.now_ms,
            wait_online_ms: request.wait_online_ms,
            ..StepSpec::new(StepId::whole_job(id))
        };
        let sealed_body = self.seal_body(id, call, &spec.body)?;
        // A hash of the true body would let its reader test guesses at a password.
        let stored_body = sealed_body.as_ref().map_or(&spec.body, |it| &it.stand_in);
        let body_sha256 = ids::sha256(stored_body);
        let mut authorization = JobAuthorization {
            verifiers,
            digest: digest(body_sha256, &spec, nodes),
            body_sha256: body_sha256.into(),
            ..self.authorization_for(submission, nodes, sandbox, public_only)
        };
        let dry_run = request.consent.is_some_and(|consent| consent.dry_run);
        if !dry_run {
            authorization.review = self.first_review(submission, &authorization, nodes, asks);
            spec.paused = authorization.review.is_some() && !call.is_change();
        }
        tracing::debug!(job = %id, nodes = nodes.len(), awaits_review = authorization.review.is_some(), "authorised");
        Ok(AuthorisedJob {
            operation: call.operation,
            audit_detail: audit_detail(call, &authorization, dry_run),
            nodes: nodes
                .iter()
                .map(|node| (node.node_id().clone(), node.name().to_owned()))
                .collect(),
            job: NewJob {
                spec,
                operator: by.name().to_owned(),
                selector: request.selector.clone(),
                summary: call.summary(),
                authorization,
                undoes: Vec::new(),
                sealed_body,
            },
        })
    }

    /// Says whose the job is, what it needs, and what it is held to.
    fn authorization_for(
        &self,
        submission: &Submission<'_>,
        nodes: &[NodeView<'_>],
        sandbox: Option<Sandbox>,
        public_only: bool,
    ) -> JobAuthorization {
        let Submission { by, call, .. } = *submission;
        let mut needs = submission.needs.to_vec();
        let look_private = Permission::of(PermissionClass::LookPrivate);
        if !public_only && !call.is_change() && !needs.contains(&look_private) {
            needs.push(look_private);
        }
        let sandboxed = sandbox.is_some();
        let revision = if sandboxed {
            revision::needed_in_sandbox(call)
        } else {
            revision::needed(call, public_only)
        };
        // A model's own tabs outlast its person's lease.
        let leases = if sandboxed {
            BTreeMap::new()
        } else {
            self.leases_held(nodes, by)
        };
        JobAuthorization {
            principal: by.principal().clone(),
            needs,
            public_only,
            revision,
            leases,
            sandboxed,
            sandbox,
            fleet_only: nodes.iter().all(|node| node.member.record.owner.is_none()),
            interactive: access::is_interactive(call),
            ..JobAuthorization::default()
        }
    }

    /// The review that a new job must wait for. `asks` says that a model may not do this unasked.
    fn first_review(
        &self,
        submission: &Submission<'_>,
        authorization: &JobAuthorization,
        nodes: &[NodeView<'_>],
        asks: bool,
    ) -> Option<Review> {
        let Submission {
            by, request, call, ..
        } = *submission;
        let by_policy = self.review_for(authorization, nodes.iter().map(NodeView::node_id));
        // A model cannot be the first of the two people whom a policy wants, whatever it may do
        // unasked.
        if asks || by.principal().model.is_some() && by_policy.is_some() {
            return Some(Review {
                proposed: true,
                requested: false,
                signed_in_tabs: call.operation.kind == Kind::Device && !authorization.sandboxed,
                ..by_policy.unwrap_or_else(|| self.review_by(authorization, Vec::new()))
            });
        }
        let has_agreed = request.consent.is_some_and(|consent| consent.approve);
        by_policy.map(|review| Review {
            requested: has_agreed || !call.is_change(),
            ..review
        })
    }

    /// Opens the job, and gives it up for dispatch. Its audit entry is stored in the same
    /// transaction as itself.
    pub(super) fn open_job_record(
        &mut self,
        authorised: AuthorisedJob,
    ) -> (NewJob, Vec<(NodeId, String)>) {
        let AuthorisedJob {
            mut job,
            nodes,
            operation,
            audit_detail,
        } = authorised;
        // The audit log can never be altered, and the summary goes to webhooks.
        let masker = self.job_masker();
        let audit_detail = mask_summary(&masker, &audit_detail);
        job.summary = mask_summary(&masker, &job.summary);
        let open = OpenJob {
            authorization: job.authorization.clone(),
            operator: job.operator.clone(),
            operation: Some(operation),
            summary: job.summary.clone(),
            nodes: nodes
                .iter()
                .map(|(id, name)| (id.clone(), (name.clone(), Outcome::Waiting)))
                .collect(),
            announcing: false,
            is_damaged: false,
            sealed_body: None,
        };
        let id = &job.spec.id.job;
        self.open_jobs.insert(id.clone(), open);
        self.audit(&job.operator, "job", id, audit_detail);
        if let Some(review) = job.authorization.open_review()
            && review.requested
        {
            let detail = format!("under {}", review.policies.join(", "));
            self.audit(&job.operator, "request_approval", id, detail);
        }
        (job, nodes)
    }
}

/// A job is refused whole: to leave out the nodes that are not allowed would look like success.
fn require(rights: &Rights<'_>, need: &Permission, nodes: &[NodeView<'_>]) -> Result<(), Problem> {
    let barred: Vec<&NodeView<'_>> = nodes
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
    let what = need.describe();
    let names = fold_names(barred.iter().map(|node| node.name()));
    let why = format!(
        "your roles do not allow `{what}` on {names:.400}, so nothing was started; {advice}"
    );
    Err(Problem::new(ErrorCode::NotAllowed, why))
}

fn digest(body_sha256: [u8; 32], spec: &StepSpec, nodes: &[NodeView<'_>]) -> String {
    let ids: String = nodes.iter().map(Candidate::id).collect();
    let parts = [
        body_sha256,
        ids::sha256(&spec.pace.encode_to_vec()),
        ids::sha256(ids.as_bytes()),
    ];
    HEXLOWER.encode(&ids::sha256(parts.as_flattened()))
}

fn audit_detail(call: &Call, authorization: &JobAuthorization, dry_run: bool) -> String {
    let needs: Vec<String> = authorization
        .needs
        .iter()
        .map(Permission::describe)
        .collect();
    let preview = if dry_run { "dry run; " } else { "" };
    format!(
        "{} ({preview}{}; digest {:.16})",
        call.audit_summary(),
        needs.join(", "),
        authorization.digest
    )
}

impl AuthorisedJob {
    pub fn authorization(&self) -> &JobAuthorization {
        &self.job.authorization
    }
}
