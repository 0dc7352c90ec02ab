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

/// Inert text. Only an answer's may end in the middle of a line.
pub struct Piece(pub Tone, pub String);

impl Piece {
    pub fn line(tone: Tone, text: &str) -> Self {
        Self(tone, inert_line(text) + "\n")
    }

    /// The model's own words are the result.
    pub fn print(&self, format: Format) -> io::Result<()> {
        let style = match self.0 {
            Tone::Answer if format == Format::People => {
                return io::stdout()
                    .write_all(self.1.as_bytes())
                    .and_then(|()| io::stdout().flush());
            }
            Tone::Answer | Tone::Plain => Style::new(),
            Tone::Person => Style::new().bold(),
            Tone::Soft => Style::new().dim(),
            Tone::Good => Style::new().green(),
            Tone::Bad => Style::new().red(),
            Tone::Question => Style::new().yellow().bold(),
        };
        write!(io::stderr(), "{}", style.for_stderr().apply_to(&self.1))
    }
}

/// Remembers how much has been told.
#[derive(Default)]
pub struct Teller {
    done: usize,
    /// Of the next entry, which is still open.
    said: String,
    state: Option<State>,
    /// Told as uncertain, and so to be told again once more is known.
    doubts: Vec<usize>,
}

impl Teller {
    pub fn news(&mut self, entries: &[ChatEntry]) -> Vec<Piece> {
        let mut pieces = Vec::new();
        while let Some(entry) = entries.get(self.done) {
            match &entry.kind {
                Some(Kind::Message(said)) => {
                    pieces.push(Piece::line(Tone::Plain, ""));
                    pieces.extend(
                        said.text
                            .lines()
                            .map(|line| Piece::line(Tone::Person, &format!("{}> {line}", said.by))),
                    );
                }
                Some(Kind::Answer(answer)) => pieces.push(Piece(
                    Tone::Answer,
                    self.more(answer.text.trim(), answer.streaming),
                )),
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
            self.done = self.done + 1;
            self.state = None;
            self.said.clear();
        }
        let now = |at: &usize| {
            entries[*at]
                .action()
                .filter(|action| action.state() != State::Uncertain)
        };
        if self.said.is_empty() {
            pieces.extend(self.doubts.iter().filter_map(now).flat_map(ending));
            self.doubts.retain(|at| now(at).is_none());
        }
        pieces
    }

    /// A reply that is tried again starts afresh.
    fn more(&mut self, text: &str, streaming: bool) -> String {
        let more = text
            .strip_prefix(&self.said)
            .map_or_else(|| format!("\n{text}"), str::to_owned);
        text.clone_into(&mut self.said);
        inert(&more)
            + if streaming || text.is_empty() {
                ""
            } else {
                "\n"
            }
    }

    fn progress(&mut self, action: &ChatAction) -> Vec<Piece> {
        let is_slow =
            !action.phase.is_empty() && [CHANGE_ON, RUN_ON].contains(&action.tool.as_str());
        let state = Some(action.state()).filter(|state| *state != State::Running || is_slow);
        match state.filter(|state| self.state.replace(*state) != Some(*state)) {
            None => Vec::new(),
            Some(State::Asking) => card(action),
            Some(State::Running) => {
                vec![Piece::line(Tone::Soft, &format!("… {}", action.headline))]
            }
            Some(state) => {
                self.doubts
                    .extend((state == State::Uncertain).then_some(self.done));
                ending(action)
            }
        }
    }
}

/// Behind a bar, so that no line of it can pass for Drover's own.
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
        Piece(tone, format!("  │ {}\n", inert(line)))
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

/// All that a person is asked to approve.
pub fn card(action: &ChatAction) -> Vec<Piece> {
    let mut pieces = vec![Piece::line(
        Tone::Question,
        &format!("? {}", action.headline),
    )];
    pieces.extend(reason(action).into_iter().chain(quoted(&action.preview)));
    for (index, step) in action.steps.iter().enumerate() {
        let marks = [
            (step.protected, " (protected)"),
            (
                step.conditional,
                " (its preview may change with the steps before)",
            ),
        ];
        let marks: String = marks
            .iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, mark)| *mark)
            .collect();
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
    let state = match action.state() {
        State::Done if action.withdrawn => "withdrawn".to_owned(),
        State::Done if !action.steps.is_empty() => "approved".to_owned(),
        State::Done | State::Failed if !action.phase.is_empty() => action.phase.clone(),
        state => state.name(),
    };
    let took = (action.duration_ms >= 1000 && action.steps.is_empty())
        .then(|| rough(Duration::from_secs(action.duration_ms / 1000)));
    let facts = [
        Some(state),
        took,
        Some(action.job.clone()).filter(|job| !job.is_empty()),
    ]
    .into_iter()
    .flatten();
    let mut pieces = vec![Piece::line(
        tone,
        &format!(
            "{mark} {} ({})",
            action.headline,
            facts.collect::<Vec<_>>().join("; ")
        ),
    )];
    let why = head.parse::<Value>().map_or(Some(head.to_owned()), |head| {
        head["error"]["message"].as_str().map(str::to_owned)
    });
    pieces.extend(
        reason(action)
            .into_iter()
            .chain(why.map(|why| Piece::line(Tone::Soft, &format!("  {why}")))),
    );
    if action.tool == RUN_ON || action.state() != State::Done && action.state() != State::Denied {
        pieces.extend(quoted(output).take(MAX_OUTPUT_LINES));
        let is_cut = output.lines().count() > MAX_OUTPUT_LINES;
        pieces.extend(is_cut.then(|| {
            Piece::line(
                Tone::Soft,
                &format!("  `drover job {}` has the rest.", action.job),
            )
        }));
    }
    pieces
}

fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn conversation_json(head: &Conversation) -> Value {
    let settings = head.settings.unwrap_or_default();
    let state = match () {
        () if !head.waiting.is_empty() => "awaits_approval",
        () if head.answering => "answering",
        () => "idle",
    };
    let plan = head.plan.as_ref().map(|plan| {
        json!({
            "entry": plan.entry, "headline": plan.headline, "steps_left": plan.steps_left,
            "lapses": iso(plan.lapses_unix_ms),
        })
    });
    json!({
        "conversation": head.id, "nodes": head.selector, "title": head.title, "state": state,
        "updated": iso(head.updated_unix_ms), "access": settings.access().name(), "mode": settings.mode().name(),
        "provider": given(&head.provider), "waiting": given(&head.waiting), "plan": plan,
        "tokens": {"input": head.input_tokens, "output": head.output_tokens},
    })
}

pub fn entry_json(entry: &ChatEntry) -> Value {
    let parsed = |text: &str| text.parse::<Value>().unwrap_or_default();
    let step = |it: &PlanStep| {
        json!({
            "headline": it.headline, "tool": it.tool, "arguments": parsed(&it.arguments), "preview": it.preview,
            "protected": it.protected, "conditional": it.conditional, "job": given(&it.job),
        })
    };
    let mut fields = match &entry.kind {
        Some(Kind::Message(it)) => json!({"kind": "message", "by": it.by, "text": it.text}),
        Some(Kind::Answer(it)) => json!({"kind": "answer", "text": it.text}),
        Some(Kind::Notice(it)) => {
            json!({"kind": "notice", "text": it.text, "error": it.error.as_ref().map(super::json::problem)})
        }
        Some(Kind::Summary(it)) => {
            json!({"kind": "summary", "text": it.text, "through": it.through})
        }
        Some(Kind::Action(it)) => json!({
            "kind": "action", "tool": it.tool, "arguments": parsed(&it.arguments), "reason": it.reason,
            "headline": it.headline, "state": it.state().name(), "job": given(&it.job), "preview": it.preview,
            "warnings": it.warnings, "protected": it.protected, "result": it.result, "exit_code": it.exit_code,
            "duration_ms": it.duration_ms, "steps": it.steps.iter().map(step).collect::<Value>(),
            "withdrawn": it.withdrawn,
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

    fn told(moments: impl IntoIterator<Item = Kind>) -> String {
        let mut teller = Teller::default();
        let news = |kind| {
            teller.news(&[ChatEntry {
                kind: Some(kind),
                ..ChatEntry::default()
            }])
        };
        moments
            .into_iter()
            .flat_map(news)
            .map(|piece| piece.1)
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
            told(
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
            told([State::Uncertain, State::Uncertain, State::Done, State::Done].map(action)),
            "✗ x (uncertain)\n✓ x (done)\n"
        );
    }
}
