//! What a model may call, and which of its jobs wait for a person.

use data_encoding::HEXLOWER;
use drover_ops::{
    access,
    access::Permission,
    operations::{Call, browser::sandbox},
};
use drover_proto::{
    ErrorCode, ids,
    v1::{Kind, ModelLimits, PermissionClass, Problem, Sandbox, SubmitRequest},
};

use super::Operator;
use crate::registry::View;

/// Nothing that approves, manages or reveals is among them.
const CALLS: [&str; 9] = [
    "WhoAmI",
    "Describe",
    "ListNodes",
    "MatchNodes",
    "Submit",
    "Watch",
    "Cancel",
    "ListJobs",
    "Release",
];

/// How a model's job is to go.
#[derive(Default)]
pub(super) struct Course {
    pub asks: bool,
    pub sandbox: Option<Sandbox>,
}

pub(super) fn check_call(path: &str) -> Result<(), Problem> {
    match path.strip_prefix("/drover.v1.Operator/") {
        Some(method) if CALLS.contains(&method) => Ok(()),
        _ => Err(Problem::new(
            ErrorCode::NotAllowed,
            "a model's credential cannot do this; ask a person to",
        )),
    }
}

impl Operator {
    pub(super) fn course(
        &self,
        (request, call): (&SubmitRequest, &Call),
        needs: &[Permission],
        nodes: &[View<'_>],
    ) -> Result<Course, Problem> {
        let Some(model) = &self.who.model else {
            return Ok(Course::default());
        };
        let refuse = |why: String| Err(Problem::new(ErrorCode::NotAllowed, why));
        if access::is_interactive(call) {
            return refuse("a model cannot be joined to a job".to_owned());
        }
        if let Some(denied) = needs
            .iter()
            .map(Permission::class)
            .find(|class| model.denies(*class))
        {
            return refuse(format!(
                "this model may not use the class `{}`; tell the operator",
                denied.name()
            ));
        }
        if model.max_nodes > 0 && nodes.len() > model.max_nodes as usize {
            return refuse(format!(
                "this model may reach {} nodes in one call, and {} match; narrow the selector",
                model.max_nodes,
                nodes.len()
            ));
        }
        let is_browsing = call.operation.kind == Kind::Device;
        let is_own = is_browsing
            && !request.signed_in_tabs
            && sandbox::receives(call)
            && nodes.iter().all(|node| !node.member.record.is_kelpie_app());
        // Only its own tabs can be held to origins.
        let fence = self.exposure.fence(model, call);
        let (is_held, is_fenced) = (is_own && sandbox::holds(call), !fence.origins.is_empty());
        let is_free = |class: PermissionClass| {
            if is_browsing {
                model.browses_unasked(class, is_held, is_fenced)
            } else {
                model.runs_unasked(class)
            }
        };
        let leaves_fence =
            fence.new_origin.is_some() || is_fenced && call.params.contains_key("verify_url");
        let sandbox = is_own.then(|| Sandbox {
            partition: self.partition(model, &fence.origins),
            origins: fence.origins,
        });
        Ok(Course {
            asks: leaves_fence || !needs.iter().map(Permission::class).all(is_free),
            sandbox,
        })
    }

    /// No person can name a partition so. A device fixes its origins when it makes one, so each
    /// list has its own.
    fn partition(&self, model: &ModelLimits, origins: &[String]) -> String {
        let whose = format!("{} {} {origins:?}", self.caller.sign_in, model.session);
        format!(
            "ephemeral-{}",
            HEXLOWER.encode(&ids::sha256(whose.as_bytes())[..8])
        )
    }
}
