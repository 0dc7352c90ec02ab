//! The open tabs.

use std::sync::Arc;

use drover_ops::operations::browser::ACTIVE_TAB;

use crate::tab::Tab;

#[derive(Default)]
pub struct Tabs {
    all: Vec<Arc<Tab>>,
    /// This is the id of the tab that a job last selected or opened.
    selected: String,
    /// This rises whenever something other than a person may change which tab is in front.
    pub moves: u64,
    /// This is held while a tab is opened because there is none.
    pub(super) replacing: Arc<tokio::sync::Mutex<()>>,
}

impl Tabs {
    pub fn listed(&self) -> impl Iterator<Item = &Arc<Tab>> {
        self.all
            .iter()
            .filter(|tab| !tab.is_hidden && !tab.store.browser.is_closed())
    }

    pub fn active(&self) -> Option<Arc<Tab>> {
        self.selected().or_else(|| self.listed().next().cloned())
    }

    /// Returns the active tab, unless it is so only because the one that was chosen has closed.
    pub fn selected(&self) -> Option<Arc<Tab>> {
        self.listed().find(|tab| tab.id == self.selected).cloned()
    }

    /// Finds a tab by its id, its name in any case, or the word for the active one.
    pub fn called(&self, name: &str) -> Option<Arc<Tab>> {
        if name.eq_ignore_ascii_case(ACTIVE_TAB) {
            return self.active();
        }
        let is_named = |tab: &Tab| {
            tab.notes()
                .name
                .as_ref()
                .is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        self.listed()
            .find(|tab| tab.id.eq_ignore_ascii_case(name) || is_named(tab))
            .cloned()
    }

    pub(super) fn find(&self, fits: impl Fn(&Tab) -> bool) -> Option<Arc<Tab>> {
        self.all.iter().find(|tab| fits(tab)).cloned()
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Tab>> {
        self.find(|tab| tab.id == id)
    }

    pub(super) fn select(&mut self, tab: &Tab) {
        self.selected.clone_from(&tab.id);
        self.note_move();
    }

    pub(super) fn note_move(&mut self) {
        self.moves += 1;
    }

    pub(super) fn add(&mut self, tab: Tab) {
        self.moves += u64::from(tab.is_popup || tab.is_hidden);
        self.all.push(Arc::new(tab));
    }

    pub(super) fn remove(&mut self, gone: &Tab) {
        self.moves += u64::from(gone.is_popup || gone.is_hidden || gone.notes().closed_by_job);
        self.all.retain(|tab| tab.id != gone.id);
    }
}
