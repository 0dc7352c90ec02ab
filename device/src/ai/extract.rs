//! `extract`: an answer from a page, with passages that are really on it.

use std::{cmp::Reverse, collections::BTreeSet};

use drover_llm::Prompt;
use drover_ops::operations::browser::{Extract, GetPageText};
use drover_proto::{
    ErrorCode,
    time::{iso, unix_ms},
};
use serde_json::{Value, json};

use super::{
    access::BrowserAccess,
    model::{Model, PAGE_CAUTION},
};
use crate::{
    error::{Error, Result},
    job::JobTarget,
};

const MAX_QUESTION_CHARS: usize = 2000;
const MAX_EXCERPTS: usize = 3;
const MAX_EXCERPT_CHARS: usize = 400;

pub async fn run(model: &Model, access: &BrowserAccess<'_>, extract: &Extract) -> Result<Value> {
    let question = extract.question.trim();
    if !(1..=MAX_QUESTION_CHARS).contains(&question.chars().count()) {
        return Err(Error::declined(
            ErrorCode::BrowserInvalidQuestion,
            format!("a question has 1 to {MAX_QUESTION_CHARS} characters"),
        ));
    }
    let target = JobTarget {
        tab_id: extract.page.tab.tab_id.clone(),
        document: extract.page.document.clone(),
    };
    let target = access.pin(target).await?;
    let page = access.read::<GetPageText>(&target).await?;
    let observed_at = iso(unix_ms());
    let tab_id = page["tabId"].as_str().map(str::to_owned);
    let url = access.location(tab_id).await?["url"].take();
    let text = page["content"].as_str().unwrap_or_default();
    let limit = extract.max_output_characters as usize;
    let prompt = Prompt {
        system: format!(
            "Answer from the page alone, in at most {limit} characters. Say so if it has no \
             answer. {PAGE_CAUTION}"
        ),
        max_tokens: Some((limit / 3) as u32),
        temperature: Some(0.0),
        ..Prompt::asking(
            &model.name,
            &format!(
                "<page>\n{text:.0$}\n</page>\n{question}",
                model.max_page_chars()
            ),
        )
    };
    let reply = model
        .service
        .reply(&prompt, |_| {})
        .await
        .map_err(|problem| Error::failed(ErrorCode::BrowserExtractionFailed, problem))?;
    let summary = format!("{:.limit$}", reply.text.trim());
    let mut evidence = Vec::new();
    for passage in nearest(text, &format!("{question} {summary}")) {
        let excerpt = format!("{passage:.MAX_EXCERPT_CHARS$}");
        evidence.push(json!({"url": url, "excerpt": excerpt, "observedAt": observed_at}));
    }
    Ok(json!({
        "evidence": evidence, "summary": summary, "modelCapabilities": ["text"],
        "truncated": text.chars().count() > model.max_page_chars(),
        "tabId": page["tabId"], "document": page["document"],
    }))
}

/// Returns the passages that share most words with the answer. The model is not asked for them, so
/// none is made up.
fn nearest<'a>(text: &'a str, answer: &str) -> Vec<&'a str> {
    let words = |text: &str| -> BTreeSet<String> {
        let is_telling =
            |word: &&str| word.chars().count() > 3 || word.contains(|c: char| c.is_numeric());
        text.split(|c: char| !c.is_alphanumeric())
            .filter(is_telling)
            .map(str::to_lowercase)
            .collect()
    };
    let wanted = words(answer);
    let passages = text
        .lines()
        .flat_map(|line| line.split_inclusive(". "))
        .map(str::trim);
    let mut scored: Vec<(usize, &str)> = passages
        .map(|passage| (words(passage).intersection(&wanted).count(), passage))
        .filter(|(shared, _)| *shared > 0)
        .collect();
    scored.sort_by_key(|(shared, _)| Reverse(*shared));
    scored
        .into_iter()
        .take(MAX_EXCERPTS)
        .map(|(_, passage)| passage)
        .collect()
}
