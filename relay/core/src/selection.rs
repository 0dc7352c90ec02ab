//! Which nodes a selector means to one operator.

use std::{collections::BTreeMap, sync::Arc};

use drover_ops::selector::{Candidate, Selector, fold_names};
use drover_proto::{
    ErrorCode,
    facts::Fact,
    ids::{JobId, NodeId},
    names,
    v1::{Kind, Outcome, Problem},
};

use crate::{access::Rights, fleet::NodeView, principal::Principal};

/// A selector, with whose it is and what it needs from history.
pub struct Selection {
    pub(crate) principal: Principal,
    text: String,
    selector: Selector,
    /// Each node's outcome in [`Self::earlier_job`].
    pub earlier: Arc<BTreeMap<NodeId, Outcome>>,
    /// The kind of node that the operation suits.
    kind: Option<Kind>,
    pub may_be_empty: bool,
}

/// The nodes that a selection means, and warnings about its selector.
pub(crate) type Selected<'a> = (Vec<NodeView<'a>>, Vec<String>);

impl Selection {
    pub fn new(principal: &Principal, text: &str, kind: Option<Kind>) -> Result<Self, Problem> {
        Ok(Self {
            principal: principal.clone(),
            text: text.to_owned(),
            selector: text.parse()?,
            earlier: Arc::default(),
            kind,
            may_be_empty: false,
        })
    }

    /// The job that the selector picks from, if it names one.
    pub fn earlier_job(&self) -> Option<JobId> {
        self.selector.job().map(JobId::from)
    }

    /// The matches that the operator sees, sorted by name, and warnings. A node of the wrong kind,
    /// or another's private one, is passed over unless it is asked for by name: then it is
    /// included, to be refused.
    pub(crate) fn matches<'a>(
        &'a self,
        rights: &Rights<'_>,
        nodes: impl Iterator<Item = NodeView<'a>>,
    ) -> Result<Selected<'a>, Problem> {
        let mut seen = Vec::new();
        for node in nodes {
            let record = &node.member.record;
            if rights.sees(record) {
                let earlier = self
                    .selector
                    .job()
                    .zip(self.earlier.get(&record.id).copied());
                seen.push(NodeView { earlier, ..node });
            }
        }
        let suits = |view: &NodeView<'_>| {
            let record = &view.member.record;
            self.kind
                .is_none_or(|kind| record.kind == kind && rights.uses(record))
                || self.selector.names(view)
        };
        let mut matches: Vec<NodeView<'_>> = seen
            .iter()
            .filter(|view| self.selector.matches(*view) && suits(view))
            .copied()
            .collect();
        let mut idle_terms = self.selector.idle_terms(seen.iter().copied());
        refuse_cut_comparison(&idle_terms)?;
        let unknown = self.without_facts(&seen);
        if matches.is_empty() {
            if !self.may_be_empty {
                return Err(self.no_match(unknown));
            }
            // An empty list is taken for good news, so a mistyped label must not pass for one.
            idle_terms.extend(self.selector.idle_labels(seen.iter().copied()));
        }
        matches.sort_by_cached_key(|view| names::sort_key(view.name()));
        let warnings = idle_terms
            .into_iter()
            .map(|term| format!("`{term}` in the selector fits no node"))
            .chain(unknown)
            .collect();
        Ok((matches, warnings))
    }

    /// Warns of the servers that a test of a fact passes over because their agents report none.
    fn without_facts(&self, nodes: &[NodeView<'_>]) -> Option<String> {
        let lacks_facts = |view: &&NodeView<'_>| {
            let record = &view.member.record;
            record.kind == Kind::Server
                && record.facts.machine.is_none()
                && self.selector.depends_on_machine(*view)
        };
        let names = fold_names(nodes.iter().filter(lacks_facts).map(Candidate::name));
        (!names.is_empty()).then(|| {
            format!("the facts of {names:.200} are not known; `drover upgrade` mends that")
        })
    }

    fn no_match(&self, caveat: Option<String>) -> Problem {
        let noun = self.kind.map_or("node", Kind::name);
        let text = &self.text;
        let bounds = self
            .principal
            .model
            .iter()
            .flat_map(|model| &model.selectors);
        let within: String = bounds
            .map(|bound| format!(" within `{bound:.200}`"))
            .collect();
        let next = caveat
            .as_deref()
            .unwrap_or("`drover nodes` lists names and labels");
        Problem::new(
            ErrorCode::NoMatch,
            format!("no {noun} matches `{text:.200}`{within}; {next}"),
        )
    }
}

/// A shell turns an unquoted `all,cores>4` into `all,cores`, which would mean every node.
fn refuse_cut_comparison(idle_terms: &[&str]) -> Result<(), Problem> {
    let is_amount = |term: &&&str| {
        Fact::named(&term.trim_start_matches('!').to_ascii_lowercase()).is_some_and(Fact::is_amount)
    };
    match idle_terms.iter().find(is_amount) {
        Some(term) => Err(Problem::invalid(format!(
            "`{term}` is compared with nothing; a shell takes < and > for its own, so put the \
             selector in quotes"
        ))),
        None => Ok(()),
    }
}
