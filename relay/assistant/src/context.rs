//! A conversation as the model is sent it, and which part of that to fold when it is too long.

use drover_llm::{Message, Reply, ToolCall};
use drover_proto::v1::{ChatAction, ChatEntry, chat_entry::Kind};
use serde_json::Value;

use crate::masks::Masks;

const RESERVE_TOKENS: usize = 20_000;
const RECENT_TOKENS: usize = 20_000;
/// Logs and JSON take more tokens than prose, whose figure is 4.
pub(crate) const BYTES_PER_TOKEN: usize = 3;

/// What is never parted: a message, or a reply with the results of its calls.
pub(crate) struct Turn {
    /// The number of its first entry.
    pub number: u32,
    pub message: Message,
}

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

/// The latest summary, as turn 0, and all that follows what it covers.
pub(crate) fn turns(entries: &[ChatEntry], masks: &Masks) -> Vec<Turn> {
    let summary = entries.iter().rev().find_map(|entry| {
        if let Some(Kind::Summary(it)) = &entry.kind {
            Some(it)
        } else {
            None
        }
    });
    let user = |number, text: &str| Turn {
        number,
        message: Message::User(masks.apply(text)),
    };
    let mut turns = Vec::from_iter(summary.map(|it| {
        user(
            0,
            &format!("[Drover] The conversation so far:\n{}", it.text),
        )
    }));
    for entry in entries
        .iter()
        .skip(summary.map_or(0, |summary| summary.through as usize))
    {
        match &entry.kind {
            Some(Kind::Message(said)) => turns.push(user(entry.number, &said.text)),
            Some(Kind::Notice(notice)) if notice.shared => {
                turns.push(user(entry.number, &format!("[Drover] {}", notice.text)))
            }
            Some(Kind::Answer(answer)) => {
                let message = Message::Model(
                    Reply::new(masks.apply(&answer.text), Vec::new()),
                    Vec::new(),
                );
                turns.push(Turn {
                    number: entry.number,
                    message,
                });
            }
            Some(Kind::Action(action)) => {
                let last = turns
                    .iter_mut()
                    .rev()
                    .find(|turn| matches!(turn.message, Message::Model(..)));
                if let Some(Message::Model(reply, results)) = last.map(|turn| &mut turn.message) {
                    let arguments =
                        masks.apply_within(&action.arguments.parse().unwrap_or(Value::Null));
                    reply.calls.push(ToolCall {
                        id: action.call_id.clone(),
                        name: action.tool.clone(),
                        arguments,
                    });
                    results.push(masks.apply(result_of(action)));
                }
            }
            _ => {}
        }
    }
    turns
}

impl Turn {
    pub(crate) fn transcript(&self) -> String {
        match &self.message {
            Message::User(text) => format!("Operator: {text}\n"),
            Message::Image { .. } => String::new(),
            Message::Model(reply, results) => {
                let call = |(call, result): (&ToolCall, &String)| {
                    format!(
                        "Called {} {}\nResult: {result}\n",
                        call.name, call.arguments
                    )
                };
                format!(
                    "Assistant: {}\n{}",
                    reply.text,
                    reply
                        .calls
                        .iter()
                        .zip(results)
                        .map(call)
                        .collect::<String>()
                )
            }
        }
    }

    pub(crate) fn tokens(&self) -> usize {
        self.transcript().len() / BYTES_PER_TOKEN + 8
    }
}

/// How many of the oldest turns to fold so that the rest fit in `room` tokens. The last is always
/// kept.
pub(crate) fn to_fold(turns: &[Turn], room: usize) -> usize {
    if turns.iter().map(Turn::tokens).sum::<usize>() <= room {
        return 0;
    }
    let sums = turns.iter().rev().scan(0, |sum, turn| {
        *sum += turn.tokens();
        Some(*sum)
    });
    let kept = sums
        .take_while(|sum| *sum <= RECENT_TOKENS.min(room / 2))
        .count()
        .max(1);
    let folded = turns.len().saturating_sub(kept);
    // A summary alone would only be summarised again.
    if folded == 1 && turns[0].number == 0 {
        0
    } else {
        folded
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::{ChatAnswer, ChatMessage, ChatNotice, ChatSummary};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn folding_parts_no_call_from_its_result_and_keeps_the_newest(shape in prop::collection::vec((0..4u8, 0..900usize), 1..40), room in 0..3000usize) {
            let mut kinds = vec![Kind::Message(ChatMessage::default())];
            for (kind, size) in shape {
                let text = "x".repeat(size);
                match kind {
                    0 => kinds.push(Kind::Message(ChatMessage { text, ..ChatMessage::default() })),
                    1 => kinds.push(Kind::Notice(ChatNotice { text, shared: true, error: None })),
                    calls => {
                        kinds.push(Kind::Answer(ChatAnswer::default()));
                        kinds.extend((1..calls).map(|_| Kind::Action(ChatAction { result: text.clone(), ..ChatAction::default() })));
                    }
                }
            }
            let numbered = |kinds: &[Kind]| (1..).zip(kinds).map(|(number, kind)| ChatEntry { number, at_unix_ms: 0, kind: Some(kind.clone()) }).collect::<Vec<_>>();
            let masks = Masks::new("", Vec::new());
            let before = turns(&numbered(&kinds), &masks);
            let folded = to_fold(&before, room);
            let rest: Vec<String> = before[folded..].iter().map(Turn::transcript).collect();
            prop_assert!(rest.len() == 1 || before[folded..].iter().map(Turn::tokens).sum::<usize>() <= room);
            kinds.push(Kind::Summary(ChatSummary { text: String::new(), through: before[folded].number - 1 }));
            prop_assert_eq!(turns(&numbered(&kinds), &masks)[1..].iter().map(Turn::transcript).collect::<Vec<_>>(), rest);
        }
    }
}
