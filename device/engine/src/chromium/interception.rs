//! Requests that DevTools' `Fetch` domain holds.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{callers::Callers, cdp::Session};
use crate::network::{HeldRequest, Initiator, MockResponse, RequestInfo, host_of};

/// The parameters of `Fetch.requestPaused`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestPaused {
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

pub struct PausedRequest {
    id: String,
    info: RequestInfo,
    browser: Session,
    callers: Arc<Callers>,
}

impl PausedRequest {
    pub fn new(paused: RequestPaused, browser: Session, callers: Arc<Callers>) -> Self {
        let referring_host = ["Origin", "Referer"]
            .iter()
            .find_map(|name| host_of(paused.request.headers.get(*name)?));
        let info = RequestInfo {
            frame: paused.frame_id,
            url: paused.request.url,
            method: paused.request.method,
            is_navigation: paused.resource_type == "Document",
            referring_host,
        };
        Self {
            id: paused.request_id,
            info,
            browser,
            callers,
        }
    }

    /// The reason comes back in the request's error, where `net_errors` reads it.
    fn fail(&self, reason: &str) {
        let params = json!({"requestId": self.id, "errorReason": reason});
        self.browser.send("Fetch.failRequest", params);
    }
}

impl HeldRequest for PausedRequest {
    fn info(&self) -> &RequestInfo {
        &self.info
    }

    fn initiator(&self) -> Option<Initiator> {
        self.callers.initiator_of(&self.info.frame)
    }

    fn proceed(self: Box<Self>) {
        self.browser
            .send("Fetch.continueRequest", json!({"requestId": self.id}));
    }

    fn deny(self: Box<Self>) {
        self.fail("BlockedByClient");
    }

    fn block(self: Box<Self>) {
        self.fail("AccessDenied");
    }

    fn answer(self: Box<Self>, response: MockResponse) {
        let headers: Value = response
            .headers
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        let params = json!({
            "requestId": self.id, "responseCode": response.status, "responsePhrase": "Mocked",
            "responseHeaders": headers,
            "body": data_encoding::BASE64.encode(response.body.as_bytes()),
        });
        self.browser.send("Fetch.fulfillRequest", params);
    }
}
