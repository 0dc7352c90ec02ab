//! Runs an operator's script in the page's own world, and gives its value as JSON.

use drover_proto::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Page;
use crate::fault::{Fault, Result, quoted};

const AS_JSON: &str = concat!(
    "function () { 'use strict';\n",
    include_str!("../../page/values.js"),
    "return valueAsJson.call(this) }"
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Evaluated {
    pub result: Remote,
    exception_details: Option<Thrown>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Remote {
    #[serde(default)]
    pub value: Value,
    unserializable_value: Option<String>,
    description: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    pub subtype: Option<String>,
    #[serde(default)]
    pub object_id: Value,
}

#[derive(Deserialize)]
struct Thrown {
    text: String,
    exception: Option<Remote>,
}

#[derive(Serialize)]
pub struct Evaluation {
    pub result: Value,
    /// Given where the result stands for something else: null for `undefined`, or digits for a
    /// BigInt.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
}

impl Evaluated {
    pub fn returned(self) -> Result<Remote> {
        let Some(thrown) = self.exception_details else {
            return Ok(self.result);
        };
        let what = thrown
            .exception
            .map(|error| error.description.unwrap_or_else(|| error.value.to_string()));
        Err(Fault::failed(
            ErrorCode::BrowserEvalError,
            format!("the script threw {}", quoted(&what.unwrap_or(thrown.text))),
        ))
    }
}

impl Page {
    pub async fn evaluate(&self, expression: &str) -> Result<Evaluation> {
        let group = super::state::token();
        let evaluation = self.evaluate_in(&group, expression).await;
        self.session
            .send("Runtime.releaseObjectGroup", json!({"objectGroup": group}));
        evaluation.map_err(|fault| fault.blamed_on(ErrorCode::BrowserEvalError))
    }

    /// The page keeps the value alive until its group is released.
    async fn evaluate_in(&self, group: &str, expression: &str) -> Result<Evaluation> {
        let call = json!({
            "expression": expression, "uniqueContextId": self.page_world, "objectGroup": group,
            "awaitPromise": true, "userGesture": true,
        });
        let remote = self
            .tab
            .ask::<Evaluated>(&self.session, "Runtime.evaluate", call)
            .await?
            .returned()?;
        let result = match (remote.kind.as_str(), remote.unserializable_value.as_deref()) {
            ("function", _) => {
                let message =
                    "the script ran, and its value is a function; call that, as in (() => 1)()";
                return Err(Fault::failed(ErrorCode::BrowserEvalError, message));
            }
            ("undefined" | "bigint", digits) => {
                let result = digits.map(|digits| digits.trim_end_matches('n')).into();
                return Ok(Evaluation {
                    result,
                    kind: Some(remote.kind),
                });
            }
            (_, Some("-0")) => 0.into(),
            (_, Some(number)) => json!({"$type": "number", "value": number}),
            _ if remote.object_id.is_null() => remote.value,
            _ => self.as_json(&remote.object_id).await?,
        };
        Ok(Evaluation { result, kind: None })
    }

    async fn as_json(&self, object: &Value) -> Result<Value> {
        let call =
            json!({"functionDeclaration": AS_JSON, "objectId": object, "returnByValue": true});
        let unreadable = |why: String| {
            Fault::failed(
                ErrorCode::BrowserEvalError,
                format!("the script ran, and its value cannot be read ({why}); return less"),
            )
        };
        let converted = self
            .tab
            .ask::<Evaluated>(&self.session, "Runtime.callFunctionOn", call)
            .await?;
        let json = converted
            .returned()
            .map_err(|fault| unreadable(fault.to_string()))?
            .value;
        serde_json::from_str(json.as_str().unwrap_or_default())
            .map_err(|error| unreadable(error.to_string()))
    }
}
