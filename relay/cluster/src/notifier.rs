//! Wakes the other relays over NATS, so that they look at the database now and not within the
//! second. A message says nothing else, and so one that is lost or forged costs only time.

use std::time::Duration;

use async_nats::{Client, Subscriber};
use futures_util::{FutureExt, StreamExt};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::nats;

const PUBLISH_TIMEOUT: Duration = Duration::from_millis(200);
/// A relay looks no more often than this, however many messages come.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct Notifier(Option<(Client, String, Mutex<Subscriber>)>);

impl Notifier {
    /// It does not wait for a server, and keeps trying for one.
    pub(crate) async fn connect(options: &nats::Options, relay_id: &str) -> anyhow::Result<Self> {
        let Some(client) = options.connect().await? else {
            return Ok(Self(None));
        };
        let subject = format!("drover.{relay_id}.look");
        let messages = client.subscribe(subject.clone()).await?;
        Ok(Self(Some((client, subject, messages.into()))))
    }

    pub(crate) async fn notify(&self) {
        if let Some((client, subject, _)) = &self.0 {
            let publishing = async {
                client.publish(subject.clone(), "".into()).await.is_ok()
                    && client.flush().await.is_ok()
            };
            // The others look at the database within a second anyway.
            let _ = timeout(PUBLISH_TIMEOUT, publishing).await;
        }
    }

    pub(crate) async fn notified(&self) {
        if let Some((.., messages)) = &self.0
            && let mut messages = messages.lock().await
            && messages.next().await.is_some()
        {
            sleep(SHORTEST_PAUSE).await;
            while messages.next().now_or_never().flatten().is_some() {}
            return;
        }
        std::future::pending().await
    }
}
