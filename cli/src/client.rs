//! The operator's connection to the relay: dialled when needed, and signed with a fresh token.

use std::{env, fmt::Display, path::Path, sync::Arc};

use axum::{body, http};
use drover_client::{SignIn, Store};
use drover_mcp::Line;
use drover_proto::{
    ErrorCode, header,
    join::ApiToken,
    limits::MAX_REPLY_BYTES,
    v1::{ModelLimits, Problem, RelayInfo, operator_client::OperatorClient},
};
use drover_transport::{Connection, Dialer, Preference, RelayUrl, Transport, Trust};
use tokio::sync::{Mutex, watch};
use tonic::{
    Request, Response, Status,
    body::Body,
    service::{Interceptor, interceptor::InterceptedService},
};
use tower::{ServiceExt, service_fn};

use crate::show::note;

pub type Channel = InterceptedService<Connection, Bearer>;
pub type Rpc = OperatorClient<Channel>;

pub struct Bearer(String);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        header::set_bearer(&mut request, &self.0);
        Ok(request)
    }
}

enum Credential {
    SignIn(Store, SignIn),
    Token(String),
}

pub struct Client {
    credential: Credential,
    dialer: Dialer,
    /// Set if the relay is this home's own, for servers on the LAN.
    pub via: Option<&'static str>,
    /// Held while dialling, so that calls which find the connection dead share the next one.
    dialling: Mutex<()>,
    connection: watch::Sender<Option<Connection>>,
}

/// `DROVER_TRANSPORT` saves the wait for QUIC on a network that is known to block it.
pub fn preference() -> Result<Preference, Problem> {
    let chosen = env::var("DROVER_TRANSPORT").map_or(Ok(Preference::Auto), |text| text.parse());
    chosen.map_err(|why| Problem::invalid(format!("DROVER_TRANSPORT: {why}")))
}

impl Client {
    /// `DROVER_TOKEN` comes before the home's sign-in, even when it is empty: a script whose secret
    /// is missing must not run with the rights of whoever is signed in.
    pub fn new(home: &Path) -> Result<Self, Problem> {
        let Some(text) = env::var_os("DROVER_TOKEN") else {
            let client = Self::signed_in(home)?;
            crate::settings::refuse_other_relay(client.relay())?;
            return Ok(client);
        };
        let wrong = |variable: &str, why: &dyn Display| {
            Problem::new(ErrorCode::NotSignedIn, format!("{variable}: {why}"))
        };
        let token: ApiToken = text
            .to_string_lossy()
            .parse()
            .map_err(|why| wrong("DROVER_TOKEN", &why))?;
        let url = env::var("DROVER_RELAY").unwrap_or_else(|_| token.0.relay_url.clone());
        let url = url.parse().map_err(|why| wrong("DROVER_RELAY", &why))?;
        let dialer = Dialer::new(url, Trust::from_wire(&token.0.pins))
            .or_else(&RelayUrl::from_wire(&token.0.others));
        Self::with(Credential::Token(token.to_string()), dialer)
    }

    pub fn signed_in(home: &Path) -> Result<Self, Problem> {
        let store = Store::new(home);
        let sign_in = store.current()?;
        let dialer = sign_in.dialer();
        Self::with(Credential::SignIn(store, sign_in), dialer)
    }

    pub fn has_token() -> bool {
        env::var_os("DROVER_TOKEN").is_some()
    }

    /// QUIC, so that no proxy is asked for the way to loopback.
    pub fn over_lan(relay_home: &Path, url: &RelayUrl) -> Result<Self, Problem> {
        let store = Store::new(relay_home);
        let sign_in = store.get(url)?.ok_or_else(|| {
            Problem::new(
                ErrorCode::Unreachable,
                "the LAN's relay has stopped; try again",
            )
        })?;
        let dialer = sign_in
            .dialer()
            .preferring(Preference::Only(Transport::Quic));
        Ok(Self {
            dialer: dialer.clone(),
            via: Some("lan"),
            ..Self::with(Credential::SignIn(store, sign_in), dialer)?
        })
    }

    fn with(credential: Credential, dialer: Dialer) -> Result<Self, Problem> {
        let (dialling, connection) = Default::default();
        Ok(Self {
            credential,
            dialer: dialer.preferring(preference()?),
            via: None,
            dialling,
            connection,
        })
    }

    pub fn relay(&self) -> &RelayUrl {
        &self.dialer.url
    }

    /// A sign-in takes note of the relay's present roots and addresses. A token cannot.
    pub async fn follow(&self, relay_info: &RelayInfo) -> Result<(), Problem> {
        match &self.credential {
            Credential::SignIn(store, sign_in) => store.follow(&sign_in.url, relay_info).await,
            Credential::Token(_) => Ok(()),
        }
    }

    pub fn is_beside_relay(&self) -> bool {
        self.dialer.url.host() == "localhost"
            || self
                .dialer
                .url
                .host()
                .parse()
                .is_ok_and(|address: std::net::IpAddr| address.is_loopback())
    }

    pub async fn connection(&self) -> Result<Connection, Problem> {
        let _turn = self.dialling.lock().await;
        let last = self.connection.borrow().clone();
        let preference = match last {
            Some(connection) if !connection.is_closed() => return Ok(connection),
            // UDP that has failed once, perhaps after its handshake, does not get the head start
            // again.
            Some(dead)
                if dead.transport() == Transport::Quic
                    && self.dialer.preference == Preference::Auto =>
            {
                Preference::TcpFirst
            }
            _ => self.dialer.preference,
        };
        let connection = self
            .dialer
            .clone()
            .preferring(preference)
            .connect_when_there_is_room(note)
            .await?;
        self.connection.send_replace(Some(connection.clone()));
        Ok(connection)
    }

    /// Makes one call to the operators' own service.
    pub async fn call<T>(
        &self,
        rpc: impl AsyncFn(&mut Rpc) -> Result<Response<T>, Status>,
    ) -> Result<T, Problem> {
        self.ask(async |channel| {
            rpc(&mut Rpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES)).await
        })
        .await
    }

    /// Makes one call to any service. It is repeated only if the relay refused its token, and so
    /// did nothing.
    pub async fn ask<T>(
        &self,
        rpc: impl AsyncFn(Channel) -> Result<Response<T>, Status>,
    ) -> Result<T, Problem> {
        self.signed(|channel| async {
            rpc(channel)
                .await
                .map(Response::into_inner)
                .map_err(Problem::from)
        })
        .await
    }

    async fn signed<T, F: Future<Output = Result<T, Problem>>>(
        &self,
        work: impl Fn(Channel) -> F,
    ) -> Result<T, Problem> {
        let connection = self.connection().await?;
        let attempt =
            |token: &str| work(Channel::new(connection.clone(), Bearer(token.to_owned())));
        let (store, sign_in) = match &self.credential {
            Credential::SignIn(store, sign_in) => (store, sign_in),
            Credential::Token(token) => return attempt(token).await,
        };
        let token = store.access_token(sign_in, &connection).await?;
        match attempt(&token).await {
            Err(problem) if problem.code() == ErrorCode::NotSignedIn => {
                attempt(
                    &store
                        .replace_rejected(&self.dialer.url, &token, &connection)
                        .await?,
                )
                .await
            }
            answer => answer,
        }
    }

    /// For a model, whose every call the relay then holds to `model_limits`.
    pub fn line(self: &Arc<Self>, model_limits: &ModelLimits) -> Line {
        let client = self.clone();
        let model = model_limits.to_header();
        Line::new(service_fn(move |request| {
            client.clone().pass(request, model.clone())
        }))
    }

    async fn pass(
        self: Arc<Self>,
        request: http::Request<Body>,
        model: String,
    ) -> Result<http::Response<Body>, Status> {
        let (mut head, message) = request.into_parts();
        head.headers
            .insert(header::MODEL, model.parse().map_err(Problem::invalid)?);
        let message = body::to_bytes(body::Body::new(message), usize::MAX)
            .await
            .map_err(Problem::invalid)?;
        let send = |channel: Channel| {
            let request = http::Request::from_parts(
                head.clone(),
                Body::new(body::Body::from(message.clone())),
            );
            async move {
                let response = channel.oneshot(request).await.map_err(Status::from_error)?;
                let refusal = Status::from_header_map(response.headers())
                    .filter(|status| status.code() != tonic::Code::Ok);
                refusal.map_or(Ok(response.map(Body::new)), |status| {
                    Err(Problem::from(status))
                })
            }
        };
        Ok(self.signed(send).await?)
    }

    /// Ends every call that is under way. A later one dials again.
    pub async fn close(&self) {
        if let Some(connection) = self.connection.send_replace(None) {
            connection.close().await;
        }
    }
}
