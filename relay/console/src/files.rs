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
/// A name has a hash of the content in it.
static ASSETS: &[(&str, &[u8], &[u8])] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// The nonce is for the styles that the terminal and the component library make as they run.
pub(crate) async fn page(request: Request) -> Response {
    let nonce = ids::secret();
    // Safari before 15.4 does not count a WebSocket as `'self'`, and a policy cannot name an IPv6
    // address.
    let host = Some(authority(&request)).filter(|host| {
        host.chars()
            .all(|c| c.is_ascii_alphanumeric() || ".:-".contains(c))
    });
    let sockets = host
        .map(|host| format!(" wss://{host}"))
        .unwrap_or_default();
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
    let Some((_, plain, packed)) = ASSETS.iter().find(|(known, ..)| *known == name) else {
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
    match headers
        .get(header::ACCEPT_ENCODING)
        .and_then(|value| value.to_str().ok())
    {
        Some(accepted) if accepted.contains("gzip") => {
            (common, [(header::CONTENT_ENCODING, "gzip")], *packed).into_response()
        }
        _ => (common, *plain).into_response(),
    }
}
