//! Kelpie's tools, by its names and arguments, and with its envelope for an answer.

use drover_ops::operations::browser::{control, mcp};
use drover_proto::{ErrorCode, text::inert_line, v1::Problem};
use drover_render::{Board, board::outcome};
use serde_json::{Value, json};

use crate::{
    Defaults, Order, Request,
    answer::Answer,
    catalogue::{extensions, of_method},
    request::{Arguments, no_such_tool},
};

/// A snapshot of the usual size fits. Anything larger is paged like any other result.
const MAX_ENVELOPE_BYTES: usize = 48 << 10;
const DEFAULT_MAX_CHARS: usize = 20_000;
/// The group commands that are not named as their method is.
const GROUP_COMMANDS: [(&str, &str); 9] = [
    ("a11y", "get_accessibility_tree"),
    ("dom", "get_dom"),
    ("eval", "evaluate"),
    ("console", "get_console_messages"),
    ("errors", "get_js_errors"),
    ("form_state", "get_form_state"),
    ("visible", "get_visible_elements"),
    ("keyboard_show", "show_keyboard"),
    ("keyboard_hide", "hide_keyboard"),
];

pub(crate) enum Meaning {
    Known(Value),
    /// With the most characters of a page's text.
    OnDevice(Order, usize),
    Other(Request),
}

pub(crate) fn read(tool: &str, arguments: Value, defaults: &Defaults) -> Result<Meaning, Problem> {
    let mut given = Arguments::of(arguments)?;
    let for_people = |command: &str| {
        Problem::invalid(format!(
            "that is for a person to do; ask one to run `{command}`"
        ))
    };
    let method = match tool {
        "kelpie_extensions" => {
            return Ok(Meaning::Known(extensions().map(mcp::tool_name).collect()));
        }
        "kelpie_extension_tools" => {
            let names: Vec<String> = given.need("names")?;
            if names.len() > mcp::MAX_DESCRIBED {
                return Err(Problem::invalid(format!(
                    "name at most {} tools",
                    mcp::MAX_DESCRIBED
                )));
            }
            return Ok(Meaning::Known(
                names
                    .iter()
                    .filter_map(|name| mcp::method_of(name))
                    .map(of_method)
                    .collect(),
            ));
        }
        "kelpie_extension" => {
            let (name, mut inner): (String, _) = (
                given.need("name")?,
                Arguments::of(given.need("arguments")?)?,
            );
            inner.0.extend(given.0);
            return read(&name, inner.0.into(), defaults);
        }
        "kelpie_discover" | "kelpie_list_devices" => {
            return Ok(Meaning::Other(Request::Nodes {
                selector: "kind=device".to_owned(),
                offset: 0,
            }));
        }
        "kelpie_pair" => return Err(for_people("drover pair")),
        "kelpie_ai_pull" | "kelpie_ai_remove" => return Err(for_people("drover ai")),
        "kelpie_ai_models" => "ai-catalog",
        "kelpie_browser_control" => "control",
        _ if let Some(command) = tool.strip_prefix("kelpie_group_") => {
            return group(command, given, defaults);
        }
        _ => mcp::method_of(tool).ok_or_else(|| no_such_tool(tool))?.name,
    };
    let max_chars = if method == "get-page-text" {
        given.take("maxChars")?
    } else {
        None
    };
    let mut outer = Arguments(
        ["device", "signed_in"]
            .iter()
            .filter_map(|key| given.0.shift_remove_entry(*key))
            .collect(),
    );
    let order = Order::in_browser(method, given, &mut outer, defaults)?;
    Ok(Meaning::OnDevice(
        order,
        max_chars.unwrap_or(DEFAULT_MAX_CHARS),
    ))
}

fn group(command: &str, mut given: Arguments, defaults: &Defaults) -> Result<Meaning, Problem> {
    let name = GROUP_COMMANDS
        .iter()
        .find(|(short, _)| *short == command)
        .map_or(command, |(_, method)| method);
    let method = mcp::method_of(&format!("kelpie_{name}")).ok_or_else(|| no_such_tool(command))?;
    let mut terms = vec!["kind=device".to_owned()];
    for (key, before, after) in [
        ("platform", "platform=", ""),
        ("include", "*", "*"),
        ("exclude", "!*", "*"),
    ] {
        let list: String = given.take(key)?.unwrap_or_default();
        let parts = list
            .split(',')
            .map(str::trim)
            .filter(|part| !part.is_empty());
        let is_id = |part: &str| key == "include" && drover_proto::ids::Id::Node.fits(part);
        terms.extend(parts.map(|part| {
            if is_id(part) {
                part.to_owned()
            } else {
                format!("{before}{part}{after}")
            }
        }));
    }
    let mut outer = Arguments::of(json!({"device": terms.join(",")}))?;
    Ok(Meaning::Other(Request::Job(Order::in_browser(
        method.name,
        given,
        &mut outer,
        defaults,
    )?)))
}

pub(crate) fn known(value: Value) -> Answer {
    Answer {
        head: control::success(value),
        ..Answer::default()
    }
}

pub(crate) fn refusal(problem: &Problem) -> Answer {
    let code = match problem.code() {
        ErrorCode::Invalid => ErrorCode::BrowserInvalidArguments,
        ErrorCode::NotAllowed | ErrorCode::NotSignedIn => ErrorCode::BrowserAccessDenied,
        ErrorCode::NoMatch => ErrorCode::BrowserDeviceNotFound,
        _ => ErrorCode::BrowserCommandFailed,
    };
    let may_have_completed = problem.code() == ErrorCode::Unreachable;
    Answer {
        head: control::failure(code, &problem.message, may_have_completed),
        failed: true,
        ..Answer::default()
    }
}

/// A job that is pending, or on several devices, has no envelope, and keeps its usual answer.
pub(crate) fn enveloped(board: &Board, max_chars: usize, usual: Answer) -> Answer {
    let Some((result, report)) = board
        .single()
        .filter(|_| board.closed)
        .and_then(|it| Some((it, it.report.as_ref()?)))
    else {
        return usual;
    };
    let mut value = report.bare_value().unwrap_or_default();
    let total = value["content"]
        .as_str()
        .map_or(0, |text| text.chars().count());
    if total > max_chars {
        value["content"] = value["content"]
            .as_str()
            .unwrap_or_default()
            .chars()
            .take(max_chars)
            .collect::<String>()
            .into();
        value["truncated"] = true.into();
        value["totalChars"] = total.into();
    }
    let is_control = board.operation() == "control" && value["version"] == control::VERSION;
    // The protocol fixes the text of its errors, so what went wrong comes beside the envelope.
    let detail = report
        .error
        .as_ref()
        .filter(|_| is_control)
        .map(|error| inert_line(&error.message));
    let head = match &report.error {
        _ if is_control => value,
        None if !usual.failed => control::success(value),
        error => {
            let Problem { code, message } = error.clone().unwrap_or_default();
            control::failure(
                ErrorCode::from_wire(&code),
                &message,
                outcome(result) == drover_proto::v1::Outcome::Uncertain,
            )
        }
    };
    if head.to_string().len() > MAX_ENVELOPE_BYTES {
        usual
    } else {
        Answer {
            head,
            text: detail.unwrap_or_default(),
            ..usual
        }
    }
}
