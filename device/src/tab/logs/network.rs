//! Each request with its response.

use drover_proto::time::{iso, unix_ms};
use serde_json::{Value, json};

use super::{Ring, text};
use crate::cdp::Session;

pub struct Exchange {
    pub id: String,
    /// Which of the tab's sessions can give its body.
    pub session: Session,
    pub url: String,
    pub method: String,
    pub kind: &'static str,
    pub started_ms: u64,
    pub status: Option<u64>,
    pub error: Option<String>,
    pub size: u64,
    pub transfer_size: u64,
    /// In milliseconds, once it has ended.
    pub duration: Option<f64>,
    pub redirected: bool,
    initiator: String,
    /// In seconds, by Chromium's own clock.
    began: f64,
    status_text: String,
    mime_type: String,
    request_body: Option<String>,
    /// These three are JSON.
    request_headers: String,
    response_headers: String,
    timing: String,
}

pub fn record(log: &mut Ring<Exchange>, method: &str, params: &Value, from: &Session) {
    let id = params["requestId"].as_str().unwrap_or_default();
    let response = params.get("response").or(params.get("redirectResponse"));
    let headers = response.map(|response| response["headers"].to_string());
    let known = (method != "Network.requestWillBeSent" || response.is_some()).then(|| {
        log.find(headers.as_ref().map_or(0, String::len), |exchange| {
            exchange.id == id
        })
    });
    if let Some((_, exchange)) = known.flatten() {
        if let Some((response, headers)) = response.zip(headers) {
            exchange.answered(response, headers);
        }
        exchange.went_on(method, params, from);
    }
    if method == "Network.requestWillBeSent"
        && !text(&params["request"]["url"]).starts_with("data:")
    {
        let exchange = Exchange::new(params, from);
        let texts = exchange.url.len() + exchange.request_headers.len();
        let bytes =
            size_of::<Exchange>() + texts + exchange.request_body.as_ref().map_or(0, String::len);
        log.push(exchange, bytes);
    }
}

impl Exchange {
    fn new(params: &Value, session: &Session) -> Self {
        let (request, kind) = (&params["request"], text(&params["type"]));
        let kinds = [
            "document",
            "script",
            "stylesheet",
            "image",
            "font",
            "xhr",
            "fetch",
        ];
        Self {
            id: text(&params["requestId"]),
            session: session.clone(),
            url: text(&request["url"]),
            method: text(&request["method"]),
            kind: kinds
                .into_iter()
                .find(|known| known.eq_ignore_ascii_case(&kind))
                .unwrap_or("other"),
            started_ms: params["wallTime"]
                .as_f64()
                .map_or_else(unix_ms, |seconds| (seconds * 1000.0) as u64),
            status: None,
            error: None,
            size: 0,
            transfer_size: 0,
            duration: None,
            redirected: false,
            initiator: text(&params["initiator"]["type"]),
            began: params["timestamp"].as_f64().unwrap_or_default(),
            status_text: String::new(),
            mime_type: String::new(),
            request_body: request["postData"].as_str().map(str::to_owned),
            request_headers: request["headers"].to_string(),
            response_headers: "{}".to_owned(),
            timing: "{}".to_owned(),
        }
    }

    fn answered(&mut self, response: &Value, headers: String) {
        (self.status, self.response_headers) = (response["status"].as_u64(), headers);
        (self.status_text, self.mime_type) =
            (text(&response["statusText"]), text(&response["mimeType"]));
        let spans = [
            ("dnsLookup", "dnsStart", "dnsEnd"),
            ("tcpConnect", "connectStart", "connectEnd"),
            ("tlsHandshake", "sslStart", "sslEnd"),
            ("requestSent", "sendStart", "sendEnd"),
            ("waiting", "sendEnd", "receiveHeadersEnd"),
        ];
        let at = |key: &str| response["timing"][key].as_f64().filter(|ms| *ms >= 0.0);
        let timing = spans
            .into_iter()
            .filter_map(|(name, from, to)| Some((name, tenths(at(to)? - at(from)?))));
        self.timing = timing.collect::<Value>().to_string();
    }

    fn went_on(&mut self, method: &str, params: &Value, from: &Session) {
        let elapsed = params["timestamp"]
            .as_f64()
            .map(|now| tenths((now - self.began) * 1000.0));
        match method {
            "Network.dataReceived" => {
                self.size += params["dataLength"].as_u64().unwrap_or_default()
            }
            "Network.requestWillBeSent" => (self.duration, self.redirected) = (elapsed, true),
            "Network.loadingFailed" => {
                (self.duration, self.error) = (elapsed, Some(text(&params["errorText"])))
            }
            "Network.loadingFinished" => {
                self.transfer_size =
                    params["encodedDataLength"].as_f64().unwrap_or_default() as u64;
                (self.duration, self.session) = (elapsed, from.clone());
            }
            _ => {}
        }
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
        ];
        let mut marks = marks.into_iter().chain([("font", "Font"), ("xml", "XML")]);
        marks
            .find(|(mark, _)| self.mime_type.contains(mark))
            .map_or("Other", |(_, category)| category)
    }

    /// As `get-network-log` lists it.
    pub fn logged(&self) -> Value {
        let mut timing: Value = self.timing.parse().unwrap_or_default();
        timing["started"] = iso(self.started_ms).into();
        timing["total"] = self.duration.into();
        json!({
            "url": self.url, "type": self.kind, "method": self.method, "status": self.status,
            "statusText": self.error.as_ref().unwrap_or(&self.status_text), "mimeType": self.mime_type,
            "size": self.size, "transferSize": self.transfer_size, "initiator": self.initiator, "timing": timing,
        })
    }

    /// As the inspector lists it.
    pub fn listed(&self, index: u64) -> Value {
        json!({
            "index": index, "method": self.method, "url": self.url, "statusCode": self.status.unwrap_or(0),
            "contentType": self.mime_type, "category": self.category(), "duration": self.duration, "size": self.size,
        })
    }

    /// All but the response's body.
    pub fn detail(&self, index: u64) -> Value {
        let mut detail = self.listed(index);
        detail["id"] = self.id.as_str().into();
        detail["initiator"] = self.initiator.as_str().into();
        detail["startTime"] = iso(self.started_ms).into();
        detail["requestHeaders"] = self.request_headers.parse().unwrap_or_default();
        detail["responseHeaders"] = self.response_headers.parse().unwrap_or_default();
        detail["requestBody"] = self.request_body.clone().into();
        detail
    }
}

fn tenths(ms: f64) -> f64 {
    (ms * 10.0).round() / 10.0
}
