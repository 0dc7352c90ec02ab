//! Reads a script whole, so that a mistake in its last step is found before its first has run.

use std::time::Duration;

use drover_ops::operations::{
    Call, Params,
    browser::{KELPIE_MATCHING, MAX_TIMEOUT_MS, secrets::reads_cookies, with_kelpie_matching},
};
use drover_proto::ErrorCode;
use serde::Deserialize;
use serde_json::Value;

use super::{recording::RecordingOptions, strict::Action};
use crate::{
    error::{Error, Result, excerpt},
    job::ClickMarker,
    methods::Method,
};

const DEFAULT_COLOR: &str = "#3B82F6";
const DEFAULT_GLIDE_MS: f64 = 350.0;
const MAX_MARK_MS: f64 = 5000.0;
const NO_STEPS: &[&str] = &[
    "play-script",
    "abort-script",
    "get-script-status",
    "get-script-artifact",
    "close-browser",
];

pub struct Plan {
    /// Each with the name of its action.
    pub steps: Vec<(String, Step)>,
    pub pause: Duration,
    pub keeps_going: bool,
    pub marker: ClickMarker,
    pub capture: RecordingOptions,
    pub returns_video: bool,
}

pub enum Step {
    Wait(Duration),
    Method(Call),
    Strict(Action),
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct Looks {
    enabled: bool,
    color: Option<String>,
    radius: Option<f64>,
    duration_ms: Option<f64>,
}

impl Plan {
    pub fn read(method: Method<'_>) -> Result<Self> {
        let (call, version) = (method.call, method.count("version"));
        if version.is_some_and(|version| version != 1) {
            return Err(Error::declined(
                ErrorCode::BrowserUnsupportedScriptVersion,
                "this device plays scripts of version 1, or of none",
            ));
        }
        if method.text("sessionId").is_some() {
            return Err(Error::declined(
                ErrorCode::BrowserSessionUnsupported,
                "leave out `sessionId`, and run `drover session SEL load` first",
            ));
        }
        let actions: Vec<Params> = method.parse("actions")?;
        if actions.is_empty() || version.is_some() && call.flag("continueOnError") {
            return Err(Error::invalid(
                "a script has at least one step, and one of version 1 has no `continueOnError`",
            ));
        }
        let capture = method
            .parse::<Option<RecordingOptions>>("capture")?
            .unwrap_or_default()
            .checked(call.flag("video"))?;
        if capture.is_wanted()
            && actions
                .iter()
                .any(|step| step.get("sensitive").is_some_and(|flag| flag == true))
        {
            return Err(Error::declined(
                ErrorCode::BrowserSensitiveCaptureRefused,
                "a script with a sensitive step is not filmed; leave out `capture`",
            ));
        }
        let read = |(index, mut params): (usize, Params)| {
            let name = params
                .get("action")
                .and_then(Value::as_str)
                .map(excerpt)
                .unwrap_or_default();
            let step = match version {
                _ if name == "wait" => wait(&params),
                Some(_) => Action::read(params).map(Step::Strict),
                None => params
                    .shift_remove("action")
                    .map_or(Err("it has no `action`".to_owned()), |_| {
                        loose(&name, params, call)
                    }),
            };
            let code = if version.is_some() {
                ErrorCode::BrowserUnsupportedScriptAction
            } else {
                ErrorCode::BrowserInvalidAction
            };
            let step = step.map_err(|why| {
                Error::declined(
                    code,
                    format!("step {index} ({name}): {why}; nothing was run"),
                )
            })?;
            Ok((name, step))
        };
        let [tap, pointer] =
            ["tapIndicator", "pointer"].map(|name| method.parse::<Option<Looks>>(name));
        let (tap, pointer) = (tap?.unwrap_or_default(), pointer?.unwrap_or_default());
        let usual = ClickMarker::of(
            tap.color
                .as_deref()
                .or(method.text("overlayColor"))
                .unwrap_or(DEFAULT_COLOR),
        );
        let glide_ms = if pointer.enabled {
            pointer.duration_ms.unwrap_or(DEFAULT_GLIDE_MS)
        } else {
            0.0
        };
        Ok(Self {
            steps: actions
                .into_iter()
                .enumerate()
                .map(read)
                .collect::<Result<_>>()?,
            pause: Duration::from_millis(method.count("defaultWaitBetweenActions").unwrap_or(0)),
            keeps_going: call.flag("continueOnError"),
            marker: ClickMarker {
                radius: tap.radius.unwrap_or(usual.radius),
                duration_ms: tap
                    .duration_ms
                    .unwrap_or(usual.duration_ms)
                    .clamp(1.0, MAX_MARK_MS),
                glide_ms: glide_ms.clamp(0.0, MAX_MARK_MS),
                ..usual
            },
            capture,
            returns_video: call.flag("video"),
        })
    }
}

fn wait(params: &Params) -> std::result::Result<Step, String> {
    let ms = params
        .get("ms")
        .and_then(Value::as_u64)
        .filter(|ms| *ms <= MAX_TIMEOUT_MS as u64);
    ms.map(|ms| Step::Wait(Duration::from_millis(ms)))
        .ok_or(format!(
            "`ms` must be a whole number from 0 to {MAX_TIMEOUT_MS}"
        ))
}

/// Any method, under Kelpie's aliases too.
fn loose(name: &str, mut params: Params, script: &Call) -> std::result::Result<Step, String> {
    let aliases = [
        ("evaluate", "script", "expression"),
        ("handle-dialog", "text", "promptText"),
    ];
    if let Some((_, alias, own)) = aliases.into_iter().find(|(method, ..)| *method == name)
        && let Some(value) = params.shift_remove(alias)
    {
        params.entry(own).or_insert(value);
    }
    // `action` names the step, so the method's own parameter of that name goes by another.
    if let Some(answer) = params
        .shift_remove("answer")
        .filter(|_| name == "handle-dialog")
    {
        params.insert("action".to_owned(), answer);
    }
    let name = if name == "commentary" {
        "show-commentary"
    } else {
        name
    };
    if NO_STEPS.contains(&name)
        || drover_ops::operations::browser::served().all(|operation| operation.name != name)
    {
        return Err("that is no method that a script can use here".to_owned());
    }
    match Call::new(name, params).map_err(|problem| problem.message)? {
        call if reads_cookies(&call) => Err("history keeps a script's outputs, so read cookies \
                                             in a job of their own"
            .to_owned()),
        call if script.flag(KELPIE_MATCHING) => Ok(Step::Method(with_kelpie_matching(call))),
        call => Ok(Step::Method(call)),
    }
}
