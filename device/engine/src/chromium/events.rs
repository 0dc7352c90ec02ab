//! Sorts one browser's DevTools events by session, and reports those of the browser itself.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::{
    callers::Callers,
    cdp::{self, Session},
    interception::PausedRequest,
    tab::ChromiumTab,
    tab_events::TabTranslator,
};
use crate::{
    browser::{Browser, StoreId},
    event::{DownloadProgress, DownloadStart, DownloadState, Event, Listener, OpenedTab},
    text::excerpt,
};

pub struct Router {
    /// This is the browser's own session.
    pub session: Session,
    pub browser: Arc<dyn Browser>,
    pub callers: Arc<Callers>,
    pub listener: Arc<dyn Listener>,
    pub preload_script: &'static str,
    pub tabs: Vec<TabTranslator>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachedToTarget {
    session_id: String,
    target_info: TargetInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TargetInfo {
    target_id: String,
    #[serde(rename = "type")]
    kind: String,
    url: String,
    opener_id: Option<String>,
    browser_context_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    guid: String,
    received_bytes: f64,
    total_bytes: f64,
    state: String,
}

impl Router {
    pub fn handle(&mut self, event: &cdp::Event) {
        let from = match &event.session {
            Some(id) => self.session.child(id),
            None => self.session.clone(),
        };
        let routed = match from.id() {
            Some(id) => self.handle_target_event(id, &from, event),
            None => self.handle_browser_event(event),
        };
        if let Err(error) = routed {
            tracing::warn!(%error, event.method, "this Chromium words an event in an unknown way");
        }
        self.callers.handle(&from, event, &*self.listener);
    }

    fn report(&self, event: Event) {
        self.listener.handle(&self.browser, event);
    }

    fn handle_target_event(
        &mut self,
        session_id: &str,
        from: &Session,
        event: &cdp::Event,
    ) -> serde_json::Result<()> {
        let Some(translator) = self
            .tabs
            .iter_mut()
            .find(|translator| translator.tab.has_session(session_id))
        else {
            // A worker that starts again keeps its session, and waits as it did at first.
            if event.method == "Inspector.targetReloadedAfterCrash" {
                from.resume();
            }
            return Ok(());
        };
        let id = translator.tab.id.clone();
        translator.handle(from, event, &mut |event| {
            let id = id.clone();
            self.listener
                .handle(&self.browser, Event::Tab { id, event });
        })
    }

    fn handle_browser_event(&mut self, event: &cdp::Event) -> serde_json::Result<()> {
        match event.method.as_str() {
            "Target.attachedToTarget" => self.attach(event.params()?),
            "Target.detachedFromTarget" => self.detach(event.text("/sessionId")),
            "Fetch.requestPaused" => {
                let request =
                    PausedRequest::new(event.params()?, self.session.clone(), self.callers.clone());
                self.report(Event::RequestHeld(Box::new(request)));
            }
            "Browser.downloadWillBegin" => self.report(Event::DownloadStarted(DownloadStart {
                id: excerpt(event.text("/guid")),
                url: excerpt(event.text("/url")),
                filename: excerpt(event.text("/suggestedFilename")),
                frame: excerpt(event.text("/frameId")),
            })),
            "Browser.downloadProgress" => {
                self.report(Event::DownloadProgressed(progress(event.params()?)))
            }
            _ => {}
        }
        Ok(())
    }

    fn attach(&mut self, attached: AttachedToTarget) {
        let session = self.session.child(&attached.session_id);
        let target = attached.target_info;
        if target.kind != "page" {
            // It is a shared worker or a service worker, of which only the WebSockets matter.
            session.send("Inspector.enable", json!({}));
            session.send(
                "Network.enable",
                json!({"maxTotalBufferSize": 0, "maxResourceBufferSize": 0}),
            );
            session.resume();
            return;
        }
        let tab = Arc::new(ChromiumTab::attach(
            &target.target_id,
            session,
            self.preload_script,
        ));
        self.tabs.push(TabTranslator::new(tab.clone()));
        self.report(Event::TabOpened(OpenedTab {
            tab,
            url: target.url,
            opener: target.opener_id,
            store: target.browser_context_id.map(StoreId),
        }));
    }

    fn detach(&mut self, session_id: &str) {
        let is_it = |translator: &TabTranslator| translator.tab.session.id() == Some(session_id);
        let Some(index) = self.tabs.iter().position(is_it) else {
            return;
        };
        let tab = self.tabs.remove(index).tab;
        self.report(Event::TabClosed { id: tab.id.clone() });
        for session in tab.sessions() {
            session.fail_calls(&cdp::Error::Detached);
        }
        tab.session.hold_requests(false);
    }
}

fn progress(progress: Progress) -> DownloadProgress {
    DownloadProgress {
        id: progress.guid,
        received_bytes: progress.received_bytes as u64,
        total_bytes: progress.total_bytes as u64,
        state: match progress.state.as_str() {
            "inProgress" => DownloadState::InProgress,
            "completed" => DownloadState::Completed,
            _ => DownloadState::Canceled,
        },
    }
}
