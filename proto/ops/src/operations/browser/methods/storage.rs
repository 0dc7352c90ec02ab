//! A page's storage, the clipboard and downloads.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetStorage {
    /// Which storage; local unless given
    #[serde(rename = "type", default)]
    pub area: StorageArea,
    /// Only this entry
    pub key: Option<String>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetStorage {
    const NAME: &str = "get-storage";
    const HELP: &str = "Read the page's storage";
    const ANSWERS: &str = "type, entries, count";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetStorage {
    /// The entry's name
    pub key: String,
    /// Its text
    pub value: String,
    /// Which storage; local unless given
    #[serde(rename = "type", default)]
    pub area: StorageArea,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for SetStorage {
    const NAME: &str = "set-storage";
    const HELP: &str = "Write to the page's storage";
    const ANSWERS: &str = "";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[Hidden::EnteredSecrets, Hidden::Typed("value")];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ClearStorage {
    /// Which storage; both unless given
    #[serde(rename = "type", default)]
    pub area: StorageAreas,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for ClearStorage {
    const NAME: &str = "clear-storage";
    const HELP: &str = "Empty the page's storage";
    const ANSWERS: &str = "cleared";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetClipboard {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetClipboard {
    const NAME: &str = "get-clipboard";
    const HELP: &str = "Read the clipboard";
    const ANSWERS: &str = "text, hasImage";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetClipboard {
    /// Empty unless given
    pub text: Option<String>,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for SetClipboard {
    const NAME: &str = "set-clipboard";
    const HELP: &str = "Put text on the clipboard";
    const ANSWERS: &str = "";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[Hidden::Typed("text")];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Download {
    /// Its whole address
    pub url: String,
    #[serde(flatten)]
    pub time_limit: TimeLimit,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for Download {
    const NAME: &str = "download";
    const HELP: &str = "Fetch a file with the tab's cookies";
    const ANSWERS: &str = "download{id, url, filename, state, bytes, startedAt}, data";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetDownloads {
    /// The one to fetch
    pub id: Option<String>,
    #[serde(flatten)]
    pub time_limit: TimeLimit,
}

impl Method for GetDownloads {
    const NAME: &str = "get-downloads";
    const HELP: &str = "List what has been downloaded, or fetch one file once it is complete";
    const ANSWERS: &str = "downloads, count; with an id, as download";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    #[derive(Default)]
    pub enum StorageArea {
        #[default]
        Local = "local",
        Session = "session",
    }
}

choice! {
    #[derive(Default)]
    pub enum StorageAreas {
        Local = "local",
        Session = "session",
        #[default]
        Both = "both",
    }
}
