//! The list of nodes: its columns, and its order.

use std::{cmp::Ordering, net::IpAddr, str::FromStr, time::Duration};

use console::style;
use drover_proto::{
    facts::{Fact, NodeFacts},
    names::{self, is_name_char},
    text::inert_line,
    time::rough,
    v1::{Node, NodeState},
};

use crate::table;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Column {
    Name,
    Id,
    Kind,
    State,
    Link,
    Os,
    Version,
    LastSeen,
    Labels,
    Notes,
    /// All of them, where [`Fact::Address`] is the first.
    Addresses,
    Fact(Fact),
    Label(String),
}

const NAMED: [(&str, Column); 11] = [
    ("name", Column::Name),
    ("id", Column::Id),
    ("kind", Column::Kind),
    ("state", Column::State),
    ("link", Column::Link),
    ("os", Column::Os),
    ("version", Column::Version),
    ("last_seen", Column::LastSeen),
    ("labels", Column::Labels),
    ("notes", Column::Notes),
    ("addresses", Column::Addresses),
];

const USUAL: [Column; 9] = [
    Column::Name,
    Column::Kind,
    Column::State,
    Column::Link,
    Column::Fact(Fact::LinkedFrom),
    Column::Fact(Fact::Address),
    Column::Os,
    Column::Labels,
    Column::Notes,
];

impl Column {
    /// Every name but those of labels.
    pub fn names() -> impl Iterator<Item = &'static str> {
        let own = NAMED.into_iter().map(|(name, _)| name);
        own.chain(Fact::ALL.map(Fact::name))
    }

    fn heading(&self) -> String {
        let name = match self {
            Self::Fact(fact) => fact.name(),
            Self::Label(key) => key,
            _ => NAMED
                .iter()
                .find(|(_, column)| column == self)
                .map_or("", |(name, _)| name),
        };
        name.to_uppercase()
    }

    /// It is empty if the node has no such thing, and is not yet inert.
    pub fn text(&self, node: &Node, now_ms: u64) -> String {
        let facts = NodeFacts::of(node);
        match self {
            Self::Name => node.name.clone(),
            Self::Id => node.id.clone(),
            Self::Kind => node.kind().name().to_owned(),
            Self::State => node.state().name().to_owned(),
            Self::Link if !node.transport.is_empty() => node.transport.clone(),
            Self::LastSeen if node.state() != NodeState::Offline => "now".to_owned(),
            Self::Link | Self::LastSeen => ago(node.last_seen_unix_ms, now_ms),
            Self::Os => [vec![node.os.clone()], facts.words(Fact::OsVersion)]
                .concat()
                .join(" "),
            Self::Version => node.version.clone(),
            Self::Labels => {
                let pairs = node
                    .labels
                    .iter()
                    .map(|(key, value)| format!("{key}={value}"));
                pairs.collect::<Vec<_>>().join(",")
            }
            Self::Notes => notes(node).join("; "),
            Self::Addresses => facts.words(Fact::Address).join(","),
            Self::Fact(fact) => fact_text(&facts, *fact).unwrap_or_default(),
            Self::Label(key) => node.labels.get(key).cloned().unwrap_or_default(),
        }
    }

    fn sort_value(&self, node: &Node) -> Option<SortValue> {
        let facts = NodeFacts::of(node);
        match self {
            Self::LastSeen => Some(SortValue::Amount(node.last_seen_unix_ms)),
            Self::Fact(fact) if fact.is_amount() => facts.amount(*fact).map(SortValue::Amount),
            Self::Fact(fact @ (Fact::Address | Fact::LinkedFrom)) => facts
                .words(*fact)
                .first()?
                .parse()
                .ok()
                .map(SortValue::Address),
            Self::Link if node.transport.is_empty() => None,
            _ => {
                let text = self.text(node, 0);
                (!text.is_empty()).then(|| SortValue::Text(names::sort_key(&text)))
            }
        }
    }
}

impl FromStr for Column {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase();
        if let Some(key) = name.strip_prefix("label:")
            && !key.is_empty()
            && key.chars().all(is_name_char)
        {
            return Ok(Self::Label(key.to_owned()));
        }
        let name = name.replace('-', "_");
        let own = NAMED.into_iter().find(|(known, _)| *known == name);
        own.map(|(_, column)| column)
            .or(Fact::named(&name).map(Self::Fact))
            .ok_or_else(|| {
                let names: Vec<_> = Self::names().collect();
                format!(
                    "there is no column {text:?}; use {} or label:KEY",
                    names.join(", ")
                )
            })
    }
}

fn fact_text(facts: &NodeFacts<'_>, fact: Fact) -> Option<String> {
    match fact {
        Fact::Memory => Some(format!(
            "{:.1}G",
            facts.amount(fact)? as f64 / f64::from(1 << 30)
        )),
        Fact::Uptime => Some(rough(Duration::from_millis(facts.amount(fact)?))),
        _ => facts.words(fact).into_iter().next(),
    }
}

/// What an admin should know of the node.
pub fn notes(node: &Node) -> Vec<String> {
    let mut notes: Vec<String> = node.notes.iter().map(|note| note.message.clone()).collect();
    if node
        .machine
        .as_ref()
        .is_some_and(|machine| machine.reboot_required)
    {
        notes.push("reboot required".to_owned());
    }
    if node.read_only {
        notes.push("read-only".to_owned());
    }
    if !node.owner.is_empty() {
        notes.push(format!("signed in as {}", node.owner));
    }
    notes
}

pub fn ago(then_ms: u64, now_ms: u64) -> String {
    let seconds = (now_ms.saturating_sub(then_ms) / 1000).max(1);
    format!("{} ago", rough(Duration::from_secs(seconds)))
}

/// Columns that a person has asked for: a comma list, which adds to the usual ones if it starts
/// with `+`.
#[derive(Debug, Clone)]
pub struct Columns {
    usual: Vec<Column>,
    chosen: Vec<Column>,
}

impl Default for Columns {
    fn default() -> Self {
        Self {
            usual: USUAL.to_vec(),
            chosen: Vec::new(),
        }
    }
}

impl FromStr for Columns {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (usual, list) = match text.trim().strip_prefix('+') {
            Some(more) => (USUAL.to_vec(), more),
            None => (Vec::new(), text),
        };
        let chosen = list.split(',').map(str::parse).collect::<Result<_, _>>()?;
        Ok(Self { usual, chosen })
    }
}

impl Columns {
    /// A usual column is left out if it is empty in every row. One that was chosen has `-` where it
    /// is empty, so that it stays.
    pub fn table(&self, nodes: &[Node], now_ms: u64) -> String {
        let usual = self
            .usual
            .iter()
            .filter(|column| !self.chosen.contains(column));
        let columns: Vec<&Column> = usual.chain(&self.chosen).collect();
        let cell = |column: &Column, node: &Node| {
            let text = inert_line(&column.text(node, now_ms));
            match (column, node.state()) {
                (Column::State, NodeState::Ready) => style(text).green().to_string(),
                (Column::State, NodeState::Offline) => style(text).red().to_string(),
                (Column::State, _) => style(text).yellow().to_string(),
                _ if text.is_empty() && self.chosen.contains(column) => "-".to_owned(),
                _ => text,
            }
        };
        let rows: Vec<Vec<String>> = nodes
            .iter()
            .map(|node| columns.iter().map(|column| cell(column, node)).collect())
            .collect();
        let headings: Vec<String> = columns.iter().map(|column| column.heading()).collect();
        table(&headings, &rows)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortValue {
    Amount(u64),
    Address(IpAddr),
    Text(Vec<(usize, Vec<u8>)>),
}

/// A column to sort by. With a leading `-` the largest comes first.
#[derive(Debug, Clone)]
pub struct SortKey {
    column: Column,
    is_descending: bool,
}

impl FromStr for SortKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let descending = text.trim().strip_prefix('-');
        Ok(Self {
            column: descending.unwrap_or(text).parse()?,
            is_descending: descending.is_some(),
        })
    }
}

/// Nodes that are equal keep their order, and those that lack the value come last either way.
pub fn sort(nodes: &mut Vec<Node>, keys: &[SortKey]) {
    for key in keys.iter().rev() {
        let mut valued: Vec<_> = nodes
            .drain(..)
            .map(|node| (key.column.sort_value(&node), node))
            .collect();
        valued.sort_by(|(first, _), (second, _)| match (first, second) {
            (Some(first), Some(second)) if key.is_descending => second.cmp(first),
            (Some(first), Some(second)) => first.cmp(second),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => Ordering::Equal,
        });
        nodes.extend(valued.into_iter().map(|(_, node)| node));
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::Machine;

    use super::*;

    fn fleet() -> Vec<Node> {
        let node = |name: &str, address: &str, memory_mib: u64| Node {
            name: name.into(),
            machine: (memory_mib > 0).then(|| Machine {
                addresses: vec![address.into()],
                memory_bytes: memory_mib << 20,
                ..Machine::default()
            }),
            ..Node::default()
        };
        vec![
            node("a", "", 0),
            node("b", "10.0.0.10", 512),
            node("c", "10.0.0.9", 16_384),
            node("d", "9.0.0.1", 512),
        ]
    }

    #[test]
    fn amounts_and_addresses_sort_by_value_and_the_unknown_come_last() {
        for (keys, expected) in [
            ("memory", "bdca"),
            ("-memory", "cbda"),
            ("-Memory, -name", "cdba"),
            ("address", "dcba"),
            ("label:role", "abcd"),
        ] {
            let keys: Vec<SortKey> = keys.split(',').map(|key| key.parse().unwrap()).collect();
            let mut nodes = fleet();
            sort(&mut nodes, &keys);
            let names: String = nodes.iter().map(|node| node.name.as_str()).collect();
            assert_eq!(names, expected, "{keys:?}");
        }
    }

    #[test]
    fn a_chosen_column_stays_even_if_it_is_empty() {
        console::set_colors_enabled(false);
        let columns: Columns = "Name,memory,label:role".parse().unwrap();
        assert_eq!(
            columns.table(&fleet()[..2], 0),
            "NAME  MEMORY  ROLE\na     -       -\nb     0.5G    -\n"
        );
        assert!(
            "name,ram"
                .parse::<Columns>()
                .unwrap_err()
                .contains("memory")
        );
    }
}
