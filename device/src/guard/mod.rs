//! Decides what pages may open and reach.
//!
//! Two layers keep pages from Drover's listeners and from link-local addresses. Every HTTP request,
//! redirects and workers included, is held until its host has been resolved and checked.
//! Chromium's resolver is also given the same addresses as rules, which stops the
//! connections that it offers no way to hold, such as WebSockets.

mod addresses;
mod resolver;

use url::{Host, Url};

use crate::fault::{Fault, Result, code, quoted};
use addresses::Listener;
use resolver::Resolver;

pub const BLANK: &str = "about:blank";

/// A name that Chromium is told does not resolve.
pub const DEAD_END: &str = "nowhere.drover.invalid";

pub struct Guard {
    extra_schemes: Vec<String>,
    /// The relay, and the device's own port on the LAN.
    listeners: Vec<(Host, u16)>,
    resolver: Resolver,
}

impl Guard {
    pub fn new(extra_schemes: &[String], listeners: impl IntoIterator<Item = (String, u16)>) -> anyhow::Result<Self> {
        let parse = |(host, port): (String, u16)| match host.parse() {
            Ok(bare) => Ok((Host::Ipv6(bare), port)),
            Err(_) => {
                Ok((Host::parse(&host).map_err(|error| anyhow::anyhow!("the relay's host {host:?}: {error}"))?, port))
            }
        };
        let listeners = listeners.into_iter().map(parse).collect::<anyhow::Result<_>>()?;
        Ok(Self { extra_schemes: extra_schemes.to_vec(), listeners, resolver: Resolver::new() })
    }

    /// Checks an address that a job asks to open.
    pub async fn admit(&self, address: &str) -> Result<Url> {
        let url = Url::parse(address).map_err(|error| {
            let message =
                format!("{:?} is not an address ({error}); write it like https://example.com/", quoted(address));
            Fault::declined(code::INVALID_URL, message)
        })?;
        self.check_scheme(&url)?;
        self.check_host(&url).await?;
        Ok(url)
    }

    /// Whether a tab may show the document at this address.
    pub fn may_show(&self, address: &str) -> bool {
        Url::parse(address).is_ok_and(|url| self.check_scheme(&url).is_ok())
    }

    /// Whether a page may make this request.
    pub async fn may_request(&self, address: &str) -> bool {
        let Ok(url) = Url::parse(address) else { return false };
        // Chromium's own pages, such as its PDF viewer, load their parts by other schemes.
        (url.scheme() != "file" || self.check_scheme(&url).is_ok()) && self.check_host(&url).await.is_ok()
    }

    /// The value of Chromium's `--host-resolver-rules`.
    pub async fn host_rules(&self) -> String {
        let mut patterns: Vec<String> = addresses::link_local_patterns().chain([DEAD_END.to_owned()]).collect();
        for (host, port) in &self.listeners {
            patterns.push(format!("{host}:{port}"));
            patterns.extend(self.listener(host, *port).await.patterns());
        }
        patterns.iter().map(|pattern| format!("MAP {pattern} ^NOTFOUND")).collect::<Vec<_>>().join(",")
    }

    fn check_scheme(&self, url: &Url) -> Result<()> {
        let scheme = url.scheme();
        if matches!((scheme, url.path()), ("http" | "https", _) | ("about", "blank"))
            || self.extra_schemes.iter().any(|extra| extra == scheme)
        {
            return Ok(());
        }
        if url.path().starts_with(|c: char| c.is_ascii_digit()) && (scheme == "localhost" || scheme.contains('.')) {
            return Err(Fault::declined(
                code::INVALID_URL,
                "the address has no scheme; start it with http:// or https://",
            ));
        }
        let message = format!(
            "this device does not open `{scheme}:` addresses; use http:// or https://, \
             or have its owner start it with --allow-scheme {scheme}"
        );
        Err(Fault::declined(code::ACCESS_DENIED, message))
    }

    async fn check_host(&self, url: &Url) -> Result<()> {
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else { return Ok(()) };
        let host = host.to_owned();
        let denied = |why| Err(Fault::declined(code::ACCESS_DENIED, format!("{host}:{port} {why}")));
        let Some(found) = self.resolver.resolve(&host).await else {
            return denied("could not be looked up in time to check it; check this device's DNS");
        };
        if found.iter().copied().any(addresses::is_link_local) {
            return denied("is a link-local address, which a device's pages may not reach; use another address");
        }
        for (own, _) in self.listeners.iter().filter(|(_, own_port)| *own_port == port) {
            let listener = self.listener(own, port).await;
            if host == *own || found.iter().any(|address| listener.answers_at(*address)) {
                return denied(
                    "is Drover's own relay or port, which a device's pages may not reach; open it in your own browser",
                );
            }
        }
        Ok(())
    }

    async fn listener(&self, host: &Host, port: u16) -> Listener {
        let found = self.resolver.resolve(host).await.unwrap_or_default();
        Listener::new(&found, port, &addresses::of_this_machine())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(schemes: &[String]) -> Guard {
        Guard::new(schemes, [("::1".to_owned(), 8443)]).unwrap()
    }

    #[tokio::test]
    async fn every_spelling_of_a_local_relay_is_denied_and_other_ports_are_not() {
        let hosts = ["localhost", "LocalHost.", "a.localhost", "127.9.9.9", "2130706433", "0x7f.1", "0.0.0.0", "[::]"];
        for host in hosts.into_iter().chain(["[::1]", "[::ffff:127.0.0.1]", "user@127.0.0.1"]) {
            let denied = guard(&[]).admit(&format!("https://{host}:8443/")).await.unwrap_err();
            assert_eq!(denied.code(), code::ACCESS_DENIED, "{host}");
            assert!(guard(&[]).may_request(&format!("https://{host}:8444/")).await, "{host}");
        }
    }

    #[test]
    fn only_web_pages_are_shown_unless_the_owner_allows_more() {
        for address in ["file:///", "FILE:///", " data:,x", "chrome://version", "about:version", "view-source:http://a"]
        {
            assert!(!guard(&[]).may_show(address), "{address}");
        }
        assert!(guard(&[]).may_show("about:blank#top"));
        assert!(guard(&["file".to_owned()]).may_show("file:///"));
    }
}
