//! A small client for the Chrome DevTools Protocol over a pair of pipes.
//!
//! Events are handled on the reading task, in order with replies. So once a reply has
//! arrived, every event that Chromium sent before it has had its effect.

mod error;
mod holding;
mod wire;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use drover_host::mutex::lock;
pub use error::Error;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::{mpsc, oneshot},
};
pub use wire::{Event, excerpt_of, text_at};
use wire::{Incoming, Reader};

use crate::pending::Pending;

/// Sends commands to the browser, or to one of its tabs.
#[derive(Clone)]
pub struct Session {
    id: Option<Arc<str>>,
    calls: Arc<Mutex<Calls>>,
    /// These sessions need their requests held.
    holders: Arc<Mutex<HashSet<Option<Arc<str>>>>>,
    /// It is unbounded because the reading task must never wait. What feeds it is bounded:
    /// the running jobs, and one answer for each held request.
    outbox: mpsc::UnboundedSender<Vec<u8>>,
}

/// Moves the messages of a browser's sessions.
pub struct Pump {
    browser: Session,
    outbox: mpsc::UnboundedReceiver<Vec<u8>>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    waiting: HashMap<u64, Waiting>,
    closed: bool,
}

struct Waiting {
    session: Option<Arc<str>>,
    reply: oneshot::Sender<Result<Value, Error>>,
}

pub fn connection() -> (Session, Pump) {
    let (sender, outbox) = mpsc::unbounded_channel();
    let browser = Session {
        id: None,
        calls: Arc::default(),
        holders: Arc::default(),
        outbox: sender,
    };
    (browser.clone(), Pump { browser, outbox })
}

impl Session {
    pub fn child(&self, id: &str) -> Self {
        Self {
            id: Some(id.into()),
            ..self.clone()
        }
    }

    /// Returns the browser's own session.
    pub fn browser(&self) -> Self {
        Self {
            id: None,
            ..self.clone()
        }
    }

    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    pub fn shares_browser(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.calls, &other.calls)
    }

    /// Ends the calls of all of the browser's sessions, and refuses new ones.
    pub fn close(&self) {
        *lock(&self.calls) = Calls {
            closed: true,
            ..Calls::default()
        };
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.calls).closed
    }

    /// Sends the command at once, before the future is polled, so that commands can be pipelined.
    pub fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<T, Error>> + use<T> {
        let (reply, answer) = oneshot::channel();
        self.post(method, params, Some(reply));
        async move {
            let result = answer.await.unwrap_or(Err(Error::Closed))?;
            serde_json::from_value(result).map_err(|error| Error::Unreadable(error.to_string()))
        }
    }

    /// Sends a command whose result says nothing, at once.
    pub fn run(
        &self,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        let answer = self.call::<IgnoredAny>(method, params);
        async move { answer.await.map(drop) }
    }

    /// Sends a command for one of the engine's traits, and has its result converted by `read`.
    pub fn request<R: DeserializeOwned + 'static, T>(
        &self,
        method: &str,
        params: Value,
        read: impl FnOnce(R) -> T + Send + 'static,
    ) -> Pending<T> {
        let answer = self.call(method, params);
        Pending::new(async move { answer.await.map(read) })
    }

    /// Sends a command for one of the engine's traits whose result says nothing.
    pub fn command(&self, method: &str, params: Value) -> Pending<()> {
        Pending::new(self.run(method, params))
    }

    /// Lets a target run that Chromium has held back since it attached.
    pub fn resume(&self) {
        self.send("Runtime.runIfWaitingForDebugger", json!({}));
    }

    /// Sends a command whose answer nobody needs.
    pub fn send(&self, method: &str, params: Value) {
        self.post(method, params, None);
    }

    /// Ends this session's calls, which Chromium leaves unanswered when a tab closes or crashes.
    pub fn fail_calls(&self, error: &Error) {
        for (_, call) in lock(&self.calls)
            .waiting
            .extract_if(|_, call| call.session == self.id)
        {
            // The caller may have stopped waiting.
            let _ = call.reply.send(Err(error.clone()));
        }
    }

    fn post(
        &self,
        method: &str,
        params: Value,
        reply: Option<oneshot::Sender<Result<Value, Error>>>,
    ) {
        let mut calls = lock(&self.calls);
        if calls.closed {
            return;
        }
        // Chromium's ids are 32-bit and signed.
        let id = calls.last_id % i32::MAX as u64 + 1;
        calls.last_id = id;
        if let Some(reply) = reply {
            calls.waiting.retain(|_, call| !call.reply.is_closed());
            calls.waiting.insert(
                id,
                Waiting {
                    session: self.id.clone(),
                    reply,
                },
            );
        }
        let mut message = json!({"id": id, "method": method});
        // Inside the macro, the parameters would be copied whole.
        message["params"] = params;
        if let Some(session) = self.id() {
            message["sessionId"] = session.into();
        }
        // Without a pump the connection is closed, which has failed the call.
        let _ = self.outbox.send(wire::encode(&message));
    }
}

impl Pump {
    /// Runs until either pipe closes.
    pub async fn run(
        mut self,
        from_browser: impl AsyncRead + Unpin,
        mut to_browser: impl AsyncWrite + Unpin,
        mut on_event: impl FnMut(Event),
    ) {
        let writing = async {
            while let Some(message) = self.outbox.recv().await
                && to_browser.write_all(&message).await.is_ok()
            {}
        };
        let reading = async {
            let mut reader = Reader::new(from_browser);
            while let Some(incoming) = reader.next().await {
                match incoming {
                    Incoming::Event(event) => on_event(event),
                    Incoming::Reply(id, result) => {
                        if let Some(call) = lock(&self.browser.calls).waiting.remove(&id) {
                            // The caller may have stopped waiting.
                            let _ = call.reply.send(result);
                        }
                    }
                }
            }
        };
        tokio::select! {
            () = writing => {}
            () = reading => {}
        }
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.browser.close();
    }
}
