//! `ai-infer`: one question, with what it is to be shown of a tab.

use drover_llm::{Message, Prompt, Reply};
use drover_ops::operations::{
    Params,
    browser::{
        AiInfer, GetAccessibilityTree, GetDom, GetPageText, Method, PageContext, Screenshot,
    },
};
use drover_proto::{ErrorCode, time::millis};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    access::BrowserAccess,
    agent,
    model::{Model, PAGE_CAUTION, describe_answer},
};
use crate::{
    dialect::parse_list,
    error::{Error, Result},
    job::JobTarget,
};

#[derive(Deserialize)]
struct ChatMessage {
    role: String,
    content: String,
}

pub async fn run(model: &Model, access: &BrowserAccess<'_>, infer: &AiInfer) -> Result<Value> {
    let begun = Instant::now();
    let mut prompt = conversation(model, infer)?;
    let is_plain = infer.context.is_some() || infer.text.is_some() || infer.messages.is_some();
    let is_agent = infer.agent.unwrap_or(!is_plain);
    let mut target = JobTarget {
        tab_id: infer.tab.tab_id.clone(),
        document: None,
    };
    if is_agent || infer.context.is_some() {
        target = access.pin(target).await?;
    }
    let mut page = infer.text.clone().unwrap_or_default();
    match infer.context {
        None => {}
        Some(PageContext::Screenshot) => prompt
            .messages
            .push(screenshot(model, access, &target).await?),
        Some(PageContext::Dom) => page += text_of(&access.read::<GetDom>(&target).await?["html"]),
        Some(PageContext::PageText) => {
            page += text_of(&access.read::<GetPageText>(&target).await?["content"])
        }
        Some(PageContext::Accessibility) => {
            page += &access.read::<GetAccessibilityTree>(&target).await?["tree"].to_string()
        }
    }
    let max_chars = model.max_page_chars();
    let mut question = infer.prompt.clone().unwrap_or_default();
    if !page.is_empty() {
        question = format!("<page>\n{page:.max_chars$}\n</page>\n{question}");
    }
    if !question.is_empty() {
        prompt.messages.push(Message::User(question));
    }
    let mut answer = if is_agent {
        agent::run(model, access, &target, prompt, infer).await?
    } else {
        describe_answer(&model.ask(&prompt).await?, 0)
    };
    answer["inferenceTimeMs"] = millis(begun.elapsed()).into();
    answer["model"] = model.name.as_str().into();
    answer["endpointId"] = json!(model.endpoint_id);
    if page.chars().count() > max_chars {
        answer["truncated"] = true.into();
    }
    Ok(answer)
}

/// Returns a prompt with the messages that come before the question.
fn conversation(model: &Model, infer: &AiInfer) -> Result<Prompt> {
    if infer.audio.is_some() {
        return Err(Error::declined(
            ErrorCode::BrowserAudioNotSupported,
            "this device's models take no speech; send text",
        ));
    }
    let mut prompt = Prompt {
        model: model.name.clone(),
        system: format!("You help somebody with a web page. {PAGE_CAUTION}"),
        max_tokens: Some(infer.max_tokens as u32),
        temperature: Some(infer.temperature),
        ..Prompt::default()
    };
    let messages = infer.messages.as_deref().unwrap_or_default();
    for ChatMessage { role, content } in parse_list("messages", messages)? {
        match role.as_str() {
            "system" => prompt.system = format!("{}\n{content}", prompt.system),
            "user" => prompt.messages.push(Message::User(content)),
            "assistant" => {
                let reply = Reply::new(content, Vec::new());
                prompt.messages.push(Message::Model(reply, Vec::new()));
            }
            _ => {
                return Err(Error::invalid(
                    "a message's role is system, user or assistant",
                ));
            }
        }
    }
    let has_question = infer
        .prompt
        .as_ref()
        .is_some_and(|text| !text.trim().is_empty());
    if prompt.messages.is_empty() && !has_question {
        return Err(Error::declined(
            ErrorCode::BrowserMissingParam,
            "give a `prompt`, or `messages`",
        ));
    }
    Ok(prompt)
}

async fn screenshot(
    model: &Model,
    access: &BrowserAccess<'_>,
    target: &JobTarget,
) -> Result<Message> {
    if model.vision == Some(false) {
        return Err(Error::declined(
            ErrorCode::BrowserVisionNotSupported,
            "this model takes no pictures; use the context page_text",
        ));
    }
    let params = Params::from_iter([
        ("format".to_owned(), "jpeg".into()),
        ("resolution".to_owned(), "viewport".into()),
    ]);
    let reply = access.call(target, Screenshot::NAME, params).await?;
    Ok(Message::Image {
        media_type: "image/jpeg".to_owned(),
        base64: text_of(&reply["image"]).to_owned(),
    })
}

fn text_of(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}
