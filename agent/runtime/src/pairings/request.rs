//! One computer that asks to be let in, and its wait for the owner's answer.

use std::time::Duration;

use drover_proto::{
    ErrorCode,
    v1::{Kind, Problem},
};
use serde_json::Value;
use tokio::{
    sync::{oneshot, watch},
    time::timeout,
};

use crate::lan_audit::LanClient;

/// A request to pair that has had no answer for this long is turned down.
pub const PAIRING_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct Request {
    pub(super) client: LanClient,
    pub(super) code: String,
    /// This is dropped if a later request takes its place.
    pub(super) approved: oneshot::Sender<bool>,
}

/// The owner's answer to one request. Dropping it withdraws the request.
pub(crate) struct Decision {
    pub(super) approved: oneshot::Receiver<bool>,
    pub(super) kind: Kind,
    pub(super) changes: watch::Sender<()>,
}

impl Decision {
    pub(crate) async fn wait(mut self) -> Result<(), Problem> {
        let (device_code, why) = match timeout(PAIRING_TIMEOUT, &mut self.approved).await {
            Ok(Ok(true)) => return Ok(()),
            Ok(Ok(false)) => (ErrorCode::PairDenied, "its owner has said no"),
            Ok(Err(_)) => (
                ErrorCode::PairExpired,
                "a later request from this address has taken its place",
            ),
            Err(_) => (ErrorCode::PairExpired, "its owner did not answer in time"),
        };
        // A device gives the same codes as Kelpie's apps do.
        let code = match self.kind {
            Kind::Device => device_code,
            _ => ErrorCode::NotAllowed,
        };
        Err(Problem::new(code, why))
    }
}

impl Drop for Decision {
    fn drop(&mut self) {
        self.approved.close();
        self.changes.send_replace(());
    }
}

impl Request {
    pub(super) fn has_code(&self, code: &str) -> bool {
        digits(&self.code) == digits(code)
    }

    pub(super) fn describe(&self, kind: Kind) -> Value {
        let mut fields = self.client.describe();
        if kind == Kind::Device {
            fields["code"] = self.code.as_str().into();
        }
        fields
    }
}

/// A code without its case and its dashes, which people type as they please.
fn digits(code: &str) -> String {
    code.to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "")
}
