//! Which nodes a selector means.

use std::collections::BTreeMap;

use drover_proto::{
    code, ids,
    selector::{Candidate, Selector},
    v1::{Kind, NodeState, Outcome, Problem},
};

use super::{State, unreadable};
use crate::{
    registry::{Member, View},
    store::Store,
};

/// A selector, with what it needs from history.
pub(crate) struct Choice {
    text: String,
    selector: Selector,
    earlier: BTreeMap<String, Outcome>,
    /// The kind of node that the operation suits.
    kind: Option<Kind>,
}

impl Choice {
    pub(crate) async fn new(text: &str, kind: Option<Kind>, store: &Store) -> Result<Self, Problem> {
        let selector: Selector = text.parse()?;
        let mut earlier = BTreeMap::new();
        if let Some(job) = selector.job() {
            earlier = store.outcomes(job).await.map_err(unreadable)?;
            if earlier.is_empty() {
                return Err(crate::api::no_such_job(job));
            }
        }
        Ok(Self { text: text.to_owned(), selector, earlier, kind })
    }
}

impl State {
    pub(crate) fn view<'a>(&self, member: &'a Member) -> View<'a> {
        let state = match &member.link {
            None => NodeState::Offline,
            Some(link) if link.away.is_some() => NodeState::Offline,
            Some(link) if link.paused => NodeState::Paused,
            Some(_) if member.lease(self.now_ms).is_some() => NodeState::Busy,
            Some(_) if self.dispatcher.load_if_free(&member.record.id).is_none() => NodeState::Busy,
            Some(_) => NodeState::Ready,
        };
        View { member, state, earlier: None }
    }

    fn views<'a>(&'a self, choice: &'a Choice) -> impl Iterator<Item = View<'a>> + Clone {
        self.registry.members().map(|member| {
            let earlier = choice.selector.job().zip(choice.earlier.get(&member.record.id).copied());
            View { earlier, ..self.view(member) }
        })
    }

    /// The matches, by name, and warnings. A node of the wrong kind is passed over, unless
    /// it is asked for by name: then it is included, and refuses for itself.
    pub(crate) fn select<'a>(&'a self, choice: &'a Choice) -> Result<(Vec<View<'a>>, Vec<String>), Problem> {
        let Choice { text, selector, kind, .. } = choice;
        let suits = |view: &View<'_>| kind.is_none_or(|kind| view.member.record.kind == kind) || selector.names(view);
        let mut matches: Vec<View<'_>> =
            self.views(choice).filter(|view| selector.matches(view) && suits(view)).collect();
        if matches.is_empty() {
            let noun = kind.map_or("node", Kind::name);
            return Err(Problem::new(
                code::NO_MATCH,
                format!("no {noun} matches `{text:.200}`; `drover nodes` lists names and labels"),
            ));
        }
        matches.sort_by_cached_key(|view| drover_proto::names::sort_key(view.name()));
        let idle = selector
            .idle_terms(self.views(choice))
            .into_iter()
            .map(|term| format!("`{term}` in the selector fits no node"));
        Ok((matches, idle.collect()))
    }

    /// One of the least busy among the ready matches that could do the work.
    pub(crate) fn pick_ready<'a>(&self, matches: &[View<'a>], kind: Kind, mutates: bool) -> Option<View<'a>> {
        let able = |view: &&View<'a>| {
            let record = &view.member.record;
            view.state == NodeState::Ready && record.kind == kind && !(mutates && record.facts.read_only)
        };
        let start = usize::from_ne_bytes(ids::random()) % matches.len().max(1);
        let rotated = matches[start..].iter().chain(&matches[..start]);
        rotated.filter(able).min_by_key(|view| self.dispatcher.load_if_free(view.id())).copied()
    }
}
