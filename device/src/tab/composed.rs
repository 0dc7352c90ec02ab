//! Reads a document and its frames as one tree. `page/frames.js` is the other half.

use drover_proto::ErrorCode;
use futures_util::future::{BoxFuture, join_all};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::Page;
use crate::{
    error::{Error, Result},
    limits::FRAME_TIMEOUT,
};

/// Frames that lie deeper, or beyond this many in one document, are left out and named.
const MAX_FRAME_DEPTH: usize = 10;
const MAX_FRAMES: usize = 200;

/// Two functions of `page/*.js` that take the same arguments.
#[derive(Clone, Copy)]
pub struct FrameReader {
    /// This runs in each frame, innermost first.
    pub in_frames: &'static str,
    /// This runs last, and is given what the frames answered.
    pub in_page: &'static str,
}

/// What the frames within a document have answered.
#[derive(Default)]
pub struct FrameAnswers {
    /// These are the answers of the document's own frames, by their names.
    values: Map<String, Value>,
    /// These are all the frames that answered, at any depth.
    pages: Vec<Page>,
    /// These are the selectors of the frames that did not.
    pub unread: Vec<String>,
}

#[derive(Deserialize)]
struct FrameToAsk {
    key: u64,
    selector: String,
    surroundings: Map<String, Value>,
}

enum FrameReply {
    /// It has no document yet.
    Empty,
    /// It took too long, or went away meanwhile.
    Silent,
    /// It comes with the answers of the frames within it, among whose pages it counts too.
    Answered(Value, FrameAnswers),
}

/// An element, as the scripts name it.
#[derive(Deserialize)]
pub struct ElementKey {
    frame: String,
    key: u64,
}

impl FrameReader {
    pub const fn new(in_frames: &'static str, in_page: &'static str) -> Self {
        Self { in_frames, in_page }
    }

    pub const fn everywhere(function: &'static str) -> Self {
        Self {
            in_frames: function,
            in_page: function,
        }
    }
}

impl Page {
    /// Returns the same document, for calls whose first argument is this element.
    pub(super) fn about(&self, key: u64) -> Self {
        let mut page = self.clone();
        page.around.insert("subject".to_owned(), key.into());
        page
    }

    /// Returns the same document, for calls that are about no element.
    pub fn whole(&self) -> Self {
        let mut page = self.clone();
        page.around.shift_remove("subject");
        page
    }

    pub async fn read<T: DeserializeOwned>(
        &self,
        reader: FrameReader,
        arguments: &[Value],
    ) -> Result<(T, FrameAnswers)> {
        let answers = self.ask_frames(reader.in_frames, arguments).await?;
        Ok((
            self.call_with(&answers, reader.in_page, arguments).await?,
            answers,
        ))
    }

    /// Works like [`Self::read`], for a reply, which then names the frames that are missing from
    /// it.
    pub async fn reply(&self, reader: FrameReader, arguments: &[Value]) -> Result<Value> {
        let (mut reply, answers) = self.read::<Map<String, Value>>(reader, arguments).await?;
        if !answers.unread.is_empty() {
            reply.insert("unreadFrames".to_owned(), answers.unread.into());
        }
        Ok(reply.into())
    }

    pub async fn call_with<T: DeserializeOwned>(
        &self,
        answers: &FrameAnswers,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<T> {
        let mut page = self.clone();
        page.around
            .insert("answers".to_owned(), answers.values.clone().into());
        page.call(function, arguments).await
    }

    /// Returns the document that has the element, for calls about that.
    pub fn holder(
        &self,
        answers: &FrameAnswers,
        ElementKey { frame, key }: &ElementKey,
    ) -> Result<Self> {
        let is_named = |page: &&Self| {
            page.around
                .get("name")
                .and_then(Value::as_str)
                .unwrap_or_default()
                == frame
        };
        let holder = [self].into_iter().chain(&answers.pages).find(is_named);
        match holder {
            Some(page) => Ok(page.about(*key)),
            None => Err(Error::failed(
                ErrorCode::BrowserElementNotFound,
                "the element's frame is no longer shown; look at the page again",
            )),
        }
    }

    pub async fn ask_frames(
        &self,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<FrameAnswers> {
        if self.tab.frames.borrow().is_empty() {
            return Ok(FrameAnswers::default());
        }
        let page = self.whole();
        let frames = page.frames_to_ask(arguments).await?;
        Ok(page.ask_each(frames, function, arguments).await)
    }

    async fn frames_to_ask(&self, arguments: &[Value]) -> Result<Vec<FrameToAsk>> {
        self.call("framesToAsk", &arguments[..arguments.len().min(1)])
            .await
    }

    fn ask_each<'a>(
        &'a self,
        frames: Vec<FrameToAsk>,
        function: &'static str,
        arguments: &'a [Value],
    ) -> BoxFuture<'a, FrameAnswers> {
        Box::pin(async move {
            let count = if self.path.len() < MAX_FRAME_DEPTH {
                frames.len().min(MAX_FRAMES)
            } else {
                0
            };
            let asking = frames[..count]
                .iter()
                .map(|frame| self.ask_frame(frame, function, arguments));
            let mut replies = join_all(asking).await.into_iter();
            let mut all = FrameAnswers::default();
            for frame in frames {
                match replies.next().unwrap_or(FrameReply::Silent) {
                    FrameReply::Empty => {}
                    FrameReply::Silent => all.unread.push(frame.selector),
                    FrameReply::Answered(value, inner) => {
                        let name = frame.surroundings["name"].as_str().unwrap_or_default();
                        all.values.insert(name.to_owned(), value);
                        all.pages.extend(inner.pages);
                        all.unread.extend(inner.unread);
                    }
                }
            }
            all
        })
    }

    async fn ask_frame(
        &self,
        frame: &FrameToAsk,
        function: &'static str,
        arguments: &[Value],
    ) -> FrameReply {
        let entering = async {
            let Some(mut page) = self.about(frame.key).enter_if_loaded().await? else {
                return Ok(None);
            };
            page.around = frame.surroundings.clone();
            page.frames_to_ask(arguments)
                .await
                .map(|frames| Some((page, frames)))
        };
        let (page, frames) = match timeout(FRAME_TIMEOUT, entering).await {
            Ok(Ok(Some(entered))) => entered,
            Ok(Ok(None)) => return FrameReply::Empty,
            _ => return FrameReply::Silent,
        };
        let mut inner = page.ask_each(frames, function, arguments).await;
        let Ok(Ok(value)) =
            timeout(FRAME_TIMEOUT, page.call_with(&inner, function, arguments)).await
        else {
            return FrameReply::Silent;
        };
        inner.pages.push(page);
        FrameReply::Answered(value, inner)
    }
}
