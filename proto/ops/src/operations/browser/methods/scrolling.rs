//! Scrolling the page.

use super::prelude::*;

const SCROLLED: &str = "scrollX, scrollY, maxScrollY, moved, within";

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scroll {
    /// To the right
    #[schemars(range(min = -MAX_PIXELS, max = MAX_PIXELS))]
    pub delta_x: Option<f64>,
    /// Downwards
    #[schemars(range(min = -MAX_PIXELS, max = MAX_PIXELS))]
    pub delta_y: Option<f64>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Scroll {
    const NAME: &str = "scroll";
    const HELP: &str = "Scroll the page by so many pixels";
    const ANSWERS: &str = SCROLLED;
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scroll2 {
    #[serde(flatten)]
    pub element: ElementQuery,
    /// Where it should end up; center unless given
    #[serde(default = "center")]
    pub position: VerticalPosition,
    /// How many pages to go down in search of it; 10 unless given
    #[serde(default = "number::<10>")]
    #[schemars(range(min = 0, max = 50))]
    pub max_scrolls: u64,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Scroll2 {
    const NAME: &str = "scroll2";
    const HELP: &str = "Scroll an element into view, paging down until it exists";
    const ANSWERS: &str = "element{tag, visible, rect}, scrollsPerformed, viewport";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ScrollToTop {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for ScrollToTop {
    const NAME: &str = "scroll-to-top";
    const HELP: &str = "Scroll to the top";
    const ANSWERS: &str = SCROLLED;
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ScrollToBottom {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for ScrollToBottom {
    const NAME: &str = "scroll-to-bottom";
    const HELP: &str = "Scroll to the bottom";
    const ANSWERS: &str = SCROLLED;
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ScrollToY {
    /// From the top
    #[schemars(range(min = -MAX_PIXELS, max = MAX_PIXELS))]
    pub y: f64,
    /// From the left
    #[schemars(range(min = -MAX_PIXELS, max = MAX_PIXELS))]
    pub x: Option<f64>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for ScrollToY {
    const NAME: &str = "scroll-to-y";
    const HELP: &str = "Scroll to a position";
    const ANSWERS: &str = SCROLLED;
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

fn center() -> VerticalPosition {
    VerticalPosition::Center
}
