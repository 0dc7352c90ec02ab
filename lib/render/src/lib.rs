//! Jobs and plans as text and JSON, the same for the CLI, the console and models.
//!
//! It does no I/O, and may use only `drover-ops` and `drover-proto`. Whatever came from a node is
//! made inert, so that it cannot drive a terminal. Start at [`Board`], which holds what is known of
//! a job: [`fold`], [`changes`], [`looks`] and [`json`] show one. [`plan`] reads and writes plans,
//! and [`export`] and [`report`] work on past jobs.

pub mod board;
pub mod changes;
pub mod export;
pub mod fold;
pub mod json;
pub mod looks;
pub mod nodes;
pub mod past;
pub mod plan;
pub mod replies;
pub mod report;
pub mod transcript;

mod markdown;
mod shared_rows;

pub use board::Board;
use console::{Alignment, Style, measure_text_width, pad_str, style};
use drover_proto::v1::Outcome;

/// Counts outcomes, as in `19 succeeded, 1 failed`.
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
    if rows.is_empty() {
        return String::new();
    }
    let rows: Vec<&[String]> = rows.iter().map(AsRef::as_ref).collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| measure_text_width(&row[column]))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();
    let line = |row: &[String]| {
        let mut cells = Vec::new();
        for (column, heading) in headings.iter().enumerate() {
            if widths[column] > 0 {
                let width = widths[column].max(heading.as_ref().len());
                cells.push(pad_str(&row[column], width, Alignment::Left, None));
            }
        }
        format!("{}\n", cells.join("  ").trim_end())
    };
    let heading_row: Vec<String> = headings
        .iter()
        .map(|heading| style(heading.as_ref()).bold().to_string())
        .collect();
    let mut text = line(&heading_row);
    text.extend(rows.into_iter().map(line));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_leaves_out_what_is_empty() {
        console::set_colors_enabled(false);
        let headings = ["NAME", "NOTE", "OS"];
        let rows = [["web-01", "", "debian"], ["db", "", ""]].map(|row| row.map(String::from));
        assert_eq!(table(&headings, &rows), "NAME    OS\nweb-01  debian\ndb\n");
        assert_eq!(table(&headings, &rows[..0]), "");
    }
}
