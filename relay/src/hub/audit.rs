//! The audit entries that need more than their subject: refusals and cuts.

use drover_ops::selector::{Candidate, fold_names};
use drover_proto::{
    audit::CUT_ACTION,
    ids::Id,
    v1::{CutAuditRequest, Kind, Problem},
};

use super::{Choice, State};
use crate::gate::{Concern, Operator};

impl State {
    pub(super) fn record_refusal(&mut self, of: &Operator, detail: String) {
        match of.concern() {
            Some(Concern::Job(job)) if Id::Job.fits(job) => {
                self.audit(of.name(), "refused", job, detail)
            }
            Some(Concern::Nodes(selector, kind)) => {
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
        let choice = Choice::new(of.who(), selector, kind)?;
        let (nodes, _warnings) = self.select(&choice)?;
        Ok(fold_names(nodes.iter().map(|node| node.name())))
    }

    /// The deletion and its entry are stored together, so the log always says where it begins.
    pub(crate) fn cut_audit(
        &mut self,
        by: &Operator,
        CutAuditRequest { through, hash }: &CutAuditRequest,
    ) {
        let detail = format!("the entries up to {through} were archived, and deleted here");
        self.audit(by.name(), CUT_ACTION, &format!("{through}:{hash}"), detail);
        self.batch.writes.audit_cut = self.batch.writes.audit_cut.max(Some(*through));
    }
}
