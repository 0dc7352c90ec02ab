//! Tells a policy's webhook of each job that waits for a second person.

use std::{collections::BTreeSet, time::Duration};

use drover_proto::text::inert_line;
use reqwest::{Client, redirect::Policy};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use crate::hub::Hub;

const POLL: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(10);
/// Before each try.
const WAITS: [Duration; 4] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(30)];
const MAX_UNDER_WAY: usize = 64;

#[derive(Serialize)]
pub(crate) struct Announcement {
    #[serde(skip)]
    pub webhooks: BTreeSet<String>,
    pub job: String,
    pub operator: String,
    pub summary: String,
    pub nodes: String,
    pub policies: Vec<String>,
    pub digest: String,
    pub lapses: String,
}

pub(crate) async fn announce_for_ever(hub: Hub) {
    let mut posts = JoinSet::new();
    loop {
        sleep(POLL).await;
        while posts.try_join_next().is_some() {}
        let due = hub.with(|state| state.due_announcements()).unwrap_or_default();
        // Nothing leaves before it is stored.
        if due.is_empty() || hub.change(|_| Ok(())).await.is_err() {
            continue;
        }
        for announcement in due {
            if posts.len() >= MAX_UNDER_WAY {
                posts.join_next().await;
            }
            posts.spawn(announcement.send(hub.clone()));
        }
    }
}

impl Announcement {
    async fn send(self, hub: Hub) {
        let body = self.body();
        let tries = self.webhooks.iter().map(async |url| post(url, &body).await.err());
        let failures = futures_util::future::join_all(tries).await.into_iter().flatten();
        let failures = failures.map(|error| format!("{:#}", anyhow::Error::new(error.without_url()))).collect();
        drop(hub.with(|state| state.announced(&self.job, failures)));
    }

    /// Chat services show `text`. Within backquotes, and with `<` escaped, it can neither link nor mention.
    fn body(&self) -> Value {
        let Self { job, operator, summary, nodes, .. } = self;
        let summary =
            inert_line(summary).replace('`', "'").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let mut body = json!(self);
        body["event"] = "approval_wanted".into();
        body["text"] = format!("`{operator}` asks to do `{summary}` on `{nodes:.400}`: `drover approve {job}`").into();
        body
    }
}

async fn post(url: &str, body: &Value) -> reqwest::Result<()> {
    let (client, mut outcome) = (Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build()?, Ok(()));
    for wait in WAITS {
        sleep(wait).await;
        outcome = client.post(url).json(body).send().await.and_then(|reply| reply.error_for_status()).map(drop);
        let is_final = |error: &reqwest::Error| error.status().is_some_and(|it| it.is_client_error() && it != 429);
        if outcome.as_ref().err().is_none_or(is_final) {
            break;
        }
    }
    outcome
}
