//! The operator's connection to the relay: dialled when needed, and signed with a fresh token.

use std::{cell::RefCell, path::Path};

use drover_proto::{
    code,
    limits::MAX_REPLY_BYTES,
    v1::{Problem, operator_client::OperatorClient},
};
use drover_sign_in::{SignIn, Store};
use drover_transport::{Connection, Dialer, Preference, RelayUrl, Transport};
use tokio::sync::Mutex;
use tonic::{
    Request, Response, Status,
    service::{Interceptor, interceptor::InterceptedService},
};

pub type Channel = InterceptedService<Connection, Bearer>;
pub type Rpc = OperatorClient<Channel>;

pub struct Bearer(String);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        drover_proto::header::set_bearer(&mut request, &self.0);
        Ok(request)
    }
}

pub struct Client {
    store: Store,
    sign_in: SignIn,
    preference: Preference,
    /// Held while dialling, so that calls which find the connection dead share the next one.
    dialling: Mutex<()>,
    connection: RefCell<Option<Connection>>,
}

/// `DROVER_TRANSPORT` saves the wait for QUIC on a network that is known to block it.
pub fn preference() -> Result<Preference, Problem> {
    let chosen = std::env::var("DROVER_TRANSPORT").map_or(Ok(Preference::Auto), |text| text.parse());
    chosen.map_err(|why| Problem::invalid(format!("DROVER_TRANSPORT: {why}")))
}

impl Client {
    pub fn new(home: &Path) -> Result<Self, Problem> {
        let store = Store::new(home);
        Ok(Self {
            sign_in: store.current()?,
            store,
            preference: preference()?,
            dialling: Mutex::default(),
            connection: RefCell::default(),
        })
    }

    pub fn relay(&self) -> &RelayUrl {
        &self.sign_in.url
    }

    pub async fn connection(&self) -> Result<Connection, Problem> {
        let _turn = self.dialling.lock().await;
        let last = self.connection.borrow().clone();
        let preference = match last {
            Some(connection) if !connection.is_closed() => return Ok(connection),
            // UDP that has failed once, perhaps after its handshake, does not get the head start again.
            Some(dead) if dead.transport() == Transport::Quic && self.preference == Preference::Auto => {
                Preference::TcpFirst
            }
            _ => self.preference,
        };
        let dialer = Dialer { url: self.sign_in.url.clone(), trust: self.sign_in.trust.clone(), preference };
        let connection = dialer.connect().await?;
        Ok(self.connection.borrow_mut().insert(connection).clone())
    }

    /// Makes one call to the operators' own service.
    pub async fn call<T>(&self, rpc: impl AsyncFn(&mut Rpc) -> Result<Response<T>, Status>) -> Result<T, Problem> {
        self.ask(async |channel| rpc(&mut Rpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES)).await).await
    }

    /// Makes one call to any service. It is repeated only if the relay refused its token, and so did nothing.
    pub async fn ask<T>(&self, rpc: impl AsyncFn(Channel) -> Result<Response<T>, Status>) -> Result<T, Problem> {
        let connection = self.connection().await?;
        let attempt = async |token: &str| {
            let channel = Channel::new(connection.clone(), Bearer(token.to_owned()));
            rpc(channel).await.map(Response::into_inner).map_err(Problem::from)
        };
        let token = self.store.access_token(&self.sign_in, &connection).await?;
        match attempt(&token).await {
            Err(problem) if problem.code == code::NOT_SIGNED_IN => {
                attempt(&self.store.replace_rejected(&self.sign_in.url, &token, &connection).await?).await
            }
            answer => answer,
        }
    }

    /// Ends every call that is under way. A later one dials again.
    pub async fn close(&self) {
        if let Some(connection) = self.connection.take() {
            connection.close().await;
        }
    }
}
