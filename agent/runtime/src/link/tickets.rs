//! The short-lived tickets by which a signed-in node shows whose it is.

use bytes::Bytes;
use drover_client::sign_in::Store;
use drover_proto::{
    ErrorCode, header,
    v1::{Problem, TicketRequest, operator_client::OperatorClient},
};
use drover_transport::{Connection, RelayUrl};

use super::error::LinkError;

/// Gets tickets with the sign-in that the node's home holds.
pub(super) struct Tickets {
    pub sign_ins: Store,
    pub relay: RelayUrl,
    pub public_key: Bytes,
    pub connection: Connection,
}

impl Tickets {
    pub(super) async fn fetch(&self) -> Result<String, LinkError> {
        match self.fetch_with_sign_in().await {
            Ok(ticket) => Ok(ticket),
            Err(problem) if problem.code() == ErrorCode::NotSignedIn => {
                let why = format!(
                    "the sign-in that this node links by has ended; start it with `--sign-in {}`",
                    self.relay
                );
                Err(LinkError::Refused(Problem::new(
                    ErrorCode::NotSignedIn,
                    why,
                )))
            }
            Err(problem) => Err(LinkError::Lost(problem)),
        }
    }

    async fn fetch_with_sign_in(&self) -> Result<String, Problem> {
        let Some(sign_in) = self.sign_ins.get(&self.relay)? else {
            return Err(Problem::new(ErrorCode::NotSignedIn, "signed out"));
        };
        let token = self
            .sign_ins
            .access_token(&sign_in, &self.connection)
            .await?;
        match self.request(&token).await {
            Err(problem) if problem.code() == ErrorCode::NotSignedIn => {
                let fresh = self
                    .sign_ins
                    .replace_rejected(&self.relay, &token, &self.connection)
                    .await?;
                self.request(&fresh).await
            }
            answer => answer,
        }
    }

    async fn request(&self, token: &str) -> Result<String, Problem> {
        let mut request = tonic::Request::new(TicketRequest {
            public_key: self.public_key.clone(),
        });
        header::set_bearer(&mut request, token);
        let mut client = OperatorClient::new(self.connection.clone());
        Ok(client.issue_ticket(request).await?.into_inner().ticket)
    }
}
