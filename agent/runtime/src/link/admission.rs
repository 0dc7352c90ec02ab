//! Opening a link: Challenge, Hello, Welcome.

use aws_lc_rs::signature::KeyPair;
use bytes::Bytes;
use drover_proto::{
    ErrorCode,
    limits::{ADMISSION_TIMEOUT, MAX_FRAME_BYTES},
    link_transcript, names,
    v1::{
        Challenge, Hello, Machine, NodeFrame, Problem, RelayFrame, Welcome,
        link_client::LinkClient, node_frame, relay_frame::Frame,
    },
};
use drover_transport::{ConnectError, Connection};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use super::{Link, backoff::Backoff, error::LinkError, tickets::Tickets};
use crate::{
    enrolment::Admitted,
    executor::Executor,
    inbox::{LinkEvent, Output},
};

/// A link that the relay has welcomed.
pub(super) struct OpenLink {
    pub connection: Connection,
    /// This authenticates the link's other streams.
    pub key: String,
    pub incoming: Streaming<RelayFrame>,
    pub outgoing: Outgoing,
    pub from_worker: mpsc::UnboundedReceiver<Output>,
    /// What the relay was last told of the machine.
    pub machine: Option<Machine>,
}

/// The queue of frames for the relay. It needs no bound: it holds one frame for each that was
/// received or each attempt, and a link that stops draining it is soon found dead.
#[derive(Clone)]
pub(super) struct Outgoing(mpsc::UnboundedSender<NodeFrame>);

impl Outgoing {
    pub(super) fn send(&self, frame: node_frame::Frame) {
        // This fails only once the stream has broken, which its reading side reports.
        let _ = self.0.send(NodeFrame { frame: Some(frame) });
    }
}

impl<E: Executor> Link<E> {
    pub(super) async fn open(&mut self, backoff: &Backoff) -> Result<OpenLink, LinkError> {
        let mut dialer = self.dialer(backoff.preference());
        if backoff.begins_at_another_relay()
            && let Some(other) = dialer.others.first_mut()
        {
            std::mem::swap(other, &mut dialer.url);
        }
        tracing::debug!(relay = %dialer.url, preference = ?dialer.preference, "dialling");
        let connection = dialer.connect().await.map_err(|error| match error {
            // Later, the same error is more likely a captive portal, which passes.
            ConnectError::WrongCa(_) | ConnectError::UnknownCa(_)
                if self.enrolment.admitted.is_none() =>
            {
                LinkError::Refused(error.into())
            }
            _ => LinkError::Lost(error.into()),
        })?;
        let admitted = tokio::time::timeout(ADMISSION_TIMEOUT, self.introduce(connection)).await;
        admitted.map_err(|_| LinkError::lost("the relay did not finish admitting this node"))?
    }

    pub(super) async fn introduce(
        &mut self,
        connection: Connection,
    ) -> Result<OpenLink, LinkError> {
        let ticket = match self.tickets(&connection) {
            Some(tickets) => tickets.fetch().await?,
            None => String::new(),
        };
        let (outgoing, mut incoming) = attach(&connection).await?;
        let challenge = receive_challenge(&mut incoming).await?;

        let (to_link, from_worker) = mpsc::unbounded_channel();
        let (reply, resume_state) = oneshot::channel();
        self.tell_worker(LinkEvent::Opening(to_link, reply)).await?;
        let Ok(resume_state) = resume_state.await else {
            return Err(LinkError::lost("the agent failed; its log says where"));
        };
        let machine = self.node.executor.machine();
        let mut hello = Hello {
            ticket,
            held: resume_state.held,
            relay_mark: resume_state.relay_mark,
            ..self.answer(&challenge)?
        };
        hello.facts.get_or_insert_default().machine = machine.clone();
        outgoing.send(node_frame::Frame::Hello(hello));

        let Some(RelayFrame {
            frame: Some(Frame::Welcome(welcome)),
            mark,
        }) = incoming.message().await?
        else {
            return Err(LinkError::lost(
                "the relay closed the link, or sent no welcome",
            ));
        };
        // A relay may give no mark. The node must then drop the one that it has, which no longer
        // says all it has heard.
        self.tell_worker(LinkEvent::RelayMark(mark)).await?;
        self.accept_welcome(challenge.relay_id, &welcome).await?;
        Ok(OpenLink {
            connection,
            key: welcome.link_key,
            incoming,
            outgoing,
            from_worker,
            machine,
        })
    }

    async fn accept_welcome(
        &mut self,
        relay_id: String,
        welcome: &Welcome,
    ) -> Result<(), LinkError> {
        let account = (!welcome.owner.is_empty()).then(|| welcome.owner.clone());
        self.state.send_modify(|state| state.account = account);
        self.enrolment.relay_id = Some(relay_id);
        if let Some(relay_info) = &welcome.relay_info {
            self.enrolment.follow(relay_info);
        }
        self.admit_as(Admitted {
            id: names::coerce(&welcome.node_id),
            name: names::coerce(&welcome.name),
        })
        .await
    }

    /// Signs the challenge, unless it is from another relay than the one that this node has pinned.
    fn answer(&self, challenge: &Challenge) -> Result<Hello, LinkError> {
        if let Some(pinned) = &self.enrolment.relay_id
            && *pinned != challenge.relay_id
        {
            let why = format!(
                "{} is not the relay that this node enrolled with; give that one's address with \
                 --relay, or enrol again with --new-identity",
                self.enrolment.relay
            );
            let problem = Problem::new(ErrorCode::WrongRelay, why);
            return Err(if self.enrolment.admitted.is_some() {
                LinkError::Lost(problem)
            } else {
                LinkError::Refused(problem)
            });
        }
        let host = self.enrolment.relay.host().to_owned();
        let signature = self.key.sign(&link_transcript(challenge, &host));
        Ok(Hello {
            public_key: self.public_key(),
            signature: Bytes::copy_from_slice(signature.as_ref()),
            host,
            status: Some(self.status()),
            ..self.node.hello.clone()
        })
    }

    fn public_key(&self) -> Bytes {
        Bytes::copy_from_slice(self.key.public_key().as_ref())
    }

    /// Only a signed-in node needs tickets.
    pub(super) fn tickets(&self, connection: &Connection) -> Option<Tickets> {
        self.enrolment.signed_in.then(|| Tickets {
            sign_ins: self.node.sign_ins.clone(),
            relay: self.enrolment.relay.clone(),
            public_key: self.public_key(),
            connection: connection.clone(),
        })
    }
}

async fn attach(connection: &Connection) -> Result<(Outgoing, Streaming<RelayFrame>), LinkError> {
    let (outgoing, frames) = mpsc::unbounded_channel();
    let mut client = LinkClient::new(connection.clone()).max_decoding_message_size(MAX_FRAME_BYTES);
    let incoming = client.attach(UnboundedReceiverStream::new(frames)).await?;
    Ok((Outgoing(outgoing), incoming.into_inner()))
}

async fn receive_challenge(incoming: &mut Streaming<RelayFrame>) -> Result<Challenge, LinkError> {
    match incoming.message().await?.and_then(|frame| frame.frame) {
        Some(Frame::Challenge(challenge)) => Ok(challenge),
        Some(_) => Err(LinkError::lost("the relay sent no challenge")),
        None => Err(LinkError::lost("the relay closed the link")),
    }
}
