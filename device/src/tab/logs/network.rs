//! Each request with its response.

use drover_engine::{BodyKey, LoadError, RequestEvent, RequestStart, Response};
use drover_proto::time::{iso, unix_ms};
use serde_json::{Value, json};

use super::ring::Ring;

pub struct Exchange {
    pub id: String,
    pub body_key: BodyKey,
    pub url: String,
    pub method: String,
    pub kind: &'static str,
    pub started_ms: u64,
    pub status: Option<u64>,
    pub error: Option<Box<LoadError>>,
    pub size: u64,
    pub transfer_size: u64,
    /// This is in milliseconds, and known once the request has ended.
    pub duration: Option<f64>,
    pub redirected: bool,
    initiator: String,
    /// This is in seconds, by the browser's own clock.
    began: f64,
    status_text: String,
    mime_type: String,
    request_body: Option<String>,
    /// These three are JSON, kept as text since that takes less room.
    request_headers: String,
    response_headers: String,
    timing: String,
}

pub fn record(log: &mut Ring<Exchange>, id: String, event: RequestEvent) {
    let added_bytes = match event {
        RequestEvent::Started(start) => return add(log, id, *start),
        RequestEvent::Answered(ref response) => response.headers.len(),
        _ => 0,
    };
    if let Some((_, exchange)) = log.find(added_bytes, |exchange| exchange.id == id) {
        exchange.update(event);
    }
}

fn add(log: &mut Ring<Exchange>, id: String, start: RequestStart) {
    if start.url.starts_with("data:") {
        return;
    }
    let body_bytes = start.body.as_ref().map_or(0, String::len);
    let bytes = size_of::<Exchange>() + start.url.len() + start.headers.len() + body_bytes;
    log.push(Exchange::new(id, start), bytes);
}

impl Exchange {
    fn new(id: String, start: RequestStart) -> Self {
        Self {
            id,
            body_key: start.body_key,
            url: start.url,
            method: start.method,
            kind: start.kind,
            started_ms: start.unix_ms.unwrap_or_else(unix_ms),
            status: None,
            error: None,
            size: 0,
            transfer_size: 0,
            duration: None,
            redirected: false,
            initiator: start.initiator,
            began: start.clock,
            status_text: String::new(),
            mime_type: String::new(),
            request_body: start.body,
            request_headers: start.headers,
            response_headers: "{}".to_owned(),
            timing: "{}".to_owned(),
        }
    }

    fn update(&mut self, event: RequestEvent) {
        match event {
            RequestEvent::Started(_) => {}
            RequestEvent::Answered(response) => self.take_response(response),
            RequestEvent::DataReceived { bytes } => self.size += bytes,
            RequestEvent::Redirected { clock } => {
                self.end(clock);
                self.redirected = true;
            }
            RequestEvent::Failed { clock, error } => {
                self.end(clock);
                self.error = Some(Box::new(error));
            }
            RequestEvent::Finished {
                clock,
                transferred_bytes,
                body_key,
            } => {
                self.end(clock);
                self.transfer_size = transferred_bytes;
                self.body_key = body_key;
            }
        }
    }

    fn take_response(&mut self, response: Response) {
        self.status = response.status;
        self.status_text = response.status_text;
        self.mime_type = response.mime_type;
        self.response_headers = response.headers;
        let timing = response
            .timing
            .into_iter()
            .map(|(phase, ms)| (phase, tenths(ms)));
        self.timing = timing.collect::<Value>().to_string();
    }

    fn end(&mut self, clock: Option<f64>) {
        self.duration = clock.map(|now| tenths((now - self.began) * 1000.0));
    }

    pub fn state(&self) -> &'static str {
        match (self.status, &self.error) {
            (Some(400..), _) | (_, Some(_)) => "error",
            (Some(_), _) => "success",
            (None, None) => "pending",
        }
    }

    pub fn category(&self) -> &'static str {
        let marks = [
            ("html", "HTML"),
            ("json", "JSON"),
            ("javascript", "JS"),
            ("css", "CSS"),
            ("image/", "Image"),
            ("font", "Font"),
            ("xml", "XML"),
        ];
        marks
            .into_iter()
            .find(|(mark, _)| self.mime_type.contains(mark))
            .map_or("Other", |(_, category)| category)
    }

    /// Returns the entry of `get-network-log`.
    pub fn logged(&self) -> Value {
        let status_text = self
            .error
            .as_ref()
            .map_or(&self.status_text, |error| &error.text);
        let mut timing = own_json(&self.timing);
        timing["started"] = iso(self.started_ms).into();
        timing["total"] = self.duration.into();
        json!({
            "url": self.url, "type": self.kind, "method": self.method, "status": self.status,
            "statusText": status_text, "mimeType": self.mime_type,
            "size": self.size, "transferSize": self.transfer_size, "initiator": self.initiator, "timing": timing,
        })
    }

    /// Returns the entry of the inspector's list.
    pub fn listed(&self, index: u64) -> Value {
        json!({
            "index": index, "method": self.method, "url": self.url, "statusCode": self.status.unwrap_or(0),
            "contentType": self.mime_type, "category": self.category(), "duration": self.duration, "size": self.size,
        })
    }

    /// Returns all but the response's body.
    pub fn detail(&self, index: u64) -> Value {
        let mut detail = self.listed(index);
        detail["id"] = self.id.as_str().into();
        detail["initiator"] = self.initiator.as_str().into();
        detail["startTime"] = iso(self.started_ms).into();
        detail["requestHeaders"] = own_json(&self.request_headers);
        detail["responseHeaders"] = own_json(&self.response_headers);
        detail["requestBody"] = self.request_body.clone().into();
        detail
    }
}

fn tenths(ms: f64) -> f64 {
    (ms * 10.0).round() / 10.0
}

/// Reads back JSON that this process has written. Were that ever to fail, the text would show as it
/// is.
fn own_json(text: &str) -> Value {
    text.parse().unwrap_or_else(|_| json!({"unreadable": text}))
}
