//! One reply from Ollama's `/api/chat`.
//!
//! The library's own adapter cannot send `num_ctx`, and without that Ollama silently drops the
//! oldest messages that do not fit its default window.

use drover_proto::ids;
use futures_util::StreamExt;
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::{Value, json};
use tokio_util::codec::LinesCodecError;

use crate::{
    error::ProviderError,
    http,
    messages::{MAX_REPLY_BYTES, Message, Progress, Prompt, Reply, ToolCall},
    ollama,
    service::Service,
};

impl Service {
    pub(crate) async fn ollama_reply(
        &self,
        prompt: &Prompt,
        on_progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Reply, ProviderError> {
        let request = self
            .http
            .post(format!("{}api/chat", self.url))
            .json(&request_body(prompt, self.context_window));
        let response = http::send(ollama::with_key(request, &self.key)).await?;
        let mut lines = ollama::json_lines(response, MAX_REPLY_BYTES);
        let mut reply = Reply::default();
        let mut bytes = 0;
        while let Some(line) = lines.next().await {
            let line = parse_line(line)?;
            let message = &line["message"];
            let text = message["content"].as_str().unwrap_or_default();
            if !text.is_empty() {
                on_progress(Progress::Text(text));
                reply.text += text;
            }
            bytes += text.len()
                + message["thinking"]
                    .as_str()
                    .map_or(0, |thought| thought.len().div_ceil(8));
            for call in message["tool_calls"].as_array().into_iter().flatten() {
                bytes += call.to_string().len();
                reply.calls.push(tool_call(call)?);
            }
            if bytes > MAX_REPLY_BYTES {
                return Err(ProviderError::too_long());
            }
            if line["done"] == true {
                reply.input_tokens = line["prompt_eval_count"].as_u64().unwrap_or(0);
                reply.output_tokens = line["eval_count"].as_u64().unwrap_or(0);
                reply.is_cut = line["done_reason"] == "length";
                return Ok(reply);
            }
        }
        Err(ProviderError::truncated())
    }
}

fn parse_line(line: Result<String, LinesCodecError>) -> Result<Value, ProviderError> {
    let text = match line {
        Ok(text) => text,
        Err(LinesCodecError::MaxLineLengthExceeded) => return Err(ProviderError::too_long()),
        Err(LinesCodecError::Io(error)) => {
            let transport = error
                .get_ref()
                .and_then(|cause| cause.downcast_ref::<reqwest::Error>());
            return Err(
                transport.map_or_else(ProviderError::truncated, ProviderError::from_transport)
            );
        }
    };
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    match text.parse::<Value>() {
        // An error in the middle of a stream has no status of its own.
        Ok(line) if line["error"].is_string() => Err(ProviderError::from_status(
            StatusCode::BAD_GATEWAY,
            &text,
            &HeaderMap::new(),
        )),
        Ok(line) => Ok(line),
        Err(error) if error.is_eof() => Err(ProviderError::truncated()),
        Err(_) => Err(ProviderError::malformed()),
    }
}

fn tool_call(call: &Value) -> Result<ToolCall, ProviderError> {
    let name = call["function"]["name"]
        .as_str()
        .ok_or_else(ProviderError::malformed)?;
    // Older versions of Ollama give a call no id.
    let id = call["id"]
        .as_str()
        .map_or_else(|| format!("call_{:.8}", ids::uuid()), str::to_owned);
    Ok(ToolCall {
        id,
        name: name.to_owned(),
        arguments: call["function"]["arguments"].clone(),
    })
}

fn request_body(prompt: &Prompt, context_window: u32) -> Value {
    let mut options = json!({"num_ctx": context_window});
    if let Some(tokens) = prompt.max_tokens {
        options["num_predict"] = tokens.into();
    }
    if let Some(temperature) = prompt.temperature {
        options["temperature"] = temperature.into();
    }
    let mut body = json!({
        "model": prompt.model,
        "stream": true,
        "options": options,
        "messages": messages(prompt),
    });
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter().map(|tool| {
            let function =
                json!({"name": tool.name, "description": tool.help, "parameters": tool.schema});
            json!({"type": "function", "function": function})
        });
        body["tools"] = tools.collect();
    }
    body
}

fn messages(prompt: &Prompt) -> Vec<Value> {
    let mut messages = Vec::new();
    if !prompt.system.is_empty() {
        messages.push(json!({"role": "system", "content": prompt.system}));
    }
    for message in &prompt.messages {
        match message {
            Message::User(text) => messages.push(json!({"role": "user", "content": text})),
            Message::Image { base64, .. } => {
                messages.push(json!({"role": "user", "content": "", "images": [base64]}))
            }
            Message::Model(reply, _) if reply.calls.is_empty() && reply.text.trim().is_empty() => {}
            Message::Model(reply, results) => {
                let calls: Vec<Value> = reply.calls.iter().map(call_json).collect();
                messages
                    .push(json!({"role": "assistant", "content": reply.text, "tool_calls": calls}));
                for (call, result) in reply.calls.iter().zip(results) {
                    messages
                        .push(json!({"role": "tool", "tool_name": call.name, "content": result}));
                }
            }
        }
    }
    messages
}

fn call_json(call: &ToolCall) -> Value {
    json!({"function": {"name": call.name, "arguments": call.arguments_as_object()}})
}
