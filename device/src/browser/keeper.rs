//! Has a browser ready for each job, whatever became of the last one.

use std::sync::Arc;

use anyhow::bail;
use tokio::sync::Mutex;

use super::Browser;
use crate::{chromium::Chromium, guard::Guard};

pub struct Keeper {
    chromium: Chromium,
    pub guard: Arc<Guard>,
    state: Mutex<State>,
}

enum State {
    Idle,
    Running(Arc<Browser>),
    Closed,
}

impl Keeper {
    pub fn new(chromium: Chromium, guard: Guard) -> Self {
        Self { chromium, guard: Arc::new(guard), state: Mutex::new(State::Idle) }
    }

    /// Starts the browser if it is not running. Doing so only on demand means that a browser
    /// which keeps crashing costs nothing between jobs, and that a closed window stays closed.
    pub async fn browser(&self) -> anyhow::Result<Arc<Browser>> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Running(browser) if !browser.is_gone() => return Ok(browser.clone()),
            State::Running(browser) => {
                tracing::warn!("the browser has exited; starting it again");
                browser.kill().await;
            }
            State::Closed => bail!("the device is shutting down; try again once it is back"),
            State::Idle => {}
        }
        *state = State::Idle;
        let browser = Arc::new(Browser::launch(&self.chromium, &self.guard).await?);
        *state = State::Running(browser.clone());
        Ok(browser)
    }

    pub async fn close(&self) {
        let before = std::mem::replace(&mut *self.state.lock().await, State::Closed);
        if let State::Running(browser) = before {
            browser.close().await;
        }
    }
}
