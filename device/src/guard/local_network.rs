//! Keeps pages of the public web from calling services on this machine or on its private network.
//!
//! A browser does that itself only while it dials by itself. Such services mostly speak plain HTTP, so here each
//! request to one is read, and its headers say which page it is from. A page cannot forge those.

use std::{
    collections::HashSet,
    io::{self, ErrorKind},
    net::IpAddr,
    sync::Mutex,
};

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_buf};
use url::{Host, Url};

use super::{Guard, Target};
use crate::lock;

/// Chromium's longest address is 2 MiB.
const MAX_HEAD_BYTES: u64 = 4 << 20;
const MAX_HEADERS: usize = 512;
/// Once this many are known, every other name that is not plainly local counts as public too.
const MAX_PUBLIC_HOSTS: usize = 100_000;

pub const REFUSAL: &str = "HTTP/1.1 403 Forbidden\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n\
    Drover does not let a page of the public web call a local address.\n";

/// The hosts that have been reached at a public address. One that later leads to a local one is rebinding its name.
#[derive(Default)]
pub struct PublicHosts(Mutex<HashSet<Host>>);

/// What a request's head says.
struct Head {
    /// The `Origin`, or else the `Referer`.
    from: Option<String>,
    is_same_origin: bool,
    /// It is for a page or a frame. A public page may lead to a local one, as a sign-in does when it returns.
    is_navigation: bool,
    is_upgrade: bool,
    body_bytes: u64,
}

pub fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        // 100.64.0.0/10 is for carriers' and VPNs' own networks.
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_private() || v4.is_unspecified() || v4.to_bits() >> 22 == 0x191,
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unspecified(),
    }
}

impl PublicHosts {
    pub fn note(&self, host: &Host) {
        let mut hosts = lock(&self.0);
        if hosts.len() < MAX_PUBLIC_HOSTS {
            hosts.insert(host.clone());
        }
    }

    /// A job may open a name that has moved, as when its machine has joined a VPN.
    pub fn forget(&self, host: &Host) {
        lock(&self.0).remove(host);
    }

    fn has(&self, host: &Host) -> bool {
        let hosts = lock(&self.0);
        hosts.contains(host) || (hosts.len() == MAX_PUBLIC_HOSTS && !super::addresses::names_this_machine(host))
    }
}

impl Head {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(bytes).ok().filter(httparse::Status::is_complete)?;
        let value = |name: &str| {
            let header = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
            Some(String::from_utf8_lossy(header.value).into_owned())
        };
        let origin = value("origin");
        Some(Self {
            from: origin.clone().filter(|origin| origin != "null").or_else(|| value("referer")).or(origin),
            is_same_origin: value("sec-fetch-site").is_some_and(|site| site == "same-origin"),
            // A script that set this header would first have to ask leave, in a request without it.
            is_navigation: value("upgrade-insecure-requests").is_some(),
            is_upgrade: value("upgrade").is_some(),
            // A browser sends no chunked request over HTTP/1.1.
            body_bytes: value("content-length").map_or(Some(0), |length| length.parse().ok())?,
        })
    }
}

impl Guard {
    /// Passes a browser's requests on to a local address. It ends with `PermissionDenied` at one that may not go there.
    pub(super) async fn screen_requests(
        &self,
        from_browser: &mut (impl AsyncBufRead + Unpin),
        to_site: &mut (impl AsyncWrite + Unpin),
        target: &Target,
    ) -> io::Result<()> {
        // A request begins with its method's name. TLS and TURN begin with a byte that is no letter.
        while from_browser.fill_buf().await?.first().is_some_and(u8::is_ascii_alphabetic) {
            let bytes = read_head(from_browser).await?;
            let head = Head::parse(&bytes).ok_or(ErrorKind::InvalidData)?;
            if !self.may_call_locally(&head, target).await {
                return Err(ErrorKind::PermissionDenied.into());
            }
            to_site.write_all(&bytes).await?;
            if head.is_upgrade {
                break;
            }
            copy_buf(&mut from_browser.take(head.body_bytes), to_site).await?;
        }
        copy_buf(from_browser, to_site).await.map(drop)
    }

    async fn may_call_locally(&self, head: &Head, target: &Target) -> bool {
        if self.public_hosts.has(&target.host) {
            return false;
        }
        // Without either header a request is a GET whose answer its page cannot read, which a link can send as well.
        let Some(from) = head.from.as_ref().filter(|_| !head.is_navigation && !head.is_same_origin) else {
            return true;
        };
        let Some(host) = Url::parse(from).ok().and_then(|url| Some(url.host()?.to_owned())) else {
            // Any page can take the origin `null`, by way of a sandboxed frame.
            return lock(&self.public_hosts.0).is_empty();
        };
        if host == target.host {
            return true;
        }
        let addresses = self.resolver.resolve(&host).await.unwrap_or_default();
        !self.public_hosts.has(&host) && addresses.into_iter().any(is_local)
    }
}

async fn read_head(from_browser: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let (mut head, mut bounded) = (Vec::new(), from_browser.take(MAX_HEAD_BYTES));
    while !head.ends_with(b"\r\n\r\n") {
        if bounded.read_until(b'\n', &mut head).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}
