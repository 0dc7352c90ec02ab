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

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_PAGE_BYTES: u64 = 4096;

type Dialled = Result<Connection, ConnectError>;

/// Without `has_own_trust`, `trust` is only the system's, and a relay's own CA is no fault.
pub(super) async fn examine(
    url: &RelayUrl,
    trust: &Trust,
    has_own_trust: bool,
) -> (Vec<Check>, Result<Connection, Problem>) {
    let dialer = Dialer::new(url.clone(), trust.clone());
    let over_tcp = dialer.clone().preferring(Preference::Only(Transport::Tcp));
    let over_udp = dialer.preferring(Preference::Only(Transport::Quic));
    let proxy = over_tcp.proxy_address();
    // The checks hold the reasons, so this only gives the exit code.
    let unreachable = Problem::new(ErrorCode::Unreachable, "");

    let mut checks = Vec::new();
    if let Some(proxy) = &proxy {
        checks.push(Verdict::Ok.on("proxy", format!("HTTPS_PROXY sends TCP through {proxy}")));
    }
    let dns = check_dns(url, proxy.is_some()).await;
    let is_unresolved = dns.verdict == Verdict::Failed;
    checks.push(dns);
    if is_unresolved {
        return (checks, Err(unreachable));
    }

    let (tcp, udp) = tokio::join!(over_tcp.connect(), over_udp.connect());
    if let Err(full @ ConnectError::Full { .. }) = &tcp {
        let verdict = if udp.is_ok() {
            Verdict::Warning
        } else {
            Verdict::Failed
        };
        checks.push(verdict.on("tcp", full));
        return (checks, udp.or(Err(unreachable)));
    }
    let probe = Probe {
        tcp,
        udp,
        port: url.port(),
        has_proxy: proxy.is_some(),
        has_own_trust,
    };
    checks.push(probe.check_tcp());
    checks.push(probe.check_udp());
    if !has_answered(&probe.tcp)
        && !probe.has_proxy
        && let Some(page) = find_portal(url).await
    {
        let message = format!(
            "a web page answers in the relay's place ({page}); sign in to this network in a browser"
        );
        checks.push(probe.fault().on("portal", message));
    }
    checks.extend(probe.check_certificate());
    (checks, probe.tcp.or(probe.udp).or(Err(unreachable)))
}

async fn check_dns(url: &RelayUrl, has_proxy: bool) -> Check {
    match resolve(url).await {
        Ok(addresses) => Verdict::Ok.on("dns", addresses),
        Err(why) if has_proxy => {
            Verdict::Warning.on("dns", format!("{why}, so it is left to the proxy"))
        }
        Err(why) => Verdict::Failed.on(
            "dns",
            format!("{why}; check its spelling, and this machine's resolver or VPN"),
        ),
    }
}

/// What came of dialling over each transport alone.
struct Probe {
    tcp: Dialled,
    udp: Dialled,
    port: u16,
    has_proxy: bool,
    has_own_trust: bool,
}

fn has_answered(dialled: &Dialled) -> bool {
    !matches!(dialled, Err(ConnectError::Unreachable { .. }))
}

impl Probe {
    /// A fault is only a warning while either transport reaches the relay.
    fn fault(&self) -> Verdict {
        let reaches_relay = |dialled: &Dialled| match dialled {
            Ok(_) => true,
            Err(ConnectError::UnknownCa(_)) => !self.has_own_trust,
            Err(_) => false,
        };
        if reaches_relay(&self.tcp) || reaches_relay(&self.udp) {
            Verdict::Warning
        } else {
            Verdict::Failed
        }
    }

    fn check_tcp(&self) -> Check {
        let port = self.port;
        let Err(ConnectError::Unreachable { causes, .. }) = &self.tcp else {
            return Verdict::Ok.on("tcp", format!("port {port} answers"));
        };
        let advice = if self.has_proxy {
            format!(
                "check the proxy's address and password, and that it allows CONNECT to port {port}"
            )
        } else if has_answered(&self.udp) {
            format!("QUIC does without it, but browsers and proxies need TCP port {port} open")
        } else {
            format!(
                "check that the relay is running, that TCP port {port} is open, and whether this \
                 network needs HTTPS_PROXY"
            )
        };
        let message = format!("{}; {advice}", causes.trim_start_matches("tcp: "));
        self.fault().on("tcp", message)
    }

    fn check_udp(&self) -> Check {
        let port = self.port;
        let Err(ConnectError::Unreachable { causes, .. }) = &self.udp else {
            return Verdict::Ok.on("udp", format!("port {port} answers"));
        };
        if !has_answered(&self.tcp) {
            return self.fault().on("udp", causes.trim_start_matches("quic: "));
        }
        let message = format!(
            "no answer, so links use TCP; open UDP port {port} for QUIC, which copes better with \
             loss"
        );
        Verdict::Warning.on("udp", message)
    }

    /// Returns `None` if no certificate was seen.
    fn check_certificate(&self) -> Option<Check> {
        let (verdict, message) = match (&self.tcp, &self.udp) {
            (Err(ConnectError::UnknownCa(own)), _) | (_, Err(ConnectError::UnknownCa(own)))
                if !self.has_own_trust =>
            {
                let message = format!(
                    "it is from a CA of its own, {own}; compare that with what the relay's admin \
                     gives you"
                );
                (Verdict::Warning, message)
            }
            (Err(wrong), Ok(_)) if has_answered(&self.tcp) => {
                let message = format!(
                    "it is right over QUIC, so something on this network opens TCP connections: \
                     {wrong}"
                );
                (self.fault(), message)
            }
            (Ok(_), _) | (_, Ok(_)) => (Verdict::Ok, "it is the one that was expected".to_owned()),
            (_, Err(wrong)) if has_answered(&self.udp) => (self.fault(), wrong.to_string()),
            (Err(wrong), _) if has_answered(&self.tcp) => {
                let message = format!(
                    "{wrong}. A captive portal or a proxy that inspects TLS looks like this"
                );
                (self.fault(), message)
            }
            _ => return None,
        };
        Some(verdict.on("certificate", message))
    }
}

async fn resolve(url: &RelayUrl) -> Result<String, String> {
    let host = url.host();
    match timeout(TIMEOUT, lookup_host((host, url.port()))).await {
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
async fn find_portal(url: &RelayUrl) -> Option<String> {
    let asking = async {
        let mut stream = TcpStream::connect((url.host(), url.port())).await.ok()?;
        stream
            .write_all(format!("GET / HTTP/1.0\r\nhost: {}\r\n\r\n", url.host()).as_bytes())
            .await
            .ok()?;
        let mut page = Vec::new();
        // A portal may reset the connection after its answer, and what came before is enough.
        let _ = stream.take(MAX_PAGE_BYTES).read_to_end(&mut page).await;
        Some(String::from_utf8_lossy(&page).into_owned())
    };
    let page = timeout(TIMEOUT, asking).await.ok()??;
    let status = page
        .strip_prefix("HTTP/")?
        .split(' ')
        .nth(1)
        .filter(|status| status.starts_with(['2', '3']) || *status == "511")?;
    let location = page
        .lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(name, _)| name.eq_ignore_ascii_case("location"));
    Some(match location {
        Some((_, place)) => format!("it leads to {:.200}", place.trim()),
        None => format!("status {status:.3}"),
    })
}
