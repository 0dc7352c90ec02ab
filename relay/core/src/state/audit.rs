//! Entries for the audit log.

use drover_ops::selector::{Candidate, fold_names};
use drover_proto::{
    audit::CUT_ACTION,
    ids::{Id, JobId, NodeId},
    v1::{AuditEntry, CutAuditRequest, Kind, Problem},
};

use super::Core;
use crate::{
    access::OpenJob,
    operator::{CallSubject, Operator},
    selection::Selection,
};

/// A new mark costs every node a write, and the loss of these gives nobody back a right.
const ROUTINE_ACTIONS: &[&str] = &[
    "job",
    "job_end",
    "lan_job",
    "lan_job_end",
    "attach",
    "detach",
    "recording",
    "lease",
    "release",
    "conversation",
    "memory",
    "enrol",
    "sign_in",
    "refused",
    "refuse_sign_in",
    "refuse_clone",
];

impl Core {
    /// If the subject is a node or an open job, the entry also names those nodes.
    pub(super) fn audit(
        &mut self,
        actor: &str,
        action: &'static str,
        subject: &str,
        detail: String,
    ) {
        let node = self
            .registry
            .last_record(subject)
            .map(|node| node.name.clone());
        let nodes = node
            .or_else(|| self.open_jobs.get(subject).map(OpenJob::names))
            .unwrap_or_default();
        self.audit_on(actor, action, subject, nodes, detail);
    }

    pub(super) fn audit_on(
        &mut self,
        actor: &str,
        action: &'static str,
        subject: &str,
        nodes: String,
        detail: String,
    ) {
        if !ROUTINE_ACTIONS.contains(&action) {
            self.decisions += 1;
        }
        self.effects.writes.audit.push(AuditEntry {
            at_unix_ms: self.now_ms,
            actor: actor.to_owned(),
            action: action.to_owned(),
            subject: subject.to_owned(),
            nodes,
            detail,
            ..AuditEntry::default()
        });
    }

    /// Audits an operator's joining a stream on a node, and returns the name of that node.
    pub(super) fn audit_attach(&mut self, actor: &str, job: &JobId, node: &NodeId) -> String {
        let name = self.name_of(node);
        self.audit(actor, "attach", job, format!("on {name}"));
        name
    }

    pub(super) fn record_refusal(&mut self, of: &Operator, detail: String) {
        match of.subject() {
            Some(CallSubject::Job(job)) if Id::Job.fits(job) => {
                self.audit(of.name(), "refused", job, detail)
            }
            Some(CallSubject::Nodes(selector, kind)) => {
                // A refusal is recorded even if its selector is bad or matches nothing.
                let nodes = self.names_matching(of, selector, *kind).unwrap_or_default();
                self.audit_on(of.name(), "refused", "", nodes, detail);
            }
            _ => self.audit(of.name(), "refused", "", detail),
        }
    }

    fn names_matching(
        &self,
        of: &Operator,
        selector: &str,
        kind: Option<Kind>,
    ) -> Result<String, Problem> {
        let selection = Selection::new(of.principal(), selector, kind)?;
        let (nodes, _warnings) = self.select(&selection)?;
        Ok(fold_names(nodes.iter().map(|node| node.name())))
    }

    /// The deletion and its entry are stored together, so the log always says where it begins.
    pub(super) fn cut_audit(
        &mut self,
        by: &Operator,
        CutAuditRequest { through, hash }: &CutAuditRequest,
    ) {
        let detail = format!("the entries up to {through} were archived, and deleted here");
        self.audit(by.name(), CUT_ACTION, &format!("{through}:{hash}"), detail);
        self.effects.writes.audit_cut = self.effects.writes.audit_cut.max(Some(*through));
    }
}
