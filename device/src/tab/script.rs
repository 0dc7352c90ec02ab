//! Runs Drover's own scripts in one document, in an isolated world.

use std::sync::Arc;

use drover_proto::ErrorCode;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Counts, Frame, State, Tab, evaluate::Evaluated};
use crate::{
    cdp::Session,
    fault::{Fault, Reason, Result},
};

/// The page cannot see into this world, nor change what its built-in functions do.
pub const WORLD: &str = "drover";

const SOURCE: &str = concat!(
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

pub fn installation() -> Value {
    json!({"source": SOURCE, "worldName": WORLD, "runImmediately": true})
}

/// One document of a tab. Its scripts run in that document or not at all.
#[derive(Clone)]
pub struct Page {
    pub tab: Arc<Tab>,
    pub document: String,
    pub url: String,
    /// As they stood when the document was taken up.
    pub counts: Counts,
    /// The frames that it is in, outermost first. The fields above are those of the top document.
    pub path: Vec<Arc<Frame>>,
    pub(super) session: Session,
    pub(super) page_world: String,
    pub(super) own_world: String,
    /// What its scripts are told of their place in the page: the `Surroundings` of `frames.js`.
    pub(super) around: Map<String, Value>,
}

impl Tab {
    /// The current document, once scripts can run in it.
    pub async fn page(self: &Arc<Self>) -> Result<Page> {
        self.check_free()?;
        let current = |state: &State| {
            Some(Page {
                tab: self.clone(),
                document: state.document.clone(),
                url: state.url.clone(),
                counts: state.counts,
                path: Vec::new(),
                session: self.session.clone(),
                page_world: state.page_world.clone()?,
                own_world: state.own_world.clone()?,
                around: Map::new(),
            })
        };
        if current(&self.state.borrow()).is_none() {
            // A document that has run no script has no worlds until something asks for one.
            self.unless_dialog(self.ping()).await?;
        }
        self.unless_dialog(self.until(current)).await
    }

    /// `place` names the world, or the object that is to be `this`.
    async fn run(
        &self,
        session: &Session,
        place: (&str, Value),
        mut call: Value,
    ) -> Result<Evaluated> {
        call[place.0] = place.1;
        self.ask(session, "Runtime.callFunctionOn", call).await
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        session: &Session,
        place: (&str, Value),
        call: Value,
    ) -> Result<T> {
        read_answer(self.run(session, place, call).await?.returned()?.value)
    }
}

/// What a function of `page/*.js` has returned, or else its problem.
pub(super) fn read_answer<T: DeserializeOwned>(mut value: Value) -> Result<T> {
    let unreadable = |error| {
        Fault::failed(
            ErrorCode::BrowserEvalError,
            format!("the page's script answered oddly: {error}"),
        )
    };
    let Some(problem) = value.get_mut("problem").map(Value::take) else {
        return serde_json::from_value(value).map_err(unreadable);
    };
    let reason: Reason = serde_json::from_value(problem).map_err(unreadable)?;
    Err(if reason.code == ErrorCode::BrowserStaleReference {
        Fault::Declined(reason)
    } else {
        Fault::Failed(reason)
    })
}

/// The parameters that call a function of `page/*.js`. The arguments travel as data, never as
/// source.
pub(super) fn invocation(
    function: &'static str,
    around: &Map<String, Value>,
    arguments: &[Value],
) -> Value {
    json!({
        "functionDeclaration": format!("function (around, values) {{ return serve(around, {function}, this, values) }}"),
        "arguments": [{"value": around}, {"value": arguments}], "returnByValue": true, "awaitPromise": true,
    })
}

impl Page {
    /// Calls a function of `page/*.js` in this document alone.
    pub async fn call<T: DeserializeOwned>(
        &self,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<T> {
        let call = invocation(function, &self.around, arguments);
        self.tab
            .call(
                &self.session,
                ("uniqueContextId", json!(self.own_world)),
                call,
            )
            .await
    }

    /// As [`Self::call`], for a function whose answer nobody needs.
    pub fn send(&self, function: &'static str) {
        self.session.send(
            "Runtime.callFunctionOn",
            json!({"functionDeclaration": function, "uniqueContextId": self.own_world}),
        );
    }

    /// Calls a function that returns an element, and returns Chromium's id for that.
    pub(super) async fn hold(&self, function: &'static str) -> Result<Value> {
        loop {
            let mut call = invocation(function, &self.around, &[]);
            call["returnByValue"] = false.into();
            let found = self
                .tab
                .run(
                    &self.session,
                    ("uniqueContextId", json!(self.own_world)),
                    call,
                )
                .await?
                .result;
            if found.subtype.as_deref() == Some("node") {
                return Ok(found.object_id);
            }
            self.session.send(
                "Runtime.releaseObject",
                json!({"objectId": found.object_id}),
            );
            // This time its problem comes by value, unless the element has just appeared.
            self.call::<Value>(function, &[]).await?;
        }
    }

    pub async fn title(&self) -> Result<String> {
        self.call("pageTitle", &[]).await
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
            Err(Fault::DocumentGone)
        }
    }
}
