//! The token and revocation endpoints.

use std::sync::Arc;

use axum::{
    Form, Json,
    extract::{State, rejection::FormRejection},
    http::{HeaderMap, header::ORIGIN},
};
use drover_proto::header::LISTENER;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{clients::check_client, error::OAuthError, extract::ClientIp, state::Server};
use crate::{codes, refresh, refresh_token::RefreshToken};

pub(super) const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";

/// An empty parameter is the same as a missing one (RFC 6749, 3.2).
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TokenParams {
    client_id: String,
    grant_type: String,
    code: String,
    code_verifier: String,
    redirect_uri: String,
    refresh_token: String,
    device_code: String,
    token: String,
}

pub(super) async fn exchange(
    State(server): State<Arc<Server>>,
    ClientIp(from): ClientIp,
    headers: HeaderMap,
    form: Result<Form<TokenParams>, FormRejection>,
) -> Result<Json<Value>, OAuthError> {
    let Form(params) = form?;
    check_client(&params.client_id)?;
    let listener = listener_of_plain_page(&headers);
    let grant = match required("grant_type", params.grant_type)?.as_str() {
        "authorization_code" => {
            let code = required("code", params.code)?;
            codes::redeem(
                &server.cx,
                &code,
                &params.code_verifier,
                &params.redirect_uri,
                from,
                listener,
            )
            .await?
        }
        "refresh_token" => {
            let token = RefreshToken(required("refresh_token", params.refresh_token)?);
            refresh::refresh(&server.cx, server.federation.as_ref(), &token, listener).await?
        }
        DEVICE_GRANT => {
            let device_code = required("device_code", params.device_code)?;
            server
                .flows
                .devices
                .poll(&server.cx, &device_code, from)
                .await?
        }
        _ => {
            return Err(OAuthError::new(
                "unsupported_grant_type",
                "use one of those in the relay's metadata",
            ));
        }
    };
    Ok(Json(json!({
        "token_type": "Bearer",
        "access_token": grant.access_token,
        "refresh_token": grant.refresh_token,
        "expires_in": grant.expires_in.as_secs(),
    })))
}

pub(super) async fn revoke(
    State(server): State<Arc<Server>>,
    form: Result<Form<TokenParams>, FormRejection>,
) -> Result<(), OAuthError> {
    let Form(params) = form?;
    check_client(&params.client_id)?;
    Ok(refresh::revoke(&server.cx, required("token", params.token)?).await?)
}

/// Nothing proves to a browser who serves a plain HTTP address. Whoever takes that port next can
/// read what the page has stored, so such a page gets tokens that work only at this listener.
/// Behind a proxy that ends TLS, the request is plain and the page is not.
fn listener_of_plain_page(headers: &HeaderMap) -> Option<&str> {
    if headers.get(ORIGIN)?.as_bytes().starts_with(b"https://") {
        return None;
    }
    headers.get(LISTENER)?.to_str().ok()
}

fn required(name: &str, value: String) -> Result<String, OAuthError> {
    if value.is_empty() {
        Err(OAuthError::new(
            "invalid_request",
            format!("{name} is missing; send it"),
        ))
    } else {
        Ok(value)
    }
}
