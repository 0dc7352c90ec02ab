//! The device's clipboard, which all of its tabs share.

use drover_engine::Permission;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Browser, hidden_tab::HiddenTab};
use crate::{
    error::{Error, Result},
    tab::{Page, Store},
};

/// Only this origin may read the clipboard, and no page but Drover's own can have it.
const CLIPBOARD_ORIGIN: &str = "https://clipboard.drover.invalid";

#[derive(Deserialize)]
struct ClipboardRead {
    text: String,
}

impl Browser {
    /// Opens a page that may use the clipboard. It closes when the first of the pair is dropped.
    pub async fn clipboard_page(&self, store: &Store) -> Result<(HiddenTab, Page)> {
        for permission in [Permission::ClipboardRead, Permission::ClipboardWrite] {
            store
                .browser
                .grant(store.id.as_ref(), permission, Some(CLIPBOARD_ORIGIN))
                .await?;
        }
        let origin = Url::parse(CLIPBOARD_ORIGIN).map_err(Error::invalid)?;
        self.open_empty_page(store, &origin).await
    }

    pub async fn clipboard_text(&self) -> Result<String> {
        let (_hidden, page) = self.clipboard_page(&self.claim(None).await?.store).await?;
        text_on(&page).await
    }

    /// A clipboard that still has this text is left alone, since it may have a picture too.
    pub(super) async fn restore_clipboard(&self, text: &str) -> Result<()> {
        let (_hidden, page) = self.clipboard_page(&self.claim(None).await?.store).await?;
        if text_on(&page).await? != text {
            page.call::<Value>("writeClipboard", &[json!(text)]).await?;
        }
        Ok(())
    }
}

async fn text_on(page: &Page) -> Result<String> {
    let read: ClipboardRead = page.call("readClipboard", &[]).await?;
    Ok(read.text)
}
