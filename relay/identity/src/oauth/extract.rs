//! Reads from a request where it came from, and under which name it reached the relay.

use std::{
    convert::Infallible,
    net::{IpAddr, SocketAddr},
};

use axum::{
    extract::FromRequestParts,
    http::{header, request::Parts},
};
use drover_transport::{Peer, Plain, RelayUrl};

use super::error::OAuthError;

/// The address that a request came from.
pub(super) struct ClientIp(pub(super) Option<IpAddr>);

impl<S: Sync> FromRequestParts<S> for ClientIp {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let peer = parts.extensions.get::<Peer>();
        Ok(Self(peer.map(|peer| peer.address.ip().to_canonical())))
    }
}

/// Returns the origin that the request was sent to, since a relay may be reached under many names.
pub fn origin_of(request: &Parts) -> Option<String> {
    let host = request
        .uri
        .authority()
        .map(|host| host.as_str())
        .or_else(|| request.headers.get(header::HOST)?.to_str().ok())?;
    format!("https://{host}").parse::<RelayUrl>().ok()?;
    // Under any other name, plain HTTP comes from a proxy that has a certificate.
    let is_loopback = ["localhost:", "[::1]:"]
        .iter()
        .any(|start| host.starts_with(start))
        || host
            .parse()
            .is_ok_and(|address: SocketAddr| address.ip().is_loopback());
    let is_plain = request.extensions.get::<Plain>().is_some();
    let scheme = if is_loopback && is_plain {
        "http"
    } else {
        "https"
    };
    Some(format!("{scheme}://{host}"))
}

pub(super) fn required_origin(request: &Parts) -> Result<String, OAuthError> {
    origin_of(request)
        .ok_or_else(|| OAuthError::new("invalid_request", "name the relay in the Host header"))
}
