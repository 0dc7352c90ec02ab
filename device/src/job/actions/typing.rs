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
struct Typed {
    /// Text that did not land in the field has landed nowhere, so it is safe to send again.
    landed: bool,
    held: Option<String>,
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
        let guard_ms = json!(millis(entry.time_for(text) + GUARD_MARGIN));
        let _guarded = Guarded { page, release: "endTyping" };
        let (function, arguments) = match target {
            Target::Focus(()) => ("readyFocusedField", vec![guard_ms.clone()]),
            _ => ("readyField", vec![json!(text), json!(entry.append), guard_ms.clone()]),
        };
        let (found, is_picked) =
            patiently(patience, || page.find_then(target, Purpose::Field, function, &arguments)).await?;
        self.keep_secrets_from_strangers(&found)?;
        let page = found.element.whole();
        page.tell_others("guardTyping", &[Value::Null, guard_ms.clone()]).await;
        if is_picked {
            self.input(&page, found.element.call::<()>("pickValue", &[json!(text)])).await?;
        } else if !text.is_empty() {
            let held = self.send_text(&found, text, entry, &guard_ms).await?;
            return Ok((found, held));
        } else if entry.append {
            return Ok((found, None));
        } else {
            self.input(&page, page.insert("")).await?;
        }
        Ok((found, page.afterwards_with("filledValue", &[json!(text)]).await?))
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

    async fn send_text(&self, found: &Found, text: &str, entry: Entry, guard_ms: &Value) -> Result<Option<String>> {
        let page = found.element.whole();
        let strokes: Vec<_> = match entry.pause {
            Some(_) => text.split_inclusive(|_| true).collect(),
            None => vec![text],
        };
        let mut held = None;
        for (index, stroke) in strokes.iter().enumerate() {
            if let Some(pause) = entry.pause.filter(|pause| index > 0 && !pause.is_zero()) {
                sleep(pause).await;
            }
            // As keys, a newline would submit the form and a tab would leave the field, so those have none.
            let key = entry.pause.and_then(|_| Key::typing(stroke.chars().next()?));
            let replacement = (!entry.append && index + 1 == strokes.len()).then_some(text);
            let mut refocuses = 0;
            held = loop {
                match &key {
                    Some(key) => self.input(&page, page.press(key)).await?,
                    None => self.input(&page, page.insert(stroke)).await?,
                }
                match page.afterwards_with("seeTyping", &[json!(replacement)]).await? {
                    Some(Typed { landed: false, .. }) if refocuses == MAX_REFOCUSES => {
                        return Err(lost_focus(found, index));
                    }
                    Some(Typed { landed: false, .. }) => refocuses += 1,
                    typed => break typed.and_then(|typed| typed.held),
                }
                let arguments = [json!(entry.append || index > 0), guard_ms.clone()];
                match self.input(&page, found.element.call::<()>("focusField", &arguments)).await {
                    Err(Fault::Failed(_)) => return Err(lost_focus(found, index)),
                    focused => focused?,
                }
            };
        }
        Ok(held)
    }
}

fn lost_focus(found: &Found, typed: usize) -> Fault {
    let done = if typed == 0 { "nothing was typed".to_owned() } else { format!("only {typed} characters were typed") };
    let selector = &found.facts.description["selector"];
    Fault::failed("FOCUS_LOST", format!("the page takes the focus away from {selector}, so {done}; look at the page"))
}
