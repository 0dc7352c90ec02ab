//! Errors in the shape of RFC 6749, 5.2.

use axum::{
    Json,
    extract::rejection::FormRejection,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use drover_proto::{ErrorCode, v1::Problem};
use serde_json::json;

use crate::limits::MAX_FORM_BYTES;

/// This is what a client is told when the person presses Refuse.
pub(super) const REFUSED_IN_BROWSER: &str = "the sign-in was refused in the browser";

pub(super) struct OAuthError {
    pub(super) status: StatusCode,
    pub(super) error: &'static str,
    pub(super) description: String,
}

impl OAuthError {
    pub(super) fn new(error: &'static str, description: impl Into<String>) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            error,
            description: description.into(),
        }
    }
}

impl From<Problem> for OAuthError {
    /// Clients discard their sign-in on `invalid_grant`, so a passing fault must never become one.
    fn from(problem: Problem) -> Self {
        let (status, error) = match problem.code() {
            ErrorCode::NotSignedIn => (StatusCode::BAD_REQUEST, "invalid_grant"),
            ErrorCode::NotAllowed => (StatusCode::TOO_MANY_REQUESTS, "slow_down"),
            ErrorCode::TotpRequired => (StatusCode::BAD_REQUEST, "totp_required"),
            ErrorCode::AuthorizationPending => (StatusCode::BAD_REQUEST, "authorization_pending"),
            ErrorCode::AccessDenied => (StatusCode::BAD_REQUEST, "access_denied"),
            ErrorCode::ExpiredToken => (StatusCode::BAD_REQUEST, "expired_token"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "temporarily_unavailable"),
        };
        Self {
            status,
            error,
            description: problem.message,
        }
    }
}

impl From<FormRejection> for OAuthError {
    fn from(rejection: FormRejection) -> Self {
        let advice = format!(
            "send a URL-encoded form of at most {MAX_FORM_BYTES} bytes, with each parameter once"
        );
        let error = Self::new(
            "invalid_request",
            format!("the request cannot be read; {advice}"),
        );
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Self { status, ..error },
            _ => error,
        }
    }
}

impl IntoResponse for OAuthError {
    fn into_response(self) -> Response {
        (
            self.status,
            Json(json!({ "error": self.error, "error_description": self.description })),
        )
            .into_response()
    }
}
