//! What a change would do on a node, or did.

use std::path::PathBuf;

use console::{Style, style};
use drover_ops::change::{ChangeReport, Entry, State};
use drover_proto::{
    text::{inert, inert_line},
    v1::{NodeResult, Outcome, Report, Rollout},
};

use crate::fold::verdict;

/// A longer list of packages is shown as a paragraph.
const MAX_LISTED_LINES: usize = 12;
const PARAGRAPH_WIDTH: usize = 100;

/// Describes a rollout's pace, as in `, in batches of 1, 9, 9; halting at the first failure`.
pub fn describe_pace(rollout: &Rollout, nodes: u32) -> String {
    let pace = rollout.pace.unwrap_or_default();
    let batches: Vec<u32> = (0..nodes)
        .map(|position| pace.batch_of(position, nodes))
        .collect();
    let sizes: Vec<String> = batches
        .chunk_by(|a, b| a == b)
        .map(|batch| batch.len().to_string())
        .collect();
    let mut text = match sizes.len() {
        ..=1 => String::new(),
        count if count == nodes as usize => ", one at a time".to_owned(),
        2..=6 => format!(", in batches of {}", sizes.join(", ")),
        count => format!(", in {count} batches of {}, …", sizes[..3].join(", ")),
    };
    match pace.max_failures.filter(|_| sizes.len() > 1) {
        Some(0) => text += "; halting at the first failure",
        Some(tolerated) => text += &format!("; halting after more than {tolerated} failures"),
        None => {}
    }
    if !rollout.devices.is_empty() {
        text += &format!(
            "; verified from {}",
            drover_ops::selector::fold_names(rollout.devices.values().map(String::as_str))
        );
    }
    text
}

/// Gives a verdict and a body. With `brief`, the preview has said what the steps are, and only what
/// went wrong needs spelling out.
pub fn describe(
    result: &NodeResult,
    report: &Report,
    screenshot: Option<&PathBuf>,
    brief: bool,
) -> (String, String) {
    let change = ChangeReport::read(&report.value);
    let mut heading = match report.outcome() {
        Outcome::Unchanged => return describe_unchanged(&change, brief),
        Outcome::Waiting if is_preview(&change) => "will change".to_owned(),
        Outcome::Succeeded if is_preview(&change) => "would change".to_owned(),
        _ => verdict(result),
    };
    let succeeded = report.outcome() == Outcome::Succeeded;
    if succeeded && !change.verified.is_empty() {
        heading += ", verified";
    }
    let mut lines = body_lines(&change, succeeded, brief);
    if let Some(file) = screenshot {
        lines.push(format!(
            "screenshot: {}",
            inert_line(&file.to_string_lossy())
        ));
    } else if report.attachment.is_some() {
        lines.push("screenshot: `drover job ID --out DIR` saves it".to_owned());
    }
    (heading, lines.into_iter().map(|line| line + "\n").collect())
}

fn is_preview(change: &ChangeReport) -> bool {
    !change.applied && !change.steps.is_empty()
}

fn has_several_steps(change: &ChangeReport) -> bool {
    change.steps.iter().any(|entry| entry.step > 1)
}

fn describe_unchanged(change: &ChangeReport, brief: bool) -> (String, String) {
    let skipped = change
        .steps
        .iter()
        .filter(|entry| entry.state == State::Skipped)
        .count();
    if skipped == change.steps.len() {
        return (
            "unchanged: no step's `when` matches".to_owned(),
            String::new(),
        );
    }
    let mut heading = "unchanged: already done".to_owned();
    if skipped > 0 {
        heading += &format!(", but `when` leaves out {skipped} of the steps");
    }
    let numbered = has_several_steps(change);
    let noted = change
        .steps
        .iter()
        .filter(|entry| !brief && !entry.notes.is_empty());
    let lines = noted.flat_map(|entry| entry_lines(entry, false, numbered));
    (heading, lines.map(|line| line + "\n").collect())
}

fn body_lines(change: &ChangeReport, succeeded: bool, brief: bool) -> Vec<String> {
    let numbered = has_several_steps(change);
    let mut lines = Vec::new();
    for entry in &change.steps {
        // A step that went well can still have something to say, as when its validator failed
        // before it too.
        if !brief || !succeeded || !entry.output.is_empty() {
            lines.extend(entry_lines(entry, brief, numbered));
        }
    }
    lines.extend(change.notes.iter().map(|note| inert_line(note)));
    if is_preview(change) {
        for what in &change.remains {
            lines.push(format!(
                "cannot be undone, and will remain: {}",
                inert_line(what)
            ));
        }
    }
    if !succeeded {
        for seen in &change.verified {
            let finding = seen.error.as_deref().unwrap_or("good");
            lines.push(inert_line(&format!(
                "{} at {}: {finding}",
                seen.device, seen.url
            )));
        }
    }
    lines
}

fn entry_lines(entry: &Entry, brief: bool, numbered: bool) -> Vec<String> {
    let state = match entry.state {
        State::Planned if entry.conditional => " (conditional on what it finds)",
        State::Planned => "",
        State::Unchanged if entry.conditional => {
            " (nothing to do, unless the steps before change that)"
        }
        State::Unchanged => " (already done)",
        State::Skipped => " (not for these nodes)",
        State::Done => " (done)",
        State::Failed => " (failed)",
        State::Interrupted => " (interrupted)",
        State::Undone => " (undone)",
    };
    let number = if numbered {
        format!("{}. ", entry.step)
    } else {
        String::new()
    };
    let mark = if entry.protected {
        format!(" {}", style("PROTECTED").red().bold())
    } else {
        String::new()
    };
    let mut details: Vec<String> = Vec::new();
    if !brief || !entry.output.is_empty() {
        details.extend(entry.notes.iter().map(|note| inert_line(note)));
    }
    if !brief {
        if let Some(what) = &entry.irreversible {
            let warning = format!("cannot be undone: {}", inert_line(what));
            details.push(style(warning).yellow().to_string());
        }
        details.extend(diff_lines(&entry.diff));
    }
    details.extend(inert(&entry.output).lines().map(|line| format!("| {line}")));
    let headline = format!("{number}{}{state}{mark}", inert_line(&entry.summary));
    [headline]
        .into_iter()
        .chain(details.into_iter().map(|line| format!("    {line}")))
        .collect()
}

pub fn diff_lines(diff: &str) -> Vec<String> {
    let mut lines: Vec<String> = diff.lines().map(inert).collect();
    if lines.len() > MAX_LISTED_LINES && lines.iter().all(|line| line.starts_with(['+', '-', '~']))
    {
        lines = as_paragraph(lines);
    }
    let colour = |line: &str| match line.chars().next() {
        Some('+') => Style::new().green(),
        Some('-') => Style::new().red(),
        Some('@' | '~') => Style::new().cyan(),
        _ => Style::new(),
    };
    lines
        .iter()
        .map(|line| colour(line).apply_to(line).to_string())
        .collect()
}

/// Joins neighbouring lines that start with the same sign.
fn as_paragraph(lines: Vec<String>) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for line in lines {
        match rows.last_mut() {
            Some(row) if row[..1] == line[..1] && row.len() + line.len() < PARAGRAPH_WIDTH => {
                row.extend([", ", &line[1..]]);
            }
            _ => rows.push(line),
        }
    }
    rows
}
