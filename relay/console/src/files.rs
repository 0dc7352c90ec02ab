//! The console's page and scripts, which are part of the binary.

use axum::{
    extract::{Path, Request},
    http::{HeaderMap, StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use drover_proto::ids;

use crate::origins::authority;

const PAGE: &str = include_str!(concat!(
    env!("OUT_DIR"),
    "/relay/console/web/dist/index.html"
));
static ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// A script, style sheet or picture. `build.rs` writes the table of them.
struct Asset {
    /// The name has a hash of the content in it, so a browser may keep the file for ever.
    name: &'static str,
    plain: &'static [u8],
    gzipped: &'static [u8],
}

/// Serves the one page that every screen starts from. The nonce is for the styles that the terminal
/// and the component library make as they run.
pub(crate) async fn page(request: Request) -> Response {
    let nonce = ids::secret();
    // Safari before 15.4 does not count a WebSocket as `'self'`, and a policy cannot name an IPv6
    // address.
    let host = authority(&request);
    let can_be_named = host
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || ".:-".contains(c));
    let sockets = if can_be_named {
        format!(" wss://{host}")
    } else {
        String::new()
    };
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' \
         blob:; connect-src 'self'{sockets}; base-uri 'none'; form-action 'none'; frame-ancestors \
         'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::CACHE_CONTROL, "no-store".to_owned()),
    ];
    (headers, Html(PAGE.replace("{nonce}", &nonce))).into_response()
}

pub(crate) async fn asset(Path(name): Path<String>, headers: HeaderMap) -> Response {
    let Some(asset) = ASSETS.iter().find(|asset| asset.name == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = mime_guess::from_path(&name)
        .first_raw()
        .unwrap_or("application/octet-stream");
    let common = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (header::VARY, "accept-encoding"),
    ];
    let takes_gzip = headers
        .get(header::ACCEPT_ENCODING)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|accepted| accepted.contains("gzip"));
    if takes_gzip {
        (common, [(header::CONTENT_ENCODING, "gzip")], asset.gzipped).into_response()
    } else {
        (common, asset.plain).into_response()
    }
}
