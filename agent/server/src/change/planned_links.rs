//! The links that a preview's earlier steps will make, move or remove, which decide where later
//! paths lead.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, PathBuf},
};

use drover_ops::change::{Action, Step};

use super::file;
use crate::files::MAX_LINKS;

/// By the link's real path, its coming target, or `None` if the link goes.
#[derive(Default)]
pub(crate) struct PlannedLinks(BTreeMap<PathBuf, Option<PathBuf>>);

impl PlannedLinks {
    /// For a step that will change something.
    pub(crate) fn add(&mut self, step: &Step) {
        let Some(path) = self.redirect(step).or_else(|| file::real_path(step)) else {
            return;
        };
        match &step.action {
            Action::Link { target, .. } => {
                self.0.insert(path, Some(target.into()));
            }
            Action::Remove { .. } if path.is_symlink() || self.0.contains_key(&path) => {
                self.0.insert(path, None);
            }
            _ => {}
        }
    }

    /// The real path that the step will act on, if the way there has one of these links in it.
    pub(crate) fn redirect(&self, step: &Step) -> Option<PathBuf> {
        let (mut real, mut rest) = (PathBuf::new(), file::asked_path(step)?.to_owned());
        let (mut links_followed, mut is_redirected) = (0, false);
        while let Some(part) = rest.components().next() {
            let after: PathBuf = rest.components().skip(1).collect();
            match part {
                Component::ParentDir => drop(real.pop()),
                Component::CurDir => {}
                _ => real.push(part),
            }
            rest = after;
            if rest.as_os_str().is_empty() && !file::follows_link(step) {
                break;
            }
            let planned = self.0.get(&real);
            is_redirected |= planned.is_some();
            if let Some(target) = planned
                .cloned()
                .unwrap_or_else(|| fs::read_link(&real).ok())
            {
                links_followed += 1;
                if links_followed > MAX_LINKS {
                    return None;
                }
                real.pop();
                rest = target.join(rest);
            }
        }
        is_redirected.then_some(real)
    }
}
