//! The browser's file chooser, for somebody who cannot see the device's screen.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Tab,
    script::{WORLD, invocation},
};
use crate::{
    cdp::{Event, Session},
    fault::Result,
};

/// A file for a page.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct File {
    pub name: String,
    /// In base64.
    pub data: String,
    #[serde(default)]
    pub mime_type: String,
}

/// A page's wish for files, which has not been answered.
pub struct FileChooser {
    pub takes_several: bool,
    session: Session,
    frame: Value,
    /// The input, which need not be in the document.
    node: Value,
}

/// While one of these lasts, the tab's file choosers do not open, and are left in its notes
/// instead.
pub struct HeldChoosers(pub Arc<Tab>);

impl FileChooser {
    pub(super) fn of(opened: &Event, session: &Session) -> Self {
        let facts = opened.raw();
        Self {
            takes_several: facts["mode"] == "selectMultiple",
            session: session.clone(),
            frame: facts["frameId"].clone(),
            node: facts["backendNodeId"].clone(),
        }
    }

    /// With no files, the page hears that the chooser was cancelled.
    pub async fn answer(&self, tab: &Tab, files: &[File]) -> Result<()> {
        // Chromium answers with the world of that name which the frame already has.
        let world = json!({"frameId": self.frame, "worldName": WORLD});
        let world: Value = tab
            .ask(&self.session, "Page.createIsolatedWorld", world)
            .await?;
        let node =
            json!({"backendNodeId": self.node, "executionContextId": world["executionContextId"]});
        let input = tab
            .ask::<Value>(&self.session, "DOM.resolveNode", node)
            .await?["object"]["objectId"]
            .take();
        let call = invocation("answerFileChooser", &Map::new(), &[json!(files)]);
        let answered = tab
            .call(&self.session, ("objectId", input.clone()), call)
            .await;
        self.session
            .send("Runtime.releaseObject", json!({"objectId": input}));
        answered
    }
}

impl HeldChoosers {
    /// Call it before each press, since a frame from another site may have come since the last.
    pub fn hold(&self) {
        self.intercept(true);
    }

    fn intercept(&self, enabled: bool) {
        for session in self.0.frame_sessions().iter().chain([&self.0.session]) {
            session.send(
                "Page.setInterceptFileChooserDialog",
                json!({"enabled": enabled}),
            );
        }
    }
}

impl Drop for HeldChoosers {
    fn drop(&mut self) {
        self.intercept(false);
        self.0.notes().file_chooser = None;
    }
}
