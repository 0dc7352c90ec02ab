//! Has Chromium send a picture whenever a tab changes, for as long as anybody wants them.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Tab;

const QUALITY: u8 = 70;

pub struct Still {
    /// A JPEG in base64.
    pub jpeg: String,
    /// What it shows, in CSS pixels.
    pub width: f64,
    pub height: f64,
}

/// The pictures stop when the last of these is dropped. They are as wide as the widest asks.
pub struct Filming {
    pub tab: Arc<Tab>,
    max_width: u32,
}

impl Still {
    pub(super) fn of(frame: &Value) -> Option<Arc<Self>> {
        let side = |name: &str| frame["metadata"][name].as_f64();
        Some(Arc::new(Self {
            jpeg: frame["data"].as_str()?.to_owned(),
            width: side("deviceWidth")?,
            height: side("deviceHeight")?,
        }))
    }
}

impl Filming {
    pub fn start(tab: Arc<Tab>, max_width: u32) -> Self {
        tab.refilm(|widths| widths.push(max_width));
        Self { tab, max_width }
    }
}

impl Drop for Filming {
    fn drop(&mut self) {
        self.tab.refilm(|widths| {
            widths
                .iter()
                .position(|width| *width == self.max_width)
                .map(|index| widths.swap_remove(index));
        });
    }
}

impl Tab {
    fn refilm(&self, change: impl FnOnce(&mut Vec<u32>)) {
        let widths = &mut self.notes().film_widths;
        let before = widths.iter().max().copied();
        change(widths);
        let widest = widths.iter().max().copied();
        if widest == before {
            return;
        }
        if before.is_some() {
            self.send("Page.stopScreencast", json!({}));
        }
        self.still.send_replace(None);
        if let Some(width) = widest {
            self.send(
                "Page.startScreencast",
                json!({"format": "jpeg", "quality": QUALITY, "maxWidth": width}),
            );
        }
    }
}
