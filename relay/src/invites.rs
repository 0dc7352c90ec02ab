//! Makes join tokens.

use drover_proto::{
    ids,
    limits::MAX_DURATION,
    names,
    time::{millis, rough},
    v1::{Invitation, InviteRequest, JoinToken, Problem},
};
use drover_transport::{RelayUrl, Trust};

use crate::{hub::Hub, registry::Invite};

/// Knows how nodes should find and recognise this relay.
#[derive(Clone)]
pub(crate) struct Inviter {
    pub hub: Hub,
    pub relay_id: String,
    pub url: RelayUrl,
    pub trust: Trust,
}

impl Inviter {
    /// Without `by` it is for a node that runs beside the relay.
    pub(crate) async fn invite(&self, by: Option<&str>, request: InviteRequest) -> Result<Invitation, Problem> {
        let longest = millis(MAX_DURATION);
        if request.uses == 0 || !(1..=longest).contains(&request.expires_in_ms) || request.ephemeral_ms > longest {
            return Err(Problem::invalid(format!(
                "an invite needs at least one use, and durations of at most {}",
                rough(MAX_DURATION)
            )));
        }
        let secret = ids::random::<20>();
        let expires_ms = self.hub.now_ms() + request.expires_in_ms;
        let invite = Invite {
            secret_hash: ids::sha256(&secret),
            created_by: by.unwrap_or("relay").to_owned(),
            beside_relay: by.is_none(),
            uses_left: request.uses,
            expires_ms,
            labels: names::check_labels(request.labels)?,
            ephemeral_ms: request.ephemeral_ms,
        };
        let stored = self.hub.change(|state| {
            state.invite(invite);
            Ok(())
        });
        stored.await?;
        let token = self.wrap(&secret);
        Ok(Invitation { token: token.to_string(), relay_url: token.relay_url, expires_unix_ms: expires_ms })
    }

    /// The secret, with what its holder needs to reach this relay.
    pub(crate) fn wrap(&self, secret: &[u8]) -> JoinToken {
        JoinToken {
            relay_url: self.url.to_string(),
            pins: self.trust.to_wire(),
            secret: secret.to_vec().into(),
            relay_id: self.relay_id.clone(),
        }
    }
}
