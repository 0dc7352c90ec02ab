//! The mouse, the keyboard and a finger.

use super::prelude::*;
use crate::revision::clicks_by_text;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Click {
    #[serde(flatten)]
    pub element: ElementQuery,
    /// Mark the spot on the page in this CSS colour
    pub color: Option<String>,
    #[serde(flatten)]
    pub page: OnElement,
}

impl Method for Click {
    const NAME: &str = "click";
    const HELP: &str = "Click an element once it is visible, still and uncovered";
    const ANSWERS: &str = "element{tag, role, name, selector, text}, matches, newTabs[{id, url}]";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::OneIf(clicks_by_text);
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tap {
    /// From the left
    #[schemars(range(min = -MAX_PIXELS, max = MAX_PIXELS))]
    pub x: f64,
    /// From the top
    #[schemars(range(min = -MAX_PIXELS, max = MAX_PIXELS))]
    pub y: f64,
    /// CSS pixels, or those of the last screenshot
    #[serde(default)]
    pub coordinate_space: CoordinateSpace,
    /// Mark the spot on the page in this CSS colour
    pub color: Option<String>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Tap {
    const NAME: &str = "tap";
    const HELP: &str = "Click at a point, whatever is there";
    const ANSWERS: &str = "x, y, appliedX, appliedY, offsetX, offsetY, diagnostics";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Fill {
    #[serde(flatten)]
    pub element: ElementQuery,
    /// The new text, which may hold {{secret:NAME}}; empty clears the field
    pub value: String,
    /// Enter the text at once (the default) or key by key
    #[serde(default)]
    pub mode: FillMode,
    /// Milliseconds between keys when typing; 50 unless given
    #[serde(default = "number::<50>")]
    #[schemars(range(min = 0, max = 1000))]
    pub delay: u64,
    #[serde(flatten)]
    pub page: OnElement,
}

impl Method for Fill {
    const NAME: &str = "fill";
    const HELP: &str = "Replace the text of a field, as a person would";
    const ANSWERS: &str = "selector, value, altered, element, matches";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[Hidden::EnteredSecrets, Hidden::Typed("value")];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Type {
    /// The field; otherwise whatever has the focus
    pub selector: Option<String>,
    #[serde(flatten)]
    pub matching: Matching,
    /// The text, which may hold {{secret:NAME}}
    pub text: String,
    /// Milliseconds between keys when typing; 50 unless given
    #[serde(default = "number::<50>")]
    #[schemars(range(min = 0, max = 1000))]
    pub delay: u64,
    #[serde(flatten)]
    pub page: OnElement,
}

impl Method for Type {
    const NAME: &str = "type";
    const HELP: &str = "Type text key by key, adding to what is there";
    const ANSWERS: &str = "typed, element, matches";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[Hidden::EnteredSecrets, Hidden::Typed("text")];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SelectOption {
    #[serde(flatten)]
    pub element: ElementQuery,
    /// The option's value or, failing that, its text
    pub value: String,
    /// In a list of several choices, keep those that are chosen
    #[serde(default)]
    pub add: bool,
    #[serde(flatten)]
    pub page: OnElement,
}

impl Method for SelectOption {
    const NAME: &str = "select-option";
    const HELP: &str = "Choose an option of a select element";
    const ANSWERS: &str = "selected{value, text}, deselected, element, matches";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Check {
    #[serde(flatten)]
    pub element: ElementQuery,
    #[serde(flatten)]
    pub page: OnElement,
}

impl Method for Check {
    const NAME: &str = "check";
    const HELP: &str = "Tick a checkbox or a radio button";
    const ANSWERS: &str = "checked, element, matches";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Uncheck {
    #[serde(flatten)]
    pub element: ElementQuery,
    #[serde(flatten)]
    pub page: OnElement,
}

impl Method for Uncheck {
    const NAME: &str = "uncheck";
    const HELP: &str = "Untick a checkbox";
    const ANSWERS: &str = "checked, element, matches";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct PressKey {
    /// A character or a name, such as Enter or Control+a
    pub key: String,
    /// The physical key to report, such as NumpadEnter
    pub code: Option<String>,
    /// Keys to hold: Alt, Control, Meta, Shift
    #[serde(default)]
    pub modifiers: Vec<String>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for PressKey {
    const NAME: &str = "press-key";
    const HELP: &str = "Press a key";
    const ANSWERS: &str = "key";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsUnlessPasting;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Swipe {
    /// Where to start, as {"x":…,"y":…}
    pub from: Params,
    /// Where to end
    pub to: Params,
    /// How long it takes; 400 unless given
    #[serde(default = "number::<400>")]
    #[schemars(range(min = 0, max = 10_000))]
    pub duration_ms: u64,
    /// In how many moves; 20 unless given
    #[serde(default = "number::<20>")]
    #[schemars(range(min = 1, max = 500))]
    pub steps: u64,
    /// Mark the spot on the page in this CSS colour
    pub color: Option<String>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Swipe {
    const NAME: &str = "swipe";
    const HELP: &str = "Draw a finger across the page";
    const ANSWERS: &str = "from, to, durationMs, steps, direction";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetInputFiles {
    #[serde(flatten)]
    pub element: ElementQuery,
    /// Each with name, data in base64 and optionally mimeType; none clears it
    #[schemars(length(max = 100))]
    pub files: Vec<Params>,
    #[serde(flatten)]
    pub page: OnElement,
}

impl Method for SetInputFiles {
    const NAME: &str = "set-input-files";
    const HELP: &str = "Give files to a file input";
    const ANSWERS: &str = "files[{name, size, type}], matches";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
    const CARRIES_FILES: bool = true;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetTapCalibration {}

impl Method for GetTapCalibration {
    const NAME: &str = "get-tap-calibration";
    const HELP: &str = "Show the offset that is added to each tap";
    const ANSWERS: &str = "offsetX, offsetY";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetTapCalibration {
    /// To the right
    #[schemars(range(min = -MAX_PIXELS, max = MAX_PIXELS))]
    pub offset_x: f64,
    /// Downwards
    #[schemars(range(min = -MAX_PIXELS, max = MAX_PIXELS))]
    pub offset_y: f64,
}

impl Method for SetTapCalibration {
    const NAME: &str = "set-tap-calibration";
    const HELP: &str = "Set the offset that is added to each tap";
    const ANSWERS: &str = "offsetX, offsetY";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CoordinateDiagnostics {
    /// Each with x, y and optionally label and expectedSelector
    #[schemars(length(max = 100))]
    pub points: Option<Vec<Params>>,
    /// Each with a type of tap, swipe or scroll, and that method's parameters
    #[schemars(length(max = 100))]
    pub actions: Option<Vec<Params>>,
    /// JavaScript to run first
    pub setup_expression: Option<String>,
    /// JavaScript to run last
    pub export_expression: Option<String>,
    /// Add a screenshot
    #[serde(default)]
    pub capture_screenshot: bool,
    /// Its format
    #[serde(default)]
    pub screenshot_format: ImageFormat,
    /// Its resolution
    pub screenshot_resolution: Option<Resolution>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for CoordinateDiagnostics {
    const NAME: &str = "coordinate-diagnostics";
    const HELP: &str = "Say what lies at points, and what taps, swipes and scrolls there set off";
    const ANSWERS: &str = "viewport, points, actions, eventLog, setupResult, exportResult, \
        screenshot, classification{status, reason}";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::CookiesIf(has_expression);
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    #[derive(Default)]
    pub enum CoordinateSpace {
        #[default]
        Viewport = "viewport",
        Screenshot = "screenshot",
    }
}

choice! {
    #[derive(Default)]
    pub enum FillMode {
        #[default]
        Instant = "instant",
        Typing = "typing",
    }
}
