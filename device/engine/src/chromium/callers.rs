//! Follows whose scripts run in each session.
//!
//! Behind a proxy Chromium no longer keeps pages of the public web from calling local services, so
//! the device does that, and needs to know who makes each request. Each tab, each frame from
//! another site and each worker has a session of its own, and is a *caller* here.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use drover_host::mutex::lock;
use futures_util::future::BoxFuture;
use serde_json::json;
use url::{Host, Url};

use super::cdp::{self, Event, Session};
use crate::{
    browser::StoreId,
    event::Listener,
    network::{Initiator, InitiatorKind, ScriptHost, Source},
    tab::BLANK,
};

#[derive(Default)]
pub struct Callers {
    by_session: Mutex<HashMap<String, Caller>>,
}

struct Caller {
    session: Session,
    /// This is the id of its outermost frame, or of the worker.
    id: String,
    /// This is the session of the caller that it is in.
    parent: Option<String>,
    kind: Kind,
    /// Chromium let it run before it had a session, so it may be opening WebSockets that nobody has
    /// heard of.
    ran_unseen: bool,
    /// It has crashed or shows a dialog, so it runs no script and answers nothing.
    is_halted: bool,
    /// It is a service worker that had no page at the last sweep.
    was_unused: bool,
    source: Source,
    allowed_origins: Vec<String>,
    /// The other frames in it are of the same site.
    frames: HashSet<String>,
    /// These are the host and port of each WebSocket that it is opening, by the request's id.
    sockets: HashMap<String, (Host, u16)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tab,
    Popup,
    ServiceWorker,
    FrameOrWorker,
}

struct CallerHandle {
    callers: Arc<Callers>,
    session_id: String,
    initiator: Initiator,
}

impl Callers {
    /// Takes in an event of any session.
    pub fn handle(&self, from: &Session, event: &Event, listener: &dyn Listener) {
        match (event.method.as_str(), from.id()) {
            ("Target.attachedToTarget", _) => self.add(from, event, listener),
            ("Target.detachedFromTarget", _) => self.remove(event.text("/sessionId")),
            (_, Some(session)) => {
                if let Some(caller) = lock(&self.by_session).get_mut(session) {
                    caller.handle(event, listener);
                }
            }
            (_, None) => {}
        }
    }

    fn add(&self, parent: &Session, attached: &Event, listener: &dyn Listener) {
        let kind = match attached.text("/targetInfo/type") {
            "page" if attached.text("/targetInfo/openerId").is_empty() => Kind::Tab,
            "page" => Kind::Popup,
            "service_worker" => Kind::ServiceWorker,
            _ => Kind::FrameOrWorker,
        };
        let store = attached.raw()["targetInfo"]["browserContextId"]
            .as_str()
            .map(|id| StoreId(id.to_owned()));
        let allowed_origins = listener.allowed_origins(store.as_ref());
        let mut callers = lock(&self.by_session);
        // It is a frame that opens a pop-up, and that may be from another site than its tab.
        let maker = parent
            .id()
            .and_then(|id| callers.get(id))
            .or_else(|| with_frame(&callers, attached.text("/targetInfo/openerFrameId")));
        let source = match (listener.source_of(attached.text("/targetInfo/url")), maker) {
            (Some(source), _) => source,
            (None, Some(maker)) => maker.source.clone(),
            (None, None) if kind == Kind::Tab => Source::Jobs,
            (None, None) => Source::Unknown,
        };
        let caller = Caller {
            session: parent.child(attached.text("/sessionId")),
            id: attached.text("/targetInfo/targetId").to_owned(),
            parent: parent.id().map(str::to_owned),
            kind,
            ran_unseen: kind == Kind::FrameOrWorker && attached.raw()["waitingForDebugger"] != true,
            is_halted: false,
            was_unused: false,
            source,
            allowed_origins,
            frames: HashSet::new(),
            sockets: HashMap::new(),
        };
        caller.hold_unless_local(&caller.source, listener);
        callers.insert(attached.text("/sessionId").to_owned(), caller);
    }

    /// The callers within it go too.
    fn remove(&self, session: &str) {
        let mut callers = lock(&self.by_session);
        let mut gone = vec![session.to_owned()];
        while let Some(session) = gone.pop() {
            let within = callers
                .iter()
                .filter(|(_, caller)| caller.parent.as_ref() == Some(&session));
            gone.extend(within.map(|(id, _)| id.clone()));
            if let Some(caller) = callers.remove(&session) {
                caller.session.fail_calls(&cdp::Error::Detached);
            }
        }
    }

    pub fn remove_browser(&self, browser: &Session) {
        lock(&self.by_session).retain(|_, caller| !caller.session.shares_browser(browser));
    }

    /// Chromium never stops a service worker that has a session. This stops those that two sweeps
    /// found without a page.
    pub fn stop_unused_workers(&self) {
        let mut callers = lock(&self.by_session);
        let (workers, others): (Vec<_>, Vec<_>) = callers
            .values_mut()
            .partition(|caller| caller.kind == Kind::ServiceWorker);
        for worker in workers {
            let is_unused =
                !worker.is_halted && others.iter().all(|other| other.source != worker.source);
            if is_unused && worker.was_unused {
                let browser = worker.session.browser();
                browser.send("Target.closeTarget", json!({"targetId": worker.id}));
            }
            worker.was_unused = is_unused;
        }
    }

    pub fn initiator_of(&self, frame: &str) -> Option<Initiator> {
        with_frame(&lock(&self.by_session), frame).map(|caller| caller.initiator(frame))
    }

    pub fn script_hosts(self: &Arc<Self>) -> Vec<Box<dyn ScriptHost>> {
        let mut hosts: Vec<Box<dyn ScriptHost>> = Vec::new();
        for (session_id, caller) in lock(&self.by_session).iter() {
            hosts.push(Box::new(CallerHandle {
                callers: self.clone(),
                session_id: session_id.clone(),
                initiator: caller.initiator(&caller.id),
            }));
        }
        hosts
    }

    async fn may_be_opening_socket(&self, session_id: &str, host: &Host, port: u16) -> bool {
        // A script that keeps busy holds its events back. This command changes nothing, and is one
        // of the few that interrupt a script.
        let interruption = lock(&self.by_session)
            .get(session_id)
            .filter(|caller| !caller.is_halted)
            .map(|caller| {
                let params = json!({"active": true});
                caller.session.run("Debugger.setBreakpointsActive", params)
            });
        if let Some(interruption) = interruption {
            // Its answer comes after those events even if it is an error.
            let _ = interruption.await;
        }
        let is_it = |opening: &(Host, u16)| opening.0 == *host && opening.1 == port;
        lock(&self.by_session)
            .get(session_id)
            .is_some_and(|caller| caller.ran_unseen || caller.sockets.values().any(is_it))
    }
}

impl Caller {
    fn handle(&mut self, event: &Event, listener: &dyn Listener) {
        match event.method.as_str() {
            // This comes before a document is asked for, and again at each redirect.
            "Network.requestWillBeSent" if event.text("/type") == "Document" => {
                if let Some(source) = listener.source_of(event.text("/request/url")) {
                    self.hold_unless_local(&source, listener);
                }
            }
            "Page.frameNavigated" if event.text("/frame/id") == self.id => {
                self.navigated(event.text("/frame/url"), listener)
            }
            // A blank document has the origin of the page that sent the tab there.
            "Runtime.executionContextCreated"
                if event.text("/context/auxData/frameId") == self.id
                    && event.text("/context/auxData/type") == "default" =>
            {
                self.show(event.text("/context/origin"), listener)
            }
            "Inspector.targetCrashed" => {
                self.is_halted = true;
                self.sockets.clear();
                self.session.fail_calls(&cdp::Error::Crashed);
            }
            "Page.javascriptDialogOpening" if event.text("/frameId") == self.id => {
                self.is_halted = true
            }
            "Inspector.targetReloadedAfterCrash" | "Page.javascriptDialogClosed" => {
                self.is_halted = false
            }
            "Page.frameAttached" => {
                self.frames.insert(event.text("/frameId").to_owned());
            }
            "Page.frameDetached" if event.text("/reason") != "swap" => {
                self.frames.remove(event.text("/frameId"));
            }
            "Network.webSocketCreated" => {
                if let Some(destination) = host_and_port(event.text("/url")) {
                    self.sockets
                        .insert(event.text("/requestId").to_owned(), destination);
                }
            }
            "Network.webSocketHandshakeResponseReceived" | "Network.webSocketClosed" => {
                self.sockets.remove(event.text("/requestId"));
            }
            _ => {}
        }
    }

    fn navigated(&mut self, url: &str, listener: &dyn Listener) {
        self.is_halted = false;
        self.frames.clear();
        self.sockets.clear();
        if self.kind == Kind::Tab && url == BLANK {
            self.source = Source::Jobs;
        } else {
            self.show(url, listener);
        }
    }

    /// An address that does not say whose it is leaves the source as it was.
    fn show(&mut self, address: &str, listener: &dyn Listener) {
        if let Some(source) = listener.source_of(address) {
            self.hold_unless_local(&source, listener);
            self.source = source;
        }
    }

    fn hold_unless_local(&self, source: &Source, listener: &dyn Listener) {
        if !listener.is_known_local(source) {
            // The browser's own session never lets go.
            self.session.browser().hold_requests(true);
        }
    }

    fn initiator(&self, frame: &str) -> Initiator {
        Initiator {
            kind: match self.kind {
                Kind::Tab | Kind::Popup if self.id == frame => InitiatorKind::TopFrame,
                Kind::ServiceWorker => InitiatorKind::ServiceWorker,
                Kind::Tab | Kind::Popup | Kind::FrameOrWorker => InitiatorKind::FrameOrWorker,
            },
            source: self.source.clone(),
            allowed_origins: self.allowed_origins.clone(),
        }
    }
}

impl ScriptHost for CallerHandle {
    fn initiator(&self) -> &Initiator {
        &self.initiator
    }

    fn may_be_opening_socket<'a>(&'a self, host: &'a Host, port: u16) -> BoxFuture<'a, bool> {
        Box::pin(
            self.callers
                .may_be_opening_socket(&self.session_id, host, port),
        )
    }
}

/// A frame that has a session of its own is also known to the caller around it.
fn with_frame<'a>(callers: &'a HashMap<String, Caller>, frame: &str) -> Option<&'a Caller> {
    let own = callers.values().find(|caller| caller.id == frame);
    own.or_else(|| {
        callers
            .values()
            .find(|caller| caller.frames.contains(frame))
    })
}

fn host_and_port(address: &str) -> Option<(Host, u16)> {
    let url = Url::parse(address).ok()?;
    Some((url.host()?.to_owned(), url.port_or_known_default()?))
}
