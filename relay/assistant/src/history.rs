//! A conversation as the model is sent it, and which part of that to summarise when it is too long.

use drover_llm::{Message, Reply, ToolCall};
use drover_proto::v1::{ChatAction, ChatEntry, ChatSummary, chat_entry::Kind};
use serde_json::Value;

use crate::masks::Masks;

const RESERVE_TOKENS: usize = 20_000;
const RECENT_TOKENS: usize = 20_000;
/// Logs and JSON take more tokens than prose, whose figure is 4.
pub(crate) const BYTES_PER_TOKEN: usize = 3;

/// A message, or a reply with the results of its calls. It is kept or summarised as a whole.
pub(crate) struct HistoryItem {
    /// This is the number of its first entry.
    pub number: u32,
    pub message: Message,
}

/// Returns how many tokens of the window a prompt may take. The rest is for the reply.
pub(crate) fn budget(window: usize) -> usize {
    window - RESERVE_TOKENS.min(window / 4)
}

fn result_of(action: &ChatAction) -> &str {
    if action.result.is_empty() {
        "It did not finish."
    } else {
        &action.result
    }
}

/// Returns the latest summary, as item 0, and all that follows what it covers.
pub(crate) fn items(entries: &[ChatEntry], masks: &Masks) -> Vec<HistoryItem> {
    let from_user = |number, text: &str| HistoryItem {
        number,
        message: Message::User(masks.apply(text)),
    };
    let mut items = Vec::new();
    let mut covered = 0;
    if let Some(summary) = latest_summary(entries) {
        items.push(from_user(
            0,
            &format!("[Drover] The conversation so far:\n{}", summary.text),
        ));
        covered = summary.through as usize;
    }
    for entry in entries.iter().skip(covered) {
        match &entry.kind {
            Some(Kind::Message(message)) => items.push(from_user(entry.number, &message.text)),
            Some(Kind::Notice(notice)) if notice.shared => {
                items.push(from_user(
                    entry.number,
                    &format!("[Drover] {}", notice.text),
                ));
            }
            Some(Kind::Answer(answer)) => {
                let reply = Reply::new(masks.apply(&answer.text), Vec::new());
                items.push(HistoryItem {
                    number: entry.number,
                    message: Message::Model(reply, Vec::new()),
                });
            }
            Some(Kind::Action(action)) => add_to_last_reply(&mut items, action, masks),
            _ => {}
        }
    }
    items
}

fn latest_summary(entries: &[ChatEntry]) -> Option<&ChatSummary> {
    entries.iter().rev().find_map(|entry| match &entry.kind {
        Some(Kind::Summary(summary)) => Some(summary),
        _ => None,
    })
}

fn add_to_last_reply(items: &mut [HistoryItem], action: &ChatAction, masks: &Masks) {
    for item in items.iter_mut().rev() {
        let Message::Model(reply, results) = &mut item.message else {
            continue;
        };
        // A call holds arguments that are no JSON as a string.
        let arguments = action
            .arguments
            .parse()
            .unwrap_or_else(|_| Value::String(action.arguments.clone()));
        reply.calls.push(ToolCall {
            id: action.call_id.clone(),
            name: action.tool.clone(),
            arguments: masks.apply_within(&arguments),
        });
        results.push(masks.apply(result_of(action)));
        return;
    }
}

impl HistoryItem {
    pub(crate) fn transcript(&self) -> String {
        match &self.message {
            Message::User(text) => format!("Operator: {text}\n"),
            Message::Image { .. } => String::new(),
            Message::Model(reply, results) => {
                let mut text = format!("Assistant: {}\n", reply.text);
                for (call, result) in reply.calls.iter().zip(results) {
                    text += &format!(
                        "Called {} {}\nResult: {result}\n",
                        call.name, call.arguments
                    );
                }
                text
            }
        }
    }

    pub(crate) fn tokens(&self) -> usize {
        self.transcript().len() / BYTES_PER_TOKEN + 8
    }
}

/// Returns how many of the oldest items to summarise so that the rest fit in `room` tokens. The
/// last is always kept.
pub(crate) fn count_to_summarise(items: &[HistoryItem], room: usize) -> usize {
    if items.iter().map(HistoryItem::tokens).sum::<usize>() <= room {
        return 0;
    }
    let mut kept = 0;
    let mut kept_tokens = 0;
    for item in items.iter().rev() {
        kept_tokens += item.tokens();
        if kept_tokens > RECENT_TOKENS.min(room / 2) {
            break;
        }
        kept += 1;
    }
    let summarised = items.len().saturating_sub(kept.max(1));
    // A summary alone would only be summarised again.
    if summarised == 1 && items[0].number == 0 {
        0
    } else {
        summarised
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::{ChatAnswer, ChatMessage, ChatNotice};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Each part is a message, a notice, or an answer with one or two actions, and has its text's
    /// size.
    fn conversation(parts: &[(u8, usize)]) -> Vec<Kind> {
        let mut kinds = vec![Kind::Message(ChatMessage::default())];
        for &(kind, size) in parts {
            let text = "x".repeat(size);
            match kind {
                0 => kinds.push(Kind::Message(ChatMessage {
                    text,
                    ..ChatMessage::default()
                })),
                1 => kinds.push(Kind::Notice(ChatNotice {
                    text,
                    shared: true,
                    error: None,
                })),
                calls => {
                    kinds.push(Kind::Answer(ChatAnswer::default()));
                    let action = ChatAction {
                        result: text,
                        ..ChatAction::default()
                    };
                    kinds.extend((1..calls).map(|_| Kind::Action(action.clone())));
                }
            }
        }
        kinds
    }

    fn items_of(kinds: &[Kind]) -> Vec<HistoryItem> {
        let entries: Vec<ChatEntry> = (1..)
            .zip(kinds)
            .map(|(number, kind)| ChatEntry {
                number,
                at_unix_ms: 0,
                kind: Some(kind.clone()),
            })
            .collect();
        items(&entries, &Masks::new("", Vec::new()))
    }

    fn transcripts(items: &[HistoryItem]) -> Vec<String> {
        items.iter().map(HistoryItem::transcript).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn summarising_parts_no_call_from_its_result_and_keeps_the_newest(
            parts in prop::collection::vec((0..4u8, 0..900usize), 1..40),
            room in 0..3000usize,
        ) {
            let mut kinds = conversation(&parts);
            let before = items_of(&kinds);
            let kept = &before[count_to_summarise(&before, room)..];
            let kept_tokens: usize = kept.iter().map(HistoryItem::tokens).sum();
            prop_assert!(kept.len() == 1 || kept_tokens <= room);

            let through = kept[0].number - 1;
            kinds.push(Kind::Summary(ChatSummary { text: String::new(), through }));
            prop_assert_eq!(transcripts(&items_of(&kinds)[1..]), transcripts(kept));
        }
    }
}
