//! Reads the JSON in which Kelpie's apps answer as a report.

use data_encoding::BASE64;
use drover_proto::{
    ErrorCode,
    v1::{Attachment, Outcome, Problem, Report},
};
use serde_json::Value;

/// Where a reply may hold a file in base64.
const FILES: &[&str] = &[
    "/image",
    "/screenshot/image",
    "/value/data",
    "/video",
    "/data",
];
/// An error with one of these codes means that nothing was tried.
const REFUSALS: &[ErrorCode] = &[
    ErrorCode::BrowserAccessDenied,
    ErrorCode::BrowserAccountSurfaceForbidden,
    ErrorCode::BrowserBusy,
    ErrorCode::BrowserDenied,
    ErrorCode::BrowserForbidden,
    ErrorCode::BrowserInvalidArguments,
    ErrorCode::BrowserInvalidUrl,
    ErrorCode::BrowserMissingParam,
    ErrorCode::BrowserPlatformNotSupported,
    ErrorCode::BrowserRecordingInProgress,
    ErrorCode::BrowserStaleDocument,
    ErrorCode::BrowserStaleReference,
    ErrorCode::BrowserTabNotActive,
    ErrorCode::BrowserTabNotFound,
    ErrorCode::BrowserTabPinMismatch,
    ErrorCode::BrowserTabRequired,
    ErrorCode::BrowserUnauthorized,
    ErrorCode::BrowserUnsupported,
];
const MAX_ERROR_CHARS: usize = 4096;

/// What a device's reply amounts to. `accepted` is false if its transport called it a failure.
pub fn read(mut reply: Value, accepted: bool) -> Report {
    let failed = !accepted || reply["success"] == false || reply["ok"] == false;
    let error = &reply["error"];
    let text = |key: &str, otherwise: &str| {
        format!(
            "{:.MAX_ERROR_CHARS$}",
            error[key].as_str().unwrap_or(otherwise)
        )
    };
    let problem = Problem::new(
        ErrorCode::from_wire(&text("code", "COMMAND_FAILED")),
        text("message", "the device gave no reason"),
    );
    let report = match problem.code() {
        _ if !failed => Report::of(Outcome::Succeeded),
        _ if error["mayHaveCompleted"] == true || error["operationMayHaveCompleted"] == true => {
            Report::uncertain(
                "running",
                problem.code(),
                format!("this may have taken effect: {problem}"),
            )
        }
        _ if reply["aborted"] == true => Report::because(
            Outcome::Cancelled,
            ErrorCode::BrowserScriptAborted,
            "the script was aborted",
        ),
        ErrorCode::BrowserTimeout => Report::with_problem(Outcome::TimedOut, problem),
        ErrorCode::BrowserCancelled => Report::with_problem(Outcome::Cancelled, problem),
        code if REFUSALS.contains(&code) => Report::with_problem(Outcome::Refused, problem),
        _ => Report::with_problem(Outcome::Failed, problem),
    };
    let attachment = FILES.iter().find_map(|pointer| detach(&mut reply, pointer));
    Report {
        value: reply.to_string(),
        attachment,
        ..report
    }
}

/// Moves a file out of the reply. Text that is not base64 is no file, and stays where it is.
fn detach(reply: &mut Value, pointer: &str) -> Option<Attachment> {
    let (parent, key) = pointer.rsplit_once('/')?;
    let fields = reply.pointer_mut(parent)?.as_object_mut()?;
    let media_type = match (key, fields.get("mimeType").and_then(Value::as_str)) {
        ("image", _) if fields.get("format").is_some_and(|format| format == "jpeg") => "image/jpeg",
        ("image", _) => "image/png",
        ("video", _) => "video/mp4",
        // Part of a script's artifact is no file.
        (_, given) if !fields.contains_key("nextOffset") => {
            given.unwrap_or("application/octet-stream")
        }
        _ => return None,
    };
    let media_type = media_type.to_owned();
    let data = BASE64.decode(fields.get(key)?.as_str()?.as_bytes()).ok()?;
    fields.shift_remove(key);
    Some(Attachment {
        media_type,
        data: data.into(),
        pointer: pointer.to_owned(),
    })
}
