//! What went wrong with a provider, and whether it is worth another try.

use std::{
    error::Error as _,
    time::{Duration, SystemTime},
};

use drover_ops::mask::Masker;
use drover_proto::{ErrorCode, text::inert_line, v1::Problem};
use genai::{Error, adapter::AdapterKind, webc};
use reqwest::{
    StatusCode,
    header::{HeaderMap, RETRY_AFTER},
};
use serde_json::Value;

use crate::messages::MAX_REPLY_BYTES;

/// No status says this, so these are the providers' own words for it.
const CONTEXT_TOO_LONG: [&str; 7] = [
    "context_length_exceeded",
    "prompt is too long",
    "maximum context length",
    "context size",
    "context window",
    "exceeds the maximum number of tokens",
    "reduce the length",
];
const NO_TOOLS: [&str; 3] = [
    "does not support tools",
    "support tool use",
    "tools param requires",
];

pub(crate) struct ProviderError {
    pub problem: Problem,
    /// The provider asked to be left alone for this long.
    pub wait: Option<Duration>,
}

impl ProviderError {
    pub(crate) fn new(code: ErrorCode, message: impl std::fmt::Display) -> Self {
        Self {
            problem: Problem::new(code, inert_line(&message.to_string())),
            wait: None,
        }
    }

    pub(crate) fn truncated() -> Self {
        Self::new(
            ErrorCode::ProviderStreamTruncated,
            "the provider's reply broke off; try again",
        )
    }

    pub(crate) fn too_long() -> Self {
        Self::new(
            ErrorCode::ProviderError,
            format!(
                "the model wrote more than {} KiB in one reply; ask for less",
                MAX_REPLY_BYTES >> 10
            ),
        )
    }

    pub(crate) fn is_transient(&self) -> bool {
        [
            ErrorCode::ProviderUnreachable,
            ErrorCode::ProviderBusy,
            ErrorCode::ProviderLoading,
            ErrorCode::ProviderStreamTruncated,
        ]
        .contains(&self.problem.code())
    }

    /// Takes `key` out of the message, since providers quote a key that they refuse.
    pub(crate) fn into_problem(self, key: &str) -> Problem {
        let message = if key.is_empty() {
            self.problem.message
        } else {
            Masker::new([(key, "[the key]".to_owned())]).text(&self.problem.message)
        };
        Problem {
            message: format!("{message:.600}"),
            ..self.problem
        }
    }

    pub(crate) fn from_status(status: StatusCode, body: &str, headers: &HeaderMap) -> Self {
        // A body that is no JSON, such as a proxy's page, is quoted as it is.
        let parsed = body.parse().unwrap_or(Value::Null);
        // Google's streaming calls may wrap their error in a list.
        let parsed = parsed.get(0).unwrap_or(&parsed);
        let explanation = ["/error/message", "/error", "/message"]
            .iter()
            .find_map(|at| parsed.pointer(at)?.as_str());
        let (code, advice) = classify(status, body);
        let message = format!(
            "{advice}: the provider answered {} ({:.2000})",
            status.as_u16(),
            explanation.unwrap_or(body).trim()
        );
        Self {
            wait: retry_after(headers, SystemTime::now()).or_else(|| retry_delay(parsed)),
            ..Self::new(code, message)
        }
    }

    pub(crate) fn from_transport(error: &reqwest::Error) -> Self {
        let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        let cause = cause.map_or_else(|| error.to_string(), ToString::to_string);
        match error {
            _ if error.is_connect() => Self::new(
                ErrorCode::ProviderUnreachable,
                format!("cannot reach the provider ({cause}); check its address"),
            ),
            _ if error.is_timeout() => Self::new(
                ErrorCode::ProviderTimeout,
                "the provider has fallen silent; try again",
            ),
            _ => Self::truncated(),
        }
    }

    fn from_genai(error: &Error) -> Self {
        match error {
            Error::HttpError {
                status,
                body,
                headers,
                ..
            } => Self::from_status(*status, body, headers),
            Error::WebStream { error, .. } => match (error.downcast_ref(), error.downcast_ref()) {
                (Some(inner), _) => Self::from_genai(inner),
                (_, Some(inner)) => Self::from_transport(inner),
                _ => Self::truncated(),
            },
            Error::WebModelCall { webc_error, .. } | Error::WebAdapterCall { webc_error, .. } => {
                match webc_error {
                    webc::Error::ResponseFailedStatus {
                        status,
                        body,
                        headers,
                    } => Self::from_status(*status, body, headers),
                    webc::Error::Reqwest(inner) => Self::from_transport(inner),
                    _ => Self::malformed(),
                }
            }
            // An error in the middle of a stream, such as `overloaded_error`, has no status of its
            // own.
            Error::ChatResponse { body, .. } => Self::from_status(
                StatusCode::BAD_GATEWAY,
                &body.to_string(),
                &HeaderMap::new(),
            ),
            Error::StreamParse { serde_error, .. } if serde_error.is_eof() => Self::truncated(),
            // The library reports a `response.failed` event so, with the provider's words as the
            // error's text.
            Error::StreamParse {
                model_iden,
                serde_error,
            } if model_iden.adapter_kind == AdapterKind::OpenAIResp && serde_error.is_data() => {
                Self::from_status(
                    StatusCode::BAD_GATEWAY,
                    &serde_error.to_string(),
                    &HeaderMap::new(),
                )
            }
            Error::StreamParse { .. } | Error::JsonValueExt(_) | Error::SerdeJson(_) => {
                Self::malformed()
            }
            other => Self::new(ErrorCode::ProviderError, other),
        }
    }

    pub(crate) fn malformed() -> Self {
        Self::new(
            ErrorCode::ProviderMalformedResponse,
            "the provider's reply cannot be read; check its address and its kind",
        )
    }
}

impl From<Error> for ProviderError {
    fn from(error: Error) -> Self {
        Self::from_genai(&error)
    }
}

/// Returns the error's code, and what to do about it.
fn classify(status: StatusCode, body: &str) -> (ErrorCode, &'static str) {
    let lowered = body.to_ascii_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| lowered.contains(word));
    match status.as_u16() {
        300..=399 => (
            ErrorCode::ProviderRedirectRefused,
            "give the address that it leads to",
        ),
        401 | 403 => (ErrorCode::ProviderAuthFailed, "check the key"),
        _ if says(&["api_key_invalid"]) => (ErrorCode::ProviderAuthFailed, "check the key"),
        _ if says(&NO_TOOLS) => (
            ErrorCode::ToolsNotSupported,
            "choose a model that calls tools",
        ),
        status if status == 413 || status != 429 && says(&CONTEXT_TOO_LONG) => (
            ErrorCode::ContextTooLong,
            "say less, or choose a larger model",
        ),
        404 => (
            ErrorCode::ProviderNotFound,
            "check the address and the model's name",
        ),
        503 if says(&["loading"]) => (ErrorCode::ProviderLoading, "try again once it has loaded"),
        429 if says(&["insufficient_quota"]) => {
            (ErrorCode::ProviderError, "check the account's billing")
        }
        408 | 429 | 500.. => (ErrorCode::ProviderBusy, "try again later"),
        _ => (ErrorCode::ProviderError, "check the provider's settings"),
    }
}

/// The header holds seconds or a date (RFC 9110, 10.2.3).
fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse::<f64>() {
        return Duration::try_from_secs_f64(seconds.max(0.0)).ok();
    }
    let until = httpdate::parse_http_date(text).ok()?;
    // A date that has passed asks for no wait.
    Some(until.duration_since(now).unwrap_or(Duration::ZERO))
}

/// Gemini sends no `Retry-After`. Its error has a `google.rpc.RetryInfo` among its details, with a
/// delay such as `1.5s`.
fn retry_delay(body: &Value) -> Option<Duration> {
    let details = body["error"]["details"].as_array()?;
    let info = details
        .iter()
        .find(|detail| detail["@type"] == "type.googleapis.com/google.rpc.RetryInfo")?;
    let seconds: f64 = info["retryDelay"]
        .as_str()?
        .strip_suffix('s')?
        .parse()
        .ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_key_is_hidden_however_it_is_quoted() {
        for (key, quoted) in [
            ("sk-ab/cd+ef12", "sk-ab/cd+ef12"),
            ("sk-ab/cd+ef12", "sk-ab%2Fcd%2Bef12"),
            ("sk-abcdef123", "c2stYWJjZGVmMTIz"),
            ("k9", "k9"),
        ] {
            let body = format!("<p>refused: {quoted}</p>");
            let error =
                ProviderError::from_status(StatusCode::UNAUTHORIZED, &body, &HeaderMap::new());
            let message = error.into_problem(key).message;
            assert!(message.contains("refused: [the key]</p>"), "{message}");
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        for (text, seconds) in [
            ("7", Some(7)),
            ("-7", Some(0)),
            ("Sun, 06 Nov 1994 08:49:00 GMT", Some(0)),
            ("Sun, 06 Nov 1994 08:50:37 GMT", Some(60)),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            assert_eq!(
                retry_after(&headers, now),
                seconds.map(Duration::from_secs),
                "{text}"
            );
        }
    }
}
