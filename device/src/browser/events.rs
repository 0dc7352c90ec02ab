//! Acts on what a browser reports: tabs that come and go, downloads, and requests that are held.

use std::sync::{Arc, Mutex};

use drover_engine::{
    Browser, ConnectError, Event, HeldRequest, Listener, LoadErrorKind, LogEvent, OpenedTab,
    PageEvent, RequestEvent, Source, StoreId, TabEvent, host_of,
};
use drover_host::mutex::lock;
use serde_json::json;
use tokio::{task::JoinSet, time::timeout};
use tracing::Instrument;

use super::{SharedState, hidden_tab, start_page};
use crate::{
    error::{Error, excerpt},
    guard::NO_LOCAL_CALLS,
    limits::{HUNG_AFTER, MAX_TITLE_READS},
    tab::{Store, Tab},
};

/// Listens to one browser process.
pub struct Events {
    /// The browser's profile belongs to this partition.
    partition: Option<String>,
    shared: Arc<SharedState>,
    title_reads: Mutex<JoinSet<()>>,
    /// There is one for each request that is held while a name is looked up.
    checks: Mutex<JoinSet<()>>,
}

impl Listener for Events {
    fn handle(&self, browser: &Arc<dyn Browser>, event: Event) {
        match event {
            Event::TabOpened(opened) => self.add_tab(browser, opened),
            Event::Tab { id, event } => self.handle_tab_event(&id, event),
            Event::TabClosed { id } => self.remove_tab(&id),
            Event::RequestHeld(request) => self.decide(request),
            Event::DownloadStarted(start) => {
                let store = match self.shared.tab_with_frame(&start.frame) {
                    Some(tab) => tab.store.clone(),
                    None => self.profile_store(browser),
                };
                self.shared.downloads.add(start, store);
            }
            Event::DownloadProgressed(progress) => self.shared.downloads.update(&progress),
            Event::Exited => {
                self.shared.forget_browser(browser);
                lock(&self.title_reads).abort_all();
                lock(&self.checks).abort_all();
            }
        }
    }

    fn source_of(&self, address: &str) -> Option<Source> {
        if start_page::is_meant_by(address) {
            return Some(Source::Jobs);
        }
        host_of(address).map(Source::Host)
    }

    fn is_known_local(&self, source: &Source) -> bool {
        self.shared.local_calls.is_known_local(source)
    }

    fn allowed_origins(&self, store: Option<&StoreId>) -> Vec<String> {
        let store = self.shared.memory_store(|known| known.id.as_ref() == store);
        match store.and_then(|store| self.shared.sandbox_proxy(store.partition.as_deref())) {
            Some(proxy) => proxy.origins().to_vec(),
            None => Vec::new(),
        }
    }
}

impl Events {
    pub fn new(partition: Option<String>, shared: Arc<SharedState>) -> Self {
        Self {
            partition,
            shared,
            title_reads: Mutex::default(),
            checks: Mutex::default(),
        }
    }

    fn profile_store(&self, browser: &Arc<dyn Browser>) -> Store {
        Store {
            browser: browser.clone(),
            id: None,
            partition: self.partition.clone(),
        }
    }

    fn add_tab(&self, browser: &Arc<dyn Browser>, opened: OpenedTab) {
        let in_memory = self.shared.memory_store(|store| store.id == opened.store);
        let is_popup = opened.opener.is_some();
        let is_in_own_store = in_memory
            .as_ref()
            .is_some_and(|store| store.partition.is_none());
        let is_hidden = is_in_own_store || (opened.url == hidden_tab::HIDDEN_TAB_URL && !is_popup);
        let store = in_memory.unwrap_or_else(|| self.profile_store(browser));
        let tab = Tab::new(opened.tab, store, is_popup, is_hidden);
        if !is_hidden {
            // A pop-up is part of what its opener is being tested for.
            let settings = match opened.opener.and_then(|id| self.shared.tab(&id)) {
                Some(opener) => opener.notes().settings.clone(),
                None => lock(&self.shared.settings).clone(),
            };
            tab.inherit(&settings);
        }
        tab.driver.resume();
        self.shared.tabs.send_modify(|tabs| tabs.add(tab));
    }

    /// A store that is only in memory ends with its last tab, unless it is a lease's.
    fn remove_tab(&self, id: &str) {
        let Some(tab) = self.shared.tab(id) else {
            return;
        };
        let is_sibling = |other: &Tab| other.id != tab.id && other.store.is(&tab.store);
        let is_last = self.shared.tabs.borrow().find(is_sibling).is_none();
        let is_leased = self.shared.leases.current().is_some_and(|lease| {
            lease.partition.is_some() && lease.partition == tab.store.partition
        });
        if is_last && !is_leased {
            self.shared.remove_store(&tab.store);
        }
        self.shared.tabs.send_modify(|tabs| tabs.remove(&tab));
        tab.lose(Error::TabClosed);
        self.shared.user_data.save_soon();
    }

    fn handle_tab_event(&self, id: &str, mut event: TabEvent) {
        let Some(tab) = self.shared.tab(id) else {
            return;
        };
        if let TabEvent::Log(LogEvent::Request { id, event }) = &mut event
            && let RequestEvent::Failed { error, .. } = event
            && let Some(cause) = self.cause_of(&tab, id, &error.kind)
        {
            *error = self.shared.engine.load_error(&cause);
        }
        let has_arrived = matches!(
            event,
            TabEvent::Page(PageEvent::Loaded | PageEvent::NavigatedWithinDocument { .. })
        );
        tab.handle(event, &self.shared.guard);
        if has_arrived {
            self.note_visit(tab);
        }
    }

    /// Says why a request has failed, where the device knows more than the browser does.
    fn cause_of(&self, tab: &Tab, request_id: &str, kind: &LoadErrorKind) -> Option<ConnectError> {
        match kind {
            LoadErrorKind::HeldAndDenied => Some(ConnectError::Denied(NO_LOCAL_CALLS.to_owned())),
            LoadErrorKind::ProxyFailed => {
                let url = {
                    let logs = tab.logs();
                    let (_, request) = logs
                        .requests
                        .iter()
                        .rfind(|(_, request)| request.id == request_id)?;
                    request.url.clone()
                };
                let sandbox_proxy = self.shared.sandbox_proxy(tab.store.partition.as_deref());
                let proxy = sandbox_proxy.as_deref().unwrap_or(&self.shared.proxy);
                proxy.failure(&url)
            }
            _ => None,
        }
    }

    fn note_visit(&self, tab: Arc<Tab>) {
        let state = tab.state();
        if tab.is_hidden || tab.store.is_in_memory() || state.unreachable {
            return;
        }
        let is_in_history = self.shared.user_data.visit(&state.url);
        // A job that is waiting for this page reads its title anyway.
        if !is_in_history || tab.notes().navigating {
            return;
        }
        let mut title_reads = lock(&self.title_reads);
        reap(&mut title_reads);
        if title_reads.len() >= MAX_TITLE_READS {
            return;
        }
        let user_data = self.shared.user_data.clone();
        let reading = async move {
            if let Ok(Ok(page)) = timeout(HUNG_AFTER, tab.page()).await
                && let Ok(Ok(title)) = timeout(HUNG_AFTER, page.title()).await
            {
                user_data.set_title(&page.url, title);
            }
        };
        title_reads.spawn(reading.in_current_span());
    }

    /// The operator's rules come first, and then the guard. The start page is subject to neither.
    fn decide(&self, request: Box<dyn HeldRequest>) {
        if start_page::is_meant_by(&request.info().url) {
            request.proceed();
            return;
        }
        let Some(request) = self.apply_rules(request) else {
            return;
        };
        let local_calls = self.shared.local_calls.clone();
        let checking = async move {
            if local_calls.allows(&*request).await {
                request.proceed();
            } else {
                request.deny();
            }
        };
        let mut checks = lock(&self.checks);
        reap(&mut checks);
        checks.spawn(checking.in_current_span());
    }

    /// Gives the request back unless one of the operator's rules has settled it.
    fn apply_rules(&self, request: Box<dyn HeldRequest>) -> Option<Box<dyn HeldRequest>> {
        let info = request.info();
        let tab = self.shared.tab_with_frame(&info.frame);
        let rules = match &tab {
            Some(tab) => tab.notes().settings.rules.clone(),
            None => lock(&self.shared.settings).rules.clone(),
        };
        let Some(rule) = rules.iter().find(|rule| rule.fits(&info.url)) else {
            return Some(request);
        };
        let Some(effect) = rule.effect() else {
            return Some(request);
        };
        if let Some(tab) = tab {
            tab.logs().intercepted.add(json!({
                "url": excerpt(&info.url), "method": info.method, "action": effect,
                "rule": rule.pattern,
            }));
        }
        rule.settle(request);
        None
    }
}

fn reap(tasks: &mut JoinSet<()>) {
    while tasks.try_join_next().is_some() {}
}
