//! An app's WebSocket, paced so that the app keeps up.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, bail};
use axum::extract::ws::{Message, WebSocket};
use drover_kelpie::gateway::wire::Incoming;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

/// An app drops the link when 16 messages wait unread, and each costs it a journal write.
const BURST: usize = 8;

const BURST_EVERY: Duration = Duration::from_millis(250);

const SEND_TIMEOUT: Duration = Duration::from_secs(15);

pub enum Received {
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
    pub async fn next(&mut self) -> anyhow::Result<Received> {
        loop {
            match self.inner.recv().await.context("it closed the link")?? {
                Message::Text(text) => {
                    return Ok(Received::Frame(
                        serde_json::from_str(&text).context("it sent a bad frame")?,
                    ));
                }
                Message::Pong(bytes) => {
                    return Ok(Received::Pong(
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
