//! The changes that Kelpie's methods and browser-control have in common.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Change, Job, Progress};
use crate::{
    fault::{Fault, Result, code},
    limits::ELEMENT_POLL,
    tab::{Destination, Key, Page, Point, Tab},
};

/// How an element is named.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Target<'a> {
    Selector(&'a str),
    Ref(&'a str),
}

/// How text goes into a field.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    Replace,
    /// Replaces, key by key, with this pause between keys.
    Type(Duration),
    Append,
}

#[derive(Deserialize)]
struct Aim {
    point: Point,
    element: Value,
}

#[derive(Deserialize)]
struct Field {
    /// A date, colour or slider, which takes no text from a keyboard.
    picked: bool,
}

/// The codes of an element that may yet become usable.
const NOT_YET: &[&str] = &["ELEMENT_NOT_FOUND", "ELEMENT_NOT_VISIBLE", "ELEMENT_DISABLED"];

impl Job {
    pub async fn go(&self, tab: &Arc<Tab>, destination: &Destination) -> Result<()> {
        // A browser that is already dead must not make the navigation uncertain.
        self.browser.ping().await?;
        self.pinned_tab()?;
        self.change(Change::Navigation, tab.go(destination)).await
    }

    /// Returns a description of the element that was clicked.
    pub async fn click(&self, page: &Page, target: Target<'_>, patience: Duration) -> Result<Value> {
        let Aim { point, element } = patiently(patience, || aim(page, &target)).await?;
        self.input(page, page.click(point)).await?;
        if page.afterwards("finishClick").await? == Some(false) {
            self.advance(Progress::InFlight(Change::Input));
            let message = "the page was not seen to get the click; if the browser shows a prompt of its own, reload";
            return Err(Fault::failed(code::WEBVIEW_ERROR, message));
        }
        Ok(element)
    }

    /// Returns the text that the field then holds, if the page is still there to say.
    pub async fn enter(
        &self,
        page: &Page,
        target: Target<'_>,
        text: &str,
        entry: Entry,
        patience: Duration,
    ) -> Result<Option<String>> {
        let append = json!(entry == Entry::Append);
        let arguments = [json!(target), json!(text), append.clone()];
        let field: Field = patiently(patience, || page.call("chooseField", &arguments)).await?;
        self.input(page, page.call::<()>("focusField", &[append])).await?;
        match entry {
            _ if field.picked => self.input(page, page.call("pickValue", &[json!(text)])).await?,
            Entry::Type(pause) if !text.is_empty() => self.type_keys(page, text, pause).await?,
            Entry::Append if text.is_empty() => {}
            _ => self.input(page, page.insert(text)).await?,
        }
        page.afterwards("fieldValue").await
    }

    pub async fn press(&self, page: &Page, key: &Key) -> Result<()> {
        page.confirm().await?;
        self.input(page, page.press(key)).await?;
        page.afterwards::<()>("nextFrame").await.map(drop)
    }

    /// Turns the wheel over the middle of the viewport.
    pub async fn scroll(&self, page: &Page, by: Point) -> Result<()> {
        let view = page.view().await?;
        let middle = Point { x: f64::from(view.width) / 2.0, y: f64::from(view.height) / 2.0 };
        self.input(page, page.wheel(middle, by)).await?;
        page.afterwards::<()>("scrollingEnds").await.map(drop)
    }

    async fn type_keys(&self, page: &Page, text: &str, pause: Duration) -> Result<()> {
        for (index, character) in text.chars().enumerate() {
            if index > 0 {
                sleep(pause).await;
            }
            match Key::typing(character) {
                Some(key) => self.input(page, page.press(&key)).await?,
                // As keys, a newline would submit the form and a tab would leave the field.
                None => self.input(page, page.insert(&character.to_string())).await?,
            }
        }
        Ok(())
    }

    async fn input(&self, page: &Page, sending: impl Future<Output = Result<()>>) -> Result<()> {
        page.check_current()?;
        let sent = self.change(Change::Input, sending).await;
        if matches!(sent, Err(Fault::Dialog(_))) {
            self.advance(Progress::Touched);
        }
        sent
    }
}

/// Puts the pointer on the element. Moving it there can bring up a cover, hence the second look.
async fn aim(page: &Page, target: &Target<'_>) -> Result<Aim> {
    let aim: Aim = page.call("aimClick", &[json!(target)]).await?;
    page.check_current()?;
    page.hover(aim.point).await?;
    page.call::<()>("guardClick", &[json!(aim.point)]).await?;
    Ok(aim)
}

async fn patiently<T, F: Future<Output = Result<T>>>(patience: Duration, look: impl Fn() -> F) -> Result<T> {
    let deadline = Instant::now() + patience;
    loop {
        match look().await {
            Err(fault) if NOT_YET.contains(&fault.code()) && Instant::now() < deadline => sleep(ELEMENT_POLL).await,
            found => return found,
        }
    }
}
