//! What admins, and time, do to the fleet.

use std::collections::BTreeMap;

use drover_proto::{
    ErrorCode, names,
    v1::{Node, Problem, relay_frame::Frame},
};

use super::State;
use crate::registry::{self, Member};

impl State {
    /// A node as listings give it.
    pub(crate) fn describe_node(&self, member: &Member) -> Node {
        let mut node = self.view(member).describe(self.now_ms);
        if let Some(old) = self.registry.predecessor(&member.record) {
            node.notes.push(Problem::new(
                ErrorCode::NameTaken,
                names::explain_suffix(&node.name, &old.name),
            ));
        }
        node
    }

    /// Changes every one of the nodes, or none.
    pub(crate) fn label(
        &mut self,
        actor: &str,
        ids: &[String],
        set: &BTreeMap<String, String>,
        remove: &[String],
    ) -> Result<(), Problem> {
        let relabelled = |id: &String| {
            let mut labels = self
                .registry
                .get(id)
                .map(|member| member.record.admin_labels.clone())
                .unwrap_or_default();
            labels.retain(|key, _| {
                !remove
                    .iter()
                    .any(|removed| removed.eq_ignore_ascii_case(key))
            });
            labels.extend(set.clone());
            names::check_labels(labels)
        };
        for (id, labels) in ids
            .iter()
            .zip(ids.iter().map(relabelled).collect::<Result<Vec<_>, _>>()?)
        {
            self.audit(actor, "label", id, format!("{labels:?}"));
            self.registry
                .get_mut(id)
                .into_iter()
                .for_each(|member| member.record.admin_labels = labels.clone());
            self.save_node(id);
        }
        self.guard.is_due = true;
        Ok(())
    }

    pub(crate) fn rename(&mut self, actor: &str, id: &str, name: &str) -> Result<(), Problem> {
        let old = self.registry.rename(id, name)?;
        self.audit(actor, "rename", id, format!("{old} to {name}"));
        self.save_node(id);
        self.send(id, Frame::Renamed(name.to_owned()));
        Ok(())
    }

    pub(crate) fn revoke(&mut self, actor: &str, id: &str) {
        let Some(member) = self.registry.revoke(id) else {
            return;
        };
        self.audit(actor, "revoke", id, member.record.name.clone());
        self.batch
            .writes
            .nodes
            .insert(id.to_owned(), Some(member.record));
        self.dispatcher.removed(id);
        self.drop_grants(actor, |grant| super::shares::shares(grant, id));
        // The node only links again, and then hears for certain, from what has been stored.
        member
            .link
            .into_iter()
            .for_each(|link| link.close(registry::revoked().into_status(tonic::Code::Aborted)));
    }

    /// Forgets ephemeral nodes that have stayed away. Time in which the relay was down does not
    /// count.
    pub(crate) fn forget_departed(&mut self) {
        let departed = self.registry.members().filter(|member| {
            let away_ms = self
                .now_ms
                .saturating_sub(member.record.last_seen_ms.max(self.started_ms));
            member.link.is_none() && (1..=away_ms).contains(&member.record.ephemeral_ms)
        });
        for id in departed
            .map(|member| member.record.id.clone())
            .collect::<Vec<_>>()
        {
            let name = self
                .registry
                .forget(&id)
                .map(|member| member.record.name)
                .unwrap_or_default();
            self.audit("relay", "forget", &id, name);
            self.dispatcher.removed(&id);
            self.batch.writes.nodes.insert(id, None);
        }
    }
}
