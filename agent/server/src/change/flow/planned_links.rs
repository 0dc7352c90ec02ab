//! The links that a preview's earlier steps will make, move or remove, which decide where later
//! paths lead.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, PathBuf},
};

use drover_ops::change::steps::Action;

use crate::{
    change::{
        context::Step,
        steps::{file::PathExecutor, path_executor},
    },
    files::MAX_LINKS,
};

/// It maps a link's real path to its coming target, or to `None` if the link goes.
#[derive(Default)]
pub(crate) struct PlannedLinks(BTreeMap<PathBuf, Option<PathBuf>>);

impl PlannedLinks {
    /// Call it for a step that will change something.
    pub(crate) fn add(&mut self, step: &Step) {
        let Some(executor) = path_executor(step) else {
            return;
        };
        let path = self
            .redirect(executor)
            .unwrap_or_else(|| executor.real_path());
        match &step.action {
            Action::Link(link) => {
                self.0.insert(path, Some(link.target.clone().into()));
            }
            Action::Remove(_) if path.is_symlink() || self.0.contains_key(&path) => {
                self.0.insert(path, None);
            }
            _ => {}
        }
    }

    /// Gives the real path that the step will act on, if the way there has one of these links in
    /// it.
    pub(crate) fn redirect(&self, executor: &dyn PathExecutor) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        let mut rest = executor.path().to_owned();
        let mut links_followed = 0;
        let mut is_redirected = false;
        while let Some(part) = rest.components().next() {
            let after: PathBuf = rest.components().skip(1).collect();
            match part {
                Component::ParentDir => {
                    real.pop();
                }
                Component::CurDir => {}
                _ => real.push(part),
            }
            rest = after;
            if rest.as_os_str().is_empty() && !executor.verb().follows_link() {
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
