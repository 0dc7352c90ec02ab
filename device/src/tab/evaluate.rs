//! Runs an operator's script in the page's own world, and gives its value as JSON.

use drover_engine::{Evaluated, FunctionCall, Handle};
use drover_proto::ErrorCode;
use serde::Serialize;
use serde_json::{Value, json};

use super::Page;
use crate::error::{Error, Result};

const AS_JSON: &str = concat!(
    "function () { 'use strict';\n",
    include_str!("../../page/values.js"),
    "return valueAsJson.call(this) }"
);

#[derive(Serialize)]
pub struct Evaluation {
    pub result: Value,
    /// This is given where the result stands for something else: null for `undefined`, or digits
    /// for a BigInt.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
}

impl Page {
    pub async fn evaluate(&self, expression: &str) -> Result<Evaluation> {
        let evaluation = self.evaluate_to_json(expression).await;
        evaluation.map_err(|error| error.attributed_to(ErrorCode::BrowserEvalError))
    }

    async fn evaluate_to_json(&self, expression: &str) -> Result<Evaluation> {
        let (result, kind) = match self
            .tab
            .ask(|| self.page_realm.evaluate(expression))
            .await?
        {
            Evaluated::Json(value) => (value, None),
            Evaluated::Undefined => (Value::Null, Some("undefined")),
            Evaluated::BigInt(digits) => (digits.into(), Some("bigint")),
            Evaluated::NonFinite(number) => (json!({"$type": "number", "value": number}), None),
            Evaluated::Object(object) => (self.as_json(&*object).await?, None),
            Evaluated::Function => {
                let message =
                    "the script ran, and its value is a function; call that, as in (() => 1)()";
                return Err(Error::failed(ErrorCode::BrowserEvalError, message));
            }
        };
        Ok(Evaluation { result, kind })
    }

    async fn as_json(&self, object: &dyn Handle) -> Result<Value> {
        let call = FunctionCall {
            declaration: AS_JSON.to_owned(),
            arguments: Vec::new(),
        };
        match self.tab.ask(|| object.call(call)).await {
            Ok(json) => serde_json::from_str(json.as_str().unwrap_or_default()).map_err(unreadable),
            // The conversion has thrown.
            Err(Error::Failed(reason)) if reason.code == ErrorCode::BrowserEvalError => {
                Err(unreadable(reason.message))
            }
            Err(error) => Err(error),
        }
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::failed(
        ErrorCode::BrowserEvalError,
        format!("the script ran, and its value cannot be read ({cause}); return less"),
    )
}
