//! Going to pages, and waiting for them and their elements.

use std::time::Duration;

use drover_ops::operations::{Call, browser};
use drover_proto::time::millis;
use serde_json::json;

use super::executor::JobMethod;
use crate::{
    action::{Action, Navigation, Query, describe_arrival, describe_location},
    error::Result,
    job::{ElementState, Job, Reply},
};

impl JobMethod for browser::Navigate {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        navigate(job, Navigation::Url(self.url.clone()), self.ask_first).await
    }
}

impl JobMethod for browser::Back {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        navigate(job, Navigation::History(-1), self.ask_first).await
    }
}

impl JobMethod for browser::Forward {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        navigate(job, Navigation::History(1), self.ask_first).await
    }
}

impl JobMethod for browser::Reload {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        navigate(job, Navigation::Reload, self.ask_first).await
    }
}

async fn navigate(job: &Job, to: Navigation, ask_first: bool) -> Result<Reply> {
    let action = Action::Navigate {
        to,
        ask_first,
        describe: true,
    };
    Ok(action.run(job).await?.value.into())
}

impl JobMethod for browser::GetCurrentUrl {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        Ok(describe_location(job, &tab).await?.into())
    }
}

/// A click's page may have loaded before this is asked, so each navigation counts until it has been
/// waited for.
impl JobMethod for browser::WaitForNavigation {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let known = tab.notes().known_navigations;
        let arrived = tab.until_true(|state| {
            state.counts.navigations() > known && state.loaded && !state.between_pages
        });
        tab.unless_dialog(arrived).await?;
        tab.notes().known_navigations = tab.state().counts.navigations();
        tab.check_arrival()?;
        Ok(describe_arrival(job, &tab, job.begun).await?.into())
    }
}

impl JobMethod for browser::WaitForElement {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let action = Action::WaitFor {
            query: Query::selector(&self.element.selector, self.element.matching),
            state: match self.state {
                browser::ElementState::Attached => ElementState::Attached,
                browser::ElementState::Visible => ElementState::Visible,
                browser::ElementState::Hidden => ElementState::Hidden,
            },
        };
        let element = action.run(job).await?.value;
        Ok(json!({"element": element, "waitTime": millis(job.begun.elapsed())}).into())
    }

    fn time_allowed(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.timeout))
    }
}
