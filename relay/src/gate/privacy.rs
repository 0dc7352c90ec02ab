//! Decides whether a job may show what only some of a node's users may read.

use drover_ops::{access, access::Permission, operations::Call};
use drover_proto::v1::PermissionClass;

use super::Operator;
use crate::{access::Rights, hub::State, registry::View};

impl Operator {
    /// Whether the job may read private things. `needs` are those that its call names.
    ///
    /// A look that does not ask for the class `look-private` gets it all the same if that costs
    /// neither a refusal nor a wait, since only the node knows whether a file is private.
    pub(super) fn may_read_private(
        &self,
        state: &State,
        rights: &Rights<'_>,
        call: &Call,
        needs: &[Permission],
        nodes: &[View<'_>],
    ) -> bool {
        let need = Permission::of(PermissionClass::LookPrivate);
        if needs.contains(&need) {
            return true;
        }
        let model = self.who.model.as_ref();
        if model.is_some_and(|model| model.denies(PermissionClass::LookPrivate)) {
            return false;
        }
        let runs_unasked =
            |class: PermissionClass| model.is_none_or(|model| model.runs_unasked(class));
        let records = nodes.iter().map(|node| &node.member.record);
        if state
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
