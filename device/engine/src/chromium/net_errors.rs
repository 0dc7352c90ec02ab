//! Puts Chromium's network errors into words.

use std::io::ErrorKind;

use crate::network::{ConnectError, LoadError, LoadErrorKind};

const TRUST: &str = "the site's certificate is self-signed, or from an authority that the device \
                     does not trust; add that authority to Chromium's certificates on the device";

/// Each is found by the start of an error's name, and the first that fits is taken.
const CAUSES: &[(&str, &str)] = &[
    (
        "NAME_NOT_RESOLVED",
        "its name was not found; check the address and the device's DNS",
    ),
    (
        "CACHE_MISS",
        "it was the answer to a form, which the browser has not kept; submit the form again",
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

/// Reads Chromium's name for an error.
pub fn parse(text: String) -> LoadError {
    let kind = match text.trim_start_matches("net::ERR_") {
        "ABORTED" => LoadErrorKind::Aborted,
        "INVALID_AUTH_CREDENTIALS" | "HTTP_RESPONSE_CODE_FAILURE" => LoadErrorKind::SiteAnswered,
        "SOCKS_CONNECTION_FAILED" => LoadErrorKind::ProxyFailed,
        "BLOCKED_BY_CLIENT.Inspector" => LoadErrorKind::HeldAndDenied,
        "ACCESS_DENIED" => LoadErrorKind::HeldAndBlocked,
        name => LoadErrorKind::Other {
            advice: CAUSES
                .iter()
                .find(|(start, _)| name.starts_with(start))
                .map(|(_, advice)| *advice),
        },
    };
    LoadError { kind, text }
}

/// Returns the error that Chromium would have given had it dialled by itself. Any detail follows a
/// colon and a space.
pub fn from_connect_error(cause: &ConnectError) -> LoadError {
    parse(match cause {
        ConnectError::Denied(reason) => {
            return LoadError {
                kind: LoadErrorKind::Denied(reason.clone()),
                text: format!("net::ERR_BLOCKED_BY_CLIENT: {reason}"),
            };
        }
        ConnectError::Upstream(reason) => format!("net::ERR_PROXY_CONNECTION_FAILED: {reason}"),
        ConnectError::NameNotFound => "net::ERR_NAME_NOT_RESOLVED".to_owned(),
        ConnectError::Connect(ErrorKind::ConnectionRefused) => {
            "net::ERR_CONNECTION_REFUSED".to_owned()
        }
        ConnectError::Connect(ErrorKind::TimedOut) => "net::ERR_CONNECTION_TIMED_OUT".to_owned(),
        ConnectError::Connect(
            ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable
            | ErrorKind::AddrNotAvailable,
        ) => "net::ERR_ADDRESS_UNREACHABLE".to_owned(),
        ConnectError::Connect(other) => format!("net::ERR_CONNECTION_FAILED: {other}"),
    })
}
