//! How the relay is to be reached and known.

use drover_core::commands::Audit;
use drover_proto::{
    ErrorCode,
    v1::{Problem, RelayInfo, rotate_request::Key},
};
use drover_tls::Keys;
use drover_transport::RelayUrl;

use crate::{
    entry::{ConsoleUrls, EntryRelay},
    services::Api,
};

impl Api {
    /// The public address of the relay that the caller came to.
    pub(crate) fn entry_url<T>(&self, request: &tonic::Request<T>) -> RelayUrl {
        match request.extensions().get::<EntryRelay>() {
            Some(entry) => entry.url.clone(),
            None => self.inviter.tls.url.clone(),
        }
    }

    /// The console of the relay that the caller came to.
    pub(crate) fn entry_consoles<T>(&self, request: &tonic::Request<T>) -> ConsoleUrls {
        match request.extensions().get::<EntryRelay>() {
            Some(entry) => entry.consoles.clone(),
            None => self.consoles.clone(),
        }
    }

    pub(crate) async fn rotate_key(&self, actor: &str, key: Key) -> Result<RelayInfo, Problem> {
        let tls = &self.inviter.tls;
        let (what, rotated) = match key {
            Key::Unspecified => return Err(Problem::invalid("name the key to rotate")),
            Key::Ca => (
                "a new CA",
                tls.rotate(&self.store, |keys| keys.add_ca(&tls.relay_id))
                    .await,
            ),
            Key::RetireCas => (
                "retired the old CAs",
                tls.rotate(&self.store, Keys::retire_cas).await,
            ),
            Key::Releases => (
                "a new key for releases",
                tls.rotate(&self.store, Keys::renew_release_key).await,
            ),
            Key::Tokens => {
                self.authority.rotate_keys().await?;
                ("a new key for tokens", Ok(()))
            }
        };
        if let Err(error) = rotated {
            let code = if error.is::<drover_database::Error>() {
                ErrorCode::Unreachable
            } else {
                ErrorCode::Invalid
            };
            return Err(Problem::new(code, error));
        }
        self.state
            .commit_always(Audit {
                actor,
                action: "rotate",
                subject: "relay",
                detail: what.to_owned(),
            })
            .await?;
        Ok(tls.relay_info.borrow().clone())
    }
}
