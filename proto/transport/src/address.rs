//! Where a relay is.

use std::{fmt, net::SocketAddr, str::FromStr};

use http::Uri;
use serde::{Deserialize, Serialize};

/// The port meant by a bare host name.
const DEFAULT_PORT: u16 = 8443;

/// A relay's address, written `https://HOST:PORT`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RelayUrl {
    host: String,
    port: u16,
}

impl RelayUrl {
    /// The name or address, without the brackets of an IPv6 literal.
    pub fn host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Leaves out any that this version cannot read.
    pub fn from_wire(urls: &[String]) -> Vec<Self> {
        urls.iter().flat_map(|url| url.parse()).collect()
    }

    pub fn uri(&self) -> Uri {
        self.to_string().parse().expect("it was parsed from a URI")
    }
}

impl FromStr for RelayUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |why: &str| {
            format!(
                "{text:?} is not a relay's address: {why}; write it like https://relay.example:8443"
            )
        };
        let uri: Uri = text
            .trim()
            .to_ascii_lowercase()
            .parse()
            .map_err(|_| wrong("it is not a URL"))?;
        let default_port = match uri.scheme_str() {
            Some("https") => 443,
            Some(_) => return Err(wrong("a relay speaks only https")),
            None => DEFAULT_PORT,
        };
        let host = uri
            .host()
            .filter(|host| !host.is_empty())
            .ok_or_else(|| wrong("it has no host"))?;
        let port = uri.port_u16().unwrap_or(default_port);
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        if authority != host && authority != format!("{host}:{port}") {
            return Err(wrong("the host may be followed only by a port number"));
        }
        if !matches!(uri.path(), "" | "/") || uri.query().is_some() {
            return Err(wrong("it has a path"));
        }
        Ok(Self {
            host: host.to_owned(),
            port,
        })
    }
}

impl From<SocketAddr> for RelayUrl {
    fn from(address: SocketAddr) -> Self {
        let host = if address.is_ipv6() {
            format!("[{}]", address.ip())
        } else {
            address.ip().to_string()
        };
        Self {
            host,
            port: address.port(),
        }
    }
}

impl TryFrom<String> for RelayUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<RelayUrl> for String {
    fn from(url: RelayUrl) -> Self {
        url.to_string()
    }
}

impl fmt::Display for RelayUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "https://{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_as_people_type_them() {
        for (typed, meant) in [
            ("relay", "https://relay:8443"),
            ("relay:9", "https://relay:9"),
            (" HTTPS://Relay.Example/ ", "https://relay.example:443"),
            ("https://[::1]:8443", "https://[::1]:8443"),
        ] {
            assert_eq!(typed.parse::<RelayUrl>().unwrap().to_string(), meant);
        }
        for typed in [
            "",
            "http://relay",
            "https://relay:99999",
            "https://me@relay",
            "https://relay/x",
            "a b",
        ] {
            assert!(typed.parse::<RelayUrl>().is_err(), "{typed}");
        }
    }
}
