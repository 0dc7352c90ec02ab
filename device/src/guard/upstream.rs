//! The machine's own proxies, as `http_proxy` and the variables like it name them.

use anyhow::{anyhow, bail, ensure};
use http::{HeaderValue, Request, Uri, header};
use hyper::client::conn::http1;
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::SocksV5},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

use super::{ConnectError, Target, addresses::names_this_machine, dial};

/// What a connection is for. SOCKS does not say, and the machine may have another proxy for each,
/// so each has a port.
#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Http,
    Https,
    WebSocket,
}

#[derive(Default)]
pub struct Upstream {
    http: Option<UpstreamProxy>,
    https: Option<UpstreamProxy>,
    /// These are the entries of `no_proxy`.
    exceptions: Vec<String>,
}

pub struct UpstreamProxy(Intercept);

pub enum Connection {
    /// What is written to it arrives at the site, with or without a proxy in between.
    Site(TcpStream),
    /// It takes plain requests. Most proxies make no tunnel to port 80.
    HttpProxy {
        stream: TcpStream,
        credentials: Option<HeaderValue>,
    },
}

impl Upstream {
    /// A setting that cannot be followed is an error, since pages would otherwise go round it
    /// unnoticed.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let setting = |name: &'static str| {
            let given = [name.to_ascii_uppercase(), name.to_owned()]
                .into_iter()
                .filter_map(|name| variable(&name));
            given
                .map(|value| (name, value.trim().to_owned()))
                .find(|(_, value)| !value.is_empty())
        };
        let exceptions = setting("no_proxy")
            .map(|(_, list)| list)
            .unwrap_or_default();
        let exceptions: Vec<String> = exceptions
            .split([',', ';', ' '])
            .filter(|entry| !entry.is_empty())
            .map(str::to_owned)
            .collect();
        if exceptions.iter().any(|entry| entry == "*") {
            return Ok(Self {
                exceptions,
                ..Self::default()
            });
        }
        let proxy = |name| {
            setting(name)
                .or_else(|| setting("all_proxy"))
                .map(|(name, value)| UpstreamProxy::parse(name, &value))
                .transpose()
        };
        let upstream = Self {
            http: proxy("http_proxy")?,
            https: proxy("https_proxy")?,
            exceptions,
        };
        if let Some((name, _)) = setting("auto_proxy").or_else(|| setting("socks_server")) {
            ensure!(
                upstream.is_configured(),
                "a device cannot follow the variable {name}; {}",
                Self::ADVICE
            );
        }
        Ok(upstream)
    }

    pub const ADVICE: &str =
        "name the proxy in http_proxy and https_proxy, or set no_proxy='*' to use none";

    /// Whether the variables say how pages are to go out, be it through no proxy.
    pub fn is_configured(&self) -> bool {
        self.http.is_some()
            || self.https.is_some()
            || self.exceptions.iter().any(|entry| entry == "*")
    }

    pub fn proxy_for(&self, target: &Target, traffic: Traffic) -> Option<&UpstreamProxy> {
        let proxy = match traffic {
            Traffic::Http => self.http.as_ref(),
            Traffic::Https => self.https.as_ref(),
            Traffic::WebSocket => self.https.as_ref().or(self.http.as_ref()),
        };
        proxy.filter(|_| !names_this_machine(&target.host) && !self.is_excepted(target))
    }

    /// The matcher knows neither `*.example.com` nor `example.com:8080`, which Chromium takes, so
    /// they are reworded.
    fn is_excepted(&self, target: &Target) -> bool {
        let port = format!(":{}", target.port);
        let hosts: Vec<&str> = self
            .exceptions
            .iter()
            .map(|entry| {
                entry
                    .strip_suffix(&port)
                    .unwrap_or(entry)
                    .trim_start_matches('*')
                    .trim_matches(['[', ']'])
            })
            .collect();
        let matcher = Matcher::builder()
            .all("proxy.invalid")
            .no(hosts.join(","))
            .build();
        target
            .uri()
            .is_ok_and(|uri| matcher.intercept(&uri).is_none())
    }
}

impl UpstreamProxy {
    fn parse(name: &str, value: &str) -> anyhow::Result<Self> {
        // GNOME writes `socks://`, and means version 5.
        let matcher = Matcher::builder()
            .all(value.replacen("socks://", "socks5://", 1))
            .build();
        if let Some(proxy) = matcher.intercept(&Uri::from_static("http://site.invalid")) {
            match (proxy.uri().scheme_str(), proxy.uri().port()) {
                (Some("http"), _) | (Some("socks5" | "socks5h"), Some(_)) => {
                    return Ok(Self(proxy));
                }
                _ => {}
            }
        }
        // The value is not shown, since it may hold a password.
        bail!(
            "a device cannot use the proxy in {name}; write it like \
             http://USER:PASSWORD@HOST:PORT or socks5://HOST:PORT"
        )
    }

    pub async fn connect(
        &self,
        target: &Target,
        traffic: Traffic,
    ) -> Result<Connection, ConnectError> {
        self.open(target, traffic).await.map_err(|error| {
            let causes: Vec<String> = dial::causes(&*error).map(ToString::to_string).collect();
            ConnectError::Upstream(format!("the proxy {}: {}", self.0.uri(), causes.join(": ")))
        })
    }

    async fn open(&self, target: &Target, traffic: Traffic) -> anyhow::Result<Connection> {
        let proxy = self.0.uri().clone();
        let connector = dial::configured(HttpConnector::new());
        let credentials = self.0.basic_auth().cloned();
        if proxy.scheme_str() != Some("http") {
            let mut socks = SocksV5::new(proxy, connector);
            if let Some((user, password)) = self.0.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            return Ok(Connection::Site(
                socks.oneshot(target.uri()?).await?.into_inner(),
            ));
        }
        let stream = connector.oneshot(proxy).await?.into_inner();
        if traffic == Traffic::Http {
            return Ok(Connection::HttpProxy {
                stream,
                credentials,
            });
        }
        tunnel(stream, target, credentials)
            .await
            .map(Connection::Site)
    }
}

/// The tunnel of hyper-util would not say with which status the proxy refused, and that tells a
/// wrong password from a site that is down.
async fn tunnel(
    proxy: TcpStream,
    target: &Target,
    credentials: Option<HeaderValue>,
) -> anyhow::Result<TcpStream> {
    let mut request = Request::connect(target.to_string())
        .header(header::HOST, target.to_string())
        .body(String::new())?;
    request
        .headers_mut()
        .extend(credentials.map(|value| (header::PROXY_AUTHORIZATION, value)));
    let (mut sender, driver) = http1::Builder::new()
        .title_case_headers(true)
        .handshake(TokioIo::new(proxy))
        .await?;
    let _driver = AbortOnDropHandle::new(tokio::spawn(driver.with_upgrades()));
    let answer = sender.send_request(request).await?;
    let meaning = match answer.status().as_u16() {
        200..300 => {
            // The browser speaks first, so nothing of the site's has been read yet.
            let parts = hyper::upgrade::on(answer)
                .await?
                .downcast::<TokioIo<TcpStream>>();
            return Ok(parts
                .map_err(|_| anyhow!("the tunnel is not on its own connection"))?
                .io
                .into_inner());
        }
        401 | 407 => "it wants another user or password",
        403 => "it does not allow that host or port",
        500.. => "it cannot reach the site",
        _ => "it makes no tunnel",
    };
    bail!("it answered {}, so {meaning}", answer.status())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upstream(variables: &[(&str, &str)]) -> anyhow::Result<Upstream> {
        Upstream::from_variables(|name| {
            variables
                .iter()
                .find(|(known, _)| *known == name)
                .map(|it| it.1.to_owned())
        })
    }

    #[test]
    fn each_connection_takes_the_proxy_that_the_variables_name() {
        let exceptions = "*.inner.test, plain.test:8080;10.0.0.0/8,[2001:db8::1]";
        let variables = [
            ("http_proxy", "web:3128"),
            ("ALL_PROXY", "socks://all:1080/"),
            ("no_proxy", exceptions),
        ];
        let upstream = upstream(&variables).unwrap();
        for (address, traffic, expected) in [
            ("a.test", Traffic::Http, Some("http://web:3128/")),
            ("a.test", Traffic::Https, Some("socks5://all:1080/")),
            ("a.test", Traffic::WebSocket, Some("socks5://all:1080/")),
            ("plain.test", Traffic::Http, Some("http://web:3128/")),
            ("plain.test:8080", Traffic::Http, None),
            ("a.inner.test", Traffic::Https, None),
            ("10.1.2.3", Traffic::Http, None),
            ("[2001:db8::1]", Traffic::Http, None),
            ("a.localhost", Traffic::Http, None),
            ("127.0.0.2", Traffic::Https, None),
        ] {
            let target = Target::of(&format!("http://{address}").parse().unwrap()).unwrap();
            let proxy = upstream
                .proxy_for(&target, traffic)
                .map(|proxy| proxy.0.uri().to_string());
            assert_eq!(proxy.as_deref(), expected, "{address}");
        }
    }

    #[test]
    fn a_setting_that_cannot_be_followed_is_an_error_without_its_password() {
        for setting in [
            ("https_proxy", "https://me:hunter2@proxy"),
            ("all_proxy", "socks4://proxy:1080"),
            ("http_proxy", "no proxy"),
            ("auto_proxy", "http://proxy/wpad.dat"),
        ] {
            let message = upstream(&[setting]).err().unwrap().to_string();
            assert!(
                message.contains(setting.0) && !message.contains("hunter2"),
                "{message}"
            );
            assert!(
                upstream(&[setting, ("no_proxy", "*")])
                    .unwrap()
                    .is_configured()
            );
        }
        assert!(
            !upstream(&[("http_proxy", ""), ("no_proxy", "a.test")])
                .unwrap()
                .is_configured()
        );
    }
}
