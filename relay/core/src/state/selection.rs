//! Which nodes a command is for, and which of them is free.

use drover_ops::access::Permission;
use drover_proto::{
    ErrorCode, ids,
    ids::NodeId,
    v1::{Kind, NodeState, Problem},
};

use super::Core;
use crate::{
    fleet::{Member, NodeView},
    selection::{Selected, Selection},
};

impl Core {
    pub(super) fn view<'a>(&self, member: &'a Member) -> NodeView<'a> {
        let state = match &member.link {
            None => NodeState::Offline,
            Some(link) if link.condition.away.is_some() => NodeState::Offline,
            Some(link) if link.condition.paused => NodeState::Paused,
            Some(_) if member.lease(self.now_ms).is_some() => NodeState::Busy,
            Some(_) if self.dispatcher.load_if_free(&member.record.id).is_none() => NodeState::Busy,
            Some(_) => NodeState::Ready,
        };
        NodeView {
            member,
            state,
            earlier: None,
        }
    }

    /// The matches that the operator sees, sorted by name, and warnings.
    pub(super) fn select<'a>(&'a self, selection: &'a Selection) -> Result<Selected<'a>, Problem> {
        let rights = self.rights(&selection.principal)?;
        selection.matches(
            &rights,
            self.registry.members().map(|member| self.view(member)),
        )
    }

    /// The ids of the matches, and warnings.
    pub(super) fn select_ids(
        &self,
        selection: &Selection,
    ) -> Result<(Vec<NodeId>, Vec<String>), Problem> {
        let (nodes, warnings) = self.select(selection)?;
        Ok((
            nodes.iter().map(|node| node.node_id().clone()).collect(),
            warnings,
        ))
    }

    /// Those of the matches on which the operator has all of these rights; never none.
    pub(super) fn select_allowed<'a>(
        &'a self,
        selection: &'a Selection,
        needs: &[Permission],
    ) -> Result<Selected<'a>, Problem> {
        let (mut matches, warnings) = self.select(selection)?;
        let rights = self.rights(&selection.principal)?;
        matches.retain(|view| rights.allows_all(&view.member.record, needs));
        if matches.is_empty() {
            let needs = needs
                .iter()
                .map(Permission::describe)
                .collect::<Vec<_>>()
                .join(", ");
            let why = format!(
                "your roles allow `{needs}` on none of the matches; `drover whoami` shows them"
            );
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        Ok((matches, warnings))
    }

    /// One of the least busy among the ready matches that could do the work.
    pub(super) fn pick_ready<'a>(
        &self,
        matches: &[NodeView<'a>],
        kind: Kind,
        mutates: bool,
    ) -> Option<NodeView<'a>> {
        let able = |view: &&NodeView<'a>| {
            let record = &view.member.record;
            view.state == NodeState::Ready
                && record.kind == kind
                && !(mutates && record.facts.read_only)
        };
        let start = usize::from_ne_bytes(ids::random()) % matches.len().max(1);
        let rotated = matches[start..].iter().chain(&matches[..start]);
        rotated
            .filter(able)
            .min_by_key(|view| self.dispatcher.load_if_free(view.node_id()))
            .copied()
    }
}
