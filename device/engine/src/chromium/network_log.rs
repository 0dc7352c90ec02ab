//! Turns the events of DevTools' `Network` domain into [`LogEvent`]s.

use serde_json::Value;

use super::{
    cdp::{self, Session, excerpt_of},
    net_errors,
};
use crate::logs::{BodyKey, LogEvent, RequestEvent, RequestStart, Response, SocketEvent};

const RESOURCE_KINDS: [&str; 7] = [
    "document",
    "script",
    "stylesheet",
    "image",
    "font",
    "xhr",
    "fetch",
];

/// Each phase of a request, with the marks at which it begins and ends.
const PHASES: [(&str, &str, &str); 5] = [
    ("dnsLookup", "dnsStart", "dnsEnd"),
    ("tcpConnect", "connectStart", "connectEnd"),
    ("tlsHandshake", "sslStart", "sslEnd"),
    ("requestSent", "sendStart", "sendEnd"),
    ("waiting", "sendEnd", "receiveHeadersEnd"),
];

pub fn translate(from: &Session, event: &cdp::Event, report: &mut dyn FnMut(LogEvent)) {
    let params = event.raw();
    let id = || excerpt_of(&params["requestId"]);
    if let Some(event) = socket_event(&event.method, params) {
        report(LogEvent::Socket { id: id(), event });
        return;
    }
    let mut report = |event| report(LogEvent::Request { id: id(), event });
    let clock = params["timestamp"].as_f64();
    match event.method.as_str() {
        "Network.requestWillBeSent" => {
            if let Some(redirect) = params.get("redirectResponse") {
                report(RequestEvent::Answered(response(redirect)));
                report(RequestEvent::Redirected { clock });
            }
            report(RequestEvent::Started(Box::new(start(from, params))));
        }
        "Network.responseReceived" => report(RequestEvent::Answered(response(&params["response"]))),
        "Network.dataReceived" => report(RequestEvent::DataReceived {
            bytes: params["dataLength"].as_u64().unwrap_or(0),
        }),
        "Network.loadingFinished" => report(RequestEvent::Finished {
            clock,
            transferred_bytes: params["encodedDataLength"].as_f64().unwrap_or(0.0) as u64,
            body_key: body_key(from),
        }),
        "Network.loadingFailed" => report(RequestEvent::Failed {
            clock,
            error: net_errors::parse(excerpt_of(&params["errorText"])),
        }),
        _ => {}
    }
}

/// Only the session that saw a response end can give its body.
fn body_key(session: &Session) -> BodyKey {
    BodyKey(session.id().unwrap_or_default().into())
}

fn start(from: &Session, params: &Value) -> RequestStart {
    let request = &params["request"];
    let kind = cdp::text_at(params, "/type");
    RequestStart {
        url: excerpt_of(&request["url"]),
        method: excerpt_of(&request["method"]),
        kind: RESOURCE_KINDS
            .into_iter()
            .find(|known| known.eq_ignore_ascii_case(kind))
            .unwrap_or("other"),
        initiator: excerpt_of(&params["initiator"]["type"]),
        unix_ms: params["wallTime"]
            .as_f64()
            .map(|seconds| (seconds * 1000.0) as u64),
        clock: params["timestamp"].as_f64().unwrap_or(0.0),
        headers: request["headers"].to_string(),
        body: request["postData"].as_str().map(str::to_owned),
        body_key: body_key(from),
    }
}

fn response(response: &Value) -> Response {
    // A mark that was not reached is negative.
    let mark = |name: &str| response["timing"][name].as_f64().filter(|ms| *ms >= 0.0);
    Response {
        status: response["status"].as_u64(),
        status_text: excerpt_of(&response["statusText"]),
        mime_type: excerpt_of(&response["mimeType"]),
        headers: response["headers"].to_string(),
        timing: PHASES
            .into_iter()
            .filter_map(|(phase, start, end)| Some((phase, mark(end)? - mark(start)?)))
            .collect(),
    }
}

fn socket_event(method: &str, params: &Value) -> Option<SocketEvent> {
    let data = || excerpt_of(&params["response"]["payloadData"]);
    Some(match method {
        "Network.webSocketCreated" => SocketEvent::Created {
            url: excerpt_of(&params["url"]),
        },
        "Network.webSocketHandshakeResponseReceived" => SocketEvent::Opened {
            protocol: socket_protocol(&params["response"]["headers"]).unwrap_or_default(),
        },
        "Network.webSocketFrameSent" => SocketEvent::Sent { data: data() },
        "Network.webSocketFrameReceived" => SocketEvent::Received { data: data() },
        "Network.webSocketClosed" => SocketEvent::Closed,
        _ => return None,
    })
}

fn socket_protocol(headers: &Value) -> Option<String> {
    let mut headers = headers.as_object()?.iter();
    let (_, value) =
        headers.find(|(name, _)| name.eq_ignore_ascii_case("sec-websocket-protocol"))?;
    Some(excerpt_of(value))
}
