//! The tickets by which a device lets this computer in for being signed in as the same person.

use std::{
    convert::Infallible,
    io,
    path::Path,
    time::{Duration, SystemTime},
};

use drover_client::sign_in::{Account, Store};
use drover_proto::v1::{LanRequest, Problem, lan_request::Purpose};
use drover_runtime::lan::ticket_subject;
use drover_transport::{
    Preference, RelayUrl,
    direct::{Channel, Identity},
};
use tokio::time::{Instant, sleep};

use super::dialling::{exchange, request_to_pair};

/// A ticket lasts four times as long, so one renewal that fails does no harm.
const RENEWAL: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

pub fn account_at(home: &Path, relay: &RelayUrl) -> Account {
    Account::new(Store::new(home), relay.clone(), Preference::Auto)
}

fn written_at(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|file| file.modified()).ok()
}

/// Gets a ticket that is good on this connection alone.
pub async fn request(
    account: &Account,
    identity: &Identity,
    channel: &Channel,
) -> Result<LanRequest, Problem> {
    let subject = ticket_subject(identity.fingerprint(), &channel.code);
    let ticket = account.pairing_ticket(subject).await?;
    Ok(request_to_pair(Purpose::PairByAccount, ticket))
}

/// Shows a new ticket to the device at the other end, which then closes the connection.
pub async fn show(
    account: &Account,
    identity: &Identity,
    mut channel: Channel,
) -> anyhow::Result<()> {
    let request = request(account, identity, &channel).await?;
    exchange(&mut channel, &request).await.map(drop)
}

/// Waits until the next ticket is due, or until the file has been written.
pub async fn until_due_or_written(file: &Path) {
    let before = written_at(file);
    let due = Instant::now() + RENEWAL;
    while written_at(file) == before && Instant::now() < due {
        sleep(POLL).await;
    }
}

/// A new sign-in gets a ticket at once. Without one the device ends the link, and the next try to
/// link says why.
pub async fn keep_renewing(
    home: &Path,
    account: &Account,
    identity: &Identity,
    dial: impl AsyncFn() -> io::Result<Channel>,
) -> Infallible {
    loop {
        until_due_or_written(&Store::new(home).path()).await;
        let renewing = async { show(account, identity, dial().await?).await };
        if let Err(error) = renewing.await {
            tracing::info!("a device has been shown no new ticket: {error:#}");
        }
    }
}
