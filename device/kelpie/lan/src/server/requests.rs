//! What a request must be before anything is read from it, and how a response is made.

use std::{net::IpAddr, time::Duration};

use bytes::Bytes;
use drover_kelpie::lan::ApiError;
use http::{HeaderMap, Method, Response, StatusCode, header, request::Parts, uri::Authority};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::time::timeout;

/// A client has this long to send a request's head, and again its body.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub const MAX_BODY_BYTES: u64 = 50 << 20;
/// This is the limit for a client that has shown no token.
pub const MAX_OPEN_BODY_BYTES: u64 = 16 * 1024;

pub type HttpResponse = Response<Full<Bytes>>;

/// Null makes an empty body.
pub fn json_response(status: u16, body: &Value) -> HttpResponse {
    let text = if body.is_null() {
        String::new()
    } else {
        body.to_string()
    };
    let mut response = Response::new(Full::from(text));
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, header::HeaderValue::from_static(value))));
    response
}

/// A header that is not text reads as empty, so that it fails a check rather than skips it.
pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// Keeps out web pages, which can send requests to any address and can point their own name at one.
pub fn check_head(head: &Parts, own_names: &[String]) -> Result<(), ApiError> {
    let headers = &head.headers;
    if headers.contains_key(header::TRANSFER_ENCODING)
        || headers.get_all(header::AUTHORIZATION).iter().count() > 1
    {
        return Err(ApiError::new(
            400,
            "BAD_REQUEST",
            "send one Authorization, and a Content-Length in place of Transfer-Encoding",
        ));
    }
    if headers.contains_key(header::ORIGIN)
        || text(headers, "sec-fetch-site")
            .is_some_and(|site| !["none", "same-origin"].contains(&site))
    {
        return Err(ApiError::new(
            403,
            "FORBIDDEN",
            "web pages may not call this device; use a program",
        ));
    }
    let authority = text(headers, header::HOST).and_then(|host| host.parse::<Authority>().ok());
    let is_own = |authority: &Authority| {
        let host = authority.host().trim_end_matches('.').to_ascii_lowercase();
        let bare = host.strip_suffix(".local").unwrap_or(&host);
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host == "localhost"
            || own_names.iter().any(|own| own == bare)
    };
    if !authority.as_ref().is_some_and(is_own) {
        return Err(ApiError::new(
            403,
            "FORBIDDEN",
            "the Host is not this device's; call it by its IP address",
        ));
    }
    if head.method == Method::POST && !headers.contains_key(header::CONTENT_LENGTH) {
        return Err(ApiError::new(
            411,
            "LENGTH_REQUIRED",
            "send a Content-Length, even of 0",
        ));
    }
    Ok(())
}

pub fn is_json(headers: &HeaderMap) -> bool {
    let media_type = text(headers, header::CONTENT_TYPE).and_then(|value| value.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then_some(token.trim())
}

/// An empty body stands for `{}`.
pub async fn read_json(head: &Parts, body: Incoming, limit: u64) -> Result<Value, ApiError> {
    let length = hyper::body::Body::size_hint(&body)
        .upper()
        .unwrap_or(u64::MAX);
    if length > limit {
        return Err(ApiError::new(
            413,
            "PAYLOAD_TOO_LARGE",
            format!("the body may have at most {} KiB", limit >> 10),
        ));
    }
    if length == 0 {
        return Ok(json!({}));
    }
    if !is_json(&head.headers) {
        return Err(ApiError::new(
            415,
            "UNSUPPORTED_MEDIA_TYPE",
            "send Content-Type: application/json",
        ));
    }
    let Ok(Ok(body)) = timeout(REQUEST_TIMEOUT, body.collect()).await else {
        return Err(ApiError::new(
            408,
            "REQUEST_TIMEOUT",
            "the body did not arrive within 30 s",
        ));
    };
    let body = body.to_bytes();
    serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body)).map_err(
        |error| {
            ApiError::new(
                400,
                "INVALID_JSON",
                format!("the body is not JSON: {error}"),
            )
        },
    )
}
