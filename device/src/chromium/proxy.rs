//! Makes Chromium use the device's proxy, and nothing else.

use std::io::ErrorKind;

use serde_json::{Value, json};

use crate::guard::{Failure, Proxy, Traffic};

/// All that Chromium says when the proxy could not connect.
pub const PROXY_FAILED: &str = "net::ERR_SOCKS_CONNECTION_FAILED";
/// What it says of a request that was held and then failed as `BlockedByClient`.
pub const REQUEST_BLOCKED: &str = "net::ERR_BLOCKED_BY_CLIENT.Inspector";

/// The only host that Chromium can find. So if anything overrides its proxy, pages reach nothing.
const PROXY_HOST: &str = "proxy.drover.invalid";
/// Unless it is told not to, Chromium reaches loopback and link-local addresses without the proxy.
const NO_EXCEPTIONS: &str = "<-loopback>";

pub fn flags(proxy: &Proxy) -> Vec<String> {
    vec![
        format!("--proxy-server={}", servers(proxy)),
        format!("--proxy-bypass-list={NO_EXCEPTIONS}"),
        // The rule for `*` takes in IP addresses too.
        format!("--host-resolver-rules=MAP {PROXY_HOST} 127.0.0.1,MAP * ^NOTFOUND"),
        // The proxy carries no UDP. Chromium itself refuses WebTransport wherever there is a proxy.
        "--disable-quic".to_owned(),
        "--webrtc-ip-handling-policy=disable_non_proxied_udp".to_owned(),
        // The same, as chrome-headless-shell spells it.
        "--force-webrtc-ip-handling-policy=disable_non_proxied_udp".to_owned(),
    ]
}

/// The parameters of `Target.createBrowserContext`, for a store that has a proxy to itself.
pub fn context_options(proxy: &Proxy) -> Value {
    json!({"proxyServer": servers(proxy), "proxyBypassList": NO_EXCEPTIONS})
}

fn servers(proxy: &Proxy) -> String {
    let server = |(traffic, port): &(Traffic, u16)| {
        let scheme = match traffic {
            Traffic::Http => "http",
            Traffic::Https => "https",
            // This is Chromium's word for all other schemes.
            Traffic::WebSocket => "socks",
        };
        format!("{scheme}=socks5://{PROXY_HOST}:{port}")
    };
    proxy.ports.iter().map(server).collect::<Vec<_>>().join(";")
}

/// The error that Chromium would have given had it dialled by itself. Any detail follows a colon
/// and a space.
pub fn net_error(failure: &Failure) -> String {
    match failure {
        Failure::Denied(why) => format!("net::ERR_BLOCKED_BY_CLIENT: {why}"),
        Failure::Upstream(why) => format!("net::ERR_PROXY_CONNECTION_FAILED: {why}"),
        Failure::NameNotFound => "net::ERR_NAME_NOT_RESOLVED".to_owned(),
        Failure::Connect(ErrorKind::ConnectionRefused) => "net::ERR_CONNECTION_REFUSED".to_owned(),
        Failure::Connect(ErrorKind::TimedOut) => "net::ERR_CONNECTION_TIMED_OUT".to_owned(),
        Failure::Connect(
            ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable
            | ErrorKind::AddrNotAvailable,
        ) => "net::ERR_ADDRESS_UNREACHABLE".to_owned(),
        Failure::Connect(other) => format!("net::ERR_CONNECTION_FAILED: {other}"),
    }
}
