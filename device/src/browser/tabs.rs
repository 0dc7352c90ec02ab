//! The open tabs.

use std::sync::Arc;

use crate::tab::Tab;

#[derive(Default)]
pub struct Tabs(Vec<Arc<Tab>>);

impl Tabs {
    pub fn all(&self) -> &[Arc<Tab>] {
        &self.0
    }

    pub fn first(&self) -> Option<Arc<Tab>> {
        self.0.first().cloned()
    }

    pub fn get(&self, id: &str) -> Option<Arc<Tab>> {
        self.0.iter().find(|tab| tab.id == id).cloned()
    }

    pub fn with_session(&self, session: &str) -> Option<Arc<Tab>> {
        self.0.iter().find(|tab| tab.session_id() == Some(session)).cloned()
    }

    pub fn add(&mut self, tab: Tab) {
        self.0.push(Arc::new(tab));
    }

    pub fn remove(&mut self, session: &str) {
        for tab in self.0.extract_if(.., |tab| tab.session_id() == Some(session)) {
            tab.closed();
        }
    }
}
