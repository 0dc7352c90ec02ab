//! The two clients that the relay knows, and where each may have a code sent.

use std::sync::Arc;

use url::Url;

use super::error::OAuthError;
use crate::types::Scope;

/// The CLI and the console go by this id.
const CLIENT_ID: &str = "drover";
/// Every MCP client goes by this id.
pub(super) const MCP_CLIENT_ID: &str = "drover-mcp";

/// The redirect addresses that are allowed besides loopback.
#[derive(Clone)]
pub(crate) struct RedirectPolicy {
    pub(crate) is_console: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    pub(crate) mcp_callbacks: Arc<[String]>,
}

impl Default for RedirectPolicy {
    fn default() -> Self {
        Self {
            is_console: Arc::new(|_| false),
            mcp_callbacks: Arc::default(),
        }
    }
}

impl RedirectPolicy {
    pub(super) fn check(&self, client_id: &str, uri: &str) -> Result<(), OAuthError> {
        if client_id == MCP_CLIENT_ID {
            if !self.allows_mcp(uri) {
                return Err(unknown_mcp_redirect());
            }
        } else if !is_loopback_callback(uri) && !(self.is_console)(uri) {
            let advice = "use http://127.0.0.1:PORT/callback or http://[::1]:PORT/callback, or \
                          name a console with --console-url";
            return Err(OAuthError::new(
                "invalid_request",
                format!("the redirect address is not allowed; {advice}"),
            ));
        }
        Ok(())
    }

    /// MCP clients choose their own port and path on loopback, and many say `localhost`.
    pub(super) fn allows_mcp(&self, uri: &str) -> bool {
        if self.mcp_callbacks.iter().any(|known| known == uri) {
            return true;
        }
        let Ok(url) = Url::parse(uri) else {
            return false;
        };
        let is_loopback = matches!(url.host_str(), Some("127.0.0.1" | "[::1]" | "localhost"));
        // Only the one spelling counts, so that no two URL parsers can disagree on it.
        url.scheme() == "http"
            && is_loopback
            && uri == url.origin().ascii_serialization() + url.path()
    }
}

pub(super) fn unknown_mcp_redirect() -> OAuthError {
    let reason = "an MCP client's redirect address must be on loopback, or be given to the relay \
                  with --mcp-redirect";
    OAuthError::new("invalid_redirect_uri", reason)
}

pub(super) fn check_client(client_id: &str) -> Result<(), OAuthError> {
    match client_id {
        CLIENT_ID | MCP_CLIENT_ID => Ok(()),
        _ => Err(OAuthError::new(
            "invalid_client",
            format!("the client is unknown; send client_id={CLIENT_ID}"),
        )),
    }
}

/// Whatever an MCP client asks for, it gets no more than a model may have.
pub(super) fn scope_for(client_id: &str, asked: &str) -> Result<Scope, OAuthError> {
    let scope = if client_id == MCP_CLIENT_ID {
        Some(Scope::Model)
    } else {
        Scope::named(asked)
    };
    scope.ok_or_else(|| OAuthError::new("invalid_scope", "ask for operator, node or model"))
}

/// Compares text, leaving only the port free (RFC 8252, 7.3), so that no two URL parsers can
/// disagree on it. `localhost` is left out, as a name can be made to resolve elsewhere.
pub(super) fn is_loopback_callback(uri: &str) -> bool {
    let after_host = ["http://127.0.0.1:", "http://[::1]:"]
        .iter()
        .find_map(|start| uri.strip_prefix(start));
    let port = after_host.and_then(|rest| rest.strip_suffix("/callback"));
    port.is_some_and(|port| {
        port.parse::<u16>()
            .is_ok_and(|number| number != 0 && number.to_string() == port)
    })
}
