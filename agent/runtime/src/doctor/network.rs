//! Tries each part of the way to a relay by itself.

use std::time::Duration;

use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::{ConnectError, Connection, Dialer, Preference, RelayUrl, Transport, Trust};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, lookup_host},
    time::timeout,
};

use super::{Check, Verdict};

const PATIENCE: Duration = Duration::from_secs(5);
const MAX_PAGE_BYTES: u64 = 4096;

/// Unless the trust `is_own`, it is only the system's, and a relay's own CA is no fault.
pub(super) async fn examine(
    url: &RelayUrl,
    trust: &Trust,
    is_own: bool,
) -> (Vec<Check>, Result<Connection, Problem>) {
    let dialer =
        |transport| Dialer::new(url.clone(), trust.clone()).preferring(Preference::Only(transport));
    let (over_tcp, over_udp) = (dialer(Transport::Tcp), dialer(Transport::Quic));
    let proxy = over_tcp.proxy_address();
    let mut checks: Vec<Check> = proxy
        .iter()
        .map(|proxy| Verdict::Ok.on("proxy", format!("HTTPS_PROXY sends TCP through {proxy}")))
        .collect();
    let unreachable = || Problem::new(ErrorCode::Unreachable, "");
    match (resolve(url).await, &proxy) {
        (Ok(addresses), _) => checks.push(Verdict::Ok.on("dns", addresses)),
        (Err(why), Some(_)) => {
            checks.push(Verdict::Warning.on("dns", format!("{why}, so it is left to the proxy")))
        }
        (Err(why), None) => {
            checks.push(Verdict::Failed.on(
                "dns",
                format!("{why}; check its spelling, and this machine's resolver or VPN"),
            ));
            return (checks, Err(unreachable()));
        }
    }
    let (tcp, udp) = tokio::join!(over_tcp.connect(), over_udp.connect());
    if let Err(full @ ConnectError::Full { .. }) = &tcp {
        let verdict = if udp.is_ok() {
            Verdict::Warning
        } else {
            Verdict::Failed
        };
        checks.push(verdict.on("tcp", full));
        return (checks, udp.map_err(|_| unreachable()));
    }
    let is_met = |tried: &Result<Connection, ConnectError>| {
        tried.is_ok() || !is_own && matches!(tried, Err(ConnectError::UnknownCa(_)))
    };
    let has_answered = |tried: &Result<Connection, ConnectError>| {
        !matches!(tried, Err(ConnectError::Unreachable { .. }))
    };
    let fault = if is_met(&tcp) || is_met(&udp) {
        Verdict::Warning
    } else {
        Verdict::Failed
    };
    let port = url.port();
    checks.push(match &tcp {
        Err(ConnectError::Unreachable { causes, .. }) => {
            let advice = match (&proxy, has_answered(&udp)) {
                (Some(_), _) => format!(
                    "check the proxy's address and password, and that it allows CONNECT to port \
                     {port}"
                ),
                (_, true) => format!(
                    "QUIC does without it, but browsers and proxies need TCP port {port} open"
                ),
                _ => format!(
                    "check that the relay is running, that TCP port {port} is open, and whether \
                     this network needs HTTPS_PROXY"
                ),
            };
            fault.on(
                "tcp",
                format!("{}; {advice}", causes.trim_start_matches("tcp: ")),
            )
        }
        _ => Verdict::Ok.on("tcp", format!("port {port} answers")),
    });
    checks.push(match (&udp, has_answered(&tcp)) {
        (Err(ConnectError::Unreachable { .. }), true) => Verdict::Warning.on(
            "udp",
            format!(
                "no answer, so links use TCP; open UDP port {port} for QUIC, which copes better \
                 with loss"
            ),
        ),
        (Err(ConnectError::Unreachable { causes, .. }), false) => {
            fault.on("udp", causes.trim_start_matches("quic: "))
        }
        _ => Verdict::Ok.on("udp", format!("port {port} answers")),
    });
    if !has_answered(&tcp)
        && proxy.is_none()
        && let Some(page) = portal(url).await
    {
        checks.push(fault.on(
            "portal",
            format!(
                "a web page answers in the relay's place ({page}); sign in to this network in a \
                 browser"
            ),
        ));
    }
    checks.extend(match (&tcp, &udp) {
        (Err(ConnectError::UnknownCa(own)), _) | (_, Err(ConnectError::UnknownCa(own)))
            if !is_own =>
        {
            Some(Verdict::Warning.on(
                "certificate",
                format!(
                    "it is from a CA of its own, {own}; compare that with what the relay's admin \
                     gives you"
                ),
            ))
        }
        (Err(wrong), Ok(_)) if has_answered(&tcp) => Some(fault.on(
            "certificate",
            format!(
                "it is right over QUIC, so something on this network opens TCP connections: \
                 {wrong}"
            ),
        )),
        (Ok(_), _) | (_, Ok(_)) => {
            Some(Verdict::Ok.on("certificate", "it is the one that was expected"))
        }
        (Err(wrong), _) if has_answered(&tcp) && !has_answered(&udp) => Some(fault.on(
            "certificate",
            format!("{wrong}. A captive portal or a proxy that inspects TLS looks like this"),
        )),
        (_, Err(wrong)) => has_answered(&udp).then(|| fault.on("certificate", wrong)),
    });
    (checks, tcp.or(udp).map_err(|_| unreachable()))
}

async fn resolve(url: &RelayUrl) -> Result<String, String> {
    let host = url.host();
    match timeout(PATIENCE, lookup_host((host, url.port()))).await {
        Ok(Ok(found)) => Ok(format!(
            "{host} is {}",
            found
                .map(|it| it.ip().to_string())
                .collect::<Vec<_>>()
                .join(", ")
        )),
        Ok(Err(error)) => Err(format!("{host} cannot be looked up ({error})")),
        Err(_) => Err(format!("no name server answers about {host}")),
    }
}

/// A portal answers plain HTTP on any port, with a page, a redirect or RFC 6585's 511. A relay
/// never does.
async fn portal(url: &RelayUrl) -> Option<String> {
    let asking = async {
        let mut stream = TcpStream::connect((url.host(), url.port())).await.ok()?;
        stream
            .write_all(format!("GET / HTTP/1.0\r\nhost: {}\r\n\r\n", url.host()).as_bytes())
            .await
            .ok()?;
        let mut page = Vec::new();
        drop(stream.take(MAX_PAGE_BYTES).read_to_end(&mut page).await);
        Some(String::from_utf8_lossy(&page).into_owned())
    };
    let page = timeout(PATIENCE, asking).await.ok()??;
    let status = page
        .strip_prefix("HTTP/")?
        .split(' ')
        .nth(1)
        .filter(|status| status.starts_with(['2', '3']) || *status == "511")?;
    let location = page
        .lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(name, _)| name.eq_ignore_ascii_case("location"));
    Some(
        location.map_or(format!("status {status:.3}"), |(_, place)| {
            format!("it leads to {:.200}", place.trim())
        }),
    )
}
