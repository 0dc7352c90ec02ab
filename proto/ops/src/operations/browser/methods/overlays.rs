//! Showing a page to people: captions, highlights and the 3D inspector.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Toast {
    /// Its text
    pub message: String,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Toast {
    const NAME: &str = "toast";
    const HELP: &str = "Show a message for 3 s";
    const ANSWERS: &str = "message";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShowCommentary {
    /// Its text
    pub text: String,
    /// bottom unless given
    #[serde(default = "bottom")]
    pub position: VerticalPosition,
    /// For how long; 3000 unless given, and 0 keeps it
    #[serde(default = "number::<3000>")]
    #[schemars(range(min = 0, max = 3_600_000))]
    pub duration_ms: u64,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for ShowCommentary {
    const NAME: &str = "show-commentary";
    const HELP: &str = "Show a caption";
    const ANSWERS: &str = "text, position, durationMs";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[Hidden::FromSummary("text")];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct HideCommentary {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for HideCommentary {
    const NAME: &str = "hide-commentary";
    const HELP: &str = "Remove the caption";
    const ANSWERS: &str = "";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Highlight {
    #[serde(flatten)]
    pub element: ElementQuery,
    /// A CSS colour; #EF4444 unless given
    pub color: Option<String>,
    /// Of the line; 2 unless given
    #[serde(default = "number::<2>")]
    #[schemars(range(min = 1, max = 100))]
    pub thickness: u64,
    /// Around the element; 4 unless given
    #[serde(default = "number::<4>")]
    #[schemars(range(min = 0, max = 1000))]
    pub padding: u64,
    /// appear unless given
    #[serde(default)]
    pub animation: Animation,
    /// For how long; 2000 unless given, and 0 keeps it
    #[serde(default = "number::<2000>")]
    #[schemars(range(min = 0, max = 3_600_000))]
    pub duration_ms: u64,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Highlight {
    const NAME: &str = "highlight";
    const HELP: &str = "Draw a box around an element";
    const ANSWERS: &str = "selector, rect, color";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct HideHighlight {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for HideHighlight {
    const NAME: &str = "hide-highlight";
    const HELP: &str = "Remove the box";
    const ANSWERS: &str = "";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Snapshot3dEnter {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Snapshot3dEnter {
    const NAME: &str = "snapshot-3d-enter";
    const HELP: &str = "Show the page's elements as a stack of layers";
    const ANSWERS: &str = "elements";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Snapshot3dExit {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Snapshot3dExit {
    const NAME: &str = "snapshot-3d-exit";
    const HELP: &str = "Go back to the page";
    const ANSWERS: &str = "";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Snapshot3dStatus {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Snapshot3dStatus {
    const NAME: &str = "snapshot-3d-status";
    const HELP: &str = "Say whether the layers are shown";
    const ANSWERS: &str = "active";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Snapshot3dSetMode {
    /// rotate or scroll
    pub mode: String,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Snapshot3dSetMode {
    const NAME: &str = "snapshot-3d-set-mode";
    const HELP: &str = "Choose what dragging does";
    const ANSWERS: &str = "mode";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Snapshot3dZoom {
    /// Positive zooms in
    #[schemars(range(min = -10.0, max = 10.0))]
    pub delta: Option<f64>,
    /// Or in or out
    pub direction: Option<String>,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Snapshot3dZoom {
    const NAME: &str = "snapshot-3d-zoom";
    const HELP: &str = "Zoom the layers";
    const ANSWERS: &str = "delta";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Snapshot3dResetView {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for Snapshot3dResetView {
    const NAME: &str = "snapshot-3d-reset-view";
    const HELP: &str = "Undo all turning and zooming";
    const ANSWERS: &str = "";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    #[derive(Default)]
    pub enum Animation {
        #[default]
        Appear = "appear",
        Draw = "draw",
    }
}

fn bottom() -> VerticalPosition {
    VerticalPosition::Bottom
}
