//! One connection from the LAN: who it is from, and whether it comes to pair, to unpair or to work.

use std::{io, sync::Arc, time::Duration};

use drover_proto::{
    ErrorCode,
    v1::{AccountPairing, Empty, Kind, LanReply, LanRequest, Problem, lan_request::Purpose},
};
use drover_transport::direct::{Channel, Identity};
use tokio::{net::TcpStream, sync::Semaphore, time::timeout};

use crate::{
    account_gate::{AccountGate, ticket_subject},
    executor::Executor,
    handle::NodeHandle,
    journal::Mode,
    lan_audit::{AuditAction, LanClient},
    link::{LanLink, LinkContext},
    pairings::Pairings,
};

/// Connections that have not yet shown a paired key. They are counted apart, so that they cannot
/// end anyone's work.
const MAX_UNAUTHENTICATED: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct LanAcceptor<E> {
    identity: Identity,
    pairings: Arc<Pairings>,
    unauthenticated: Semaphore,
    node: NodeHandle,
    links: LinkContext<E>,
    /// Only a device that links by a sign-in has one.
    account_gate: Option<Arc<AccountGate>>,
}

impl<E: Executor> LanAcceptor<E> {
    pub(super) fn new(
        identity: Identity,
        pairings: Arc<Pairings>,
        node: NodeHandle,
        links: LinkContext<E>,
    ) -> Self {
        let account = node.account().filter(|_| E::KIND == Kind::Device);
        let gate = account.map(|account| AccountGate::new(account, pairings.clone()));
        Self {
            account_gate: gate.map(Arc::new),
            identity,
            pairings,
            unauthenticated: Semaphore::new(MAX_UNAUTHENTICATED),
            node,
            links,
        }
    }

    pub(super) async fn serve(self: Arc<Self>, tcp: TcpStream) -> io::Result<()> {
        let permit = self
            .unauthenticated
            .try_acquire()
            .map_err(io::Error::other)?;
        // This is read first, because a connection proves no request that is made after it.
        let proves = self.node.worker.proofs.lan.borrow().wanted;
        let mut channel = self.identity.accept(tcp).await?;
        let request: LanRequest = timeout(REQUEST_TIMEOUT, channel.receive()).await??;
        let name = self.node.name();
        let address = channel.address.ip();
        let key = channel.peer.to_string();
        let client = self.pairings.find(&key, address);
        let is_approved = client.is_some() && self.pairings.account_grant(&key).is_none();
        let outcome = match (request.purpose(), client) {
            (Purpose::Pair, _) if is_approved && request.is_pinned => Ok(()),
            (Purpose::Pair, _) => self.pair(&mut channel, &request.name).await?,
            // Its token went at an earlier try, whose answer it did not get.
            (Purpose::PairByToken, _) if is_approved => Ok(()),
            (Purpose::PairByToken, _) => self.pair_by_token(&channel, &request).await,
            (Purpose::PairByAccount, known) => {
                self.pair_by_account(&channel, request, known.is_none())
                    .await
            }
            (_, None) => Err(Problem::new(
                ErrorCode::NeedsPairing,
                format!("this computer is not paired; run `drover pair {name}`"),
            )),
            (Purpose::Forget, Some(client)) => self.unpair(&client).await,
            (Purpose::Work, _) if self.node.worker.activity.borrow().mode == Mode::Stopped => {
                Err(Problem::new(
                    ErrorCode::Stopped,
                    "its owner has stopped it, until `resume` is run there",
                ))
            }
            (Purpose::Work, Some(client)) => {
                drop(permit);
                return self.work(channel, client, request, name, proves).await;
            }
        };
        let reply = LanReply {
            refusal: outcome.err(),
            ..Self::reply(name)
        };
        channel.send(&reply).await
    }

    fn reply(name: String) -> LanReply {
        LanReply {
            name,
            is_device: E::KIND == Kind::Device,
            ..LanReply::default()
        }
    }

    /// The owner is asked even about a key that is paired, since the code is also how the computer
    /// comes to know this node. The inner error is a refusal, which the computer is to be told.
    async fn pair(&self, channel: &mut Channel, name: &str) -> io::Result<Result<(), Problem>> {
        let client = client_on(channel, name);
        let decision = match self.pairings.ask(client, channel.code.clone()) {
            Ok(decision) => decision,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let asking = LanReply {
            asking: true,
            ..Self::reply(self.node.name())
        };
        channel.send(&asking).await?;
        tokio::select! {
            decided = decision.wait() => Ok(decided),
            _ = channel.receive::<Empty>() => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    async fn pair_by_token(&self, channel: &Channel, request: &LanRequest) -> Result<(), Problem> {
        let Some(lasts) = self.links.executor.end_token(&request.proof)? else {
            return Err(Problem::new(
                ErrorCode::NeedsPairing,
                format!(
                    "this computer's token has ended; run `drover pair {}`",
                    self.node.name()
                ),
            ));
        };
        let client = client_on(channel, &request.name);
        self.pairings.admit(&client, lasts)?;
        self.node.audit(AuditAction::Pair, client).await;
        Ok(())
    }

    async fn pair_by_account(
        &self,
        channel: &Channel,
        request: LanRequest,
        is_new: bool,
    ) -> Result<(), Problem> {
        let Some(gate) = &self.account_gate else {
            return Err(Problem::new(
                ErrorCode::PairFailed,
                "nobody is signed in there; leave out --account",
            ));
        };
        let client = client_on(channel, &request.name);
        let ticket = AccountPairing {
            ticket: request.proof,
            ..ticket_subject(channel.peer, &channel.code)
        };
        gate.admit(&client, ticket).await?;
        if is_new {
            self.node.audit(AuditAction::Pair, client).await;
        }
        Ok(())
    }

    async fn unpair(&self, client: &LanClient) -> Result<(), Problem> {
        let revoked = self.pairings.forget(&client.key)?;
        self.node.audit(AuditAction::Unpair, revoked).await;
        Ok(())
    }

    /// Serves the computer's relay. The link ends with the pairing. It also ends when the node is
    /// renamed, so that the computer learns the new name.
    async fn work(
        &self,
        mut channel: Channel,
        client: LanClient,
        request: LanRequest,
        name: String,
        proves: u64,
    ) -> io::Result<()> {
        channel.send(&Self::reply(name.clone())).await?;
        let client = Arc::new(client);
        let link = LanLink {
            seed: self.pairings.link_seed(&client, &request.pairing),
            connection: channel.into_connection().await?,
            client: client.clone(),
            node_name: name.clone(),
            join_secret: request.join_secret,
            proves,
            account_gate: self.account_gate.clone(),
        };
        tokio::select! {
            // No frame is read once the pairing has ended.
            biased;
            () = self.pairings.until_revoked(&client.key) => Ok(()),
            () = self.until_renamed(&name) => Ok(()),
            ended = link.serve(self.links.clone()) => ended,
        }
    }

    async fn until_renamed(&self, name: &str) {
        let mut link = self.node.link.clone();
        // The wait fails only when the node is ending, which ends the connection too.
        let _ = link
            .wait_for(|link| link.admitted.as_ref().is_some_and(|it| it.name != name))
            .await;
    }
}

fn client_on(channel: &Channel, name: &str) -> LanClient {
    LanClient {
        key: channel.peer.to_string(),
        name: drover_proto::names::coerce(name),
        address: channel.address.ip().to_string(),
    }
}
