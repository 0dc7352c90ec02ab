//! Acts on what the browser reports: tabs that come and go, and requests held for the guard.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use tokio::{sync::watch, task::JoinSet};

use super::{Tabs, Target};
use crate::{
    cdp::{Event, Session},
    guard::Guard,
    limits::MAX_HELD_REQUESTS,
    tab::Tab,
};

pub struct Events {
    session: Session,
    guard: Arc<Guard>,
    tabs: watch::Sender<Tabs>,
    checks: JoinSet<()>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attached {
    session_id: String,
    target_info: Target,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Detached {
    session_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Held {
    request_id: String,
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    url: String,
}

impl Events {
    pub fn new(session: Session, guard: Arc<Guard>) -> (Self, watch::Receiver<Tabs>) {
        let (tabs, receiver) = watch::channel(Tabs::default());
        (Self { session, guard, tabs, checks: JoinSet::new() }, receiver)
    }

    pub fn handle(&mut self, event: &Event) {
        if let Err(error) = self.route(event) {
            tracing::warn!(%error, event.method, "this Chromium words an event in an unknown way");
        }
    }

    fn route(&mut self, event: &Event) -> serde_json::Result<()> {
        if let Some(session) = &event.session {
            let tab = self.tabs.borrow().with_session(session);
            return tab.map_or(Ok(()), |tab| tab.handle(event, &self.guard));
        }
        match event.method.as_str() {
            "Target.attachedToTarget" => {
                let Attached { session_id, target_info } = event.params()?;
                let tab = Tab::attach(target_info.target_id, self.session.child(&session_id));
                self.tabs.send_modify(|tabs| tabs.add(tab));
            }
            "Target.detachedFromTarget" => {
                let Detached { session_id } = event.params()?;
                self.tabs.send_modify(|tabs| tabs.remove(&session_id));
            }
            "Fetch.requestPaused" => self.check(event.params()?),
            _ => {}
        }
        Ok(())
    }

    fn check(&mut self, held: Held) {
        while self.checks.try_join_next().is_some() {}
        if self.checks.len() >= MAX_HELD_REQUESTS {
            tracing::warn!("blocked a request: {MAX_HELD_REQUESTS} others are waiting for their check");
            return block(&self.session, &held);
        }
        let (session, guard) = (self.session.clone(), self.guard.clone());
        self.checks.spawn(async move {
            if guard.may_request(&held.request.url).await {
                session.send("Fetch.continueRequest", json!({"requestId": held.request_id}));
            } else {
                block(&session, &held);
            }
        });
    }
}

fn block(session: &Session, held: &Held) {
    session.send("Fetch.failRequest", json!({"requestId": held.request_id, "errorReason": "BlockedByClient"}));
}

/// The pump drops its handler when the browser's pipe closes.
impl Drop for Events {
    fn drop(&mut self) {
        self.tabs.borrow().all().iter().for_each(|tab| tab.lost_browser());
    }
}
