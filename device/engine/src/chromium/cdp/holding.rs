//! Has a browser hold requests only while something needs that, since it slows every navigation.

use drover_host::mutex::lock;
use serde_json::json;

use super::Session;

impl Session {
    /// Says whether this session needs its requests held. They are held on the browser's own
    /// session, which also sees those of frames and workers, so other tabs' requests are held too.
    pub fn hold_requests(&self, is_needed: bool) {
        let browser = self.browser();
        let mut holders = lock(&self.holders);
        let was_holding = !holders.is_empty();
        if is_needed {
            holders.insert(self.id.clone());
        } else {
            holders.remove(&self.id);
        }
        match (was_holding, !holders.is_empty()) {
            (false, true) => {
                browser.send("Fetch.enable", json!({"patterns": [{"urlPattern": "*"}]}))
            }
            (true, false) => browser.send("Fetch.disable", json!({})),
            _ => {}
        }
    }

    /// A document that has already loaded learns that requests are held only when its own session
    /// is told of it.
    pub fn notice_holding(&self) {
        self.send("Fetch.enable", json!({"patterns": []}));
        self.send("Fetch.disable", json!({}));
    }
}
