//! Pictures of a page, and acting on the elements that one numbers.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Screenshot {
    #[serde(flatten)]
    pub image: ImageOptions,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Screenshot {
    const NAME: &str = "screenshot";
    const HELP: &str = "Take a picture of the page";
    const ANSWERS: &str = "image, width, height, format, resolution, viewportWidth, \
        viewportHeight, imageScaleX, imageScaleY";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScreenshotAnnotated {
    #[serde(flatten)]
    pub image: ImageOptions,
    /// Number only what can be clicked or filled; true unless given
    #[serde(default = "yes")]
    pub interactable_only: bool,
    /// A box with a number (the default), or the number alone
    #[serde(default)]
    pub label_style: LabelStyle,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for ScreenshotAnnotated {
    const NAME: &str = "screenshot-annotated";
    const HELP: &str = "Take a picture with a number on each element";
    const ANSWERS: &str = "as screenshot, and annotations[{index, role, name, selector, rect}], \
        annotationSessionId, validUntil";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ClickAnnotation {
    /// Its number in the last screenshot-annotated
    #[schemars(range(min = 0, max = 100_000))]
    pub index: u64,
    #[serde(flatten)]
    pub page: OnElement,
}

impl Method for ClickAnnotation {
    const NAME: &str = "click-annotation";
    const HELP: &str = "Click a numbered element";
    const ANSWERS: &str = "element{role, name, selector}";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct FillAnnotation {
    /// Its number in the last screenshot-annotated
    #[schemars(range(min = 0, max = 100_000))]
    pub index: u64,
    /// The new text
    pub value: String,
    #[serde(flatten)]
    pub page: OnElement,
}

impl Method for FillAnnotation {
    const NAME: &str = "fill-annotation";
    const HELP: &str = "Fill a numbered field";
    const ANSWERS: &str = "element, value";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[Hidden::EnteredSecrets, Hidden::Typed("value")];
    const REVISION: Revision = Revision::Any;
}

choice! {
    #[derive(Default)]
    pub enum LabelStyle {
        #[default]
        Numbered = "numbered",
        Badge = "badge",
    }
}
