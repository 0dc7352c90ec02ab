//! Equal results from many nodes, shown once.

use std::{cmp::Reverse, collections::BTreeMap, path::PathBuf};

use drover_ops::selector::fold_names;
use drover_proto::{
    text::{inert_json, inert_line},
    v1::{NodeResult, Outcome, Report},
};
use serde_json::Value;

use crate::{style_of, transcript::Transcript};

pub fn fold(results: &[(&NodeResult, Option<PathBuf>)]) -> String {
    fold_by(results, false, |result, report, file| {
        (
            verdict(result),
            [stream_text(report), value_text(report, file)].concat(),
        )
    })
}

/// `describe` gives a verdict and a body, both inert. The largest group comes first and the odd
/// ones last, where the eye ends up. With `by_name`, results that differ only in their own node's
/// name fold too.
pub fn fold_by(
    results: &[(&NodeResult, Option<PathBuf>)],
    by_name: bool,
    describe: impl Fn(&NodeResult, &Report, Option<&PathBuf>) -> (String, String),
) -> String {
    let mut groups: BTreeMap<Description, Vec<&str>> = BTreeMap::new();
    for (result, file) in results {
        let report = result.report.clone().unwrap_or_default();
        let (verdict, body) = describe(result, &report, file.as_ref());
        groups
            .entry(Description {
                outcome: report.outcome(),
                verdict,
                body,
            })
            .or_default()
            .push(&result.node);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    if by_name {
        groups = merge_by_name(groups);
    }
    groups.sort_by_cached_key(|(description, names)| {
        (
            Reverse(names.len()),
            !description.outcome.is_success(),
            names
                .iter()
                .map(|name| drover_proto::names::sort_key(name))
                .min(),
        )
    });

    groups
        .iter()
        .map(|(description, names)| group_text(description, names))
        .collect()
}

fn group_text(description: &Description, names: &[&str]) -> String {
    let folded = inert_line(&fold_names(names.iter().copied()));
    let mut heading = format!("{folded} ({})", names.len());
    if description.verdict != Outcome::Succeeded.name() || description.body.is_empty() {
        heading.extend([" ", &description.verdict]);
    }
    let mut text = format!(
        "{}\n",
        style_of(description.outcome).bold().apply_to(heading)
    );
    // The body is indented, so that no node can print what looks like a heading.
    for line in description.body.lines() {
        text.extend(["  ", line, "\n"]);
    }
    text
}

/// What is shown of a result. Nodes for which it is equal make one group.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Description {
    outcome: Outcome,
    verdict: String,
    body: String,
}

/// A description, and the names of its nodes.
type Group<'a> = (Description, Vec<&'a str>);

fn merge_by_name(groups: Vec<Group<'_>>) -> Vec<Group<'_>> {
    let (lone, mut groups): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|(_, names)| names.len() == 1);
    let mut alike: BTreeMap<Description, Vec<Group<'_>>> = BTreeMap::new();
    for (own, names) in lone {
        let general = Description {
            outcome: own.outcome,
            verdict: own.verdict.replace(names[0], "{{node}}"),
            body: own.body.replace(names[0], "{{node}}"),
        };
        alike.entry(general).or_default().push((own, names));
    }
    for (general, members) in alike {
        if members.len() == 1 {
            groups.extend(members);
        } else {
            let names = members.into_iter().flat_map(|(_, names)| names);
            groups.push((general, names.collect()));
        }
    }
    groups
}

/// The outcome and all that explains it, on one line.
pub fn verdict(result: &NodeResult) -> String {
    let report = result.report.clone().unwrap_or_default();
    let mut text = report.outcome().name().to_owned();
    match (report.outcome(), report.exit_code, report.signal) {
        (Outcome::Failed, Some(code), _) => text += &format!(", exit {code}"),
        (Outcome::Failed, _, Some(signal)) => text += &format!(", signal {signal}"),
        (Outcome::Uncertain, ..) if !report.phase.is_empty() => {
            text += &format!(", last phase {}", report.phase);
        }
        (Outcome::Waiting | Outcome::Running, ..) if !report.phase.is_empty() => {
            text += &format!(", {}", report.phase);
        }
        _ => {}
    }
    if result.late {
        text += " (late; it had been uncertain)";
    }
    if !result.undone_by.is_empty() {
        text.extend([", undone by ", &result.undone_by]);
    }
    if let Some(error) = &report.error {
        text.extend([": ", &error.message]);
    }
    inert_line(&text)
}

fn stream_text(report: &Report) -> String {
    let [stdout, stderr] = [&report.stdout, &report.stderr]
        .map(|stream| stream.as_ref().map(Transcript::of).unwrap_or_default());
    let lines = stdout
        .lines()
        .map(str::to_owned)
        .chain(stderr.lines().map(|line| format!("stderr: {line}")));
    lines.map(|line| line + "\n").collect()
}

pub fn value_text(report: &Report, file: Option<&PathBuf>) -> String {
    value_text_by(report, file, |value| inert_json(&format!("{value:#}\n")))
}

/// A saved file stands for its whole reply, unless that has findings of its own. `write` gives
/// inert lines.
pub(crate) fn value_text_by(
    report: &Report,
    file: Option<&PathBuf>,
    write: impl FnOnce(Value) -> String,
) -> String {
    let has_findings = |value: &Value| {
        ["annotations", "classification", "runId", "unreadFrames"]
            .iter()
            .any(|key| value.get(key).is_some())
    };
    let mut text = String::new();
    if let Some(value) = report.bare_value()
        && (report.error.is_none() && file.is_none() || has_findings(&value))
    {
        text = write(value);
    }
    if let Some(file) = file {
        text += &inert_line(&file.to_string_lossy());
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::Captured;

    use super::*;

    fn ran(node: &str, code: i32, stdout: &'static str) -> NodeResult {
        let outcome = if code == 0 {
            Outcome::Succeeded
        } else {
            Outcome::Failed
        };
        let stdout = Some(Captured {
            head: stdout.into(),
            ..Captured::default()
        });
        NodeResult {
            node: node.into(),
            report: Some(Report {
                exit_code: Some(code),
                stdout,
                ..Report::of(outcome)
            }),
            ..NodeResult::default()
        }
    }

    #[test]
    fn equal_results_fold_and_the_odd_ones_come_last() {
        console::set_colors_enabled(false);
        let results = [
            ran("web-1", 3, "6.1\n"),
            ran("web-2", 0, "6.1\n"),
            ran("web-3", 0, "6.1\n"),
            ran("web-4", 0, "\x1b[A\rweb-1 (1)"),
        ];
        let folded = fold(&results.each_ref().map(|result| (result, None)));
        assert_eq!(
            folded,
            "web-[2-3] (2)\n  6.1\nweb-4 (1)\n  \\x1b[A\n  web-1 (1)\nweb-1 (1) failed, exit 3\n  \
             6.1\n"
        );
    }
}
