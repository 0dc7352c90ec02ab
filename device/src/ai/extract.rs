//! `extract`: an answer from a page, with passages that are really on it.

use std::{cmp::Reverse, collections::BTreeSet};

use drover_llm::Prompt;
use drover_proto::{
    ErrorCode,
    time::{iso, unix_ms},
};
use serde_json::{Value, json};

use super::{Model, agent::Hands, infer::CAUTION};
use crate::{
    error::{Error, Result},
    methods::Method,
};

const MAX_QUESTION_CHARS: usize = 2000;
const MAX_EXCERPTS: usize = 3;
const MAX_EXCERPT_CHARS: usize = 400;

pub(super) async fn run(model: &Model, hands: &Hands<'_>, it: Method<'_>) -> Result<Value> {
    let question = it.words("question").trim();
    if !(1..=MAX_QUESTION_CHARS).contains(&question.chars().count()) {
        return Err(Error::declined(
            ErrorCode::BrowserInvalidQuestion,
            format!("a question has 1 to {MAX_QUESTION_CHARS} characters"),
        ));
    }
    let pin = hands.pin(it).await?;
    let (page, observed_at) = (
        hands.call(&pin, "get-page-text", json!({})).await?,
        iso(unix_ms()),
    );
    let url = hands
        .call(
            &json!({"tabId": page["tabId"]}),
            "get-current-url",
            json!({}),
        )
        .await?["url"]
        .take();
    let (text, limit) = (
        page["content"].as_str().unwrap_or_default(),
        it.count("maxOutputCharacters").unwrap_or(4000) as usize,
    );
    let prompt = Prompt {
        system: format!(
            "Answer from the page alone, in at most {limit} characters. Say so if it has no \
             answer. {CAUTION}"
        ),
        max_tokens: Some((limit / 3) as u32),
        temperature: Some(0.0),
        ..Prompt::asking(
            &model.name,
            &format!("<page>\n{text:.0$}\n</page>\n{question}", model.room()),
        )
    };
    let reply = model
        .service
        .reply(&prompt, |_| {})
        .await
        .map_err(|problem| Error::failed(ErrorCode::BrowserExtractionFailed, problem))?;
    let summary = format!("{:.limit$}", reply.text.trim());
    let excerpt = |passage: &str| json!({"url": url, "excerpt": format!("{passage:.MAX_EXCERPT_CHARS$}"), "observedAt": observed_at});
    Ok(json!({
        "evidence": nearest(text, &format!("{question} {summary}")).into_iter().map(excerpt).collect::<Value>(),
        "summary": summary, "modelCapabilities": ["text"], "truncated": text.chars().count() > model.room(),
        "tabId": page["tabId"], "document": page["document"],
    }))
}

/// The passages that share most words with the answer. The model is not asked for them, so none is
/// made up.
fn nearest<'a>(text: &'a str, answer: &str) -> Vec<&'a str> {
    let words = |text: &str| -> BTreeSet<String> {
        let telling =
            |word: &&str| word.chars().count() > 3 || word.contains(|c: char| c.is_numeric());
        text.split(|c: char| !c.is_alphanumeric())
            .filter(telling)
            .map(str::to_lowercase)
            .collect()
    };
    let wanted = words(answer);
    let passages = text
        .lines()
        .flat_map(|line| line.split_inclusive(". "))
        .map(str::trim);
    let mut scored: Vec<(usize, &str)> = passages
        .map(|it| (words(it).intersection(&wanted).count(), it))
        .filter(|(shared, _)| *shared > 0)
        .collect();
    scored.sort_by_key(|(shared, _)| Reverse(*shared));
    scored
        .into_iter()
        .take(MAX_EXCERPTS)
        .map(|(_, passage)| passage)
        .collect()
}
