//! Kelpie's scripts. A script without a version is a list of methods, and one of version 1 has
//! steps of its own.
//!
//! A script is read whole, so that a mistake in its last step is found before its first has run.

use std::time::Duration;

use drover_ops::operations::{
    Call, Params,
    browser::{
        self, AbortScript, CloseBrowser, GetScriptArtifact, GetScriptStatus, MAX_TIMEOUT_MS,
        Method, PlayScript, secrets::reads_cookies, with_kelpie_matching,
    },
};
use drover_proto::ErrorCode;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{parse_param, script_v1};
use crate::{
    action::ActionJob,
    error::{Error, Result, excerpt},
    job::ClickMarker,
};

const DEFAULT_COLOR: &str = "#3B82F6";
const DEFAULT_GLIDE_MS: f64 = 350.0;
const MAX_MARKER_MS: f64 = 5000.0;
/// A script cannot act on scripts, nor close the browser under itself.
const NOT_STEPS: [&str; 5] = [
    PlayScript::NAME,
    AbortScript::NAME,
    GetScriptStatus::NAME,
    GetScriptArtifact::NAME,
    CloseBrowser::NAME,
];

pub struct Script {
    pub steps: Vec<Step>,
    /// This comes before each step but the first and those that wait.
    pub pause: Duration,
    pub continues_on_error: bool,
    pub marker: ClickMarker,
    pub recording: RecordingOptions,
    pub returns_video: bool,
}

pub struct Step {
    /// This is the step's `action`, as the script spells it.
    pub name: String,
    pub kind: StepKind,
}

pub enum StepKind {
    Wait(Duration),
    Method(Call),
    Action {
        job: Box<ActionJob>,
        output_name: Option<String>,
    },
}

/// A script's `capture`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct RecordingOptions {
    pub formats: Vec<Format>,
    pub fps: u32,
    pub max_width: u32,
    pub max_duration_ms: u64,
    pub max_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Video,
    Gif,
    /// The script's own `screenshot` steps are kept in any case.
    Screenshots,
}

/// A script's `tapIndicator` or its `pointer`.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct MarkerStyle {
    enabled: bool,
    color: Option<String>,
    radius: Option<f64>,
    duration_ms: Option<f64>,
}

impl Default for RecordingOptions {
    fn default() -> Self {
        Self {
            formats: Vec::new(),
            fps: 15,
            max_width: 1280,
            max_duration_ms: 60_000,
            max_bytes: 64 << 20,
        }
    }
}

/// With `kelpie_matching`, the steps' selectors are matched by the rules of Kelpie's own protocol.
pub fn translate(script: &PlayScript, kelpie_matching: bool) -> Result<Script> {
    check_header(script)?;
    let recording = recording_options(script)?;
    let marker = marker(script)?;
    let mut steps = Vec::new();
    for (index, params) in script.actions.iter().enumerate() {
        let name = excerpt(
            params
                .get("action")
                .and_then(Value::as_str)
                .unwrap_or_default(),
        );
        let kind = match script.version {
            _ if name == "wait" => wait_step(params),
            Some(_) => {
                script_v1::translate(params.clone()).map(|(job, output_name)| StepKind::Action {
                    job: Box::new(job),
                    output_name,
                })
            }
            None => method_step(&name, params.clone(), kelpie_matching),
        };
        let code = match script.version {
            Some(_) => ErrorCode::BrowserUnsupportedScriptAction,
            None => ErrorCode::BrowserInvalidAction,
        };
        let kind = kind.map_err(|why| {
            Error::declined(
                code,
                format!("step {index} ({name}): {why}; nothing was run"),
            )
        })?;
        steps.push(Step { name, kind });
    }
    Ok(Script {
        steps,
        pause: Duration::from_millis(script.default_wait_between_actions),
        continues_on_error: script.continue_on_error,
        marker,
        recording,
        returns_video: script.video,
    })
}

fn check_header(script: &PlayScript) -> Result<()> {
    if script.version.is_some_and(|version| version != 1) {
        return Err(Error::declined(
            ErrorCode::BrowserUnsupportedScriptVersion,
            "this device plays scripts of version 1, or of none",
        ));
    }
    if script.session_id.is_some() {
        return Err(Error::declined(
            ErrorCode::BrowserSessionUnsupported,
            "leave out `sessionId`, and run `drover session SEL load` first",
        ));
    }
    if script.actions.is_empty() || (script.version.is_some() && script.continue_on_error) {
        return Err(Error::invalid(
            "a script has at least one step, and one of version 1 has no `continueOnError`",
        ));
    }
    Ok(())
}

fn given_or_default<T: DeserializeOwned + Default>(
    name: &str,
    given: Option<&Params>,
) -> Result<T> {
    given.map_or_else(|| Ok(T::default()), |given| parse_param(name, given))
}

fn recording_options(script: &PlayScript) -> Result<RecordingOptions> {
    let mut options: RecordingOptions = given_or_default("capture", script.capture.as_ref())?;
    if script.video {
        options.formats.push(Format::Video);
    }
    let fits = (1..=30).contains(&options.fps)
        && (16..=1920).contains(&options.max_width)
        && (1..=300_000).contains(&options.max_duration_ms)
        && (1..=256 << 20).contains(&options.max_bytes);
    if !fits {
        return Err(Error::invalid(
            "`capture` takes at most 30 fps, a maxWidth of 16 to 1920, 300000 ms and 256 MiB",
        ));
    }
    let is_sensitive = |step: &Params| step.get("sensitive").is_some_and(|flag| flag == true);
    if !options.formats.is_empty() && script.actions.iter().any(is_sensitive) {
        return Err(Error::declined(
            ErrorCode::BrowserSensitiveCaptureRefused,
            "a script with a sensitive step is not filmed; leave out `capture`",
        ));
    }
    Ok(options)
}

fn marker(script: &PlayScript) -> Result<ClickMarker> {
    let tap: MarkerStyle = given_or_default("tapIndicator", script.tap_indicator.as_ref())?;
    let pointer: MarkerStyle = given_or_default("pointer", script.pointer.as_ref())?;
    let color = tap.color.as_ref().or(script.overlay_color.as_ref());
    let mut marker = ClickMarker::of(color.map_or(DEFAULT_COLOR, String::as_str));
    if let Some(radius) = tap.radius {
        marker.radius = radius;
    }
    if let Some(ms) = tap.duration_ms {
        marker.duration_ms = ms.clamp(1.0, MAX_MARKER_MS);
    }
    if pointer.enabled {
        marker.glide_ms = pointer
            .duration_ms
            .unwrap_or(DEFAULT_GLIDE_MS)
            .clamp(0.0, MAX_MARKER_MS);
    }
    Ok(marker)
}

fn wait_step(params: &Params) -> std::result::Result<StepKind, String> {
    match params.get("ms").and_then(Value::as_u64) {
        Some(ms) if ms <= MAX_TIMEOUT_MS as u64 => Ok(StepKind::Wait(Duration::from_millis(ms))),
        _ => Err(format!(
            "`ms` must be a whole number from 0 to {MAX_TIMEOUT_MS}"
        )),
    }
}

fn method_step(
    name: &str,
    mut params: Params,
    kelpie_matching: bool,
) -> std::result::Result<StepKind, String> {
    if params.shift_remove("action").is_none() {
        return Err("it has no `action`".to_owned());
    }
    let name = resolve_aliases(name, &mut params);
    if NOT_STEPS.contains(&name) || browser::served().all(|operation| operation.name != name) {
        return Err("that is no method that a script can use here".to_owned());
    }
    let call = Call::new(name, params).map_err(|problem| problem.message)?;
    if reads_cookies(&call) {
        return Err(
            "history keeps a script's outputs, so read cookies in a job of their own".to_owned(),
        );
    }
    Ok(StepKind::Method(if kelpie_matching {
        with_kelpie_matching(call)
    } else {
        call
    }))
}

/// Kelpie's scripts have other names than its methods for a few things. Returns the method's name.
fn resolve_aliases<'a>(name: &'a str, params: &mut Params) -> &'a str {
    let aliases = [
        ("evaluate", "script", "expression"),
        ("handle-dialog", "text", "promptText"),
    ];
    for (method, alias, own) in aliases {
        if method == name
            && let Some(value) = params.shift_remove(alias)
        {
            params.entry(own).or_insert(value);
        }
    }
    // `action` names the step, so the method's own parameter of that name goes by another.
    if let Some(answer) = params.shift_remove("answer")
        && name == "handle-dialog"
    {
        params.insert("action".to_owned(), answer);
    }
    if name == "commentary" {
        "show-commentary"
    } else {
        name
    }
}
