//! The viewport, and the position that pages are given.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetViewport {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetViewport {
    const NAME: &str = "get-viewport";
    const HELP: &str = "Measure the viewport";
    const ANSWERS: &str = "width, height, devicePixelRatio, platform, deviceName, orientation";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ResizeViewport {
    /// In CSS pixels; as it is unless given
    #[schemars(range(min = 50, max = 8192))]
    pub width: Option<u64>,
    /// The same
    #[schemars(range(min = 50, max = 8192))]
    pub height: Option<u64>,
    #[serde(flatten)]
    pub scope: SettingScope,
}

impl Method for ResizeViewport {
    const NAME: &str = "resize-viewport";
    const HELP: &str = "Give the viewport a size";
    const ANSWERS: &str = "viewport, originalViewport, activePresetId";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ResetViewport {
    #[serde(flatten)]
    pub scope: SettingScope,
}

impl Method for ResetViewport {
    const NAME: &str = "reset-viewport";
    const HELP: &str = "Let the viewport fill the window again";
    const ANSWERS: &str = "viewport, activePresetId";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetViewportPresets {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetViewportPresets {
    const NAME: &str = "get-viewport-presets";
    const HELP: &str = "List the sizes of common phones, tablets and laptops";
    const ANSWERS: &str = "supportsViewportPresets, presets[{id, name, viewport}], \
        availablePresetIds, activePresetId";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetViewportPreset {
    /// Such as compact-base
    pub preset_id: String,
    #[serde(flatten)]
    pub scope: SettingScope,
}

impl Method for SetViewportPreset {
    const NAME: &str = "set-viewport-preset";
    const HELP: &str = "Give the viewport one of those sizes";
    const ANSWERS: &str = "activePresetId, preset, viewport";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetOrientation {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetOrientation {
    const NAME: &str = "get-orientation";
    const HELP: &str = "Say which way the viewport lies";
    const ANSWERS: &str = "orientation, locked";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetOrientation {
    /// auto undoes the turn
    pub orientation: Orientation,
    #[serde(flatten)]
    pub scope: SettingScope,
}

impl Method for SetOrientation {
    const NAME: &str = "set-orientation";
    const HELP: &str = "Turn the viewport";
    const ANSWERS: &str = "orientation, locked, activePresetId, viewport";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetFullscreen {
    /// True unless given
    #[serde(default = "yes")]
    pub enabled: bool,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for SetFullscreen {
    const NAME: &str = "set-fullscreen";
    const HELP: &str = "Let the window fill the screen";
    const ANSWERS: &str = "enabled";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetFullscreen {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetFullscreen {
    const NAME: &str = "get-fullscreen";
    const HELP: &str = "Say whether the window fills the screen";
    const ANSWERS: &str = "enabled";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetGeolocation {
    /// In degrees
    #[schemars(range(min = -90.0, max = 90.0))]
    pub latitude: f64,
    /// In degrees
    #[schemars(range(min = -180.0, max = 180.0))]
    pub longitude: f64,
    /// In metres; 10 unless given
    #[serde(default = "default_accuracy")]
    #[schemars(range(min = 0.0, max = 10_000_000.0))]
    pub accuracy: f64,
    #[serde(flatten)]
    pub scope: SettingScope,
}

impl Method for SetGeolocation {
    const NAME: &str = "set-geolocation";
    const HELP: &str = "Give pages a position, and the permission to read it";
    const ANSWERS: &str = "geolocation{latitude, longitude, accuracy}";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ClearGeolocation {
    #[serde(flatten)]
    pub scope: SettingScope,
}

impl Method for ClearGeolocation {
    const NAME: &str = "clear-geolocation";
    const HELP: &str = "Take the position away again";
    const ANSWERS: &str = "";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    pub enum Orientation {
        Portrait = "portrait",
        Landscape = "landscape",
        Auto = "auto",
    }
}

fn default_accuracy() -> f64 {
    10.0
}
