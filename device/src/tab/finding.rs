//! Finds the element that a job names, in whichever frame it is. `page/targets.js` has the rules.

use drover_proto::ErrorCode;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Page,
    composed::{ElementKey, FrameAnswers, FrameReader},
    script::read_answer,
};
use crate::error::{Error, Result};

/// How an element is named.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Target<'a> {
    Ref(&'a str),
    Annotation(u64),
    /// A locator's steps, which stay within one document.
    Locator(&'a [Value]),
    /// A frame, by its place among the document's own frames.
    Frame(u64),
    /// The root of the document that has this watch of mutations.
    Watch(&'a str),
    /// The field that has the focus.
    Focus(()),
    #[serde(untagged)]
    Selector(Selector<'a>),
}

/// CSS, or an element's text or name.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Selector<'a> {
    pub selector: &'a str,
    /// This picks one of several matches, counting from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nth: Option<u64>,
    /// A part of the text will do.
    pub partial: bool,
    /// It came through Kelpie's own protocol, and is matched by that contract.
    pub kelpie: bool,
}

/// What the element is wanted for, which decides among things of the same name.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Click,
    Read,
    /// Any of several matches will do.
    Wait,
    Field,
    Select,
    Box,
    File,
    Frame,
}

#[derive(Clone)]
pub struct FoundElement {
    /// This is its document, for calls about it.
    pub element: Page,
    pub facts: ElementFacts,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ElementFacts {
    /// This many elements match.
    #[serde(default = "one")]
    pub matches: u64,
    /// It is in a frame of another origin, which the job did not name.
    #[serde(default)]
    pub is_foreign: bool,
    /// It is a field that shows what is typed into it, as one for a password does not.
    #[serde(default)]
    pub shows_text: bool,
    #[serde(default, rename = "element")]
    pub description: Value,
    /// This has its tag and classes, and says whether it is visible and enabled.
    #[serde(default, rename = "sight")]
    pub appearance: Value,
}

#[derive(Deserialize)]
struct Match {
    #[serde(flatten)]
    handle: ElementKey,
    #[serde(flatten)]
    facts: ElementFacts,
    /// This holds the answer of the function that followed, if one did.
    #[serde(default)]
    answers: Vec<Value>,
}

fn one() -> u64 {
    1
}

impl<'a> Target<'a> {
    pub fn selector(selector: &'a str) -> Self {
        Self::Selector(Selector {
            selector,
            ..Selector::default()
        })
    }
}

impl Page {
    pub async fn find(&self, target: Target<'_>, purpose: Purpose) -> Result<FoundElement> {
        let arguments = [json!(target), json!(purpose)];
        let (found, _) = self.search(target, "findTarget", &arguments).await?;
        Ok(found)
    }

    /// Finds the element and calls a function about it, which takes one call in all unless it is in
    /// a frame.
    pub async fn find_then<T: DeserializeOwned>(
        &self,
        target: Target<'_>,
        purpose: Purpose,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<(FoundElement, T)> {
        let both = [
            json!(target),
            json!(purpose),
            json!(function),
            json!(arguments),
        ];
        let (found, answer) = self.search(target, "findTargetThen", &both).await?;
        let answer = match answer {
            Some(answer) => read_answer(answer)?,
            None => found.element.call(function, arguments).await?,
        };
        Ok((found, answer))
    }

    async fn search(
        &self,
        target: Target<'_>,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<(FoundElement, Option<Value>)> {
        let frames = match target {
            Target::Locator(_) | Target::Frame(_) => FrameAnswers::default(),
            _ => self.ask_frames("gatherMatches", arguments).await?,
        };
        match self.call_with(&frames, function, arguments).await {
            Ok(Match {
                handle,
                facts,
                mut answers,
            }) => Ok((
                FoundElement {
                    element: self.holder(&frames, &handle)?,
                    facts,
                },
                answers.pop(),
            )),
            Err(Error::Failed(mut reason))
                if reason.code == ErrorCode::BrowserElementNotFound
                    && !frames.unread.is_empty() =>
            {
                reason.message += &format!(
                    " (the frame {} did not answer, and was not searched)",
                    frames.unread[0]
                );
                reason.diagnostics.get_or_insert_default()["unreadFrames"] = frames.unread.into();
                Err(Error::Failed(reason))
            }
            Err(error) => Err(error),
        }
    }

    /// Lists the first hundred matches, and how many there are.
    pub async fn list(&self, selector: Selector<'_>) -> Result<Value> {
        let reader = FrameReader::new("gatherMatches", "listMatches");
        self.reply(reader, &[json!(selector), json!("list")]).await
    }

    /// Returns what a person would scroll, for calls about it.
    pub async fn scroller(&self, params: Value) -> Result<Self> {
        let reader = FrameReader::new("largestScroller", "findScroller");
        let (handle, answers) = self.read(reader, &[params]).await?;
        self.holder(&answers, &handle)
    }

    /// Returns the document's body, for calls about it.
    pub async fn body(&self) -> Result<Self> {
        Ok(self.about(self.call("bodyKey", &[]).await?))
    }
}
