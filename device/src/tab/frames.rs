//! The frames of a tab, and the ways from a document into them and out again.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use drover_engine::{FrameEvent, Realm, World};
use drover_proto::ErrorCode;
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::{
    Page, Point, Tab,
    script::{Frame, invocation},
};
use crate::{
    error::{Error, Result},
    limits::FRAME_TIMEOUT,
};

/// All of a tab's frames but the top one, by their ids.
#[derive(Default)]
pub(super) struct Frames {
    ids: HashSet<String>,
    /// These have a document, though its realms may not have been reported yet.
    with_document: HashSet<String>,
    realms: HashMap<(String, World), Arc<dyn Realm>>,
}

impl Frames {
    pub fn has(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn leave_page(&mut self) {
        self.ids.clear();
        self.with_document.clear();
    }

    pub fn apply(&mut self, event: FrameEvent) {
        match event {
            FrameEvent::Attached(id) => {
                self.ids.insert(id);
            }
            FrameEvent::HasDocument(id) => {
                self.with_document.insert(id);
            }
            FrameEvent::Detached(id) => {
                self.ids.remove(&id);
                self.with_document.remove(&id);
            }
            FrameEvent::Crashed(id) => {
                self.ids.remove(&id);
            }
            FrameEvent::RealmCreated {
                frame,
                world,
                realm,
            } => {
                self.ids.insert(frame.clone());
                self.realms.insert((frame, world), realm);
            }
            FrameEvent::RealmsDestroyed(gone) => {
                self.realms
                    .retain(|_, realm| gone.iter().all(|id| id != realm.id()));
            }
        }
    }

    fn has_document(&self, id: &str) -> bool {
        self.with_document.contains(id) || self.realm(id, World::Page).is_some()
    }

    fn realm(&self, id: &str, world: World) -> Option<Arc<dyn Realm>> {
        self.realms.get(&(id.to_owned(), world)).cloned()
    }

    /// Returns the frame's page realm and its isolated one, once it has both.
    fn both_realms(&self, id: &str) -> Option<[Arc<dyn Realm>; 2]> {
        if !self.has(id) {
            return None;
        }
        Some([
            self.realm(id, World::Page)?,
            self.realm(id, World::Isolated)?,
        ])
    }

    fn isolated_realms(&self) -> impl Iterator<Item = &Arc<dyn Realm>> {
        self.realms
            .iter()
            .filter(|((id, world), _)| *world == World::Isolated && self.has(id))
            .map(|(_, realm)| realm)
    }
}

impl Page {
    /// Returns the document in the frame that this is about.
    pub async fn enter(&self) -> Result<Self> {
        self.within(&[self.frame().await?]).await
    }

    /// Does the same without waiting, for a frame that may have no document yet, as when it is
    /// loaded lazily.
    pub(super) async fn enter_if_loaded(&self) -> Result<Option<Self>> {
        let frame = self.frame().await?;
        if !self.tab.frames.borrow().has_document(&frame.id) {
            return Ok(None);
        }
        self.within(&[frame]).await.map(Some)
    }

    async fn frame(&self) -> Result<Arc<Frame>> {
        let element = self.hold("asFrame").await?;
        // An element that holds no frame gets an id which the tab has no frame for.
        let id = self
            .tab
            .ask(|| element.content_frame())
            .await?
            .unwrap_or_default();
        Ok(Arc::new(Frame { id, element }))
    }

    /// Goes from the top document to that of the frame which the tab was last switched to.
    pub async fn current_frame(&self) -> Result<Self> {
        let path = self.tab.notes().path.clone();
        self.within(&path).await
    }

    /// Returns the document at the end of a path of frames that starts in this one.
    pub async fn within(&self, path: &[Arc<Frame>]) -> Result<Self> {
        let Some(frame) = path.last() else {
            return Ok(self.clone());
        };
        let waiting = async {
            let mut frames = self.tab.frames.subscribe();
            let settled = frames
                .wait_for(|frames| {
                    !frames.has(&frame.id) || frames.both_realms(&frame.id).is_some()
                })
                .await;
            Ok(settled
                .ok()
                .and_then(|frames| frames.both_realms(&frame.id)))
        };
        let Some([page_realm, isolated_realm]) = self.tab.unless_dialog(waiting).await? else {
            self.check_current()?;
            let message = "the frame is no longer in the page; `switch-to-main` leaves it";
            return Err(Error::failed(ErrorCode::BrowserElementNotFound, message));
        };
        Ok(Self {
            page_realm,
            isolated_realm,
            path: [&self.path[..], path].concat(),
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
    /// once. The future ends when all have run it that are not silent, and need not be awaited.
    pub fn broadcast(
        &self,
        function: &'static str,
        arguments: &[Value],
    ) -> impl Future<Output = ()> + use<> {
        let top = self.tab.state.borrow().isolated_realm.clone();
        let frames = self.tab.frames.borrow();
        let calls = frames
            .isolated_realms()
            .chain(&top)
            .filter(|realm| realm.id() != self.isolated_realm.id())
            .map(|realm| realm.call(invocation(function, &Map::new(), arguments)));
        let calls = join_all(calls);
        async {
            // A frame that hangs or has gone must not hold up the job.
            let _ = timeout(FRAME_TIMEOUT, calls).await;
        }
    }

    /// Whether the element that this is about has a shadow root that no script can enter.
    pub async fn has_closed_root(&self) -> Result<bool> {
        let element = self.hold("itself").await?;
        self.tab.ask(|| element.has_closed_shadow_root()).await
    }
}

impl Tab {
    /// Calls a function of `page/*.js` with the frame's element as `this`.
    pub async fn call_on_frame<T: DeserializeOwned>(
        &self,
        frame: &Frame,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<T> {
        self.call_on(&*frame.element, function, arguments).await
    }
}
