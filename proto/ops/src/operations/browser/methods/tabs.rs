//! Tabs, and the partitions that keep their cookies apart.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetTabs {}

impl Method for GetTabs {
    const NAME: &str = "get-tabs";
    const HELP: &str = "List the tabs";
    const ANSWERS: &str = "windowId, tabs[{id, url, title, active, isLoading, document, name, \
        partition, persistent}], count, activeTab";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct NewTab {
    /// The address to open; the home page unless given
    pub url: Option<String>,
    /// A name by which --tab finds it
    pub name: Option<String>,
    /// Give it the cookies and storage of this partition, made if need be
    pub partition: Option<String>,
    /// Keep the partition after its last tab, and across restarts; true for a new one
    pub persistent: Option<bool>,
    #[serde(flatten)]
    pub time_limit: TimeLimit,
}

impl Method for NewTab {
    const NAME: &str = "new-tab";
    const HELP: &str = "Open a tab and make it the active one";
    const ANSWERS: &str = "tabId, tab, tabCount, windowId";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SwitchTab {
    /// The tab's id, its name, or `active`
    pub tab_id: String,
}

impl Method for SwitchTab {
    const NAME: &str = "switch-tab";
    const HELP: &str = "Make a tab the active one";
    const ANSWERS: &str = "tab, windowId";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CloseTab {
    /// The tab's id, its name, or `active`
    pub tab_id: String,
    /// If the page warns before it is left, leave that dialog for `handle-dialog`
    #[serde(default)]
    pub ask_first: bool,
}

impl Method for CloseTab {
    const NAME: &str = "close-tab";
    const HELP: &str = "Close a tab; the last one is replaced by a blank one";
    const ANSWERS: &str = "closed, tabCount, windowId";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetPartitions {}

impl Method for GetPartitions {
    const NAME: &str = "get-partitions";
    const HELP: &str = "List the partitions";
    const ANSWERS: &str = "partitions[{id, tabCount, persistent}]";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct DeletePartition {
    /// Its id
    pub id: String,
}

impl Method for DeletePartition {
    const NAME: &str = "delete-partition";
    const HELP: &str = "Close a partition's tabs and wipe its storage";
    const ANSWERS: &str = "deleted, tabsClosed, existed";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}
