//! YAML as a tree that knows its lines. Every scalar stays text until a field says what it is,
//! so that `0640` and `no` mean what they say.

use std::collections::BTreeSet;

use drover_ops::change::MAX_STEPS;
use saphyr_parser::{Event, Parser, ScalarStyle, Span};

use super::{
    PlanError,
    tokens::{CountedInput, MAX_TOKENS, TokenCount},
};

/// A plan needs four levels.
const MAX_DEPTH: usize = 8;
/// The limit for one list or map. It is well above what any field takes, so that a near miss gets
/// that field's own message.
pub(super) const MAX_ITEMS: usize = 1000;
/// A longer text is no field's name and no keyword, so it is not worth copying.
const MAX_WORD_CHARS: usize = 100;

#[derive(Clone)]
pub(super) struct Node {
    pub line: usize,
    pub value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    /// Nothing was written.
    Empty,
    Text(String),
    List(Vec<Node>),
    /// Keys are in lower case, with `_` for `-`. Each value has its key's line.
    Map(Vec<(String, Node)>),
}

/// The parser's events, read one at a time so that a limit stops the reading.
struct Events<'a> {
    parser: Parser<'a, CountedInput<'a>>,
    tokens: &'a TokenCount,
}

impl<'a> Events<'a> {
    fn next(&mut self) -> Result<Option<(Event<'a>, Span)>, PlanError> {
        let Some(event) = self.parser.next_event() else {
            return Ok(None);
        };
        if self.tokens.is_over_limit() {
            let line =
                event.map_or_else(|error| error.marker().line(), |(_, span)| span.start.line());
            let why = format!(
                "the plan has more than {MAX_TOKENS} keys, values and separators; split it into \
                 several"
            );
            return Err(PlanError::new(line, why));
        }
        event.map(Some).map_err(|error| {
            PlanError::new(
                error.marker().line(),
                format!("from here on it is not YAML: {}", error.info()),
            )
        })
    }
}

pub(super) fn parse(text: &str) -> Result<Node, PlanError> {
    let tokens = TokenCount::default();
    let mut events = Events {
        parser: Parser::new(CountedInput::new(text, &tokens)),
        tokens: &tokens,
    };
    let mut first = None;
    while let Some((event, _)) = events.next()? {
        if matches!(event, Event::DocumentStart(_))
            && let Some(document) = node(&mut events, 0)?
            && !matches!(document.value, Value::Empty)
        {
            if first.is_some() {
                return Err(PlanError::new(
                    document.line,
                    "a second document starts here; a plan is one",
                ));
            }
            first = Some(document);
        }
    }
    first.ok_or_else(|| PlanError::new(1, "the plan is empty; it needs `steps`"))
}

/// Gives `None` at the end of a list or a map.
fn node(events: &mut Events<'_>, depth: usize) -> Result<Option<Node>, PlanError> {
    let Some((event, span)) = events.next()? else {
        return Ok(None);
    };
    let line = span.start.line();
    let value = match event {
        _ if depth > MAX_DEPTH => {
            return Err(PlanError::new(line, "this is nested too deeply for a plan"));
        }
        Event::Alias(_) => {
            return Err(PlanError::new(
                line,
                "a plan takes no aliases; write the value out, or quote it if it starts with *",
            ));
        }
        Event::Scalar(_, _, _, Some(_))
        | Event::SequenceStart(_, Some(_))
        | Event::MappingStart(_, Some(_)) => {
            return Err(PlanError::new(
                line,
                "a plan takes no tags; quote a value that starts with !",
            ));
        }
        Event::Scalar(text, ScalarStyle::Plain, ..) if ["", "~", "null"].contains(&&*text) => {
            Value::Empty
        }
        Event::Scalar(text, ..) => Value::Text(text.into_owned()),
        Event::SequenceStart(..) => Value::List(children(events, depth)?),
        Event::MappingStart(..) => Value::Map(pairs(children(events, depth)?)?),
        _ => return Ok(None),
    };
    Ok(Some(Node { line, value }))
}

fn children(events: &mut Events<'_>, depth: usize) -> Result<Vec<Node>, PlanError> {
    let mut children = Vec::new();
    while let Some(child) = node(events, depth + 1)? {
        if children.len() == MAX_ITEMS {
            let why = format!(
                "this list or map has more than {MAX_ITEMS} items; a change has 1 to {MAX_STEPS} \
                 steps"
            );
            return Err(PlanError::new(child.line, why));
        }
        children.push(child);
    }
    Ok(children)
}

/// Makes a text fit to compare with the names that a plan knows.
pub(super) fn lowercase_word(text: &str) -> String {
    text.chars()
        .take(MAX_WORD_CHARS)
        .flat_map(char::to_lowercase)
        .collect()
}

fn pairs(nodes: Vec<Node>) -> Result<Vec<(String, Node)>, PlanError> {
    let mut nodes = nodes.into_iter();
    let mut pairs = Vec::new();
    let mut seen = BTreeSet::new();
    while let (Some(Node { line, value: key }), Some(Node { value, .. })) =
        (nodes.next(), nodes.next())
    {
        let Value::Text(key) = key else {
            return Err(PlanError::new(
                line,
                "a value that starts with {{ needs quotes around it",
            ));
        };
        let key = lowercase_word(&key).replace('-', "_");
        if !seen.insert(key.clone()) {
            return Err(PlanError::new(
                line,
                format!("`{key:.40}` is given twice; keep one, or start a new step with `-`"),
            ));
        }
        pairs.push((key, Node { line, value }));
    }
    Ok(pairs)
}
