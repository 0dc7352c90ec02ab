//! Typed changes on this node: preview, precondition, apply, check, undo.
//!
//! A step becomes goals: states that something is to be in. Looking at a goal gives a plan, which
//! is both its preview and the means to act. Before it acts, a plan writes the goal that takes it
//! back into the change's record, so that any later process can undo it.
//!
//! The modules are layers, and each uses only those before it:
//!
//! 1. [`record`] has what is stored: records, inverses and baselines.
//! 2. [`inspect`] reads and shows the node's state.
//! 3. [`context`] has the traits `Goal` and `StepExecutor`, and what they are given.
//! 4. [`drift`] compares the node with its baselines.
//! 5. [`steps`] has one module for each kind of step.
//! 6. [`flow`] previews, applies, undoes and resumes.

mod context;
mod drift;
mod flow;
mod inspect;
mod record;
mod steps;

use context::Request;
pub(crate) use context::guard_service::ARGUMENT as GUARD_ARGUMENT;
pub(crate) use drift::report as report_drift;
use drover_ops::change::Change;
use drover_proto::v1::{Intent, NodeContext, Problem, Report};
pub(crate) use flow::resume::{resume, run_guard};
pub(crate) use record::{backups::list as list_backups, last_phase};

use crate::task::{Task, report_untouched};

/// Returns `None` if the change has no outcome yet, and is to be resumed from its record.
pub(crate) fn serve(task: &mut Task, change: Change) -> Option<Report> {
    let node_context = task.spec.node_context.clone().unwrap_or_default();
    task.masks.learn(&node_context.secrets);
    try_serve(task, change, &node_context).unwrap_or_else(|problem| Some(report_untouched(problem)))
}

/// An error means that nothing was touched.
fn try_serve(
    task: &Task,
    change: Change,
    node_context: &NodeContext,
) -> Result<Option<Report>, Problem> {
    change.validate()?;
    let request = Request::new(task, change, node_context)?;
    match node_context.intent() {
        Intent::Preview => flow::preview::report(&request).map(Some),
        Intent::Apply => flow::apply::apply(&request),
        Intent::Undo => flow::undo::undo_job(task).map(Some),
    }
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    };

    use drover_proto::ErrorCode;
    use serde_json::json;

    use super::*;
    use crate::{command::state::Shared, masks::Masks, wire::Spec};

    #[test]
    fn a_text_that_cannot_be_filled_in_is_not_previewed_as_empty() {
        let root = tempfile::tempdir().unwrap();
        fs::set_permissions(root.path(), fs::Permissions::from_mode(0o700)).unwrap();
        let mut spec = Spec::default();
        spec.settings.dir = root.path().join("home/server").into_os_string().into_vec();
        let mut task = Task::new(spec, Masks::default(), Box::new(Shared::default()));

        // The folder is private, so the step is previewed from its arguments alone.
        let path = root.path().join("file");
        let step = json!({"step": "write", "path": path, "content": "{{label:site}}"});
        let change = serde_json::from_value(json!({"steps": [step]})).unwrap();
        let report = serve(&mut task, change).unwrap();
        assert_eq!(report.error.unwrap().code(), ErrorCode::NoSuchLabel);
    }
}
