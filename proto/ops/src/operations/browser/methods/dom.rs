//! Reading a page's DOM, and running JavaScript in it.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetDom {
    /// Of this element; html unless given
    pub selector: Option<String>,
    #[serde(flatten)]
    pub matching: Matching,
    /// Leave out elements more than this many levels down
    #[schemars(range(min = 0, max = 1000))]
    pub depth: Option<u64>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetDom {
    const NAME: &str = "get-dom";
    const HELP: &str = "Read HTML";
    const ANSWERS: &str = "html, nodeCount";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct QuerySelector {
    #[serde(flatten)]
    pub element: ElementQuery,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for QuerySelector {
    const NAME: &str = "query-selector";
    const HELP: &str = "Describe the first visible match of a selector";
    const ANSWERS: &str = "found, element{tag, id, text, classes, rect, visible, attributes}";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct QuerySelectorAll {
    /// CSS, or the element's whole text, label or name
    pub selector: String,
    /// A part of the text will do
    #[serde(default)]
    pub partial: bool,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for QuerySelectorAll {
    const NAME: &str = "query-selector-all";
    const HELP: &str = "Count the matches of a selector, and describe the first 100";
    const ANSWERS: &str = "count, elements[{tag, id, text, rect}]";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetElementText {
    #[serde(flatten)]
    pub element: ElementQuery,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetElementText {
    const NAME: &str = "get-element-text";
    const HELP: &str = "Read an element's text";
    const ANSWERS: &str = "text";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetAttributes {
    #[serde(flatten)]
    pub element: ElementQuery,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetAttributes {
    const NAME: &str = "get-attributes";
    const HELP: &str = "Read an element's attributes";
    const ANSWERS: &str = "attributes";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct IsElementObscured {
    #[serde(flatten)]
    pub element: ElementQuery,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for IsElementObscured {
    const NAME: &str = "is-element-obscured";
    const HELP: &str =
        "Say whether a phone's keyboard hides an element; Chromium has no such keyboard";
    const ANSWERS: &str = "element, obscured, reason, keyboardOverlap, suggestion";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Evaluate {
    /// The script; if its value is a promise, that is awaited
    pub expression: String,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Evaluate {
    const NAME: &str = "evaluate";
    const HELP: &str = "Run JavaScript in the page and return its value as JSON";
    const ANSWERS: &str = "result, type";
    const EFFECT: Effect = Effect::Mutates;
    // JavaScript can read cookies.
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueryShadowDom {
    /// The element that has the shadow root
    pub host_selector: String,
    /// What to find there; anything unless given
    pub shadow_selector: Option<String>,
    /// Also look in shadow roots within it; true unless given
    #[serde(default = "yes")]
    pub pierce: bool,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for QueryShadowDom {
    const NAME: &str = "query-shadow-dom";
    const HELP: &str = "Find an element inside a shadow root";
    const ANSWERS: &str =
        "found, element{tag, text, selector, shadowHost, rect, visible, interactable}";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetShadowRoots {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetShadowRoots {
    const NAME: &str = "get-shadow-roots";
    const HELP: &str = "List the open shadow roots";
    const ANSWERS: &str = "hosts[{selector, tag, mode, childCount}], count";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WatchMutations {
    /// Within this element; body unless given
    pub selector: Option<String>,
    #[serde(flatten)]
    pub matching: Matching,
    /// Record attributes; true unless given
    #[serde(default = "yes")]
    pub attributes: bool,
    /// Record added and removed nodes; true unless given
    #[serde(default = "yes")]
    pub child_list: bool,
    /// Include descendants; true unless given
    #[serde(default = "yes")]
    pub subtree: bool,
    /// Record changes to text
    #[serde(default)]
    pub character_data: bool,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for WatchMutations {
    const NAME: &str = "watch-mutations";
    const HELP: &str = "Start to record changes to the DOM, for as long as the document lasts";
    const ANSWERS: &str = "watchId, watching";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GetMutations {
    /// From watch-mutations
    pub watch_id: String,
    /// Forget it; true unless given
    #[serde(default = "yes")]
    pub clear: bool,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetMutations {
    const NAME: &str = "get-mutations";
    const HELP: &str = "Read what a watch has recorded";
    const ANSWERS: &str = "mutations[{type, target, timestamp, added, removed, attribute, \
        oldValue, newValue}], count, hasMore";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StopWatching {
    /// From watch-mutations
    pub watch_id: String,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for StopWatching {
    const NAME: &str = "stop-watching";
    const HELP: &str = "End a watch";
    const ANSWERS: &str = "totalMutations";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}
