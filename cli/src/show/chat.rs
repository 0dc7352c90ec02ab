//! A conversation as text that only ever grows, for a terminal's own scrolling; and as JSON.

use std::{
    io::{self, Write},
    time::Duration,
};

use console::Style;
use drover_mcp::catalogue::{CHANGE_ON, RUN_ON};
use drover_proto::{
    text::{inert, inert_line},
    time::{iso, rough},
    v1::{ChatAction, ChatEntry, Conversation, PlanStep, chat_action::State, chat_entry::Kind},
};
use serde_json::{Value, json};

use super::Format;

const MAX_OUTPUT_LINES: usize = 12;
/// Where a preview has its diffs.
const DIFF_INDENT: &str = "      ";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Tone {
    Answer,
    Person,
    Plain,
    Soft,
    Good,
    Bad,
    Question,
}

/// Some inert text. Only an answer's may end in the middle of a line.
pub struct Piece {
    pub tone: Tone,
    pub text: String,
}

impl Piece {
    pub fn line(tone: Tone, text: &str) -> Self {
        Self {
            tone,
            text: inert_line(text) + "\n",
        }
    }

    /// The model's own words are the result, so only they go to stdout.
    pub fn print(&self, format: Format) -> io::Result<()> {
        let style = match self.tone {
            Tone::Answer if format == Format::Text => {
                return io::stdout()
                    .write_all(self.text.as_bytes())
                    .and_then(|()| io::stdout().flush());
            }
            Tone::Answer | Tone::Plain => Style::new(),
            Tone::Person => Style::new().bold(),
            Tone::Soft => Style::new().dim(),
            Tone::Good => Style::new().green(),
            Tone::Bad => Style::new().red(),
            Tone::Question => Style::new().yellow().bold(),
        };
        write!(io::stderr(), "{}", style.for_stderr().apply_to(&self.text))
    }
}

/// Turns a growing conversation into text, and remembers how much of it has been shown.
#[derive(Default)]
pub struct ChatPrinter {
    /// How many entries have been shown whole.
    done: usize,
    /// What has been shown of the next entry, which is still open.
    shown_text: String,
    state: Option<State>,
    /// The entries that were shown as uncertain, and so are shown again once more is known.
    uncertain: Vec<usize>,
}

impl ChatPrinter {
    pub fn new_pieces(&mut self, entries: &[ChatEntry]) -> Vec<Piece> {
        let mut pieces = Vec::new();
        while let Some(entry) = entries.get(self.done) {
            match &entry.kind {
                Some(Kind::Message(message)) => {
                    pieces.push(Piece::line(Tone::Plain, ""));
                    pieces.extend(
                        message.text.lines().map(|line| {
                            Piece::line(Tone::Person, &format!("{}> {line}", message.by))
                        }),
                    );
                }
                Some(Kind::Answer(answer)) => pieces.push(Piece {
                    tone: Tone::Answer,
                    text: self.new_text(answer.text.trim(), answer.streaming),
                }),
                Some(Kind::Action(action)) => pieces.extend(self.progress(action)),
                Some(Kind::Notice(notice)) => {
                    let tone = if notice.error.is_some() {
                        Tone::Bad
                    } else {
                        Tone::Soft
                    };
                    pieces.extend(notice.text.lines().map(|line| Piece::line(tone, line)));
                }
                Some(Kind::Summary(_)) => pieces.push(Piece::line(
                    Tone::Soft,
                    "── The model now has only a summary of older turns ──",
                )),
                None => {}
            }
            if entry.is_open() {
                break;
            }
            self.done += 1;
            self.state = None;
            self.shown_text.clear();
        }
        let now = |at: &usize| {
            entries[*at]
                .action()
                .filter(|action| action.state() != State::Uncertain)
        };
        if self.shown_text.is_empty() {
            pieces.extend(self.uncertain.iter().filter_map(now).flat_map(ending));
            self.uncertain.retain(|at| now(at).is_none());
        }
        pieces
    }

    /// A reply that is tried again starts afresh.
    fn new_text(&mut self, text: &str, streaming: bool) -> String {
        let new_text = text
            .strip_prefix(&self.shown_text)
            .map_or_else(|| format!("\n{text}"), str::to_owned);
        text.clone_into(&mut self.shown_text);
        inert(&new_text)
            + if streaming || text.is_empty() {
                ""
            } else {
                "\n"
            }
    }

    fn progress(&mut self, action: &ChatAction) -> Vec<Piece> {
        let is_slow =
            !action.phase.is_empty() && [CHANGE_ON, RUN_ON].contains(&action.tool.as_str());
        let state = action.state();
        if state == State::Running && !is_slow || self.state == Some(state) {
            return Vec::new();
        }
        self.state = Some(state);
        match state {
            State::Asking => card(action),
            State::Running => vec![Piece::line(Tone::Soft, &format!("… {}", action.headline))],
            State::Uncertain => {
                self.uncertain.push(self.done);
                ending(action)
            }
            _ => ending(action),
        }
    }
}

/// Puts text behind a bar, so that no line of it can pass for Drover's own.
fn quoted(text: &str) -> impl Iterator<Item = Piece> {
    text.lines().map(|line| {
        let tone = match line
            .strip_prefix(DIFF_INDENT)
            .and_then(|line| line.chars().next())
        {
            Some('+') => Tone::Good,
            Some('-') => Tone::Bad,
            _ => Tone::Plain,
        };
        Piece {
            tone,
            text: format!("  │ {}\n", inert(line)),
        }
    })
}

fn reason(action: &ChatAction) -> Option<Piece> {
    (!action.reason.is_empty()).then(|| {
        Piece::line(
            Tone::Soft,
            &format!("  The model's reason: {}", action.reason),
        )
    })
}

/// Shows all that a person is asked to approve.
pub fn card(action: &ChatAction) -> Vec<Piece> {
    let mut pieces = vec![Piece::line(
        Tone::Question,
        &format!("? {}", action.headline),
    )];
    pieces.extend(reason(action).into_iter().chain(quoted(&action.preview)));
    for (index, step) in action.steps.iter().enumerate() {
        let mut marks = String::new();
        if step.protected {
            marks += " (protected)";
        }
        if step.conditional {
            marks += " (its preview may change with the steps before)";
        }
        pieces.push(Piece::line(
            Tone::Person,
            &format!("  {}. {}{marks}", index + 1, step.headline),
        ));
        pieces.extend(quoted(&step.preview));
    }
    pieces.extend(
        action
            .warnings
            .iter()
            .map(|warning| Piece::line(Tone::Question, &format!("  {warning}"))),
    );
    pieces
}

fn ending(action: &ChatAction) -> Vec<Piece> {
    let (head, output) = action
        .result
        .split_once('\n')
        .unwrap_or((&action.result, ""));
    let (tone, mark) = if action.state() == State::Done {
        (Tone::Good, '✓')
    } else {
        (Tone::Bad, '✗')
    };
    let title = format!("{mark} {} ({})", action.headline, outcome_summary(action));
    let mut pieces = vec![Piece::line(tone, &title)];
    pieces.extend(reason(action));
    let why = match head.parse::<Value>() {
        Ok(head) => head["error"]["message"].as_str().map(str::to_owned),
        // An action that never ran has a sentence in place of JSON.
        Err(_) => Some(head.to_owned()),
    };
    if let Some(why) = why {
        pieces.push(Piece::line(Tone::Soft, &format!("  {why}")));
    }
    if action.tool == RUN_ON || action.state() != State::Done && action.state() != State::Denied {
        pieces.extend(quoted(output).take(MAX_OUTPUT_LINES));
        if output.lines().count() > MAX_OUTPUT_LINES {
            pieces.push(Piece::line(
                Tone::Soft,
                &format!("  `drover job {}` has the rest.", action.job),
            ));
        }
    }
    pieces
}

/// Says how an action ended, how long it took and which job it was.
fn outcome_summary(action: &ChatAction) -> String {
    let mut facts = vec![match action.state() {
        State::Done if action.withdrawn => "withdrawn".to_owned(),
        State::Done if !action.steps.is_empty() => "approved".to_owned(),
        State::Done | State::Failed if !action.phase.is_empty() => action.phase.clone(),
        state => state.name(),
    }];
    if action.duration_ms >= 1000 && action.steps.is_empty() {
        facts.push(rough(Duration::from_secs(action.duration_ms / 1000)));
    }
    if !action.job.is_empty() {
        facts.push(action.job.clone());
    }
    facts.join("; ")
}

fn non_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn conversation_json(head: &Conversation) -> Value {
    let settings = head.settings.unwrap_or_default();
    let state = if !head.waiting.is_empty() {
        "awaits_approval"
    } else if head.answering {
        "answering"
    } else {
        "idle"
    };
    let plan = head.plan.as_ref().map(|plan| {
        json!({
            "entry": plan.entry, "headline": plan.headline, "steps_left": plan.steps_left,
            "lapses": iso(plan.lapses_unix_ms),
        })
    });
    json!({
        "conversation": head.id,
        "nodes": head.selector,
        "title": head.title,
        "state": state,
        "updated": iso(head.updated_unix_ms),
        "access": settings.access().name(),
        "mode": settings.mode().name(),
        "provider": non_empty(&head.provider),
        "waiting": non_empty(&head.waiting),
        "plan": plan,
        "tokens": {"input": head.input_tokens, "output": head.output_tokens},
    })
}

pub fn entry_json(entry: &ChatEntry) -> Value {
    // A model may write arguments that are no JSON. They are `null` here, and the result says why.
    let parsed = |text: &str| text.parse().unwrap_or(Value::Null);
    let step = |item: &PlanStep| {
        json!({
            "headline": item.headline,
            "tool": item.tool,
            "arguments": parsed(&item.arguments),
            "preview": item.preview,
            "protected": item.protected,
            "conditional": item.conditional,
            "job": non_empty(&item.job),
        })
    };
    let mut fields = match &entry.kind {
        Some(Kind::Message(item)) => json!({"kind": "message", "by": item.by, "text": item.text}),
        Some(Kind::Answer(item)) => json!({"kind": "answer", "text": item.text}),
        Some(Kind::Notice(item)) => {
            json!({
                "kind": "notice",
                "text": item.text,
                "error": item.error.as_ref().map(super::json::problem),
            })
        }
        Some(Kind::Summary(item)) => {
            json!({"kind": "summary", "text": item.text, "through": item.through})
        }
        Some(Kind::Action(item)) => json!({
            "kind": "action",
            "tool": item.tool,
            "arguments": parsed(&item.arguments),
            "reason": item.reason,
            "headline": item.headline,
            "state": item.state().name(),
            "job": non_empty(&item.job),
            "preview": item.preview,
            "warnings": item.warnings,
            "protected": item.protected,
            "result": item.result,
            "exit_code": item.exit_code,
            "duration_ms": item.duration_ms,
            "steps": item.steps.iter().map(step).collect::<Value>(),
            "withdrawn": item.withdrawn,
        }),
        None => json!({"kind": "unknown"}),
    };
    fields["entry"] = entry.number.into();
    fields["at"] = iso(entry.at_unix_ms).into();
    fields
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::ChatAnswer;

    use super::*;

    fn printed(moments: impl IntoIterator<Item = Kind>) -> String {
        let mut printer = ChatPrinter::default();
        let new_pieces = |kind| {
            printer.new_pieces(&[ChatEntry {
                kind: Some(kind),
                ..ChatEntry::default()
            }])
        };
        moments
            .into_iter()
            .flat_map(new_pieces)
            .map(|piece| piece.text)
            .collect()
    }

    #[test]
    fn an_answer_is_told_once_as_it_grows() {
        let answer = |(text, streaming): (&str, bool)| {
            Kind::Answer(ChatAnswer {
                text: text.into(),
                streaming,
            })
        };
        assert_eq!(
            printed(
                [
                    ("It ", true),
                    ("It is", true),
                    ("It is up.\n", false),
                    ("It is up.\n", false)
                ]
                .map(answer)
            ),
            "It is up.\n"
        );
    }

    #[test]
    fn an_uncertain_action_is_told_again_with_its_outcome() {
        let action = |state: State| {
            Kind::Action(ChatAction {
                headline: "x".into(),
                state: state.into(),
                result: "{}\n".into(),
                ..Default::default()
            })
        };
        assert_eq!(
            printed([State::Uncertain, State::Uncertain, State::Done, State::Done].map(action)),
            "✗ x (uncertain)\n✓ x (done)\n"
        );
    }
}
