//! Bookmarks, the pages visited, and the home page.

use super::prelude::*;

const BOOKMARKS: &str = "bookmarks[{id, title, url, createdAt}]";

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct BookmarksList {}

impl Method for BookmarksList {
    const NAME: &str = "bookmarks-list";
    const HELP: &str = "List the bookmarks";
    const ANSWERS: &str = BOOKMARKS;
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct BookmarksAdd {
    /// Its address
    pub url: String,
    /// The address unless given
    pub title: Option<String>,
}

impl Method for BookmarksAdd {
    const NAME: &str = "bookmarks-add";
    const HELP: &str = "Add a bookmark";
    const ANSWERS: &str = BOOKMARKS;
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct BookmarksRemove {
    /// From bookmarks-list
    pub id: String,
}

impl Method for BookmarksRemove {
    const NAME: &str = "bookmarks-remove";
    const HELP: &str = "Remove a bookmark";
    const ANSWERS: &str = BOOKMARKS;
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct BookmarksClear {}

impl Method for BookmarksClear {
    const NAME: &str = "bookmarks-clear";
    const HELP: &str = "Remove all bookmarks";
    const ANSWERS: &str = "cleared";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct HistoryList {
    /// How many; 100 unless given
    #[serde(default = "number::<100>")]
    #[schemars(range(min = 1, max = 100_000))]
    pub limit: u64,
}

impl Method for HistoryList {
    const NAME: &str = "history-list";
    const HELP: &str = "List the pages visited, newest first";
    const ANSWERS: &str = "entries[{id, url, title, timestamp}], total";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct HistoryClear {}

impl Method for HistoryClear {
    const NAME: &str = "history-clear";
    const HELP: &str = "Forget the pages visited";
    const ANSWERS: &str = "cleared";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetHome {
    /// Its address; kelpie://start is the start page
    pub url: String,
}

impl Method for SetHome {
    const NAME: &str = "set-home";
    const HELP: &str = "Set the page that new tabs open";
    const ANSWERS: &str = "url";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetHome {}

impl Method for GetHome {
    const NAME: &str = "get-home";
    const HELP: &str = "Show the page that new tabs open";
    const ANSWERS: &str = "url";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}
