//! What a copy did, for people.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use drover_proto::{
    text::inert_line,
    v1::{NodeResult, Report},
};
use drover_render::Board;
use indicatif::HumanBytes;
use serde_json::Value;

use super::{fold, note};

pub(super) fn finish(board: &Board, results: &[(&NodeResult, Option<PathBuf>)]) -> io::Result<()> {
    let text = fold::fold_by(results, true, |result, report, _| {
        (fold::verdict(result), describe(report))
    });
    io::stdout().write_all(text.as_bytes())?;
    if board.nodes() > 1 {
        note(&format!("{} ({})", board.tally(), board.id()));
    }
    Ok(())
}

fn describe(report: &Report) -> String {
    let Ok(value) = report.value.parse::<Value>() else {
        return String::new();
    };
    let [files, bytes, sent] =
        ["files", "bytes", "sent_bytes"].map(|name| value[name].as_u64().unwrap_or(0));
    let mut facts = Vec::new();
    if value["sha256"].is_null() {
        facts.push(format!("{files} file{}", if files == 1 { "" } else { "s" }));
    }
    facts.push(HumanBytes(bytes).to_string());
    if (1..bytes).contains(&sent) {
        facts.push(format!(
            "of which {} were there already",
            HumanBytes(bytes - sent)
        ));
    }
    if let Some(sha256) = value["sha256"].as_str() {
        facts.push(format!("sha256 {sha256}"));
    }
    let summary = format!(
        "{}: {}",
        value["path"].as_str().unwrap_or_default(),
        facts.join(", ")
    );
    let reasons = value["left_out"]["reasons"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let lines = [summary]
        .into_iter()
        .chain(reasons.map(|why| format!("left out: {why}")));
    lines.map(|line| inert_line(&line) + "\n").collect()
}
