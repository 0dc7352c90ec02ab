//! The browser's file chooser, for somebody who cannot see the device's screen.

use std::sync::Arc;

use drover_engine::FileChooser;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Tab;
use crate::error::Result;

/// A file for a page.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct File {
    pub name: String,
    /// The content is in base64.
    pub data: String,
    #[serde(default)]
    pub mime_type: String,
}

/// While one of these lasts, the tab's file choosers do not open, and are left in its notes
/// instead.
pub struct ChooserInterception(pub Arc<Tab>);

impl Tab {
    /// With no files, the page hears that the chooser was cancelled.
    pub async fn answer_chooser(&self, chooser: &dyn FileChooser, files: &[File]) -> Result<()> {
        let input = self.ask(|| chooser.input()).await?;
        self.call_on(&*input, "answerFileChooser", &[json!(files)])
            .await
    }
}

impl ChooserInterception {
    /// Call it before each press, since a frame from another site may have come since the last.
    pub fn hold(&self) {
        self.0.driver.set_file_chooser_interception(true);
    }
}

impl Drop for ChooserInterception {
    fn drop(&mut self) {
        self.0.driver.set_file_chooser_interception(false);
        self.0.notes().file_chooser = None;
    }
}
