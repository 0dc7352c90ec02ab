//! A tab's requests and WebSockets.

use super::prelude::*;

const REQUEST_DETAIL: &str = "id, method, url, statusCode, category, requestHeaders, \
        responseHeaders, requestBody, responseBody";

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetNetworkLog {
    /// Only of this type
    #[serde(rename = "type")]
    pub resource_type: Option<ResourceType>,
    /// Only in this state
    pub status: Option<RequestStatus>,
    /// Only from this time on: ISO 8601, or Unix milliseconds
    pub since: Option<String>,
    /// At most this many, the newest; 200 unless given
    #[serde(default = "number::<200>")]
    #[schemars(range(min = 1, max = 100_000))]
    pub limit: u64,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetNetworkLog {
    const NAME: &str = "get-network-log";
    const HELP: &str = "List the tab's requests, with their timing";
    const ANSWERS: &str = "entries[{url, type, method, status, mimeType, size, transferSize, \
        timing}], count, hasMore, summary";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ClearNetworkLog {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for ClearNetworkLog {
    const NAME: &str = "clear-network-log";
    const HELP: &str = "Forget the tab's requests";
    const ANSWERS: &str = "cleared";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetResourceTimeline {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetResourceTimeline {
    const NAME: &str = "get-resource-timeline";
    const HELP: &str = "Show when each part of the page loaded";
    const ANSWERS: &str = "pageUrl, navigationStart, domContentLoaded, domComplete, loadEvent, \
        resources[{url, type, start, end, status}]";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkList {
    /// Such as POST
    pub method: Option<String>,
    /// HTML, JSON, JS, CSS, Image, Font, XML or Other
    pub category: Option<String>,
    /// Such as 404 or 200-299
    pub status_range: Option<String>,
    /// Part of the address
    pub url_pattern: Option<String>,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for NetworkList {
    const NAME: &str = "network-list";
    const HELP: &str = "List the tab's requests for the inspector";
    const ANSWERS: &str =
        "entries[{index, method, url, statusCode, contentType, category, duration, size}], total";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct NetworkDetail {
    /// From network-list
    #[schemars(range(min = 0))]
    pub index: u64,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for NetworkDetail {
    const NAME: &str = "network-detail";
    const HELP: &str = "Show one request with its headers and bodies";
    const ANSWERS: &str = REQUEST_DETAIL;
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[Hidden::TrafficInResult];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkSelect {
    /// From network-list
    #[schemars(range(min = 0))]
    pub index: Option<u64>,
    /// Part of the address
    pub url_pattern: Option<String>,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for NetworkSelect {
    const NAME: &str = "network-select";
    const HELP: &str = "Pick a request, and show it";
    const ANSWERS: &str = REQUEST_DETAIL;
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[Hidden::TrafficInResult];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct NetworkCurrent {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for NetworkCurrent {
    const NAME: &str = "network-current";
    const HELP: &str = "Show the request that was picked";
    const ANSWERS: &str = REQUEST_DETAIL;
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[Hidden::TrafficInResult];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct NetworkClear {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for NetworkClear {
    const NAME: &str = "network-clear";
    const HELP: &str = "Forget the tab's requests";
    const ANSWERS: &str = "cleared";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetWebsockets {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetWebsockets {
    const NAME: &str = "get-websockets";
    const HELP: &str = "List the tab's WebSockets";
    const ANSWERS: &str = "connections[{url, readyState, protocol, messagesSent, \
        messagesReceived, createdAt}], count";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GetWebsocketMessages {
    /// Only of this one
    #[schemars(range(min = 0))]
    pub connection_index: Option<u64>,
    /// At most this many, the newest; 100 unless given
    #[serde(default = "number::<100>")]
    #[schemars(range(min = 1, max = 500))]
    pub limit: u64,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetWebsocketMessages {
    const NAME: &str = "get-websocket-messages";
    const HELP: &str = "Read what went over them";
    const ANSWERS: &str = "messages[{connectionIndex, direction, data, timestamp}], count";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[Hidden::TrafficInResult];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetRequestInterception {
    /// Each with pattern (a glob), action (block, mock or allow) and mockResponse
    #[schemars(length(max = 200))]
    pub rules: Vec<Params>,
    #[serde(flatten)]
    pub scope: SettingScope,
}

impl Method for SetRequestInterception {
    const NAME: &str = "set-request-interception";
    const HELP: &str = "Block or answer requests; the first rule that fits decides";
    const ANSWERS: &str = "activeRules";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetInterceptedRequests {
    /// Only from this time on: ISO 8601, or Unix milliseconds
    pub since: Option<String>,
    /// At most this many, the newest; 100 unless given
    #[serde(default = "number::<100>")]
    #[schemars(range(min = 1, max = 100_000))]
    pub limit: u64,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetInterceptedRequests {
    const NAME: &str = "get-intercepted-requests";
    const HELP: &str = "List the tab's requests that were blocked or answered";
    const ANSWERS: &str = "requests[{url, method, action, rule, timestamp}], count";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ClearRequestInterception {
    #[serde(flatten)]
    pub scope: SettingScope,
}

impl Method for ClearRequestInterception {
    const NAME: &str = "clear-request-interception";
    const HELP: &str = "Drop the rules";
    const ANSWERS: &str = "cleared";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    pub enum ResourceType {
        Document = "document",
        Script = "script",
        Stylesheet = "stylesheet",
        Image = "image",
        Font = "font",
        Xhr = "xhr",
        Fetch = "fetch",
        Websocket = "websocket",
        Other = "other",
    }
}

choice! {
    pub enum RequestStatus {
        Success = "success",
        Error = "error",
        Pending = "pending",
    }
}
