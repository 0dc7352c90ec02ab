//! Dynamic registration (RFC 7591), which MCP clients expect. It stores nothing, and only tells
//! each of them the one id that they all share.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    clients::{MCP_CLIENT_ID, unknown_mcp_redirect},
    error::OAuthError,
    state::Server,
};
use crate::types::Scope;

#[derive(Deserialize)]
pub(super) struct Registration {
    redirect_uris: Vec<String>,
}

pub(super) async fn register(
    State(server): State<Arc<Server>>,
    Json(Registration { mut redirect_uris }): Json<Registration>,
) -> Result<(StatusCode, Json<Value>), OAuthError> {
    redirect_uris.retain(|uri| server.redirects.allows_mcp(uri));
    if redirect_uris.is_empty() {
        return Err(unknown_mcp_redirect());
    }
    let client = json!({
        "client_id": MCP_CLIENT_ID,
        "redirect_uris": redirect_uris,
        "scope": Scope::Model.name(),
        "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    });
    Ok((StatusCode::CREATED, Json(client)))
}
