//! The link's frames, and the ids in them.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, bail};
use axum::extract::ws::{Message, WebSocket};
use drover_proto::{ids::Id, v1::AttemptId};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};
use uuid::Uuid;

pub const MAX_FRAME_BYTES: usize = 1 << 20;
/// An app drops the link when 16 messages wait unread, and each costs it a journal write.
const BURST: usize = 8;
const BURST_EVERY: Duration = Duration::from_millis(250);
const SEND_TIMEOUT: Duration = Duration::from_secs(15);

/// Any frame from an app. Its sets of fields and values grow without notice.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Incoming {
    #[serde(rename = "type")]
    pub kind: String,
    pub generation: String,
    pub protocol: u64,
    pub ticket: String,
    pub installation_id: String,
    pub label: String,
    pub platform: String,
    pub capabilities: Vec<String>,
    pub lifecycle: String,
    pub job_id: String,
    pub attempt_id: String,
    pub state: String,
    pub output: Value,
    pub error: Option<String>,
}

pub enum Heard {
    Frame(Box<Incoming>),
    Pong(u64),
}

pub struct Socket {
    inner: WebSocket,
    /// When the latest messages left.
    sent: VecDeque<Instant>,
}

impl Socket {
    pub fn new(inner: WebSocket) -> Self {
        Self {
            inner,
            sent: VecDeque::new(),
        }
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> anyhow::Result<Heard> {
        loop {
            match self.inner.recv().await.context("it closed the link")?? {
                Message::Text(text) => {
                    return Ok(Heard::Frame(
                        serde_json::from_str(&text).context("it sent a bad frame")?,
                    ));
                }
                Message::Pong(bytes) => {
                    return Ok(Heard::Pong(
                        bytes[..].try_into().map_or(0, u64::from_be_bytes),
                    ));
                }
                Message::Binary(_) => bail!("it sent a binary frame"),
                Message::Ping(_) | Message::Close(_) => {}
            }
        }
    }

    pub async fn send(&mut self, frame: Value) -> anyhow::Result<()> {
        if self.sent.len() >= BURST
            && let Some(oldest) = self.sent.pop_front()
        {
            sleep_until(oldest + BURST_EVERY).await;
        }
        self.sent.push_back(Instant::now());
        Ok(timeout(
            SEND_TIMEOUT,
            self.inner.send(Message::text(frame.to_string())),
        )
        .await??)
    }

    pub async fn ping(&mut self, number: u64) -> anyhow::Result<()> {
        Ok(timeout(
            SEND_TIMEOUT,
            self.inner
                .send(Message::Ping(number.to_be_bytes().to_vec().into())),
        )
        .await??)
    }
}

/// An attempt's id fills a UUID exactly, so an event that comes after a restart of the relay still
/// names it.
pub fn uuid_of(attempt: &AttemptId) -> String {
    let job = attempt.job.split_once('_').unwrap_or_default().1;
    Uuid::from_slice(&[job.as_bytes(), &attempt.step.to_be_bytes()].concat())
        .unwrap_or_default()
        .to_string()
}

pub fn attempt_of(uuid: &str) -> Option<AttemptId> {
    let bytes = Uuid::try_parse(uuid).ok()?.into_bytes();
    let (job, step) = bytes.split_last_chunk::<4>()?;
    Some(AttemptId {
        job: format!("j_{}", str::from_utf8(job).ok()?),
        step: u32::from_be_bytes(*step),
    })
    .filter(|it| Id::Job.fits(&it.job))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_comes_back_from_its_uuid_in_either_case_and_a_strangers_names_none() {
        let attempt = AttemptId {
            job: Id::Job.generate(),
            step: 70_000,
        };
        assert_eq!(attempt_of(&uuid_of(&attempt).to_uppercase()), Some(attempt));
        assert_eq!(attempt_of("f81d4fae-7dec-11d0-a765-00a0c91e6bf6"), None);
    }
}
