//! The proxy through which a browser makes every connection.
//!
//! It speaks SOCKS5, so the browser talks HTTP and TLS to a site just as it would without a proxy.

use std::{
    collections::VecDeque,
    io,
    net::Ipv4Addr,
    sync::{Arc, Mutex},
};

use drover_engine::ProxyPorts;
use drover_host::mutex::lock;
use drover_proto::model_limits::covers;
use futures_util::future::BoxFuture;
use tokio::{
    io::{AsyncWriteExt, BufReader, copy_buf},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::Instrument;
use url::Url;

use super::{
    ConnectError, Guard, NO_LOCAL_CALLS, Target, dial,
    local_network::is_local,
    peer,
    plain_http::{self, OwnPage},
    socks,
    upstream::{Connection, Traffic},
};
use crate::limits::{
    ACCEPT_RETRY, CONNECT_TIMEOUT, KEPT_FAILURES, LAST_ANSWER_WAIT, MAX_CONNECTIONS,
    PROXY_GREETING_TIMEOUT,
};

const BUFFER_BYTES: usize = 32 << 10;

/// What the proxy asks of the browser's driver. A WebSocket's connection does not say which page
/// wants it.
pub trait SocketOpeners: Send + Sync {
    fn is_public_one_opening<'a>(&'a self, socket: &'a Target) -> BoxFuture<'a, bool>;
}

/// Dropping it ends all of its connections.
pub struct Proxy {
    pub ports: ProxyPorts,
    service: Arc<Service>,
    _listeners: JoinSet<()>,
}

struct Service {
    guard: Arc<Guard>,
    pages: Arc<dyn SocketOpeners>,
    /// If there are any, nothing else is reached.
    origins: Vec<String>,
    own_page: Option<OwnPage>,
    /// The newest comes last. A browser says only that its proxy failed, so the causes are kept
    /// here.
    failures: Mutex<VecDeque<(Target, ConnectError)>>,
}

impl Proxy {
    pub async fn start(
        guard: Arc<Guard>,
        pages: Arc<dyn SocketOpeners>,
        origins: Vec<String>,
        own_page: Option<OwnPage>,
    ) -> io::Result<Self> {
        let service = Arc::new(Service {
            guard,
            pages,
            origins,
            own_page,
            failures: Mutex::default(),
        });
        let mut listeners = JoinSet::new();
        let ports = ProxyPorts {
            http: service.bind(Traffic::Http, &mut listeners).await?,
            https: service.bind(Traffic::Https, &mut listeners).await?,
            websocket: service.bind(Traffic::WebSocket, &mut listeners).await?,
        };
        Ok(Self {
            ports,
            service,
            _listeners: listeners,
        })
    }

    pub fn origins(&self) -> &[String] {
        &self.service.origins
    }

    /// Says why the latest connection that failed on its way to this address did so.
    pub fn failure(&self, address: &str) -> Option<ConnectError> {
        let wanted = Target::of(&Url::parse(address).ok()?)?;
        let failures = lock(&self.service.failures);
        failures
            .iter()
            .rfind(|(target, _)| *target == wanted)
            .map(|(_, failure)| failure.clone())
    }
}

impl Service {
    /// Listens on a free port, and returns that.
    async fn bind(
        self: &Arc<Self>,
        traffic: Traffic,
        listeners: &mut JoinSet<()>,
    ) -> io::Result<u16> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        // A sandbox's proxy outlives the job that happens to start it, so it takes no part in that
        // span.
        let span = tracing::info_span!(parent: None, "proxy");
        listeners.spawn(self.clone().listen(listener, traffic).instrument(span));
        Ok(port)
    }

    async fn listen(self: Arc<Self>, listener: TcpListener, traffic: Traffic) {
        let mut connections = JoinSet::new();
        loop {
            let accepted = listener.accept().await;
            while connections.try_join_next().is_some() {}
            let browser = match accepted {
                Ok((browser, _)) => browser,
                Err(error) => {
                    tracing::warn!(%error, "cannot take the browser's connection");
                    sleep(ACCEPT_RETRY).await;
                    continue;
                }
            };
            match peer::is_own_user(&browser) {
                Ok(true) if connections.len() < MAX_CONNECTIONS => {
                    connections.spawn(self.clone().serve(browser, traffic).in_current_span());
                }
                Ok(true) => tracing::warn!(
                    "turned a connection away: pages have {MAX_CONNECTIONS} others open"
                ),
                Ok(false) => {
                    tracing::debug!("turned away a connection that is closed, or another user's")
                }
                Err(error) => {
                    tracing::warn!(%error, "turned a connection away, since its user cannot be told")
                }
            }
        }
    }

    async fn serve(self: Arc<Self>, mut browser: TcpStream, traffic: Traffic) -> io::Result<()> {
        browser.set_nodelay(true)?;
        let target = timeout(PROXY_GREETING_TIMEOUT, socks::read_request(&mut browser)).await??;
        if let Some(page) = &self.own_page
            && traffic == Traffic::Http
            && target.host.to_string() == page.host
        {
            socks::reply(&mut browser, true).await?;
            return plain_http::serve_page(browser, page).await;
        }
        let connecting = timeout(CONNECT_TIMEOUT, self.connect(&target, traffic));
        let connection = match connecting
            .await
            .unwrap_or(Err(ConnectError::Connect(io::ErrorKind::TimedOut)))
        {
            Ok(connection) => connection,
            Err(failure) => {
                self.remember(target, failure);
                return socks::reply(&mut browser, false).await;
            }
        };
        socks::reply(&mut browser, true).await?;
        match connection {
            Connection::Site(site) => carry(browser, site).await,
            Connection::HttpProxy {
                stream,
                credentials,
            } => plain_http::forward(browser, stream, &target, credentials).await,
        }
    }

    async fn connect(&self, target: &Target, traffic: Traffic) -> Result<Connection, ConnectError> {
        // This comes before the lookup, because a name that is looked up could carry data too.
        if !covers(&self.origins, &target.to_string()) {
            return Err(ConnectError::Denied(format!(
                "these tabs may reach only {}",
                self.origins.join(", ")
            )));
        }
        let mut addresses = self.guard.check(target).await?;
        if traffic == Traffic::Http {
            // Over TLS a local service has no certificate for a stranger's name.
            addresses = self.guard.without_rebinding(target, addresses)?;
        }
        let may_be_local = addresses.iter().copied().any(is_local);
        if traffic == Traffic::WebSocket
            && may_be_local
            && self.pages.is_public_one_opening(target).await
        {
            return Err(ConnectError::Denied(NO_LOCAL_CALLS.to_owned()));
        }
        let (connection, is_public) = match self.guard.upstream.proxy_for(target, traffic) {
            Some(proxy) => {
                let is_surely_local = may_be_local && addresses.into_iter().all(is_local);
                (proxy.connect(target, traffic).await?, !is_surely_local)
            }
            None => {
                let stream = dial::to_addresses(addresses, target.port).await?;
                let is_public = stream
                    .peer_addr()
                    .map_or(!may_be_local, |peer| !is_local(peer.ip()));
                (Connection::Site(stream), is_public)
            }
        };
        if is_public {
            self.guard.public_names.note(&target.host);
        }
        Ok(connection)
    }

    fn remember(&self, target: Target, failure: ConnectError) {
        let mut failures = lock(&self.failures);
        if failures.len() == KEPT_FAILURES {
            failures.pop_front();
        }
        failures.push_back((target, failure));
    }
}

/// Passes bytes both ways until the browser hangs up. A browser never closes only its own half.
async fn carry(mut browser: TcpStream, mut site: TcpStream) -> io::Result<()> {
    let (from_browser, mut to_browser) = browser.split();
    let (from_site, mut to_site) = site.split();
    let sending = async {
        if copy_buf(
            &mut BufReader::with_capacity(BUFFER_BYTES, from_browser),
            &mut to_site,
        )
        .await
        .is_err()
        {
            // A site that refuses an upload stops reading it, and its answer may still be on the
            // way.
            sleep(LAST_ANSWER_WAIT).await;
        }
    };
    let receiving = async {
        copy_buf(
            &mut BufReader::with_capacity(BUFFER_BYTES, from_site),
            &mut to_browser,
        )
        .await?;
        to_browser.shutdown().await?;
        std::future::pending::<io::Result<()>>().await
    };
    tokio::select! {
        () = sending => Ok(()),
        // The browser is reset as the site's connection was, or it would take half an answer for
        // the whole.
        _broken = receiving => browser.set_zero_linger(),
    }
}
