//! Waits for an element to come or to go.

use drover_proto::ErrorCode;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    error::{Error, Result},
    job::Job,
    limits::ELEMENT_POLL,
    mutex::lock,
    tab::FoundElement,
};

impl Job {
    /// Waits, for as long as the job may, until the element is in this state. Returns what was last
    /// seen of it. A look fails outright if it has nowhere to search, and otherwise gives the
    /// result of its search.
    pub async fn await_state<'a>(
        &self,
        state: &str,
        look: impl Fn() -> BoxFuture<'a, Result<Result<FoundElement>>>,
    ) -> Result<Value> {
        let awaits_absence = ["hidden", "detached"].contains(&state);
        let mut was_seen = false;
        loop {
            let awaited = match look().await? {
                Ok(FoundElement { facts, .. }) => {
                    was_seen = true;
                    let is_reached = match state {
                        "attached" => true,
                        "detached" => false,
                        "hidden" => facts.sight["visible"] != true,
                        _ => facts.sight[state] == true,
                    };
                    if is_reached {
                        return Ok(facts.sight);
                    }
                    state.to_owned()
                }
                Err(Error::Failed(miss)) if miss.code == ErrorCode::BrowserElementNotFound => {
                    let facts = miss.diagnostics.unwrap_or_default();
                    // "Saving changes" has not gone while "Saving changes to disk" shows, unless
                    // they are two things.
                    let is_in_doubt = (facts["showsWords"] == true && !was_seen)
                        || facts["unreadFrames"].is_array();
                    if awaits_absence && !is_in_doubt {
                        return Ok(Value::Null);
                    }
                    let has_near_miss = facts["candidates"].get(0).is_some() || is_in_doubt;
                    if has_near_miss {
                        format!("{state} ({})", miss.message)
                    } else {
                        state.to_owned()
                    }
                }
                Err(error) => return Err(error),
            };
            lock(&self.record).awaited = Some(awaited);
            sleep(ELEMENT_POLL).await;
        }
    }
}
