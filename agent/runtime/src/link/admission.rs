//! Opening a link: Challenge, Hello, Welcome.

use aws_lc_rs::signature::KeyPair;
use bytes::Bytes;
use drover_client::Store;
use drover_proto::{
    ErrorCode,
    limits::{ADMISSION_TIMEOUT, MAX_FRAME_BYTES},
    link_transcript, names,
    v1::{
        Challenge, Hello, NodeFrame, Problem, RelayFrame, TicketRequest, link_client::LinkClient,
        node_frame, operator_client::OperatorClient, relay_frame::Frame,
    },
};
use drover_transport::{ConnectError, Connection, Preference, RelayUrl};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use super::{Break, Link};
use crate::{
    Executor,
    enrolment::Admitted,
    worker::{Input, Output, Recollection},
};

/// A link that the relay has welcomed.
pub(super) struct Open {
    pub connection: Connection,
    pub key: String,
    pub incoming: Streaming<RelayFrame>,
    /// Holds one frame for each that was received or each attempt, and a link that stops
    /// draining it is soon found dead.
    pub outgoing: mpsc::UnboundedSender<NodeFrame>,
    pub from_worker: mpsc::UnboundedReceiver<Output>,
}

impl<E: Executor> Link<E> {
    pub(super) async fn open(
        &mut self,
        preference: Preference,
        failures: u32,
    ) -> Result<Open, Break> {
        let mut dialer = self.dialer(preference);
        // A relay can answer and yet be cut off from the rest of its cluster.
        if let Some(other) = dialer.others.first_mut().filter(|_| failures % 2 == 1) {
            std::mem::swap(other, &mut dialer.url);
        }
        let connection = dialer.connect().await.map_err(|error| match error {
            // Later, the same error is more likely a captive portal, which passes.
            ConnectError::WrongCa(_) | ConnectError::UnknownCa(_)
                if self.enrolment.admitted.is_none() =>
            {
                Break::Refused(error.into())
            }
            _ => Break::Lost(error.into()),
        })?;
        let admitted = tokio::time::timeout(ADMISSION_TIMEOUT, self.introduce(connection)).await;
        admitted.map_err(|_| Break::lost("the relay did not finish admitting this node"))?
    }

    pub(super) async fn introduce(&mut self, connection: Connection) -> Result<Open, Break> {
        let ticket = match self.tickets(&connection) {
            Some(tickets) => tickets.fetch().await?,
            None => String::new(),
        };
        let (outgoing, frames) = mpsc::unbounded_channel();
        let mut client =
            LinkClient::new(connection.clone()).max_decoding_message_size(MAX_FRAME_BYTES);
        let mut incoming = client
            .attach(UnboundedReceiverStream::new(frames))
            .await?
            .into_inner();
        let Frame::Challenge(challenge) = next(&mut incoming).await? else {
            return Err(Break::lost("the relay sent no challenge"));
        };

        let (to_link, from_worker) = mpsc::unbounded_channel();
        let (reply, recollection) = oneshot::channel();
        self.tell_worker(Input::Link(to_link, reply)).await?;
        let Recollection { held, relay_mark } = recollection
            .await
            .map_err(|_| Break::lost("the agent failed; its log says where"))?;
        let hello = Hello {
            ticket,
            held,
            relay_mark,
            ..self.answer(&challenge)?
        };
        drop(outgoing.send(NodeFrame {
            frame: Some(node_frame::Frame::Hello(hello)),
        }));
        let Some(RelayFrame {
            frame: Some(Frame::Welcome(welcome)),
            mark,
        }) = incoming.message().await?
        else {
            return Err(Break::lost("the relay closed the link, or sent no welcome"));
        };
        // An older relay gives none. The node must then drop the one that it has, which no longer
        // says all it has heard.
        self.tell_worker(Input::RelayMark(mark)).await?;

        self.state.send_modify(|state| {
            state.account = Some(welcome.owner.clone()).filter(|name| !name.is_empty())
        });
        self.enrolment.relay_id = Some(challenge.relay_id);
        welcome
            .relay_info
            .inspect(|relay_info| self.enrolment.follow(relay_info));
        self.admit_as(Admitted {
            id: names::coerce(&welcome.node_id),
            name: names::coerce(&welcome.name),
        })
        .await?;
        Ok(Open {
            connection,
            key: welcome.link_key,
            incoming,
            outgoing,
            from_worker,
        })
    }

    fn answer(&self, challenge: &Challenge) -> Result<Hello, Break> {
        if self
            .enrolment
            .relay_id
            .as_ref()
            .is_some_and(|known| *known != challenge.relay_id)
        {
            let why = format!(
                "{} is not the relay that this node enrolled with; give that one's address with \
                 --relay, or enrol again with --new-identity",
                self.enrolment.relay
            );
            let problem = Problem::new(ErrorCode::WrongRelay, why);
            return Err(if self.enrolment.admitted.is_some() {
                Break::Lost(problem)
            } else {
                Break::Refused(problem)
            });
        }
        let host = self.enrolment.relay.host().to_owned();
        Ok(Hello {
            public_key: self.public_key(),
            signature: Bytes::copy_from_slice(
                self.key.sign(&link_transcript(challenge, &host)).as_ref(),
            ),
            host,
            status: Some(self.status()),
            ..self.hello.clone()
        })
    }

    fn public_key(&self) -> Bytes {
        Bytes::copy_from_slice(self.key.public_key().as_ref())
    }

    /// Only a signed-in node needs tickets.
    pub(super) fn tickets(&self, connection: &Connection) -> Option<Tickets> {
        self.enrolment.signed_in.then(|| Tickets {
            sign_ins: self.sign_ins.clone(),
            relay: self.enrolment.relay.clone(),
            public_key: self.public_key(),
            connection: connection.clone(),
        })
    }
}

async fn next(incoming: &mut Streaming<RelayFrame>) -> Result<Frame, Break> {
    incoming
        .message()
        .await?
        .and_then(|frame| frame.frame)
        .ok_or_else(|| Break::lost("the relay closed the link"))
}

/// Gets tickets with the sign-in that the node's home holds.
pub(super) struct Tickets {
    sign_ins: Store,
    relay: RelayUrl,
    public_key: Bytes,
    connection: Connection,
}

impl Tickets {
    pub(super) async fn fetch(&self) -> Result<String, Break> {
        self.fetch_with_sign_in()
            .await
            .map_err(|problem| match problem.code() {
                ErrorCode::NotSignedIn => {
                    let why = format!(
                        "the sign-in that this node links by has ended; start it with `--sign-in \
                         {}`",
                        self.relay
                    );
                    Break::Refused(Problem::new(ErrorCode::NotSignedIn, why))
                }
                _ => Break::Lost(problem),
            })
    }

    async fn fetch_with_sign_in(&self) -> Result<String, Problem> {
        let sign_in = self
            .sign_ins
            .get(&self.relay)?
            .ok_or_else(|| Problem::new(ErrorCode::NotSignedIn, "signed out"))?;
        let token = self
            .sign_ins
            .access_token(&sign_in, &self.connection)
            .await?;
        match self.request(&token).await {
            Err(problem) if problem.code() == ErrorCode::NotSignedIn => {
                self.request(
                    &self
                        .sign_ins
                        .replace_rejected(&self.relay, &token, &self.connection)
                        .await?,
                )
                .await
            }
            answer => answer,
        }
    }

    async fn request(&self, token: &str) -> Result<String, Problem> {
        let mut request = tonic::Request::new(TicketRequest {
            public_key: self.public_key.clone(),
        });
        drover_proto::header::set_bearer(&mut request, token);
        Ok(OperatorClient::new(self.connection.clone())
            .issue_ticket(request)
            .await?
            .into_inner()
            .ticket)
    }
}
