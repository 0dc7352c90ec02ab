//! Makes Chromium use the device's proxy, and nothing else.

use serde_json::{Value, json};

use crate::network::ProxyPorts;

/// Chromium can find no other host. So if anything overrides its proxy, pages reach nothing.
const PROXY_HOST: &str = "proxy.drover.invalid";
/// Unless it is told not to, Chromium reaches loopback and link-local addresses without the proxy.
const NO_EXCEPTIONS: &str = "<-loopback>";

pub fn flags(proxy: ProxyPorts) -> Vec<String> {
    vec![
        format!("--proxy-server={}", servers(proxy)),
        format!("--proxy-bypass-list={NO_EXCEPTIONS}"),
        // The rule for `*` takes in IP addresses too.
        format!("--host-resolver-rules=MAP {PROXY_HOST} 127.0.0.1,MAP * ^NOTFOUND"),
        // The proxy carries no UDP. Chromium itself refuses WebTransport wherever there is a proxy.
        "--disable-quic".to_owned(),
        "--webrtc-ip-handling-policy=disable_non_proxied_udp".to_owned(),
        // This is the same flag, as chrome-headless-shell spells it.
        "--force-webrtc-ip-handling-policy=disable_non_proxied_udp".to_owned(),
    ]
}

/// Returns the parameters of `Target.createBrowserContext`, for a store that has a proxy to itself.
pub fn context_options(proxy: ProxyPorts) -> Value {
    json!({"proxyServer": servers(proxy), "proxyBypassList": NO_EXCEPTIONS})
}

fn servers(proxy: ProxyPorts) -> String {
    // `socks` is Chromium's word for all other schemes.
    let ports = [
        ("http", proxy.http),
        ("https", proxy.https),
        ("socks", proxy.websocket),
    ];
    ports
        .map(|(scheme, port)| format!("{scheme}=socks5://{PROXY_HOST}:{port}"))
        .join(";")
}
