//! Kelpie's browser-control protocol, version 1.

use std::time::Duration;

use drover_engine::MouseButton;
use drover_ops::operations::{
    Params,
    browser::control::{self, Request, VERSION, method_names},
};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
use serde_json::{Value, json};

use crate::{
    action::{Action, ActionJob, Element, ElementProperty, Focus, Navigation, Output, Query, Wait},
    error::{Error, Result},
    job::{ElementState, JobResult, JobTarget, Progress, Reply, TextEntry},
    limits::{DEFAULT_ELEMENT_WAIT, DEFAULT_TIMEOUT},
    tab::{CaptureOptions, Click, Point, modifier_bits},
};

const HELP: &str = include_str!("control_help.txt");
const DEFAULT_MAX_ELEMENTS: f64 = 200.0;
const DEFAULT_MAX_CHARS: f64 = 16_000.0;
const DEFAULT_JPEG_QUALITY: u8 = 80;
/// The schema allows more, but a device takes no longer than a Kelpie client waits.
const MAX_SERVED_TIMEOUT_MS: f64 = 30_000.0;
const KEY_BY_KEY: TextEntry = TextEntry {
    append: true,
    pause: Some(Duration::ZERO),
};

/// A request's parameters. Each has passed its rule in the schema, and the required ones are there.
#[derive(Clone, Copy)]
struct Checked<'a>(&'a Params);

/// Translates the parameters of a `control` call.
pub fn translate(call: &Params) -> Result<ActionJob> {
    let request =
        Request::check(call).map_err(|problem| Error::declined(problem.code(), problem.message))?;
    let params = Checked(&request.params);
    let timeout = params.timeout()?;
    let mut time_allowed = timeout;
    let action = match request.method.strip_prefix("locator.") {
        Some("waitFor") => Action::WaitFor {
            query: Query::Locator(params.list("locator")),
            state: params.state(),
        },
        Some(method) => {
            // A locator's timeout is for finding its element, so that an error can say what was in
            // the way. Acting on it takes time of its own.
            time_allowed += DEFAULT_TIMEOUT + KEY_BY_KEY.time_for(params.text("text"));
            locator_action(method, params, timeout)?
        }
        None => tab_action(request.method, params)?,
    };
    let target = JobTarget {
        tab_id: request.tab_id.clone().filter(|_| request.needs_tab()),
        document: call
            .get("document")
            .and_then(Value::as_str)
            .map(str::to_owned),
    };
    Ok(ActionJob {
        action,
        target,
        time_allowed,
        reply,
    })
}

fn tab_action(method: &str, params: Checked<'_>) -> Result<Action> {
    let navigate = |to| Action::Navigate {
        to,
        ask_first: false,
        describe: false,
    };
    let referenced = || Element {
        query: Query::Ref(params.text("ref").to_owned()),
        wait: Wait::For(DEFAULT_ELEMENT_WAIT),
    };
    Ok(match method {
        "capabilities" => Action::Constant(
            json!({"version": VERSION, "methods": method_names(), "extensions": ["kelpie"]}),
        ),
        "documentation" => Action::Constant(HELP.into()),
        "tabs.list" => Action::ListTabs,
        "tabs.new" => Action::OpenTab {
            url: Some(params.text("url").to_owned()).filter(|url| !url.is_empty()),
        },
        "tabs.select" => Action::SelectTab,
        "tabs.close" => Action::CloseTab,
        "tab.goto" => navigate(Navigation::Url(params.text("url").to_owned())),
        "tab.back" => navigate(Navigation::History(-1)),
        "tab.forward" => navigate(Navigation::History(1)),
        "tab.reload" => navigate(Navigation::Reload),
        "tab.url" => Action::ReadTabUrl,
        "tab.title" => Action::ReadTabTitle,
        "tab.snapshot" => Action::Snapshot {
            max_elements: params.number("maxElements").unwrap_or(DEFAULT_MAX_ELEMENTS),
            max_chars: params.number("maxChars").unwrap_or(DEFAULT_MAX_CHARS),
        },
        "tab.click" => Action::Click {
            element: referenced(),
            click: Click::PLAIN,
        },
        "tab.type" => Action::EnterText {
            element: referenced(),
            text: params.text("text").to_owned(),
            entry: TextEntry::APPEND,
        },
        "tab.screenshot" => Action::Screenshot {
            options: params.capture_options()?,
            remember_scale: false,
        },
        "page.press" => params.press(Focus::TopDocument),
        "page.scroll" => Action::Wheel(Point {
            x: params.number("deltaX").unwrap_or(0.0),
            y: params.number("deltaY").unwrap_or(0.0),
        }),
        _ => return Err(unsupported(method)),
    })
}

fn locator_action(method: &str, params: Checked<'_>, timeout: Duration) -> Result<Action> {
    let element = Element {
        query: Query::Locator(params.list("locator")),
        wait: Wait::SinceJobBegan(timeout),
    };
    let read = |element, property| Action::ReadElement { element, property };
    Ok(match method {
        "click" => Action::Click {
            element,
            click: params.click(1),
        },
        "dblclick" => Action::Click {
            element,
            click: params.click(2),
        },
        "fill" => Action::EnterText {
            element,
            text: params.text("value").to_owned(),
            entry: TextEntry::REPLACE,
        },
        "type" => Action::EnterText {
            element,
            text: params.text("text").to_owned(),
            entry: KEY_BY_KEY,
        },
        "press" => params.press(Focus::Element(element)),
        "check" | "uncheck" => Action::SetChecked {
            element,
            checked: method == "check",
        },
        "selectOption" => Action::Select {
            element,
            choices: params.list("value"),
            add: false,
        },
        "innerText" => read(element, ElementProperty::InnerText),
        "textContent" => read(element, ElementProperty::TextContent),
        "getAttribute" => read(
            element,
            ElementProperty::Attribute(params.text("name").to_owned()),
        ),
        "isEnabled" => read(element, ElementProperty::IsEnabled),
        "count" => Action::Count(params.list("locator")),
        "isVisible" => Action::IsVisible(element.query),
        _ => return Err(unsupported(method)),
    })
}

/// The schema has a method that this file lacks.
fn unsupported(method: &str) -> Error {
    Error::declined(
        ErrorCode::BrowserUnsupported,
        format!("this device cannot serve `{method}`"),
    )
}

impl<'a> Checked<'a> {
    /// A text that is not given is empty.
    fn text(self, name: &str) -> &'a str {
        self.0.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    fn number(self, name: &str) -> Option<f64> {
        self.0.get(name)?.as_f64()
    }

    /// A single value counts as a list of one.
    fn list(self, name: &str) -> Vec<Value> {
        match self.0.get(name) {
            Some(Value::Array(items)) => items.clone(),
            Some(item) => vec![item.clone()],
            None => Vec::new(),
        }
    }

    fn timeout(self) -> Result<Duration> {
        match self.number("timeoutMs") {
            None => Ok(DEFAULT_TIMEOUT),
            Some(ms @ 1.0..=MAX_SERVED_TIMEOUT_MS) => Ok(Duration::from_millis(ms as u64)),
            Some(_) => Err(Error::declined(
                ErrorCode::BrowserUnsupported,
                format!("give a `timeoutMs` from 1 to {MAX_SERVED_TIMEOUT_MS}"),
            )),
        }
    }

    fn state(self) -> ElementState {
        match self.text("state") {
            "attached" => ElementState::Attached,
            "detached" => ElementState::Detached,
            "hidden" => ElementState::Hidden,
            _ => ElementState::Visible,
        }
    }

    fn click(self, count: u8) -> Click {
        let held = self.list("modifiers");
        Click {
            button: match self.text("button") {
                "right" => MouseButton::Right,
                "middle" => MouseButton::Middle,
                _ => MouseButton::Left,
            },
            count,
            modifiers: modifier_bits(held.iter().filter_map(Value::as_str)).unwrap_or(0),
        }
    }

    fn press(self, focus: Focus) -> Action {
        Action::Press {
            chord: self.text("key").to_owned(),
            code: None,
            focus,
        }
    }

    fn capture_options(self) -> Result<CaptureOptions> {
        let jpeg_quality = match (self.text("format"), self.number("quality")) {
            ("jpeg", Some(quality)) => Some(quality as u8),
            ("jpeg", None) => Some(DEFAULT_JPEG_QUALITY),
            (_, None) => None,
            (_, Some(_)) => {
                return Err(Error::declined(
                    ErrorCode::BrowserUnsupported,
                    "only a jpeg has a `quality`; leave it out",
                ));
            }
        };
        Ok(CaptureOptions {
            full_page: self.0.get("fullPage").is_some_and(|flag| flag == true),
            jpeg_quality,
            ..CaptureOptions::default()
        })
    }
}

fn reply(action: &Action, output: Output) -> Reply {
    if let Some(picture) = output.picture {
        let value = json!({"type": "image", "mimeType": format!("image/{}", picture.format)});
        return Reply::with_picture(value, picture, "/value/data");
    }
    match action {
        Action::Select { .. } => {
            let chosen = output.choice.chosen.iter();
            chosen
                .map(|option| option["value"].clone())
                .collect::<Value>()
                .into()
        }
        Action::SelectTab | Action::CloseTab | Action::WaitFor { .. } => Value::Null.into(),
        _ => output.value.into(),
    }
}

/// The report's value is the reply envelope. Its error is the protocol's fixed text, free of
/// page data; the report's own error says in full what went wrong.
pub fn report(ended: impl Into<JobResult>) -> Report {
    let JobResult {
        result, progress, ..
    } = ended.into();
    let error = match result {
        Ok(Reply { value, attachment }) => {
            let value = control::success(value).to_string();
            return Report {
                value,
                attachment,
                ..Report::of(Outcome::Succeeded)
            };
        }
        Err(error) => error,
    };
    let (code, message) = public_error(error.code());
    let may_have_completed = progress != Progress::Untouched;
    let mut report = progress.report(&error);
    report.value = control::failure(code.clone(), message, may_have_completed).to_string();
    report.error = report.error.map(|full| Problem::new(code, full.message));
    report
}

fn public_error(inner: ErrorCode) -> (ErrorCode, &'static str) {
    match inner {
        ErrorCode::BrowserBusy | ErrorCode::BrowserRecordingInProgress => (
            ErrorCode::BrowserBusy,
            "Another request is running; send this one again when it has ended.",
        ),
        ErrorCode::BrowserInvalidArguments | ErrorCode::BrowserInvalidUrl => (
            ErrorCode::BrowserInvalidArguments,
            "The request does not fit the protocol; see `documentation`.",
        ),
        ErrorCode::BrowserUnsupported | ErrorCode::BrowserInvalidParams => (
            ErrorCode::BrowserUnsupported,
            "This device cannot serve that method, option or target; see `documentation`.",
        ),
        ErrorCode::BrowserTabRequired => (
            ErrorCode::BrowserTabRequired,
            "This method needs a tabId; see `tabs.list`.",
        ),
        ErrorCode::BrowserStaleReference | ErrorCode::BrowserStaleDocument => (
            ErrorCode::BrowserStaleReference,
            "The reference no longer holds; take a new snapshot.",
        ),
        ErrorCode::BrowserAccessDenied => (
            ErrorCode::BrowserAccessDenied,
            "This device does not open that address.",
        ),
        ErrorCode::BrowserTimeout | ErrorCode::BrowserCancelled => (
            ErrorCode::BrowserCancelled,
            "The request timed out or was cancelled; observe the tab.",
        ),
        _ => (
            ErrorCode::BrowserCommandFailed,
            "The browser could not carry out the request; observe the tab.",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(method: &str, params: Value) -> Result<ActionJob> {
        let request = json!({"version": 1, "method": method, "tabId": "t", "params": params});
        translate(&Params::from_iter([("request".to_owned(), request)]))
    }

    #[test]
    fn every_method_of_the_schema_has_an_action_and_a_line_of_help() {
        let params = Params::new();
        for method in method_names() {
            let action = match method.strip_prefix("locator.") {
                Some("waitFor") => Ok(Action::ListTabs),
                Some(rest) => locator_action(rest, Checked(&params), DEFAULT_TIMEOUT),
                None => tab_action(method, Checked(&params)),
            };
            assert!(action.is_ok(), "{method}");
            assert!(HELP.contains(&format!("\n{method} ")), "{method}");
        }
    }

    #[test]
    fn a_locator_gets_time_to_act_beyond_its_timeout_but_a_wait_does_not() {
        let params = json!({"locator": [{"kind": "css", "value": "a"}], "timeoutMs": 300});
        let allowed = |method| translated(method, params.clone()).unwrap().time_allowed;
        let timeout = Duration::from_millis(300);
        assert_eq!(allowed("locator.waitFor"), timeout);
        assert_eq!(allowed("locator.click"), timeout + DEFAULT_TIMEOUT);
    }

    #[test]
    fn one_option_and_a_list_of_it_are_the_same_choice() {
        let select = |value| {
            let params = json!({"locator": [{"kind": "css", "value": "select"}], "value": value});
            translated("locator.selectOption", params).unwrap().action
        };
        assert_eq!(select(json!("red")), select(json!(["red"])));
    }
}
