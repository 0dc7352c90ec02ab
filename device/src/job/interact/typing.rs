//! Enters text into a field, and into nothing else.

use std::time::Duration;

use drover_proto::{ErrorCode, time::millis};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{GUARD_MARGIN, InputGuard, retry_until_usable};
use crate::{
    error::{Error, Result},
    job::Job,
    tab::{FoundElement, Key, Page, Purpose, Target},
};

/// A page may take this long over each typed key, besides the pause.
const KEY_ALLOWANCE: Duration = Duration::from_millis(50);
/// How often the focus is taken back, for one key or one text, from a page that moves it away.
const MAX_REFOCUSES: usize = 10;

/// How text goes into a field.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TextEntry {
    /// The text goes after what is there, rather than in its place.
    pub append: bool,
    /// The text goes key by key, with this pause between keys, rather than at once.
    pub pause: Option<Duration>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum FieldKind {
    Plain,
    /// It is for a date, colour or slider, which takes no text from a keyboard.
    Picked,
    /// It is a slider that the page draws itself. It may tell its application of a value only when
    /// a key or a drag ends.
    Slider,
    /// It catches keys for a code editor, and does not have that editor's text.
    Catcher,
}

/// What a field holds after it was given a text.
#[derive(Default)]
pub enum FieldContent {
    Text(String),
    /// The text was added to its own, or the page has moved on.
    #[default]
    NotRead,
    /// A code editor shows the text, but does not say what else it has made of it.
    Unknown,
}

#[derive(Deserialize)]
struct Typed {
    /// Text that did not land in the field has landed nowhere, so it is safe to send again.
    landed: bool,
    held: Option<String>,
}

impl TextEntry {
    pub const REPLACE: Self = Self {
        append: false,
        pause: None,
    };

    pub const APPEND: Self = Self {
        append: true,
        pause: None,
    };

    pub fn time_for(self, text: &str) -> Duration {
        self.pause.map_or(Duration::ZERO, |pause| {
            (pause + KEY_ALLOWANCE) * text.chars().count() as u32
        })
    }
}

impl Job {
    pub async fn enter_text(
        &self,
        page: &Page,
        target: Target<'_>,
        text: &str,
        entry: TextEntry,
        max_wait: Duration,
    ) -> Result<(FoundElement, FieldContent)> {
        let guard_ms = json!(millis(entry.time_for(text) + GUARD_MARGIN));
        let _guard = InputGuard {
            page,
            release: "endTyping",
        };
        let (function, arguments) = match target {
            Target::Focus(()) => ("readyFocusedField", vec![guard_ms.clone()]),
            _ => (
                "readyField",
                vec![json!(text), json!(entry.append), guard_ms.clone()],
            ),
        };
        let (found, kind) = retry_until_usable(max_wait, || {
            page.find_then(target, Purpose::Field, function, &arguments)
        })
        .await?;
        self.refuse_secrets_in_foreign_frame(&found)?;
        let page = found.element.whole();
        page.broadcast("guardTyping", &[Value::Null, guard_ms.clone()])
            .await;
        let held = match kind {
            FieldKind::Picked | FieldKind::Slider => self.pick_value(&found, text, kind).await?,
            FieldKind::Catcher if !entry.append => {
                self.replace_in_editor(&found, text, entry, &guard_ms)
                    .await?;
                return Ok((found, FieldContent::Unknown));
            }
            _ if text.is_empty() && !entry.append => {
                self.input(&page, page.insert("")).await?;
                page.call_after_input_with("filledValue", &[json!(text)])
                    .await?
            }
            _ => self.send_text(&found, text, entry, &guard_ms).await?,
        };
        Ok((
            found,
            held.map_or(FieldContent::NotRead, FieldContent::Text),
        ))
    }

    /// Returns what the field holds afterwards, unless the page has moved on.
    async fn pick_value(
        &self,
        found: &FoundElement,
        text: &str,
        kind: FieldKind,
    ) -> Result<Option<String>> {
        let page = found.element.whole();
        self.input(&page, found.element.call::<()>("pickValue", &[json!(text)]))
            .await?;
        if kind == FieldKind::Slider {
            let keys: Vec<String> = found.element.call("keysThereAndBack", &[]).await?;
            for key in keys {
                self.press(&page, &Key::read(&key)?).await?;
            }
        }
        page.call_after_input_with("filledValue", &[json!(text)])
            .await
    }

    /// Only the editor itself can select all of its text, so it is given the keys that a person
    /// would press.
    async fn replace_in_editor(
        &self,
        found: &FoundElement,
        text: &str,
        entry: TextEntry,
        guard_ms: &Value,
    ) -> Result<()> {
        let page = found.element.whole();
        for chord in ["Control+a", "Backspace"] {
            self.press(&page, &Key::read(chord)?).await?;
            if !page.call::<bool>("textLanded", &[]).await? {
                return Err(lost_focus(found, 0));
            }
        }
        let is_pasted = entry.pause.is_none()
            && !text.is_empty()
            && self
                .input(&page, found.element.call("pasteInto", &[json!(text)]))
                .await?;
        if !is_pasted {
            self.send_text(
                found,
                text,
                TextEntry {
                    append: true,
                    ..entry
                },
                guard_ms,
            )
            .await?;
        }
        found
            .element
            .call_after_input_with::<()>("checkEditor", &[json!(text)])
            .await
            .map(drop)
    }

    /// An advert may have a password field too, and may have it before the page has drawn its own.
    fn refuse_secrets_in_foreign_frame(&self, found: &FoundElement) -> Result<()> {
        if !(self.has_secrets() && found.facts.is_foreign) {
            return Ok(());
        }
        let message = format!(
            "the field is in a frame of another origin, so it was given no secret; if that is the \
             one, name it as {}",
            found.facts.description["selector"]
        );
        Err(Error::declined(ErrorCode::BrowserAccessDenied, message))
    }

    async fn send_text(
        &self,
        found: &FoundElement,
        text: &str,
        entry: TextEntry,
        guard_ms: &Value,
    ) -> Result<Option<String>> {
        let page = found.element.whole();
        let strokes: Vec<_> = match entry.pause {
            Some(_) => text.split_inclusive(|_| true).collect(),
            None => [text].into_iter().filter(|text| !text.is_empty()).collect(),
        };
        let mut held = None;
        for (index, stroke) in strokes.iter().enumerate() {
            if let Some(pause) = entry.pause.filter(|pause| index > 0 && !pause.is_zero()) {
                sleep(pause).await;
            }
            // As keys, a newline would submit the form and a tab would leave the field, so those
            // have none.
            let key = entry
                .pause
                .and_then(|_| Key::typing(stroke.chars().next()?));
            let replacement = (!entry.append && index + 1 == strokes.len()).then_some(text);
            let mut refocuses = 0;
            held = loop {
                match &key {
                    Some(key) => self.input(&page, page.press(key)).await?,
                    None => self.input(&page, page.insert(stroke)).await?,
                }
                match page
                    .call_after_input_with("seeTyping", &[json!(replacement), json!(key.is_none())])
                    .await?
                {
                    Some(Typed { landed: false, .. }) if refocuses == MAX_REFOCUSES => {
                        return Err(lost_focus(found, index));
                    }
                    Some(Typed { landed: false, .. }) => refocuses += 1,
                    typed => break typed.and_then(|typed| typed.held),
                }
                let arguments = [json!(entry.append || index > 0), guard_ms.clone()];
                match self
                    .input(&page, found.element.call::<()>("focusField", &arguments))
                    .await
                {
                    Err(Error::Failed(_)) => return Err(lost_focus(found, index)),
                    focused => focused?,
                }
            };
        }
        Ok(held)
    }
}

fn lost_focus(found: &FoundElement, typed: usize) -> Error {
    let done = if typed == 0 {
        "nothing was typed".to_owned()
    } else {
        format!("only {typed} characters were typed")
    };
    let selector = &found.facts.description["selector"];
    Error::failed(
        ErrorCode::BrowserFocusLost,
        format!("the page takes the focus away from {selector}, so {done}; look at the page"),
    )
}
