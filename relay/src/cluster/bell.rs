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

const PATIENCE: Duration = Duration::from_millis(200);
/// However often it rings.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Bell(Option<(Client, String, Mutex<Subscriber>)>);

impl Bell {
    /// It does not wait for a server, and keeps trying for one.
    pub(super) async fn connect(options: &nats::Options, relay_id: &str) -> anyhow::Result<Self> {
        let Some(client) = options.connect().await? else {
            return Ok(Self(None));
        };
        let subject = format!("drover.{relay_id}.look");
        let rings = client.subscribe(subject.clone()).await?;
        Ok(Self(Some((client, subject, rings.into()))))
    }

    pub(super) async fn ring(&self) {
        if let Some((client, subject, _)) = &self.0 {
            let ringing = async {
                client.publish(subject.clone(), "".into()).await.is_ok()
                    && client.flush().await.is_ok()
            };
            drop(timeout(PATIENCE, ringing).await);
        }
    }

    pub(super) async fn heard(&self) {
        if let Some((.., rings)) = &self.0
            && let mut rings = rings.lock().await
            && rings.next().await.is_some()
        {
            sleep(SHORTEST_PAUSE).await;
            while rings.next().now_or_never().flatten().is_some() {}
            return;
        }
        std::future::pending().await
    }
}
