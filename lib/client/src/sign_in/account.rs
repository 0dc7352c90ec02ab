//! What a relay does for a person's own machines: bookmarks, and pairing on the LAN.

use std::time::Duration;

use drover_proto::{
    ErrorCode, header,
    v1::{AccountPairing, Bookmarks, Empty, PairingVerdict, Problem, people_client::PeopleClient},
};
use drover_transport::{Connection, Preference, RelayUrl};
use tokio::{sync::Mutex, time::timeout};
use tonic::{Request, Response, Status};

use super::{SignIn, Store, store::not_signed_in};

/// Leaves the relay time to ask its provider.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

/// Whoever a home is signed in as at one relay. It dials when it is first used.
pub struct Account {
    store: Store,
    pub relay: RelayUrl,
    preference: Preference,
    connection: Mutex<Option<Connection>>,
}

impl Account {
    pub fn new(store: Store, relay: RelayUrl, preference: Preference) -> Self {
        Self {
            store,
            relay,
            preference,
            connection: Mutex::default(),
        }
    }

    pub fn is_signed_in(&self) -> bool {
        self.store
            .get(&self.relay)
            .is_ok_and(|sign_in| sign_in.is_some())
    }

    pub async fn bookmarks(&self) -> Result<Bookmarks, Problem> {
        self.call(Empty {}, |mut people, request| async move {
            people.read_bookmarks(request).await
        })
        .await
    }

    /// Returns false if they have changed since that version was read.
    pub async fn replace_bookmarks(&self, bookmarks: Bookmarks) -> Result<bool, Problem> {
        match self
            .call(bookmarks, |mut people, request| async move {
                people.write_bookmarks(request).await
            })
            .await
        {
            Err(problem) if problem.code() == ErrorCode::Stale => Ok(false),
            written => written.map(|_| true),
        }
    }

    pub async fn pairing_ticket(&self, pairing: AccountPairing) -> Result<String, Problem> {
        let issuing = self.call(pairing, |mut people, request| async move {
            people.issue_pairing_ticket(request).await
        });
        Ok(issuing.await?.ticket)
    }

    pub async fn check_pairing(&self, pairing: AccountPairing) -> Result<PairingVerdict, Problem> {
        self.call(pairing, |mut people, request| async move {
            people.check_pairing_ticket(request).await
        })
        .await
    }

    async fn call<M: Clone, T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        message: M,
        rpc: impl Fn(PeopleClient<Connection>, Request<M>) -> F,
    ) -> Result<T, Problem> {
        let sign_in = self
            .store
            .get(&self.relay)?
            .ok_or_else(|| not_signed_in(Some(&self.relay)))?;
        let connection = self.connection(&sign_in).await?;
        let attempt = |token: &str| {
            let mut request = Request::new(message.clone());
            header::set_bearer(&mut request, token);
            with_timeout(rpc(PeopleClient::new(connection.clone()), request))
        };
        self.store
            .with_access_token(&sign_in, &connection, attempt)
            .await
    }

    async fn connection(&self, sign_in: &SignIn) -> Result<Connection, Problem> {
        let mut last = self.connection.lock().await;
        if let Some(open) = last.as_ref().filter(|last| !last.is_closed()) {
            return Ok(open.clone());
        }
        let dialer = sign_in.dialer().preferring(self.preference);
        Ok(last.insert(dialer.connect().await?).clone())
    }
}

async fn with_timeout<T>(
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Problem> {
    match timeout(CALL_TIMEOUT, call).await {
        Ok(response) => Ok(response?.into_inner()),
        Err(_) => Err(Problem::new(
            ErrorCode::Unreachable,
            "the relay did not answer in time; try again",
        )),
    }
}
