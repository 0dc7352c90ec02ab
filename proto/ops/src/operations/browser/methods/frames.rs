//! A page's frames and dialogs.

use super::prelude::*;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetIframes {
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for GetIframes {
    const NAME: &str = "get-iframes";
    const HELP: &str = "List the frames of the current frame";
    const ANSWERS: &str = "iframes[{id, src, name, selector, rect, visible, crossOrigin}], count";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SwitchToIframe {
    /// Its id in get-iframes
    #[schemars(range(min = 0, max = 10_000))]
    pub iframe_id: Option<u64>,
    /// Or a selector for it
    pub selector: Option<String>,
    #[serde(flatten)]
    pub matching: Matching,
    #[serde(flatten)]
    pub page: InPage,
}

impl Method for SwitchToIframe {
    const NAME: &str = "switch-to-iframe";
    const HELP: &str = "Make later methods on this tab work inside a frame, of any origin";
    const ANSWERS: &str = "iframe{id, src}, context";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct SwitchToMain {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for SwitchToMain {
    const NAME: &str = "switch-to-main";
    const HELP: &str = "Leave all frames";
    const ANSWERS: &str = "context";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetIframeContext {
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for GetIframeContext {
    const NAME: &str = "get-iframe-context";
    const HELP: &str = "Say which frame methods work in";
    const ANSWERS: &str = "context, iframe";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct GetDialog {
    #[serde(flatten)]
    pub page: InDocument,
}

impl Method for GetDialog {
    const NAME: &str = "get-dialog";
    const HELP: &str = "Show the alert, confirm or prompt dialog that the page has open, if any";
    const ANSWERS: &str = "showing, dialog{type, message, defaultValue}";
    const EFFECT: Effect = Effect::Reads;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HandleDialog {
    /// How to answer; accept unless given
    #[serde(default)]
    pub action: DialogAnswer,
    /// The answer to a prompt, instead of the one it suggests
    pub prompt_text: Option<String>,
    #[serde(flatten)]
    pub page: InDocument,
}

impl Method for HandleDialog {
    const NAME: &str = "handle-dialog";
    const HELP: &str = "Accept or dismiss the dialog that the page has open";
    const ANSWERS: &str = "action, dialogType";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[Hidden::Typed("promptText")];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetDialogAutoHandler {
    /// True unless given
    #[serde(default = "yes")]
    pub enabled: bool,
    /// accept unless given; queue leaves them open
    #[serde(default)]
    pub default_action: DialogPolicy,
    /// The answer to prompts
    pub prompt_text: Option<String>,
    #[serde(flatten)]
    pub scope: SettingScope,
}

impl Method for SetDialogAutoHandler {
    const NAME: &str = "set-dialog-auto-handler";
    const HELP: &str = "Answer dialogs as they open";
    const ANSWERS: &str = "enabled";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabs;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

choice! {
    #[derive(Default)]
    pub enum DialogAnswer {
        #[default]
        Accept = "accept",
        Dismiss = "dismiss",
    }
}

choice! {
    #[derive(Default)]
    pub enum DialogPolicy {
        #[default]
        Accept = "accept",
        Dismiss = "dismiss",
        Queue = "queue",
    }
}
