//! A browser's way to the network: its proxy, its held requests, and who makes them.

use std::io;

use futures_util::future::BoxFuture;
use url::{Host, Origin, Url};

/// The ports of a SOCKS5 proxy on 127.0.0.1. SOCKS does not say what a connection is for, so each
/// kind has a port.
#[derive(Debug, Clone, Copy)]
pub struct ProxyPorts {
    pub http: u16,
    pub https: u16,
    pub websocket: u16,
}

/// What the device knows of the machine's own proxies.
#[derive(Clone, Copy)]
pub struct UpstreamProxies {
    /// The device has been told how pages are to go out, be it through no proxy.
    pub is_configured: bool,
    /// This says how to tell it, and ends an error message.
    pub advice: &'static str,
}

/// Why the device's proxy made no connection.
#[derive(Debug, Clone)]
pub enum ConnectError {
    Denied(String),
    NameNotFound,
    Connect(io::ErrorKind),
    /// The machine's own proxy did not make it.
    Upstream(String),
}

/// Why a request failed.
#[derive(Debug, Clone, PartialEq)]
pub struct LoadError {
    pub kind: LoadErrorKind,
    /// The engine's own name for the error, which people can search for.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum LoadErrorKind {
    /// The browser gave the request up, and shows no error page.
    Aborted,
    /// The site answered with a status that calls for a password, or with an error status and no
    /// body. The browser shows a page of its own for that.
    SiteAnswered,
    /// The device's proxy made no connection, and only that proxy knows why.
    ProxyFailed,
    /// The request ended in [`HeldRequest::deny`].
    HeldAndDenied,
    /// The request ended in [`HeldRequest::block`].
    HeldAndBlocked,
    /// The error was made from [`ConnectError::Denied`], with this reason.
    Denied(String),
    /// Any other error. The advice gives its cause and the next step, where the engine knows them.
    Other { advice: Option<&'static str> },
}

/// A request that waits until one of the methods that consume it is called.
pub trait HeldRequest: Send + Sync {
    fn info(&self) -> &RequestInfo;

    /// Looks up who makes the request. There is nobody once its frame has gone.
    fn initiator(&self) -> Option<Initiator>;

    fn proceed(self: Box<Self>);

    /// Fails the request because the device's guard forbids it.
    fn deny(self: Box<Self>);

    /// Fails the request because an operator's rule says so.
    fn block(self: Box<Self>);

    fn answer(self: Box<Self>, response: MockResponse);
}

pub struct RequestInfo {
    /// The id of the frame or the worker that makes the request.
    pub frame: String,
    pub url: String,
    pub method: String,
    pub is_navigation: bool,
    /// The host in its `Origin` or else its `Referer`, neither of which a page can forge.
    pub referring_host: Option<Host>,
}

pub struct MockResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// A page, frame or worker that makes requests.
#[derive(Debug, Clone)]
pub struct Initiator {
    pub kind: InitiatorKind,
    pub source: Source,
    /// What [`crate::Listener::allowed_origins`] said of its store when it began.
    pub allowed_origins: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum InitiatorKind {
    TopFrame,
    ServiceWorker,
    FrameOrWorker,
}

/// Whose scripts run in a document or a worker. A document that has no host, such as a blank frame,
/// has those of its maker.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// It is an empty tab or the device's own page, where only jobs run scripts.
    Jobs,
    Host(Host),
    Unknown,
}

/// Something that runs scripts, and so can open WebSockets. Those cannot be held, so the device's
/// proxy has to ask who is behind one.
pub trait ScriptHost: Send + Sync {
    fn initiator(&self) -> &Initiator;

    /// The answer is also yes when the engine cannot rule it out.
    fn may_be_opening_socket<'a>(&'a self, host: &'a Host, port: u16) -> BoxFuture<'a, bool>;
}

/// Returns the host of an address or an origin. That of a `blob:` is its maker's.
pub fn host_of(address: &str) -> Option<Host> {
    match Url::parse(address).ok()?.origin() {
        Origin::Tuple(_, host, _) => Some(host),
        Origin::Opaque(_) => None,
    }
}
