//! Runs Drover's own scripts in one document, in an isolated world.

use std::sync::Arc;

use drover_engine::{FunctionCall, Handle, Realm};
use drover_proto::ErrorCode;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{Counts, State, Tab};
use crate::error::{Error, ErrorDetail, Result};

/// This runs in a world that the page cannot see into, and whose built-in functions it cannot
/// change.
pub const PRELOAD_SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("../../page/elements.js"),
    include_str!("../../page/tree.js"),
    include_str!("../../page/frames.js"),
    include_str!("../../page/sight.js"),
    include_str!("../../page/roles.js"),
    include_str!("../../page/words.js"),
    include_str!("../../page/flow.js"),
    include_str!("../../page/naming.js"),
    include_str!("../../page/targets.js"),
    include_str!("../../page/misses.js"),
    include_str!("../../page/locators.js"),
    include_str!("../../page/snapshot.js"),
    include_str!("../../page/aiming.js"),
    include_str!("../../page/pointer.js"),
    include_str!("../../page/swiping.js"),
    include_str!("../../page/typing.js"),
    include_str!("../../page/fields.js"),
    include_str!("../../page/choices.js"),
    include_str!("../../page/text.js"),
    include_str!("../../page/view.js"),
    include_str!("../../page/scrolling.js"),
    include_str!("../../page/stretching.js"),
    include_str!("../../page/prompts.js"),
    include_str!("../../page/dom.js"),
    include_str!("../../page/meaning.js"),
    include_str!("../../page/finding.js"),
    include_str!("../../page/forms.js"),
    include_str!("../../page/storage.js"),
    include_str!("../../page/overlays.js"),
    include_str!("../../page/layers.js"),
    include_str!("../../page/diagnostics.js"),
);

/// One document of a tab. Its scripts run in that document or not at all.
#[derive(Clone)]
pub struct Page {
    pub tab: Arc<Tab>,
    pub document: String,
    pub url: String,
    /// These are as they stood when the document was taken up.
    pub counts: Counts,
    /// It is in these frames, outermost first. The fields above are those of the top document.
    pub path: Vec<Arc<Frame>>,
    pub(super) page_realm: Arc<dyn Realm>,
    pub(super) isolated_realm: Arc<dyn Realm>,
    /// This tells its scripts of their place in the page. It is the `Surroundings` of `frames.js`.
    pub(super) around: Map<String, Value>,
}

#[derive(Deserialize)]
struct StorageRead {
    entries: Map<String, Value>,
}

impl Tab {
    /// Returns the current document, once scripts can run in it.
    pub async fn page(self: &Arc<Self>) -> Result<Page> {
        self.check_free()?;
        let current = |state: &State| {
            Some(Page {
                tab: self.clone(),
                document: state.document.clone(),
                url: state.url.clone(),
                counts: state.counts,
                path: Vec::new(),

                page_realm: state.page_realm.clone()?,
                isolated_realm: state.isolated_realm.clone()?,
                around: Map::new(),
            })
        };
        if current(&self.state.borrow()).is_none() {
            // A document that has run no script has no realms until something asks for one.
            self.unless_dialog(self.ping()).await?;
        }
        self.unless_dialog(self.until(current)).await
    }

    /// Calls a function of `page/*.js` with the element as `this`.
    pub(super) async fn call_on<T: DeserializeOwned>(
        &self,
        element: &dyn Handle,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<T> {
        let call = invocation(function, &Map::new(), arguments);
        read_answer(self.ask(|| element.call(call)).await?)
    }
}

/// Reads what a function of `page/*.js` has returned, or else its problem.
pub(super) fn read_answer<T: DeserializeOwned>(mut value: Value) -> Result<T> {
    let unreadable = |error| {
        Error::failed(
            ErrorCode::BrowserEvalError,
            format!("the page's script answered oddly: {error}"),
        )
    };
    let Some(problem) = value.get_mut("problem").map(Value::take) else {
        return serde_json::from_value(value).map_err(unreadable);
    };
    let reason: ErrorDetail = serde_json::from_value(problem).map_err(unreadable)?;
    Err(if reason.code == ErrorCode::BrowserStaleReference {
        Error::Declined(reason)
    } else {
        Error::Failed(reason)
    })
}

/// A frame, and a hold on its element in the document around it.
pub struct Frame {
    pub(super) id: String,
    pub(super) element: Box<dyn Handle>,
}

/// Makes the call of a function of `page/*.js`. The arguments travel as data, never as source.
pub(super) fn invocation(
    function: &'static str,
    around: &Map<String, Value>,
    arguments: &[Value],
) -> FunctionCall {
    FunctionCall {
        declaration: format!(
            "function (around, values) {{ return serve(around, {function}, this, values) }}"
        ),
        arguments: vec![around.clone().into(), arguments.into()],
    }
}

impl Page {
    /// Calls a function of `page/*.js` in this document alone.
    pub async fn call<T: DeserializeOwned>(
        &self,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<T> {
        let call = invocation(function, &self.around, arguments);
        read_answer(self.tab.ask(|| self.isolated_realm.call(call)).await?)
    }

    /// Calls a function that takes no arguments, and whose answer nobody needs.
    pub fn send(&self, function: &'static str) {
        let call = FunctionCall {
            declaration: function.to_owned(),
            arguments: Vec::new(),
        };
        self.isolated_realm.call(call).detach();
    }

    /// Calls a function that returns an element, and returns a hold on that.
    pub(super) async fn hold(&self, function: &'static str) -> Result<Box<dyn Handle>> {
        loop {
            let call = invocation(function, &self.around, &[]);
            if let Some(element) = self
                .tab
                .ask(|| self.isolated_realm.call_for_node(call))
                .await?
            {
                return Ok(element);
            }
            // This time its problem comes by value, unless the element has just appeared.
            self.call::<Value>(function, &[]).await?;
        }
    }

    pub async fn title(&self) -> Result<String> {
        self.call("pageTitle", &[]).await
    }

    /// Returns the status with which the site answered, or null.
    pub async fn http_status(&self) -> Result<Value> {
        Ok(self.call::<Value>("resourceTimeline", &[]).await?["status"].take())
    }

    pub async fn local_storage(&self) -> Result<Map<String, Value>> {
        let read: StorageRead = self.call("readStorage", &[json!({})]).await?;
        Ok(read.entries)
    }

    pub async fn fill_local_storage(&self, items: &Map<String, Value>) -> Result<()> {
        self.call::<Value>("fillStorage", &[json!("local"), json!(items)])
            .await?;
        Ok(())
    }

    /// Proves that this document is still there and answering, before a change is sent to it.
    pub async fn confirm(&self) -> Result<()> {
        self.title().await.map(drop)
    }

    /// Input goes to whatever the tab shows, so this comes last before each.
    pub fn check_current(&self) -> Result<()> {
        self.tab.check_free()?;
        if self.tab.state.borrow().document == self.document {
            Ok(())
        } else {
            Err(Error::DocumentGone)
        }
    }
}
