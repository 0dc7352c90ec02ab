//! Waits for an element to come or to go.

use drover_host::mutex::lock;
use drover_proto::ErrorCode;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    error::{Error, ErrorDetail, Result},
    job::Job,
    limits::ELEMENT_POLL,
    tab::FoundElement,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ElementState {
    Attached,
    Detached,
    Visible,
    /// An element that is not there counts as hidden too.
    Hidden,
    Enabled,
}

impl ElementState {
    fn name(self) -> &'static str {
        match self {
            Self::Attached => "attached",
            Self::Detached => "detached",
            Self::Visible => "visible",
            Self::Hidden => "hidden",
            Self::Enabled => "enabled",
        }
    }

    fn is_reached_by(self, appearance: &Value) -> bool {
        match self {
            Self::Attached => true,
            Self::Detached => false,
            Self::Visible => appearance["visible"] == true,
            Self::Hidden => appearance["visible"] != true,
            Self::Enabled => appearance["enabled"] == true,
        }
    }

    /// Says what is still awaited after a search that found nothing, unless that ends the wait.
    fn awaited_after(self, miss: ErrorDetail, was_seen: bool) -> Option<String> {
        let facts = miss.diagnostics.unwrap_or_default();
        // "Saving changes" has not gone while "Saving changes to disk" shows, unless they are two
        // things.
        let is_in_doubt =
            (facts["showsWords"] == true && !was_seen) || facts["unreadFrames"].is_array();
        if matches!(self, Self::Hidden | Self::Detached) && !is_in_doubt {
            None
        } else if is_in_doubt || facts["candidates"].get(0).is_some() {
            Some(format!("{} ({})", self.name(), miss.message))
        } else {
            Some(self.name().to_owned())
        }
    }
}

impl Job {
    /// Waits, for as long as the job may, until the element is in this state. Returns what was last
    /// seen of it. A look fails outright if it has nowhere to search, and otherwise gives the
    /// result of its search.
    pub async fn await_state<'a>(
        &self,
        state: ElementState,
        look: impl Fn() -> BoxFuture<'a, Result<Result<FoundElement>>>,
    ) -> Result<Value> {
        let mut was_seen = false;
        loop {
            let awaited = match look().await? {
                Ok(found) if state.is_reached_by(&found.facts.appearance) => {
                    return Ok(found.facts.appearance);
                }
                Ok(_) => {
                    was_seen = true;
                    state.name().to_owned()
                }
                Err(Error::Failed(miss)) if miss.code == ErrorCode::BrowserElementNotFound => {
                    match state.awaited_after(miss, was_seen) {
                        Some(awaited) => awaited,
                        None => return Ok(Value::Null),
                    }
                }
                Err(error) => return Err(error),
            };
            lock(&self.record).awaited = Some(awaited);
            sleep(ELEMENT_POLL).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_element_has_gone_only_if_nothing_leaves_that_in_doubt() {
        let has_gone = |diagnostics, was_seen| {
            let miss = ErrorDetail {
                code: ErrorCode::BrowserElementNotFound,
                message: String::new(),
                diagnostics: Some(diagnostics),
            };
            ElementState::Hidden.awaited_after(miss, was_seen).is_none()
        };
        assert!(has_gone(json!({}), false));
        assert!(!has_gone(json!({"unreadFrames": ["iframe"]}), true));
        assert!(!has_gone(json!({"showsWords": true}), false));
        assert!(has_gone(json!({"showsWords": true}), true));
    }
}
