//! One reply of a model, streamed.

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

use crate::{Message, Prompt, Service, ToolCall, failure::Failure};

const TRIES: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const MAX_WAIT: Duration = Duration::from_secs(120);
pub(crate) const MAX_REPLY_BYTES: usize = 256 << 10;

#[derive(Clone, Default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// It ran into the limit on its length.
    pub is_cut: bool,
    /// As it came, with whatever the provider wants back beside a tool's result.
    whole: Option<MessageContent>,
}

pub enum Progress<'a> {
    Text(&'a str),
    /// What has come so far is void.
    Again(&'a Problem, Duration),
}

impl Service {
    /// A reply that breaks off is never returned in part, so half a call is never made.
    pub async fn reply(
        &self,
        prompt: &Prompt,
        mut tell: impl FnMut(Progress<'_>) + Send,
    ) -> Result<Reply, Problem> {
        let mut tries = 0;
        loop {
            let failure = match self.reply_once(prompt, &mut tell).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let (wait, is_passing) = (
                failure.wait.unwrap_or(FIRST_WAIT * (1 << tries)),
                failure.is_passing(),
            );
            let problem = failure.without(&self.key);
            tries += 1;
            if wait > MAX_WAIT {
                return Err(Problem::new(
                    problem.code(),
                    format!("{problem}. It asks for a wait of {}", rough(wait)),
                ));
            }
            if !is_passing || tries == TRIES {
                return Err(problem);
            }
            tell(Progress::Again(&problem, wait));
            tokio::time::sleep(wait).await;
        }
    }

    pub(crate) async fn reply_once(
        &self,
        prompt: &Prompt,
        tell: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Reply, Failure> {
        let adapter = self.adapter_for(&prompt.model);
        if adapter == AdapterKind::Ollama {
            return self.ollama_reply(prompt, tell).await;
        }
        let model = ModelIden::new(adapter, prompt.model.as_str());
        let target = ServiceTarget {
            endpoint: self.endpoint(),
            auth: self.auth(),
            model,
        };
        let mut options = ChatOptions::default()
            .with_capture_usage(true)
            .with_capture_content(true)
            .with_capture_tool_calls(true)
            // There the library would ask for a summary of the reasoning, which OpenAI refuses to
            // unverified accounts.
            .with_capture_reasoning_content(adapter != AdapterKind::OpenAIResp);
        (options.max_tokens, options.temperature) = (prompt.max_tokens, prompt.temperature);
        let mut events = self
            .client
            .exec_chat_stream(target, request(prompt, adapter), Some(&options))
            .await?
            .stream;
        let mut bytes = 0;
        while let Some(event) = events.next().await {
            let pending = match event? {
                ChatStreamEvent::Chunk(chunk) => {
                    bytes += chunk.content.len();
                    tell(Progress::Text(&chunk.content));
                    0
                }
                ChatStreamEvent::ReasoningChunk(chunk) => {
                    bytes += chunk.content.len() / 8;
                    0
                }
                ChatStreamEvent::ToolCallChunk(chunk) => {
                    chunk.tool_call.fn_arguments.as_str().map_or(0, str::len)
                }
                ChatStreamEvent::End(end) => return Reply::ended(end),
                _ => 0,
            };
            if bytes + pending > MAX_REPLY_BYTES {
                return Err(Failure::too_much());
            }
        }
        Err(Failure::cut())
    }
}

impl Reply {
    pub fn new(text: String, calls: Vec<ToolCall>) -> Self {
        Self {
            text,
            calls,
            ..Self::default()
        }
    }

    /// In some dialects the library reports an end for a stream that has merely stopped. Such an
    /// end has no reason.
    fn ended(end: StreamEnd) -> Result<Self, Failure> {
        let is_cut = matches!(
            end.captured_stop_reason.ok_or_else(Failure::cut)?,
            StopReason::MaxTokens(_)
        );
        let (usage, content) = (
            end.captured_usage.unwrap_or_default(),
            end.captured_content.unwrap_or_default(),
        );
        let call = |call: &chat::ToolCall| ToolCall {
            id: call.call_id.clone(),
            name: call.fn_name.clone(),
            arguments: call.fn_arguments.clone(),
        };
        let calls: Vec<ToolCall> = content.tool_calls().into_iter().map(call).collect();
        let count = |tokens: Option<i32>| {
            tokens
                .and_then(|tokens| tokens.try_into().ok())
                .unwrap_or(0)
        };
        let is_signed = content.contains_thought_signature()
            && calls.iter().all(|call| call.arguments.is_object());
        Ok(Self {
            text: content.texts().concat(),
            whole: is_signed.then_some(content),
            calls,
            input_tokens: count(usage.prompt_tokens),
            output_tokens: count(usage.completion_tokens),
            is_cut,
        })
    }

    fn content(&self) -> MessageContent {
        let call = |call: &ToolCall| {
            ContentPart::ToolCall(chat::ToolCall {
                call_id: call.id.clone(),
                fn_name: call.name.clone(),
                fn_arguments: call.arguments_as_object(),
                thought_signatures: None,
            })
        };
        let text = (!self.text.trim().is_empty()).then(|| ContentPart::from_text(&self.text));
        let parts: Vec<ContentPart> = text
            .into_iter()
            .chain(self.calls.iter().map(call))
            .collect();
        self.whole
            .clone()
            .unwrap_or_else(|| MessageContent::from_parts(parts))
    }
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
                let result = |(call, text): (&ToolCall, &String)| {
                    ContentPart::ToolResponse(
                        chat::ToolResponse::new(&call.id, text).with_fn_name(&call.name),
                    )
                };
                let results: Vec<ContentPart> =
                    reply.calls.iter().zip(results).map(result).collect();
                let pair = [
                    ChatMessage::assistant(reply.content()),
                    ChatMessage::tool(MessageContent::from_parts(results)),
                ];
                messages.extend(
                    pair.into_iter()
                        .filter(|message| !message.content.is_empty()),
                );
            }
        }
    }
    let tool = |tool: &crate::Tool| {
        let tool = chat::Tool::new(tool.name.as_str())
            .with_description(&tool.help)
            .with_schema(tool.schema.clone());
        // The Responses API is strict unless told otherwise, and would then make every optional
        // parameter required.
        if adapter == AdapterKind::OpenAIResp {
            tool.with_strict(false)
        } else {
            tool
        }
    };
    let mut request = ChatRequest::new(messages);
    request.system = Some(prompt.system.clone()).filter(|text| !text.is_empty());
    request.tools = (!prompt.tools.is_empty()).then(|| prompt.tools.iter().map(tool).collect());
    request
}
