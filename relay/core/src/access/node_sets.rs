//! Sets of nodes that no node can talk its way into or out of.

use drover_ops::selector::{Candidate, Selector, fold_names};
use drover_proto::{
    ErrorCode,
    names::BUILT_IN_LABELS,
    v1::{NodeSet, Problem},
};

use crate::fleet::{NodeRecord, NodeView};

/// A node as admins have described it. What it says of itself earns it nothing.
pub struct TrustedLabels<'a>(pub &'a NodeRecord);

impl Candidate for TrustedLabels<'_> {
    fn id(&self) -> &str {
        &self.0.id
    }

    fn name(&self) -> &str {
        &self.0.name
    }

    fn label(&self, key: &str) -> Option<&str> {
        if key == "kind" {
            Some(self.0.kind.name())
        } else {
            self.0.admin_labels.get(key).map(String::as_str)
        }
    }
}

/// A [`NodeSet`] that is ready to be asked about many nodes.
pub struct NodeScope<'a>(Option<(&'a NodeSet, Option<Selector>)>);

impl<'a> NodeScope<'a> {
    pub fn of(reach: Option<&'a NodeSet>) -> Self {
        Self(
            reach
                .filter(|reach| !reach.selector.is_empty())
                .map(|reach| (reach, reach.selector.parse().ok())),
        )
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_none()
    }

    pub fn covers(&self, node: &NodeRecord) -> bool {
        self.0.as_ref().is_none_or(|(reach, selector)| {
            (reach.only.is_empty() || node.is_among(&reach.only))
                && !node.is_among(&reach.except)
                && selector
                    .as_ref()
                    .is_some_and(|selector| selector.matches_labels(&TrustedLabels(node)))
        })
    }
}

/// Turns a selector's names into the ids that they have among `nodes`, and warns of what may
/// surprise.
pub fn resolve_node_set(
    text: &str,
    nodes: &[NodeView<'_>],
    warnings: &mut Vec<String>,
) -> Result<NodeSet, Problem> {
    if text.is_empty() || text.trim().eq_ignore_ascii_case("all") {
        return Ok(NodeSet::default());
    }
    let selector: Selector = text.parse()?;
    if let Some(key) = selector
        .labels()
        .find(|key| *key != "kind" && BUILT_IN_LABELS.contains(key))
    {
        let why = format!(
            "`{key}` is for a node to say, so rights cannot rest on it; use labels from `drover \
             label`"
        );
        return Err(Problem::invalid(why));
    }
    if let Some(term) = selector
        .idle_terms(nodes.iter().copied())
        .iter()
        .find(|term| !term.contains('='))
    {
        let why = format!(
            "`{term}` fits no node, and names are fixed now; use a label for nodes that join later"
        );
        return Err(Problem::new(ErrorCode::NoMatch, why));
    }
    let ids = |named: bool| {
        let nodes = nodes
            .iter()
            .filter(|node| selector.matches_names(*node) == named);
        let mut ids: Vec<String> = nodes.map(|node| node.id().to_owned()).collect();
        ids.sort();
        ids
    };
    let mut reach = NodeSet {
        selector: text.trim().to_owned(),
        ..NodeSet::default()
    };
    match selector.picks_by_name() {
        true => reach.only = ids(true),
        false => reach.except = ids(false),
    }
    if selector.picks_by_name() && reach.only.is_empty() {
        return Err(Problem::new(
            ErrorCode::NoMatch,
            "the selector excludes every node that it names",
        ));
    }
    warnings.extend(surprises(&selector, &reach, nodes));
    Ok(reach)
}

fn surprises(selector: &Selector, reach: &NodeSet, nodes: &[NodeView<'_>]) -> Vec<String> {
    let scope = NodeScope::of(Some(reach));
    let mut warnings = Vec::new();
    let missed = nodes
        .iter()
        .filter(|node| selector.matches(*node) && !scope.covers(&node.member.record));
    match fold_names(missed.map(Candidate::name)).as_str() {
        "" if !nodes.iter().any(|node| scope.covers(&node.member.record)) => {
            warnings.push("it covers no node yet".to_owned());
        }
        "" => {}
        names => warnings.push(format!(
            "it does not cover {names}: a node's own labels and facts do not count; give the label with \
             `drover label`"
        )),
    }
    if selector.has_names() && reach.selector.contains(['*', '?']) {
        warnings.push(
            "its names stand for the nodes that there are now; use a label for later ones"
                .to_owned(),
        );
    }
    warnings
}
