//! What a model is told: folded, bounded, and with a way to the rest.

use std::collections::BTreeMap;

use drover_ops::selector::fold_names;
use drover_proto::{
    text::{inert_json, inert_line},
    v1::{Attachment, Node, NodeResult, Outcome, Problem},
};
use drover_render::{Board, board::outcome, changes, fold, looks};
use serde_json::{Value, json};

pub use crate::fleet::is_pending;

pub const PAGE_BYTES: usize = 16 << 10;
const MAX_IMAGES: usize = 4;
/// Providers refuse larger ones.
const MAX_IMAGE_BYTES: usize = 3 << 20;
const MAX_NAMES_CHARS: usize = 400;

#[derive(Default)]
pub struct Answer {
    /// For a program: `status`, and whatever goes with that.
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
    pub fn of_nodes(nodes: &[Node]) -> Self {
        let mut alike: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for node in nodes {
            let labels = node
                .labels
                .iter()
                .map(|(key, value)| format!("{key}={value}"));
            let notes = node.notes.iter().map(|note| note.message.clone());
            let facts = [node.kind().name(), node.state().name(), &node.os]
                .map(str::to_owned)
                .into_iter();
            let facts = facts
                .chain(node.read_only.then(|| "read-only".to_owned()))
                .chain(labels)
                .chain(notes);
            alike
                .entry(facts.collect::<Vec<_>>().join(", "))
                .or_default()
                .push(&node.name);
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
        let mut names: BTreeMap<Outcome, Vec<&str>> = BTreeMap::new();
        results
            .iter()
            .for_each(|result| names.entry(outcome(result)).or_default().push(&result.node));
        let named = |(outcome, names): (Outcome, Vec<&str>)| {
            let folded = fold_names(names.iter().copied());
            let cut = if folded.chars().count() > MAX_NAMES_CHARS {
                "…"
            } else {
                ""
            };
            (
                outcome.name(),
                format!("{folded:.MAX_NAMES_CHARS$}{cut} ({})", names.len()),
            )
        };
        let failed = board.closed && board.count(|outcome| !outcome.is_success()) > 0;
        let status = match (board.closed, failed) {
            (true, true) => "failed",
            (true, false) if is_dry_run(board) => "previewed",
            (true, false) => "done",
            _ if is_pending(board) => "pending",
            _ => "running",
        };
        let mut head = json!({"status": status, "job": board.id(), "outcomes": names.into_iter().map(named).collect::<Value>()});
        if let Some(halted) = board
            .rollout
            .as_ref()
            .and_then(|rollout| rollout.halted.as_ref())
        {
            head["halted"] = halted.message.as_str().into();
        }
        if let Some(warnings) = board
            .job
            .as_ref()
            .map(|job| &job.warnings)
            .filter(|warnings| !warnings.is_empty())
        {
            head["warnings"] = warnings
                .iter()
                .take(5)
                .map(|warning| format!("{warning:.200}"))
                .collect();
        }
        if board.count(|outcome| outcome == Outcome::Uncertain) > 0 {
            head["caution"] =
                "An uncertain outcome may have taken effect. Look before you try again.".into();
        }
        if results
            .iter()
            .any(|result| board.may_be_rolled_back(result))
        {
            head["provisional"] = "The nodes that have succeeded are undone if a later one fails. \
                                   Wait for the end."
                .into();
        }
        results.retain(|result| only.is_none_or(|only| result.node.eq_ignore_ascii_case(only)));
        let attached = results.iter().filter_map(|result| {
            Some((&result.node, result.report.as_ref()?.attachment.as_ref()?))
        });
        let pictures = attached.clone().filter(|(_, it)| {
            it.media_type.starts_with("image/") && it.data.len() <= MAX_IMAGE_BYTES
        });
        let (shown, images): (Vec<&String>, Vec<Attachment>) = pictures
            .take(MAX_IMAGES)
            .map(|(node, it)| (node, it.clone()))
            .unzip();
        if attached.clone().count() > shown.len() {
            head["files_left_out"] = (attached.count() - shown.len()).into();
        }
        if !shown.is_empty() {
            head["images_of"] = json!(shown);
        }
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
        "run" => fold::fold(&results),
        "look" | "drift" => {
            let (answered, others): (Vec<_>, Vec<_>) = results
                .into_iter()
                .partition(|(it, _)| outcome(it).is_success());
            let combined = looks::combine(board, &answered);
            let shortfalls: String = combined
                .shortfalls
                .into_iter()
                .map(|line| line + "\n")
                .collect();
            [combined.text, shortfalls, fold::fold(&others)].concat()
        }
        _ => fold::fold_by(&results, false, |result, report, _| {
            let mut value = report.bare_value().unwrap_or_default();
            // These differ on every device, and would keep equal replies apart.
            let ids = value.as_object_mut().filter(|_| board.nodes() > 1);
            ids.into_iter()
                .for_each(|fields| fields.retain(|key, _| key != "tabId" && key != "document"));
            (
                fold::verdict(result),
                if value.is_null() {
                    String::new()
                } else {
                    inert_json(&value.to_string())
                },
            )
        }),
    };
    console::strip_ansi_codes(&text).into_owned()
}

#[cfg(test)]
mod tests {
    use drover_proto::v1::{Captured, Job, Report};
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
