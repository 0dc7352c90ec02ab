//! Kelpie's browser-control protocol, version 1.

mod locators;
mod serve;

use drover_ops::operations::browser::control;
use drover_proto::v1::{Outcome, Problem, Report};
pub use serve::Request;

use crate::{
    fault::code,
    job::{Ending, Progress, Reply},
};

/// The report's value is the reply envelope. Its error is the protocol's fixed text, free of
/// page data; the report's own error says in full what went wrong.
pub fn report(ending: Ending) -> Report {
    let fault = match ending.result {
        Ok(Reply { value, attachment }) => {
            let value = control::success(value).to_string();
            return Report {
                value,
                attachment,
                ..Report::of(Outcome::Succeeded)
            };
        }
        Err(fault) => fault,
    };
    let (code, message) = public_error(fault.code());
    let report = ending.progress.report(&fault);
    Report {
        value: control::failure(code, message, ending.progress != Progress::Untouched).to_string(),
        error: report
            .error
            .clone()
            .map(|full| Problem::new(code, full.message)),
        ..report
    }
}

fn public_error(inner: &str) -> (&'static str, &'static str) {
    match inner {
        code::BUSY | "RECORDING_IN_PROGRESS" => (
            code::BUSY,
            "Another request is running; send this one again when it has ended.",
        ),
        code::INVALID_ARGUMENTS | code::INVALID_URL => (
            code::INVALID_ARGUMENTS,
            "The request does not fit the protocol; see `documentation`.",
        ),
        code::UNSUPPORTED | code::INVALID_PARAMS => (
            code::UNSUPPORTED,
            "This device cannot serve that method, option or target; see `documentation`.",
        ),
        code::TAB_REQUIRED => (
            code::TAB_REQUIRED,
            "This method needs a tabId; see `tabs.list`.",
        ),
        code::STALE_REFERENCE | code::STALE_DOCUMENT => (
            code::STALE_REFERENCE,
            "The reference no longer holds; take a new snapshot.",
        ),
        code::ACCESS_DENIED => (
            code::ACCESS_DENIED,
            "This device does not open that address.",
        ),
        code::TIMEOUT | code::CANCELLED => (
            code::CANCELLED,
            "The request timed out or was cancelled; observe the tab.",
        ),
        _ => (
            code::COMMAND_FAILED,
            "The browser could not carry out the request; observe the tab.",
        ),
    }
}
