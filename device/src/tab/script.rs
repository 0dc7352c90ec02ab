//! Runs scripts in one document: Drover's own in an isolated world, an operator's in the page's.

use std::sync::Arc;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Counts, State, Tab};
use crate::fault::{Fault, Reason, Result, code, quoted};

/// The page cannot see into this world, nor change what its built-in functions do.
pub const WORLD: &str = "drover";

const SOURCE: &str = concat!(
    "'use strict';\n",
    include_str!("../../page/elements.js"),
    include_str!("../../page/snapshot.js"),
    include_str!("../../page/targets.js"),
    include_str!("../../page/pointer.js"),
    include_str!("../../page/fields.js"),
    include_str!("../../page/text.js"),
    include_str!("../../page/view.js"),
);

pub fn installation() -> Value {
    json!({"source": SOURCE, "worldName": WORLD, "runImmediately": true})
}

/// One document of a tab. Its scripts run in that document or not at all.
pub struct Page {
    pub tab: Arc<Tab>,
    pub document: String,
    pub url: String,
    /// As they stood when the document was taken up.
    pub counts: Counts,
    page_world: String,
    own_world: String,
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
}

impl Page {
    /// Calls a function of `page/*.js`. The arguments travel as data, never as source.
    pub async fn call<T: DeserializeOwned>(&self, function: &'static str, arguments: &[Value]) -> Result<T> {
        let arguments: Vec<_> = arguments.iter().map(|value| json!({"value": value})).collect();
        let call = json!({
            "functionDeclaration": function, "arguments": arguments, "uniqueContextId": self.own_world,
            "returnByValue": true, "awaitPromise": true,
        });
        let mut value = self.tab.ask::<Evaluated>("Runtime.callFunctionOn", call).await?.into_value()?;
        let unreadable = |error| Fault::failed(code::EVAL_ERROR, format!("`{function}` answered oddly: {error}"));
        let Some(problem) = value.get_mut("problem").map(Value::take) else {
            return serde_json::from_value(value).map_err(unreadable);
        };
        let reason: Reason = serde_json::from_value(problem).map_err(unreadable)?;
        Err(if reason.code == code::STALE_REFERENCE { Fault::Declined(reason) } else { Fault::Failed(reason) })
    }

    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        let call = json!({
            "expression": expression, "uniqueContextId": self.page_world,
            "returnByValue": true, "awaitPromise": true, "userGesture": true,
        });
        let evaluated = self.tab.ask::<Evaluated>("Runtime.evaluate", call).await;
        evaluated.map_err(|fault| fault.blamed_on(code::EVAL_ERROR))?.into_value()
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
