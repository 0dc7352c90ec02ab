//! What admins, and time, do to the fleet.

use std::collections::BTreeMap;

use drover_proto::{
    ErrorCode,
    ids::NodeId,
    names,
    v1::{NodeList, Problem, relay_frame::Frame},
};

use super::{Core, shares::is_share_of};
use crate::{
    effects::CloseReason,
    fleet::{Member, NodeRecord},
    operator::Operator,
    principal::Principal,
    selection::Selection,
};

impl Core {
    pub fn record(&self, id: &str) -> Option<&NodeRecord> {
        self.registry.get(id).map(|member| &member.record)
    }

    /// The node's name, or its id if it has left the fleet.
    pub(super) fn name_of(&self, node: &NodeId) -> String {
        self.record(node)
            .map_or_else(|| node.to_string(), |record| record.name.clone())
    }

    /// Describes a few nodes that a command has dealt with. Listings use a snapshot.
    pub fn describe_nodes(&self, ids: &[NodeId], warnings: Vec<String>) -> NodeList {
        let nodes = ids
            .iter()
            .filter_map(|id| self.registry.get(id))
            .map(|member| {
                self.view(member)
                    .describe(self.now_ms, self.registry.predecessor(&member.record))
            })
            .collect();
        NodeList { nodes, warnings }
    }

    pub(super) fn save_node(&mut self, id: &NodeId) {
        if let Some(member) = self.registry.get(id) {
            self.effects
                .writes
                .nodes
                .insert(id.clone(), Some(member.record.clone()));
        }
    }

    pub(super) fn label_nodes(
        &mut self,
        by: &Operator,
        selection: &Selection,
        set: &BTreeMap<String, String>,
        remove: &[String],
    ) -> Result<NodeList, Problem> {
        let (ids, warnings) = self.select_ids(selection)?;
        // Every node's new labels are checked before any node is changed.
        let mut relabelled = Vec::new();
        for record in ids.iter().filter_map(|id| self.record(id)) {
            let mut labels = record.admin_labels.clone();
            labels.retain(|key, _| {
                !remove
                    .iter()
                    .any(|removed| removed.eq_ignore_ascii_case(key))
            });
            labels.extend(set.clone());
            relabelled.push((record.id.clone(), names::check_labels(labels)?));
        }
        for (id, labels) in relabelled {
            self.audit(by.name(), "label", &id, format!("{labels:?}"));
            if let Some(member) = self.registry.get_mut(&id) {
                member.record.admin_labels = labels;
            }
            self.save_node(&id);
        }
        self.enforcement.is_due = true;
        Ok(self.describe_nodes(&ids, warnings))
    }

    pub(super) fn rename_node(
        &mut self,
        by: &Operator,
        node: &str,
        name: &str,
    ) -> Result<NodeList, Problem> {
        let Some(id) = self.registry.find(node) else {
            let why = format!("no node has the name or id `{node:.80}`; `drover nodes` lists them");
            return Err(Problem::new(ErrorCode::NoMatch, why));
        };
        let old = self.registry.rename(&id, name)?;
        self.audit(by.name(), "rename", &id, format!("{old} to {name}"));
        self.save_node(&id);
        self.send(&id, Frame::Renamed(name.to_owned()));
        Ok(self.describe_nodes(&[id], Vec::new()))
    }

    pub(super) fn revoke_nodes(
        &mut self,
        by: &Operator,
        selection: &Selection,
    ) -> Result<NodeList, Problem> {
        let (ids, warnings) = self.select_ids(selection)?;
        let is_own = |id: &NodeId| {
            let owner = self.record(id).and_then(|record| record.owner.as_ref());
            owner.is_some_and(|owner| Principal::person(&owner.id) == *by.principal())
        };
        if !by.is_admin() && !ids.iter().all(is_own) {
            let why = "only an admin may revoke a node, unless it links by your own sign-in";
            return Err(Problem::new(ErrorCode::NotAllowed, why));
        }
        let revoked = self.describe_nodes(&ids, warnings);
        for id in &ids {
            self.revoke(by.name(), id);
        }
        Ok(revoked)
    }

    pub(super) fn revoke(&mut self, actor: &str, id: &NodeId) {
        let Some(member) = self.registry.revoke(id) else {
            return;
        };
        let link = member.link_id();
        self.audit(actor, "revoke", id, member.record.name.clone());
        self.effects
            .writes
            .nodes
            .insert(id.clone(), Some(member.record));
        self.dispatcher.removed(id);
        self.drop_grants(actor, |grant| is_share_of(grant, id));
        if let Some(link) = link {
            self.close_link(link, CloseReason::Revoked);
        }
    }

    /// Forgets ephemeral nodes that have stayed away. Time in which the relay was down does not
    /// count.
    pub(super) fn forget_departed(&mut self) {
        let has_departed = |member: &&Member| {
            let away_ms = self
                .now_ms
                .saturating_sub(member.record.last_seen_ms.max(self.started_ms));
            member.link.is_none() && (1..=away_ms).contains(&member.record.ephemeral_ms)
        };
        let departed: Vec<NodeId> = self
            .registry
            .members()
            .filter(has_departed)
            .map(|member| member.record.id.clone())
            .collect();
        for id in departed {
            let name = self.name_of(&id);
            self.registry.forget(&id);
            self.audit("relay", "forget", &id, name);
            self.dispatcher.removed(&id);
            self.effects.writes.nodes.insert(id, None);
        }
    }
}
