//! A model that works in one tab, by a few of the device's own methods, for a bounded number of
//! steps.

use std::sync::Mutex;

use drover_llm::{Message, Prompt, Tool, ToolCall};
use drover_ops::operations::{Call, browser};
use drover_proto::{ErrorCode, time::millis, v1::Outcome};
use drover_runtime::Attempt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Model, infer::ending};
use crate::{
    DeviceState,
    error::{Error, Result},
    job::{Change, JobContext, Progress},
    methods::Method,
    mutex::lock,
    serve_one,
};

/// Each method that it may use, with the parameters that it may give. None of them can name another
/// tab.
const METHODS: [(&str, &[&str]); 10] = [
    ("get-page-text", &[]),
    ("get-visible-elements", &["interactableOnly"]),
    ("find-element", &["text"]),
    ("get-form-state", &[]),
    ("click", &["selector"]),
    ("fill", &["selector", "value"]),
    ("select-option", &["selector", "value"]),
    ("scroll", &["deltaY"]),
    ("navigate", &["url"]),
    ("back", &[]),
];
const PREVIEW_CHARS: usize = 200;

/// How a model's job reaches the browser.
pub(super) struct Hands<'a> {
    pub core: &'a DeviceState,
    pub attempt: &'a Attempt,
    pub progress: Mutex<Progress>,
}

impl Hands<'_> {
    /// The parameters that hold later calls to the tab which the job means now.
    pub async fn pin(&self, it: Method<'_>) -> Result<Value> {
        let mut pin: Value = ["tabId", "document"]
            .into_iter()
            .filter_map(|key| Some((key, it.text(key)?)))
            .collect();
        let place = self
            .call(
                &json!({"tabId": pin["tabId"]}),
                "get-current-url",
                json!({}),
            )
            .await?;
        if !pin
            .as_object()
            .is_some_and(|pin| pin.contains_key("document"))
            || it.text("tabId").is_some()
        {
            pin["tabId"] = place["tabId"].clone();
        }
        Ok(pin)
    }

    pub async fn call(&self, pin: &Value, method: &str, params: Value) -> Result<Value> {
        let given = [&params, pin]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten()
            .filter(|(_, value)| !value.is_null());
        let mut call = Call::new(
            method,
            given
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        )
        .map_err(Error::invalid)?;
        call.params
            .retain(|key, _| key != "document" || method != "get-current-url");
        let before = *lock(&self.progress);
        if call.mutates() {
            *lock(&self.progress) = Progress::InFlight(Change::Input);
        }
        let report = Box::pin(serve_one(
            &JobContext::new(self.core.browser.clone(), None, self.attempt),
            &call,
            self.attempt,
        ))
        .await;
        if call.mutates()
            && report.outcome() != Outcome::Uncertain
            && !matches!(before, Progress::InFlight(_))
        {
            *lock(&self.progress) = if report.outcome() == Outcome::Refused {
                before
            } else {
                Progress::Touched
            };
        }
        // The device's secrets are the page's to hold, and not the model's.
        let report = lock(&self.core.secrets).seal(&call, report);
        match &report.error {
            Some(error) => Err(Error::failed(error.code(), &error.message)),
            None => Ok(report.whole_value().unwrap_or_default()),
        }
    }
}

fn tools(may_act: bool) -> Vec<Tool> {
    let tool = |(name, params): (&str, &[&str])| {
        let operation =
            browser::find(name).filter(|it| may_act || !(it.mutates)(&Default::default()))?;
        let mut schema = operation.schema();
        schema["properties"]
            .as_object_mut()?
            .retain(|key, _| params.contains(&key.as_str()));
        Some(Tool {
            name: name.replace('-', "_"),
            help: operation.help.to_owned(),
            schema,
        })
    };
    METHODS.into_iter().filter_map(tool).collect()
}

async fn take(hands: &Hands<'_>, tab: &Value, offered: &[Tool], call: &ToolCall) -> Result<Value> {
    let tool = offered
        .iter()
        .find(|tool| tool.name == call.name)
        .ok_or_else(|| Error::invalid("there is no such tool here"))?;
    let fits = call.arguments.as_object().is_some_and(|given| {
        given
            .keys()
            .all(|key| tool.schema["properties"].get(key).is_some())
    });
    if !fits {
        return Err(Error::invalid("the arguments do not fit the tool"));
    }
    hands
        .call(tab, &call.name.replace('_', "-"), call.arguments.clone())
        .await
}

pub(super) async fn run(
    model: &Model,
    hands: &Hands<'_>,
    tab: &Value,
    mut prompt: Prompt,
    it: Method<'_>,
) -> Result<Value> {
    if model.calls_tools == Some(false) {
        return Err(Error::declined(
            ErrorCode::BrowserToolsNotSupported,
            "this model calls no tools; give `context: page_text` instead",
        ));
    }
    prompt.tools = tools(it.call.flag("allowActions"));
    prompt.system += " Use the tools to read the page before you answer.";
    let (max_steps, mut steps, mut tokens) =
        (it.count("maxSteps").unwrap_or(20) as usize, Vec::new(), 0);
    loop {
        let reply = model
            .service
            .reply(&prompt, |_| {})
            .await
            .map_err(|problem| model.error(problem))?;
        if reply.calls.is_empty() || steps.len() + reply.calls.len() > max_steps {
            let mut ending = ending(&reply, tokens);
            if !reply.calls.is_empty() {
                (ending["completed"], ending["stopReason"]) = (false.into(), "step_limit".into());
            }
            (ending["steps"], ending["tasks"]) = (steps.into(), json!([]));
            return Ok(ending);
        }
        // Only the newest results stay whole, so that a small window lasts for every step.
        for message in &mut prompt.messages {
            if let Message::Model(_, results) = message {
                results.iter_mut().for_each(|result| {
                    result.truncate(result.floor_char_boundary(model.room() / max_steps))
                });
            }
        }
        let mut results = Vec::new();
        for call in &reply.calls {
            let (begun, taken) = (Instant::now(), take(hands, tab, &prompt.tools, call).await);
            // After that it could only repeat what may have been done, or go on in a tab that is
            // not its own.
            if taken.as_ref().is_err_and(|it| {
                it.code() == ErrorCode::BrowserTabNotFound
                    || matches!(*lock(&hands.progress), Progress::InFlight(_))
            }) {
                return taken;
            }
            let (ok, text) = (
                taken.is_ok(),
                taken.map_or_else(|error| format!("Error: {error}"), |value| value.to_string()),
            );
            let preview = format!("{text:.PREVIEW_CHARS$}");
            steps.push(json!({"tool": call.name, "args": call.arguments, "ok": ok, "ms": millis(begun.elapsed()), "preview": preview}));
            results.push(format!("{text:.0$}", model.room() / 2 / reply.calls.len()));
        }
        tokens += reply.input_tokens + reply.output_tokens;
        prompt.messages.push(Message::Model(reply, results));
    }
}
