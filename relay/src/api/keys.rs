//! How the relay is to be reached and known.

use drover_proto::{
    ErrorCode,
    v1::{Problem, RelayInfo, rotate_request::Key},
};
use drover_transport::RelayUrl;

use super::Api;
use crate::{face::Keys, front::Entrance};

impl Api {
    /// The public address of the relay that the caller came to.
    pub(super) fn entrance<T>(&self, request: &tonic::Request<T>) -> RelayUrl {
        request
            .extensions()
            .get()
            .map_or(&self.inviter.face.url, |Entrance { url, .. }| url)
            .clone()
    }

    /// That relay's console, for its own machine and for any other.
    pub(super) fn consoles<T>(&self, request: &tonic::Request<T>) -> [url::Url; 2] {
        let own = || [self.console.local.clone(), self.console.public.clone()];
        request
            .extensions()
            .get()
            .map_or_else(own, |Entrance { consoles, .. }| consoles.clone())
    }

    pub(super) async fn rotate_key(&self, actor: &str, key: Key) -> Result<RelayInfo, Problem> {
        let face = &self.inviter.face;
        let (what, rotated) = match key {
            Key::Unspecified => return Err(Problem::invalid("name the key to rotate")),
            Key::Ca => (
                "a new CA",
                face.rotate(&self.store, |keys| keys.add_ca(&face.relay_id))
                    .await,
            ),
            Key::RetireCas => (
                "retired the old CAs",
                face.rotate(&self.store, Keys::retire_cas).await,
            ),
            Key::Releases => (
                "a new key for releases",
                face.rotate(&self.store, Keys::renew_release_key).await,
            ),
            Key::Tokens => {
                self.authority.rotate_keys().await?;
                ("a new key for tokens", Ok(()))
            }
        };
        rotated.map_err(|error| {
            Problem::new(
                if error.is::<drover_database::Error>() {
                    ErrorCode::Unreachable
                } else {
                    ErrorCode::Invalid
                },
                error,
            )
        })?;
        let audited = self.hub.change(|state| {
            state.audit(actor, "rotate", "relay", what.to_owned());
            Ok(())
        });
        audited.await.map(|()| face.relay_info.borrow().clone())
    }
}
