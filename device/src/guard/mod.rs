//! Decides what pages may open and reach.
//!
//! A browser makes every connection through a [`Proxy`]. That looks the name up, has the [`Guard`]
//! check the addresses, and dials those same addresses, so no name can mean one thing to the check
//! and another to the connection. Nothing here knows which browser it serves.

mod addresses;
mod dial;
mod local_network;
mod peer;
mod plain_http;
mod proxy;
mod resolver;
mod socks;
mod upstream;

use std::{fmt, net::IpAddr};

use addresses::Listener;
use anyhow::Context;
use drover_engine::ConnectError;
use drover_ops::mask::without_given_password;
use drover_proto::ErrorCode;
pub use local_network::NO_LOCAL_CALLS;
use local_network::PublicNames;
pub use plain_http::OwnPage;
pub use proxy::{Proxy, SocketOpeners};
use resolver::Resolver;
pub use upstream::Upstream;
use url::{Host, Url};

use crate::error::{Error, Result, excerpt};

pub struct Guard {
    extra_schemes: Vec<String>,
    /// These are the relay and the device's own ports.
    listeners: Vec<Target>,
    resolver: Resolver,
    public_names: PublicNames,
    upstream: Upstream,
}

/// Where a connection is to go.
#[derive(PartialEq)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    pub fn of(url: &Url) -> Option<Self> {
        Some(Self {
            host: url.host()?.to_owned(),
            port: url.port_or_known_default()?,
        })
    }

    fn uri(&self) -> std::result::Result<http::Uri, http::uri::InvalidUri> {
        format!("http://{self}").parse()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// It also takes an IPv6 address that has no brackets.
fn parse_host(text: &str) -> std::result::Result<Host, url::ParseError> {
    text.parse().map(Host::Ipv6).or_else(|_| Host::parse(text))
}

impl Guard {
    pub fn new(
        extra_schemes: &[String],
        listeners: impl IntoIterator<Item = (String, u16)>,
        upstream: Upstream,
    ) -> anyhow::Result<Self> {
        let parse = |(host, port): (String, u16)| {
            Ok(Target {
                host: parse_host(&host).with_context(|| format!("the relay's host {host:?}"))?,
                port,
            })
        };
        let listeners = listeners
            .into_iter()
            .map(parse)
            .collect::<anyhow::Result<_>>()?;
        Ok(Self {
            extra_schemes: extra_schemes.to_vec(),
            listeners,
            resolver: Resolver::new(),
            public_names: PublicNames::default(),
            upstream,
        })
    }

    /// Checks an address that a job asks to open.
    pub async fn admit(&self, address: &str) -> Result<Url> {
        let url = Url::parse(address).map_err(|error| {
            let shown = without_given_password(address);
            let advice = if shown == address {
                "write it like https://example.com/"
            } else {
                "correct it, and percent-encode any special characters in its password"
            };
            let message = format!(
                "{:?} is not an address ({error}); {advice}",
                excerpt(&shown)
            );
            Error::declined(ErrorCode::BrowserInvalidUrl, message)
        })?;
        self.check_scheme(&url)?;
        let Some(target) = Target::of(&url) else {
            return Ok(url);
        };
        match self.check(&target).await {
            Err(ConnectError::Denied(why)) => {
                return Err(Error::declined(ErrorCode::BrowserAccessDenied, why));
            }
            Ok(found)
                if !found.is_empty() && found.iter().copied().all(local_network::is_local) =>
            {
                self.public_names.forget(&target.host)
            }
            _ => {}
        }
        Ok(url)
    }

    /// Whether a tab may show the document at this address.
    pub fn may_show(&self, address: &str) -> bool {
        match address.strip_prefix("blob:") {
            // A page has made it, and it has that page's origin. A sandboxed frame's origin is
            // `null`.
            Some(made_by) if made_by.starts_with("null/") || self.may_show(made_by) => true,
            _ => Url::parse(address).is_ok_and(|url| self.check_scheme(&url).is_ok()),
        }
    }

    /// Has every name looked up anew.
    pub fn forget_lookups(&self) {
        self.resolver.forget();
    }

    fn check_scheme(&self, url: &Url) -> Result<()> {
        let scheme = url.scheme();
        if matches!(
            (scheme, url.path()),
            ("http" | "https", _) | ("about", "blank")
        ) || self.extra_schemes.iter().any(|extra| extra == scheme)
        {
            return Ok(());
        }
        if url.path().starts_with(|c: char| c.is_ascii_digit())
            && (scheme == "localhost" || scheme.contains('.'))
        {
            return Err(Error::declined(
                ErrorCode::BrowserInvalidUrl,
                "the address has no scheme; start it with http:// or https://",
            ));
        }
        let message = format!(
            "this device does not open `{scheme}:` addresses; use http:// or https://, or have \
             its owner start it with --allow-scheme {scheme}"
        );
        Err(Error::declined(ErrorCode::BrowserAccessDenied, message))
    }

    /// Returns the addresses that may be dialled. There are none for a name that does not resolve
    /// here.
    async fn check(&self, target: &Target) -> std::result::Result<Vec<IpAddr>, ConnectError> {
        let denied = |why| Err(ConnectError::Denied(format!("{target} {why}")));
        let Some(found) = self.resolver.resolve(&target.host).await else {
            return denied("could not be looked up in time to check it; check this device's DNS");
        };
        if found.iter().copied().any(addresses::is_link_local) {
            return denied(
                "is a link-local address, which a device's pages may not reach; use another \
                 address",
            );
        }
        for own in self.listeners.iter().filter(|own| own.port == target.port) {
            let dialled = self.resolver.resolve(&own.host).await.unwrap_or_default();
            let listener = Listener::new(&dialled, &addresses::of_this_machine());
            if target == own || found.iter().any(|address| listener.answers_at(*address)) {
                return denied(
                    "is Drover's own relay or port, which a device's pages may not reach; open it \
                     in your own browser",
                );
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(schemes: &[String]) -> Guard {
        Guard::new(schemes, [("::1".to_owned(), 8443)], Upstream::default()).unwrap()
    }

    #[tokio::test]
    async fn every_spelling_of_a_local_relay_is_denied_and_other_ports_are_not() {
        let hosts = [
            "localhost",
            "LocalHost.",
            "a.localhost",
            "127.9.9.9",
            "2130706433",
            "0x7f.1",
            "0.0.0.0",
            "[::]",
        ];
        for host in hosts
            .into_iter()
            .chain(["[::1]", "[::ffff:127.0.0.1]", "user@127.0.0.1"])
        {
            let denied = guard(&[])
                .admit(&format!("https://{host}:8443/"))
                .await
                .unwrap_err();
            assert_eq!(denied.code(), ErrorCode::BrowserAccessDenied, "{host}");
            assert!(
                guard(&[])
                    .admit(&format!("https://{host}:8444/"))
                    .await
                    .is_ok(),
                "{host}"
            );
        }
    }

    #[test]
    fn only_web_pages_are_shown_unless_the_owner_allows_more() {
        for address in [
            "file:///",
            "FILE:///",
            " data:,x",
            "chrome://version",
            "about:version",
            "view-source:http://a",
        ] {
            assert!(!guard(&[]).may_show(address), "{address}");
        }
        assert!(guard(&[]).may_show("about:blank#top"));
        assert!(
            guard(&[]).may_show("blob:https://a.test/1") && !guard(&[]).may_show("blob:file:///1")
        );
        assert!(guard(&["file".to_owned()]).may_show("file:///"));
    }
}
