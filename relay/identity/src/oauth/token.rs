//! The token and revocation endpoints.

use axum::{
    Form, Json,
    extract::{State, rejection::FormRejection},
};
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
    form: Result<Form<Fields>, FormRejection>,
) -> Result<Json<Value>, Refusal> {
    let Form(fields) = form?;
    check_client(&fields.client_id)?;
    let grant = match required("grant_type", fields.grant_type)?.as_str() {
        "authorization_code" => {
            authority.redeem(&required("code", fields.code)?, &fields.code_verifier, &fields.redirect_uri, from).await?
        }
        "refresh_token" => authority.refresh(&RefreshToken(required("refresh_token", fields.refresh_token)?)).await?,
        DEVICE_GRANT => authority.poll_device(&required("device_code", fields.device_code)?, from).await?,
        _ => return Err(Refusal::new("unsupported_grant_type", "use one of those in the relay's metadata")),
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

fn required(name: &str, value: String) -> Result<String, Refusal> {
    if value.is_empty() {
        Err(Refusal::new("invalid_request", format!("{name} is missing; send it")))
    } else {
        Ok(value)
    }
}
