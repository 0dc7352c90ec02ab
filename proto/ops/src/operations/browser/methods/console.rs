//! A tab's console.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetConsoleMessages {
    /// Only of this level
    pub level: Option<ConsoleLevel>,
    /// Only from this time on: ISO 8601, or Unix milliseconds
    pub since: Option<String>,
    /// At most this many, the newest; 100 unless given
    #[serde(default = "number::<100>")]
    #[schemars(range(min = 1, max = 100_000))]
    pub limit: u64,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetConsoleMessages {
    const NAME: &str = "get-console-messages";
    const HELP: &str = "Read what the tab's pages have logged";
    const ANSWERS: &str =
        "messages[{level, text, source, line, column, timestamp, stackTrace}], count, hasMore";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetJsErrors {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetJsErrors {
    const NAME: &str = "get-js-errors";
    const HELP: &str = "Read the errors that no script caught";
    const ANSWERS: &str =
        "errors[{type, text, source, line, column, timestamp, stackTrace}], count";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ClearConsole {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for ClearConsole {
    const NAME: &str = "clear-console";
    const HELP: &str = "Forget both";
    const ANSWERS: &str = "cleared";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    pub enum ConsoleLevel {
        Log = "log",
        Warn = "warn",
        Error = "error",
        Info = "info",
        Debug = "debug",
    }
}
