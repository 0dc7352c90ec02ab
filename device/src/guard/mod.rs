//! Decides what pages may open and reach.
//!
//! Two layers keep pages from the relay and from link-local addresses. Every HTTP request,
//! redirects and workers included, is held until its host has been resolved and checked.
//! Chromium's resolver is also given the same addresses as rules, which stops the
//! connections that it offers no way to hold, such as WebSockets.

mod addresses;
mod resolver;

use std::net::IpAddr;

use url::{Host, Url};

use crate::fault::{Fault, Result, code, quoted};
use addresses::Listener;
use resolver::Resolver;

pub const BLANK: &str = "about:blank";

pub struct Guard {
    extra_schemes: Vec<String>,
    relay_host: Host,
    relay_port: u16,
    resolver: Resolver,
}

impl Guard {
    pub fn new(extra_schemes: &[String], (host, port): &(String, u16)) -> anyhow::Result<Self> {
        let relay_host = match host.parse() {
            Ok(bare) => Host::Ipv6(bare),
            Err(_) => Host::parse(host).map_err(|error| anyhow::anyhow!("the relay's host {host:?}: {error}"))?,
        };
        Ok(Self { extra_schemes: extra_schemes.to_vec(), relay_host, relay_port: *port, resolver: Resolver::new() })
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
        let relay = format!("{}:{}", self.relay_host, self.relay_port);
        let patterns = [relay].into_iter().chain(self.relay().await.patterns()).chain(addresses::link_local_patterns());
        patterns.map(|pattern| format!("MAP {pattern} ^NOTFOUND")).collect::<Vec<_>>().join(",")
    }

    fn check_scheme(&self, url: &Url) -> Result<()> {
        let scheme = url.scheme();
        if matches!((scheme, url.path()), ("http" | "https", _) | ("about", "blank"))
            || self.extra_schemes.iter().any(|extra| extra == scheme)
        {
            return Ok(());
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
        if port == self.relay_port && (host == self.relay_host || self.is_relay(&found).await) {
            return denied("is Drover's own relay, which a device's pages may not reach; open it in your own browser");
        }
        Ok(())
    }

    async fn is_relay(&self, found: &[IpAddr]) -> bool {
        let relay = self.relay().await;
        found.iter().any(|address| relay.answers_at(*address))
    }

    async fn relay(&self) -> Listener {
        let found = self.resolver.resolve(&self.relay_host).await.unwrap_or_default();
        Listener::new(&found, self.relay_port, &addresses::of_this_machine())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(schemes: &[String]) -> Guard {
        Guard::new(schemes, &("::1".to_owned(), 8443)).unwrap()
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
