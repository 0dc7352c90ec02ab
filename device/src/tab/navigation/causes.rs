//! Puts Chromium's network errors into words.

use drover_proto::ErrorCode;

use crate::fault::Fault;

const TRUST: &str = "the site's certificate is self-signed, or from an authority that the device \
                     does not trust; add that authority to Chromium's certificates on the device";

/// By the start of an error's name. The first that fits is taken.
const CAUSES: &[(&str, &str)] = &[
    (
        "NAME_NOT_RESOLVED",
        "its name was not found; check the address and the device's DNS",
    ),
    (
        "CONNECTION_REFUSED",
        "the connection was refused; check the port, and that the server is running",
    ),
    (
        "CONNECTION_TIMED_OUT",
        "the server did not answer in time; check that it is up, and that no firewall is between",
    ),
    (
        "ADDRESS_UNREACHABLE",
        "the device has no route to that address; check its network",
    ),
    (
        "CONNECTION_RESET",
        "the server broke the connection off; see its log",
    ),
    (
        "CONNECTION_CLOSED",
        "the server closed the connection early; see its log",
    ),
    (
        "EMPTY_RESPONSE",
        "the server closed the connection without an answer; see its log, or try https://",
    ),
    (
        "INVALID_HTTP_RESPONSE",
        "the server's answer is not HTTP; check the port, or try https://",
    ),
    (
        "TOO_MANY_REDIRECTS",
        "it redirects without end; check the site's redirects and cookies",
    ),
    (
        "UNSAFE_PORT",
        "Chromium does not open that port, which belongs to another protocol; serve it on another",
    ),
    (
        "UNSAFE_REDIRECT",
        "it redirects to a scheme that no page may open; check the site's redirect",
    ),
    ("CERT_AUTHORITY_INVALID", TRUST),
    (
        "CERT_COMMON_NAME_INVALID",
        "the site's certificate is for another name; use that name, or have it reissued",
    ),
    (
        "CERT_DATE_INVALID",
        "the site's certificate has expired or is not valid yet; renew it, or set the device's \
         clock",
    ),
    (
        "CERT_REVOKED",
        "the site's certificate has been revoked; have it reissued",
    ),
    (
        "CERT",
        "Chromium does not accept the site's certificate; have it reissued",
    ),
    (
        "SSL_CLIENT_AUTH",
        "the site wants a client certificate; add one to Chromium's certificates on the device",
    ),
    (
        "BAD_SSL_CLIENT_AUTH",
        "the site wants a client certificate; add one to Chromium's certificates on the device",
    ),
    (
        "SSL",
        "no secure connection could be agreed; check that the port serves https://, with TLS 1.2 \
         or later",
    ),
    (
        "PROXY_CONNECTION_FAILED",
        "the machine's proxy made no connection; check the address, and the proxy and its \
         password in the device's environment",
    ),
    (
        "UNEXPECTED_PROXY_AUTH",
        "the machine's proxy wants a password; check the one in the device's environment",
    ),
];

/// `error` is Chromium's name for it, which the device's proxy may have followed with a detail.
pub fn explain(url: &str, error: &str) -> Fault {
    let name = error.trim_start_matches("net::ERR_");
    if let Some(why) = name.strip_prefix("BLOCKED_BY_CLIENT: ") {
        return Fault::failed(
            ErrorCode::BrowserAccessDenied,
            format!("the address leads to one that is blocked: {why}"),
        );
    }
    let message = match (
        name,
        CAUSES.iter().find(|(start, _)| name.starts_with(start)),
    ) {
        ("ACCESS_DENIED", _) => {
            "the address is blocked by a rule; see `clear-request-interception`".to_owned()
        }
        (_, Some((_, cause))) => format!("{url} did not load ({error}): {cause}"),
        (_, None) => format!(
            "{url} did not load ({error}); check the address and that the device can reach it"
        ),
    };
    Fault::failed(ErrorCode::BrowserNavigationError, message)
}
