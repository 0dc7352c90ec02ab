//! The document by which a client finds the other endpoints (RFC 8414).

use std::sync::Arc;

use axum::{Json, extract::State, http::request::Parts};
use serde_json::{Value, json};

use super::{
    error::OAuthError, extract::required_origin, paths, state::Server, token::DEVICE_GRANT,
};
use crate::types::Scope;

/// The field `provider` is Drover's own. A client knows by it not to ask for a password.
pub(super) async fn show(
    State(server): State<Arc<Server>>,
    request: Parts,
) -> Result<Json<Value>, OAuthError> {
    let issuer = required_origin(&request)?;
    let provider = server
        .federation
        .as_ref()
        .map(|federation| federation.provider.name());
    Ok(Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}{}", paths::AUTHORIZE),
        "token_endpoint": format!("{issuer}{}", paths::TOKEN),
        "revocation_endpoint": format!("{issuer}{}", paths::REVOKE),
        "device_authorization_endpoint": format!("{issuer}{}", paths::DEVICE),
        "registration_endpoint": format!("{issuer}{}", paths::REGISTER),
        "provider": provider,
        "scopes_supported": [Scope::Operator.name(), Scope::Node.name(), Scope::Model.name()],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token", DEVICE_GRANT],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
    })))
}
