//! Dialling a relay: QUIC and TCP race, and the first that works is kept.

mod connection;
mod forward;
mod quic;
pub(crate) mod tcp;

use std::{pin::pin, str::FromStr, sync::Arc, time::Duration};

pub use connection::Connection;
use drover_proto::{ErrorCode, v1::Problem};
pub use forward::{Forwarder, Passage};
use futures_util::{
    StreamExt,
    future::{Either, select},
    stream::FuturesUnordered,
};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    BoxError, Fingerprint, NoRoom, RelayUrl, Transport, Trust,
    trust::Verifier,
    tuning::{HANDSHAKE_TIMEOUT, PROVIDER},
};

/// How long the preferred transport runs alone.
const HEAD_START: Duration = Duration::from_millis(250);
/// UDP fails by silence. Once TCP has been turned away, the relay is most likely down,
/// and QUIC gets only this much longer.
const LAST_CHANCE: Duration = Duration::from_secs(2);
/// How long each relay of a cluster is tried before the next is too.
const NEXT_RELAY: Duration = Duration::from_millis(600);
/// How long a person's command waits for a relay that has no room, and how often it asks.
const ROOM_PATIENCE: Duration = Duration::from_secs(120);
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

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("the relay's certificate comes from a CA that this machine does not know ({0})")]
    UnknownCa(Fingerprint),
    #[error(
        "the relay's certificate does not come from the pinned CA (it shows {0}); either this is \
         another relay or someone is in between, so check the address and the fingerprint with \
         the relay's admin"
    )]
    WrongCa(Fingerprint),
    #[error("the relay's certificate was refused: {0}")]
    Certificate(String),
    #[error(
        "cannot reach the relay at {url} ({causes}); check that it is running and that this \
         machine can reach that address"
    )]
    Unreachable { url: RelayUrl, causes: String },
    #[error("the relay at {url} has no room for another connection: {reason}")]
    Full { url: RelayUrl, reason: NoRoom },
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

    /// Clients begin at different ones, so that those of a relay that has gone spread over the
    /// rest.
    pub fn or_else(self, relays: &[RelayUrl]) -> Self {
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

    /// The same without its password.
    pub fn proxy_address(&self) -> Option<String> {
        self.proxy().map(|proxy| proxy.uri().to_string())
    }

    /// Whether a connection over TCP would be second best.
    pub fn prefers_quic(&self) -> bool {
        self.preference == Preference::Auto && self.proxy().is_none()
    }

    /// As [`Self::connect`], but waits while the relay has no room. `tell` is called once, with
    /// what it waits for.
    pub async fn connect_when_there_is_room(
        &self,
        tell: impl Fn(&str),
    ) -> Result<Connection, ConnectError> {
        let deadline = Instant::now() + ROOM_PATIENCE;
        let mut has_told = false;
        loop {
            match self.connect().await {
                Err(full @ ConnectError::Full { .. }) if Instant::now() < deadline => {
                    if !has_told {
                        tell(&format!(
                            "Waiting up to {} s, because {full}.",
                            ROOM_PATIENCE.as_secs()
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
        let try_in_turn = |(turn, url): (u32, RelayUrl)| async move {
            sleep(NEXT_RELAY * turn).await;
            Self::new(url, self.trust.clone())
                .preferring(self.preference)
                .connect_directly()
                .await
        };
        let urls = [vec![self.url.clone()], self.others.clone()].concat();
        let (mut tries, mut first) = (
            (0..)
                .zip(urls)
                .map(try_in_turn)
                .collect::<FuturesUnordered<_>>(),
            None,
        );
        while let Some(tried) = tries.next().await {
            match tried {
                Ok(connection) => return Ok(connection),
                Err(full @ ConnectError::Full { .. }) => first = Some(full),
                Err(error) => first = first.or(Some(error)),
            }
        }
        Err(first.expect("at least one was tried"))
    }

    async fn connect_directly(&self) -> Result<Connection, ConnectError> {
        let verifier = Verifier::new(self.trust.clone());
        let result = match self.preference {
            Preference::Only(transport) => self.dial(transport, &verifier).await,
            _ if self.prefers_quic() => self.race(Transport::Quic, Transport::Tcp, &verifier).await,
            _ => self.race(Transport::Tcp, Transport::Quic, &verifier).await,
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

    async fn race(
        &self,
        first: Transport,
        second: Transport,
        verifier: &Arc<Verifier>,
    ) -> Result<Connection, String> {
        // A process's first random bytes are slow to come, and on a busy machine would use up the
        // head start.
        let _ = PROVIDER.secure_random.fill(&mut [0]);
        let mut leader = pin!(self.dial(first, verifier));
        let follower = pin!(self.dial(second, verifier));
        let (cause, rest, remaining) = match select(leader.as_mut(), pin!(sleep(HEAD_START))).await
        {
            Either::Left((Ok(connection), _)) => return Ok(connection),
            Either::Left((Err(cause), _)) => (cause, follower, second),
            Either::Right(_) => match select(leader, follower).await {
                Either::Left((Ok(connection), _)) | Either::Right((Ok(connection), _)) => {
                    return Ok(connection);
                }
                Either::Left((Err(cause), follower)) => (cause, follower, second),
                Either::Right((Err(cause), leader)) => (cause, leader, first),
            },
        };
        let patience = if remaining == Transport::Quic {
            LAST_CHANCE
        } else {
            HANDSHAKE_TIMEOUT
        };
        let outcome = timeout(patience, rest)
            .await
            .unwrap_or_else(|_| Err(no_answer(remaining)));
        outcome.map_err(|last| format!("{cause}; {last}"))
    }

    async fn dial(
        &self,
        transport: Transport,
        verifier: &Arc<Verifier>,
    ) -> Result<Connection, String> {
        let dialling = async {
            match transport {
                Transport::Quic => quic::connect(&self.url, tls_config(verifier, b"h3")?).await,
                Transport::Tcp => {
                    tcp::over(
                        tcp::secure(&self.url, self.proxy(), tls_config(verifier, b"h2")?).await?,
                        &self.url,
                    )
                    .await
                }
            }
        };
        let connected = timeout(HANDSHAKE_TIMEOUT, Box::pin(dialling))
            .await
            .map_err(|_| no_answer(transport))?;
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
}

fn tls_config(
    verifier: &Arc<Verifier>,
    protocol: &[u8],
) -> Result<rustls::ClientConfig, rustls::Error> {
    let mut tls = rustls::ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(verifier.clone())
        .with_no_client_auth();
    tls.resumption = rustls::client::Resumption::disabled();
    tls.alpn_protocols = [protocol.to_vec()]
        .into_iter()
        .chain(verifier.trust.pins.iter().map(Fingerprint::hint))
        .collect();
    Ok(tls)
}

fn no_answer(transport: Transport) -> String {
    format!("{}: no answer", transport.name())
}

fn with_causes(error: &BoxError) -> String {
    let chain = std::iter::successors(Some(&**error as &dyn std::error::Error), |error| {
        error.source()
    });
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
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

impl From<ConnectError> for Problem {
    fn from(error: ConnectError) -> Self {
        let code = match error {
            ConnectError::Unreachable { .. } | ConnectError::Full { .. } => ErrorCode::Unreachable,
            ConnectError::UnknownCa(_)
            | ConnectError::WrongCa(_)
            | ConnectError::Certificate(_) => ErrorCode::UntrustedRelay,
        };
        Self::new(code, error)
    }
}
