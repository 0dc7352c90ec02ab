//! What every dialect's requests come down to, and the one path that runs them.
//!
//! Kelpie's methods, its browser-control protocol and its scripts can all click, type and navigate.
//! Each translates its own request into an [`Action`], and the [`Output`] into its own reply.

mod element;
mod navigation;
mod reading;
mod run;

use std::time::Duration;

pub use element::{Element, Query, Wait};
pub use navigation::{Navigation, describe_arrival, describe_location};
use serde_json::Value;

use crate::{
    error::Result,
    job::{Choice, ElementState, FieldContent, Job, JobTarget, Reply, TextEntry, Work},
    tab::{CaptureOptions, Click, ElementFacts, Picture, Point},
};

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Does nothing, and gives this value.
    Constant(Value),

    ListTabs,
    /// Opens a tab in the job's own store, and makes it the active one.
    OpenTab {
        url: Option<String>,
    },
    SelectTab,
    CloseTab,
    /// Gives the address that a person would see, even if the page does not answer.
    ReadTabUrl,
    /// Gives the tab's title, even if the page does not answer.
    ReadTabTitle,

    Navigate {
        to: Navigation,
        /// "Leave this page?" is left open, where it would otherwise be accepted.
        ask_first: bool,
        /// The value describes the page that was reached, which takes one more call to it.
        describe: bool,
    },

    Click {
        element: Element,
        click: Click,
    },
    /// Clicks whatever is at a point of the viewport.
    Tap(Point),
    EnterText {
        element: Element,
        text: String,
        entry: TextEntry,
    },
    SetChecked {
        element: Element,
        checked: bool,
    },
    /// With `add`, a list of several choices keeps those that it has.
    Select {
        element: Element,
        choices: Vec<Value>,
        add: bool,
    },
    /// Presses a chord such as `Control+a`. A `code` takes the place of the key's usual one.
    Press {
        chord: String,
        code: Option<String>,
        focus: Focus,
    },
    /// Turns the wheel over the middle of the viewport.
    Wheel(Point),
    /// Takes the parameters of `showCommentary` in `page/overlays.js`.
    ShowCommentary(Value),

    /// Waits through navigations, and lets other jobs work in the tab meanwhile.
    WaitFor {
        query: Query,
        state: ElementState,
    },
    /// Waits within the tab's current document, and keeps the tab's turn.
    Assert {
        query: Query,
        state: ElementState,
    },
    /// Waits until the document has loaded, and then until the selector has a visible match.
    WaitUntilReady {
        interactive_is_enough: bool,
        selector: Option<String>,
    },

    ReadPage(PageFact),
    ReadElement {
        element: Element,
        property: ElementProperty,
    },
    /// Counts a locator's matches at once.
    Count(Vec<Value>),
    /// Says at once whether the element is there and visible.
    IsVisible(Query),
    /// Lists the visible elements, each with a reference for [`Query::Ref`].
    Snapshot {
        max_elements: f64,
        max_chars: f64,
    },
    /// Takes the parameters of `extractFields` in `page/*.js`.
    ExtractFields(Value),
    Screenshot {
        options: CaptureOptions,
        /// A later `tap` may be given in the pixels of this image.
        remember_scale: bool,
    },
}

/// Where a key is pressed.
#[derive(Debug, PartialEq)]
pub enum Focus {
    TopDocument,
    /// This is the frame that the tab was last switched to.
    CurrentFrame,
    /// The element is given the focus first.
    Element(Element),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PageFact {
    Url,
    Title,
    HttpStatus,
}

#[derive(Debug, PartialEq)]
pub enum ElementProperty {
    InnerText,
    TextContent,
    Attribute(String),
    IsEnabled,
}

/// What an action has found out. Each kind of action fills in the parts that it has.
#[derive(Default)]
pub struct Output {
    pub value: Value,
    /// This is the element that was acted on.
    pub element: Option<ElementFacts>,
    pub content: FieldContent,
    pub choice: Choice,
    pub picture: Option<Picture>,
}

/// An action as a job of its own.
pub struct ActionJob {
    pub action: Action,
    pub target: JobTarget,
    pub time_allowed: Duration,
    /// This puts the output into the words of the dialect that asked.
    pub reply: fn(&Action, Output) -> Reply,
}

impl Work for ActionJob {
    fn target(&self) -> JobTarget {
        self.target.clone()
    }

    fn time_allowed(&self) -> Duration {
        self.time_allowed
    }

    async fn serve(&self, job: &Job) -> Result<Reply> {
        let output = self.action.run(job).await?;
        Ok((self.reply)(&self.action, output))
    }
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }
}

impl From<ElementFacts> for Output {
    fn from(element: ElementFacts) -> Self {
        Self {
            element: Some(element),
            ..Self::default()
        }
    }
}
