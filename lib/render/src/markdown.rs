//! A report's sections. What nodes and people wrote is either escaped or fenced, so none of it is
//! markup.

use std::path::PathBuf;

use console::strip_ansi_codes;
use drover_ops::operations::command::Command;
use drover_proto::{
    text::{inert, inert_line},
    time::iso,
    v1::{Approval, NodeResult, Outcome, Rollout},
};

use crate::{Board, board::outcome, changes, fold, looks, past::script_of};

pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in inert_line(text).chars() {
        // With `:`, `@` and a dot after `www`, no renderer makes a link of it.
        if "\\`*_[]<>|#&~!:@$".contains(c) || c == '.' && escaped.to_lowercase().ends_with("www") {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!(
        "{fence}text\n{}\n{fence}\n\n",
        inert(&strip_ansi_codes(text)).trim_end()
    )
}

pub fn table(headings: &[String], rows: &[Vec<String>]) -> String {
    let line = |cells: &[String]| {
        let cells: Vec<String> = cells.iter().map(|cell| escape(cell)).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let mut text = line(headings);
    text += &format!("|{}\n", "---|".repeat(headings.len()));
    text.extend(rows.iter().map(|row| line(row)));
    text + "\n"
}

/// Says what was asked, by whom, and how it went on each node. `command` is a free command's.
pub fn job(board: &Board, command: Option<&Command>) -> String {
    let job = board.job.clone().unwrap_or_default();
    let mut text = format!(
        "### {}\n\n- Job {}, by {} at {}\n",
        escape(&job.summary),
        escape(&job.id),
        escape(&job.operator),
        iso(job.created_unix_ms)
    );
    text += &format!(
        "- On {}: {}\n",
        escape(&job.selector),
        escape(&board.tally())
    );
    let mut facts = approvers(board);
    facts.extend(board.rollout.iter().flat_map(rollout_facts));
    facts.extend(command.into_iter().flat_map(command_facts));
    for fact in facts {
        text += &format!("- {}\n", escape(&fact));
    }
    text.push('\n');

    let results = without_files(board);
    let outcomes = if let Some(command) = command {
        text += &fenced(&script_of(command));
        fold::fold(&results)
    } else {
        fold::fold_by(&results, true, |result, report, file| {
            changes::describe(result, report, file, false)
        })
    };
    text + &fenced(&outcomes)
}

fn without_files(board: &Board) -> Vec<(&NodeResult, Option<PathBuf>)> {
    board
        .results()
        .into_iter()
        .map(|result| (result, None))
        .collect()
}

fn rollout_facts(rollout: &Rollout) -> Vec<String> {
    let mut facts = Vec::new();
    if rollout.consent.is_some_and(|consent| consent.dry_run) {
        facts.push("A dry run, which changed nothing".to_owned());
    }
    if rollout.protected {
        facts.push("Protected".to_owned());
    }
    if let Some(why) = &rollout.halted {
        facts.push(format!("Stopped short: {why}"));
    }
    facts
}

fn command_facts(command: &Command) -> Vec<String> {
    let mut facts = Vec::new();
    if let Some(user) = &command.user {
        facts.push(format!("As the user {user}"));
    }
    if let Some(folder) = &command.cwd {
        facts.push(format!("In the folder {folder}"));
    }
    let variables: Vec<&str> = command
        .env
        .iter()
        .filter_map(|pair| pair.split('=').next())
        .collect();
    if !variables.is_empty() {
        facts.push(format!("With the variables {}", variables.join(", ")));
    }
    facts
}

fn approvers(board: &Board) -> Vec<String> {
    let Some(job) = &board.job else {
        return Vec::new();
    };
    if job.approvals.is_empty() {
        // It did not wait, or the first release stored it.
        let approver = match (&board.rollout, &job.review) {
            (Some(rollout), _) => rollout.approver.as_str(),
            (None, Some(review)) => review.approver.as_str(),
            (None, None) => "",
        };
        if approver.is_empty() {
            return Vec::new();
        }
        return vec![format!("Approved by {approver}")];
    }
    let has_rounds = board
        .rollout
        .as_ref()
        .is_some_and(|rollout| rollout.round > 0);
    let line = |approval: &Approval| {
        let what = if has_rounds {
            format!("Round {} approved", approval.round + 1)
        } else {
            "Approved".to_owned()
        };
        format!(
            "{what} by {} at {}",
            approval.approver,
            iso(approval.unix_ms)
        )
    };
    job.approvals.iter().map(line).collect()
}

pub fn drift(board: &Board) -> String {
    let folded = fold::fold_by(
        &without_files(board),
        false,
        |result, report, _| match report.outcome() {
            Outcome::Succeeded => looks::drift(&looks::value(Some(report))),
            _ => (fold::verdict(result), String::new()),
        },
    );
    fenced(&folded)
}

pub fn look(board: &Board) -> String {
    let (answered, others): (Vec<_>, Vec<_>) = board
        .results()
        .into_iter()
        .partition(|result| outcome(result) == Outcome::Succeeded);
    let values: Vec<_> = answered
        .iter()
        .map(|result| (result.node.as_str(), looks::value(result.report.as_ref())))
        .collect();
    let (headings, rows) = looks::tabulate(&values, true);
    let mut text = String::new();
    if !rows.is_empty() {
        text = table(&headings, &rows);
    }
    for result in others {
        text += &format!(
            "- {}: {}\n",
            escape(&result.node),
            escape(&fold::verdict(result))
        );
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_become_markup() {
        assert_eq!(
            super::escape("<b>[a](http://x)|\n# www.x"),
            r"\<b\>\[a\](http\://x)\|\\n\# www\.x"
        );
        assert_eq!(
            super::fenced("````\n# a"),
            "`````text\n````\n# a\n`````\n\n"
        );
    }
}
