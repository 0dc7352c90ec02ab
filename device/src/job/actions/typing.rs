//! Enters text into a field, and into nothing else.

use std::time::Duration;

use drover_proto::time::millis;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{GUARD_MARGIN, Guarded, patiently};
use crate::{
    fault::{Fault, Result, code},
    job::Job,
    tab::{Found, Key, Page, Purpose, Target},
};

/// What a page may take over each typed key, besides the pause.
const KEY_ALLOWANCE: Duration = Duration::from_millis(50);
/// How often the focus is taken back, for one key or one text, from a page that moves it away.
const MAX_REFOCUSES: usize = 10;

/// How text goes into a field.
#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    /// After what is there, rather than in its place.
    pub append: bool,
    /// Key by key, with this pause between keys, rather than at once.
    pub pause: Option<Duration>,
}

#[derive(Deserialize)]
struct Field {
    /// A date, colour or slider, which takes no text from a keyboard.
    picked: bool,
}

impl Entry {
    pub const REPLACE: Self = Self { append: false, pause: None };

    pub fn time_for(self, text: &str) -> Duration {
        self.pause.map_or(Duration::ZERO, |pause| (pause + KEY_ALLOWANCE) * text.chars().count() as u32)
    }
}

impl Job {
    /// Returns the field, and the text that it holds in place of its own if the page is still there to say.
    pub async fn enter(
        &self,
        page: &Page,
        target: Target<'_>,
        text: &str,
        entry: Entry,
        patience: Duration,
    ) -> Result<(Found, Option<String>)> {
        let is_focused = matches!(target, Target::Focus(()));
        let (found, Field { picked }) = patiently(patience, || async {
            let found = page.find(target, Purpose::Field).await?;
            if is_focused {
                return Ok((found, Field { picked: false }));
            }
            found.element.call("checkField", &[json!(text), json!(entry.append)]).await.map(|field| (found, field))
        })
        .await?;
        self.keep_secrets_from_strangers(&found)?;
        let (field, page) = (&found.element, found.element.whole());
        let guard_ms = json!(millis(entry.time_for(text) + GUARD_MARGIN));
        let _guarded = Guarded { page: &page, release: "endTyping" };
        page.tell_others("guardTyping", &[Value::Null, guard_ms.clone()]).await;
        if is_focused {
            // The caret stays where it is.
            field.call::<()>("guardTyping", std::slice::from_ref(&guard_ms)).await?;
        } else {
            self.input(&page, field.call::<()>("focusField", &[json!(entry.append), guard_ms.clone()])).await?;
        }
        if picked {
            self.input(&page, field.call::<()>("pickValue", &[json!(text)])).await?;
        } else if !text.is_empty() {
            self.send_text(&found, text, entry, &guard_ms).await?;
        } else if !entry.append {
            self.input(&page, page.insert("")).await?;
        }
        let held = if entry.append { None } else { page.afterwards_with("filledValue", &[json!(text)]).await? };
        Ok((found, held))
    }

    /// An advert may have a password field too, and may have it before the page has drawn its own.
    fn keep_secrets_from_strangers(&self, found: &Found) -> Result<()> {
        if !(self.has_secrets() && found.facts.is_foreign) {
            return Ok(());
        }
        let message = format!(
            "the field is in a frame of another origin, so it was given no secret; if that is the one, name it as {}",
            found.facts.description["selector"]
        );
        Err(Fault::declined(code::ACCESS_DENIED, message))
    }

    async fn send_text(&self, found: &Found, text: &str, entry: Entry, guard_ms: &Value) -> Result<()> {
        let page = found.element.whole();
        let strokes = match entry.pause {
            Some(_) => text.split_inclusive(|_| true).collect(),
            None => vec![text],
        };
        for (index, stroke) in strokes.into_iter().enumerate() {
            if let Some(pause) = entry.pause.filter(|pause| index > 0 && !pause.is_zero()) {
                sleep(pause).await;
            }
            // As keys, a newline would submit the form and a tab would leave the field, so those have none.
            let key = entry.pause.and_then(|_| Key::typing(stroke.chars().next()?));
            let mut refocuses = 0;
            while !self.lands(&page, stroke, key.as_ref()).await? {
                refocuses += 1;
                if refocuses > MAX_REFOCUSES {
                    return Err(lost_focus(found, index));
                }
                let arguments = [json!(entry.append || index > 0), guard_ms.clone()];
                match self.input(&page, found.element.call::<()>("focusField", &arguments)).await {
                    Err(Fault::Failed(_)) => return Err(lost_focus(found, index)),
                    focused => focused?,
                }
            }
        }
        Ok(())
    }

    /// Text that does not land in the field lands nowhere, so it is safe to send again.
    async fn lands(&self, page: &Page, text: &str, key: Option<&Key>) -> Result<bool> {
        match key {
            Some(key) => self.input(page, page.press(key)).await?,
            None => self.input(page, page.insert(text)).await?,
        }
        Ok(page.afterwards("textLanded").await?.unwrap_or(true))
    }
}

fn lost_focus(found: &Found, typed: usize) -> Fault {
    let done = if typed == 0 { "nothing was typed".to_owned() } else { format!("only {typed} characters were typed") };
    let selector = &found.facts.description["selector"];
    Fault::failed("FOCUS_LOST", format!("the page takes the focus away from {selector}, so {done}; look at the page"))
}
