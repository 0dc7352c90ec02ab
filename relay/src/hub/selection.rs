//! Which nodes a selector means.

use std::{collections::BTreeMap, sync::Arc};

use drover_ops::{
    access::Permission,
    selector::{Candidate, Selector},
};
use drover_proto::{
    ErrorCode, ids,
    v1::{Kind, NodeState, Outcome, Problem},
};

use super::State;
use crate::{
    access::Who,
    registry::{Member, View},
};

/// A selector, with whose it is and what it needs from history.
pub(crate) struct Choice {
    pub(super) who: Who,
    text: String,
    selector: Selector,
    /// By node id: the outcomes of [`Self::earlier_job`].
    pub earlier: Arc<BTreeMap<String, Outcome>>,
    /// The kind of node that the operation suits.
    kind: Option<Kind>,
}

impl Choice {
    pub(crate) fn new(who: &Who, text: &str, kind: Option<Kind>) -> Result<Self, Problem> {
        Ok(Self {
            who: who.clone(),
            text: text.to_owned(),
            selector: text.parse()?,
            earlier: Arc::default(),
            kind,
        })
    }

    pub(crate) fn earlier_job(&self) -> Option<&str> {
        self.selector.job()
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
        View {
            member,
            state,
            earlier: None,
        }
    }

    /// The matches that the operator sees, by name, and warnings. A node of the wrong kind, or
    /// another's private one, is passed over unless it is asked for by name: then it is included,
    /// to be refused.
    pub(crate) fn select<'a>(
        &'a self,
        choice: &'a Choice,
    ) -> Result<(Vec<View<'a>>, Vec<String>), Problem> {
        let (
            Choice {
                text,
                selector,
                kind,
                ..
            },
            rights,
        ) = (choice, self.rights(&choice.who)?);
        let seen = self
            .registry
            .members()
            .filter(|member| rights.sees(&member.record))
            .map(|member| {
                let earlier = selector
                    .job()
                    .zip(choice.earlier.get(&member.record.id).copied());
                View {
                    earlier,
                    ..self.view(member)
                }
            });
        let suits = |view: &View<'_>| {
            let record = &view.member.record;
            kind.is_none_or(|kind| record.kind == kind && rights.uses(record))
                || selector.names(view)
        };
        let mut matches: Vec<View<'_>> = seen
            .clone()
            .filter(|view| selector.matches(view) && suits(view))
            .collect();
        if matches.is_empty() {
            let noun = kind.map_or("node", Kind::name);
            let bounds = choice.who.model.iter().flat_map(|model| &model.selectors);
            let within: String = bounds
                .map(|bound| format!(" within `{bound:.200}`"))
                .collect();
            return Err(Problem::new(
                ErrorCode::NoMatch,
                format!(
                    "no {noun} matches `{text:.200}`{within}; `drover nodes` lists names and \
                     labels"
                ),
            ));
        }
        matches.sort_by_cached_key(|view| drover_proto::names::sort_key(view.name()));
        let idle = selector
            .idle_terms(seen)
            .into_iter()
            .map(|term| format!("`{term}` in the selector fits no node"));
        Ok((matches, idle.collect()))
    }

    /// Those of the matches on which the operator has all of these rights; never none.
    pub(crate) fn select_allowed<'a>(
        &'a self,
        choice: &'a Choice,
        needs: &[Permission],
    ) -> Result<(Vec<View<'a>>, Vec<String>), Problem> {
        let ((mut matches, warnings), rights) = (self.select(choice)?, self.rights(&choice.who)?);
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
    pub(crate) fn pick_ready<'a>(
        &self,
        matches: &[View<'a>],
        kind: Kind,
        mutates: bool,
    ) -> Option<View<'a>> {
        let able = |view: &&View<'a>| {
            let record = &view.member.record;
            view.state == NodeState::Ready
                && record.kind == kind
                && !(mutates && record.facts.read_only)
        };
        let start = usize::from_ne_bytes(ids::random()) % matches.len().max(1);
        let rotated = matches[start..].iter().chain(&matches[..start]);
        rotated
            .filter(able)
            .min_by_key(|view| self.dispatcher.load_if_free(view.id()))
            .copied()
    }
}
