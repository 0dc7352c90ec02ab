//! The frames of a tab. One from another site lives in another process, and has a session of its
//! own, as does each worker.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use drover_proto::ErrorCode;
use futures_util::future::join_all;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::{
    Page, Point, Tab,
    composed::FRAME_PATIENCE,
    script::{WORLD, invocation},
};
use crate::{
    cdp::{self, Event, Session},
    fault::{Fault, Result},
};

#[derive(Default)]
pub(super) struct Frames {
    ids: HashSet<String>,
    sessions: Vec<Session>,
    /// Those that have a session of their own, and so a document, though its worlds may not have
    /// been announced yet.
    attached: HashSet<String>,
    /// By frame, and by whether it is the page's own world.
    worlds: HashMap<(String, bool), (Session, String)>,
}

/// A frame, and a hold on its element in the document around it.
pub struct Frame {
    id: String,
    outer: Session,
    element: Value,
}

impl Drop for Frame {
    fn drop(&mut self) {
        self.outer
            .send("Runtime.releaseObject", json!({"objectId": self.element}));
    }
}

impl Frames {
    pub fn has(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    fn has_document(&self, id: &str) -> bool {
        self.attached.contains(id) || self.worlds.contains_key(&(id.to_owned(), true))
    }

    pub fn has_session(&self, id: &str) -> bool {
        self.sessions().any(|session| session.id() == Some(id))
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.sessions.iter()
    }

    pub fn leave_page(&mut self) {
        self.ids.clear();
        self.attached.clear();
    }

    fn lose_worlds(&mut self, session: &Session) {
        self.worlds
            .retain(|_, (holder, _)| holder.id() != session.id());
    }

    /// Says whether the event mattered.
    fn apply(&mut self, event: &Event, from: &Session, top: &str) -> bool {
        let text = |pointer: &str| {
            event
                .raw()
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        match event.method.as_str() {
            "Page.frameAttached" => drop(self.ids.insert(text("/frameId"))),
            "Page.frameDetached" if text("/reason") != "swap" => {
                self.ids.remove(&text("/frameId"));
                self.attached.remove(&text("/frameId"));
            }
            "Runtime.executionContextCreated" => {
                let (frame, is_page) = (
                    text("/context/auxData/frameId"),
                    text("/context/auxData/type") == "default",
                );
                if frame == top || !(is_page || text("/context/name") == WORLD) {
                    return false;
                }
                self.ids.insert(frame.clone());
                self.worlds
                    .insert((frame, is_page), (from.clone(), text("/context/uniqueId")));
            }
            "Runtime.executionContextDestroyed" => {
                let gone = text("/executionContextUniqueId");
                self.worlds.retain(|_, (_, world)| *world != gone);
            }
            "Runtime.executionContextsCleared" => self.lose_worlds(from),
            "Target.attachedToTarget" => {
                self.sessions.push(from.child(&text("/sessionId")));
                if text("/targetInfo/type") == "iframe" {
                    self.attached.insert(text("/targetInfo/targetId"));
                }
            }
            "Target.detachedFromTarget" => {
                let gone = from.child(&text("/sessionId"));
                self.sessions.retain(|session| session.id() != gone.id());
                self.lose_worlds(&gone);
                gone.fail_calls(&cdp::Error::FrameGone);
            }
            "Inspector.targetCrashed" if self.has_session(from.id().unwrap_or_default()) => {
                self.worlds
                    .iter()
                    .filter(|(_, (holder, _))| holder.id() == from.id())
                    .for_each(|((frame, _), _)| {
                        self.ids.remove(frame);
                    });
                from.fail_calls(&cdp::Error::FrameGone);
            }
            _ => return false,
        }
        true
    }
}

impl Tab {
    pub(super) fn follow_frames(&self, event: &Event, from: &Session) {
        self.frames
            .send_if_modified(|frames| frames.apply(event, from, &self.id));
        if let ("Target.attachedToTarget", Some(id)) =
            (event.method.as_str(), event.raw()["sessionId"].as_str())
        {
            let frame = from.child(id);
            super::prepare(&frame);
            self.notes().settings.apply_to_frame(&frame);
            frame.send("Runtime.runIfWaitingForDebugger", json!({}));
        }
    }

    pub(super) fn frame_sessions(&self) -> Vec<Session> {
        self.frames.borrow().sessions.clone()
    }
}

impl Page {
    /// The document in the frame that this is about.
    pub async fn enter(&self) -> Result<Self> {
        self.within(&[self.frame().await?]).await
    }

    /// The same without waiting, for a frame that may have no document yet, as when it is loaded
    /// lazily.
    pub(super) async fn enter_if_loaded(&self) -> Result<Option<Self>> {
        let frame = self.frame().await?;
        let is_loaded = self.tab.frames.borrow().has_document(&frame.id);
        if is_loaded {
            self.within(&[frame]).await.map(Some)
        } else {
            Ok(None)
        }
    }

    async fn frame(&self) -> Result<Arc<Frame>> {
        let element = self.hold("asFrame").await?;
        let mut frame = Frame {
            id: String::new(),
            outer: self.session.clone(),
            element,
        };
        let node: Value = self
            .tab
            .ask(
                &self.session,
                "DOM.describeNode",
                json!({"objectId": frame.element}),
            )
            .await?;
        frame.id = node["node"]["frameId"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        Ok(Arc::new(frame))
    }

    /// The document at the end of a path of frames that starts in this one.
    pub async fn within(&self, path: &[Arc<Frame>]) -> Result<Self> {
        let Some(frame) = path.last() else {
            return Ok(self.clone());
        };
        let worlds = |frames: &Frames| {
            let [page, own] = [true, false]
                .map(|is_page| frames.worlds.get(&(frame.id.clone(), is_page)).cloned());
            page.zip(own).filter(|_| frames.has(&frame.id))
        };
        let finding = async {
            let mut frames = self.tab.frames.subscribe();
            let found = frames
                .wait_for(|frames| !frames.has(&frame.id) || worlds(frames).is_some())
                .await;
            Ok(found.ok().and_then(|frames| worlds(&frames)))
        };
        let Some(((_, page_world), (session, own_world))) = self.tab.unless_dialog(finding).await?
        else {
            self.check_current()?;
            let message = "the frame is no longer in the page; `switch-to-main` leaves it";
            return Err(Fault::failed(ErrorCode::BrowserElementNotFound, message));
        };
        let path = [&self.path[..], path].concat();
        Ok(Self {
            session,
            page_world,
            own_world,
            path,
            around: Map::new(),
            ..self.clone()
        })
    }

    /// Takes a point in this document to the tab's viewport, unless something covers a frame on the
    /// way.
    pub async fn to_viewport(&self, mut point: Point) -> Result<Point> {
        for frame in self.path.iter().rev() {
            point = self
                .tab
                .call_on_frame(frame, "throughFrame", &[json!(point)])
                .await?;
        }
        Ok(point)
    }

    /// Calls a function of `page/*.js` in every other document of the tab, hidden ones too, at
    /// once. The answer comes when all have run it that are not silent.
    pub fn tell_others(
        &self,
        function: &'static str,
        arguments: &[Value],
    ) -> impl Future<Output = ()> + use<> {
        let top = self
            .tab
            .state
            .borrow()
            .own_world
            .clone()
            .map(|world| (self.tab.session.clone(), world));
        let frames = self.tab.frames.borrow();
        let inner = frames
            .worlds
            .iter()
            .filter(|((id, is_page), _)| !is_page && frames.has(id));
        let others = inner
            .map(|(_, world)| world)
            .chain(&top)
            .filter(|(_, world)| *world != self.own_world);
        let calls = others.map(|(session, world)| {
            let mut call = invocation(function, &Map::new(), arguments);
            call["uniqueContextId"] = world.as_str().into();
            session.run("Runtime.callFunctionOn", call)
        });
        let calls = join_all(calls);
        async { drop(timeout(FRAME_PATIENCE, calls).await) }
    }

    /// Whether the element that this is about has a shadow root that no script can enter.
    pub async fn has_closed_root(&self) -> Result<bool> {
        let element = self.hold("itself").await?;
        let node = self
            .tab
            .ask::<Value>(
                &self.session,
                "DOM.describeNode",
                json!({"objectId": element}),
            )
            .await;
        self.session
            .send("Runtime.releaseObject", json!({"objectId": element}));
        Ok(node?["node"]["shadowRoots"][0]["shadowRootType"] == "closed")
    }
}

impl Tab {
    /// Calls a function of `page/*.js` with the frame's element as `this`.
    pub async fn call_on_frame<T: serde::de::DeserializeOwned>(
        &self,
        frame: &Frame,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<T> {
        self.call(
            &frame.outer,
            ("objectId", frame.element.clone()),
            invocation(function, &Map::new(), arguments),
        )
        .await
    }
}
