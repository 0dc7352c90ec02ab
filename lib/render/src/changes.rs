//! What a change would do on a node, or did.

use std::path::PathBuf;

use console::{Style, style};
use drover_ops::change::{Account, Entry, State};
use drover_proto::{
    text::{inert, inert_line},
    v1::{NodeResult, Outcome, Report, Rollout},
};

use crate::fold::verdict;

/// A longer list of packages is shown as a paragraph.
const MAX_LISTED_LINES: usize = 12;
const PARAGRAPH_WIDTH: usize = 100;

/// Such as `, in batches of 1, 9, 9; halting at the first failure`.
pub fn order(rollout: &Rollout, nodes: u32) -> String {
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

/// With `brief`, the preview has said what the steps are, and only trouble needs spelling out.
pub fn describe(
    result: &NodeResult,
    report: &Report,
    screenshot: Option<&PathBuf>,
    brief: bool,
) -> (String, String) {
    let account = Account::read(&report.value);
    let is_preview = !account.applied && !account.steps.is_empty();
    let has_several_steps = account.steps.iter().any(|entry| entry.step > 1);
    let heading = match report.outcome() {
        Outcome::Unchanged
            if account
                .steps
                .iter()
                .all(|entry| entry.state == State::Skipped) =>
        {
            return (
                "unchanged: no step's `when` matches".to_owned(),
                String::new(),
            );
        }
        Outcome::Unchanged => {
            let noted = account
                .steps
                .iter()
                .filter(|entry| !entry.notes.is_empty() && !brief);
            let lines = noted.flat_map(|entry| entry_lines(entry, false, has_several_steps));
            let skipped = match account
                .steps
                .iter()
                .filter(|entry| entry.state == State::Skipped)
                .count()
            {
                0 => String::new(),
                count => format!(", but `when` leaves out {count} of the steps"),
            };
            return (
                format!("unchanged: already done{skipped}"),
                lines.map(|line| line + "\n").collect(),
            );
        }
        Outcome::Waiting if is_preview => "will change".to_owned(),
        Outcome::Succeeded if is_preview => "would change".to_owned(),
        _ => verdict(result),
    };
    let mut lines = Vec::new();
    for entry in &account.steps {
        // A step that went well can still have something to say, as when its validator failed
        // before it too.
        if !brief || report.outcome() != Outcome::Succeeded || !entry.output.is_empty() {
            lines.extend(entry_lines(entry, brief, has_several_steps));
        }
    }
    lines.extend(account.notes.iter().map(|note| inert_line(note)));
    lines.extend(
        account
            .remains
            .iter()
            .filter(|_| is_preview)
            .map(|what| format!("cannot be undone, and will remain: {}", inert_line(what))),
    );
    for seen in account
        .verified
        .iter()
        .filter(|_| report.outcome() != Outcome::Succeeded)
    {
        lines.push(inert_line(&format!(
            "{} at {}: {}",
            seen.device,
            seen.url,
            seen.error.as_deref().unwrap_or("good")
        )));
    }
    match screenshot {
        Some(file) => lines.push(format!(
            "screenshot: {}",
            inert_line(&file.to_string_lossy())
        )),
        None => lines.extend(
            report
                .attachment
                .as_ref()
                .map(|_| "screenshot: `drover job ID --out DIR` saves it".to_owned()),
        ),
    }
    let is_verified = report.outcome() == Outcome::Succeeded && !account.verified.is_empty();
    (
        if is_verified {
            format!("{heading}, verified")
        } else {
            heading
        },
        lines.into_iter().map(|line| line + "\n").collect(),
    )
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
        details.extend(entry.irreversible.iter().map(|what| {
            style(format!("cannot be undone: {}", inert_line(what)))
                .yellow()
                .to_string()
        }));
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
        lines = lines
            .into_iter()
            .fold(Vec::new(), |mut rows: Vec<String>, line| {
                match rows.last_mut() {
                    Some(row)
                        if row[..1] == line[..1] && row.len() + line.len() < PARAGRAPH_WIDTH =>
                    {
                        row.extend([", ", &line[1..]])
                    }
                    _ => rows.push(line),
                }
                rows
            });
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
