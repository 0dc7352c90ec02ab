//! Makes join tokens.

use std::sync::Arc;

use drover_core::{Operator, commands::AddInvite, fleet::Invite};
use drover_proto::{
    ids,
    limits::MAX_DURATION,
    names,
    time::{millis, rough},
    v1::{InviteRequest, JoinToken, Problem},
};
use drover_store::SharedState;
use drover_tls::RelayTls;
use drover_transport::RelayUrl;

#[derive(Clone)]
pub struct Inviter {
    pub state: SharedState,
    pub tls: Arc<RelayTls>,
}

impl Inviter {
    /// Returns its secret too. Without `by` it is for a node that runs beside the relay.
    pub async fn invite(
        &self,
        by: Option<&Operator>,
        request: InviteRequest,
    ) -> Result<([u8; 20], Invite), Problem> {
        let longest = millis(MAX_DURATION);
        if request.uses == 0
            || !(1..=longest).contains(&request.expires_in_ms)
            || request.ephemeral_ms > longest
        {
            return Err(Problem::invalid(format!(
                "an invite needs at least one use, and durations of at most {}",
                rough(MAX_DURATION)
            )));
        }
        let secret = ids::random();
        let created_ms = self.state.now_ms();
        let invite = Invite {
            secret_hash: ids::sha256(&secret),
            created_by: by.map_or("relay", Operator::name).to_owned(),
            maker: by.map(|operator| operator.principal().clone()),
            created_ms,
            beside_relay: by.is_none(),
            uses_left: request.uses,
            expires_ms: created_ms + request.expires_in_ms,
            revoked: false,
            labels: names::check_labels(request.labels)?,
            ephemeral_ms: request.ephemeral_ms,
        };
        let stored = self.state.commit(AddInvite { invite }).await?;
        Ok((secret, stored))
    }

    /// The secret, with what its holder needs to reach the relay at `url`, and the others.
    pub fn wrap(&self, secret: &[u8], url: &RelayUrl) -> JoinToken {
        let relay_url = url.to_string();
        let relays = self.tls.relay_info.borrow().relays.clone();
        JoinToken {
            others: relays
                .into_iter()
                .filter(|other| *other != relay_url)
                .collect(),
            relay_url,
            pins: self.tls.trust().to_wire(),
            secret: secret.to_vec().into(),
            relay_id: self.tls.relay_id.clone(),
        }
    }
}
