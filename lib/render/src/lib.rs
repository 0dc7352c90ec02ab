//! Jobs and plans as text and JSON. There is no I/O here, and whatever came from a node is made
//! inert.

pub mod board;
pub mod changes;
pub mod export;
pub mod fold;
pub mod json;
pub mod looks;
pub mod past;
pub mod plan;
pub mod report;
pub mod transcript;

mod markdown;
mod shared_rows;

pub use board::Board;
use console::{Alignment, Style, measure_text_width, pad_str, style};
use drover_proto::v1::Outcome;

/// Such as `19 succeeded, 1 failed`.
pub fn tally(count: impl Fn(Outcome) -> usize) -> String {
    let (open, settled) = Outcome::ALL.split_at(2);
    let present = settled
        .iter()
        .chain(open.iter().rev())
        .filter(|outcome| count(**outcome) > 0);
    present
        .map(|outcome| format!("{} {}", count(*outcome), outcome.name()))
        .collect::<Vec<_>>()
        .join(", ")
}

/// The library applies a style only on a terminal, and honours `NO_COLOR`.
pub fn style_of(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Succeeded | Outcome::Unchanged => Style::new().green(),
        Outcome::Failed | Outcome::TimedOut | Outcome::Refused | Outcome::Undelivered => {
            Style::new().red()
        }
        _ => Style::new().yellow(),
    }
}

/// Leaves out a column that is empty in every row, and so the whole of an empty table.
pub fn table(headings: &[impl AsRef<str>], rows: &[impl AsRef<[String]>]) -> String {
    let rows: Vec<&[String]> = rows.iter().map(AsRef::as_ref).collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| measure_text_width(&row[column]))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();
    let heading_row: Vec<String> = headings
        .iter()
        .map(|heading| style(heading.as_ref()).bold().to_string())
        .collect();
    let mut text = String::new();
    for row in (!rows.is_empty())
        .then_some(&heading_row[..])
        .iter()
        .chain(&rows)
    {
        let columns = (0..headings.len()).filter(|&column| widths[column] > 0);
        let pad = |column: usize| {
            pad_str(
                &row[column],
                widths[column].max(headings[column].as_ref().len()),
                Alignment::Left,
                None,
            )
        };
        text.extend([
            columns.map(pad).collect::<Vec<_>>().join("  ").trim_end(),
            "\n",
        ]);
    }
    text
}
