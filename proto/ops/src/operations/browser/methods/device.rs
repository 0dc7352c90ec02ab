//! The device itself, and the browser-control protocol.

use super::prelude::*;
use crate::operations::browser::control;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Control {
    /// Such as {"version":1,"method":"tabs.list"}; its method `documentation` has the rest
    pub request: Params,
    /// In place of the request's own: a tab's id, its name, or `active`
    pub tab_id: Option<String>,
    /// Act only on this document, as named by an earlier reply; refuse if it is gone
    pub document: Option<String>,
}

impl Method for Control {
    const NAME: &str = "control";
    const HELP: &str = "Send one browser-control v1 request: snapshots, references and locators";
    const ANSWERS: &str = "the protocol's own envelope";
    const EFFECT: Effect = Effect::MutatesIf(control::mutates);
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsUnlessPasting;
    const HIDES: &[Hidden] = &[
        Hidden::EnteredSecrets,
        Hidden::Typed("request/params/text"),
        Hidden::Typed("request/params/value"),
    ];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetDeviceInfo {}

impl Method for GetDeviceInfo {
    const NAME: &str = "get-device-info";
    const HELP: &str = "Describe the device";
    const ANSWERS: &str = "name, platform, version, device, display, browser, app";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetCapabilities {}

impl Method for GetCapabilities {
    const NAME: &str = "get-capabilities";
    const HELP: &str = "List the methods that the device serves";
    const ANSWERS: &str = "version, platform, supported, partial, unsupported";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Present {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for Present {
    const NAME: &str = "present";
    const HELP: &str = "Bring the browser to the front";
    const ANSWERS: &str = "presented";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReportIssue {
    /// What kind of problem
    pub category: String,
    /// The method that had it
    pub command: String,
    /// What that said
    pub error: Option<String>,
    /// What was being done
    pub context: Option<String>,
    /// On which page
    pub url: Option<String>,
    /// With which parameters
    pub params: Option<Params>,
    /// Any other facts
    pub diagnostics: Option<Params>,
    /// A picture
    pub screenshot_base64: Option<String>,
}

impl Method for ReportIssue {
    const NAME: &str = "report-issue";
    const HELP: &str = "Leave a report of a problem in the device's folder";
    const ANSWERS: &str = "reportId, storedAt, platform, deviceId";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
    const CARRIES_FILES: bool = true;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct CloseBrowser {}

impl Method for CloseBrowser {
    const NAME: &str = "close-browser";
    const HELP: &str =
        "Close the browser; the next job opens it again, unless the device has no relay";
    const ANSWERS: &str = "accepted";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}
