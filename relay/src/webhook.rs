//! Tells a policy's webhook of each job that waits for a second person.

use std::time::Duration;

use anyhow::anyhow;
use drover_core::{
    Announcement,
    commands::{FinishAnnouncement, TakeAnnouncements},
};
use drover_proto::{text::inert_line, time::unix_ms, webhook::SigningKey};
use drover_store::SharedState;
use reqwest::{Client, StatusCode, header::CONTENT_TYPE, redirect::Policy};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

const POLL: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait before each try.
const WAITS: [Duration; 4] = [
    Duration::ZERO,
    Duration::from_secs(1),
    Duration::from_secs(5),
    Duration::from_secs(30),
];
const MAX_UNDER_WAY: usize = 64;

pub(crate) async fn announce_for_ever(state: SharedState) {
    let mut posts = JoinSet::new();
    loop {
        sleep(POLL).await;
        while posts.try_join_next().is_some() {}
        let Ok(due) = state.apply(TakeAnnouncements {}) else {
            continue;
        };
        // Nothing leaves before it is stored.
        if due.is_empty() || state.flush().await.is_err() {
            continue;
        }
        for announcement in due {
            if posts.len() >= MAX_UNDER_WAY {
                posts.join_next().await;
            }
            posts.spawn(announce(announcement, state.clone()));
        }
    }
}

async fn announce(announcement: Announcement, state: SharedState) {
    // A receiver tells a repeat by its id, so that is the same after a restart of the relay
    // too.
    let id = format!("msg_{}_{}", announcement.job, announcement.round);
    let body = body_of(&announcement).to_string();
    let tries = announcement
        .webhooks
        .iter()
        .map(|(url, secret)| post(url, secret, &id, &body));
    let outcomes = futures_util::future::join_all(tries).await;
    let failures = outcomes
        .into_iter()
        .filter_map(Result::err)
        .map(|error| format!("{error:#}"))
        .collect();
    state.tell(FinishAnnouncement {
        job: &announcement.job,
        failures,
    });
}

/// Chat services show `text`. Within backquotes, and with `<` escaped, it can neither link nor
/// mention.
fn body_of(announcement: &Announcement) -> Value {
    let Announcement {
        job,
        operator,
        summary,
        nodes,
        ..
    } = announcement;
    let summary = inert_line(summary)
        .replace('`', "'")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let mut body = json!(announcement);
    body["event"] = "approval_wanted".into();
    body["text"] =
        format!("`{operator}` asks to do `{summary}` on `{nodes:.400}`: `drover approve {job}`")
            .into();
    body
}

/// Only a status of 2xx is a delivery. The error leaves out the address, whose path is often a
/// password.
async fn post(url: &str, secret: &str, id: &str, body: &str) -> anyhow::Result<()> {
    let key = SigningKey::from_secret(secret)?;
    let mut builder = Client::builder().timeout(TIMEOUT).redirect(Policy::none());
    if url.starts_with("http://") {
        // Plain HTTP must work on a machine that has no root certificates.
        builder = builder.tls_certs_only([]);
    }
    let client = builder.build()?;
    let mut outcome = Ok(());
    for wait in WAITS {
        sleep(wait).await;
        // Each try is signed anew, since receivers refuse an old timestamp as a replay.
        let now = unix_ms() / 1000;
        let request = client
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", key.sign(id, now, body))
            .body(body.to_owned());
        match request.send().await.map(|reply| reply.status()) {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) => {
                outcome = Err(anyhow!("the receiver answered {status}"));
                if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS {
                    break;
                }
            }
            Err(error) => outcome = Err(error.without_url().into()),
        }
    }
    outcome
}
