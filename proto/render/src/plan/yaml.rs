//! YAML as a tree that knows its lines. Every scalar stays text until a field says what it is,
//! so that `0640` and `no` mean what they say.

use saphyr_parser::{Event, Parser, ScalarStyle, Span};

use super::Mistake;

/// A plan needs four levels.
const MAX_DEPTH: usize = 8;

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

type Events<'a> = std::vec::IntoIter<(Event<'a>, Span)>;

pub(super) fn parse(text: &str) -> Result<Node, Mistake> {
    let events = Parser::new_from_str(text).collect::<Result<Vec<_>, _>>();
    let events = events.map_err(|error| {
        Mistake::new(error.marker().line(), format!("from here on it is not YAML: {}", error.info()))
    })?;
    let mut events: Events<'_> = events.into_iter();
    let mut documents = Vec::new();
    while let Some((event, _)) = events.next() {
        if matches!(event, Event::DocumentStart(_)) {
            documents.extend(node(&mut events, 0)?.filter(|document| !matches!(document.value, Value::Empty)));
        }
    }
    if let Some(second) = documents.get(1) {
        return Err(Mistake::new(second.line, "a second document starts here; a plan is one"));
    }
    documents.pop().ok_or_else(|| Mistake::new(1, "the plan is empty; it needs `steps`"))
}

/// `None` at the end of a list or a map.
fn node(events: &mut Events<'_>, depth: usize) -> Result<Option<Node>, Mistake> {
    let Some((event, span)) = events.next() else { return Ok(None) };
    let line = span.start.line();
    let mut children =
        || std::iter::from_fn(|| node(events, depth + 1).transpose()).collect::<Result<Vec<Node>, Mistake>>();
    let value = match event {
        _ if depth > MAX_DEPTH => return Err(Mistake::new(line, "this is nested too deeply for a plan")),
        Event::Alias(_) => {
            return Err(Mistake::new(
                line,
                "a plan takes no aliases; write the value out, or quote it if it starts with *",
            ));
        }
        Event::Scalar(_, _, _, Some(_)) => {
            return Err(Mistake::new(line, "a plan takes no tags; quote a value that starts with !"));
        }
        Event::Scalar(text, ScalarStyle::Plain, ..) if ["", "~", "null"].contains(&&*text) => Value::Empty,
        Event::Scalar(text, ..) => Value::Text(text.into_owned()),
        Event::SequenceStart(..) => Value::List(children()?),
        Event::MappingStart(..) => Value::Map(pairs(children()?)?),
        _ => return Ok(None),
    };
    Ok(Some(Node { line, value }))
}

fn pairs(nodes: Vec<Node>) -> Result<Vec<(String, Node)>, Mistake> {
    let (mut nodes, mut pairs, mut seen) = (nodes.into_iter(), Vec::new(), std::collections::BTreeSet::new());
    while let (Some(Node { line, value: key }), Some(Node { value, .. })) = (nodes.next(), nodes.next()) {
        let Value::Text(key) = key else {
            return Err(Mistake::new(line, "a value that starts with {{ needs quotes around it"));
        };
        let key = key.to_lowercase().replace('-', "_");
        if !seen.insert(key.clone()) {
            return Err(Mistake::new(
                line,
                format!("`{key:.40}` is given twice; keep one, or start a new step with `-`"),
            ));
        }
        pairs.push((key, Node { line, value }));
    }
    Ok(pairs)
}
