//! Decides whether a job may show what only some of a node's users may read.

use drover_ops::{access, access::Permission};
use drover_proto::v1::PermissionClass;

use super::Core;
use crate::{access::Rights, fleet::NodeView, submission::Submission};

impl Core {
    /// Whether the job may read private things.
    ///
    /// A look that does not ask for the class `look-private` gets it all the same if that costs
    /// neither a refusal nor a wait, since only the node knows whether a file is private.
    pub(super) fn may_read_private(
        &self,
        submission: &Submission<'_>,
        rights: &Rights<'_>,
        nodes: &[NodeView<'_>],
    ) -> bool {
        let Submission {
            by, call, needs, ..
        } = *submission;
        let need = Permission::of(PermissionClass::LookPrivate);
        if needs.contains(&need) {
            return true;
        }
        let model = by.principal().model.as_ref();
        if model.is_some_and(|model| model.denies(PermissionClass::LookPrivate)) {
            return false;
        }
        let runs_unasked =
            |class: PermissionClass| model.is_none_or(|model| model.runs_unasked(class));
        let records = nodes.iter().map(|node| &node.member.record);
        if self
            .access
            .policies_on(records.clone(), std::slice::from_ref(&need))
            .next()
            .is_some()
        {
            return false;
        }
        if call.is_change() {
            // Whoever may change a node can make it show anything. But a model sees a preview
            // before anybody agrees.
            return runs_unasked(PermissionClass::Change)
                || runs_unasked(PermissionClass::LookPrivate);
        }
        access::could_show_private(call)
            && runs_unasked(PermissionClass::LookPrivate)
            && records.clone().all(|record| rights.allows(record, &need))
    }
}
