//! How an action names its element, and the way to the document that has it.

use std::{sync::Arc, time::Duration};

use drover_ops::operations::browser::Matching;
use drover_proto::ErrorCode;
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    job::{Job, retry_until_usable},
    tab::{Page, Point, Purpose, Selector, Tab, Target},
};

#[derive(Debug, PartialEq)]
pub struct Element {
    pub query: Query,
    pub wait: Wait,
}

#[derive(Debug, PartialEq)]
pub enum Query {
    /// CSS, or an element's text or name, within the frame that the tab was last switched to.
    Selector {
        text: String,
        nth: Option<u64>,
        partial: bool,
        kelpie: bool,
    },
    /// The field that has the focus, within that same frame.
    Focused,
    /// A number from an annotated screenshot. Those belong to the top document.
    Annotation(u64),
    /// A reference from the tab's latest snapshot.
    Ref(String),
    /// The steps of a locator, from the top document.
    Locator(Vec<Value>),
    /// Whatever is at this point of the viewport.
    AtPoint(Point),
}

/// How long an action waits for its element to be there and usable.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wait {
    For(Duration),
    /// The time counts from the job's start, so waiting for the tab or for a frame is part of it.
    SinceJobBegan(Duration),
}

/// A document, and what to search for in it.
pub struct Search<'a> {
    pub page: Page,
    target: SearchTarget<'a>,
}

enum SearchTarget<'a> {
    Given(Target<'a>),
    /// This step of a locator was worked out from the page.
    Step([Value; 1]),
}

impl Search<'_> {
    pub fn target(&self) -> Target<'_> {
        match &self.target {
            SearchTarget::Given(target) => *target,
            SearchTarget::Step(step) => Target::Locator(step),
        }
    }
}

impl Element {
    pub fn time_left(&self, job: &Job) -> Duration {
        match self.wait {
            Wait::For(time) => time,
            Wait::SinceJobBegan(time) => time.saturating_sub(job.begun.elapsed()),
        }
    }

    /// Takes the tab's turn, and waits for any frames that the query names.
    pub async fn search(&self, job: &Job) -> Result<Search<'_>> {
        let tab = job.tab().await?;
        match self.query {
            Query::Locator(_) => {
                retry_until_usable(self.time_left(job), || self.query.search(job, &tab)).await
            }
            _ => self.query.search(job, &tab).await,
        }
    }
}

impl Query {
    pub fn selector(text: &str, matching: Matching) -> Self {
        Self::Selector {
            text: text.to_owned(),
            nth: matching.nth,
            partial: matching.partial,
            kelpie: matching.kelpie_matching,
        }
    }

    pub async fn search(&self, job: &Job, tab: &Arc<Tab>) -> Result<Search<'_>> {
        let top = job.page_of(tab.clone()).await?;
        let (page, target) = match *self {
            Self::Selector {
                ref text,
                nth,
                partial,
                kelpie,
            } => {
                let selector = Selector {
                    selector: text,
                    nth,
                    partial,
                    kelpie,
                };
                (top.current_frame().await?, Target::Selector(selector))
            }
            Self::Focused => (top.current_frame().await?, Target::Focus(())),
            Self::Annotation(number) => (top, Target::Annotation(number)),
            Self::Ref(ref reference) => {
                check_reference(tab, reference)?;
                (top, Target::Ref(reference))
            }
            Self::Locator(ref steps) => return descend(top, steps).await,
            Self::AtPoint(point) => {
                let target = SearchTarget::Step([step_to(&top, point).await?]);
                return Ok(Search { page: top, target });
            }
        };
        Ok(Search {
            page,
            target: SearchTarget::Given(target),
        })
    }
}

/// Takes a locator's steps of the kind `frame`, and leaves those after the last to the page.
pub async fn descend(mut page: Page, mut steps: &[Value]) -> Result<Search<'_>> {
    while let Some(at) = steps.iter().position(|step| step["kind"] == "frame") {
        let mut to_frame = steps[..at].to_vec();
        to_frame.push(json!({"kind": "css", "value": steps[at]["value"]}));
        let frame = page
            .find(Target::Locator(&to_frame), Purpose::Frame)
            .await?;
        page = frame.element.enter().await?;
        steps = &steps[at + 1..];
    }
    Ok(Search {
        page,
        target: SearchTarget::Given(Target::Locator(steps)),
    })
}

/// The page's script goes on to check that the reference's node is still there.
fn check_reference(tab: &Tab, reference: &str) -> Result<()> {
    if tab
        .state()
        .snapshot
        .is_some_and(|name| reference.starts_with(&name))
    {
        return Ok(());
    }
    let message = "the ref is not from this tab's latest snapshot, or the page has changed since; \
                   take a new snapshot";
    Err(Error::declined(ErrorCode::BrowserStaleReference, message))
}

/// Where there is no element, the step matches nothing.
async fn step_to(page: &Page, point: Point) -> Result<Value> {
    let there: Value = page.call("inspectPoint", &[json!(point)]).await?;
    let selector = there["elementFromPoint"]["selector"].as_str();
    Ok(json!({"kind": "css", "value": selector.unwrap_or(":not(*)")}))
}
