//! The steps of Kelpie's version 1 scripts, which run no JavaScript and allow no doubt about a
//! target.

use std::time::Duration;

use drover_ops::operations::{Params, browser::MAX_TIMEOUT_MS};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    action::{Action, ActionJob, Element, Focus, Navigation, Output, PageFact, Query, Wait},
    job::{ElementState, JobTarget, Reply, TextEntry},
    limits::{DEFAULT_ELEMENT_WAIT, DEFAULT_TIMEOUT},
    tab::{CaptureOptions, Click, Point},
};

const MAX_TEXT_CHARS: usize = 16_000;

#[derive(Deserialize)]
#[serde(
    tag = "action",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
enum Step {
    Navigate {
        url: String,
    },
    #[serde(alias = "tap")]
    Click {
        target: StepTarget,
    },
    Fill(TextStep),
    Type(TextStep),
    PressKey {
        key: String,
    },
    Scroll {
        delta_y: f64,
        delta_x: Option<f64>,
    },
    WaitReady {
        state: Option<Readiness>,
        selector: Option<String>,
        timeout_ms: Option<u64>,
    },
    Assert {
        target: StepTarget,
        state: Expected,
        timeout_ms: Option<u64>,
    },
    Screenshot {
        #[serde(rename = "name")]
        _name: Option<String>,
    },
    Commentary(Caption),
    Output {
        name: String,
        source: Source,
    },
    Extract {
        name: String,
        params: Value,
    },
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a target has `role` and `name`, or `label`, or `selector`, or `x` and `y`"
)]
enum StepTarget {
    Role { role: String, name: String },
    Label { label: String },
    Selector { selector: String },
    Point { x: f64, y: f64 },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct TextStep {
    target: StepTarget,
    text: String,
    #[serde(rename = "sensitive")]
    _sensitive: Option<bool>,
    typing_delay_ms: Option<u16>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Caption {
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Readiness {
    Interactive,
    Complete,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expected {
    Visible,
    Hidden,
    Enabled,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    Url,
    Title,
    Status,
}

/// Returns the step as a job that names no tab yet, and the name of its output if it has one.
pub fn translate(params: Params) -> Result<(ActionJob, Option<String>), String> {
    let step: Step = serde_json::from_value(params.into()).map_err(|error| error.to_string())?;
    let mut time_allowed = DEFAULT_TIMEOUT;
    let mut output_name = None;
    match &step {
        Step::Fill(step) | Step::Type(step) if step.text.chars().count() > MAX_TEXT_CHARS => {
            return Err(format!("`text` has more than {MAX_TEXT_CHARS} characters"));
        }
        Step::WaitReady {
            timeout_ms: Some(ms),
            ..
        }
        | Step::Assert {
            timeout_ms: Some(ms),
            ..
        } => {
            time_allowed = Duration::from_millis((*ms).min(MAX_TIMEOUT_MS as u64));
        }
        Step::Output { name, .. } | Step::Extract { name, .. } => output_name = Some(name.clone()),
        _ => {}
    }
    let action = step.into_action();
    if let Action::EnterText { text, entry, .. } = &action {
        time_allowed += entry.time_for(text);
    }
    let job = ActionJob {
        action,
        target: JobTarget::default(),
        time_allowed,
        reply,
    };
    Ok((job, output_name))
}

impl Step {
    fn into_action(self) -> Action {
        match self {
            Self::Navigate { url } => Action::Navigate {
                to: Navigation::Url(url),
                ask_first: false,
                describe: false,
            },
            Self::Click {
                target: StepTarget::Point { x, y },
            } => Action::Tap(Point { x, y }),
            Self::Click { target } => Action::Click {
                element: target.into_element(),
                click: Click::PLAIN,
            },
            Self::Fill(step) => step.into_action(false),
            Self::Type(step) => step.into_action(true),
            Self::PressKey { key } => Action::Press {
                chord: key,
                code: None,
                focus: Focus::TopDocument,
            },
            Self::Scroll { delta_y, delta_x } => Action::Wheel(Point {
                x: delta_x.unwrap_or(0.0),
                y: delta_y,
            }),
            Self::WaitReady {
                state, selector, ..
            } => Action::WaitUntilReady {
                interactive_is_enough: state == Some(Readiness::Interactive),
                selector,
            },
            Self::Assert { target, state, .. } => Action::Assert {
                query: target.into_element().query,
                state: match state {
                    Expected::Visible => ElementState::Visible,
                    Expected::Hidden => ElementState::Hidden,
                    Expected::Enabled => ElementState::Enabled,
                },
            },
            Self::Screenshot { .. } => Action::Screenshot {
                options: CaptureOptions {
                    css_pixels: true,
                    ..CaptureOptions::default()
                },
                remember_scale: true,
            },
            Self::Commentary(caption) => Action::ShowCommentary(json!(caption)),
            Self::Output { source, .. } => Action::ReadPage(match source {
                Source::Url => PageFact::Url,
                Source::Title => PageFact::Title,
                Source::Status => PageFact::HttpStatus,
            }),
            Self::Extract { params, .. } => Action::ExtractFields(params),
        }
    }
}

impl TextStep {
    /// Text that is appended always goes key by key.
    fn into_action(self, append: bool) -> Action {
        let pause = match self.typing_delay_ms {
            Some(ms) => Some(Duration::from_millis(ms.into())),
            None => append.then_some(Duration::ZERO),
        };
        Action::EnterText {
            element: self.target.into_element(),
            text: self.text,
            entry: TextEntry { append, pause },
        }
    }
}

impl StepTarget {
    fn into_element(self) -> Element {
        let locator = |step| Query::Locator(vec![step]);
        let query = match self {
            Self::Role { role, name } => {
                locator(json!({"kind": "role", "role": role, "name": name, "exact": true}))
            }
            Self::Label { label } => {
                locator(json!({"kind": "label", "value": label, "exact": true}))
            }
            Self::Selector { selector } => locator(json!({"kind": "css", "value": selector})),
            Self::Point { x, y } => Query::AtPoint(Point { x, y }),
        };
        Element {
            query,
            wait: Wait::For(DEFAULT_ELEMENT_WAIT),
        }
    }
}

/// The player keeps a step's picture with its size, and the `output` of a step that names one.
fn reply(_: &Action, output: Output) -> Reply {
    match output.picture {
        Some(picture) => {
            let value = json!({"width": picture.size.width, "height": picture.size.height});
            Reply::with_picture(value, picture, "/image")
        }
        None => json!({"output": output.value}).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(step: Value) -> Result<ActionJob, String> {
        translate(step.as_object().unwrap().clone()).map(|(job, _)| job)
    }

    #[test]
    fn a_click_on_a_point_needs_no_element_there() {
        let job = translated(json!({"action": "tap", "target": {"x": 3, "y": 4}})).unwrap();
        assert_eq!(job.action, Action::Tap(Point { x: 3.0, y: 4.0 }));
    }

    #[test]
    fn typing_gets_time_for_each_key_and_filling_does_not() {
        let allowed = |action| {
            let step = json!({"action": action, "target": {"label": "Name"}, "text": "Ada"});
            translated(step).unwrap().time_allowed
        };
        assert_eq!(allowed("fill"), DEFAULT_TIMEOUT);
        assert!(allowed("type") > DEFAULT_TIMEOUT);
    }

    #[test]
    fn a_target_that_is_named_in_two_ways_is_refused() {
        let step = json!({"action": "click", "target": {"label": "Go", "selector": "#go"}});
        assert!(translated(step).is_err());
    }
}
