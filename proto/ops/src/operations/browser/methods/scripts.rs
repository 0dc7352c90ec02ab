//! Scripts, which run many methods in one job and can be filmed.

use drover_proto::v1::PermissionClass;

use super::prelude::*;
use crate::{access::Permission, operations::browser, revision::clicks_by_text};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlayScript {
    /// Steps such as {"action":"click","selector":"a"}
    #[schemars(length(max = 1000))]
    pub actions: Vec<Params>,
    /// Film the tab, and answer with the MP4
    #[serde(default)]
    pub video: bool,
    /// Milliseconds between steps
    #[serde(default)]
    #[schemars(range(min = 0, max = 30_000))]
    pub default_wait_between_actions: u64,
    /// Go on after a step that fails
    #[serde(default)]
    pub continue_on_error: bool,
    /// Of the mark that shows each click; #3B82F6 unless given
    pub overlay_color: Option<String>,
    /// 1 for Kelpie's strict scripts, which take the following too
    #[schemars(range(min = 0, max = 1000))]
    pub version: Option<u64>,
    /// What to call the run
    pub name: Option<String>,
    /// Not supported; see `drover session`
    pub session_id: Option<String>,
    /// What the client has filled in
    pub inputs: Option<Params>,
    /// formats (video, gif, screenshots), fps, maxWidth, maxDurationMs, maxBytes
    pub capture: Option<Params>,
    /// color, radius and durationMs of the mark
    pub tap_indicator: Option<Params>,
    /// With enabled, the mark glides from click to click in durationMs
    pub pointer: Option<Params>,
    #[serde(flatten)]
    pub tab: InTab,
}

impl Method for PlayScript {
    const NAME: &str = "play-script";
    const HELP: &str = "Run many methods in one job, and film it if asked";
    const ANSWERS: &str = "runId, actionsExecuted, actionsSucceeded, totalDurationMs, errors, \
        screenshots, outputs, artifacts, video";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::CookiesIf(script_reaches_cookies);
    const MODEL_SCOPE: ModelScope = ModelScope::OwnTabsAndBeyond;
    const HIDES: &[Hidden] = &[
        Hidden::EnteredSecrets,
        Hidden::InSteps,
        Hidden::TrafficInResult,
        Hidden::Typed("inputs"),
    ];
    const REVISION: Revision = Revision::OneIf(script_clicks_by_text);
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AbortScript {
    /// Which run; the latest unless given
    pub run_id: Option<String>,
}

impl Method for AbortScript {
    const NAME: &str = "abort-script";
    const HELP: &str = "Stop a script, and say how far it got";
    const ANSWERS: &str = "as play-script, with aborted";
    const EFFECT: Effect = Effect::Mutates;
    const ACCESS: Access = Access::Page;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GetScriptStatus {
    /// Which run; the latest unless given
    pub run_id: Option<String>,
}

impl Method for GetScriptStatus {
    const NAME: &str = "get-script-status";
    const HELP: &str = "Say how a script is doing";
    const ANSWERS: &str = "playing, state, runId, currentAction, currentActionName, \
        totalActions, elapsedMs, artifacts";
    const EFFECT: Effect = Effect::Reads;
    // A script's outputs may hold what it read with that permission.
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GetScriptArtifact {
    /// From play-script
    pub run_id: String,
    /// From its artifacts
    pub artifact_id: String,
    /// From this byte
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub offset: u64,
    /// This many bytes; 262144 unless given
    #[serde(default = "number::<262_144>")]
    #[schemars(range(min = 1, max = 1_048_576))]
    pub length: u64,
}

impl Method for GetScriptArtifact {
    const NAME: &str = "get-script-artifact";
    const HELP: &str = "Read part of a run's film or screenshot";
    const ANSWERS: &str = "data, offset, nextOffset, eof, mimeType, byteLength, sha256";
    const EFFECT: Effect = Effect::Reads;
    // A script's film may show what it read with that permission.
    const ACCESS: Access = Access::Cookies;
    const MODEL_SCOPE: ModelScope = ModelScope::WholeNode;
    const HIDES: &[Hidden] = &[];
    const REVISION: Revision = Revision::Any;
}

/// A script of version 1 has no action that reaches cookies. In any other, a step that is not known
/// counts as one that does.
fn script_reaches_cookies(script: &Params) -> bool {
    !script.contains_key("version") && script.objects("actions").any(step_reaches_cookies)
}

fn step_reaches_cookies(step: &Params) -> bool {
    let action = step.text("action");
    if ["wait", "commentary"].contains(&action) {
        return false;
    }
    let Some(method) = browser::find(action) else {
        return true;
    };
    has_expression(step)
        || (method.permissions)(step).contains(&Permission::of(PermissionClass::PageCookies))
}

fn script_clicks_by_text(script: &Params) -> bool {
    script
        .objects("actions")
        .any(|step| step.text("action") == "click" && clicks_by_text(step))
}
