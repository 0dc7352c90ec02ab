//! Turns the DevTools events of one tab's sessions into [`TabEvent`]s.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    cdp::{self, Session},
    console, network_log,
    script::{ExecutionContext, ISOLATED_WORLD, InterceptedChooser},
    tab::ChromiumTab,
};
use crate::{
    event::{Dialog, FrameEvent, PageEvent, ScreencastFrame, TabEvent},
    logs::LogEvent,
    script::World,
};

type Report<'a> = &'a mut dyn FnMut(TabEvent);

pub struct TabTranslator {
    pub tab: Arc<ChromiumTab>,
    /// Chromium ends all of a session's realms at once without naming them, so they are kept here.
    frame_realms: Vec<FrameRealm>,
}

struct FrameRealm {
    id: String,
    frame: String,
    world: World,
    session: Session,
}

#[derive(Deserialize)]
struct FrameNavigated {
    frame: Frame,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frame {
    id: String,
    url: String,
    #[serde(default)]
    url_fragment: String,
    unreachable_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DialogOpening {
    #[serde(rename = "type")]
    kind: String,
    message: String,
    #[serde(default)]
    default_prompt: String,
}

impl TabTranslator {
    pub fn new(tab: Arc<ChromiumTab>) -> Self {
        Self {
            tab,
            frame_realms: Vec::new(),
        }
    }

    pub fn handle(
        &mut self,
        from: &Session,
        event: &cdp::Event,
        report: Report<'_>,
    ) -> serde_json::Result<()> {
        if report_log(from, event, &mut |log| report(TabEvent::Log(log))) {
            return Ok(());
        }
        if let Some(event) = tab_event(from, event) {
            report(event);
            return Ok(());
        }
        self.follow_frames(from, event, &mut |frame| report(TabEvent::Frame(frame)));
        if from.id() != self.tab.session.id() {
            return Ok(());
        }
        if let Some(event) = self.page_event(event)? {
            report(TabEvent::Page(event));
        }
        if event.method == "Inspector.targetCrashed" {
            from.fail_calls(&cdp::Error::Crashed);
        }
        Ok(())
    }

    /// Reads an event of the tab's own session.
    fn page_event(&self, event: &cdp::Event) -> serde_json::Result<Option<PageEvent>> {
        let top = &*self.tab.id;
        let is_top = event.text("/frameId") == top;
        Ok(Some(match event.method.as_str() {
            "Page.frameRequestedNavigation"
                if is_top && event.text("/disposition") == "currentTab" =>
            {
                PageEvent::NavigationRequested
            }
            "Page.frameStartedLoading" if is_top => PageEvent::LoadingStarted,
            "Page.frameStoppedLoading" if is_top => PageEvent::LoadingStopped,
            "Page.navigatedWithinDocument" if is_top => PageEvent::NavigatedWithinDocument {
                url: event.text("/url").to_owned(),
            },
            "Page.frameNavigated" => return Ok(navigated(event.params()?, top)),
            "Page.loadEventFired" => PageEvent::Loaded,
            "Page.javascriptDialogOpening" => PageEvent::DialogOpened(dialog(event.params()?)),
            "Page.javascriptDialogClosed" => PageEvent::DialogClosed,
            "Runtime.executionContextCreated"
                if event.text("/context/auxData/frameId") == top
                    && let Some(world) = world_of(event) =>
            {
                PageEvent::RealmCreated(world, realm_of(&self.tab.session, event))
            }
            "Runtime.executionContextDestroyed" => {
                PageEvent::RealmDestroyed(event.text("/executionContextUniqueId").to_owned())
            }
            "Runtime.executionContextsCleared" => PageEvent::RealmsCleared,
            "Inspector.targetCrashed" => PageEvent::Crashed,
            "Inspector.targetReloadedAfterCrash" => PageEvent::Restarted,
            _ => return Ok(None),
        }))
    }

    fn follow_frames(
        &mut self,
        from: &Session,
        event: &cdp::Event,
        report: &mut dyn FnMut(FrameEvent),
    ) {
        match event.method.as_str() {
            "Page.frameAttached" => report(FrameEvent::Attached(event.text("/frameId").to_owned())),
            // A frame that is swapped has only moved to another process.
            "Page.frameDetached" if event.text("/reason") != "swap" => {
                report(FrameEvent::Detached(event.text("/frameId").to_owned()))
            }
            "Runtime.executionContextCreated" => self.add_realm(from, event, report),
            "Runtime.executionContextDestroyed" => {
                let gone = event.text("/executionContextUniqueId");
                self.remove_realms(|realm| realm.id == gone, report);
            }
            "Runtime.executionContextsCleared" => {
                self.remove_realms(|realm| realm.session.id() == from.id(), report)
            }
            "Target.attachedToTarget" => {
                if event.text("/targetInfo/type") == "iframe" {
                    let frame = event.text("/targetInfo/targetId").to_owned();
                    report(FrameEvent::HasDocument(frame));
                }
                self.tab.attach_child(from.child(event.text("/sessionId")));
            }
            "Target.detachedFromTarget" => {
                let gone = from.child(event.text("/sessionId"));
                self.tab.detach_child(&gone);
                self.remove_realms(|realm| realm.session.id() == gone.id(), report);
                gone.fail_calls(&cdp::Error::FrameGone);
            }
            "Inspector.targetCrashed" if from.id() != self.tab.session.id() => {
                for realm in &self.frame_realms {
                    if realm.session.id() == from.id() {
                        report(FrameEvent::Crashed(realm.frame.clone()));
                    }
                }
                from.fail_calls(&cdp::Error::FrameGone);
            }
            _ => {}
        }
    }

    fn add_realm(
        &mut self,
        from: &Session,
        event: &cdp::Event,
        report: &mut dyn FnMut(FrameEvent),
    ) {
        let frame = event.text("/context/auxData/frameId");
        let Some(world) = world_of(event).filter(|_| frame != &*self.tab.id) else {
            return;
        };
        let realm = realm_of(from, event);
        // The frame may have moved to another process, whose end must then not take it along.
        self.frame_realms
            .retain(|old| old.frame != frame || old.world != world);
        self.frame_realms.push(FrameRealm {
            id: realm.unique_id.clone(),
            frame: frame.to_owned(),
            world,
            session: from.clone(),
        });
        report(FrameEvent::RealmCreated {
            frame: frame.to_owned(),
            world,
            realm,
        });
    }

    fn remove_realms(
        &mut self,
        is_gone: impl Fn(&FrameRealm) -> bool,
        report: &mut dyn FnMut(FrameEvent),
    ) {
        let gone = self.frame_realms.extract_if(.., |realm| is_gone(realm));
        let ids: Vec<String> = gone.map(|realm| realm.id).collect();
        if !ids.is_empty() {
            report(FrameEvent::RealmsDestroyed(ids));
        }
    }
}

/// Says whether the event was one for the logs.
fn report_log(from: &Session, event: &cdp::Event, report: &mut dyn FnMut(LogEvent)) -> bool {
    let params = event.raw();
    match event.method.as_str() {
        "Runtime.consoleAPICalled" => report(LogEvent::Console(console::message(params))),
        "Runtime.exceptionThrown" => report(LogEvent::ScriptError(console::error(
            &params["exceptionDetails"],
        ))),
        method if method.starts_with("Network.") => network_log::translate(from, event, report),
        _ => return false,
    }
    true
}

/// Reads the events that concern the whole tab, from whichever of its sessions they come.
fn tab_event(from: &Session, event: &cdp::Event) -> Option<TabEvent> {
    let params = event.raw();
    match event.method.as_str() {
        "Page.screencastFrame" => {
            let ack = json!({"sessionId": params["sessionId"]});
            from.send("Page.screencastFrameAck", ack);
            screencast_frame(params).map(TabEvent::ScreencastFrame)
        }
        "Page.fileChooserOpened" => {
            let chooser = InterceptedChooser::new(from, params);
            Some(TabEvent::FileChooserOpened(Box::new(chooser)))
        }
        "Page.windowOpen" => Some(TabEvent::NewTabRequested),
        "Page.frameRequestedNavigation" if params["disposition"] == "newTab" => {
            Some(TabEvent::NewTabRequested)
        }
        _ => None,
    }
}

fn screencast_frame(params: &Value) -> Option<ScreencastFrame> {
    Some(ScreencastFrame {
        jpeg: params["data"].as_str()?.to_owned(),
        width: params["metadata"]["deviceWidth"].as_f64()?,
        height: params["metadata"]["deviceHeight"].as_f64()?,
    })
}

fn navigated(FrameNavigated { frame }: FrameNavigated, top: &str) -> Option<PageEvent> {
    if frame.id != top {
        return None;
    }
    Some(PageEvent::Navigated {
        is_error_page: frame.unreachable_url.is_some(),
        url: frame
            .unreachable_url
            .unwrap_or(frame.url + &frame.url_fragment),
    })
}

fn dialog(opening: DialogOpening) -> Dialog {
    Dialog {
        kind: opening.kind,
        message: opening.message,
        default_value: opening.default_prompt,
    }
}

/// Reads `Runtime.executionContextCreated`. Workers and extensions have worlds of no interest.
fn world_of(created: &cdp::Event) -> Option<World> {
    if created.text("/context/auxData/type") == "default" {
        Some(World::Page)
    } else if created.text("/context/name") == ISOLATED_WORLD {
        Some(World::Isolated)
    } else {
        None
    }
}

fn realm_of(session: &Session, created: &cdp::Event) -> Arc<ExecutionContext> {
    Arc::new(ExecutionContext {
        session: session.clone(),
        unique_id: created.text("/context/uniqueId").to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds events to a tab whose session is `top-session`, and names the frame events that
    /// result.
    fn frame_events(events: &[(&str, &str, Value)]) -> Vec<String> {
        let (browser, _pump) = cdp::connection();
        let tab = ChromiumTab::attach("top", browser.child("top-session"), "");
        let mut translator = TabTranslator::new(Arc::new(tab));
        let mut seen = Vec::new();
        for (session, method, params) in events {
            let event = cdp::Event::for_test(method, params.clone());
            let mut report = |event| match event {
                TabEvent::Frame(FrameEvent::Crashed(frame)) => {
                    seen.push(format!("crashed {frame}"))
                }
                TabEvent::Frame(FrameEvent::RealmsDestroyed(ids)) => {
                    seen.push(format!("destroyed {}", ids.join(" ")))
                }
                _ => {}
            };
            translator
                .handle(&browser.child(session), &event, &mut report)
                .unwrap();
        }
        seen
    }

    fn created<'a>(session: &'a str, frame: &str, id: &str) -> (&'a str, &'static str, Value) {
        let context = json!({"uniqueId": id, "auxData": {"frameId": frame, "type": "default"}});
        (
            session,
            "Runtime.executionContextCreated",
            json!({"context": context}),
        )
    }

    #[test]
    fn a_session_that_ends_takes_only_its_own_realms() {
        let seen = frame_events(&[
            created("top-session", "same-site", "a"),
            created("child", "other-site", "b"),
            (
                "top-session",
                "Target.detachedFromTarget",
                json!({"sessionId": "child"}),
            ),
        ]);
        assert_eq!(seen, ["destroyed b"]);
    }

    #[test]
    fn a_frame_that_has_moved_survives_the_crash_of_its_old_process() {
        let seen = frame_events(&[
            created("old", "moved", "a"),
            created("old", "stayed", "b"),
            created("new", "moved", "c"),
            ("old", "Inspector.targetCrashed", json!({})),
        ]);
        assert_eq!(seen, ["crashed stayed"]);
    }
}
