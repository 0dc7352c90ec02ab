//! What a model is told: folded, bounded, and with a way to the rest.

use std::collections::BTreeMap;

use drover_ops::{
    operations::{
        OperationType,
        command::Command,
        look::{Drift, Look},
    },
    selector::fold_names,
};
use drover_proto::{
    facts::Fact,
    text::{inert_json, inert_line},
    v1::{Attachment, Node, NodeResult, Outcome, Problem, Report, rollout::Stage},
};
use drover_render::{
    Board,
    board::{open_review, outcome},
    changes, fold, looks,
    nodes::Column,
};
use serde_json::{Value, json};

pub const PAGE_BYTES: usize = 16 << 10;
const MAX_IMAGES: usize = 4;
/// Providers refuse larger images.
const MAX_IMAGE_BYTES: usize = 3 << 20;
const MAX_NAMES_CHARS: usize = 400;
const MAX_WARNINGS: usize = 5;

/// The result of one call of a tool.
#[derive(Default)]
pub struct Answer {
    /// The part that a program reads: `status`, and whatever goes with that.
    pub head: Value,
    pub text: String,
    pub images: Vec<Attachment>,
    pub failed: bool,
    /// Where the page of `text` that is wanted begins.
    pub offset: usize,
}

impl Answer {
    pub fn plain(text: String) -> Self {
        Self {
            head: json!({"status": "done"}),
            text,
            ..Self::default()
        }
    }

    pub fn of_problem(problem: &Problem) -> Self {
        Self {
            head: json!({"status": "error", "error": drover_render::json::problem(problem)}),
            failed: true,
            ..Self::default()
        }
    }

    /// Nodes that are alike share a line.
    pub fn of_nodes(nodes: &[Node], with_facts: bool) -> Self {
        let mut alike: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for node in nodes {
            let text = |column: Column| column.text(node, 0);
            let mut words = Vec::from([Column::Kind, Column::State, Column::Os].map(text));
            words.extend(
                node.labels
                    .iter()
                    .map(|(key, value)| format!("{key}={value}")),
            );
            // Addresses keep every node on a line of its own, so facts come only on request.
            for fact in Fact::ALL.into_iter().filter(|_| with_facts) {
                let column = match fact {
                    Fact::Address => Column::Addresses,
                    _ => Column::Fact(fact),
                };
                let value = Some(text(column)).filter(|value| !value.is_empty());
                words.extend(value.map(|value| format!("{}={value}", fact.name())));
            }
            words.extend(drover_render::nodes::notes(node));
            alike.entry(words.join(", ")).or_default().push(&node.name);
        }
        let line = |(facts, names): (String, Vec<&str>)| {
            inert_line(&format!(
                "{} ({}): {facts}",
                fold_names(names.iter().copied()),
                names.len()
            )) + "\n"
        };
        Self {
            head: json!({"status": "done", "nodes": nodes.len()}),
            ..Self::plain(alike.into_iter().map(line).collect())
        }
    }

    /// With `only`, the text and the images are that node's alone.
    pub fn of_job(board: &Board, only: Option<&str>) -> Self {
        let mut results = board.results();
        let failed = board.closed && board.count(|outcome| !outcome.is_success()) > 0;
        let status = match (board.closed, failed) {
            (true, true) => "failed",
            (true, false) if is_dry_run(board) => "previewed",
            (true, false) => "done",
            _ if is_pending(board) => "pending",
            _ => "running",
        };
        let mut head =
            json!({"status": status, "job": board.id(), "outcomes": names_by_outcome(&results)});
        add_cautions(&mut head, board);
        if let Some(only) = only {
            results.retain(|result| result.node.eq_ignore_ascii_case(only));
        }
        let images = choose_images(&mut head, &results);
        Self {
            head,
            text: text_of(board, &results),
            images,
            failed,
            offset: 0,
        }
    }

    /// Cuts the text to `limit` bytes. The first page also has the end, since the odd nodes come
    /// last.
    pub fn paged(mut self, limit: usize) -> Self {
        let text = &self.text;
        let start = self.text.floor_char_boundary(self.offset);
        if text.len() - start <= limit {
            return Self {
                text: text[start..].to_owned(),
                ..self
            };
        }
        let tail = if start == 0 {
            text.ceil_char_boundary(text.len() - limit / 4)
        } else {
            text.len()
        };
        let end = text.floor_char_boundary(start + limit - (text.len() - tail));
        let end = text[start..end]
            .rfind('\n')
            .filter(|at| *at > limit / 2)
            .map_or(end, |at| start + at + 1);
        let gap = format!(
            "\n[{} bytes are left out here; offset {end} reads on]\n",
            tail - end
        );
        self.head["next_offset"] = end.into();
        Self {
            text: [&text[start..end], &gap, &text[tail..]].concat(),
            ..self
        }
    }
}

/// Whether the job goes no further without a person.
pub fn is_pending(board: &Board) -> bool {
    let Some(job) = board.job.as_ref().filter(|_| !board.closed) else {
        return false;
    };
    if job.rollout.is_some() {
        return board.stage() == Some(Stage::Pending);
    }
    let is_held = |outcome| {
        matches!(
            outcome,
            Outcome::Waiting | Outcome::Refused | Outcome::Undelivered
        )
    };
    open_review(job).is_some()
        && board.count(is_held) == board.nodes()
        && board.count(|outcome| outcome == Outcome::Waiting) > 0
}

fn names_by_outcome(results: &[&NodeResult]) -> Value {
    let mut groups: BTreeMap<Outcome, Vec<&str>> = BTreeMap::new();
    for result in results {
        groups
            .entry(outcome(result))
            .or_default()
            .push(&result.node);
    }
    let mut document = json!({});
    for (outcome, names) in groups {
        let folded = fold_names(names.iter().copied());
        let ellipsis = if folded.chars().count() > MAX_NAMES_CHARS {
            "…"
        } else {
            ""
        };
        document[outcome.name()] =
            format!("{folded:.MAX_NAMES_CHARS$}{ellipsis} ({})", names.len()).into();
    }
    document
}

/// Adds what a model must know before it acts on the outcomes.
fn add_cautions(head: &mut Value, board: &Board) {
    if let Some(rollout) = &board.rollout
        && let Some(halted) = &rollout.halted
    {
        head["halted"] = halted.message.as_str().into();
    }
    if let Some(job) = &board.job
        && !job.warnings.is_empty()
    {
        let shown = job.warnings.iter().take(MAX_WARNINGS);
        head["warnings"] = shown.map(|warning| format!("{warning:.200}")).collect();
    }
    if board.count(|outcome| outcome == Outcome::Uncertain) > 0 {
        head["caution"] =
            "An uncertain outcome may have taken effect. Look before you try again.".into();
    }
    if board
        .unsorted()
        .any(|result| board.may_be_rolled_back(result))
    {
        head["provisional"] = "The nodes that have succeeded are undone if a later one fails. \
                               Wait for the end."
            .into();
    }
}

/// Picks the attachments that a model can be shown, and says in `head` whose they are.
fn choose_images(head: &mut Value, results: &[&NodeResult]) -> Vec<Attachment> {
    let mut images = Vec::new();
    let mut nodes = Vec::new();
    let mut left_out = 0;
    for result in results {
        let Some(attachment) = result
            .report
            .as_ref()
            .and_then(|report| report.attachment.as_ref())
        else {
            continue;
        };
        let is_showable =
            attachment.media_type.starts_with("image/") && attachment.data.len() <= MAX_IMAGE_BYTES;
        if is_showable && images.len() < MAX_IMAGES {
            images.push(attachment.clone());
            nodes.push(&result.node);
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        head["files_left_out"] = left_out.into();
    }
    if !nodes.is_empty() {
        head["images_of"] = json!(nodes);
    }
    images
}

fn is_dry_run(board: &Board) -> bool {
    board
        .rollout
        .as_ref()
        .and_then(|rollout| rollout.consent)
        .is_some_and(|consent| consent.dry_run)
}

pub fn text_of(board: &Board, results: &[&NodeResult]) -> String {
    let results: Vec<_> = results.iter().map(|result| (*result, None)).collect();
    let text = match board.operation() {
        _ if board.rollout.is_some() => fold::fold_by(&results, true, |result, report, _| {
            changes::describe(result, report, None, false)
        }),
        Command::NAME => fold::fold(&results),
        Look::NAME | Drift::NAME => {
            let (answered, others): (Vec<_>, Vec<_>) = results
                .into_iter()
                .partition(|(result, _)| outcome(result).is_success());
            let combined = looks::combine(board, &answered);
            let shortfalls: String = combined
                .shortfalls
                .into_iter()
                .map(|line| line + "\n")
                .collect();
            [combined.text, shortfalls, fold::fold(&others)].concat()
        }
        _ => fold::fold_by(&results, false, |result, report, _| {
            (
                fold::verdict(result),
                browser_reply(report, board.nodes() > 1),
            )
        }),
    };
    console::strip_ansi_codes(&text).into_owned()
}

fn browser_reply(report: &Report, is_one_of_several: bool) -> String {
    let Some(mut value) = report.bare_value().filter(|value| !value.is_null()) else {
        return String::new();
    };
    if is_one_of_several && let Some(fields) = value.as_object_mut() {
        // These differ on every device, and would keep equal replies apart.
        fields.retain(|key, _| key != "tabId" && key != "document");
    }
    inert_json(&value.to_string())
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::{Captured, Job};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_thousand_different_results_fit_a_page_that_shows_the_failure() {
        let mut board = Board::default();
        board.closed = true;
        board.job = Some(Job {
            summary: "run id".into(),
            nodes: 1000,
            ..Job::default()
        });
        for n in 1..=1000 {
            let stdout = Some(Captured {
                head: format!("{n:0200}\n").into(),
                ..Captured::default()
            });
            let report = Report {
                stdout,
                ..Report::of(if n == 500 {
                    Outcome::Failed
                } else {
                    Outcome::Succeeded
                })
            };
            let node = format!("web-{n}");
            board.record(NodeResult {
                node_id: node.clone(),
                node,
                report: Some(report),
                ..NodeResult::default()
            });
        }
        let page = Answer::of_job(&board, None).paged(PAGE_BYTES);
        assert!(page.text.len() < PAGE_BYTES + 100 && page.text.contains("web-500 (1) failed"));
        assert_eq!(
            page.head["outcomes"],
            json!({"succeeded": "web-[1-499,501-1000] (999)", "failed": "web-500 (1)"})
        );
    }

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

            #[test]
            fn the_pages_of_a_text_add_up_to_it(text in "[aé𝄞\n]{0,300}", limit in 16..64usize) {
                let mut read = String::new();
    let mut offset = Some(0);
                while let Some(at) = offset {
                    let page = Answer { offset: at, ..Answer::plain(text.clone()) }.paged(limit);
                    read += page.text.split("\n[").next().unwrap();
                    offset = page.head["next_offset"].as_u64().map(|next| next as usize);
                }
                prop_assert_eq!(read, text);
            }
        }
}
