//! The changes that Kelpie's methods, browser-control and scripts have in common.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Change, Job, Progress};
use crate::{
    fault::{Fault, Result, code},
    limits::ELEMENT_POLL,
    lock,
    tab::{Click, Destination, Key, Page, Point, Tab},
};

/// How an element is named.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Target<'a> {
    Selector(&'a str),
    Ref(&'a str),
    Annotation(u64),
    /// Steps that stay within one document.
    Locator(&'a [Value]),
}

/// How text goes into a field.
#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    /// After what is there, rather than in its place.
    pub append: bool,
    /// Key by key, with this pause between keys, rather than at once.
    pub pause: Option<Duration>,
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

#[derive(Deserialize)]
struct Tick {
    ticked: bool,
    label: Option<String>,
}

/// The codes of an element that may yet become usable.
const NOT_YET: &[&str] = &["ELEMENT_NOT_FOUND", "ELEMENT_NOT_VISIBLE", "ELEMENT_NOT_STILL", "ELEMENT_DISABLED"];
/// What a page may take over each typed key, besides the pause.
const KEY_ALLOWANCE: Duration = Duration::from_millis(50);

impl Entry {
    pub const REPLACE: Self = Self { append: false, pause: None };

    pub fn time_for(self, text: &str) -> Duration {
        self.pause.map_or(Duration::ZERO, |pause| (pause + KEY_ALLOWANCE) * text.chars().count() as u32)
    }
}

impl Job {
    pub async fn go(&self, tab: &Arc<Tab>, destination: &Destination) -> Result<()> {
        // A browser that is already dead must not make the navigation uncertain.
        tab.store.engine.run("Browser.getVersion", json!({})).await?;
        self.pinned_tab()?;
        let went = self.change(Change::Navigation, tab.go(destination)).await;
        tab.notes().known_navigations = tab.state().counts.navigations().saturating_sub(1);
        went
    }

    /// Goes so many pages through the tab's history.
    pub async fn step(&self, tab: &Arc<Tab>, steps: isize) -> Result<()> {
        let Some(entry) = tab.history_entry(steps).await? else {
            return Err(Fault::failed(code::NAVIGATION_ERROR, "the tab's history ends here; navigate to an address"));
        };
        self.browser.admit(&entry.url).await?;
        self.go(tab, &Destination::Entry(entry)).await
    }

    /// Returns a description of the element that was clicked.
    pub async fn click(&self, page: &Page, target: Target<'_>, how: Click, patience: Duration) -> Result<Value> {
        let mut aim = patiently(patience, || self.aim(page, target)).await;
        if aim.as_ref().is_err_and(|fault| fault.code() == "ELEMENT_NOT_STILL") {
            // Scrolling to an element, or hovering over it, may have moved it just once.
            aim = self.aim(page, target).await;
        }
        let Aim { point, element } = aim?;
        self.input(page, page.click(point, how)).await?;
        if page.afterwards("finishClick").await? == Some(false) {
            self.advance(Progress::InFlight(Change::Input));
            let message = "the page was not seen to get the click; if the browser shows a prompt of its own, reload";
            return Err(Fault::failed(code::WEBVIEW_ERROR, message));
        }
        Ok(element)
    }

    /// Puts the pointer on the element. Moving it there can bring up a cover, hence the second look.
    async fn aim(&self, page: &Page, target: Target<'_>) -> Result<Aim> {
        let aim: Aim = page.call("aimClick", &[json!(target)]).await?;
        let point = page.to_viewport(aim.point).await?;
        self.show_mark(page, aim.point).await?;
        page.check_current()?;
        page.hover(point).await?;
        page.call::<()>("guardClick", &[json!(aim.point)]).await?;
        Ok(Aim { point, ..aim })
    }

    pub async fn show_mark(&self, page: &Page, point: Point) -> Result<()> {
        if let Some(mark) = &self.seat.mark {
            page.call::<()>("showMark", &[json!(point), json!(mark)]).await?;
            sleep(Duration::from_millis(mark.glide_ms as u64)).await;
        }
        Ok(())
    }

    /// Clicks whatever is at the point.
    pub async fn tap(&self, page: &Page, point: Point) -> Result<()> {
        page.view().await?.check_holds(point)?;
        self.show_mark(page, point).await?;
        self.input(page, async { page.hover(point).await.and(page.click(point, Click::PLAIN).await) }).await
    }

    pub async fn swipe(&self, page: &Page, [from, to]: [Point; 2], duration: Duration, steps: u32) -> Result<()> {
        page.view().await?.check_holds(from)?;
        self.show_mark(page, from).await?;
        self.input(page, page.swipe(from, to, duration, steps)).await?;
        page.afterwards::<()>("scrollingEnds").await.map(drop)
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
        let arguments = [json!(target), json!(text), json!(entry.append)];
        let field: Field = patiently(patience, || page.call("chooseField", &arguments)).await?;
        self.input(page, page.call::<()>("focusField", &[json!(entry.append)])).await?;
        match entry.pause {
            _ if field.picked => self.input(page, page.call("pickValue", &[json!(text)])).await?,
            _ if text.is_empty() && entry.append => {}
            Some(pause) if !text.is_empty() => self.type_keys(page, text, pause).await?,
            _ => self.input(page, page.insert(text)).await?,
        }
        page.afterwards("fieldValue").await
    }

    pub async fn tick(&self, page: &Page, target: Target<'_>, wanted: bool, patience: Duration) -> Result<()> {
        let arguments = [json!(target), json!(wanted)];
        let before: Tick = patiently(patience, || page.call("tickOf", &arguments)).await?;
        if before.ticked == wanted {
            return Ok(());
        }
        self.click(page, before.label.as_deref().map_or(target, Target::Selector), Click::PLAIN, patience).await?;
        // A box that has gone, or whose page has, took the click.
        match page.afterwards_with::<Tick>("tickOf", &arguments).await {
            Ok(Some(after)) if after.ticked != wanted => Err(Fault::failed(
                code::WEBVIEW_ERROR,
                "the box was clicked, and the page kept it as it was; look at the page",
            )),
            Ok(_) | Err(Fault::Failed(_)) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    /// Returns the options that were chosen.
    pub async fn select(&self, page: &Page, target: Target<'_>, choices: Value, patience: Duration) -> Result<Value> {
        let arguments = |apply: bool| [json!(target), choices.clone(), json!(apply)];
        let trial = arguments(false);
        let chosen: Value = patiently(patience, || page.call("selectOptions", &trial)).await?;
        match self.input(page, page.call("selectOptions", &arguments(true))).await {
            Err(Fault::Dialog(_)) => Ok(chosen),
            made => made,
        }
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

    pub async fn type_keys(&self, page: &Page, text: &str, pause: Duration) -> Result<()> {
        for (index, character) in text.chars().enumerate() {
            if index > 0 && !pause.is_zero() {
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

    pub async fn input<T>(&self, page: &Page, sending: impl Future<Output = Result<T>>) -> Result<T> {
        page.check_current()?;
        page.tab.notes().known_navigations = page.counts.navigations();
        let sent = self.change(Change::Input, sending).await;
        if matches!(sent, Err(Fault::Dialog(_))) {
            self.advance(Progress::Touched);
        }
        sent
    }

    /// Waits, for as long as the job may, until what `sightOf` says of an element shows it in this state.
    pub async fn await_state<'a>(&self, state: &str, look: impl Fn() -> BoxFuture<'a, Result<Value>>) -> Result<Value> {
        loop {
            let sight = look().await?;
            let reached = match state {
                "attached" => !sight.is_null(),
                "detached" => sight.is_null(),
                "hidden" => sight["visible"] != true,
                _ => sight[state] == true,
            };
            if reached {
                return Ok(sight);
            }
            lock(&self.record).awaited = Some(state.to_owned());
            sleep(ELEMENT_POLL).await;
        }
    }

    pub async fn evaluate(&self, page: &Page, expression: &str) -> Result<Value> {
        // Sent to a page that is stuck, the script would run whenever that came free.
        page.confirm().await?;
        page.tab.notes().known_navigations = page.counts.navigations();
        self.change(Change::Script, page.evaluate(expression)).await
    }
}

/// Looks again and again for an element that is not usable yet.
pub async fn patiently<T, F: Future<Output = Result<T>>>(patience: Duration, look: impl Fn() -> F) -> Result<T> {
    let deadline = Instant::now() + patience;
    loop {
        match look().await {
            Err(fault) if NOT_YET.contains(&fault.code()) && Instant::now() < deadline => sleep(ELEMENT_POLL).await,
            found => return found,
        }
    }
}
