//! The token and revocation endpoints.

use axum::{
    Form, Json,
    extract::{State, rejection::FormRejection},
    http::{HeaderMap, header::ORIGIN},
};
use drover_proto::header::LISTENER;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{DEVICE_GRANT, Refusal, Visitor, check_client};
use crate::{Authority, refresh::RefreshToken};

/// An empty parameter is the same as a missing one (RFC 6749, 3.2).
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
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
    State(authority): State<Authority>,
    Visitor(from): Visitor,
    headers: HeaderMap,
    form: Result<Form<Fields>, FormRejection>,
) -> Result<Json<Value>, Refusal> {
    let Form(fields) = form?;
    check_client(&fields.client_id)?;
    let listener = listener_of_plain_page(&headers);
    let grant = match required("grant_type", fields.grant_type)?.as_str() {
        "authorization_code" => {
            authority
                .redeem(
                    &required("code", fields.code)?,
                    &fields.code_verifier,
                    &fields.redirect_uri,
                    from,
                    listener,
                )
                .await?
        }
        "refresh_token" => {
            authority
                .refresh(
                    &RefreshToken(required("refresh_token", fields.refresh_token)?),
                    listener,
                )
                .await?
        }
        DEVICE_GRANT => {
            authority
                .poll_device(&required("device_code", fields.device_code)?, from)
                .await?
        }
        _ => {
            return Err(Refusal::new(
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
    State(authority): State<Authority>,
    form: Result<Form<Fields>, FormRejection>,
) -> Result<(), Refusal> {
    let Form(fields) = form?;
    check_client(&fields.client_id)?;
    Ok(authority.revoke(required("token", fields.token)?).await?)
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

fn required(name: &str, value: String) -> Result<String, Refusal> {
    if value.is_empty() {
        Err(Refusal::new(
            "invalid_request",
            format!("{name} is missing; send it"),
        ))
    } else {
        Ok(value)
    }
}
