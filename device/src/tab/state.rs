//! What is known of a tab, kept up to date from its events. There is no I/O here.

use std::sync::Arc;

use drover_engine::{BLANK, Dialog, PageEvent, Realm, World};

use crate::error::{Error, excerpt};

#[derive(Clone)]
pub struct State {
    pub url: String,
    /// This names the current document. It is random, so no other document ever has it.
    pub document: String,
    /// The page's own scripts run here.
    pub page_realm: Option<Arc<dyn Realm>>,
    /// Drover's scripts run here.
    pub isolated_realm: Option<Arc<dyn Realm>>,
    /// This names the snapshot whose references still hold.
    pub snapshot: Option<String>,
    pub dialog: Option<Dialog>,
    /// The browser shows its error page in place of `url`.
    pub unreachable: bool,
    /// The current document has loaded as far as it will.
    pub loaded: bool,
    /// The tab is busy with a navigation or with its document's parts.
    pub loading: bool,
    /// The loading is that of a document which has not arrived yet.
    pub between_pages: bool,
    pub counts: Counts,
    /// This says why the tab has no page.
    pub lost: Option<Error>,
}

/// How often things have happened, so that a wait can tell new from old.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    /// The page has asked for this many navigations.
    pub requests: u64,
    /// The tab has had this many new documents.
    pub commits: u64,
    /// The address has changed within a document this often.
    pub moves: u64,
    /// Loading has begun and ended this often.
    pub starts: u64,
    pub stops: u64,
    /// This many documents were put away because their scheme is not allowed.
    pub denials: u64,
}

impl State {
    pub fn new() -> Self {
        Self {
            url: BLANK.to_owned(),
            document: token(),
            page_realm: None,
            isolated_realm: None,
            snapshot: None,
            dialog: None,
            unreachable: false,
            loaded: true,
            loading: false,
            between_pages: false,
            counts: Counts::default(),
            lost: None,
        }
    }

    pub fn apply(&mut self, event: PageEvent) {
        match event {
            PageEvent::NavigationRequested => self.counts.requests += 1,
            PageEvent::LoadingStarted => {
                self.loading = true;
                self.between_pages = true;
                self.counts.starts += 1;
            }
            PageEvent::Navigated { url, is_error_page } => {
                self.url = url;
                self.unreachable = is_error_page;
                self.document = token();
                self.snapshot = None;
                self.between_pages = false;
                self.loaded = false;
                self.counts.commits += 1;
            }
            PageEvent::NavigatedWithinDocument { url } => {
                self.url = url;
                self.snapshot = None;
                self.counts.moves += 1;
            }
            PageEvent::Loaded => self.loaded = true,
            PageEvent::LoadingStopped => {
                self.loading = false;
                self.between_pages = false;
                self.loaded = true;
                self.counts.stops += 1;
            }
            PageEvent::RealmCreated(World::Page, realm) => self.page_realm = Some(realm),
            PageEvent::RealmCreated(World::Isolated, realm) => self.isolated_realm = Some(realm),
            PageEvent::RealmDestroyed(id) => {
                if self
                    .page_realm
                    .as_ref()
                    .is_some_and(|realm| realm.id() == id)
                {
                    self.lose_realms();
                }
            }
            PageEvent::RealmsCleared => self.lose_realms(),
            PageEvent::DialogOpened(dialog) => self.dialog = Some(shortened(dialog)),
            PageEvent::DialogClosed => self.dialog = None,
            PageEvent::Crashed => self.lose_page(Error::PageCrashed),
            PageEvent::Restarted => self.lost = None,
        }
    }

    pub fn lose_page(&mut self, cause: Error) {
        self.lose_realms();
        self.dialog = None;
        self.lost = Some(cause);
    }

    fn lose_realms(&mut self) {
        if self.page_realm.is_some() {
            self.document = token();
        }
        self.page_realm = None;
        self.isolated_realm = None;
        self.snapshot = None;
    }
}

impl Counts {
    pub fn navigations(self) -> u64 {
        self.commits + self.moves
    }
}

fn shortened(dialog: Dialog) -> Dialog {
    Dialog {
        message: excerpt(&dialog.message),
        default_value: excerpt(&dialog.default_value),
        ..dialog
    }
}

/// Returns an opaque name that is never given twice.
pub fn token() -> String {
    data_encoding::HEXLOWER.encode(&drover_proto::ids::random::<8>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn navigated(url: &str) -> PageEvent {
        PageEvent::Navigated {
            url: url.to_owned(),
            is_error_page: false,
        }
    }

    #[test]
    fn only_a_new_document_changes_the_documents_name_but_any_move_ends_the_snapshot() {
        let mut state = State::new();
        state.apply(navigated("https://a.test/"));
        let first = state.document.clone();
        state.snapshot = Some(token());
        state.apply(PageEvent::NavigatedWithinDocument {
            url: "https://a.test/#b".to_owned(),
        });
        assert_eq!((&state.document, &state.snapshot), (&first, &None));
        state.apply(navigated("https://a.test/"));
        assert_ne!(state.document, first);
        assert_eq!(state.counts.navigations(), 3);
    }

    #[test]
    fn a_tab_is_between_pages_only_until_its_next_document_arrives() {
        let mut state = State::new();
        state.apply(PageEvent::LoadingStarted);
        assert!(state.between_pages && state.loaded);
        state.apply(navigated("https://a.test/"));
        assert!(!state.between_pages && state.loading && !state.loaded);
        state.apply(PageEvent::LoadingStopped);
        assert!(state.loaded && !state.loading);
    }
}
