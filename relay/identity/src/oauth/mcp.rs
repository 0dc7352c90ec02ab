//! The one client that every MCP client is. Registering (RFC 7591) stores nothing, and only tells
//! it that.

use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::Refusal;
use crate::{Authority, Scope};

pub(super) const CLIENT_ID: &str = "drover-mcp";
pub(super) const REGISTER_PATH: &str = "/oauth/register";

#[derive(Deserialize)]
pub(super) struct Registration {
    redirect_uris: Vec<String>,
}

impl Authority {
    /// MCP clients choose their own port and path on loopback, and many say `localhost`.
    pub(super) fn is_mcp_callback(&self, uri: &str) -> bool {
        let is_local = |url: Url| {
            url.scheme() == "http"
                && url.host_str().is_some_and(|host| ["127.0.0.1", "[::1]", "localhost"].contains(&host))
                // Only the one spelling counts, so that no two URL parsers can disagree on it.
                && uri == url.origin().ascii_serialization() + url.path()
        };
        self.mcp_callbacks.iter().any(|known| known == uri) || Url::parse(uri).is_ok_and(is_local)
    }
}

pub(super) fn unknown_callback() -> Refusal {
    let why = "an MCP client's redirect address must be on loopback, or be given to the relay \
               with --mcp-redirect";
    Refusal::new("invalid_redirect_uri", why)
}

pub(super) async fn register(
    State(authority): State<Authority>,
    Json(Registration { mut redirect_uris }): Json<Registration>,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    redirect_uris.retain(|uri| authority.is_mcp_callback(uri));
    if redirect_uris.is_empty() {
        return Err(unknown_callback());
    }
    let client = json!({
        "client_id": CLIENT_ID, "redirect_uris": redirect_uris, "scope": Scope::Model.name(),
        "token_endpoint_auth_method": "none", "grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"],
    });
    Ok((StatusCode::CREATED, Json(client)))
}
