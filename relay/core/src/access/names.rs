//! How a set of nodes is written today. Its names became ids when it was made, and may mean other
//! nodes by now.

use drover_ops::selector::{Selector, fold_names};
use drover_proto::v1::NodeSet;

use super::{NodeScope, TrustedLabels};
use crate::fleet::Registry;

/// The selector that means the same nodes today: the one that was typed while that is still true.
pub fn selector_today(reach: &NodeSet, registry: &Registry) -> String {
    match reach.selector.parse::<Selector>() {
        Ok(typed) if typed.has_names() && !still_holds(&typed, reach, registry) => {
            rewritten(reach, registry)
        }
        _ => reach.selector.clone(),
    }
}

/// The labels that a selector tests, in one spelling and order.
pub fn label_terms(selector: &str) -> Vec<String> {
    // A range of names can contain a comma, but never an equals sign.
    let terms = selector.split(',').filter(|term| term.contains('='));
    let mut terms: Vec<String> = terms.map(|term| term.trim().to_ascii_lowercase()).collect();
    terms.sort();
    terms
}

fn still_holds(typed: &Selector, reach: &NodeSet, registry: &Registry) -> bool {
    let passes_names = |id: &String| {
        registry
            .get(id)
            .map(|member| typed.matches_names(&member.record))
    };
    if reach.only.iter().any(|id| passes_names(id) != Some(true))
        || reach
            .except
            .iter()
            .any(|id| passes_names(id) != Some(false))
    {
        return false;
    }
    // A plain name belongs to one node, so listings need not search the fleet for another that has
    // it.
    if typed.picks_by_name() && !reach.selector.contains(['*', '?', '[', '!', ',']) {
        return true;
    }
    let scope = NodeScope::of(Some(reach));
    registry
        .members()
        .all(|member| typed.matches(&TrustedLabels(&member.record)) == scope.covers(&member.record))
}

fn rewritten(reach: &NodeSet, registry: &Registry) -> String {
    let name_of = |id: &String| registry.get(id).map(|member| member.record.name.as_str());
    let names: Vec<&str> = reach.only.iter().filter_map(name_of).collect();
    let mut terms = if reach.only.is_empty() {
        vec!["all".to_owned()]
    } else if names.is_empty() {
        // They have all left the fleet, and their names are free for other nodes.
        reach.only.clone()
    } else {
        vec![fold_names(names)]
    };
    let mut excluded: Vec<String> = reach
        .except
        .iter()
        .filter_map(name_of)
        .map(|name| format!("!{name}"))
        .collect();
    excluded.sort();
    terms.extend(excluded);
    terms.extend(label_terms(&reach.selector));
    terms.join(",")
}
