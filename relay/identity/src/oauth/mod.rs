//! The authority's HTTP endpoints: OAuth 2.0 for public clients, on a person's own machine (RFC
//! 8252) or in their browser.
//!
//! [`router`] lists them. Each handler reads a request, calls the module whose job it is, and
//! answers with JSON, a redirect, or a `page`.

mod authorize;
mod clients;
mod device;
mod error;
mod extract;
mod metadata;
mod page;
mod paths;
mod provider;
mod register;
mod request;
mod state;
mod token;

use std::sync::Arc;

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request},
    http::{HeaderValue, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
pub(crate) use clients::RedirectPolicy;
use drover_proto::{ErrorCode, v1::Problem};
use error::OAuthError;
pub use extract::origin_of;
pub(crate) use paths::PROVIDER_CALLBACK as PROVIDER_CALLBACK_PATH;
pub(crate) use state::{Flows, Server};

use crate::limits::{MAX_FORM_BYTES, REQUEST_TIMEOUT};

pub(crate) fn router(server: Server) -> Router {
    Router::new()
        .route(paths::METADATA, get(metadata::show))
        .route(
            paths::AUTHORIZE,
            get(authorize::show).post(authorize::submit),
        )
        .route(paths::TOKEN, post(token::exchange))
        .route(paths::REVOKE, post(token::revoke))
        .route(paths::REGISTER, post(register::register))
        .route(paths::DEVICE, post(device::start))
        .route(paths::VERIFICATION, get(device::show).post(device::submit))
        .route(paths::PROVIDER_START, get(provider::start))
        .route(paths::PROVIDER_CALLBACK, get(provider::callback))
        .route(paths::PROVIDER_CONFIRM, post(provider::confirm))
        .route_layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .route_layer(middleware::from_fn(with_timeout_and_headers))
        .with_state(Arc::new(server))
}

async fn with_timeout_and_headers(request: Request, next: Next) -> Response {
    // The handler runs in a task, so that what it has stored is reported even if the client hangs
    // up.
    let handler = tokio::spawn(tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)));
    let mut response = match handler.await {
        Ok(Ok(response)) => response,
        _ => {
            let problem = Problem::new(
                ErrorCode::Unreachable,
                "the request took too long; try again",
            );
            OAuthError::from(problem).into_response()
        }
    };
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
