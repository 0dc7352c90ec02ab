//! Keeps pages of the public web from calling local services, which Chromium stops doing behind a
//! proxy.
//!
//! Each tab, each frame from another site and each worker has a session of its own, and is a
//! *caller* here. Once a browser is on its way to a public page, its requests are held and put to
//! [`Callers::allows`]. A WebSocket cannot be held, so the proxy asks about those.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use drover_proto::model_limits::covers;
use futures_util::future::{BoxFuture, join_all};
use serde_json::{Value, json};
use url::{Host, Origin, Url};

use super::start_page;
use crate::{
    cdp::{self, Event, Session},
    guard::{BLANK, Guard, Pages, Target},
    lock,
};

pub struct Callers {
    guard: Arc<Guard>,
    by_session: Mutex<HashMap<String, Caller>>,
}

struct Caller {
    session: Session,
    /// That of its outermost frame, or of the worker.
    id: String,
    /// The session of the caller that it is in.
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
    /// For a model's tabs, all that they may reach.
    origins: Vec<String>,
    /// The other frames in it, which are of the same site.
    frames: HashSet<String>,
    /// The WebSockets that it is opening, by their requests.
    sockets: HashMap<String, Target>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tab,
    Popup,
    ServiceWorker,
    FrameOrWorker,
}

/// Whose scripts run in a caller. A document that has no host, such as a blank frame, has those of
/// its maker.
#[derive(Clone, PartialEq)]
enum Source {
    /// An empty tab or the start page, where only jobs run any.
    Jobs,
    Host(Host),
    Unknown,
}

/// A request that is held.
pub struct Call<'a> {
    /// A frame's id, or a worker's.
    pub frame: &'a str,
    pub url: &'a str,
    pub is_navigation: bool,
    /// Its `Origin` or else its `Referer`, neither of which a page can forge.
    pub named_source: Option<Host>,
}

/// The host of an address or an origin. That of a `blob:` is its maker's.
pub fn host_of(address: &str) -> Option<Host> {
    match Url::parse(address).ok()?.origin() {
        Origin::Tuple(_, host, _) => Some(host),
        Origin::Opaque(_) => None,
    }
}

impl Source {
    fn at(address: &str) -> Option<Self> {
        if start_page::is_meant_by(address) {
            Some(Self::Jobs)
        } else {
            host_of(address).map(Self::Host)
        }
    }
}

impl Callers {
    pub fn new(guard: Arc<Guard>) -> Self {
        Self {
            guard,
            by_session: Mutex::default(),
        }
    }

    /// Takes in the parameters of `Target.attachedToTarget`, before the target runs.
    pub fn add(&self, parent: &Session, attached: &Value, origins: Vec<String>) {
        let text = |pointer: &str| {
            attached
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let (session, opener) = (
            parent.child(text("/sessionId")),
            text("/targetInfo/openerId"),
        );
        let kind = match text("/targetInfo/type") {
            "page" if opener.is_empty() => Kind::Tab,
            "page" => Kind::Popup,
            "service_worker" => Kind::ServiceWorker,
            _ => Kind::FrameOrWorker,
        };
        let mut callers = lock(&self.by_session);
        // It is a frame that opens a pop-up, and that may be from another site than its tab.
        let maker = parent.id().and_then(|id| callers.get(id));
        let maker = maker.or_else(|| with_frame(&callers, text("/targetInfo/openerFrameId")));
        let inherited = maker.map(|maker| maker.source.clone());
        let unmade = if kind == Kind::Tab {
            Source::Jobs
        } else {
            Source::Unknown
        };
        let source = Source::at(text("/targetInfo/url"))
            .or(inherited)
            .unwrap_or(unmade);
        self.hold_unless_local(&session, &source);
        let caller = Caller {
            session,
            id: text("/targetInfo/targetId").to_owned(),
            parent: parent.id().map(str::to_owned),
            kind,
            ran_unseen: kind == Kind::FrameOrWorker && attached["waitingForDebugger"] != true,
            is_halted: false,
            was_unused: false,
            source,
            origins,
            frames: HashSet::new(),
            sockets: HashMap::new(),
        };
        callers.insert(text("/sessionId").to_owned(), caller);
    }

    /// Those within it go too.
    pub fn remove(&self, session: &str) {
        let (mut callers, mut gone) = (lock(&self.by_session), vec![session.to_owned()]);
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

    /// Chromium never stops a service worker that has a session. This stops those that two sweeps
    /// found without a page.
    pub fn stop_unused_workers(&self) {
        let mut callers = lock(&self.by_session);
        let (workers, others): (Vec<_>, Vec<_>) = callers
            .values_mut()
            .partition(|it| it.kind == Kind::ServiceWorker);
        for worker in workers {
            let is_unused =
                !worker.is_halted && others.iter().all(|other| other.source != worker.source);
            if is_unused && worker.was_unused {
                worker
                    .session
                    .browser()
                    .send("Target.closeTarget", json!({"targetId": worker.id}));
            }
            worker.was_unused = is_unused;
        }
    }

    pub fn lose(&self, engine: &Session) {
        lock(&self.by_session).retain(|_, caller| !caller.session.shares_browser(engine));
    }

    /// Takes in an event of a caller's session.
    pub fn follow(&self, session: &str, event: &Event) {
        let text = |pointer: &str| {
            event
                .raw()
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let mut callers = lock(&self.by_session);
        let Some(caller) = callers.get_mut(session) else {
            return;
        };
        match event.method.as_str() {
            // This comes before a document is asked for, and again at each redirect.
            "Network.requestWillBeSent" if text("/type") == "Document" => {
                if let Some(source) = Source::at(text("/request/url")) {
                    self.hold_unless_local(&caller.session, &source);
                }
            }
            "Page.frameNavigated" if text("/frame/id") == caller.id => {
                caller.is_halted = false;
                caller.frames.clear();
                caller.sockets.clear();
                let is_emptied = caller.kind == Kind::Tab && text("/frame/url") == BLANK;
                self.show(
                    caller,
                    if is_emptied {
                        Some(Source::Jobs)
                    } else {
                        Source::at(text("/frame/url"))
                    },
                );
            }
            // A blank document has the origin of the page that sent the tab there.
            "Runtime.executionContextCreated"
                if text("/context/auxData/frameId") == caller.id
                    && text("/context/auxData/type") == "default" =>
            {
                self.show(caller, Source::at(text("/context/origin")));
            }
            "Inspector.targetCrashed" => {
                caller.is_halted = true;
                caller.sockets.clear();
                caller.session.fail_calls(&cdp::Error::Crashed);
            }
            "Page.javascriptDialogOpening" if text("/frameId") == caller.id => {
                caller.is_halted = true
            }
            "Inspector.targetReloadedAfterCrash" | "Page.javascriptDialogClosed" => {
                caller.is_halted = false
            }
            "Page.frameAttached" => drop(caller.frames.insert(text("/frameId").to_owned())),
            "Page.frameDetached" if text("/reason") != "swap" => {
                caller.frames.remove(text("/frameId"));
            }
            "Network.webSocketCreated" => {
                let target = Url::parse(text("/url")).ok().as_ref().and_then(Target::of);
                caller
                    .sockets
                    .extend(target.map(|target| (text("/requestId").to_owned(), target)));
            }
            "Network.webSocketHandshakeResponseReceived" | "Network.webSocketClosed" => {
                caller.sockets.remove(text("/requestId"));
            }
            _ => {}
        }
    }

    fn show(&self, caller: &mut Caller, source: Option<Source>) {
        if let Some(source) = source {
            self.hold_unless_local(&caller.session, &source);
            caller.source = source;
        }
    }

    /// Holding slows every navigation, so a browser that has shown only local pages does without
    /// it.
    fn hold_unless_local(&self, session: &Session, source: &Source) {
        if !self.is_known_local(source) {
            // The browser's own session never lets go.
            session.browser().hold_requests(true);
        }
    }

    fn is_known_local(&self, source: &Source) -> bool {
        match source {
            Source::Jobs => true,
            Source::Host(host) => self.guard.is_known_local(host),
            Source::Unknown => false,
        }
    }

    async fn is_local(&self, source: &Source) -> bool {
        match source {
            Source::Host(host) => self.guard.is_local(host).await,
            other => self.is_known_local(other),
        }
    }

    pub async fn allows(&self, call: Call<'_>) -> bool {
        let Some(target) = Url::parse(call.url).ok().as_ref().and_then(Target::of) else {
            return true;
        };
        let named = call.named_source.map(Source::Host);
        let (source, may_look_up) = match with_frame(&lock(&self.by_session), call.frame) {
            // A public page may lead its tab to a local one, as a sign-in does when it returns.
            Some(caller)
                if call.is_navigation
                    && caller.id == call.frame
                    && matches!(caller.kind, Kind::Tab | Kind::Popup) =>
            {
                return true;
            }
            // The proxy refuses it. A name that is looked up could carry data too.
            Some(caller) if !covers(&caller.origins, &target.to_string()) => return true,
            // It passes on the navigations to its own site, with the headers of whichever page led
            // there.
            Some(caller) if caller.kind == Kind::ServiceWorker => (caller.source.clone(), true),
            Some(caller) => (named.unwrap_or_else(|| caller.source.clone()), true),
            // Its frame has gone, and may have been a model's.
            None => (named.unwrap_or(Source::Unknown), false),
        };
        if self.guard.is_known_public(&target.host) || source == Source::Host(target.host.clone()) {
            return true;
        }
        self.is_local(&source).await || (may_look_up && !self.guard.is_local(&target.host).await)
    }

    async fn is_public_and_opening(
        &self,
        session: String,
        source: Source,
        socket: &Target,
    ) -> bool {
        if self.is_local(&source).await {
            return false;
        }
        // A script that keeps busy holds its events back. This command changes nothing, and is one
        // of the few that interrupt a script. Its answer, even an error, comes after those events.
        let interruption = lock(&self.by_session)
            .get(&session)
            .filter(|caller| !caller.is_halted)
            .map(|caller| {
                caller
                    .session
                    .run("Debugger.setBreakpointsActive", json!({"active": true}))
            });
        if let Some(interruption) = interruption {
            drop(interruption.await);
        }
        let callers = lock(&self.by_session);
        callers.get(&session).is_some_and(|caller| {
            caller.ran_unseen || caller.sockets.values().any(|opening| opening == socket)
        })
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

impl Pages for Callers {
    fn is_public_one_opening<'a>(&'a self, socket: &'a Target) -> BoxFuture<'a, bool> {
        let callers = lock(&self.by_session);
        let asking = callers
            .iter()
            .filter(|(_, caller)| covers(&caller.origins, &socket.to_string()))
            .map(|(session, caller)| {
                self.is_public_and_opening(session.clone(), caller.source.clone(), socket)
            });
        let asking = join_all(asking);
        Box::pin(async { asking.await.contains(&true) })
    }
}
