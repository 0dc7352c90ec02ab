//! Ticks boxes and chooses options, and sees that the page took that.

use std::time::Duration;

use drover_proto::ErrorCode;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{clicking::until_still, retry_until_usable};
use crate::{
    error::{Error, Result},
    job::Job,
    limits::ELEMENT_POLL,
    tab::{Click, FoundElement, Page, Purpose, Target},
};

/// A page may show a choice only once its own state, or its server, has taken it.
const MIN_ANSWER_WAIT: Duration = Duration::from_secs(1);
const MAX_ANSWER_WAIT: Duration = Duration::from_secs(5);

/// What has become of a list's options.
#[derive(Default)]
pub struct Choice {
    pub chosen: Vec<Value>,
    /// A list of several choices had these before, and has them no more.
    pub deselected: Vec<Value>,
}

/// An element that has been given input, and the way to find it again.
struct Changed<'a> {
    page: &'a Page,
    target: Target<'a>,
    purpose: Purpose,
    found: &'a FoundElement,
}

impl Job {
    pub async fn set_checked(
        &self,
        page: &Page,
        target: Target<'_>,
        wanted: bool,
        max_wait: Duration,
    ) -> Result<FoundElement> {
        let arguments = [json!(wanted)];
        let (found, aim) = until_still(max_wait, || async {
            let (found, is_ticked) = page
                .find_then::<bool>(target, Purpose::Box, "tickOf", &arguments)
                .await?;
            if is_ticked == wanted {
                return Ok((found, None));
            }
            let spot = found.element.call("aimClick", &[]).await?;
            Ok((found.clone(), Some(self.aim(found, spot).await?)))
        })
        .await?;
        let Some(aim) = aim else { return Ok(found) };
        self.press_at(&aim, Click::PLAIN).await?;
        let changed = Changed {
            page,
            target,
            purpose: Purpose::Box,
            found: &found,
        };
        if !changed.holds_soon("hasTick", &arguments, max_wait).await? {
            let message = "the box was clicked, and the page kept it as it was; look at the page";
            return Err(Error::failed(ErrorCode::BrowserWebviewError, message));
        }
        Ok(found)
    }

    /// With `add`, a list of several choices keeps those that it has.
    pub async fn select(
        &self,
        page: &Page,
        target: Target<'_>,
        choices: Value,
        add: bool,
        max_wait: Duration,
    ) -> Result<(FoundElement, Choice)> {
        let arguments = [choices, json!(add)];
        let (found, chosen): (FoundElement, Vec<Value>) = retry_until_usable(max_wait, || {
            page.find_then(target, Purpose::Select, "findOptions", &arguments)
        })
        .await?;
        let deselected = match self
            .input(page, found.element.call("selectOptions", &arguments))
            .await
        {
            Err(Error::Dialog(_)) => Vec::new(),
            deselected => deselected?,
        };
        let changed = Changed {
            page,
            target,
            purpose: Purpose::Select,
            found: &found,
        };
        if !changed.holds_soon("hasChosen", &[], max_wait).await? {
            let message =
                "the option was chosen, and the page went back to the one before; look at the page";
            return Err(Error::failed(ErrorCode::BrowserWebviewError, message));
        }
        Ok((found, Choice { chosen, deselected }))
    }
}

impl Changed<'_> {
    /// Whether a function of the page soon says yes of the element. One that has gone, or whose
    /// page has, took its input.
    async fn holds_soon(
        &self,
        function: &'static str,
        arguments: &[Value],
        max_wait: Duration,
    ) -> Result<bool> {
        let Self {
            page,
            target,
            purpose,
            found,
        } = *self;
        let deadline = Instant::now() + max_wait.clamp(MIN_ANSWER_WAIT, MAX_ANSWER_WAIT);
        let look = async || match found.element.call(function, arguments).await {
            Err(Error::Failed(_)) => {
                // It may have been drawn anew. With fewer matches than before, the one that is
                // found is another.
                let again = page.find(target, purpose).await?;
                if again.facts.matches != found.facts.matches {
                    return Ok(true);
                }
                again.element.call(function, arguments).await
            }
            answer => answer,
        };
        loop {
            match page.unless_left(look()).await {
                Ok(Some(false)) if Instant::now() < deadline => sleep(ELEMENT_POLL).await,
                Ok(Some(false)) => return Ok(false),
                Ok(_) | Err(Error::Failed(_) | Error::Declined(_)) => return Ok(true),
                Err(error) => return Err(error),
            }
        }
    }
}
