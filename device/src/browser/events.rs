//! Acts on what an engine reports: tabs that come and go, downloads, and requests that are held.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::json;
use tokio::{task::JoinSet, time::timeout};

use super::{
    Shared, backstage,
    callers::{Call, host_of},
    start_page,
};
use crate::{
    cdp::{Event, Session},
    chromium::proxy::{PROXY_FAILED, REQUEST_BLOCKED, net_error},
    fault::quoted,
    guard::{Failure, NO_LOCAL_CALLS},
    limits::{HUNG_AFTER, MAX_TITLE_READS},
    lock,
    tab::{Store, Tab},
};

pub struct Events {
    store: Store,
    shared: Arc<Shared>,
    title_reads: JoinSet<()>,
    /// One for each request that is held while a name is looked up.
    checks: JoinSet<()>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attached {
    session_id: String,
    target_info: Target,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    target_id: String,
    #[serde(rename = "type")]
    kind: String,
    url: String,
    opener_id: Option<String>,
    browser_context_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Held {
    request_id: String,
    #[serde(default)]
    frame_id: String,
    resource_type: String,
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    url: String,
    method: String,
    headers: HashMap<String, String>,
}

impl Events {
    pub fn new(store: Store, shared: Arc<Shared>) -> Self {
        Self {
            store,
            shared,
            title_reads: JoinSet::new(),
            checks: JoinSet::new(),
        }
    }

    pub fn handle(&mut self, mut event: Event) {
        while self
            .title_reads
            .try_join_next()
            .or_else(|| self.checks.try_join_next())
            .is_some()
        {}
        if event.method == "Network.loadingFailed"
            && let Some(cause) = self.cause_of(&event)
        {
            event.raw_mut()["errorText"] = cause.into();
        }
        if let Err(error) = self.route(&event) {
            tracing::warn!(%error, event.method, "this Chromium words an event in an unknown way");
        }
        self.follow_callers(&event);
    }

    /// Why a request has failed, where the device knows more than Chromium does.
    fn cause_of(&self, failed: &Event) -> Option<String> {
        match failed.raw()["errorText"].as_str()? {
            REQUEST_BLOCKED => return Some(net_error(&Failure::Denied(NO_LOCAL_CALLS.to_owned()))),
            PROXY_FAILED => {}
            _ => return None,
        }
        let session = failed.session.as_deref()?;
        let tab = self
            .shared
            .tabs
            .borrow()
            .find(|tab| tab.has_session(session))?;
        let url = tab
            .logs()
            .requests
            .iter()
            .rfind(|(_, it)| failed.raw()["requestId"] == it.id)?
            .1
            .url
            .clone();
        let own_proxy = self.shared.sandbox_proxy(tab.store.partition.as_deref());
        own_proxy
            .as_deref()
            .unwrap_or(&self.shared.proxy)
            .failure(&url)
            .as_ref()
            .map(net_error)
    }

    fn route(&mut self, event: &Event) -> serde_json::Result<()> {
        let text = |key: &str| event.raw()[key].as_str().unwrap_or_default();
        if let Some(session) = &event.session {
            let Some(tab) = self
                .shared
                .tabs
                .borrow()
                .find(|tab| tab.has_session(session))
            else {
                // A worker that starts again keeps its session, and waits as it did at first.
                if event.method == "Inspector.targetReloadedAfterCrash" {
                    self.store
                        .engine
                        .child(session)
                        .send("Runtime.runIfWaitingForDebugger", json!({}));
                }
                return Ok(());
            };
            tab.handle(event, &self.shared.guard)?;
            let arrived =
                event.method == "Page.loadEventFired" && tab.session_id() == Some(session);
            if arrived
                || event.method == "Page.navigatedWithinDocument" && text("frameId") == tab.id
            {
                self.note_visit(tab);
            }
            return Ok(());
        }
        match event.method.as_str() {
            "Target.attachedToTarget" => self.attach(event.params()?),
            "Target.detachedFromTarget" => self.detach(text("sessionId")),
            "Fetch.requestPaused" => self.release(event.params()?),
            "Browser.downloadWillBegin" => {
                let tab = self
                    .shared
                    .tabs
                    .borrow()
                    .find(|tab| tab.has_frame(text("frameId")));
                self.shared.downloads.began(
                    event.raw(),
                    tab.map_or(self.store.clone(), |tab| tab.store.clone()),
                );
            }
            "Browser.downloadProgress" => self.shared.downloads.went_on(event.raw()),
            _ => {}
        }
        Ok(())
    }

    fn follow_callers(&self, event: &Event) {
        let (callers, engine, params) = (&self.shared.callers, &self.store.engine, event.raw());
        let from = event
            .session
            .as_deref()
            .map_or_else(|| engine.clone(), |id| engine.child(id));
        match (
            event.method.as_str(),
            from.id(),
            params["sessionId"].as_str(),
        ) {
            ("Target.attachedToTarget", ..) => {
                callers.add(
                    &from,
                    params,
                    self.shared
                        .origins_of(params["targetInfo"]["browserContextId"].as_str()),
                );
            }
            ("Target.detachedFromTarget", _, Some(gone)) => callers.remove(gone),
            (_, Some(session), _) => callers.follow(session, event),
            _ => {}
        }
    }

    fn attach(
        &self,
        Attached {
            session_id,
            target_info: target,
        }: Attached,
    ) {
        if target.kind != "page" {
            // A shared worker or a service worker, of which only the WebSockets matter.
            let worker = self.store.engine.child(&session_id);
            worker.send("Inspector.enable", json!({}));
            worker.send(
                "Network.enable",
                json!({"maxTotalBufferSize": 0, "maxResourceBufferSize": 0}),
            );
            return worker.send("Runtime.runIfWaitingForDebugger", json!({}));
        }
        let in_memory = lock(&self.shared.contexts)
            .iter()
            .find(|store| store.context == target.browser_context_id)
            .cloned();
        let is_popup = target.opener_id.is_some();
        let is_backstage = in_memory
            .as_ref()
            .is_some_and(|store| store.partition.is_none())
            || target.url == backstage::DOOR && !is_popup;
        let (session, store) = (
            self.store.engine.child(&session_id),
            in_memory.unwrap_or_else(|| self.store.clone()),
        );
        let tab = Tab::attach(target.target_id, session, store, is_popup, is_backstage);
        if !is_backstage {
            // A pop-up is part of what its opener is being tested for.
            let opener = target
                .opener_id
                .and_then(|id| self.shared.tabs.borrow().get(&id));
            let inherited = opener.map(|opener| opener.notes().settings.clone());
            tab.adopt(&inherited.unwrap_or_else(|| lock(&self.shared.settings).clone()));
        }
        tab.let_run();
        self.shared.tabs.send_modify(|tabs| tabs.add(tab));
    }

    /// A store that is only in memory ends with its last tab, unless it is a lease's.
    fn detach(&self, session: &str) {
        let Some(tab) = self
            .shared
            .tabs
            .borrow()
            .find(|tab| tab.session_id() == Some(session))
        else {
            return;
        };
        let is_last = self
            .shared
            .tabs
            .borrow()
            .find(|other| other.id != tab.id && other.store.is(&tab.store))
            .is_none();
        let leased = self
            .shared
            .leases
            .current()
            .and_then(|lease| lease.partition.clone());
        if is_last && (leased.is_none() || leased != tab.store.partition) {
            self.shared.dispose(&tab.store);
        }
        self.shared.tabs.send_modify(|tabs| tabs.remove(&tab));
        tab.closed();
        self.store.engine.child(session).hold_requests(false);
        self.shared.places.touch();
    }

    fn note_visit(&mut self, tab: Arc<Tab>) {
        let state = tab.state();
        if tab.is_backstage || tab.store.context.is_some() || state.unreachable {
            return;
        }
        // A job that is waiting for this page reads its title anyway.
        if self.shared.places.visit(&state.url)
            && !tab.notes().navigating
            && self.title_reads.len() < MAX_TITLE_READS
        {
            let shared = self.shared.clone();
            self.title_reads.spawn(async move {
                if let Ok(Ok(page)) = timeout(HUNG_AFTER, tab.page()).await
                    && let Ok(Ok(title)) = timeout(HUNG_AFTER, page.title()).await
                {
                    shared.places.name(&page.url, title);
                }
            });
        }
    }

    fn release(&mut self, held: Held) {
        let is_own_page = start_page::is_meant_by(&held.request.url);
        if !is_own_page && self.intercept(&held) {
            return;
        }
        let (callers, browser) = (self.shared.callers.clone(), self.store.engine.clone());
        self.checks.spawn(async move {
            let Held {
                request_id,
                frame_id,
                resource_type,
                request,
            } = held;
            let named_source = ["Origin", "Referer"]
                .iter()
                .find_map(|name| host_of(request.headers.get(*name)?));
            let call = Call {
                frame: &frame_id,
                url: &request.url,
                is_navigation: resource_type == "Document",
                named_source,
            };
            if is_own_page || callers.allows(call).await {
                browser.send("Fetch.continueRequest", json!({"requestId": request_id}));
            } else {
                browser.send(
                    "Fetch.failRequest",
                    json!({"requestId": request_id, "errorReason": "BlockedByClient"}),
                );
            }
        });
    }

    /// Whether one of the operator's rules has settled the request.
    fn intercept(
        &self,
        Held {
            request_id,
            frame_id,
            request,
            ..
        }: &Held,
    ) -> bool {
        let tab = self
            .shared
            .tabs
            .borrow()
            .find(|tab| tab.has_frame(frame_id));
        let rules = tab.as_ref().map_or_else(
            || lock(&self.shared.settings).rules.clone(),
            |tab| tab.notes().settings.rules.clone(),
        );
        let Some(rule) = rules.iter().find(|rule| rule.fits(&request.url)) else {
            return false;
        };
        let Some(action) = rule.settle(&self.store.engine, request_id) else {
            return false;
        };
        if let Some(tab) = tab {
            let entry = json!({"url": quoted(&request.url), "method": request.method, "action": action, "rule": rule.pattern});
            tab.logs().intercepted.add(entry);
        }
        true
    }
}

impl Shared {
    /// Forgets all that an engine had.
    pub(super) fn lose(&self, engine: &Session) {
        lock(&self.contexts).retain(|store| !store.engine.shares_browser(engine));
        self.downloads.lose(engine);
        self.callers.lose(engine);
        self.tabs.send_modify(|tabs| {
            while let Some(tab) = tabs.find(|tab| tab.store.engine.shares_browser(engine)) {
                tabs.remove(&tab);
                tab.lost_browser();
            }
        });
    }

    /// Ends a store that is only in memory, and closes its tabs.
    pub(super) fn dispose(&self, store: &Store) {
        for ended in lock(&self.contexts).extract_if(.., |known| known.is(store)) {
            ended.send("Target.disposeBrowserContext", json!({}));
        }
    }
}
