//! The addresses that are the console's own.

use std::sync::{Arc, PoisonError, RwLock};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use url::{Host, Url};

/// A sign-in returns to this path.
const CALLBACK_PATH: &str = "/signed-in";

/// The origins that count as the console's: those that the relay was told of, and loopback on any
/// port, which is what an ssh tunnel gives.
#[derive(Clone)]
pub struct Origins {
    own: Arc<[Url]>,
    /// These are the origins of a cluster's other relays.
    peers: Arc<RwLock<Vec<Url>>>,
}

impl Origins {
    pub fn new(known: Vec<Url>) -> Self {
        Self {
            own: known.into(),
            peers: Arc::default(),
        }
    }

    pub fn set_peers(&self, peers: Vec<Url>) {
        *self.peers.write().unwrap_or_else(PoisonError::into_inner) = peers;
    }

    fn any(&self, matches: impl Fn(&Url) -> bool) -> bool {
        let peers = self.peers.read().unwrap_or_else(PoisonError::into_inner);
        self.own.iter().chain(peers.iter()).any(matches)
    }

    /// Says whether an authorisation code may be sent to `uri`.
    pub fn is_callback(&self, uri: &str) -> bool {
        Url::parse(uri).is_ok_and(|url| {
            let is_own = self.any(|known| known.origin() == url.origin())
                || is_loopback(&url) && ["http", "https"].contains(&url.scheme());
            // Only the one spelling counts, so that no two URL parsers can disagree on it.
            is_own && uri == url.origin().ascii_serialization() + CALLBACK_PATH
        })
    }

    fn has_host(&self, authority: &str) -> bool {
        let Ok(url) = Url::parse(&format!("https://{authority}")) else {
            return false;
        };
        url.username().is_empty()
            && (is_loopback(&url) || self.any(|known| known.host() == url.host()))
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Returns the host and port that the request names, or nothing if it names none.
pub(crate) fn authority(request: &Request) -> &str {
    let host = || request.headers().get(header::HOST)?.to_str().ok();
    request
        .uri()
        .authority()
        .map(|authority| authority.as_str())
        .or_else(host)
        .unwrap_or_default()
}

pub(crate) async fn require_own_host(
    State(origins): State<Origins>,
    request: Request,
    next: Next,
) -> Response {
    if origins.has_host(authority(&request)) {
        return next.run(request).await;
    }
    let why = "The relay does not know this name as its own. Open it by its public address, or \
               start it with --console-url.\n";
    (StatusCode::MISDIRECTED_REQUEST, why).into_response()
}

/// A browser names the page behind each POST and each WebSocket, and that must be the console
/// itself.
pub(crate) async fn require_own_page(
    origins: State<Origins>,
    request: Request,
    next: Next,
) -> Response {
    let is_own = |origin: &HeaderValue| {
        let named = origin
            .to_str()
            .ok()
            .and_then(|origin| origin.split_once("://"));
        named.is_some_and(|(_, named)| named.eq_ignore_ascii_case(authority(&request)))
    };
    let mut response = if request.headers().get(header::ORIGIN).is_none_or(is_own) {
        require_own_host(origins, request, next).await
    } else {
        (
            StatusCode::FORBIDDEN,
            "Only the console's own pages may call this.\n",
        )
            .into_response()
    };
    for (name, value) in [
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_goes_only_to_the_console() {
        let origins = Origins::new(vec!["https://relay.example:8443".parse().unwrap()]);
        for own in [
            "https://relay.example:8443",
            "http://127.0.0.1:8480",
            "http://localhost:9",
            "http://[::1]:9",
        ] {
            assert!(origins.is_callback(&format!("{own}/signed-in")), "{own}");
        }
        for other in [
            "http://relay.example:8443/signed-in",
            "https://relay.example/signed-in",
            "https://relay.example.net:8443/signed-in",
            "https://relay.example:8443@other.example/signed-in",
            "https://other.example\\@relay.example:8443/signed-in",
            "https://relay.example:8443/signed-in?to=x",
            "https://relay.example:8443/",
            "http://localhost.other.example/signed-in",
            "ftp://localhost/signed-in",
        ] {
            assert!(!origins.is_callback(other), "{other}");
        }
    }
}
