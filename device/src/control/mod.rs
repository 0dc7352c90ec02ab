//! Kelpie's browser-control protocol, version 1.

mod locators;
mod serve;

use drover_ops::operations::browser::control;
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
pub use serve::Request;

use crate::job::{JobResult, Progress, Reply};

/// The report's value is the reply envelope. Its error is the protocol's fixed text, free of
/// page data; the report's own error says in full what went wrong.
pub fn report(ending: JobResult) -> Report {
    let error = match ending.result {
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
    let report = ending.progress.report(&error);
    Report {
        value: control::failure(
            code.clone(),
            message,
            ending.progress != Progress::Untouched,
        )
        .to_string(),
        error: report
            .error
            .clone()
            .map(|full| Problem::new(code, full.message)),
        ..report
    }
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
