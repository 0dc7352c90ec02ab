//! Has the browser send a picture whenever a tab changes, for as long as anybody wants them.

use std::sync::Arc;

use super::Tab;

const QUALITY: u8 = 70;

/// The pictures stop when the last of these is dropped. They are as wide as the widest asks.
pub struct Screencast {
    pub tab: Arc<Tab>,
    max_width: u32,
}

impl Screencast {
    pub fn start(tab: Arc<Tab>, max_width: u32) -> Self {
        tab.update_screencast(|widths| widths.push(max_width));
        Self { tab, max_width }
    }
}

impl Drop for Screencast {
    fn drop(&mut self) {
        self.tab.update_screencast(|widths| {
            if let Some(index) = widths.iter().position(|width| *width == self.max_width) {
                widths.swap_remove(index);
            }
        });
    }
}

impl Tab {
    fn update_screencast(&self, change: impl FnOnce(&mut Vec<u32>)) {
        let widths = &mut self.notes().screencast_widths;
        let before = widths.iter().max().copied();
        change(widths);
        let widest = widths.iter().max().copied();
        if widest == before {
            return;
        }
        if before.is_some() {
            self.driver.stop_screencast();
        }
        self.latest_frame.send_replace(None);
        if let Some(width) = widest {
            self.driver.start_screencast(QUALITY, width);
        }
    }
}
