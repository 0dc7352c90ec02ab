//! Going to pages, and waiting for them.

use super::prelude::*;

const LOADED: &str = "url, title, loadTime, status";

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Navigate {
    /// The whole address, such as https://example.com/
    pub url: String,
    /// If the page warns before it is left, leave that dialog for `handle-dialog`
    #[serde(default)]
    pub ask_first: bool,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Navigate {
    const NAME: &str = "navigate";
    const HELP: &str = "Open an address and wait for the page to load";
    const ANSWERS: &str = LOADED;
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Back {
    /// If the page warns before it is left, leave that dialog for `handle-dialog`
    #[serde(default)]
    pub ask_first: bool,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Back {
    const NAME: &str = "back";
    const HELP: &str = "Go back one page";
    const ANSWERS: &str = LOADED;
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forward {
    /// If the page warns before it is left, leave that dialog for `handle-dialog`
    #[serde(default)]
    pub ask_first: bool,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Forward {
    const NAME: &str = "forward";
    const HELP: &str = "Go forward one page";
    const ANSWERS: &str = LOADED;
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reload {
    /// If the page warns before it is left, leave that dialog for `handle-dialog`
    #[serde(default)]
    pub ask_first: bool,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Reload {
    const NAME: &str = "reload";
    const HELP: &str = "Load the page again";
    const ANSWERS: &str = LOADED;
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetCurrentUrl {
    #[serde(flatten)]
    pub page: InDocument,
}

impl Method for GetCurrentUrl {
    const NAME: &str = "get-current-url";
    const HELP: &str = "Show the tab's address and title";
    const ANSWERS: &str = "url, title";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct WaitForNavigation {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for WaitForNavigation {
    const NAME: &str = "wait-for-navigation";
    const HELP: &str = "Wait for the page that the last action led to, or else for the next";
    const ANSWERS: &str = LOADED;
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct WaitForElement {
    #[serde(flatten)]
    pub element: ElementQuery,
    /// What to wait for; visible unless given
    #[serde(default)]
    pub state: ElementState,
    /// Give up after this many milliseconds; 5000 unless given
    #[serde(default = "number::<5000>")]
    #[schemars(range(min = 1, max = MAX_TIMEOUT_MS))]
    pub timeout: u64,
    #[serde(flatten)]
    pub page: InDocument,
}

impl Method for WaitForElement {
    const NAME: &str = "wait-for-element";
    const HELP: &str = "Wait for an element to appear or to go";
    const ANSWERS: &str = "element{tag, classes, visible}, waitTime";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    #[derive(Default)]
    pub enum ElementState {
        Attached = "attached",
        #[default]
        Visible = "visible",
        Hidden = "hidden",
    }
}
