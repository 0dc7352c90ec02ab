//! Streams one reply of a model, and tries again after a fault that may pass.

use std::time::Duration;

use drover_proto::{time::rough, v1::Problem};
use futures_util::StreamExt;
use genai::{
    ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{
        self, ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, MessageContent,
        StopReason, StreamEnd,
    },
};

use crate::{
    error::ProviderError,
    messages::{MAX_REPLY_BYTES, Message, Progress, Prompt, Reply, Tool, ToolCall},
    service::Service,
};

const MAX_TRIES: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const MAX_WAIT: Duration = Duration::from_secs(120);

impl Service {
    /// A reply that breaks off is never returned in part, so half a call is never made.
    pub async fn reply(
        &self,
        prompt: &Prompt,
        mut on_progress: impl FnMut(Progress<'_>) + Send,
    ) -> Result<Reply, Problem> {
        let mut tries = 0;
        loop {
            let error = match self.reply_once(prompt, &mut on_progress).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let wait = error.wait.unwrap_or(FIRST_WAIT * (1 << tries));
            let is_transient = error.is_transient();
            let problem = error.into_problem(&self.key);
            tries += 1;
            if wait > MAX_WAIT {
                return Err(Problem::new(
                    problem.code(),
                    format!("{problem}. It asks for a wait of {}", rough(wait)),
                ));
            }
            if !is_transient || tries == MAX_TRIES {
                return Err(problem);
            }
            on_progress(Progress::Retry(&problem, wait));
            tokio::time::sleep(wait).await;
        }
    }

    pub(crate) async fn reply_once(
        &self,
        prompt: &Prompt,
        on_progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Reply, ProviderError> {
        let adapter = self.adapter_for(&prompt.model);
        if adapter == AdapterKind::Ollama {
            return self.ollama_reply(prompt, on_progress).await;
        }
        let model = ModelIden::new(adapter, prompt.model.as_str());
        let target = ServiceTarget {
            endpoint: self.endpoint(),
            auth: self.auth(),
            model,
        };
        let options = options(prompt, adapter);
        let mut events = self
            .client
            .exec_chat_stream(target, request(prompt, adapter), Some(&options))
            .await?
            .stream;
        let mut bytes = 0;
        while let Some(event) = events.next().await {
            let tool_call_bytes = match event? {
                ChatStreamEvent::Chunk(chunk) => {
                    bytes += chunk.content.len();
                    on_progress(Progress::Text(&chunk.content));
                    0
                }
                ChatStreamEvent::ReasoningChunk(chunk) => {
                    bytes += chunk.content.len() / 8;
                    0
                }
                ChatStreamEvent::ToolCallChunk(chunk) => {
                    chunk.tool_call.fn_arguments.as_str().map_or(0, str::len)
                }
                ChatStreamEvent::End(end) => return read_reply(end),
                _ => 0,
            };
            if bytes + tool_call_bytes > MAX_REPLY_BYTES {
                return Err(ProviderError::too_long());
            }
        }
        Err(ProviderError::truncated())
    }
}

fn options(prompt: &Prompt, adapter: AdapterKind) -> ChatOptions {
    let mut options = ChatOptions::default()
        .with_capture_usage(true)
        .with_capture_content(true)
        .with_capture_tool_calls(true)
        // There the library would ask for a summary of the reasoning, which OpenAI refuses to
        // unverified accounts.
        .with_capture_reasoning_content(adapter != AdapterKind::OpenAIResp);
    options.max_tokens = prompt.max_tokens;
    options.temperature = prompt.temperature;
    options
}

/// In some dialects the library reports an end for a stream that has merely stopped. Such an end
/// has no reason, and is an error.
fn read_reply(end: StreamEnd) -> Result<Reply, ProviderError> {
    let stop_reason = end
        .captured_stop_reason
        .ok_or_else(ProviderError::truncated)?;
    let usage = end.captured_usage.unwrap_or_default();
    let content = end.captured_content.unwrap_or_default();
    let mut calls = Vec::new();
    for call in content.tool_calls() {
        calls.push(ToolCall {
            id: call.call_id.clone(),
            name: call.fn_name.clone(),
            arguments: call.fn_arguments.clone(),
        });
    }
    let is_signed =
        content.contains_thought_signature() && calls.iter().all(|call| call.arguments.is_object());
    Ok(Reply {
        text: content.texts().concat(),
        original: is_signed.then_some(content),
        calls,
        input_tokens: token_count(usage.prompt_tokens),
        output_tokens: token_count(usage.completion_tokens),
        is_cut: matches!(stop_reason, StopReason::MaxTokens(_)),
    })
}

/// Counts are only shown, so one that is missing or negative is no reason to lose a reply.
fn token_count(reported: Option<i32>) -> u64 {
    reported.unwrap_or(0).max(0).unsigned_abs().into()
}

fn request(prompt: &Prompt, adapter: AdapterKind) -> ChatRequest {
    let mut messages = Vec::new();
    for message in &prompt.messages {
        match message {
            Message::User(text) => messages.push(ChatMessage::user(text.as_str())),
            Message::Image { media_type, base64 } => {
                let image =
                    ContentPart::from_binary_base64(media_type.as_str(), base64.as_str(), None);
                messages.push(ChatMessage::user(MessageContent::from_parts(vec![image])));
            }
            Message::Model(reply, results) => {
                let pair = [
                    ChatMessage::assistant(reply_content(reply)),
                    ChatMessage::tool(results_content(&reply.calls, results)),
                ];
                messages.extend(
                    pair.into_iter()
                        .filter(|message| !message.content.is_empty()),
                );
            }
        }
    }
    let mut request = ChatRequest::new(messages);
    if !prompt.system.is_empty() {
        request.system = Some(prompt.system.clone());
    }
    if !prompt.tools.is_empty() {
        let tools = prompt
            .tools
            .iter()
            .map(|tool| tool_definition(tool, adapter));
        request.tools = Some(tools.collect());
    }
    request
}

fn reply_content(reply: &Reply) -> MessageContent {
    if let Some(original) = &reply.original {
        return original.clone();
    }
    let mut parts = Vec::new();
    if !reply.text.trim().is_empty() {
        parts.push(ContentPart::from_text(&reply.text));
    }
    for call in &reply.calls {
        parts.push(ContentPart::ToolCall(chat::ToolCall {
            call_id: call.id.clone(),
            fn_name: call.name.clone(),
            fn_arguments: call.arguments_as_object(),
            thought_signatures: None,
        }));
    }
    MessageContent::from_parts(parts)
}

fn results_content(calls: &[ToolCall], results: &[String]) -> MessageContent {
    let mut parts = Vec::new();
    for (call, result) in calls.iter().zip(results) {
        let response = chat::ToolResponse::new(&call.id, result).with_fn_name(&call.name);
        parts.push(ContentPart::ToolResponse(response));
    }
    MessageContent::from_parts(parts)
}

fn tool_definition(tool: &Tool, adapter: AdapterKind) -> chat::Tool {
    let definition = chat::Tool::new(tool.name.as_str())
        .with_description(&tool.help)
        .with_schema(tool.schema.clone());
    // The Responses API is strict unless told otherwise, and would then make every optional
    // parameter required.
    if adapter == AdapterKind::OpenAIResp {
        definition.with_strict(false)
    } else {
        definition
    }
}
