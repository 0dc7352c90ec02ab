//! A report's sections. What nodes and people wrote is either escaped or fenced, so none of it is
//! markup.

use console::strip_ansi_codes;
use drover_ops::operations::command::Command;
use drover_proto::{
    text::{inert, inert_line},
    time::iso,
    v1::{Approval, Job, Outcome},
};

use crate::{Board, board::outcome, fold, looks, past::script_of};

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
        format!(
            "| {} |\n",
            cells
                .iter()
                .map(|cell| escape(cell))
                .collect::<Vec<_>>()
                .join(" | ")
        )
    };
    [
        line(headings),
        format!("|{}\n", "---|".repeat(headings.len())),
    ]
    .into_iter()
    .chain(rows.iter().map(|row| line(row)))
    .collect::<String>()
        + "\n"
}

/// What was asked, by whom, and how it went on each node. `command` is a free command's.
pub fn job(board: &Board, command: Option<&Command>) -> String {
    let Job {
        id,
        operator,
        selector,
        summary,
        created_unix_ms,
        ..
    } = board.job.clone().unwrap_or_default();
    let mut text = format!(
        "### {}\n\n- Job {}, by {} at {}\n",
        escape(&summary),
        escape(&id),
        escape(&operator),
        iso(created_unix_ms)
    );
    text += &format!("- On {}: {}\n", escape(&selector), escape(&board.tally()));
    let mut facts = approvers(board);
    if let Some(rollout) = &board.rollout {
        facts.extend(
            rollout
                .consent
                .filter(|it| it.dry_run)
                .map(|_| "A dry run, which changed nothing".to_owned()),
        );
        facts.extend(rollout.protected.then(|| "Protected".to_owned()));
        facts.extend(
            rollout
                .halted
                .iter()
                .map(|why| format!("Stopped short: {why}")),
        );
    }
    if let Some(Command { user, cwd, env, .. }) = command {
        let variables: Vec<&str> = env
            .iter()
            .filter_map(|pair| pair.split('=').next())
            .collect();
        facts.extend(user.iter().map(|user| format!("As the user {user}")));
        facts.extend(cwd.iter().map(|folder| format!("In the folder {folder}")));
        facts.extend(
            (!variables.is_empty()).then(|| format!("With the variables {}", variables.join(", "))),
        );
    }
    text.extend(facts.iter().map(|fact| format!("- {}\n", escape(fact))));
    let results: Vec<_> = board
        .results()
        .into_iter()
        .map(|result| (result, None))
        .collect();
    let outcomes = match command {
        Some(_) => fold::fold(&results),
        None => fold::fold_by(&results, true, |result, report, file| {
            super::changes::describe(result, report, file, false)
        }),
    };
    text + "\n"
        + &command
            .map(|command| fenced(&script_of(command)))
            .unwrap_or_default()
        + &fenced(&outcomes)
}

fn approvers(board: &Board) -> Vec<String> {
    let Some(job) = &board.job else {
        return Vec::new();
    };
    if job.approvals.is_empty() {
        // It did not wait, or the first release stored it.
        let approver = board
            .rollout
            .as_ref()
            .map(|it| &it.approver)
            .or(job.review.as_ref().map(|it| &it.approver));
        return approver
            .filter(|name| !name.is_empty())
            .map(|name| format!("Approved by {name}"))
            .into_iter()
            .collect();
    }
    let has_rounds = board
        .rollout
        .as_ref()
        .is_some_and(|rollout| rollout.round > 0);
    let line = |Approval {
                    approver,
                    unix_ms,
                    round,
                }: &Approval| {
        let what = if has_rounds {
            format!("Round {} approved", round + 1)
        } else {
            "Approved".to_owned()
        };
        format!("{what} by {approver} at {}", iso(*unix_ms))
    };
    job.approvals.iter().map(line).collect()
}

pub fn drift(board: &Board) -> String {
    let results: Vec<_> = board
        .results()
        .into_iter()
        .map(|result| (result, None))
        .collect();
    fenced(&fold::fold_by(
        &results,
        false,
        |result, report, _| match report.outcome() {
            Outcome::Succeeded => looks::drift(&looks::value(Some(report))),
            _ => (fold::verdict(result), String::new()),
        },
    ))
}

pub fn look(board: &Board) -> String {
    let (answered, others): (Vec<_>, Vec<_>) = board
        .results()
        .into_iter()
        .partition(|result| outcome(result) == Outcome::Succeeded);
    let found: Vec<_> = answered
        .iter()
        .map(|result| (result.node.as_str(), looks::value(result.report.as_ref())))
        .collect();
    let (headings, rows) = looks::tabulate(&found, true);
    let silent = others.iter().map(|result| {
        format!(
            "- {}: {}\n",
            escape(&result.node),
            escape(&fold::verdict(result))
        )
    });
    (!rows.is_empty())
        .then(|| table(&headings, &rows))
        .into_iter()
        .chain(silent)
        .collect()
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
