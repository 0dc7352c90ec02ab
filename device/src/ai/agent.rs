//! A model that works in one tab, by a few of the device's own methods, for a bounded number of
//! steps.

use drover_llm::{Message, Prompt, Tool, ToolCall};
use drover_ops::operations::{
    Params,
    browser::{self, AiInfer, Method},
};
use drover_proto::{ErrorCode, time::millis};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    access::BrowserAccess,
    model::{Model, describe_answer},
};
use crate::{
    error::{Error, Result},
    job::JobTarget,
};

/// These are the methods that it may use, each with the parameters that it may give. None of them
/// can name another tab.
const METHODS: [(&str, &[&str]); 10] = [
    (browser::GetPageText::NAME, &[]),
    (browser::GetVisibleElements::NAME, &["interactableOnly"]),
    (browser::FindElement::NAME, &["text"]),
    (browser::GetFormState::NAME, &[]),
    (browser::Click::NAME, &["selector"]),
    (browser::Fill::NAME, &["selector", "value"]),
    (browser::SelectOption::NAME, &["selector", "value"]),
    (browser::Scroll::NAME, &["deltaY"]),
    (browser::Navigate::NAME, &["url"]),
    (browser::Back::NAME, &[]),
];
const PREVIEW_CHARS: usize = 200;

pub async fn run(
    model: &Model,
    access: &BrowserAccess<'_>,
    target: &JobTarget,
    mut prompt: Prompt,
    infer: &AiInfer,
) -> Result<Value> {
    if model.calls_tools == Some(false) {
        return Err(Error::declined(
            ErrorCode::BrowserToolsNotSupported,
            "this model calls no tools; give `context: page_text` instead",
        ));
    }
    prompt.tools = tools(infer.allow_actions);
    prompt.system += " Use the tools to read the page before you answer.";
    let max_steps = infer.max_steps as usize;
    let mut steps = Vec::new();
    let mut tokens = 0;
    loop {
        let reply = model.ask(&prompt).await?;
        if reply.calls.is_empty() || steps.len() + reply.calls.len() > max_steps {
            let mut answer = describe_answer(&reply, tokens);
            if !reply.calls.is_empty() {
                answer["completed"] = false.into();
                answer["stopReason"] = "step_limit".into();
            }
            answer["steps"] = steps.into();
            answer["tasks"] = json!([]);
            return Ok(answer);
        }
        // Only the newest results stay whole, so that a small window lasts for every step.
        shorten_results(&mut prompt, model.max_page_chars() / max_steps);
        let max_result_chars = model.max_page_chars() / 2 / reply.calls.len();
        let mut results = Vec::new();
        for call in &reply.calls {
            let (text, step) = take_step(access, target, &prompt.tools, call).await?;
            steps.push(step);
            results.push(format!("{text:.max_result_chars$}"));
        }
        tokens += reply.input_tokens + reply.output_tokens;
        prompt.messages.push(Message::Model(reply, results));
    }
}

fn tools(may_act: bool) -> Vec<Tool> {
    METHODS
        .into_iter()
        .filter_map(|(name, params)| tool(name, params, may_act))
        .collect()
}

fn tool(method: &str, params: &[&str], may_act: bool) -> Option<Tool> {
    let operation = browser::find(method)?;
    if !may_act && (operation.mutates)(&Params::new()) {
        return None;
    }
    let mut schema = operation.schema();
    schema["properties"]
        .as_object_mut()?
        .retain(|key, _| params.contains(&key.as_str()));
    Some(Tool {
        name: method.replace('-', "_"),
        help: operation.help.to_owned(),
        schema,
    })
}

fn shorten_results(prompt: &mut Prompt, max_bytes: usize) {
    for message in &mut prompt.messages {
        if let Message::Model(_, results) = message {
            for result in results {
                result.truncate(result.floor_char_boundary(max_bytes));
            }
        }
    }
}

/// Returns the text for the model, and the step's entry for the reply. Most errors are only such a
/// text, so that the model can try something else.
async fn take_step(
    access: &BrowserAccess<'_>,
    target: &JobTarget,
    offered: &[Tool],
    call: &ToolCall,
) -> Result<(String, Value)> {
    let begun = Instant::now();
    let result = call_tool(access, target, offered, call).await;
    let ok = result.is_ok();
    let text = match result {
        Ok(value) => value.to_string(),
        // After that it could only repeat what may have been done, or go on in a tab that is not
        // its own.
        Err(error) if error.code() == ErrorCode::BrowserTabNotFound || access.is_uncertain() => {
            return Err(error);
        }
        Err(error) => format!("Error: {error}"),
    };
    let step = json!({
        "tool": call.name, "args": call.arguments, "ok": ok, "ms": millis(begun.elapsed()),
        "preview": format!("{text:.PREVIEW_CHARS$}"),
    });
    Ok((text, step))
}

async fn call_tool(
    access: &BrowserAccess<'_>,
    target: &JobTarget,
    offered: &[Tool],
    call: &ToolCall,
) -> Result<Value> {
    let Some(tool) = offered.iter().find(|tool| tool.name == call.name) else {
        return Err(Error::invalid("there is no such tool here"));
    };
    let is_offered = |key: &String| tool.schema["properties"].get(key).is_some();
    match call.arguments.as_object() {
        Some(given) if given.keys().all(is_offered) => {
            access
                .call(target, &call.name.replace('_', "-"), given.clone())
                .await
        }
        _ => Err(Error::invalid("the arguments do not fit the tool")),
    }
}
