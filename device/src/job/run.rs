//! Runs a job within its time, stops what it began if it is cut short, and says how it ended.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use drover_proto::{limits::MAX_RESULT_BYTES, v1::Attachment};
use futures_util::future::{join, join_all};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Change, Job, JobContext, JobTarget, Progress, Record, busy_tab};
use crate::{
    error::{Error, Result},
    limits::{FOLLOW_NAVIGATION, STOP_TIMEOUT},
    tab::{Dialog, Picture, Screencast, Tab},
};

/// A result keeps this much room for what surrounds the value and the attachment.
const REPORT_OVERHEAD_BYTES: usize = 64 * 1024;

/// A tab that a page has asked for gets this long to open, and as long again for its page to load.
const NEW_TAB_WAIT: Duration = Duration::from_secs(2);
/// A job that ends sooner was not held up by its tab's being behind another.
const BEHIND_POLL: Duration = Duration::from_millis(20);
/// Nobody looks at the pictures that keep a tab drawn.
const THUMBNAIL_WIDTH: u32 = 16;

/// A request that has been checked and can be carried out.
pub trait Work {
    fn target(&self) -> JobTarget;

    fn time_allowed(&self) -> Duration;

    /// It is called again if the document is replaced before anything has been changed.
    fn serve(&self, job: &Job) -> impl Future<Output = Result<Reply>> + Send;
}

pub struct Reply {
    pub value: Value,
    pub attachment: Option<Attachment>,
}

pub struct JobResult {
    pub result: Result<Reply>,
    pub progress: Progress,
    pub final_tab: Option<FinalTab>,
}

/// Where a job left off.
pub struct FinalTab {
    pub tab_id: String,
    /// After a read this is the document that was read, and after a change the one that the tab
    /// shows now.
    pub document: String,
    pub dialog: Option<Dialog>,
    /// The page opened these tabs meanwhile. Each has its id and address.
    pub new_tabs: Vec<Value>,
}

pub async fn run(
    context: &JobContext,
    work: &impl Work,
    mutates: bool,
    cancel: &CancellationToken,
) -> JobResult {
    match cancel.run_until_cancelled(context.browser.ready()).await {
        Some(Ok(())) => {}
        Some(Err(error)) => return error.into(),
        None => return Error::Cancelled.into(),
    }
    let job = Job::new(context.clone(), work.target());
    let allowed = work.time_allowed();
    let serving = async {
        tokio::select! {
            biased;
            result = serve(&job, work) => result,
            never = job.keep_drawn() => match never {},
        }
    };
    let result = match cancel.run_until_cancelled(timeout(allowed, serving)).await {
        Some(Ok(result)) => result.and_then(Reply::bounded),
        Some(Err(_)) if job.record().queued => Err(busy_tab()),
        Some(Err(_)) if let Some(state) = job.record().awaited => {
            Err(Error::ElementTimedOut(state, allowed.as_millis()))
        }
        Some(Err(_)) => Err(Error::TimedOut(allowed.as_millis())),
        None => Err(Error::Cancelled),
    };
    match &result {
        Ok(_) => {
            let following = join(job.follow_navigation(), job.follow_new_tabs());
            cancel.run_until_cancelled(following).await;
        }
        Err(Error::Cancelled) => job.stop_change().await,
        Err(Error::TimedOut(_)) => {
            job.stop_change().await;
            cancel.run_until_cancelled(job.unblock()).await;
        }
        Err(_) => {}
    }
    let Record { progress, tab, .. } = job.record();
    let was_refused = progress == Progress::Untouched && matches!(result, Err(Error::Declined(_)));
    if mutates
        && !was_refused
        && let Some(tab) = tab
    {
        tab.forget_snapshot();
    }
    JobResult {
        result,
        progress,
        final_tab: job.final_tab(),
    }
}

async fn serve(job: &Job, work: &impl Work) -> Result<Reply> {
    loop {
        job.pinned_tab()?;
        match work.serve(job).await {
            Err(Error::DocumentGone) if job.record().progress == Progress::Untouched => {}
            result => return result,
        }
    }
}

impl Job {
    /// A tab behind another gets one frame a second, and most input waits for a frame. One that is
    /// in a screencast gets all.
    async fn keep_drawn(&self) -> Infallible {
        loop {
            sleep(BEHIND_POLL).await;
            if let Some(tab) = self.record().tab.filter(|_| self.browser.tabs().len() > 1) {
                let _screencast = Screencast::start(tab, THUMBNAIL_WIDTH);
                return pending().await;
            }
        }
    }

    /// Lets the next job find the page that this one's input led to.
    async fn follow_navigation(&self) {
        if let Record {
            progress: Progress::Touched,
            tab: Some(tab),
            page: Some((_, counts)),
            ..
        } = self.record()
        {
            // The job has succeeded, whatever becomes of that page.
            let _ = timeout(FOLLOW_NAVIGATION, tab.follow(counts)).await;
        }
    }

    /// Returns the tab, if its page has asked for another because of what this job did.
    fn opener(&self) -> Option<Arc<Tab>> {
        let Record { progress, tab, .. } = self.record();
        let has_asked = |tab: &Arc<Tab>| {
            tab.notes()
                .asked_for_tab_at
                .is_some_and(|at| at > self.begun)
        };
        tab.filter(|tab| progress != Progress::Untouched && has_asked(tab))
    }

    fn new_tabs(&self) -> Vec<Arc<Tab>> {
        let Some(opener) = self.opener() else {
            return Vec::new();
        };
        let is_new = |tab: &Arc<Tab>| {
            tab.opened_at > self.begun && tab.id != opener.id && tab.store.is(&opener.store)
        };
        self.tabs().into_iter().filter(is_new).collect()
    }

    /// Lets the reply name a tab that the page opened, and the next job find its page there.
    async fn follow_new_tabs(&self) {
        if self.opener().is_none() {
            return;
        }
        let mut tabs = self.browser.shared.tabs.subscribe();
        let opening = async { while self.new_tabs().is_empty() && tabs.changed().await.is_ok() {} };
        // The browser may refuse the tab, and then none comes.
        let _ = timeout(NEW_TAB_WAIT, opening).await;
        let opened = self.new_tabs();
        let loading = opened
            .iter()
            .map(|tab| tab.until_true(|state| state.counts.commits > 0 && state.loaded));
        // A tab that is slow to load is named all the same.
        let _ = timeout(NEW_TAB_WAIT, join_all(loading)).await;
    }

    /// A navigation or a script can be stopped. Input cannot be called back, so it stays in flight.
    async fn stop_change(&self) {
        let Record {
            progress: Progress::InFlight(change),
            tab: Some(tab),
            ..
        } = self.record()
        else {
            return;
        };
        let stopped = match change {
            Change::Navigation => timeout(STOP_TIMEOUT, tab.stop_loading()).await,
            Change::Script => timeout(STOP_TIMEOUT, tab.interrupt()).await,
            Change::Input | Change::Tabs | Change::Dialog | Change::Store => return,
        };
        if matches!(stopped, Ok(Ok(()))) {
            self.advance(Progress::Touched);
        }
    }

    /// Clears whatever made this job time out from the way of the next.
    async fn unblock(&self) {
        let page = async {
            // A tab that waits for its next page is silent too, and that is no fault.
            if let Some(tab) = self
                .record()
                .tab
                .filter(|tab| self.context.has_turn(tab) && !tab.state().between_pages)
            {
                // A page that stays stuck is replaced by the next navigation.
                let _ = timeout(STOP_TIMEOUT, tab.interrupt()).await;
            }
        };
        tokio::join!(page, self.browser.kill_if_hung());
    }

    fn final_tab(&self) -> Option<FinalTab> {
        let Record {
            progress,
            tab,
            page,
            ..
        } = self.record();
        let tab = tab?;
        let state = tab.state();
        let read = page
            .filter(|_| progress == Progress::Untouched)
            .map(|(document, _)| document);
        let new_tabs = self
            .new_tabs()
            .iter()
            .map(|tab| json!({"id": tab.id, "url": tab.state().url}))
            .collect();
        Some(FinalTab {
            tab_id: tab.id.clone(),
            document: read.unwrap_or(state.document),
            dialog: state.dialog,
            new_tabs,
        })
    }
}

impl Reply {
    pub fn of(value: Value) -> Self {
        value.into()
    }

    /// The picture's bytes belong at `pointer` in the final value.
    pub fn with_picture(value: Value, picture: Picture, pointer: &str) -> Self {
        Self::with_file(
            value,
            &format!("image/{}", picture.format),
            picture.bytes,
            pointer,
        )
    }

    pub fn with_file(value: Value, media_type: &str, bytes: Vec<u8>, pointer: &str) -> Self {
        let attachment = Attachment {
            media_type: media_type.to_owned(),
            data: bytes.into(),
            pointer: pointer.to_owned(),
        };
        Self {
            value,
            attachment: Some(attachment),
        }
    }

    pub fn bounded(self) -> Result<Self> {
        let attached = self
            .attachment
            .as_ref()
            .map_or(0, |attachment| attachment.data.len());
        if self.value.to_string().len() + attached + REPORT_OVERHEAD_BYTES > MAX_RESULT_BYTES {
            return Err(Error::too_large());
        }
        Ok(self)
    }
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        Self {
            value,
            attachment: None,
        }
    }
}

/// This is the result of a call that needed no tab.
impl From<Result<Value>> for JobResult {
    fn from(result: Result<Value>) -> Self {
        Self {
            result: result.map(Reply::of),
            progress: Progress::Untouched,
            final_tab: None,
        }
    }
}

/// This is the result of a job that never reached the browser.
impl From<Error> for JobResult {
    fn from(error: Error) -> Self {
        Self {
            result: Err(error),
            progress: Progress::Untouched,
            final_tab: None,
        }
    }
}
