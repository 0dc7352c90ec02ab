//! The authority's HTTP face: OAuth 2.0 for public clients, on a person's own machine (RFC 8252) or
//! in their browser.

mod authorize;
mod device;
mod mcp;
mod page;
mod provider;
mod request;
mod token;

use std::{
    convert::Infallible,
    net::{IpAddr, SocketAddr},
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, FromRequestParts, Request, State, rejection::FormRejection},
    http::{HeaderValue, StatusCode, header, request::Parts},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::{Peer, Plain, RelayUrl};
pub(crate) use provider::Confirmation;
use serde_json::{Value, json};

use crate::{
    Authority, Scope,
    limits::{MAX_FORM_BYTES, REQUEST_TIMEOUT},
    providers::Provider,
};

const CLIENT_ID: &str = "drover";
const AUTHORIZE_PATH: &str = "/oauth/authorize";
const TOKEN_PATH: &str = "/oauth/token";
const DEVICE_PATH: &str = "/oauth/device";
/// Short, since people type it.
const VERIFICATION_PATH: &str = "/device";
const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const REVOKE_PATH: &str = "/oauth/revoke";

/// An error in the shape of RFC 6749, 5.2.
struct Refusal {
    status: StatusCode,
    error: &'static str,
    description: String,
}

/// The address that a request came from.
struct Visitor(Option<IpAddr>);

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(
            parts
                .extensions
                .get::<Peer>()
                .map(|peer| peer.address.ip().to_canonical()),
        ))
    }
}

impl Authority {
    /// The routes that need no sign-in, because they make and end one.
    pub fn routes(&self) -> Router {
        Router::new()
            .route("/.well-known/oauth-authorization-server", get(metadata))
            .route(AUTHORIZE_PATH, get(authorize::show).post(authorize::submit))
            .route(TOKEN_PATH, post(token::exchange))
            .route(REVOKE_PATH, post(token::revoke))
            .route(mcp::REGISTER_PATH, post(mcp::register))
            .route(DEVICE_PATH, post(device::start))
            .route(VERIFICATION_PATH, get(device::show).post(device::submit))
            .route(provider::START_PATH, get(provider::start))
            .route(provider::CALLBACK_PATH, get(provider::callback))
            .route(provider::CONFIRM_PATH, post(provider::confirm))
            .route_layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
            .route_layer(middleware::from_fn(bounded_and_private))
            .with_state(self.clone())
    }
}

async fn bounded_and_private(request: Request, next: Next) -> Response {
    // In a task, so that what has been stored is reported even if the client hangs up.
    let answering = tokio::spawn(tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)));
    let mut response = answering
        .await
        .ok()
        .and_then(Result::ok)
        .unwrap_or_else(|| {
            Refusal::from(Problem::new(
                ErrorCode::Unreachable,
                "the request took too long; try again",
            ))
            .into_response()
        });
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::PRAGMA, "no-cache"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A relay may be reached under many names. This is the one that was asked.
pub fn origin_of(request: &Parts) -> Option<String> {
    let host = request
        .uri
        .authority()
        .map(|host| host.as_str())
        .or_else(|| request.headers.get(header::HOST)?.to_str().ok())?;
    format!("https://{host}").parse::<RelayUrl>().ok()?;
    // Under any other name, plain HTTP comes from a proxy that has a certificate.
    let is_loopback = ["localhost:", "[::1]:"]
        .iter()
        .any(|start| host.starts_with(start))
        || host
            .parse()
            .is_ok_and(|address: SocketAddr| address.ip().is_loopback());
    Some(format!(
        "{}://{host}",
        if is_loopback && request.extensions.get::<Plain>().is_some() {
            "http"
        } else {
            "https"
        }
    ))
}

fn origin(request: &Parts) -> Result<String, Refusal> {
    origin_of(request)
        .ok_or_else(|| Refusal::new("invalid_request", "name the relay in the Host header"))
}

/// RFC 8414, and `provider`, by which a client knows not to ask for a password.
async fn metadata(
    State(authority): State<Authority>,
    request: Parts,
) -> Result<Json<Value>, Refusal> {
    let issuer = origin(&request)?;
    Ok(Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}{AUTHORIZE_PATH}"),
        "token_endpoint": format!("{issuer}{TOKEN_PATH}"),
        "revocation_endpoint": format!("{issuer}{REVOKE_PATH}"),
        "device_authorization_endpoint": format!("{issuer}{DEVICE_PATH}"),
        "registration_endpoint": format!("{issuer}{}", mcp::REGISTER_PATH),
        "provider": authority.provider().map(Provider::name),
        "scopes_supported": [Scope::Operator.name(), Scope::Node.name(), Scope::Model.name()],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token", DEVICE_GRANT],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
    })))
}

fn check_client(client_id: &str) -> Result<(), Refusal> {
    match client_id {
        CLIENT_ID | mcp::CLIENT_ID => Ok(()),
        _ => Err(Refusal::new(
            "invalid_client",
            format!("the client is unknown; send client_id={CLIENT_ID}"),
        )),
    }
}

/// Whatever an MCP client asks for, it gets no more than a model may have.
fn scope_for(client_id: &str, asked: &str) -> Result<Scope, Refusal> {
    let scope = if client_id == mcp::CLIENT_ID {
        Some(Scope::Model)
    } else {
        Scope::named(asked)
    };
    scope.ok_or_else(|| Refusal::new("invalid_scope", "ask for operator, node or model"))
}

impl Refusal {
    fn new(error: &'static str, description: impl Into<String>) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            error,
            description: description.into(),
        }
    }
}

impl From<Problem> for Refusal {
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

impl From<FormRejection> for Refusal {
    fn from(rejection: FormRejection) -> Self {
        let advice = format!(
            "send a URL-encoded form of at most {MAX_FORM_BYTES} bytes, with each parameter once"
        );
        let refusal = Self::new(
            "invalid_request",
            format!("the request cannot be read; {advice}"),
        );
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Self { status, ..refusal },
            _ => refusal,
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (
            self.status,
            Json(json!({ "error": self.error, "error_description": self.description })),
        )
            .into_response()
    }
}
