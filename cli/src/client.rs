//! The operator's connection to the relay: dialled when needed, and signed with a fresh token.

use std::{env, fmt::Display, fs::File, path::Path, sync::Arc};

use axum::{body, http};
use drover_client::{
    job::JobApi,
    sign_in::{SignIn, Store},
};
use drover_proto::{
    ErrorCode, header,
    join::ApiToken,
    limits::MAX_REPLY_BYTES,
    v1::{
        CancelRequest, Decision, JobEvent, ListNodesRequest, ModelLimits, NodeList, Problem,
        RelayInfo, SubmitRequest, WatchRequest, operator_client::OperatorClient,
    },
};
use drover_transport::{Connection, Dialer, Preference, RelayUrl, Transport, Trust};
use tokio::sync::{Mutex, watch};
use tonic::{
    Request, Response, Status, Streaming,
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
    /// This is `lan` if the relay is this home's own, for nodes on the LAN.
    pub via: Option<&'static str>,
    /// A lock that keeps that relay from exiting.
    _in_use: Option<File>,
    /// This is held while dialling, so that calls which find the connection dead share the next
    /// one.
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
            refuse_other_relay(client.relay())?;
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
            .with_fallbacks(&RelayUrl::from_wire(&token.0.others));
        Self::with_dialer(Credential::Token(token.to_string()), dialer)
    }

    pub fn signed_in(home: &Path) -> Result<Self, Problem> {
        let store = Store::new(home);
        let sign_in = store.current()?;
        let dialer = sign_in.dialer();
        Self::with_dialer(Credential::SignIn(store, sign_in), dialer)
    }

    pub fn has_token() -> bool {
        env::var_os("DROVER_TOKEN").is_some()
    }

    /// Connects to this home's own relay for the LAN. It uses QUIC, so that no proxy is asked for
    /// the way to loopback.
    pub fn over_lan(
        relay_home: &Path,
        url: &RelayUrl,
        in_use: Option<File>,
    ) -> Result<Self, Problem> {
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
            _in_use: in_use,
            ..Self::with_dialer(Credential::SignIn(store, sign_in), dialer)?
        })
    }

    fn with_dialer(credential: Credential, dialer: Dialer) -> Result<Self, Problem> {
        Ok(Self {
            credential,
            dialer: dialer.preferring(preference()?),
            via: None,
            _in_use: None,
            dialling: Mutex::default(),
            connection: watch::Sender::default(),
        })
    }

    pub fn relay(&self) -> &RelayUrl {
        &self.dialer.url
    }

    /// A sign-in takes note of the relay's present roots and addresses. A token cannot.
    pub async fn update_relay_info(&self, relay_info: &RelayInfo) -> Result<(), Problem> {
        match &self.credential {
            Credential::SignIn(store, sign_in) => store.follow(&sign_in.url, relay_info).await,
            Credential::Token(_) => Ok(()),
        }
    }

    /// Whether the relay is on this machine.
    pub fn is_beside_relay(&self) -> bool {
        let host = self.dialer.url.host();
        host == "localhost"
            || host
                .parse::<std::net::IpAddr>()
                .is_ok_and(|address| address.is_loopback())
    }

    pub async fn connection(&self) -> Result<Connection, Problem> {
        let _dialling = self.dialling.lock().await;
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
        self.call_service(async |channel| {
            rpc(&mut Rpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES)).await
        })
        .await
    }

    pub async fn list_nodes(&self, selector: &str) -> Result<NodeList, Problem> {
        let request = ListNodesRequest {
            selector: selector.to_owned(),
            allow_empty: false,
        };
        self.call(async |rpc| rpc.list_nodes(request.clone()).await)
            .await
    }

    /// Makes one call to any service. It is repeated only if the relay refused its token, and so
    /// did nothing.
    pub async fn call_service<T>(
        &self,
        rpc: impl AsyncFn(Channel) -> Result<Response<T>, Status>,
    ) -> Result<T, Problem> {
        self.with_credential(|channel| async {
            rpc(channel)
                .await
                .map(Response::into_inner)
                .map_err(Problem::from)
        })
        .await
    }

    async fn with_credential<T, F: Future<Output = Result<T, Problem>>>(
        &self,
        work: impl Fn(Channel) -> F,
    ) -> Result<T, Problem> {
        let connection = self.connection().await?;
        let attempt =
            |token: &str| work(Channel::new(connection.clone(), Bearer(token.to_owned())));
        match &self.credential {
            Credential::SignIn(store, sign_in) => {
                store.with_access_token(sign_in, &connection, attempt).await
            }
            Credential::Token(token) => attempt(token).await,
        }
    }

    /// Makes a channel for a model, whose every call the relay then holds to `model_limits`.
    pub fn model_channel(self: &Arc<Self>, model_limits: &ModelLimits) -> drover_mcp::Channel {
        let client = self.clone();
        let model = model_limits.to_header();
        drover_mcp::Channel::new(service_fn(move |request| {
            client.clone().forward_for_model(request, model.clone())
        }))
    }

    async fn forward_for_model(
        self: Arc<Self>,
        request: http::Request<Body>,
        model: String,
    ) -> Result<http::Response<Body>, Status> {
        let (mut head, message) = request.into_parts();
        head.headers
            .insert(header::MODEL, model.parse().map_err(Problem::invalid)?);
        // The request is read whole, since it may have to be sent twice.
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
                // A refusal becomes an error here, so that a rejected token is renewed.
                match Status::from_header_map(response.headers()) {
                    Some(status) if status.code() != tonic::Code::Ok => Err(Problem::from(status)),
                    _ => Ok(response.map(Body::new)),
                }
            }
        };
        Ok(self.with_credential(send).await?)
    }

    /// Ends every call that is under way. A later one dials again.
    pub async fn close(&self) {
        if let Some(connection) = self.connection.send_replace(None) {
            connection.close().await;
        }
    }
}

impl JobApi for &Client {
    type Events = Streaming<JobEvent>;

    async fn submit(&self, request: SubmitRequest) -> Result<Self::Events, Problem> {
        self.call(async |rpc| rpc.submit(request.clone()).await)
            .await
    }

    async fn watch(&self, request: WatchRequest) -> Result<Self::Events, Problem> {
        self.call(async |rpc| rpc.watch(request.clone()).await)
            .await
    }

    async fn cancel(&self, request: CancelRequest) -> Result<(), Problem> {
        self.call(async |rpc| rpc.cancel(request.clone()).await)
            .await?;
        Ok(())
    }

    async fn decide(&self, decision: Decision) -> Result<(), Problem> {
        self.call(async |rpc| rpc.decide(decision.clone()).await)
            .await?;
        Ok(())
    }
}

/// A sign-in keeps to its own relay, so a command must not seem to have gone to the one in
/// `DROVER_RELAY`.
fn refuse_other_relay(signed_in: &RelayUrl) -> Result<(), Problem> {
    let named = env::var("DROVER_RELAY").unwrap_or_default();
    let named = named.trim();
    if named.is_empty() || named.parse::<RelayUrl>().is_ok_and(|url| url == *signed_in) {
        return Ok(());
    }
    Err(Problem::invalid(format!(
        "DROVER_RELAY counts only with DROVER_TOKEN, and this home is signed in to {signed_in}; \
         unset it, or choose a relay with --context"
    )))
}

/// A token leads to its own relay, so a command must not seem to have gone to the context's.
pub fn refuse_context_with_token(context: Option<&str>) -> Result<(), Problem> {
    if !Client::has_token() || context.is_none_or(str::is_empty) {
        return Ok(());
    }
    Err(Problem::invalid(
        "DROVER_TOKEN names its own relay; unset it, or leave out --context and DROVER_CONTEXT",
    ))
}
