//! What a tab reports for its console and network logs.
//!
//! Addresses and a page's words are already cut to the length of an [`crate::excerpt`].

use std::sync::Arc;

use crate::network::LoadError;

#[derive(Debug)]
pub enum LogEvent {
    Console(ConsoleMessage),
    ScriptError(ScriptError),
    /// A request keeps its id through redirects, and starts again after each.
    Request {
        id: String,
        event: RequestEvent,
    },
    Socket {
        id: String,
        event: SocketEvent,
    },
}

#[derive(Debug)]
pub struct ConsoleMessage {
    /// `debug`, `log`, `info`, `warn` or `error`.
    pub level: &'static str,
    pub text: String,
    pub location: SourceLocation,
}

/// An exception that nothing caught, or a rejected promise that nothing handled.
#[derive(Debug)]
pub struct ScriptError {
    pub is_rejection: bool,
    pub text: String,
    pub location: SourceLocation,
}

/// Lines and columns count from 1.
#[derive(Debug)]
pub struct SourceLocation {
    pub url: String,
    pub line: Option<u64>,
    pub column: Option<u64>,
    pub stack: Option<String>,
}

/// Each `clock` is in seconds from a start that only the browser knows.
#[derive(Debug)]
pub enum RequestEvent {
    Started(Box<RequestStart>),
    Answered(Response),
    Redirected {
        clock: Option<f64>,
    },
    DataReceived {
        bytes: u64,
    },
    Finished {
        clock: Option<f64>,
        transferred_bytes: u64,
        body_key: BodyKey,
    },
    Failed {
        clock: Option<f64>,
        error: LoadError,
    },
}

#[derive(Debug)]
pub struct RequestStart {
    pub url: String,
    pub method: String,
    /// `document`, `script`, `stylesheet`, `image`, `font`, `xhr`, `fetch` or `other`.
    pub kind: &'static str,
    /// What led to the request, such as `parser` or `script`.
    pub initiator: String,
    pub unix_ms: Option<u64>,
    pub clock: f64,
    /// A JSON object, as text.
    pub headers: String,
    pub body: Option<String>,
    pub body_key: BodyKey,
}

#[derive(Debug)]
pub struct Response {
    pub status: Option<u64>,
    pub status_text: String,
    pub mime_type: String,
    /// A JSON object, as text.
    pub headers: String,
    /// The milliseconds that each phase took, of `dnsLookup`, `tcpConnect`, `tlsHandshake`,
    /// `requestSent` and `waiting`. Those that did not happen are left out.
    pub timing: Vec<(&'static str, f64)>,
}

#[derive(Debug)]
pub enum SocketEvent {
    Created { url: String },
    Opened { protocol: String },
    Sent { data: String },
    Received { data: String },
    Closed,
}

/// Tells the engine where it keeps a response's body.
#[derive(Debug, Clone)]
pub struct BodyKey(pub(crate) Arc<str>);

pub struct ResponseBody {
    pub text: String,
    pub is_base64: bool,
}
