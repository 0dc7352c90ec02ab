//! Methods that Chromium cannot honour. They are declared so that they can be sent to Kelpie's
//! apps.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShowKeyboard {
    /// For this field
    pub selector: Option<String>,
    /// Which one
    pub keyboard_type: Option<KeyboardType>,
}

impl Method for ShowKeyboard {
    const NAME: &str = "show-keyboard";
    const HELP: &str = "Raise a phone's keyboard";
    const ANSWERS: &str = "keyboardVisible, keyboardHeight, visibleViewport";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct HideKeyboard {}

impl Method for HideKeyboard {
    const NAME: &str = "hide-keyboard";
    const HELP: &str = "Lower a phone's keyboard";
    const ANSWERS: &str = "keyboardVisible, visibleViewport";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetKeyboardState {}

impl Method for GetKeyboardState {
    const NAME: &str = "get-keyboard-state";
    const HELP: &str = "Describe a phone's keyboard";
    const ANSWERS: &str = "visible, height, type, focusedElement";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetRenderer {}

impl Method for GetRenderer {
    const NAME: &str = "get-renderer";
    const HELP: &str = "Name a Mac's engine";
    const ANSWERS: &str = "engine, available";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetRenderer {
    /// To this
    pub engine: Renderer,
}

impl Method for SetRenderer {
    const NAME: &str = "set-renderer";
    const HELP: &str = "Switch a Mac's engine";
    const ANSWERS: &str = "engine, changed";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SafariAuth {
    /// The page's unless given
    pub url: Option<String>,
}

impl Method for SafariAuth {
    const NAME: &str = "safari-auth";
    const HELP: &str = "Sign in through the system's browser";
    const ANSWERS: &str = "completed, url";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ShowPanel {
    /// Which
    pub panel: Panel,
}

impl Method for ShowPanel {
    const NAME: &str = "show-panel";
    const HELP: &str = "Open one of a phone's panels";
    const ANSWERS: &str = "panel";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetCookieSyncStatus {}

impl Method for GetCookieSyncStatus {
    const NAME: &str = "get-cookie-sync-status";
    const HELP: &str = "Describe the vendor's cookie sync";
    const ANSWERS: &str = "supported, signedIn, peers";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct DebugScreens {}

impl Method for DebugScreens {
    const NAME: &str = "debug-screens";
    const HELP: &str = "Describe an iPhone's screens";
    const ANSWERS: &str = "screenCount, screens";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetDebugOverlay {
    /// True unless given
    #[serde(default = "yes")]
    pub enabled: bool,
}

impl Method for SetDebugOverlay {
    const NAME: &str = "set-debug-overlay";
    const HELP: &str = "Switch an iPhone's debug overlay";
    const ANSWERS: &str = "enabled";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetDebugOverlay {}

impl Method for GetDebugOverlay {
    const NAME: &str = "get-debug-overlay";
    const HELP: &str = "Say whether it is on";
    const ANSWERS: &str = "enabled";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct DebugAttachLocalTv {}

impl Method for DebugAttachLocalTv {
    const NAME: &str = "debug-attach-local-tv";
    const HELP: &str = "Attach a pretend TV to an iPhone";
    const ANSWERS: &str = "connected, attachPath, port";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct DebugDetachTv {}

impl Method for DebugDetachTv {
    const NAME: &str = "debug-detach-tv";
    const HELP: &str = "Detach it";
    const ANSWERS: &str = "connected";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SetTvSync {
    /// True unless given
    #[serde(default = "yes")]
    pub enabled: bool,
}

impl Method for SetTvSync {
    const NAME: &str = "set-tv-sync";
    const HELP: &str = "Make a TV follow the phone";
    const ANSWERS: &str = "enabled, connected";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetTvSync {}

impl Method for GetTvSync {
    const NAME: &str = "get-tv-sync";
    const HELP: &str = "Say whether it does";
    const ANSWERS: &str = "enabled, connected, attachPath";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    pub enum KeyboardType {
        Default = "default",
        Email = "email",
        Number = "number",
        Phone = "phone",
        Url = "url",
    }
}

choice! {
    pub enum Renderer {
        Webkit = "webkit",
        Chromium = "chromium",
    }
}

choice! {
    pub enum Panel {
        History = "history",
        Bookmarks = "bookmarks",
        NetworkInspector = "network-inspector",
        Settings = "settings",
        Ai = "ai",
    }
}
