//! Which of a model's jobs are refused, which wait for a person, and which tabs they get.

use data_encoding::HEXLOWER;
use drover_ops::{access, access::Permission, operations::browser::sandbox};
use drover_proto::{
    ErrorCode, ids,
    v1::{Kind, ModelLimits, PermissionClass, Problem, Sandbox},
};

use crate::{fleet::NodeView, operator::Operator, submission::Submission};

/// How a model's job is to go.
#[derive(Default)]
pub(super) struct ModelDecision {
    /// The job must wait for a person.
    pub asks: bool,
    pub sandbox: Option<Sandbox>,
}

pub(super) fn decide_for_model(
    submission: &Submission<'_>,
    nodes: &[NodeView<'_>],
) -> Result<ModelDecision, Problem> {
    let Submission {
        by,
        request,
        call,
        needs,
        ..
    } = *submission;
    let Some(model) = &by.principal().model else {
        return Ok(ModelDecision::default());
    };
    check_limits(model, submission, nodes.len())?;
    let is_browsing = call.operation.kind == Kind::Device;
    let in_own_tabs = is_browsing
        && !request.signed_in_tabs
        && sandbox::targets_own_tabs(call)
        && nodes.iter().all(|node| !node.member.record.is_kelpie_app());
    // Only its own tabs can be held to origins.
    let fence = by.exposure.fence(model, call);
    let is_held = in_own_tabs && sandbox::stays_in_own_tabs(call);
    let is_fenced = !fence.origins.is_empty();
    let is_free = |class: PermissionClass| {
        if is_browsing {
            model.browses_unasked(class, is_held, is_fenced)
        } else {
            model.runs_unasked(class)
        }
    };
    let leaves_fence =
        fence.new_origin.is_some() || is_fenced && call.params.contains_key("verify_url");
    let sandbox = in_own_tabs.then(|| Sandbox {
        partition: partition(by, model, &fence.origins),
        origins: fence.origins,
    });
    Ok(ModelDecision {
        asks: leaves_fence || !needs.iter().map(Permission::class).all(is_free),
        sandbox,
    })
}

fn check_limits(
    model: &ModelLimits,
    submission: &Submission<'_>,
    nodes: usize,
) -> Result<(), Problem> {
    let mut classes = submission.needs.iter().map(Permission::class);
    let why = if access::is_interactive(submission.call) {
        "a model cannot be joined to a job".to_owned()
    } else if let Some(denied) = classes.find(|class| model.denies(*class)) {
        format!(
            "this model may not use the class `{}`; tell the operator",
            denied.name()
        )
    } else if model.max_nodes > 0 && nodes > model.max_nodes as usize {
        format!(
            "this model may reach {} nodes in one call, and {nodes} match; narrow the selector",
            model.max_nodes
        )
    } else {
        return Ok(());
    };
    Err(Problem::new(ErrorCode::NotAllowed, why))
}

/// No person can name a partition so. A device fixes its origins when it makes one, so each list
/// has its own.
fn partition(by: &Operator, model: &ModelLimits, origins: &[String]) -> String {
    let key = format!("{} {} {origins:?}", by.sign_in(), model.session);
    format!(
        "ephemeral-{}",
        HEXLOWER.encode(&ids::sha256(key.as_bytes())[..8])
    )
}
