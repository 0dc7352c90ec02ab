//! Kelpie's tools, by its names and arguments, and with its envelope for an answer.

use drover_kelpie::mcp;
use drover_ops::operations::browser::{AiCatalog, Control, GetPageText, Method as _, control};
use drover_proto::{ErrorCode, text::inert_line, v1::Problem};
use drover_render::{Board, board::outcome};
use serde_json::{Value, json};

use crate::{
    answer::Answer,
    catalogue::{extensions, of_method},
    request::{Arguments, Defaults, JobRequest, Request, no_such_tool},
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

/// What a call of one of Kelpie's tools asks for.
pub(crate) enum KelpieCall {
    /// The answer needs no node.
    Immediate(Value),
    /// A browser method, whose answer has at most `max_chars` of a page's text.
    OnDevice {
        request: JobRequest,
        max_chars: usize,
    },
    /// It is served and answered as one of Drover's own tools is.
    Other(Request),
}

pub(crate) fn read(
    tool: &str,
    arguments: Value,
    defaults: &Defaults,
) -> Result<KelpieCall, Problem> {
    let mut arguments = Arguments::of(arguments)?;

    let method = match tool {
        "kelpie_extensions" => {
            return Ok(KelpieCall::Immediate(
                extensions().map(mcp::tool_name).collect(),
            ));
        }
        "kelpie_extension_tools" => {
            return describe_tools(&arguments.require::<Vec<String>>("names")?);
        }
        "kelpie_extension" => {
            let name: String = arguments.require("name")?;
            let mut inner = Arguments::of(arguments.require("arguments")?)?;
            inner.0.extend(arguments.0);
            return read(&name, inner.0.into(), defaults);
        }
        "kelpie_discover" | "kelpie_list_devices" => {
            return Ok(KelpieCall::Other(Request::Nodes {
                with_facts: false,
                selector: "kind=device".to_owned(),
                offset: 0,
            }));
        }
        "kelpie_pair" => return Err(for_people("drover pair")),
        "kelpie_ai_pull" | "kelpie_ai_remove" => return Err(for_people("drover ai")),
        "kelpie_ai_models" => AiCatalog::NAME,
        "kelpie_browser_control" => Control::NAME,
        _ if let Some(command) = tool.strip_prefix("kelpie_group_") => {
            return group(command, arguments, defaults);
        }
        _ => mcp::method_of(tool).ok_or_else(|| no_such_tool(tool))?.name,
    };
    on_device(method, arguments, defaults)
}

fn for_people(command: &str) -> Problem {
    Problem::invalid(format!(
        "that is for a person to do; ask one to run `{command}`"
    ))
}

fn describe_tools(names: &[String]) -> Result<KelpieCall, Problem> {
    if names.len() > mcp::MAX_DESCRIBED {
        return Err(Problem::invalid(format!(
            "name at most {} tools",
            mcp::MAX_DESCRIBED
        )));
    }
    let methods = names.iter().filter_map(|name| mcp::method_of(name));
    Ok(KelpieCall::Immediate(methods.map(of_method).collect()))
}

fn on_device(
    method: &str,
    mut arguments: Arguments,
    defaults: &Defaults,
) -> Result<KelpieCall, Problem> {
    let max_chars = if method == GetPageText::NAME {
        arguments.take("maxChars")?
    } else {
        None
    };
    let mut outer = Arguments(
        ["device", "signed_in"]
            .iter()
            .filter_map(|key| arguments.0.shift_remove_entry(*key))
            .collect(),
    );
    let request = JobRequest::in_browser(method, arguments, &mut outer, defaults)?;
    Ok(KelpieCall::OnDevice {
        request,
        max_chars: max_chars.unwrap_or(DEFAULT_MAX_CHARS),
    })
}

fn group(
    command: &str,
    mut arguments: Arguments,
    defaults: &Defaults,
) -> Result<KelpieCall, Problem> {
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
        let list: String = arguments.take(key)?.unwrap_or_default();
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
    Ok(KelpieCall::Other(Request::Job(JobRequest::in_browser(
        method.name,
        arguments,
        &mut outer,
        defaults,
    )?)))
}

pub(crate) fn immediate(value: Value) -> Answer {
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
    let Some(result) = board.single().filter(|_| board.closed) else {
        return usual;
    };
    let Some(report) = &result.report else {
        return usual;
    };
    let mut value = report.bare_value().unwrap_or(Value::Null);
    truncate_content(&mut value, max_chars);
    let is_control = board.operation() == Control::NAME && value["version"] == control::VERSION;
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

fn truncate_content(value: &mut Value, max_chars: usize) {
    let Some(content) = value["content"].as_str() else {
        return;
    };
    let total = content.chars().count();
    if total > max_chars {
        value["content"] = content.chars().take(max_chars).collect::<String>().into();
        value["truncated"] = true.into();
        value["totalChars"] = total.into();
    }
}
