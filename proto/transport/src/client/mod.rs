//! Dialling a relay: QUIC and TCP race, and the first that works is kept.

mod connection;
mod error;
mod forward;
mod quic;
mod race;
pub(crate) mod tcp;
mod verifier;

use std::{str::FromStr, sync::Arc, time::Duration};

pub use connection::Connection;
pub use error::ConnectError;
use error::with_causes;
pub use forward::{Forwarder, LeaderConnection};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::time::{Instant, sleep, timeout};
use verifier::Verifier;

use crate::{
    BoxError, Transport,
    address::RelayUrl,
    no_room::NoRoom,
    trust::Trust,
    tuning::{HANDSHAKE_TIMEOUT, PROVIDER},
};
/// How long a person's command waits for a relay that has no room, and how often it asks.
const ROOM_TIMEOUT: Duration = Duration::from_secs(120);
const ROOM_RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Preference {
    /// QUIC has the head start, unless a proxy is set.
    #[default]
    Auto,
    /// Both are tried, and TCP has the head start.
    TcpFirst,
    Only(Transport),
}

#[derive(Debug, Clone)]
pub struct Dialer {
    pub url: RelayUrl,
    /// The other relays of a cluster, for when that one does not answer.
    pub others: Vec<RelayUrl>,
    pub trust: Trust,
    pub preference: Preference,
}

impl Dialer {
    pub fn new(url: RelayUrl, trust: Trust) -> Self {
        Self {
            url,
            others: Vec::new(),
            trust,
            preference: Preference::Auto,
        }
    }

    pub fn preferring(self, preference: Preference) -> Self {
        Self { preference, ..self }
    }

    /// Adds the other relays of a cluster, in a random order, so that the clients of a relay that
    /// has gone spread over the rest.
    pub fn with_fallbacks(self, relays: &[RelayUrl]) -> Self {
        let mut others: Vec<_> = relays
            .iter()
            .filter(|other| **other != self.url)
            .cloned()
            .collect();
        others.sort_by_cached_key(|_| drover_proto::ids::random::<4>());
        Self { others, ..self }
    }

    /// The proxy that `HTTPS_PROXY` and `NO_PROXY` choose for this relay.
    fn proxy(&self) -> Option<Intercept> {
        Matcher::from_env().intercept(&self.url.uri())
    }

    /// The address of that proxy, without its password.
    pub fn proxy_address(&self) -> Option<String> {
        self.proxy().map(|proxy| proxy.uri().to_string())
    }

    /// Whether a connection over TCP would be second best.
    pub fn prefers_quic(&self) -> bool {
        self.preference == Preference::Auto && self.proxy().is_none()
    }

    /// Connects as [`Self::connect`] does, but waits while the relay has no room. `tell` is called
    /// once, with what it waits for.
    pub async fn connect_when_there_is_room(
        &self,
        tell: impl Fn(&str),
    ) -> Result<Connection, ConnectError> {
        let deadline = Instant::now() + ROOM_TIMEOUT;
        let mut has_told = false;
        loop {
            match self.connect().await {
                Err(full @ ConnectError::Full { .. }) if Instant::now() < deadline => {
                    if !has_told {
                        tell(&format!(
                            "Waiting up to {} s, because {full}.",
                            ROOM_TIMEOUT.as_secs()
                        ));
                        has_told = true;
                    }
                    sleep(ROOM_RETRY).await;
                }
                connected => return connected,
            }
        }
    }

    /// Looks names up afresh and connects. The error is that of a relay with no room, or else of
    /// the first to fail.
    pub async fn connect(&self) -> Result<Connection, ConnectError> {
        if self.others.is_empty() {
            return self.connect_directly().await;
        }
        let mut tries = Vec::new();
        for url in std::iter::once(&self.url).chain(&self.others) {
            let dialer = Self::new(url.clone(), self.trust.clone()).preferring(self.preference);
            tries.push(async move { dialer.connect_directly().await });
        }
        race::relays(tries).await
    }

    async fn connect_directly(&self) -> Result<Connection, ConnectError> {
        let verifier = Verifier::new(self.trust.clone());
        let result = match self.preference {
            Preference::Only(transport) => self.dial(transport, &verifier).await,
            _ if self.prefers_quic() => self.race(Transport::Quic, &verifier).await,
            _ => self.race(Transport::Tcp, &verifier).await,
        };
        result.map_err(|causes| {
            verifier
                .take_rejection()
                .unwrap_or_else(|| ConnectError::Unreachable {
                    url: self.url.clone(),
                    causes,
                })
        })
    }

    async fn race(&self, first: Transport, verifier: &Arc<Verifier>) -> Result<Connection, String> {
        // A process's first random bytes are slow to come, and on a busy machine would use up the
        // head start. If they cannot be had, the handshake says so.
        let _ = PROVIDER.secure_random.fill(&mut [0]);
        race::transports(first, |transport| self.dial(transport, verifier)).await
    }

    async fn dial(
        &self,
        transport: Transport,
        verifier: &Arc<Verifier>,
    ) -> Result<Connection, String> {
        let connected = timeout(
            HANDSHAKE_TIMEOUT,
            Box::pin(self.handshake(transport, verifier)),
        )
        .await
        .map_err(|_| race::no_answer(transport))?;
        if let Err(error) = &connected
            && let Some(reason) = error.downcast_ref().and_then(NoRoom::from_handshake)
        {
            verifier.reject(ConnectError::Full {
                url: self.url.clone(),
                reason,
            });
        }
        connected.map_err(|error| format!("{}: {}", transport.name(), with_causes(&error)))
    }

    async fn handshake(
        &self,
        transport: Transport,
        verifier: &Arc<Verifier>,
    ) -> Result<Connection, BoxError> {
        match transport {
            Transport::Quic => quic::connect(&self.url, verifier.tls_config(b"h3")?).await,
            Transport::Tcp => {
                let stream =
                    tcp::secure(&self.url, self.proxy(), verifier.tls_config(b"h2")?).await?;
                tcp::start_http2(stream, &self.url).await
            }
        }
    }
}

impl FromStr for Preference {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "quic" => Ok(Self::Only(Transport::Quic)),
            "tcp" => Ok(Self::Only(Transport::Tcp)),
            _ => Err("choose auto, quic or tcp"),
        }
    }
}
