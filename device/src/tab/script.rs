//! Runs scripts in one document: Drover's own in an isolated world, an operator's in the page's.

use std::sync::Arc;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Counts, Frame, State, Tab};
use crate::{
    cdp::Session,
    fault::{Fault, Reason, Result, code, quoted},
};

/// The page cannot see into this world, nor change what its built-in functions do.
pub const WORLD: &str = "drover";

const SOURCE: &str = concat!(
    "'use strict';\n",
    include_str!("../../page/elements.js"),
    include_str!("../../page/tree.js"),
    include_str!("../../page/snapshot.js"),
    include_str!("../../page/targets.js"),
    include_str!("../../page/locators.js"),
    include_str!("../../page/pointer.js"),
    include_str!("../../page/fields.js"),
    include_str!("../../page/choices.js"),
    include_str!("../../page/text.js"),
    include_str!("../../page/view.js"),
    include_str!("../../page/dom.js"),
    include_str!("../../page/meaning.js"),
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
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Evaluated {
    result: Remote,
    exception_details: Option<Thrown>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remote {
    #[serde(default)]
    value: Value,
    unserializable_value: Option<String>,
    description: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    subtype: Option<String>,
    #[serde(default)]
    object_id: Value,
}

#[derive(Deserialize)]
struct Thrown {
    text: String,
    exception: Option<Remote>,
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
        function: &str,
        arguments: &[Value],
        by_value: bool,
    ) -> Result<Evaluated> {
        let arguments: Vec<_> = arguments.iter().map(|value| json!({"value": value})).collect();
        let call = json!({
            "functionDeclaration": function, "arguments": arguments, place.0: place.1,
            "returnByValue": by_value, "awaitPromise": true,
        });
        self.ask(session, "Runtime.callFunctionOn", call).await
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        session: &Session,
        place: (&str, Value),
        function: &str,
        arguments: &[Value],
    ) -> Result<T> {
        let mut value = self.run(session, place, function, arguments, true).await?.into_value()?;
        let unreadable = |error| Fault::failed(code::EVAL_ERROR, format!("`{function}` answered oddly: {error}"));
        let Some(problem) = value.get_mut("problem").map(Value::take) else {
            return serde_json::from_value(value).map_err(unreadable);
        };
        let reason: Reason = serde_json::from_value(problem).map_err(unreadable)?;
        Err(if reason.code == code::STALE_REFERENCE { Fault::Declined(reason) } else { Fault::Failed(reason) })
    }
}

impl Page {
    /// Calls a function of `page/*.js`. The arguments travel as data, never as source.
    pub async fn call<T: DeserializeOwned>(&self, function: &'static str, arguments: &[Value]) -> Result<T> {
        self.tab.call(&self.session, ("uniqueContextId", json!(self.own_world)), function, arguments).await
    }

    /// As [`Self::call`], for a function whose answer nobody needs.
    pub fn send(&self, function: &'static str) {
        self.session.send(
            "Runtime.callFunctionOn",
            json!({"functionDeclaration": function, "uniqueContextId": self.own_world}),
        );
    }

    /// Calls a function that finds an element, and returns Chromium's id for that.
    pub(super) async fn hold(&self, function: &'static str, arguments: &[Value]) -> Result<Value> {
        loop {
            let world = ("uniqueContextId", json!(self.own_world));
            let found = self.tab.run(&self.session, world, function, arguments, false).await?.result;
            if found.subtype.as_deref() == Some("node") {
                return Ok(found.object_id);
            }
            self.session.send("Runtime.releaseObject", json!({"objectId": found.object_id}));
            // This time its problem comes by value, unless the element has just appeared.
            self.call::<Value>(function, arguments).await?;
        }
    }

    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        let call = json!({
            "expression": expression, "uniqueContextId": self.page_world,
            "returnByValue": true, "awaitPromise": true, "userGesture": true,
        });
        let evaluated = self.tab.ask::<Evaluated>(&self.session, "Runtime.evaluate", call).await;
        match evaluated.map_err(|fault| fault.blamed_on(code::EVAL_ERROR))? {
            Evaluated { result, exception_details: None } if result.kind == "function" => Err(Fault::failed(
                code::EVAL_ERROR,
                "the script ran, and its value is a function; call that, as in (() => 1)()",
            )),
            evaluated => evaluated.into_value(),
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
        if self.tab.state.borrow().document == self.document { Ok(()) } else { Err(Fault::DocumentGone) }
    }
}

impl Evaluated {
    fn into_value(self) -> Result<Value> {
        if let Some(thrown) = self.exception_details {
            let what = thrown.exception.map(|error| error.description.unwrap_or_else(|| error.value.to_string()));
            let message = format!("the script threw {}", quoted(&what.unwrap_or(thrown.text)));
            return Err(Fault::failed(code::EVAL_ERROR, message));
        }
        // JSON has no such numbers. A BigInt becomes its digits; NaN and the infinities, null.
        Ok(match self.result.unserializable_value.as_deref() {
            Some("-0") => 0.into(),
            Some(other) => other.strip_suffix('n').into(),
            None => self.result.value,
        })
    }
}
